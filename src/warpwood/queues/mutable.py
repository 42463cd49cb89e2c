"""What the queues, the sum tree and `TopK` share: every call comes after the last change, on whichever stream."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Self

from warpwood.arrays.memory import A
from warpwood.core.structure import Layout, Structure
from warpwood.devices.protocols import Backend


@dataclass
class LastStream:
    """The stream of the last call. A draft shares it, since work that a failed call has launched still runs."""

    handle: int | None = None


class Mutable(Structure[Layout]):
    _last_stream: LastStream

    def _for_signal_handler(self) -> Self:
        """Returns what a handler may read, while the call that it interrupted is still under way."""
        return self

    def _own_backend(self) -> Backend[Any]:
        return self._in_order(super()._own_backend())

    def _in_order(self, backend: Backend[A]) -> Backend[A]:
        """Every call comes through here."""
        if backend.is_gpu:
            self._last_stream.handle = backend.follow(self._last_stream.handle)
        return backend
