"""The settings that the tries' programs share."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

from warpwood.arrays.memory import INT64, UINT8, UINT32, DType, GpuArray
from warpwood.core.strings.sequences import Keys
from warpwood.devices.cuda.runtime.program import Kernel, Program
from warpwood.devices.cuda.runtime.stream import Stream
from warpwood.devices.protocols import NO_ROW
from warpwood.tries.trie import layout

THREADS = 256
SHARED = ("KEY_FLAG", "TOURNAMENT_BLOCK", "MOST_EDITS", "GRAM", "CHUNK", "FOLD_PAGE", "FOLDED_POINTS", "PADDING")
SKETCH_BITS = 12  # a sketch of the prefixes has 2^12 registers
# A binary search narrows a node's bytes down to this many, which are then compared four at a time. A node with more
# integers than this is *wide*, and has shortcuts.
SCANNED_EDGES = 8
# A fuller table of edges is smaller, but every insertion probes further.
SLOTS_PER_EDGE = 2
LISTED = 8  # slots that a thread lists; more share each atomic add
# The table of a build.
EDGE_TABLE = {
    "NO_EDGE": 2**64 - 1,
    "ROOT": 0,  # its slot,
    "ROOT_EDGE": (2**32 - 1) << 32,  # which holds an edge that no symbol can match
    "MAX_PROBES": 1024,  # an insertion that passes this many slots calls the table too full
    "SKETCH_BITS": SKETCH_BITS,
    "SLOTS_PER_EDGE": SLOTS_PER_EDGE,
    "LISTED": LISTED,
}
CONSTANTS: dict[str, DType | int] = {name: getattr(layout, name) for name in SHARED} | EDGE_TABLE
CONSTANTS |= {mode.name: int(mode) for mode in layout.WalkMode} | {"THREADS": THREADS, "NO_ROW": NO_ROW}
CONSTANTS["SCANNED_EDGES"] = SCANNED_EDGES


@cache
def program(
    name: str, label: DType = layout.BYTE_LABELS, symbol: DType = UINT8, offset: DType = INT64, **more: DType | int
) -> Program:
    return Program(f"tries/trie/cuda/{name}.cu", Label=label, Symbol=symbol, Offset=offset, **CONSTANTS, **more)


def program_for(name: str, keys: Keys[GpuArray], label: DType = layout.BYTE_LABELS) -> Program:
    return program(name, label, keys.symbols.dtype, INT64 if keys.offsets is None else keys.offsets.dtype)


class Grid(NamedTuple):
    words: GpuArray


def launch_together(stream: Stream, kernel: Kernel, items: int, figures: int, *arguments: object) -> list[int]:
    """Launches a kernel whose last parameters are a `Grid` and some zeroed uint32 figures, and returns those."""
    blocks = min(-(-items // THREADS), stream.resident_blocks(kernel))
    words = stream.filled(figures + 1 + blocks, UINT32)
    stream.launch(kernel, blocks, *arguments, Grid(words[figures:]), words, together=blocks > 1)
    found: list[int] = stream.fetch(words[:figures]).tolist()
    return found
