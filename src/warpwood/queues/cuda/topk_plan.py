"""Chooses the top-k kernels and their sizes. A plan depends only on shapes, so it never synchronizes."""

from __future__ import annotations

from functools import cache, lru_cache
from typing import NamedTuple, TypeAlias

from warpwood.arrays.memory import DType
from warpwood.devices.cuda.common.radix import Tiling
from warpwood.devices.cuda.runtime.program import WARP, Kernel, Program, key_settings

VECTOR_BYTES = 16

# A few lanes take a row of up to this many items, unless k is larger than this, since they find one answer at a time.
SHORT_ROW, SHORT_K = 1024, 64
SHORT_THREADS = 128
# Fewer lanes to a row share each step among more rows, but have longer strips to look through.
FEWEST_LANES, LONGEST_STRIP = 4, 32

MAXIMA_THREADS = 256
TILE_LOADS = 4  # loads that a thread keeps in flight in the full pass
OWN_LOADS = 8  # the same, where the selecting block makes that pass itself,
OWN_PASS_BYTES = 1 << 20  # which it does for many rows, or for rows this short: it saves a launch and the scratch
SMALLEST_GROUP = 16  # items; the maxima take this much less memory than the input
TOP_PER_THREAD = 16  # a level with more items than this for each thread of the selection gets a level above it

BINS_PER_THREAD = 4  # of a histogram; more narrow a range in fewer passes, but take longer to clear and add up
FEW_ENTRIES = 96  # are ranked by comparing each with all
FULLEST_BIN = 192  # past this, a sorting network is faster than comparing within bins

LARGEST_CLUSTER = 8  # that every card with clusters can run
PASS_BYTES_PER_BLOCK = 32 << 10  # of a cluster; with fewer, its barriers cost more than another block saves

# Radix select reads a row at least twice, so a pyramid and a sort beat it unless k is large.
UNSORTED_LEAST_K = 256
UNSORTED_ITEMS_PER_K = 32  # the most, for each block of a cluster
UNSORTED_LONGEST = 1 << 18  # if the rows are few; a team of blocks is faster than a cluster past this
UNSORTED_THREADS, UNSORTED_BLOCKS = 512, 2
DIGIT_BITS = 11  # more leave fewer items after a pass, but take longer to clear and add up
DEVIATIONS = 4  # of the sample's range; fewer make it narrower, but more often wrong
GOLDEN = 0x9E3779B9  # 2^32 over the golden ratio, whose multiples spread the sample evenly


class Tuning(NamedTuple):
    """The sizes of a block of topk.cu."""

    threads: int
    blocks: int  # on a multiprocessor
    narrow_capacity: int  # of a list in shared memory, for keys of up to 32 bits; 0 for lists in global memory
    first_list_bytes: int  # it also holds the block's own maxima
    cluster: int = 1  # blocks that share the full pass over a row

    def capacity(self, dtype: DType) -> int:
        return self.narrow_capacity // 2 if dtype.itemsize == 8 else self.narrow_capacity

    @property
    def workspace_bytes(self) -> int:
        """Of a `TeamWorkspace`: three histograms, each with its totals."""
        return 3 * (4 * BINS_PER_THREAD * self.threads + 32)


NARROW = Tuning(threads=128, blocks=8, narrow_capacity=1024, first_list_bytes=8 << 10)  # for many rows
WIDE = Tuning(threads=512, blocks=2, narrow_capacity=3584, first_list_bytes=32 << 10)  # for few rows, or a larger k
LARGE = Tuning(threads=512, blocks=2, narrow_capacity=0, first_list_bytes=0)  # for a k beyond that
NARROW_ROWS_PER_MULTIPROCESSOR = 4  # from here, narrow blocks fill the card


@cache
def short_program(dtype: DType, lanes: int, vectors: int) -> Program:
    return Program(
        "queues/cuda/topk_short.cu", **key_settings(dtype), THREADS=SHORT_THREADS, LANES=lanes, VECTORS=vectors
    )


