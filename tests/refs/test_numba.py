"""A ref is an argument of any Numba function."""

import copy
import gc
import os
import pickle
import subprocess
import sys
import weakref

import numba
import numpy as np
import pytest

import warpwood as ww
from tests.places import EMULATOR

PROGRAM = """
import sys, numba, numpy as np, warpwood as ww
from warpwood.devices.cpu import ref

if sys.argv[1] != "same":
    ref.source_digest = lambda module: sys.argv[1]

@numba.njit(cache=True, parallel=True, nogil=True)
def fill(heap, shards):
    for shard in numba.prange(shards):
        for key in range(500):
            heap.push(shard, key // 100, 2 * key + 1)
        heap.pop(shard)

heap = ww.Heap(np.empty((64, 0), int), capacity=500)
fill(heap.ref(), 64)
heap.check()
assert len(heap) == 64 * 499 and (heap.pop(499).items == 2 * np.arange(1, 500) + 1).all()
print(sum(fill.stats.cache_hits.values()))
"""


def test_a_parallel_function_is_cached_for_one_version_only(tmp_path):
    (tmp_path / "user.py").write_text(PROGRAM)
    environment = os.environ | {"NUMBA_NUM_THREADS": "4"}

    def hits(version):
        return int(subprocess.check_output([sys.executable, "user.py", version], cwd=tmp_path, env=environment))

    assert [hits(version) for version in ("same", "same", "another")] == [0, 1, 0]


def test_compiled_code_that_holds_a_ref_keeps_its_memory_and_then_lets_go():
    tree = ww.SearchTree([3, 1])
    rows = weakref.ref(tree._layout.segments.parts[0].keys.rows.base)
    held = numba.njit(lambda ref: numba.typed.List([ref]))(tree.ref())
    del tree
    gc.collect()
    assert numba.njit(lambda refs: refs[0])(held).find(1) == 1
    assert rows() is not None
    del held
    gc.collect()
    assert rows() is None


def test_a_sum_tree_is_set_as_by_the_batch_call():
    random = np.random.default_rng(0)
    rows, weights = random.integers(0, 1500, 300), random.random(300)
    sums, expected = ww.SumTree(np.ones(1500)), ww.SumTree(np.ones(1500))
    ref = sums.ref()
    assert all(map(ref.set, rows, weights))
    assert not any(map(ref.set, [-1, 1500, 0, 0, 0], [1.0, 1.0, -1.0, np.nan, np.inf]))
    expected.set(rows, weights)
    sums.check()
    assert (sums.total, sums.least) == (expected.total, expected.least)


def test_a_priority_that_the_dtype_cannot_hold_is_refused():
    ref = ww.Heap(np.empty(0, "f4"), capacity=4).ref()
    assert [ref.push(0, 0.1, 0), ref.push(0, 0.5, 0), ref.push(0, np.nan, 0), ref.size(0)] == [False, True, True, 2]


def test_a_search_takes_any_arrays_of_the_right_lengths():
    ref, answers = ww.KDTree(np.float32([[0, 0], [3, 4]])).ref(), np.zeros((2, 2))
    assert ref.nearest(np.array([[3, 9], [0, 9]])[:, 0], answers[:, 0], answers[:, 1]) == 2
    assert answers.tolist() == [[0, 3], [1, 4]]
    assert ref.nearest(np.array([[3, 9]])[:, 0].repeat(6)[::2], answers[:, 0], answers[:, 1]) == -1


def test_the_wrong_ref_fails_clearly():
    pop = numba.njit(lambda heap: heap.pop(0))
    with pytest.raises(numba.TypingError, match="pop is a method of a HeapRef, and this is a TreeRef"):
        pop(ww.SearchTree([1]).ref())
    on_gpu = ww.Heap([1], capacity=2, device=EMULATOR.device).ref()
    with pytest.raises(numba.TypingError, match="a_gpu_ref_for_a_cuda_kernel"):
        pop(on_gpu)
    assert repr(on_gpu) == "<ref for a CUDA kernel's warpwood::HeapRef<long long>>"
    for ref in (on_gpu, ww.SearchTree([1]).ref()):
        with pytest.raises(TypeError, match="cannot be copied or pickled"):
            pickle.dumps(ref)
    with pytest.raises(TypeError, match="cannot be copied or pickled"):
        copy.copy(ref)


def test_a_heap_that_has_had_no_batch_has_a_ref():
    heap = ww.Heap([], capacity=4, dtype="f4")
    assert numba.njit(lambda ref: ref.push(0, np.float32(2), 7))(heap.ref())
    heap.push([1.0], [8])
    assert heap.pop(2).items.tolist() == [8, 7]
