"""How a torch graph names a structure. A graph holds only tensors and plain values, so it gets a *ticket*: a tensor
with a number that is never used again."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Callable
from typing import Any, ClassVar

STRUCTURES: weakref.WeakValueDictionary[int, Ticketed] = weakref.WeakValueDictionary()  # by number
_numbers = itertools.count()


class Ticketed:
    """What a tracer reads of a structure."""

    __slots__ = ("_number", "_refusal", "_ticket")  # outside `__dict__`, so that no copy of the structure has them

    _number: int
    _ticket: Any  # it exists once torch traces
    _make_ticket: ClassVar[Callable[[int], Any] | None] = None
    # Whatever of the structure decides the shape or dtype of a traced answer, as a string, number or tuple of them.
    _traits: Any = None
    # `Autograd.refusal` of the tensor that the structure was built from, if that has a gradient which answers lack.
    _refusal: Any

    def _register(self) -> None:
        """Gives the structure its number, which it needs before any call of it is traced."""
        if not hasattr(self, "_number"):
            self._number, self._refusal = next(_numbers), getattr(self, "_refusal", None)
            STRUCTURES[self._number] = self
            if Ticketed._make_ticket is not None:
                self._ticket = Ticketed._make_ticket(self._number)


def issue_tickets(make_ticket: Callable[[int], Any]) -> None:
    """Gives a ticket to each structure that there is, and to each that is made from now on."""
    Ticketed._make_ticket = make_ticket
    for reference in STRUCTURES.valuerefs():
        if (structure := reference()) is not None:
            structure._ticket = make_ticket(structure._number)