@cache
def maxima_program(dtype: DType) -> Program:
    return Program("queues/cuda/topk_maxima.cu", **key_settings(dtype), THREADS=MAXIMA_THREADS, TILE_LOADS=TILE_LOADS)


@cache
def select_program(dtype: DType, tuning: Tuning) -> Program:
    return Program(
        "queues/cuda/topk.cu" if tuning.cluster == 1 else "queues/cuda/topk_cluster.cu",
        **key_settings(dtype),
        THREADS=tuning.threads,
        BLOCKS=tuning.blocks,
        CLUSTER=tuning.cluster,
        CAPACITY=tuning.capacity(dtype),
        FIRST_LIST_BYTES=tuning.first_list_bytes,
        WORKSPACE_BYTES=tuning.workspace_bytes,
        OWN_LOADS=OWN_LOADS,
        BINS_PER_THREAD=BINS_PER_THREAD,
        FEW_ENTRIES=FEW_ENTRIES,
        FULLEST_BIN=FULLEST_BIN,
    )


@cache
def unsorted_program(dtype: DType, cluster: int) -> Program:
    sizes = {"THREADS": UNSORTED_THREADS, "BLOCKS": UNSORTED_BLOCKS, "CLUSTER": cluster, "DIGIT_BITS": DIGIT_BITS}
    sampling = {"DEVIATIONS": DEVIATIONS, "GOLDEN": GOLDEN}
    return Program("queues/cuda/topk_unsorted.cu", **key_settings(dtype), **sizes, **sampling, FEW_ENTRIES=FEW_ENTRIES)


@cache
def sort_program(dtype: DType, tiling: Tiling) -> Program:
    return Program("queues/cuda/topk_sort.cu", **tiling.settings(dtype))


@cache
def merge_program(dtype: DType) -> Program:
    return Program("queues/cuda/topk_merge.cu", **key_settings(dtype), THREADS=256)


class Pyramid(NamedTuple):
    """As in topk.cu."""

    stride: int
    groups: int
    group_shift: int
    top_level: int


NO_PYRAMID = Pyramid(0, 0, 0, 0)


class Level(NamedTuple):
    """As in topk_maxima.cu, with where it starts in a row's maxima."""

    start: int
    stride_below: int
    stride: int
    size_below: int
    size: int
    tiles_per_row: int
    group_shift: int


class ShortPlan(NamedTuple):
    kernel: Kernel
    blocks: int


class UnsortedPlan(NamedTuple):
    kernel: Kernel
    blocks: int


class LongPlan(NamedTuple):
    select: Kernel | None  # None if the whole row is sorted
    is_large_k: bool  # the answer is ordered by a sort in global memory, not by the selecting block
    capacity: int  # of a row's lists
    pyramid: Pyramid = NO_PYRAMID
    maxima: Kernel | None = None  # None if there is no pyramid, or the selecting block makes it
    levels: tuple[Level, ...] = ()  # that `maxima` makes
    cluster: int = 1


Plan: TypeAlias = ShortPlan | UnsortedPlan | LongPlan


