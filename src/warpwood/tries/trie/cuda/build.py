"""Launches insert.cu, order.cu and minimize.cu."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from warpwood.arrays.memory import BOOL, INT64, UINT8, UINT32, UINT64, DType, GpuArray, HostArray
from warpwood.core.strings.sequences import Keys
from warpwood.devices.cuda.common import radix
from warpwood.devices.cuda.common.primitives import CudaPrimitives
from warpwood.devices.cuda.runtime.program import Program
from warpwood.devices.cuda.runtime.stream import CudaKernels
from warpwood.tries.trie.cuda.programs import SKETCH_BITS, THREADS, program, program_for
from warpwood.tries.trie.layout import INTEGER_LABELS, MAX_NODES, PADDING, Automaton, KeyIndex, TrieBounds

LISTED = 8  # slots that a thread lists; more share each atomic add
# Few positions per launch keep warps full as keys finish; many save launches, each of which synchronizes.
POSITIONS_PER_LAUNCH = 8
# With fewer keys left than this, or this deep, one last launch takes them to their ends.
FEW_KEYS = 1 << 16
DEEP = 128
RUNG_BYTES = 16
SLOTS_PER_NODE = 1.25  # of the table that finds equal nodes, which real keys leave far emptier
# A fuller table of edges is smaller, but every insertion probes further. One that ends up past FULLEST is rebuilt.
SLOTS_PER_EDGE = 2
FULLEST = 0.75
# Keys with fewer symbols than this get a table for the worst case, which is cheaper than estimating.
WORTH_ESTIMATING = 4096


class EdgeTable(NamedTuple):
    """A half-built trie: a hash table with linear probing. A node is identified by the slot of the edge into it."""

    edges: GpuArray  # uint64, by slot: parent << 32 | symbol, or NO_EDGE
    ends: GpuArray  # uint32, by slot: the entries that end there
    nodes: GpuArray  # uint32, by row: where its key ends; NO_ROW for a null
    slots: int
    keeps_repeats: bool
    node_count: int = 0  # this and the next are known once it is filled
    entry_count: int = 0


# These are the kernels' structs of the same names.


class SortedEdges(NamedTuple):
    edges: GpuArray
    slots: GpuArray
    edge_of: GpuArray
    children: GpuArray


class PrefixTree(NamedTuple):
    labels: GpuArray
    links: GpuArray
    rungs: GpuArray
    size: int


def order_program(label: DType) -> Program:
    return program("order", label, LISTED=LISTED)


class CudaBuildKernels(CudaKernels):
    def index(self, keys: Keys[GpuArray], labels: DType, keeps_repeats: bool, minimizes: bool) -> KeyIndex[GpuArray]:
        """Slots identify nodes, so the table cannot grow: it is sized by an estimate, and if too full built doubled."""
        nodes = keys.symbols.size + 1
        if nodes > WORTH_ESTIMATING:
            nodes = min(nodes, _estimate_distinct(self._sketch(keys)))
        while nodes <= MAX_NODES:
            slots = SLOTS_PER_EDGE * nodes
            table = self._insert(keys, slots, keeps_repeats)
            if table is not None and table.node_count <= FULLEST * slots:
                return self._order(table, labels, minimizes)
            nodes *= 2
        raise ValueError(f"keys has about {nodes:,} distinct prefixes; a Trie holds at most {MAX_NODES:,}")

    def _sketch(self, keys: Keys[GpuArray]) -> HostArray:
        stream, kernel = self._stream, program_for("insert", keys)["sketch"]
        registers = stream.filled(1 << SKETCH_BITS, UINT32)
        stream.launch(kernel, min(-(-keys.count // THREADS), stream.resident_blocks(kernel)), keys, registers)
        return stream.fetch(registers)

    def _insert(self, keys: Keys[GpuArray], slots: int, keeps_repeats: bool) -> EdgeTable | None:
        stream, kernels = self._stream, program_for("insert", keys)
        edges, nodes = stream.filled(slots, UINT64, 0xFF), stream.filled(keys.count, UINT32, 0xFF)
        table = EdgeTable(edges, stream.filled(slots, UINT32), nodes, slots, keeps_repeats)
        stream.launch(kernels["plant_root"], 1, edges)
        active, count, depth, node_count, entry_count = None, keys.count, 0, 1, 0
        while count:
            positions = POSITIONS_PER_LAUNCH if count > FEW_KEYS and depth < DEEP else keys.symbols.size
            survivors, tally = stream.empty(count, UINT64), stream.filled(4, UINT32)
            given = keys, active, count, depth, positions, table
            stream.launch_over(kernels["advance"], count, *given, survivors, tally)
            count, new_nodes, new_entries, too_full = stream.fetch(tally).tolist()
            if too_full:
                return None
            active, depth = survivors, depth + positions
            node_count, entry_count = node_count + new_nodes, entry_count + new_entries
        return table._replace(node_count=node_count, entry_count=entry_count)

    def _order(self, table: EdgeTable, labels: DType, minimizes: bool) -> KeyIndex[GpuArray]:
        stream, kernels, size = self._stream, order_program(labels), table.node_count
        found = stream.filled(5, UINT32)
        tree, edge_of = self._lay_out(kernels, table, labels, found)
        self._add_skips(kernels, tree)

        ranks, rows = stream.empty(table.nodes.size, UINT32), stream.filled(table.entry_count, UINT32, 0xFF)
        key_rows = stream.filled(size, UINT32, 0xFF) if labels == INTEGER_LABELS else None
        given = tree, table.nodes, edge_of, ranks.size
        stream.launch_over(kernels["rank_rows"], ranks.size, *given, ranks, rows, key_rows, found)
        _, depth, fanout, symbol_count, empty_keys = stream.fetch(found).tolist()

        if minimizes and key_rows is None:
            automaton = self._minimize(tree, table.entry_count)
        else:
            automaton = Automaton(tree.labels, tree.links, key_rows, 0, size, table.entry_count)
        return KeyIndex(automaton, rows, ranks, size, TrieBounds(depth, fanout, symbol_count - 1), bool(empty_keys))

    def _lay_out(
        self, kernels: Program, table: EdgeTable, labels: DType, found: GpuArray
    ) -> tuple[PrefixTree, GpuArray]:
        """Returns the tree without its skips, and the edge into the node of each slot."""
        stream, size, slots = self._stream, table.node_count, table.edges.size
        listed = stream.empty(size - 1, UINT64), stream.empty(size - 1, UINT32)
        stream.launch(kernels["list_edges"], -(-slots // (LISTED * THREADS)), table.edges, slots, *listed, found)
        listed = radix.sort(stream, *listed)
        edges = SortedEdges(*listed, stream.empty(slots, UINT32), stream.filled(2 * slots, UINT32))
        stream.launch_over(kernels["find_children"], size, edges, table.ends, size)
        tree = PrefixTree(*self._blank_edges(size, labels), stream.empty(RUNG_BYTES * size, UINT8), size)
        stream.launch_over(kernels["write_edges"], size, edges, table.ends, tree, found)
        return tree, edges.edge_of

    def _add_skips(self, kernels: Program, tree: PrefixTree) -> None:
        stream, counts = self._stream, self._stream.empty(tree.size, INT64)
        stream.launch_over(kernels["count_entries"], tree.size, tree)
        stream.launch_over(kernels["list_counts"], tree.size, tree, counts)
        stream.launch_over(kernels["write_skips"], tree.size, tree, CudaPrimitives(stream).offsets(counts))

    def _minimize(self, tree: PrefixTree, entry_count: int) -> Automaton[GpuArray]:
        stream, kernels = self._stream, program("minimize")
        table, is_kept = stream.filled(int(SLOTS_PER_NODE * tree.size) + 1, UINT64), stream.filled(tree.size, BOOL)
        stream.launch_over(kernels["find_equals"], tree.size, tree, table, table.size, is_kept)
        positions = CudaPrimitives(stream).offsets(is_kept)
        size = int(stream.fetch(positions[tree.size :])[0])
        labels, links = self._blank_edges(size, tree.labels.dtype)
        stream.launch_over(kernels["gather_kept"], tree.size, tree, is_kept, positions, labels, links)
        return Automaton(labels, links, None, 0, size, entry_count)

    def _blank_edges(self, size: int, labels: DType) -> tuple[GpuArray, GpuArray]:
        return self._stream.filled(size + PADDING, labels), self._stream.filled(size + 1, UINT64)


def _estimate_distinct(registers: HostArray) -> int:
    """Returns HyperLogLog's plain estimate (Flajolet et al., 2007). It errs by about 1.6%, upward on small counts."""
    return int(0.7213 * registers.size**2 / np.sum(0.5**registers))
