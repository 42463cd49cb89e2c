"""The work of one call on one GPU: memory, launches and copies, all in the order of the caller's stream."""

from __future__ import annotations

import threading
from collections.abc import Iterable
from itertools import accumulate
from typing import Any, Self

import numpy as np

from warpwood.arrays.libraries.base import Library
from warpwood.arrays.limits import require_memory
from warpwood.arrays.memory import (
    BORROWED,
    INT64,
    PER_THREAD,
    UINT8,
    DeviceArray,
    DType,
    GpuArray,
    HostArray,
    Shape,
    aligned_empty,
)
from warpwood.devices.cuda.runtime import transfer
from warpwood.devices.cuda.runtime.card import Card
from warpwood.devices.cuda.runtime.program import Kernel
from warpwood.devices.protocols import HeldStream
from warpwood.system.forks import fork_barrier

# Kernels that loop over their items get at most this many blocks a multiprocessor.
BLOCKS_PER_MULTIPROCESSOR = 64

SMALL_COPY = 1 << 12  # bytes, up to which a copy on the host is neither aligned nor checked against free memory

_loading = threading.Lock()


class Stream:
    __slots__ = ("_foreign", "_handle", "_memory", "card")

    def __init__(self, card: Card, library: Library | None) -> None:
        self.card, self._memory = card, (library or card.library).gpu_memory()
        self._handle = self._memory.current_stream(card.index)
        self._foreign: list[GpuArray] = []

    def __enter__(self) -> Self:
        card = self.card
        card.enter()
        if card.builds and (len(card.builds) > 1 or self._handle not in card.builds):
            try:
                card.finish_builds(self._handle)
            except BaseException:
                card.leave()
                raise
        return self

    def __exit__(self, *error: object) -> None:
        card = self.card
        try:
            if card.held or card.replayed:
                card.release(self._handle)
            if self._foreign:
                self._outlast_foreign()
        finally:
            card.leave()

    def empty(self, shape: Shape | int, dtype: DType) -> GpuArray:
        shape = shape if isinstance(shape, tuple) else (shape,)
        if dtype is INT64 or (dtype.kind not in "mM" and dtype.names is None):
            return self._memory.allocate(shape, dtype, self.card.index, self._handle)
        # No GPU array library has times or records, so those live in plain bytes.
        array = self._memory.allocate((*shape, dtype.itemsize), UINT8, self.card.index, self._handle)
        array.shape, array.size, array.dtype = shape, array.size // dtype.itemsize, dtype
        return array

    def empties(self, *specs: tuple[int, DType]) -> list[GpuArray]:
        """Returns flat arrays of those sizes and dtypes, for the cost of one allocation, which they keep together."""
        starts = [0, *accumulate(-(-size * dtype.itemsize // 16) * 16 for size, dtype in specs)]
        whole = self.empty(starts.pop(), UINT8)
        place = whole.device, whole.stream, whole
        return [
            GpuArray(whole.pointer + at, (size,), dtype, *place)
            for at, (size, dtype) in zip(starts, specs, strict=True)
        ]

    def filled(self, shape: Shape | int, dtype: DType, byte: int = 0) -> GpuArray:
        array = self.empty(shape, dtype)
        self.fill(array, byte)
        return array

    def fill(self, array: GpuArray, byte: int) -> None:
        if array.size:
            self.card.fill(array.pointer, byte, array.nbytes, self._handle)

    def launch(self, kernel: Kernel, blocks: int, *arguments: Any, together: bool = False) -> None:
        """With `together`, the blocks run at the same time and may wait for each other."""
        if blocks:
            card, handle, signature = self.card, self._handle, kernel.signature
            function, packed = kernel.functions.get(card.index) or self._load(kernel), signature.take_spare()
            signature.pack(packed.words, handle, self._foreign, *arguments)
            card.launch(function, kernel.program, blocks, handle, packed.table, together)
            signature.spare.append(packed)

    def launch_over(self, kernel: Kernel, items: int, *arguments: Any) -> None:
        """For a kernel whose threads stride over `items`."""
        blocks, most = -(-items // kernel.program.threads), BLOCKS_PER_MULTIPROCESSOR * self.card.multiprocessors
        self.launch(kernel, blocks if blocks < most else most, *arguments)

    def resident_blocks(self, kernel: Kernel) -> int:
        index = self.card.index
        if index not in kernel.resident:
            kernel.resident[index] = self.card.resident_blocks(self._load(kernel), kernel.program)
        return kernel.resident[index]

    def put(self, array: DeviceArray) -> GpuArray:
        if isinstance(array, GpuArray):
            return array
        placed = self.empty(array.shape, array.dtype)
        if array.size:
            transfer.upload(
                self.card, self._handle, np.ascontiguousarray(array).reshape(-1).view(UINT8), placed.pointer
            )
        return placed

    def fetch(self, array: GpuArray) -> HostArray:
        if array.nbytes <= SMALL_COPY:
            host = np.empty(array.shape, array.dtype)
        else:
            with require_memory("a copy on the host", "ask for less, or pass GPU arrays", "cpu", array.nbytes):
                host = aligned_empty(array.size, array.dtype).reshape(array.shape)
        self.fetch_into(array, host)
        return host

    def fetch_into(self, array: GpuArray, host: HostArray) -> None:
        if host.size:
            transfer.download(self.card, self._handle, host.reshape(-1).view(UINT8), array.pointer)
            self._foreign.clear()

    def wait(self) -> None:
        self.card.wait(self._handle)
        self._foreign.clear()

    def end_build(self) -> None:
        if self._handle == PER_THREAD or self.is_capturing():  # the second is an error, which waiting raises
            self.wait()
        else:
            self.card.note_build(self._handle)

    def follow(self, stream: int | None) -> int:
        if self.is_capturing():
            raise TypeError("only a queue with a capacity can be captured in a CUDA graph, since others may grow")
        if stream is not None and (stream != self._handle or stream == PER_THREAD):
            with self:
                self.card.wait_for_all()  # the other stream may be gone by now
        return self._handle

    def follow_on_gpu(self, last: HeldStream | None) -> HeldStream | None:
        """As `follow`, but the host does not wait. It returns `last` itself if the stream is the same."""
        thread = threading.get_ident() if self._handle == PER_THREAD else None
        if last is not None and last.handle == self._handle and thread in (None, last.keeper):
            return last
        with self.card.entered():
            if last is not None and last.handle == PER_THREAD:  # only its own thread can name it
                self.card.wait_for_all()
            elif last is not None:
                self.card.order(last.handle, self._handle)
        return HeldStream(self._handle, thread or self._memory.keep_stream(self.card.index))

    def can_read(self, array: GpuArray) -> bool:
        return array.device == self.card.index and array.stream == self._handle

    def zeros(self, nbytes: int) -> GpuArray:
        return self.filled(nbytes, UINT8)

    def is_capturing(self) -> bool:
        return bool(self._handle) and self.card.is_capturing(self._handle)  # the default stream cannot be captured

    def keep_for_replay(self, layout: object) -> None:
        if self.is_capturing():
            self.card.finish_builds()  # the graph may be replayed on any stream
            self.card.replayed.append((self.card.mark_graph(self._handle), layout))

    def copy(self, source: GpuArray, target: GpuArray) -> None:
        if source.size:
            self.uses([source, target])
            self.card.copy(target.pointer, source.pointer, source.nbytes, self._handle)

    def uses(self, arrays: Iterable[GpuArray]) -> None:
        """Notes arrays that a kernel reaches other than through its arguments."""
        self._foreign += [array for array in arrays if array.stream != self._handle]

    def _outlast_foreign(self) -> None:
        """Memory of another stream must not be reused before this one is done with it."""
        if any(array.stream == BORROWED for array in self._foreign):
            self.wait()  # holding it instead would keep its owner from donating it
        else:
            self.card.hold(self._foreign, self._handle)

    def _load(self, kernel: Kernel) -> Any:
        with fork_barrier(), _loading:
            if self.card.index not in kernel.functions:
                for name, function in self.card.load(kernel.program).items():
                    kernel.program[name].functions[self.card.index] = function
        return kernel.functions[self.card.index]


class CudaKernels:
    """The base of a class that launches some kernels. Each call makes one, on its stream."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
