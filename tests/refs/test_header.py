"""The header agrees with the package, compiles by itself, and refuses a ref that it was not compiled for."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import warpwood as ww
from tests.places import on_gpus
from tests.refs.calls import SOURCE, header_hash
from warpwood.devices.cuda.common.ref import REF_WORDS
from warpwood.devices.protocols import NO_ROW
from warpwood.points.layout import LEAF
from warpwood.queues.heap.layout import RESERVED_ARRIVALS
from warpwood.queues.sum_tree.layout import FAN_BITS
from warpwood.tries.trie.cuda.programs import SCANNED_EDGES
from warpwood.tries.trie.layout import KEY_FLAG

WRONG = """
import numpy as np, warpwood as ww
from tests import places
from tests.refs.calls import run
place = places.{place}
ref = {ref}
run(place, "search_float32", 1, ref, np.zeros(1, "f4"), np.zeros(3, int))
"""


def test_its_version_and_constants_are_current():
    text = Path(ww.get_include(), "warpwood", "refs.cuh").read_text(encoding="utf-8")
    constants = {name: int(value, 0) for name, value in re.findall(r"(\w+) = (\w+)[,;]", text)}
    assert constants.pop("REFS_VERSION") == int(header_hash(), 0), f"set REFS_VERSION to {header_hash()}"
    assert list(constants.values()) == [NO_ROW, LEAF, KEY_FLAG, SCANNED_EDGES, FAN_BITS, RESERVED_ARRIVALS, REF_WORDS]


@pytest.mark.parametrize("architecture", [75, 90])
def test_nvrtc_compiles_it_among_a_users_own_names(architecture):
    core = pytest.importorskip("cuda.core", reason="needs the nvrtc extra")
    macros = "".join(f"#define {name} 2\n" for name in ("DIMS", "THREADS", "K", "KERNEL", "COUNT"))
    source = f"{macros}struct Node {{}}; using u32 = char;\n#include <warpwood/refs.cuh>\n#undef DIMS\n{SOURCE}"
    options = core.ProgramOptions(arch=f"sm_{architecture}", std="c++17", include_path=ww.get_include())
    assert b".text.steps_int8" in bytes(core.Program(source, "c++", options).compile("cubin").code)


@on_gpus
@pytest.mark.parametrize(
    ("ref", "message"),
    [
        ("ww.SearchTree([1.0], device=place.device).ref()", "another type"),
        ("ww.SumTree([1.0], device=place.device).ref()", "another type"),
        (
            "ww.SearchTree(np.float32([1]), device=place.device).ref(); ref.view('u4', np.ndarray)[0] += 1",
            "another version",
        ),
    ],
    ids=["dtype", "structure", "version"],
)
def test_a_kernel_stops_at_a_wrong_ref(place, ref, message):
    program, root = WRONG.format(place=place.name.upper(), ref=ref), Path(__file__).parents[2]
    result = subprocess.run([sys.executable, "-c", program], cwd=root, capture_output=True, text=True)
    assert result.returncode
    assert message in result.stdout + result.stderr
