"""Launches decode.cu."""

from __future__ import annotations

import struct
from functools import cache
from typing import NamedTuple

import numpy as np

from warpwood.arrays.memory import INT64, UINT32, DType, GpuArray
from warpwood.devices.cuda.runtime.program import Program, key_settings
from warpwood.devices.cuda.runtime.stream import Stream
from warpwood.queues.cuda.topk import CudaSelection
from warpwood.tries.trie.cuda.programs import CONSTANTS
from warpwood.tries.trie.layout import MOST_EOS, Automaton, Masking, Strided, TrieLayout

TILE = 4096
ENDS = np.dtype([("count", UINT32), ("symbols", UINT32, MOST_EOS)])


class States(NamedTuple):
    automaton: Automaton[GpuArray]
    states: GpuArray
    first_state: int
    width: int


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


class CudaDecodeKernels:
    def __init__(self, stream: Stream) -> None:
        self._stream = stream

    def mask(
        self,
        layout: TrieLayout[GpuArray],
        logits: Strided[GpuArray],
        states: GpuArray,
        masking: Masking[GpuArray],
        out: Strided[GpuArray],
    ) -> None:
        automaton, width = layout.index.automaton, masking.width
        kernel, tiles = decoding_program(logits.items.dtype, automaton.labels.dtype)["mask"], -(-width // TILE)
        given, ends = States(automaton, states, layout.first_state, width), _ends(masking.eos)
        self._stream.launch(kernel, states.size * tiles, given, logits, masking.where, masking.floor, tiles, out, ends)

    def best_steps(
        self,
        layout: TrieLayout[GpuArray],
        logits: Strided[GpuArray],
        states: GpuArray,
        width: int,
        eos: list[int],
        k: int,
    ) -> tuple[GpuArray, GpuArray]:
        stream, automaton, rows, dtype = self._stream, layout.index.automaton, states.size, logits.items.dtype
        kernels, room = decoding_program(dtype, automaton.labels.dtype), layout.index.bounds.fanout + len(eos) + 1
        answer = stream.empty((*states.shape, k), dtype), stream.empty((*states.shape, k), INT64)
        if rows and k:
            logit_lists, symbol_lists = stream.empty(rows * room, dtype), stream.empty(rows * room, UINT32)
            lists, steps = Lists(logit_lists, symbol_lists, stream.empty((rows, 4), INT64), room), StepsView(*answer, k)
            given = States(automaton, states, layout.first_state, width)
            stream.launch(kernels["list_steps"], rows, given, logits, lists, steps, _ends(eos))
            CudaSelection(stream).select(lists.logits, lists.jobs, rows, room, min(k, room), True, answer)
            stream.launch_over(kernels["name_steps"], rows * k, lists, steps, rows * k)
        return answer
