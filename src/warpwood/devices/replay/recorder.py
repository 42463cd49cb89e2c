"""Runs a call on placeholders, arrays that have no memory, and writes down its launches instead of making them.

The call takes its ordinary path, so every launch is checked against its kernel's declaration. Whatever would need the
values of an array raises `NeedsValues`.
"""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

from warpwood.arrays.libraries import BY_TYPE
from warpwood.arrays.libraries.base import GpuMemory, Library
from warpwood.arrays.memory import Array, DeviceArray, DType, GpuArray, HostArray, Shape
from warpwood.devices.cuda.backend import CudaBackend
from warpwood.devices.cuda.runtime.card import Card
from warpwood.devices.cuda.runtime.program import Kernel
from warpwood.devices.protocols import HeldStream
from warpwood.devices.replay.plan import Action, Plan, Step

# Buffer i has the addresses from FIRST_ADDRESS + (i << OFFSET_BITS) on, which no real memory has.
FIRST_ADDRESS, OFFSET_BITS = 0xFE << 56, 44
NO_STREAM = -3  # the recorder's, to which every real array is foreign
ALIGNMENT = 256  # bytes, as in the pools of torch, CuPy and XLA


class NeedsValues(TypeError):
    def __init__(self) -> None:
        super().__init__("with these arguments the call reads GPU memory on the host, so it cannot be traced")


class ArraySpec(NamedTuple):
    shape: Shape
    dtype: DType
    skew: int = 0  # bytes by which it starts past a multiple of 16, which decides how kernels load it
    span: tuple[int, int] | None = None  # for a view whose rows have gaps, the two sizes of `Library.rows_apart`


@dataclass
class Buffer:
    """An input, or memory that the call allocated. Its lifetime is counted in steps."""

    nbytes: int
    born: int
    died: float = math.inf


class Lifetime:
    """Every array in a buffer refers to this, so it ends when a pool would have got the memory back."""

    def __init__(self, buffer: Buffer, steps: list[Step]) -> None:
        self._buffer, self._steps = buffer, steps

    def __del__(self) -> None:
        self._buffer.died = len(self._steps)


@dataclass(frozen=True)
class Placeholder:
    """Stands where the caller's array would."""

    pointer: int
    shape: Shape
    dtype: DType
    lifetime: Lifetime
    span: tuple[int, int] | None = None

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def reshape(self, shape: Shape) -> Placeholder:
        return Placeholder(self.pointer, shape, self.dtype, self.lifetime)


class Recording(NamedTuple):
    plan: Plan
    answer_type: Any  # a list, a named tuple or that of None; or None, for one array
    outputs: list[ArraySpec | int]  # a number stands for that input, which the call changed and returned
    written: set[int]  # the inputs that the call changed


class Placeholders(Library, threading.local):
    """The library of placeholders. Each thread's attributes are those of the recording that it is in."""

    recorder: Recorder

    def read(self, array: Placeholder, name: str) -> Array:
        if array.span is not None:  # only its own library can copy it
            raise NeedsValues
        return GpuArray(array.pointer, array.shape, array.dtype, self.recorder.card.index, NO_STREAM, array)

    def rows_apart(self, array: Placeholder) -> tuple[Placeholder, int] | None:
        return array.span and (array.reshape(array.span[:1]), array.span[1])

    def writable(self, array: Placeholder) -> Array | None:
        return self.read(array, "out")

    def note_write(self, array: Placeholder) -> None:
        self.recorder.written.add(_buffer_of(array.pointer))

    def wrap(self, answer: Array, like: Any) -> Placeholder:
        assert isinstance(answer, GpuArray)
        assert isinstance(answer.owner, Placeholder)
        return answer.owner

    def check_answer(self, dtype: DType, bound: int = 0) -> None:
        self.recorder.check_answer(dtype, bound)

    def to_numpy(self, array: Any) -> NoReturn:
        raise NeedsValues

    def gpu_memory(self) -> GpuMemory:
        return self

    def current_stream(self, device: int) -> int:
        return NO_STREAM

    def keep_stream(self, device: int) -> None:
        """There is none."""

    def allocate(self, shape: Shape, dtype: DType, device: int, stream: int) -> GpuArray:
        placeholder = self.recorder.add_buffer(ArraySpec(shape, dtype))
        return GpuArray(placeholder.pointer, shape, dtype, device, stream, placeholder)


PLACEHOLDERS = BY_TYPE[Placeholder] = Placeholders()


