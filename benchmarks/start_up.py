"""The rows that need a new process."""

import os
import statistics
import subprocess
import sys

from benchmarks.harness import Result, add

CALLS = {
    "tree": "ww.SearchTree([3, 1, 2], device={device!r}).find([1])",
    "trie": "ww.Trie(['a', 'b'], device={device!r}).find(['a'])",
    "graph": "ww.Graph([0], [1], device={device!r}).distances([0])",
}


def _in_new_process(setup: str, statement: str, runs: int) -> float:
    """The median, after one run that fills the caches, among them the bytecode that an installed package has."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    program = f"import time; {setup}; start = time.perf_counter(); {statement}; print(time.perf_counter() - start)"
    outputs = [subprocess.check_output([sys.executable, "-c", program], env=environment) for _ in range(runs + 1)]
    return statistics.median(map(float, outputs[1:]))


def importing() -> Result:
    seconds = _in_new_process("pass", "import warpwood", 5)
    return Result(seconds, seconds)


def first_call(call: str, device: str) -> Result:
    seconds = _in_new_process("import warpwood as ww", call.format(device=device), 3)
    return Result(seconds, seconds)


add("import", "cpu", "s", 0.3, 0.15, importing)
for device in ("cpu", "cuda"):
    for name, call in CALLS.items():
        add(f"first-call-{name}", device, "s", 1.5, 0.7, first_call, call, device)
