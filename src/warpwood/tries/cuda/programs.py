"""The settings that the tries' programs share."""

from __future__ import annotations

from functools import cache

from warpwood.arrays.memory import INT64, UINT8, DType, GpuArray
from warpwood.devices.cuda.runtime.program import Program
from warpwood.devices.protocols import NO_ROW, Keys
from warpwood.tries import layout

THREADS = 256
SHARED = (
    *("KEY_FLAG", "MAX_PROBES", "NO_EDGE", "ROOT", "ROOT_EDGE", "SKETCH_BITS"),
    *("TOURNAMENT_BLOCK", "MOST_EDITS", "GRAM", "CHUNK", "FOLD_PAGE", "FOLDED_POINTS"),
)
CONSTANTS: dict[str, DType | int] = {name: getattr(layout, name) for name in SHARED}
CONSTANTS |= {reach.name: int(reach) for reach in layout.Reach} | {"THREADS": THREADS, "NO_ROW": NO_ROW}


@cache
def program(
    name: str, label: DType = layout.BYTE_LABELS, symbol: DType = UINT8, offset: DType = INT64, **more: DType | int
) -> Program:
    return Program(f"tries/cuda/{name}.cu", Label=label, Symbol=symbol, Offset=offset, **CONSTANTS, **more)


def program_for(name: str, keys: Keys[GpuArray], label: DType = layout.BYTE_LABELS) -> Program:
    return program(name, label, keys.symbols.dtype, INT64 if keys.offsets is None else keys.offsets.dtype)