class Recorder(CudaBackend):
    """The back end of one recording. Constants from the host go to the GPU at once, in the pool of `library`.

    With no `library` the plan is for XLA, whose stream is not that of any pool.
    """

    placeholders = PLACEHOLDERS

    def __init__(self, card: Card, library: Library | None, check_answer: Callable[[DType, int], None]) -> None:
        super().__init__(card, PLACEHOLDERS)
        self.check_answer, self.written = check_answer, set[int]()
        self._real, self._is_for_xla = CudaBackend(card, library), library is None
        self._steps: list[Step] = []
        self._buffers: list[Buffer] = []

    def record(self, call: Callable[..., Any], inputs: Sequence[ArraySpec], stream: int) -> Recording:
        """`call` gets a placeholder for each input. The plan is for replays on `stream`."""
        outer, PLACEHOLDERS.recorder = getattr(PLACEHOLDERS, "recorder", self), self  # a signal handler may record too
        try:
            answer = call(*[self.add_buffer(spec) for spec in inputs])
        finally:
            PLACEHOLDERS.recorder = outer
            if outer is self:
                del PLACEHOLDERS.recorder
        parts = [answer] if isinstance(answer, Placeholder) else list(answer or ())
        numbers = [_buffer_of(part.pointer) for part in parts]
        assert len(set(numbers)) == len(numbers), "each part of an answer has its own memory"
        places = {number: (number, -spec.skew) for number, spec in enumerate(inputs)}
        places = {number: (len(inputs) + index, 0) for index, number in enumerate(numbers)} | places
        offsets, scratch_bytes = _pack({n: buffer for n, buffer in enumerate(self._buffers) if n not in places})
        places |= {number: (len(inputs) + len(parts), offset) for number, offset in offsets.items()}
        patches = [_relocate(step, places) for step in self._steps]
        with self._real:
            plan = Plan(self.card, stream, self._steps, patches, scratch_bytes, self._foreign, not self._is_for_xla)
        pairs = zip(numbers, parts, strict=True)
        outputs = [number if number < len(inputs) else ArraySpec(part.shape, part.dtype) for number, part in pairs]
        return Recording(plan, None if isinstance(answer, Placeholder) else type(answer), outputs, self.written)

    def add_buffer(self, spec: ArraySpec) -> Placeholder:
        buffer = Buffer(math.prod(spec.shape) * spec.dtype.itemsize, len(self._steps))
        if buffer.nbytes >> OFFSET_BITS:
            raise MemoryError(f"an array of {buffer.nbytes:,} bytes does not fit on a GPU")
        pointer = FIRST_ADDRESS + (len(self._buffers) << OFFSET_BITS) + spec.skew
        self._buffers.append(buffer)
        return Placeholder(pointer, spec.shape, spec.dtype, Lifetime(buffer, self._steps), spec.span)

    def __exit__(self, *error: object) -> None:
        self.card.leave()

    def launch(self, kernel: Kernel, blocks: int, *arguments: Any, together: bool = False) -> None:
        if blocks:
            signature, program, packed = kernel.signature, kernel.program, kernel.signature.take_spare()
            signature.pack(packed.words, NO_STREAM, self._foreign, *arguments)
            action = Action.LAUNCH_TOGETHER if together else Action.LAUNCH
            launch = int(self._load(kernel)), blocks, program.threads, program.shared_bytes
            self._steps.append(Step(action, packed.words.tolist(), signature.addresses, signature.offsets, launch))
            signature.spare.append(packed)

    def fill(self, array: GpuArray, byte: int) -> None:
        if array.size:
            self._foreign += [array] * (array.stream != NO_STREAM)
            self._steps.append(Step(Action.FILL, [array.pointer, byte, array.nbytes], [0]))

    def copy(self, source: GpuArray, target: GpuArray) -> None:
        if source.size:
            self._foreign += [array for array in (source, target) if array.stream != NO_STREAM]
            self._steps.append(Step(Action.COPY, [target.pointer, source.pointer, source.nbytes], [0, 1]))

    def put(self, array: DeviceArray) -> GpuArray:
        if isinstance(array, GpuArray):
            return array
        constant = self._real.put(array)
        if self._is_for_xla:
            self._real.wait()
        return constant[:].reshape(constant.shape)  # a view, which is copied if it is returned

    def fetch_into(self, array: GpuArray, host: HostArray) -> NoReturn:
        raise NeedsValues

    def wait(self) -> NoReturn:
        raise NeedsValues

    def uses(self, arrays: Iterable[GpuArray]) -> NoReturn:
        raise NeedsValues

    def follow(self, stream: int | None) -> Any:
        return stream

    def follow_on_gpu(self, last: HeldStream | None) -> HeldStream | None:
        return last

    def can_read(self, array: GpuArray) -> bool:
        return True

    def is_capturing(self) -> bool:
        return False


def _buffer_of(pointer: int) -> int:
    """Returns the number of the buffer that holds a placeholder's address, which is negative for real memory."""
    return (pointer - FIRST_ADDRESS) >> OFFSET_BITS


def _pack(buffers: dict[int, Buffer]) -> tuple[dict[int, int], int]:
    """Returns an offset for each buffer, and the bytes that they need. Each takes the first gap that fits."""
    offsets, total = {}, 0
    living: list[tuple[int, int, float]] = []  # start, end and time of death, by start
    for number, buffer in buffers.items():
        living = sorted(span for span in living if span[2] > buffer.born)
        start, nbytes = 0, -(-buffer.nbytes // ALIGNMENT) * ALIGNMENT
        for other_start, other_end, _ in living:
            if start + nbytes <= other_start:
                break
            start = max(start, other_end)
        living.append((start, start + nbytes, buffer.died))
        offsets[number], total = start, max(total, start + nbytes)
    return offsets, total


def _relocate(step: Step, places: dict[int, tuple[int, int]]) -> list[tuple[int, int]]:
    """Turns the placeholders' addresses in a step into offsets, given each buffer's slot and offset there."""
    patches = []
    for index in step.addresses:
        if (number := _buffer_of(step.words[index])) >= 0:
            slot, offset = places[number]
            step.words[index] = (step.words[index] % (1 << OFFSET_BITS) + offset) % 2**64
            patches.append((index, slot))
    return patches
