"""Thousands of event simulations, each in one thread with one shard of a Heap, on a GPU if CuPy finds one.

Each is a shop of machines that fail and are restarted. The next event is the earliest failure, and its machine's next
one is drawn from that time. The delays are whole ticks, so there are ties, which leave in the order that they came.
"""

import heapq
import importlib.util

import numba
import numpy as np

import warpwood as ww

KERNEL = r"""
#include <warpwood/refs.cuh>

extern "C" __global__ void simulate(warpwood::HeapRef<int> events, long long shops, long long steps, long long* ends) {
    const long long shop = blockIdx.x * (long long)blockDim.x + threadIdx.x;
    if (shop >= shops) return;
    for (long long step = 0; step < steps; ++step) {
        const auto [time, machine] = events.pop(shop);
        events.push(shop, time + 1 + (time * 40503ll + machine * 9973 + shop) % 1021, machine);
        ends[shop] = time;
    }
}
"""


def next_failure(time, machine, shop):
    return time + 1 + (time * 40503 + machine * 9973 + shop) % 1021


compiled_next_failure = numba.njit(next_failure)


@numba.njit(parallel=True)
def simulate(events, shops, steps, ends):
    for shop in numba.prange(shops):
        for _ in range(steps):
            time, machine = events.pop(shop)
            events.push(shop, compiled_next_failure(time, machine, np.int64(shop)), machine)
            ends[shop] = time


def run_on_cpu(events: ww.Heap, shops: int, steps: int) -> np.ndarray:
    """Returns the time of each shop's last event."""
    ends = np.empty(shops, np.int64)
    simulate(events.ref(), shops, steps, ends)
    return ends


def run_on_gpu(events: ww.Heap, shops: int, steps: int) -> np.ndarray:
    import cupy

    kernel = cupy.RawKernel(KERNEL, "simulate", options=("-std=c++17", f"-I{ww.get_include()}"))
    ends = cupy.empty(shops, np.int64)
    kernel((-(-shops // 128),), (128,), (events.ref(), shops, steps, ends))
    return ends.get()


def run_one(failures: list[int], shop: int, steps: int) -> int:
    events = sorted((time, machine, machine) for machine, time in enumerate(failures))
    for arrival in range(len(events), len(events) + steps):
        time, _, machine = heapq.heappop(events)
        heapq.heappush(events, (next_failure(time, machine, shop), arrival, machine))
    return time


def start(shops: int, machines: int, device: str) -> tuple[np.ndarray, ww.Heap]:
    failures = np.random.default_rng(0).integers(0, 1000, (shops, machines), np.int32)
    items = np.broadcast_to(np.arange(machines), failures.shape)
    return failures, ww.Heap(failures, items, capacity=machines, device=device)


if __name__ == "__main__":
    shops, steps = 4096, 1000
    has_gpu = importlib.util.find_spec("cupy") and importlib.import_module("cupy").is_available()
    failures, events = start(shops, 32, "cuda" if has_gpu else "cpu")
    ends = (run_on_gpu if has_gpu else run_on_cpu)(events, shops, steps)
    assert all(ends[shop] == run_one(failures[shop].tolist(), shop, steps) for shop in range(0, shops, 100))
    assert len(events) == failures.size
    print(
        f"{shops:,} shops on {events.device} took from {ends.min():,} to {ends.max():,} ticks for {steps:,} failures."
    )
