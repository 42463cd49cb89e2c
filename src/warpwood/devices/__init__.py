"""The choice of device, and the way to its back end. A back end is imported on first use."""

from __future__ import annotations

import importlib
import re
from collections.abc import Callable
from functools import partial
from typing import Any, Generic, TypeVar, cast

from warpwood.arrays.batch import Input
from warpwood.arrays.libraries.base import NUMPY, Library
from warpwood.arrays.memory import Array, GpuArray, aligned_empty, device_of, frozen
from warpwood.devices.cuda.runtime.cards import current_index, open_card
from warpwood.devices.protocols import Backend
from warpwood.system.forks import on_first_use

K = TypeVar("K")  # a family's protocol
_import_module = on_first_use(importlib.import_module)


class KernelSet(Generic[K]):
    """Both devices' kernels for one protocol, named within a package. Each side is imported on first use.

    The CPU's side is a module. A GPU's is a class, which is made for each call from its stream.
    """

    def __init__(self, package: str | None, cpu_module: str, cuda_class: str) -> None:
        cuda_module, _, self.class_name = cuda_class.rpartition(".")
        self.cpu_module, self.cuda_module = f"{package}.{cpu_module}", f"{package}.{cuda_module}"
        self._cpu_side: K | None = None
        self._cuda_class: Callable[[Backend[Any]], K] | None = None

    def __call__(self, backend: Backend[Any]) -> K:
        if backend.is_gpu:
            if self._cuda_class is None:
                self._cuda_class = getattr(_import_module(self.cuda_module), self.class_name)
            return self._cuda_class(backend)
        if self._cpu_side is None:
            self._cpu_side = cast(K, _import_module(self.cpu_module))
        return self._cpu_side


def choose_device(device: Any, home: str) -> str:
    """The full name of the device that the user asked for, by default `home`, where their data lives."""
    if device is None:
        return home
    name = str(device)
    if name == "cuda":
        return home if home != "cpu" else f"cuda:{current_index()}"
    if not re.fullmatch(r"cpu|cuda:(0|[1-9][0-9]*)", name):
        raise ValueError(f'device must be "cpu", "cuda" or a numbered GPU such as "cuda:1", not {device!r}')
    return name


def open_backend(device: str, library: Library | None = None) -> Backend[Any]:
    """The back end for one call, to be entered with `with`. On a GPU it uses the stream and pool of `library`."""
    return _opener(device)(library)


@on_first_use
def cpu_backend() -> Backend[Any]:
    from warpwood.devices.cpu.backend import CpuBackend

    return CpuBackend()


@on_first_use
def _opener(device: str) -> Callable[[Library | None], Backend[Any]]:
    if device == "cpu":
        backend = cpu_backend()
        return lambda _: backend
    from warpwood.devices.cuda.backend import CudaBackend

    card = open_card(int(device.removeprefix("cuda:")))
    return lambda library: (
        CudaBackend(card, library) if library is None or library.recorder is None else library.recorder
    )


def home_library(device: str) -> Library:
    """The library whose arrays hold data on `device` when the caller brought none."""
    if device == "cpu":
        return NUMPY
    return open_card(int(device.removeprefix("cuda:"))).library


def open_for(device: str, *inputs: Input) -> Backend[Any]:
    """The back end for a call with these inputs: on the stream of the first that is on `device`.

    An input that this stream cannot safely read, from another GPU or another library's stream, is brought to the host.
    """
    leader: Input | None = None
    for read in inputs:
        array = read.array
        if not isinstance(array, GpuArray):
            continue
        if device_of(array) != device or (leader is not None and not _share_a_stream(leader, read)):
            read.move_arrays(partial(move, device="cpu", library=read.library))
        elif leader is None:
            leader = read
    return _opener(device)(None if leader is None else leader.library)


def _share_a_stream(first: Input, second: Input) -> bool:
    if type(first.library) is type(second.library):
        return True
    assert isinstance(first.array, GpuArray)
    assert isinstance(second.array, GpuArray)
    return first.array.stream == second.array.stream


def move(array: Array, device: str, library: Library | None = None) -> Array:
    """A finished copy of the array on `device`. `library` is the caller's, if the array is."""
    if isinstance(array, GpuArray):
        with open_backend(device_of(array), library) as backend:
            array = backend.fetch(array)
    elif device == "cpu":
        original, array = array, aligned_empty(array.size, array.dtype).reshape(array.shape)
        array[...] = original
    if device == "cpu":
        return frozen(array)
    with open_backend(device) as backend:
        placed: Array = backend.put(array)
        backend.wait()
        return placed
