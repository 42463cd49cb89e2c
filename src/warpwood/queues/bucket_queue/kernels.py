"""Each device's kernels for a bucket queue."""

from typing import Any

from warpwood.devices import KernelSet
from warpwood.queues.kernels import Queues

bucket_kernels = KernelSet[Queues[Any]](__package__, "cpu.bucket_queue", "cuda.bucket_queue.CudaBuckets")
