"""A router's tables of distances on the CPU, from the labels of the sources and of the targets.

The targets are sorted by rank, so those below any ancestor of a source lie side by side, and each depth of the source's
label lowers one run of its row.
"""

from __future__ import annotations

from typing import NamedTuple

from warpwood.arrays.memory import HostArray
from warpwood.devices.cpu.jit import ONE, ZERO, unsigned
from warpwood.devices.cpu.phases import borrowing_kernel
from warpwood.graphs.cpu.labels import LENGTHS_ONLY, Label, Tree, as_answer, climb
from warpwood.graphs.cpu.metric import DOWN, UP


class Columns(NamedTuple):
    """Some targets of a table, by rising rank."""

    ranks: HostArray
    places: HostArray  # in the answer's rows
    labels: HostArray  # [depth, target]


@borrowing_kernel
def label_columns(tree: Tree, start: int, stop: int, columns: Columns, label: Label) -> None:
    for column in range(start, stop):
        for depth in range(climb(tree, columns.ranks[column], DOWN, label, LENGTHS_ONLY)):
            columns.labels[depth, column] = label.lengths[depth]


@borrowing_kernel
def fill_table(
    tree: Tree, sources: HostArray, columns: Columns, label: Label, best: HostArray, rows: HostArray
) -> None:
    ranks, places, labels = columns
    for row in range(sources.size):
        first, stop = ZERO, unsigned(ranks.size)
        for column in range(stop):
            best[column] = tree.no_route
        for depth in range(climb(tree, sources[row], UP, label, LENGTHS_ONLY)):
            ancestor, here = label.ancestors[depth], label.lengths[depth]
            while first < stop and ranks[first] + tree.sizes[ancestor] <= ancestor:
                first += ONE
            while first < stop and ranks[stop - ONE] > ancestor:
                stop -= ONE
            for column in range(first, stop):
                new, old = best.dtype.type(here + labels[depth, column]), best[column]
                best[column] = new if new < old else old
        for column in range(unsigned(ranks.size)):
            rows[row, places[column]] = as_answer(tree, best[column])
