"""Launches small_build.cu, large_build.cu and shortcuts.cu."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from warpwood.arrays.memory import BOOL, INT64, UINT8, UINT32, UINT64, DType, GpuArray, HostArray
from warpwood.core.strings.sequences import Keys
from warpwood.devices.cuda.common import radix
from warpwood.devices.cuda.common.primitives import CudaPrimitives
from warpwood.devices.cuda.runtime.program import Program
from warpwood.devices.cuda.runtime.stream import CudaKernels
from warpwood.devices.steps import concatenate
from warpwood.tries.trie.cuda.programs import (
    LISTED,
    SCANNED_EDGES,
    SKETCH_BITS,
    SLOTS_PER_EDGE,
    THREADS,
    launch_together,
    program,
    program_for,
)
from warpwood.tries.trie.layout import INTEGER_LABELS, MAX_NODES, PADDING, Automaton, KeyIndex, TrieBounds

# Up to this many keys and symbols are built in one launch. More would take much memory for the worst case, and with
# integers a node could be too wide for that launch's sort.
SMALL_KEYS, SMALL_SYMBOLS = 1 << 15, 1 << 19
SCRATCH_BYTES = 32 + 36 * SLOTS_PER_EDGE  # that small_build.cu cuts up, for each node that there could be
SMALL_FIGURES = 10
SHORTCUTS_PER_ENTRY = 2  # slots. The wide nodes have fewer than 9 edges for every 8 entries.
# Few positions per launch keep warps full as keys finish; many save launches, each of which synchronizes.
POSITIONS_PER_LAUNCH = 8
# With fewer keys left than this, or this deep, one last launch takes them to their ends.
FEW_KEYS = 1 << 16
DEEP = 128
RUNG_BYTES = 16
SLOTS_PER_NODE = 1.25  # of the table that finds equal nodes, which real keys leave far emptier
FULLEST = 0.75  # a table of edges that ends up fuller is rebuilt
SYMBOLS_PER_NAMED_SLOT = 2  # nodes are renamed if there are fewer symbols; arrays by name take 16 bytes a symbol


class EdgeTable(NamedTuple):
    """A half-built trie: a hash table with linear probing. A node is identified by the slot of the edge into it."""

    edges: GpuArray  # uint64, by slot: parent << 32 | symbol, or NO_EDGE
    ends: GpuArray  # uint32, by slot: the entries that end there
    nodes: GpuArray  # uint32, by row: where its key ends; NO_ROW for a null
    names: GpuArray | None  # uint32, by slot: what large_build.cu renames the node to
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


class SmallTrie(NamedTuple):
    """What a small build leaves, in arrays with room for the worst case. Only one that minimizes has the last two."""

    labels: GpuArray
    links: GpuArray
    key_rows: GpuArray | None
    rows: GpuArray
    ranks: GpuArray
    room: int  # for nodes
    is_kept: GpuArray | None
    positions: GpuArray | None  # running sums of `is_kept`


class CudaBuildKernels(CudaKernels):
    def index(self, keys: Keys[GpuArray], labels: DType, keeps_repeats: bool, minimizes: bool) -> KeyIndex[GpuArray]:
        index = None
        if keys.count <= SMALL_KEYS and keys.symbols.size <= SMALL_SYMBOLS:
            index = self._small_index(keys, labels, keeps_repeats, minimizes)
        index = index or self._large_index(keys, labels, keeps_repeats, minimizes)
        return self.add_shortcuts(index) if minimizes else index

    def add_shortcuts(self, index: KeyIndex[GpuArray]) -> KeyIndex[GpuArray]:
        stream, automaton, count = self._stream, index.automaton, index.automaton.entry_count
        if automaton.key_rows is None or min(index.bounds.fanout, count) <= SCANNED_EDGES:
            return index
        kernels, slots = program("shortcuts", INTEGER_LABELS), SHORTCUTS_PER_ENTRY * count
        table, tally = stream.filled(slots, UINT32), stream.filled(1, UINT64)
        wide_nodes = stream.empty(count // SCANNED_EDGES, UINT64)
        automaton = replace(automaton, full_degree=index.bounds.last_symbol + 1)
        stream.launch_over(kernels["list_wide_nodes"], automaton.size, automaton, tally, wide_nodes)
        stream.launch_over(kernels["add_shortcuts"], count, automaton, tally, wide_nodes, table, slots)
        automaton = replace(automaton, shortcuts=table, shortcut_slots=slots, shortcut_edges=automaton.size)
        return replace(index, automaton=automaton)

    def _small_index(
        self, keys: Keys[GpuArray], labels: DType, keeps_repeats: bool, minimizes: bool
    ) -> KeyIndex[GpuArray] | None:
        """Returns None if so many edges collide in the table that an insertion gives up."""
        stream, kernels, room = self._stream, program_for("small_build", keys, labels), keys.symbols.size + 1
        merges_nodes = minimizes and labels != INTEGER_LABELS
        by_key, scratch_bytes = (keys.count, UINT32), (SCRATCH_BYTES * room + 4 * keys.count) // 16 * 16 + 32
        edge_labels, links, key_rows, scratch, *by_keys = stream.empties(
            (room + PADDING, labels), (room + 1, UINT64), (room, UINT32), (scratch_bytes, UINT8), by_key, by_key
        )
        rows, ranks = (stream.empty(*by_key), stream.empty(*by_key)) if minimizes else by_keys  # these would stay
        trie = SmallTrie(
            edge_labels,
            links,
            key_rows=key_rows if labels == INTEGER_LABELS else None,
            rows=rows,
            ranks=ranks,
            room=room,
            is_kept=stream.empty(room, BOOL) if merges_nodes else None,
            positions=stream.empty(room + 1, INT64) if merges_nodes else None,
        )
        items, given = max(SLOTS_PER_EDGE * room, keys.count), (keys, keeps_repeats, trie, scratch)
        _, edges, entry_count, too_full, *found, kept = launch_together(
            stream, kernels["build_small"], items, SMALL_FIGURES, *given
        )
        if too_full:
            return None
        size, rows = edges + 1, trie.rows if entry_count == keys.count else trie.rows[:entry_count]
        automaton = Automaton(trie.labels, trie.links, trie.key_rows, 0, size, entry_count)
        if minimizes:  # it is here to stay, so it gives up the room that it did not need
            automaton = self._gather(kernels, automaton, trie.is_kept, trie.positions, kept if merges_nodes else size)
            rows = rows if rows is trie.rows else concatenate(stream, [rows])
        return _index_of(automaton, rows, trie.ranks, size, found)

    def _large_index(
        self, keys: Keys[GpuArray], labels: DType, keeps_repeats: bool, minimizes: bool
    ) -> KeyIndex[GpuArray]:
        """Slots identify nodes, so the table cannot grow: it is sized by an estimate, and if too full built doubled."""
        kernels, symbol_count = program_for("large_build", keys, labels), keys.symbols.size
        nodes = min(symbol_count + 1, _estimate_distinct(self._sketch(kernels, keys)))
        while nodes <= MAX_NODES:
            slots = SLOTS_PER_EDGE * nodes
            renames = labels == INTEGER_LABELS and symbol_count < min(SYMBOLS_PER_NAMED_SLOT * slots, MAX_NODES)
            table = self._insert(kernels, keys, slots, keeps_repeats, renames)
            if table is not None and table.node_count <= FULLEST * slots:
                return self._order(kernels, table, symbol_count, minimizes)
            nodes *= 2
        raise ValueError(f"keys has about {nodes:,} distinct prefixes; a Trie holds at most {MAX_NODES:,}")

    def _sketch(self, kernels: Program, keys: Keys[GpuArray]) -> HostArray:
        stream, kernel = self._stream, kernels["sketch"]
        registers = stream.filled(1 << SKETCH_BITS, UINT32)
        stream.launch(kernel, min(-(-keys.count // THREADS), stream.resident_blocks(kernel)), keys, registers)
        return stream.fetch(registers)

    def _insert(
        self, kernels: Program, keys: Keys[GpuArray], slots: int, keeps_repeats: bool, renames: bool
    ) -> EdgeTable | None:
        stream = self._stream
        edges, nodes = stream.filled(slots, UINT64, 0xFF), stream.filled(keys.count, UINT32, 0xFF)
        names = stream.empty(slots, UINT32) if renames else None
        table = EdgeTable(edges, stream.filled(slots, UINT32), nodes, names, slots, keeps_repeats)
        stream.launch(kernels["plant_root"], 1, table)
        active, count, depth, node_count, entry_count = None, keys.count, 0, 1, 0
        while count:
            positions = POSITIONS_PER_LAUNCH if count > FEW_KEYS and depth < DEEP else keys.symbols.size
            survivors, tally = stream.empty(count, UINT64), stream.filled(4, UINT32)
            given = keys, active, count, depth, positions, table
            stream.launch_over(kernels["run_advance_keys"], count, *given, survivors, tally)
            count, new_nodes, new_entries, too_full = stream.fetch(tally).tolist()
            if too_full:
                return None
            active, depth = survivors, depth + positions
            node_count, entry_count = node_count + new_nodes, entry_count + new_entries
        return table._replace(node_count=node_count, entry_count=entry_count)

    def _order(self, kernels: Program, table: EdgeTable, symbol_count: int, minimizes: bool) -> KeyIndex[GpuArray]:
        stream, size, found = self._stream, table.node_count, self._stream.filled(5, UINT32)
        tree, edge_of = self._lay_out(kernels, table, symbol_count, found)
        self._add_skips(kernels, tree)

        ranks, rows = stream.empty(table.nodes.size, UINT32), stream.filled(table.entry_count, UINT32, 0xFF)
        key_rows = stream.filled(size, UINT32, 0xFF) if tree.labels.dtype == INTEGER_LABELS else None
        given = tree, table.nodes, edge_of, ranks.size
        stream.launch_over(kernels["run_rank_rows"], ranks.size, *given, ranks, rows, key_rows, found)
        statistics = stream.fetch(found).tolist()

        automaton = Automaton(tree.labels, tree.links, key_rows, 0, size, table.entry_count)
        if minimizes and key_rows is None:
            automaton = self._minimize(kernels, tree, automaton)
        return _index_of(automaton, rows, ranks, size, statistics)

    def _lay_out(
        self, kernels: Program, table: EdgeTable, symbol_count: int, found: GpuArray
    ) -> tuple[PrefixTree, GpuArray]:
        """Returns the tree without its skips, and the edge into the node of each slot, or of each name."""
        stream, size, slots, ends = self._stream, table.node_count, table.edges.size, table.ends
        listed = stream.empty(size - 1, UINT64), stream.empty(size - 1, UINT32)
        blocks = -(-slots // (LISTED * THREADS))
        stream.launch(kernels["list_edges"], blocks, table.edges, slots, table.names, *listed, found)
        listed = radix.sort(stream, *listed)
        if table.names is not None:
            ends = stream.filled(symbol_count + 1, UINT32)
            stream.launch_over(kernels["rename_ends"], table.nodes.size, table, table.nodes.size, ends)
        edges = SortedEdges(*listed, stream.empty(ends.size, UINT32), stream.filled(2 * ends.size, UINT32))
        stream.launch_over(kernels["run_find_children"], size, edges, ends, size)
        labels, links = stream.filled(size + PADDING, kernels.types["Label"]), stream.filled(size + 1, UINT64)
        tree = PrefixTree(labels, links, stream.empty(RUNG_BYTES * size, UINT8), size)
        stream.launch_over(kernels["run_write_edges"], size, edges, ends, tree, found)
        return tree, edges.edge_of

    def _add_skips(self, kernels: Program, tree: PrefixTree) -> None:
        stream, counts = self._stream, self._stream.empty(tree.size, INT64)
        stream.launch_over(kernels["run_count_entries"], tree.size, tree)
        stream.launch_over(kernels["list_counts"], tree.size, tree, counts)
        stream.launch_over(kernels["run_write_skips"], tree.size, tree, CudaPrimitives(stream).offsets(counts))

    def _minimize(self, kernels: Program, tree: PrefixTree, automaton: Automaton[GpuArray]) -> Automaton[GpuArray]:
        stream = self._stream
        table, is_kept = stream.filled(int(SLOTS_PER_NODE * tree.size) + 1, UINT64), stream.filled(tree.size, BOOL)
        stream.launch_over(kernels["run_find_equals"], tree.size, tree, table, table.size, is_kept)
        positions = CudaPrimitives(stream).offsets(is_kept)
        return self._gather(kernels, automaton, is_kept, positions, int(stream.fetch(positions[tree.size :])[0]))

    def _gather(
        self,
        kernels: Program,
        old: Automaton[GpuArray],
        is_kept: GpuArray | None,
        positions: GpuArray | None,
        size: int,
    ) -> Automaton[GpuArray]:
        """Returns a copy of the `size` edges that are kept, or of all."""
        stream = self._stream
        labels, links = stream.empty(size + PADDING, old.labels.dtype), stream.empty(size + 1, UINT64)
        kept = Automaton(
            labels, links, None if old.key_rows is None else stream.empty(size, UINT32), 0, size, old.entry_count
        )
        stream.launch_over(kernels["gather_kept"], old.size, old, is_kept, positions, kept)
        return kept


def _index_of(
    automaton: Automaton[GpuArray], rows: GpuArray, ranks: GpuArray, node_count: int, statistics: list[int]
) -> KeyIndex[GpuArray]:
    _, depth, fanout, symbol_count, empty_keys = statistics
    return KeyIndex(automaton, rows, ranks, node_count, TrieBounds(depth, fanout, symbol_count - 1), bool(empty_keys))


def _estimate_distinct(registers: HostArray) -> int:
    """Returns HyperLogLog's plain estimate (Flajolet et al., 2007). It errs by about 1.6%, upward on small counts."""
    return int(0.7213 * registers.size**2 / np.sum(0.5**registers))
