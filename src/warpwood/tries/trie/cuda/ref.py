"""Makes the value that ref.cuh reads."""

from __future__ import annotations

from typing import NamedTuple

from warpwood.arrays.memory import GpuArray
from warpwood.devices.cuda.common.ref import pack_ref
from warpwood.devices.cuda.runtime.stream import CudaKernels
from warpwood.devices.refs import Ref
from warpwood.tries.trie.layout import INTEGER_LABELS, Automaton, TrieLayout


class TrieRefData(NamedTuple):
    integers: Automaton[GpuArray] | None
    bytes: Automaton[GpuArray] | None
    rows: GpuArray
    first_state: int


class CudaTrieRefs(CudaKernels):
    def ref(self, layout: TrieLayout[GpuArray]) -> Ref:
        automaton = layout.index.automaton
        integers, of_bytes = (automaton, None) if automaton.labels.dtype == INTEGER_LABELS else (None, automaton)
        data = TrieRefData(integers, of_bytes, layout.index.rows, layout.first_state)
        return pack_ref("TrieRef", "R", "TrieRefData", data, {"Label": automaton.labels.dtype})
