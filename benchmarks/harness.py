"""What a row is, and how a call is timed."""

import os
import platform
import re
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

SAMPLE_SECONDS = 0.003
TOTAL_SECONDS = 0.25
FEWEST_SAMPLES, MOST_SAMPLES = 5, 31
SLOW_SECONDS = 2.5
ROUNDS = 9
WARM_CALLS = 3
# The packages whose versions a run records.
PACKAGES = (
    r"bioframe|cpprb|cupy.*|dask|jax|marisa.trie|numba|numba.kdtree|numpy|pandas|polars|polars.bio|pyarrow|pykdtree"
    r"|pyroutingkit|ruranges|scikit.learn|scipy|symscan|torch|xtructure"
)


@dataclass(frozen=True)
class Result:
    """`figure` is what the row's targets speak of. The times are in seconds."""

    figure: float
    seconds: float | None = None
    peer: str | None = None
    peer_seconds: float | None = None


@dataclass(frozen=True)
class Row:
    name: str
    kind: str  # "cpu" or "cuda"
    unit: str
    must: float
    aim: float  # which side of `must` it lies on says whether more is better
    measure: Callable[[], Result]

    def verdict(self, figure: float) -> str:
        sign = 1 if self.aim > self.must else -1
        return "aim" if sign * figure >= sign * self.aim else "must" if sign * figure >= sign * self.must else "MISSED"


ROWS: list[Row] = []


def add(name: str, kind: str, unit: str, must: float, aim: float, measure: Callable[..., Result], *given: Any) -> None:
    ROWS.append(Row(name, kind, unit, must, aim, lambda: measure(*given)))


def describe_machine(device: str) -> dict[str, object]:
    cpu_info = Path("/proc/cpuinfo")
    lines = cpu_info.read_text().splitlines() if cpu_info.exists() else []
    cpu = next((line.partition(":")[2].strip() for line in lines if line.startswith("model name")), platform.machine())
    installed = {package.name: package.version for package in metadata.distributions()}
    versions = {name: version for name, version in sorted(installed.items()) if re.fullmatch(PACKAGES, name)}
    machine = {"cpu": cpu, "cores": os.cpu_count(), "python": platform.python_version(), "packages": versions}
    if device == "cuda":
        import torch

        machine["gpu"] = torch.cuda.get_device_name()
    return machine


def wait_for_gpu() -> None:
    import cupy

    cupy.cuda.runtime.deviceSynchronize()


@contextmanager
def captured() -> Iterator[Any]:
    """Captures a CUDA graph. In torch's default mode, the thread with which JAX polls its streams could spoil it."""
    import torch

    with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), capture_error_mode="thread_local"):
        yield graph


def timed(call: Callable[[], Any], gpu: bool = False) -> float:
    """The median time of a warm call.

    A sample is a run of calls that lasts a few milliseconds, and then one wait for the GPU. A CPU call that takes
    over 2.5 seconds is timed once.
    """

    def sample(calls: int) -> float:
        if gpu:
            wait_for_gpu()
        start = time.perf_counter()
        for _ in range(calls):
            call()
        if gpu:
            wait_for_gpu()
        return (time.perf_counter() - start) / calls

    if (first := sample(1)) > SLOW_SECONDS and not gpu:
        return first
    once = sample(1)
    if gpu and once < TOTAL_SECONDS:  # one of the first few calls is recorded for replay, and so is slow
        once = min(sample(1) for _ in range(WARM_CALLS))
    calls = max(int(SAMPLE_SECONDS / once), 1)
    samples = min(max(int(TOTAL_SECONDS / (calls * once)), FEWEST_SAMPLES), MOST_SAMPLES)
    return statistics.median(sample(calls) for _ in range(samples))


def speedup(ours: Callable[[], Any], peers: dict[str, Callable[[], Any]], gpu: bool = False) -> Result:
    """Against the fastest of the peers."""
    peer_seconds, peer = min((timed(call, gpu), name) for name, call in peers.items())
    seconds = timed(ours, gpu)
    return Result(peer_seconds / seconds, seconds, peer, peer_seconds)


def speedup_in_turns(ours: Callable[[], Any], peers: dict[str, Callable[[], Any]], gpu: bool = False) -> Result:
    """The median of several rounds, for short calls. A shared host may change its speed between the sides of one."""
    rounds = sorted((speedup(ours, peers, gpu) for _ in range(ROUNDS)), key=lambda result: result.figure)
    return rounds[ROUNDS // 2]


def agree(same: Any, what: str = "the answers") -> None:
    if not bool(same):
        raise AssertionError(f"{what} differ")
