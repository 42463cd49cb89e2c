"""How a layout keeps the view of it that CPU kernels take."""

from __future__ import annotations

from warpwood.arrays.memory import HostArray
from warpwood.system.cached import cached_property
from warpwood.system.forks import LazyModule


class KeptView(cached_property[HostArray]):
    """An attribute of a layout, which a function of the CPU's side makes on first use. See devices/cpu/packing.py.

    It is no field, so no copy, pickle or file has it.
    """

    def __init__(self, package: str | None, function: str) -> None:
        module, _, name = function.rpartition(".")
        lazy = LazyModule(f"{package}.{module}")
        super().__init__(lambda layout: getattr(lazy, name)(layout))
