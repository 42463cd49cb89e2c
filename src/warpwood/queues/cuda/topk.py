"""Launches the top-k kernels, as topk_plan.py chooses them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple, TypeAlias

from warpwood.arrays.memory import INT32, INT64, UINT8, UINT32, DType, GpuArray, Shape, transposition
from warpwood.arrays.order import encoding_of
from warpwood.devices.cuda.common import radix
from warpwood.devices.cuda.runtime.program import WARP, Kernel, Program
from warpwood.devices.cuda.runtime.stream import CudaKernels
from warpwood.queues.cuda.topk_plan import (
    LARGE,
    VECTOR_BYTES,
    LongPlan,
    Plan,
    ShortPlan,
    UnsortedPlan,
    merge_program,
    plan_for,
    sort_program,
)
from warpwood.queues.cuda.topk_ragged import Jobs
from warpwood.queues.layout import worst_key

ITEMS_PER_TEAM_BLOCK = 1 << 14  # with fewer, waiting for the team costs more than another block saves
LONG_RAGGED_ROW = 1 << 19  # a longer row of a Ragged gets launches of its own, and so the whole card

Answer: TypeAlias = tuple[GpuArray, GpuArray]  # values, indices


class Launch(NamedTuple):
    kernel: Kernel
    blocks: int
    arguments: tuple[Any, ...]


# These are the kernels' structs of the same names.


@dataclass(slots=True)
class Lengths:
    numbers: GpuArray
    filler: int
    are_wide: bool


@dataclass(slots=True)
class Rows:
    items: GpuArray
    jobs: GpuArray | None
    lengths: Lengths | None
    count: int
    stride: int
    length: int
    k: int
    largest: bool


@dataclass(slots=True)
class GlobalLists:
    entries: GpuArray
    groups: GpuArray | None
    counts: GpuArray


@dataclass(slots=True)
class TeamScratch:
    lists: GlobalLists
    workspaces: GpuArray | None
    team_size: int


@dataclass(slots=True)
class Best:
    values: GpuArray
    indices: GpuArray
    width: int


@dataclass(slots=True)
class Naming:
    labels: GpuArray | None
    label_stride: int
    shift: int


def _plan(rows: Rows, in_order: bool, multiprocessors: int, skew: int) -> Plan:
    """`skew` is the number of bytes by which the items start past a whole vector."""
    dtype, ragged, is_cut = rows.items.dtype, rows.jobs is not None, rows.lengths is not None
    aligned = not ragged and not (skew | (rows.stride | rows.length) * dtype.itemsize) % VECTOR_BYTES
    return plan_for(dtype, rows.count, rows.length, rows.k, multiprocessors, aligned, ragged, in_order, is_cut)


def _last_launch(plan: Plan, rows: Rows, maxima: GpuArray | None, answer: Answer) -> Launch | None:
    """The launch that ends in the answer; or None for a k so large that it takes lists in global memory."""
    if isinstance(plan, ShortPlan):
        return Launch(plan.kernel, plan.blocks, (rows, rows.count, *answer))
    if isinstance(plan, UnsortedPlan):
        return Launch(plan.kernel, plan.blocks, (rows, *answer))
    if plan.select is None or plan.is_large_k:
        return None
    return Launch(plan.select, rows.count * plan.cluster, (rows, maxima, plan.pyramid, plan.capacity, None, *answer))


@cache
def transpose_program(bits: DType) -> Program:
    return Program("queues/cuda/transpose.cu", THREADS=256, Bits=bits)


class CudaSelection(CudaKernels):
    def topk(
        self,
        items: GpuArray,
        k: int,
        largest: bool,
        in_order: bool = True,
        lengths: GpuArray | None = None,
        apart: tuple[Shape, int] | None = None,
    ) -> Answer:
        given, stride = apart or (items.shape, items.shape[-1])
        dtype, shape = items.dtype, (*given[:-1], k)
        answer = values, _ = self._stream.empty(shape, dtype), self._stream.empty(shape, INT64)
        if values.size:
            cut = None
            if lengths is not None:
                filler = worst_key(dtype, largest).view(encoding_of(dtype).code).item()
                cut = Lengths(lengths, filler, lengths.dtype != INT32)
            self._select(Rows(items, None, cut, values.size // k, stride, given[-1], k, largest), in_order, answer)
        return answer

    def move_axis(self, items: GpuArray, source: int, target: int) -> GpuArray:
        shape, (batches, height, width) = transposition(items.shape, source, target)
        moved, bits = self._stream.empty(shape, items.dtype), encoding_of(items.dtype).code
        tiles = batches * -(-height // WARP) * -(-width // WARP)
        kernel = transpose_program(bits)["transpose"]
        self._stream.launch_over(
            kernel, tiles * kernel.program.threads, items.view(bits), tiles, height, width, moved.view(bits)
        )
        return moved

    def ragged_topk(
        self, items: GpuArray, offsets: GpuArray, k: int, largest: bool
    ) -> tuple[GpuArray, GpuArray, GpuArray]:
        stream, table = self._stream, Jobs(self._stream, offsets, k)
        values, indices = stream.empty(table.kept, items.dtype), stream.empty(table.kept, INT64)
        for jobs, lists, longest in table.classes() if k else ():
            if longest <= LONG_RAGGED_ROW:
                self.select(items, jobs, lists, longest, min(k, longest), largest, (values, indices))
                continue
            for first, start, length, kept in stream.fetch(jobs).reshape(lists, -1).tolist():
                self.select(items[first:], None, 1, length, kept, largest, (values[start:], indices[start:]))
        return values, indices, table.answer_offsets

    def merge_best(
        self, old: Answer, new: Answer, labels: GpuArray | None, shift: int, shape: Shape, largest: bool
    ) -> Answer:
        so_far, chunk = Best(*old, old[0].shape[-1]), Best(*new, new[0].shape[-1])
        stream, dtype, k = self._stream, so_far.values.dtype, shape[-1]
        values, indices = stream.empty(shape, dtype), stream.empty(shape, INT64)
        if values.size:
            kernel, rows = merge_program(dtype)["merge_best"], values.size // k
            naming = Naming(labels, labels.shape[-1] if labels is not None and labels.ndim > 1 else 0, shift)
            entries = rows * (so_far.width + chunk.width)
            stream.launch_over(kernel, entries, so_far, chunk, naming, rows, k, largest, values, indices)
        return values, indices

    def select(
        self, items: GpuArray, jobs: GpuArray | None, rows: int, length: int, k: int, largest: bool, answer: Answer
    ) -> None:
        """With `jobs`, the table of topk.cuh, `length` and `k` are the largest of any row."""
        self._select(Rows(items, jobs, None, rows, length, length, k, largest), True, answer)

    def _select(self, rows: Rows, in_order: bool, answer: Answer) -> None:
        plan = _plan(rows, in_order, self._stream.card.multiprocessors, rows.items.pointer % VECTOR_BYTES)
        maxima = self._build_pyramid(plan.maxima, plan, rows) if isinstance(plan, LongPlan) and plan.maxima else None
        if launch := _last_launch(plan, rows, maxima, answer):
            self._stream.launch(launch.kernel, launch.blocks, *launch.arguments)
            return
        assert isinstance(plan, LongPlan)
        if plan.select is None:
            self._sort_best(rows, None, plan.capacity, answer)
        elif in_order:
            self._sort_best(rows, self._list_best(plan.select, plan, rows, maxima, None), plan.capacity, answer)
        else:
            self._list_best(plan.select, plan, rows, maxima, answer)

    def _build_pyramid(self, kernel: Kernel, plan: LongPlan, rows: Rows) -> GpuArray:
        below, lengths = rows.items, rows.lengths
        maxima = self._stream.empty((rows.count * plan.pyramid.stride,), below.dtype)
        for level in (plan.levels[0]._replace(stride_below=rows.stride), *plan.levels[1:]):
            above = maxima[level.start :] if level.start else maxima
            tiles = rows.count * level.tiles_per_row
            blocks = -(-tiles * WARP // kernel.program.threads)
            self._stream.launch(kernel, blocks, below, lengths, level, tiles, rows.largest, above)
            below, lengths = above, None
        return maxima

    def _list_best(
        self, kernel: Kernel, plan: LongPlan, rows: Rows, maxima: GpuArray | None, answer: Answer | None
    ) -> GlobalLists:
        """For a large k: each row's k best, or a few more, in the order of their indices. `answer` gets exactly k."""
        stream, places = self._stream, rows.count * plan.capacity
        team_size = max(min(stream.resident_blocks(kernel) // rows.count, rows.length // ITEMS_PER_TEAM_BLOCK), 1)
        workspaces = stream.filled(rows.count * LARGE.workspace_bytes, UINT8) if team_size > 1 else None
        entry_bytes = 2 * max(rows.items.dtype.itemsize, 4)
        lists = GlobalLists(
            entries=stream.empty(places * entry_bytes, UINT8),
            groups=stream.empty(places, UINT32) if plan.levels else None,
            counts=stream.empty(rows.count, UINT32),
        )
        scratch, blocks = TeamScratch(lists, workspaces, team_size), rows.count * team_size
        given = rows, maxima, plan.pyramid, plan.capacity, scratch
        stream.launch(kernel, blocks, *given, *(answer or (None, None)), together=team_size > 1)
        return lists

    def _sort_best(self, rows: Rows, lists: GlobalLists | None, capacity: int, answer: Answer) -> None:
        """Without lists, it sorts the whole rows."""
        stream, dtype, places = self._stream, rows.items.dtype, 2 * rows.count * capacity
        kernel = sort_program(dtype, radix.tiling_for(stream.card, capacity))["sort_best"]
        teams = radix.teams_for(stream, kernel, rows.count, capacity, dtype)
        spare = radix.Columns(stream.empty(places, encoding_of(dtype).code), stream.empty(places, UINT32))
        blocks = rows.count * teams.size
        stream.launch(kernel, blocks, rows, lists, capacity, teams, spare, *answer, together=teams.size > 1)
