"""Launches decode.cu."""

from __future__ import annotations

import struct
from functools import cache
from typing import NamedTuple

import numpy as np

from warpwood.arrays.memory import INT64, UINT32, DType, GpuArray
from warpwood.devices.cuda.runtime.program import Program, key_settings
from warpwood.devices.cuda.runtime.stream import CudaKernels
from warpwood.queues.cuda.topk import CudaSelection
from warpwood.tries.trie.cuda.programs import CONSTANTS
from warpwood.tries.trie.layout import MOST_EOS, Decoding, Strided

TILE = 4096
ENDS = np.dtype([("count", UINT32), ("symbols", UINT32, MOST_EOS)])


class Lists(NamedTuple):
    logits: GpuArray
    symbols: GpuArray
    jobs: GpuArray
    room: int


class StepsView(NamedTuple):
    values: GpuArray
    symbols: GpuArray
    k: int


@cache
def decoding_program(dtype: DType, label: DType) -> Program:
    settings = CONSTANTS | key_settings(dtype)
    return Program("tries/trie/cuda/decode.cu", **settings, Label=label, TILE=TILE, MOST_EOS=MOST_EOS, Ends=ENDS)


def _ends(eos: list[int]) -> bytes:
    return struct.pack(f"<{len(eos) + 1}I", len(eos), *eos)


class CudaDecodeKernels(CudaKernels):
    def mask(
        self,
        given: Decoding[GpuArray],
        logits: Strided[GpuArray],
        where: GpuArray | None,
        floor: int,
        out: Strided[GpuArray],
    ) -> None:
        kernels, tiles = decoding_program(logits.items.dtype, given.automaton.labels.dtype), -(-given.width // TILE)
        blocks = given.states.size * tiles
        self._stream.launch(kernels["mask"], blocks, given, logits, where, floor, tiles, out, _ends(given.eos))

    def best_steps(
        self, given: Decoding[GpuArray], logits: Strided[GpuArray], fanout: int, k: int
    ) -> tuple[GpuArray, GpuArray]:
        stream, rows, shape, dtype = self._stream, given.states.size, (*given.states.shape, k), logits.items.dtype
        kernels, room = decoding_program(dtype, given.automaton.labels.dtype), fanout + len(given.eos) + 1
        answer = stream.empty(shape, dtype), stream.empty(shape, INT64)
        if rows and k:
            logit_lists, symbol_lists = stream.empty(rows * room, dtype), stream.empty(rows * room, UINT32)
            lists, steps = Lists(logit_lists, symbol_lists, stream.empty((rows, 4), INT64), room), StepsView(*answer, k)
            stream.launch(kernels["list_steps"], rows, given, logits, lists, steps, _ends(given.eos))
            CudaSelection(stream).select(lists.logits, lists.jobs, rows, room, min(k, room), True, answer)
            stream.launch_over(kernels["name_steps"], rows * k, lists, steps, rows * k)
        return answer
