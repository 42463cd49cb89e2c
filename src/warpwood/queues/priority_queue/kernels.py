"""Each device's kernels for a priority queue."""

from typing import Any

from warpwood.devices import KernelSet
from warpwood.queues.kernels import Queues

queue_kernels = KernelSet[Queues[Any]](__package__, "cpu.priority_queue", "cuda.priority_queue.CudaQueues")
