"""Launches numbers.cu."""

from __future__ import annotations

from functools import cache

from warpwood.arrays.convert import BEYOND, EXACT, ROUNDED_UP, holds_all
from warpwood.arrays.memory import FLOAT64, UINT8, UINT32, UINT64, DType, GpuArray
from warpwood.arrays.order import is_bfloat16
from warpwood.devices.cuda.runtime.program import Program
from warpwood.devices.cuda.runtime.stream import Stream
from warpwood.devices.protocols import RangeCheck

FORMATS = {"UNSIGNED": 0, "SIGNED": 1, "FLOAT": 2, "BRAIN_FLOAT": 3}
BY_KIND = {"b": "UNSIGNED", "u": "UNSIGNED", "i": "SIGNED", "f": "FLOAT"}


@cache
def program(target: DType) -> Program:
    settings = {"TARGET_FORMAT": _format(target), "EXACT": EXACT, "ROUNDED_UP": ROUNDED_UP, "BEYOND": BEYOND}
    return Program("devices/cuda/common/numbers.cu", THREADS=256, Target=target, **settings, **FORMATS)


def convert(stream: Stream, values: GpuArray, target: DType) -> tuple[GpuArray, GpuArray | None]:
    converted = stream.empty(values.shape, target)
    fits = None if holds_all(values.dtype, target) else stream.empty(values.shape, UINT8)
    stream.launch_over(program(target)["convert"], values.size, *_arguments_for(values), converted, fits)
    return converted, fits


def check_range(stream: Stream, values: GpuArray, least: float, most: float) -> RangeCheck:
    kernel, found = program(UINT32)["check_range"], stream.filled(3, UINT64)
    blocks = min(-(-values.size // kernel.program.threads), stream.resident_blocks(kernel))
    stream.launch(kernel, blocks, *_arguments_for(values), least, most, found)
    words = stream.fetch(found)
    if not words[0]:
        return RangeCheck(None, None, *words[1:].view(FLOAT64).tolist())
    index = values.size - int(words[0])
    return RangeCheck(index, stream.fetch(values[index : index + 1]).item())


def _format(dtype: DType) -> int:
    return FORMATS["BRAIN_FLOAT" if is_bfloat16(dtype) else BY_KIND[dtype.kind]]


def _arguments_for(values: GpuArray) -> tuple[GpuArray, int, int, int]:
    return values, _format(values.dtype), values.dtype.itemsize, values.size
