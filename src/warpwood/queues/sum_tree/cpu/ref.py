"""A sum tree's ref, which calls the batch kernels with a batch of one."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from warpwood.arrays.memory import HostArray
from warpwood.devices.cpu.intrinsics import local_scratch
from warpwood.devices.cpu.jit import FALSE, signed
from warpwood.devices.cpu.ref import CpuRef, view_of
from warpwood.devices.refs import Ref
from warpwood.queues.sum_tree.cpu.sum_tree import assign_rows, sample_rows
from warpwood.queues.sum_tree.layout import Sums

ONE_ROW = np.dtype([("rows", "i8", (1,)), ("reals", "f8", (1,))])


class SumTreeRefView(NamedTuple):
    words: HostArray  # of the header
    sums: HostArray
    leasts: HostArray
    most_weight: HostArray  # one number
    size: int
    depth: int


class SumTreeRef(CpuRef):
    pass


def ref(sums: Sums) -> Ref:
    most_weight = np.array([sums.most_weight])
    return SumTreeRef(SumTreeRefView(sums.words, sums.sums, sums.leasts, most_weight, sums.size, sums.depth), "float64")


@SumTreeRef.method
def total(tree: SumTreeRef) -> float:
    return view_of(tree).sums[0]


@SumTreeRef.method
def sample(tree: SumTreeRef, u: float) -> int:
    view, batch = view_of(tree), local_scratch(ONE_ROW)
    batch.reals[0] = u
    sample_rows(
        signed(0), signed(1), view.words, view.sums, view.size, view.depth, batch.reals[:], FALSE, batch.rows[:]
    )
    return batch.rows[0]


@SumTreeRef.method
def set(tree: SumTreeRef, row: int, weight: float) -> bool:
    view, batch = view_of(tree), local_scratch(ONE_ROW)
    if not (0 <= row < view.size and 0 <= weight <= view.most_weight[0]):
        return False
    batch.rows[0], batch.reals[0] = row, weight
    words, sums, leasts, most_weight, size, depth = view
    assign_rows(words, sums, leasts, size, depth, most_weight[0], batch.rows[:], batch.reals[:])
    return True
