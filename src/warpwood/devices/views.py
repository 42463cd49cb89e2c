"""How a layout keeps the view of it that CPU kernels take."""

from __future__ import annotations

from warpwood.arrays.memory import HostArray
from warpwood.system.forks import LazyModule


class KeptView:
    """An attribute of a layout, which a function of the CPU's side makes on first use. See devices/cpu/packing.py.

    It is no field, so no copy, pickle or file has it. `functools.cached_property` would take a lock on Python 3.11,
    which a fork could catch held.
    """

    def __init__(self, package: str | None, function: str) -> None:
        module, _, self._function = function.rpartition(".")
        self._module = LazyModule(f"{package}.{module}")

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, layout: object, owner: type) -> HostArray:
        if layout is None:
            return self  # type: ignore[return-value]
        view: HostArray = getattr(self._module, self._function)(layout)
        object.__setattr__(layout, self._name, view)  # layouts are frozen
        return view
