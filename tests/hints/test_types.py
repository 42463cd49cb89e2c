"""What a user's type checker sees."""

import importlib
import pickle
import subprocess
import sys
from pathlib import Path
from typing import get_args, get_origin

import numpy as np
import pytest

import warpwood as ww
from warpwood.devices import KernelSet

HERE = Path(__file__).parent
CACHE = HERE.parent.parent / ".mypy_cache" / "user"  # apart from that of the source, whose settings differ
LIBRARIES = ("torch", "jax", "pandas", "polars", "dask")


def test_a_user_program_has_the_types_that_it_asserts():
    for library in (*LIBRARIES, "mypy", "pandas-stubs"):
        pytest.importorskip(library)
    options = ["--config-file", HERE / "mypy.ini", "--cache-dir", CACHE]
    command = [sys.executable, "-m", "mypy", *options, HERE / "user_program.py"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_the_user_program_runs():
    for library in LIBRARIES:
        pytest.importorskip(library)
    from tests.hints import user_program

    user_program.main()


def test_the_hints_import_no_library():
    heavy = {*LIBRARIES, "pyarrow", "typing_extensions"}
    program = f"import sys, warpwood; print(*{heavy!r} & sys.modules.keys())"
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "\n"


def test_a_queue_that_names_its_library_still_pickles():
    queue = ww.PriorityQueue[np.ndarray]()
    queue.push([2, 1])
    assert pickle.loads(pickle.dumps(queue)).pop(1).items.tolist() == [1]


def test_both_devices_implement_each_protocol_of_kernels(tmp_path):
    """A `KernelSet` names its two sides as text, so this writes the assignments that mypy can check."""
    pytest.importorskip("mypy")
    lines = ["from warpwood.arrays.memory import GpuArray, HostArray"]
    for file in Path(ww.__file__).parent.rglob("kernels.py"):
        module = importlib.import_module(".".join(file.relative_to(Path(ww.__file__).parents[1]).with_suffix("").parts))
        for name, kernels in vars(module).items():
            if isinstance(kernels, KernelSet):
                (given,) = get_args(kernels.__orig_class__)
                declared = get_origin(given) or given
                protocol = f"{declared.__module__}.{declared.__name__}" + "[{}]" * (declared is not given)
                number, gpu_class = len(lines), f"{kernels.cuda_module}.{kernels.class_name}"
                lines += [
                    f"import {declared.__module__}, {kernels.cpu_module}, {kernels.cuda_module}",
                    f"{name}_{number}: {protocol.format('HostArray')} = {kernels.cpu_module}",
                    f"def on_gpu_{number}(kernels: {gpu_class}) -> {protocol.format('GpuArray')}: return kernels",
                ]
    assert len(lines) > 50
    (tmp_path / "protocols.py").write_text("\n".join(lines))
    result = subprocess.run([sys.executable, "-m", "mypy", tmp_path / "protocols.py"], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
