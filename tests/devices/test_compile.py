"""Every kernel compiles with NVRTC for Hopper, and one form of each for the oldest supported card. No GPU is needed."""

import os
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

from tests.oracles import dtypes
from tests.places import needs_gpu
from warpwood.core.labels.cuda import table
from warpwood.devices.cuda.common import numbers, primitives, radix
from warpwood.devices.cuda.runtime.cards import open_card
from warpwood.devices.cuda.runtime.program import KERNELS

compiler = pytest.importorskip(
    "warpwood.devices.cuda.runtime.compiler", reason="needs the nvrtc extra", exc_type=ImportError
)


PROGRAMS = [
    *(numbers.program(dtype) for dtype in dtypes("?", "i4", "u8", "f2", "f4", "f8")),
    table.program(),
    *(radix.program(dtype, radix.SMALL) for dtype in dtypes("u1", "f4", "i8")),
    radix.program(*dtypes("f8"), radix.LARGE),
    radix.few_program(*dtypes("f8")),
    primitives.program(),
    *(primitives.keys_program(dtype) for dtype in dtypes("u1", "f8")),
]
for listing in sorted(Path(__file__).parents[1].glob("*/programs.py")):
    PROGRAMS += import_module(f"tests.{listing.parent.name}.programs").PROGRAMS


def test_no_file_is_left_out():
    assert {program.file for program in PROGRAMS} == {
        path.relative_to(KERNELS).as_posix() for path in KERNELS.rglob("*.cu")
    }


ONE_OF_EACH_FILE = {program.file: program for program in PROGRAMS}.values()


@pytest.mark.parametrize(
    ("program", "architecture"),
    [*((program, 90) for program in PROGRAMS), *((program, 75) for program in ONE_OF_EACH_FILE)],
    ids=lambda value: getattr(value, "file", None),
)
def test_compiles(program, architecture, monkeypatch):
    if architecture == 90 and compiler.nvrtc.nvrtcVersion()[1] >= 13:  # tests on a card cover its optimised code
        monkeypatch.setitem(compiler.OPTIONS, "ofast_compile", "max")
    binary = compiler.compile_binary(program, architecture)
    assert program.kernels
    assert all(f".text.{name}".encode() in binary for name in program.kernels)


def test_the_cache_is_used_and_a_damaged_file_is_replaced(tmp_path, monkeypatch):
    monkeypatch.setenv("WARPWOOD_CACHE", str(tmp_path))
    binary = compiler.cached_binary(PROGRAMS[0], 75)
    (path,) = tmp_path.iterdir()
    path.write_bytes(path.read_bytes()[:-9])
    assert compiler.cached_binary(PROGRAMS[0], 75) == binary
    assert compiler.cached_binary(PROGRAMS[0], 90) != binary != compiler.cached_binary(PROGRAMS[1], 75)
    monkeypatch.delattr(compiler, "compile_binary")
    assert compiler.cached_binary(PROGRAMS[0], 75) == binary


def test_a_cache_that_cannot_be_written_is_no_error(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("WARPWOOD_CACHE", str(tmp_path / "file" / "cache"))
    assert compiler.cached_binary(PROGRAMS[0], 75).startswith(b"\x7fELF")


@needs_gpu
def test_a_card_that_is_newer_than_the_compiler_runs_ptx(tmp_path):
    program = """
import warpwood as ww
from warpwood.devices.cuda.runtime import compiler
compiler.known_architectures = lambda: [75]
assert ww.SearchTree([3, 1, 2], device="cuda").find([1, 5]).tolist() == [1, -1]
"""
    subprocess.run([sys.executable, "-c", program], env=os.environ | {"WARPWOOD_CACHE": str(tmp_path)}, check=True)
    forms = {b".target sm_75" in file.read_bytes() for file in tmp_path.iterdir()}
    assert forms == {"capability 7.5" not in open_card(0).description}
