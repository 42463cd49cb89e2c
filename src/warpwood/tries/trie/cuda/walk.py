"""Launches walk.cu."""

from __future__ import annotations

from warpwood.arrays.memory import INT64, GpuArray, Shape
from warpwood.core.strings.sequences import Keys
from warpwood.devices.cuda.runtime.stream import CudaKernels
from warpwood.tries.trie.cuda.programs import program, program_for
from warpwood.tries.trie.layout import Automaton, KeyIndex, TrieLayout, WalkMode

COUNT, STATE = WalkMode.COUNT, WalkMode.STATE


class CudaWalkKernels(CudaKernels):
    def walk(
        self, index: KeyIndex[GpuArray], queries: Keys[GpuArray], mode: WalkMode, shape: Shape, first_state: int = 0
    ) -> GpuArray:
        stream, automaton = self._stream, index.automaton
        answers, kernels = stream.empty(shape, INT64), program_for("walk", queries, automaton.labels.dtype)
        if mode is COUNT:
            stream.launch_over(kernels["find_spans"], queries.count, automaton, queries, None, answers)
        elif mode is STATE:
            stream.launch_over(kernels["find_states"], queries.count, automaton, queries, first_state, answers)
        else:
            stream.launch_over(kernels["walk"], queries.count, automaton, index.rows, queries, mode, answers)
        return answers

    def spans(self, index: KeyIndex[GpuArray], prefixes: Keys[GpuArray]) -> tuple[GpuArray, GpuArray]:
        stream, automaton, count = self._stream, index.automaton, prefixes.count
        starts, counts = stream.empty(count, INT64), stream.empty(count, INT64)
        kernel = program_for("walk", prefixes, automaton.labels.dtype)["find_spans"]
        stream.launch_over(kernel, count, automaton, prefixes, starts, counts)
        return starts, counts

    def step(self, layout: TrieLayout[GpuArray], states: GpuArray, symbols: GpuArray | None) -> GpuArray:
        stream, automaton = self._stream, layout.index.automaton
        answers, kernel = stream.empty(states.shape, INT64), program("walk", automaton.labels.dtype)["step"]
        stream.launch_over(kernel, states.size, automaton, layout.first_state, states, symbols, states.size, answers)
        return answers

    def measure(self, automaton: Automaton[GpuArray], ranks: GpuArray, most: int) -> tuple[GpuArray, GpuArray]:
        stream, kernel = self._stream, program("walk", automaton.labels.dtype)["measure"]
        lengths, repeats = stream.empty(ranks.size, INT64), stream.empty(ranks.size, INT64)
        stream.launch_over(kernel, ranks.size, automaton, ranks, ranks.size, most, lengths, repeats)
        return lengths, repeats

    def spell(self, automaton: Automaton[GpuArray], ranks: GpuArray, offsets: GpuArray, symbols: GpuArray) -> None:
        kernel = program("walk", automaton.labels.dtype, symbols.dtype)["spell"]
        self._stream.launch_over(kernel, ranks.size, automaton, ranks, ranks.size, offsets, symbols)
