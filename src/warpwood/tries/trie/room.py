"""Arrays with room to spare, to which an update appends in place. Older versions of the trie never read that far."""

from __future__ import annotations

from warpwood.arrays.memory import A
from warpwood.devices.protocols import Backend

GROWTH = 8  # a full array is copied to one with an eighth more room
# Keys of `derived`: this version owns the room past the last edge, or past the spellings. The one update that pops such
# a key may append there. Any other, such as one that follows an interrupted update, must copy the arrays first.
OWNS_EDGES, OWNS_SPELLINGS = "owns_edges", "owns_spellings"


def with_room(backend: Backend[A], array: A, used: int, needed: int, spare: int, is_owned: bool) -> A:
    """Returns the array if it is owned and has `needed` items, or else a longer copy of the `used` ones."""
    if is_owned and array.size >= needed:
        return array
    longer = backend.empty(needed + spare, array.dtype)
    backend.copy(array[:used], longer)
    return longer
