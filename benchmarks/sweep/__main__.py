"""Times every public call beside the plain way to do the same, after checking the answers, and lists the worst."""

import argparse
import fnmatch
import json
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import warpwood as ww
from benchmarks.harness import agree, describe_machine, wait_for_gpu
from benchmarks.report import speedup_of, sweep_line
from benchmarks.sweep.entries import Entry, Given, Job, all_entries, on_host

SIZES, HELD = [1 << 6, 1 << 13, 1 << 20], 1 << 20
WARM_CALLS, WARM_SECONDS = 8, 0.02  # enough for a GPU's call to be recorded, unless it is too slow to gain from that
ROUNDS, ROUND_SECONDS, ENOUGH_SECONDS = 5, 0.002, 0.15


def check(job: Job) -> None:
    found, expected = job.ours(), job.plain()
    if job.answer is not None:
        found, expected = np.asarray(on_host(job.answer(found))), np.asarray(on_host(expected))
        agree(found.shape == expected.shape, "the shapes")
        is_float = found.dtype.kind == "f"
        agree(np.allclose(found, expected, 1e-4, 1e-6, equal_nan=True) if is_float else (found == expected).all())


def seconds_in_turns(sides: list[Callable[[], Any]], gpu: bool) -> list[float]:
    """The median of a few samples of each side. A sample is a run of calls, and then one wait for the GPU."""

    def sample(call: Callable[[], Any], count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            call()
        if gpu:
            wait_for_gpu()
        return (time.perf_counter() - start) / count

    def warm(call: Callable[[], Any]) -> float:
        times = [sample(call, 1)]
        while len(times) < WARM_CALLS and min(times) < WARM_SECONDS:
            times.append(sample(call, 1))
        return min(times)

    first = [warm(call) for call in sides]
    samples = [[once] * (once > ENOUGH_SECONDS) for once in first]
    for _ in range(ROUNDS):
        for call, once, taken in zip(sides, first, samples, strict=True):
            if sum(taken) < ENOUGH_SECONDS:
                taken.append(sample(call, max(int(ROUND_SECONDS / once), 1)))
    return [*map(statistics.median, samples)]


def inputs_of(entry: Entry, device: str, sizes: list[int], held: int) -> Iterator[Given]:
    """On a GPU, numbers are torch's. Text and frames come from the host, through the last interface that takes them."""
    on_gpu = ["torch"] if "torch" in entry.interfaces else entry.interfaces[-1:]
    for interface in entry.interfaces if device == "cpu" else on_gpu:
        for size in sorted({min(size, entry.largest) for size in sizes}):
            yield Given(size, held, device, interface)


def measure(entry: Entry, given: Given) -> dict[str, Any]:
    job = entry.make(given)
    check(job)
    plain = job.plain
    if given.interface == "pandas" and hasattr(found := job.ours(), "iloc") and isinstance(plain(), np.ndarray):
        plain = lambda: type(found)(job.plain(), index=found.index, copy=False)  # noqa: E731
    seconds, peer_seconds = seconds_in_turns([job.ours, plain], given.device != "cpu")
    where = {"name": entry.name, "interface": given.interface, "size": given.size}
    return {**where, "seconds": seconds, "peer": job.plain_way, "peer_seconds": peer_seconds}


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.sweep", description=__doc__)
    parser.add_argument("names", nargs="*", default=["*"], help="entries to run, with wildcards; all by default")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--sizes", type=int, nargs="+", default=SIZES, help="of the batch")
    parser.add_argument("--held", type=int, default=HELD, help="the size of a structure that is asked")
    parser.add_argument("--out", type=Path, help="the JSON file; benchmark-results/sweep-DEVICE.json by default")
    options = parser.parse_args()
    entries = [one for one in all_entries() if any(fnmatch.fnmatch(one.name, name) for name in options.names)]
    if not entries:
        parser.error(f"no entry is named {' or '.join(options.names)}")
    path = options.out or Path("benchmark-results", f"sweep-{options.device}.json")
    path.parent.mkdir(parents=True, exist_ok=True)
    if options.device == "cpu":
        import torch

        ww.set_threads(1), torch.set_num_threads(1)

    machine, records, failures = describe_machine(options.device), [], 0
    for entry in entries:
        for given in inputs_of(entry, options.device, options.sizes, options.held):
            try:
                records.append(measure(entry, given))
                print(sweep_line(records[-1]), flush=True)
            except Exception as error:
                failures += 1
                print(f"{entry.name}, {given.interface}, {given.size} failed: {error!r}", file=sys.stderr, flush=True)
        rows = ",\n".join(map(json.dumps, records))
        path.write_text(f'{{"machine": {json.dumps(machine)},\n"sweep": [\n{rows}\n]}}\n')
    worst = sorted(records, key=speedup_of)[:10]
    print("", "The worst:", *map(sweep_line, worst), sep="\n")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