@lru_cache(maxsize=256)
def plan_for(
    dtype: DType,
    rows: int,
    length: int,
    k: int,
    multiprocessors: int,
    aligned: bool,
    ragged: bool,
    in_order: bool,
    is_cut: bool,
) -> Plan:
    vector, load = VECTOR_BYTES // dtype.itemsize, rows // multiprocessors
    span = length if aligned else length + vector - 1  # items, from the start of the row's first vector
    if span <= SHORT_ROW and k <= SHORT_K:
        return _plan_short(dtype, rows, span)

    cluster = _cluster_size(multiprocessors // rows, length * dtype.itemsize)
    likely_length = length // 2 if is_cut else length  # the host does not know the rows' own lengths
    is_radix_faster = k >= UNSORTED_LEAST_K and likely_length <= UNSORTED_ITEMS_PER_K * k * cluster
    if not in_order and is_radix_faster and (load or length <= UNSORTED_LONGEST):
        return UnsortedPlan(unsorted_program(dtype, cluster)["select_unsorted"], rows * cluster)

    tuning = _tuning_for(dtype, span, k, load)
    is_large_k = tuning is LARGE
    if is_large_k and in_order and 2 * k >= length:
        return LongPlan(None, is_large_k, length)
    select = select_program(dtype, tuning)["select_best"]
    capacity = min(k + k // 2, length) if is_large_k else tuning.capacity(dtype)
    if ragged:
        return LongPlan(select, is_large_k, capacity)

    may_make_own = load > 0 or length * dtype.itemsize <= OWN_PASS_BYTES
    own_maxima = tuning.first_list_bytes // dtype.itemsize if may_make_own else 0
    group = _group_size(vector, length, span, k, own_maxima)
    sizes = [span]
    while sizes[-1] > TOP_PER_THREAD * tuning.threads and sizes[-1] // group >= 2 * k:
        sizes.append(-(-sizes[-1] // group))
    pyramid, levels = _lay_out(vector, length, group, sizes[1:])
    if not levels:
        return LongPlan(select, is_large_k, capacity)
    if len(levels) == 1 and pyramid.stride <= own_maxima:
        select = select_program(dtype, tuning._replace(cluster=cluster))["select_best"]
        return LongPlan(select, is_large_k, capacity, pyramid, cluster=cluster)
    return LongPlan(select, is_large_k, capacity, pyramid, maxima_program(dtype)["group_maxima"], levels)


def _cluster_size(multiprocessors_per_row: int, row_bytes: int) -> int:
    most = max(min(multiprocessors_per_row, row_bytes // PASS_BYTES_PER_BLOCK, LARGEST_CLUSTER), 1)
    return 1 << (most.bit_length() - 1)


def _plan_short(dtype: DType, rows: int, span: int) -> ShortPlan:
    vector = VECTOR_BYTES // dtype.itemsize
    items = max(1 << (span - 1).bit_length(), FEWEST_LANES * vector)
    lanes = max(items // LONGEST_STRIP, FEWEST_LANES)
    kernel = short_program(dtype, lanes, items // lanes // vector)["short_rows"]
    return ShortPlan(kernel, -(-rows * lanes // SHORT_THREADS))


def _tuning_for(dtype: DType, span: int, k: int, load: int) -> Tuning:
    largest_group = WARP * VECTOR_BYTES // dtype.itemsize
    maxima_fit = span * dtype.itemsize <= NARROW.first_list_bytes * largest_group
    if load >= NARROW_ROWS_PER_MULTIPROCESSOR and maxima_fit and k + k // 2 <= NARROW.capacity(dtype):
        return NARROW
    return WIDE if k <= WIDE.capacity(dtype) else LARGE


def _group_size(vector: int, length: int, span: int, k: int, own_maxima: int) -> int:
    """Returns about sqrt(length / k) items, which balances the maxima against the items that are read again.

    It is doubled if that lets the selecting block hold the maxima itself, which it can up to `own_maxima`.
    """
    largest = WARP * vector
    group = min(max(1 << (length // k).bit_length() // 2, SMALLEST_GROUP, vector), largest)
    fit_if_doubled = group * own_maxima < span <= 2 * group * own_maxima
    return 2 * group if fit_if_doubled and group < largest and span >= 4 * k * group else group


def _lay_out(vector: int, length: int, group: int, sizes: list[int]) -> tuple[Pyramid, tuple[Level, ...]]:
    """Lays out the pyramid. `sizes` are those of the levels above the items."""
    padded = [-(-size // vector) * vector for size in sizes]
    stride, group_shift = sum(padded), (group // vector).bit_length() - 1
    levels = tuple(
        Level(
            start=sum(padded[:index]),
            stride_below=stride if index else length,
            stride=stride,
            size_below=sizes[index - 1] if index else length,
            size=size,
            tiles_per_row=-(-size * group // (TILE_LOADS * WARP * vector)),
            group_shift=group_shift,
        )
        for index, size in enumerate(sizes)
    )
    return Pyramid(stride, sizes[0] if sizes else 0, group_shift, len(sizes)), levels
