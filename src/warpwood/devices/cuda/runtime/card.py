"""All that the back end asks of a GPU. `driver.py` provides it for real ones; the tests provide an emulated one."""

from __future__ import annotations

import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from warpwood.arrays.libraries.base import Library
from warpwood.arrays.memory import GpuArray, HostArray

if TYPE_CHECKING:
    from warpwood.devices.cuda.runtime.program import Program

INSTALL = (
    'install the extra that matches the CUDA version which nvidia-smi shows: pip install ".[cuda13]" or ".[cuda12]" '
    "in warpwood's checkout"
)
# What a replay calls from native code, in this order.
DRIVER_FUNCTIONS = (
    "cuLaunchKernel",
    "cuLaunchCooperativeKernel",
    "cuMemsetD8Async",
    "cuMemcpyDtoDAsync",
    "cuEventRecord",
    "cuStreamIsCapturing",
    "cuCtxGetCurrent",
    "cuCtxPushCurrent",
    "cuCtxPopCurrent",
)


class Card(ABC):
    """One GPU. Streams are raw handles, and `int()` gives that of a kernel or a mark.

    Every method but `enter` needs the thread to have entered.
    """

    index: int
    description: str
    multiprocessors: int
    cache_bytes: int
    shared_bytes: int  # the most that a block can have
    context: int
    driver_functions: list[int]  # the addresses of DRIVER_FUNCTIONS
    library: Library  # holds the memory of callers whose own arrays are on the host

    def __init__(self) -> None:
        self.held: deque[tuple[Any, list[GpuArray]]] = deque()
        self.replayed: list[tuple[Any, object]] = []  # what CUDA graphs read, each under a `mark_graph`
        self.spare_pinned: list[HostArray] = []
        self.builds: dict[int, Any] = {}  # by stream: a mark behind its last build, which may still be running
        self._releasing, self._marking = threading.RLock(), threading.RLock()

    def note_build(self, stream: int) -> None:
        with self._marking:
            self.builds[stream] = self.mark(stream, self.builds.get(stream))

    def finish_builds(self, ordered: int | None = None) -> None:
        """Waits for the builds of every stream but `ordered`, whose later work comes after them anyway."""
        with self._marking:
            for stream, mark in list(self.builds.items()):
                if stream != ordered:
                    self.wait_for_mark(mark)
                    if self.builds.pop(stream, None) is mark:
                        self.drop(mark)

    def hold(self, arrays: list[GpuArray], stream: int) -> None:
        """Keeps arrays alive until the work now on `stream` is done, since their pools know nothing of that stream."""
        if not self.is_capturing(stream):
            self.held.append((self.mark(stream), arrays))

    def release(self, stream: int) -> None:
        """Lets go of held arrays whose work is done, and of those whose graphs are gone."""
        if not self.is_capturing(stream):
            with self._releasing:
                while self.held and self.retire(self.held[0][0]):
                    self.held.popleft()
                if self.replayed:  # one a call, in turn, so that many graphs do not slow every call
                    mark, layout = self.replayed.pop(0)
                    if not self.retire_graph(mark):
                        self.replayed.append((mark, layout))

    @contextmanager
    def entered(self) -> Iterator[None]:
        self.enter()
        try:
            yield
        finally:
            self.leave()

    def release_now(self, stream: int) -> None:
        """As `release`, for a thread that has not entered."""
        with self.entered():
            self.release(stream)

    @abstractmethod
    def enter(self) -> None:
        """Makes this the thread's current GPU, until `leave`."""

    @abstractmethod
    def leave(self) -> None: ...

    @abstractmethod
    def load(self, program: Program) -> dict[str, Any]:
        """The program's kernels by name, compiled if need be."""

    @abstractmethod
    def resident_blocks(self, function: Any, program: Program) -> int:
        """How many blocks of a kernel can run at once on the whole card."""

    @abstractmethod
    def launch(self, function: Any, program: Program, blocks: int, stream: int, arguments: int, together: bool) -> None:
        """`arguments` is the address of a table of pointers. With `together`, all blocks run at once."""

    @abstractmethod
    def fill(self, pointer: int, byte: int, nbytes: int, stream: int) -> None: ...

    @abstractmethod
    def upload(self, pointer: int, host: HostArray, stream: int) -> None:
        """Returns once `host` may change, unless it is pinned."""

    @abstractmethod
    def is_pinned(self, host: HostArray) -> bool:
        """Whether the GPU reads this memory by itself, when its stream gets there."""

    @abstractmethod
    def download(self, host: HostArray, pointer: int, stream: int) -> None:
        """`host` is complete after `wait`."""

    @abstractmethod
    def wait(self, stream: int) -> None: ...

    @abstractmethod
    def wait_for_all(self) -> None: ...

    @abstractmethod
    def order(self, earlier: int, later: int) -> None:
        """Makes the stream `later` wait for the work that is now on `earlier`. The host does not wait."""

    @abstractmethod
    def copy(self, target: int, source: int, nbytes: int, stream: int) -> None: ...

    @abstractmethod
    def pinned(self, nbytes: int) -> HostArray: ...

    @abstractmethod
    def is_capturing(self, stream: int) -> bool: ...

    @abstractmethod
    def mark(self, stream: int, old: Any = None) -> Any:
        """A mark that the stream passes when the work now on it is done. An `old` one is moved there."""

    @abstractmethod
    def wait_for_mark(self, mark: Any) -> None:
        """It may be called while a CUDA graph is captured."""

    @abstractmethod
    def drop(self, mark: Any) -> None: ...

    @abstractmethod
    def retire(self, mark: Any) -> bool:
        """Whether the mark has been passed, in which case it is gone."""

    @abstractmethod
    def mark_graph(self, stream: int) -> Any:
        """A mark that is passed when the graph that `stream` is being captured in, and all made from it, are gone."""

    @abstractmethod
    def retire_graph(self, mark: Any) -> bool:
        """As `retire`."""
