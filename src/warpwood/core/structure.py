"""What every structure shares: it is a few flat arrays on one device."""

from __future__ import annotations

import dataclasses
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self, TypeVar

import numpy as np

from warpwood.arrays.batch import Input
from warpwood.arrays.hints import Device
from warpwood.arrays.memory import Array, GpuArray, device_of, frozen
from warpwood.core.answers import Origin, to_caller
from warpwood.core.transactions import draft_of
from warpwood.devices import choose_device, cpu_backend, move, open_backend, open_for
from warpwood.devices.protocols import Backend
from warpwood.files.container import write_file
from warpwood.files.content import Content
from warpwood.tracing.guards import Guarded

if TYPE_CHECKING:  # the default lets users write a bare `Structure`
    import typing_extensions

    Layout = typing_extensions.TypeVar("Layout", default=Any)
else:
    Layout = TypeVar("Layout")


class Structure(Guarded, ABC, Generic[Layout]):
    """The base class of every tree, trie, queue and graph, for annotations and `isinstance`.

    A structure is a few flat arrays on one device. Each has ``len()``, can be moved, checked and saved, and can be
    pickled for another process that runs the same version of warpwood.

    Examples
    --------
    >>> import warpwood as ww
    >>> isinstance(ww.SearchTree([50, 20]), ww.Structure)
    True
    """

    # The classes that files can hold, by the name that a file gives. A class enters with `saved_as=`.
    _saved_types: ClassVar[dict[str, type[Structure[Any]]]] = {}
    _saved_as: ClassVar[str]

    _device: str
    _layout: Layout  # arrays, in frozen dataclasses, tuples and dicts
    _origin = Origin()

    def __init_subclass__(cls, saved_as: str | None = None, **options: Any) -> None:
        super().__init_subclass__(**options)
        if saved_as is not None:
            cls._saved_as, cls._saved_types[saved_as] = saved_as, cls

    @abstractmethod
    def __len__(self) -> int:
        """The number of keys, entries or vertices."""

    @property
    def device(self) -> str:
        """Where the structure lives.

        Returns
        -------
        str
            "cpu", or a GPU such as "cuda:0".

        Examples
        --------
        >>> import warpwood as ww
        >>> ww.SearchTree([50, 20]).device
        'cpu'
        """
        return self._device

    @property
    def nbytes(self) -> int:
        """The memory that the structure holds on its device.

        Returns
        -------
        int
            The bytes of its arrays, spare room included.

        Examples
        --------
        >>> import warpwood as ww
        >>> ww.SearchTree(range(100_000)).nbytes // 100_000  # for each key
        13
        """
        sizes: list[int] = []
        map_arrays(self._layout, lambda array: sizes.append(array.nbytes))
        return sum(sizes)

    def to(self, device: Device) -> Self:
        """Copy the structure to another device.

        Parameters
        ----------
        device : str or torch.device
            "cpu", "cuda" or a numbered GPU such as "cuda:1".

        Returns
        -------
        Structure
            A copy of the same class, which gives the same answers; or the structure itself, if it is there already.

        Raises
        ------
        ValueError
            If `device` is not such a name.
        RuntimeError
            If the GPU cannot be used.
        MemoryError
            If the copy does not fit.

        Notes
        -----
        It costs one copy by way of the host, and a rebuild if the structure has updates pending.

        Examples
        --------
        >>> import warpwood as ww
        >>> tree = ww.SearchTree([50, 20])
        >>> tree.to("cpu") is tree
        True
        >>> tree.to("cuda").device  # doctest: +SKIP
        'cuda:0'
        """
        device = choose_device(device, self._device)
        if device == self._device:
            return self
        moved = object.__new__(type(self))
        moved.__setstate__(self.__getstate__() | {"_device": device})
        moved._refusal = getattr(self, "_refusal", None)  # a graph that no `__init__` made lacks the slot
        return moved

    def check(self) -> None:
        """Verify that the structure's arrays are consistent. No call should ever leave them otherwise.

        Raises
        ------
        ValueError
            If they are not. The message names the rule that is broken.

        Notes
        -----
        It reads the whole structure, on the host.

        Examples
        --------
        >>> import warpwood as ww
        >>> ww.SearchTree([50, 20]).check()
        """
        self._on_host(compact=False)._verify()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the structure to one file, which `warpwood.load` opens on any device, in this or any later version.

        What has been removed or popped is not written.

        Parameters
        ----------
        path : str or path-like
            Where to write. A file that is there is replaced once the new one is whole and on the disk. The new one
            keeps its mode, and its owner where the system allows that.

        Raises
        ------
        OSError
            If the file cannot be written. The old one is then as it was.

        Notes
        -----
        It costs a copy on the host and one write, and a rebuild if the structure has updates pending.

        Examples
        --------
        >>> import warpwood as ww
        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     ww.SearchTree([50, 20]).save(f"{folder}/tree.ww")
        ...     ww.load(f"{folder}/tree.ww")
        SearchTree(2 keys of int64, device='cpu')
        """
        snapshot = self._on_host(compact=True)
        origin = snapshot._origin
        heading = {"type": self._saved_as, "library": origin.library.name, "on_gpu": origin.on_gpu}
        write_file(os.fspath(path), Content(heading) | snapshot._content())

    def __getstate__(self) -> dict[str, Any]:
        return vars(self._on_host(compact=True)) | {"_device": self._device}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._layout = map_arrays(self._layout, lambda array: move(array, self._device))

    @abstractmethod
    def _content(self) -> Content:
        """What a file holds of this structure, which is compact and on the CPU."""

    @abstractmethod
    def _restore(self, content: Content) -> None:
        """Fills in a blank structure on the CPU. Content that a kernel could not trust is a ValueError."""

    @abstractmethod
    def _verify(self) -> None:
        """Checks the invariants of this structure, which is on the CPU."""

    def _compact(self, backend: Backend[Any]) -> None:
        """Rids this draft of what has been removed from it, so that no copy gives that away."""

    def _on_host(self, compact: bool) -> Self:
        """The structure as it is now, on the CPU. Later changes do not show in it."""
        draft = draft_of(self)
        with draft._own_backend() as backend:
            if compact:
                draft._compact(backend)
            draft._layout = map_arrays(draft._layout, lambda array: frozen(backend.fetch(array)))
        draft._device = "cpu"
        return draft

    def _choose_home(self, device: Any, caller: Input) -> None:
        """Picks the device, by default that of the caller's data, and the library of answers to no query."""
        self._device = choose_device(device, device_of(caller.array))
        self._origin = Origin(caller.library, caller.on_gpu)

    def _backend_for(self, layout: object, inputs: Mapping[str, Input]) -> Backend[Any]:
        """The back end for a call that reads `layout`: on the caller's stream, if one of the inputs is on a GPU."""
        for name, read in inputs.items():
            if read.on_gpu and device_of(read.array) != self._device:
                raise self._wrong_device(read, name)
        if self._device == "cpu":
            return cpu_backend()
        backend = open_for(self._device, *inputs.values())
        backend.keep_for_replay(layout)
        return backend

    def _backend_of(
        self, layout: object, read: Input, name: str, others: Mapping[str, Input] | None = None
    ) -> Backend[Any]:
        """The same for a call that mostly has one input, and then needs no choice among streams."""
        if others:
            return self._backend_for(layout, {name: read, **others})
        if read.on_gpu:
            if device_of(read.array) != self._device:
                raise self._wrong_device(read, name)
            backend = open_backend(self._device, read.library)
        elif self._device == "cpu":
            return cpu_backend()
        else:
            backend = open_backend(self._device)
        backend.keep_for_replay(layout)
        return backend

    def _wrong_device(self, read: Input, name: str) -> ValueError:
        owner, where = type(self).__name__, device_of(read.array)
        return ValueError(
            f"{name} is on {where}, but the {owner} is on {self._device}; move the {owner} with .to({where!r})"
        )

    def _own_backend(self) -> Backend[Any]:
        """The back end for a call that has no query."""
        return open_backend(self._device, self._origin.library if self._origin.on_gpu else None)

    def _to_origin(self, backend: Backend[Any], answer: Array) -> Any:
        """The answer of such a call."""
        origin = self._origin
        origin.library.check_answer(answer.dtype)
        return to_caller(backend, answer, origin if backend.is_gpu or not origin.on_gpu else Origin(origin.library))


def map_arrays(layout: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(layout, np.ndarray | GpuArray):
        return change(layout)
    if isinstance(layout, tuple):
        return tuple(map_arrays(part, change) for part in layout)
    if isinstance(layout, dict):
        return {key: map_arrays(part, change) for key, part in layout.copy().items()}  # it may be growing
    if dataclasses.is_dataclass(layout) and not isinstance(layout, type):
        fields = {field.name: getattr(layout, field.name) for field in dataclasses.fields(layout)}
        return type(layout)(**map_arrays(fields, change))
    return layout
