"""The views of layouts that CPU kernels take, and how a layout keeps one."""

import copy
import gc
import pickle
import weakref
from typing import Annotated, NamedTuple

import numpy as np
import pytest

import warpwood as ww
from warpwood.arrays.memory import UINT32, UINT64, HostArray, flat, plain
from warpwood.devices.cpu.jit import kernel
from warpwood.devices.cpu.packing import pack, unpack


class Inner(NamedTuple):
    rows: Annotated[HostArray, UINT32]
    large: Annotated[int, UINT64]


class Outer(NamedTuple):
    values: HostArray
    negative: int
    inner: Inner
    flag: bool


@kernel
def read_back(packed):
    values, negative, (rows, large), flag = unpack(packed, Outer)
    return values.copy(), negative, rows.copy(), large, flag


@pytest.mark.parametrize("dtype", [np.dtype("u2"), np.dtype("f8")])
@pytest.mark.parametrize(("size", "flag"), [(0, False), (5, True)])
def test_a_kernel_gets_what_was_packed(dtype, size, flag):
    packed = pack(
        Outer(np.arange(size, dtype=dtype), -3, Inner(np.arange(9, dtype=UINT32)[7:], 2**64 - 1), flag), dtype
    )
    gc.collect()
    values, negative, rows, large, found_flag = read_back(packed)
    np.testing.assert_array_equal(values, np.arange(size, dtype=dtype), strict=True)
    assert (negative, rows.tolist(), large, found_flag) == (-3, [7, 8], 2**64 - 1, flag)


@pytest.mark.parametrize("rows", [np.arange(4), np.arange(4, dtype=UINT32)[::2], np.arange(4, dtype=">u4")])
def test_an_array_that_a_kernel_would_misread_is_refused(rows):
    with pytest.raises(TypeError, match="contiguous array of uint32"):
        pack(Inner(rows, 0))


def test_a_packed_view_keeps_its_arrays_alive_and_no_longer():
    rows = np.arange(4, dtype=UINT32)
    packed, reference = pack(Inner(rows, 0)), weakref.ref(rows)
    del rows
    assert reference() is not None
    del packed
    assert reference() is None


@pytest.mark.parametrize("make", [flat, plain])
@pytest.mark.parametrize("shape", [(), (3,), (2, 2)])
def test_a_read_only_view_leaves_its_array_writable(make, shape):
    array = np.zeros(shape)
    assert not make(array).flags.writeable
    assert array.flags.writeable


@pytest.mark.parametrize(
    ("build", "ask"),
    [
        (lambda: ww.SearchTree([3.0, 1.0]), lambda tree: tree.asof(2.0)),
        (lambda: ww.Trie(["a", "Éb"], fold="accents"), lambda trie: trie.complete("é", 1)[0]),
        (lambda: ww.IPTrie(["::/1", "10.0.0.0/8"]), lambda table: table.find("10.0.0.1")),
        (lambda: ww.KDTree([[0.0], [1.0]]), lambda tree: tree.nearest([0.9]).rows[0]),
    ],
)
def test_no_copy_of_a_structure_has_the_addresses_of_the_original(build, ask):
    structure = build()
    nbytes, pickled = structure.nbytes, pickle.dumps(structure)
    assert ask(structure) == 1
    assert (structure.nbytes, pickle.dumps(structure)) == (nbytes, pickled)
    twin = copy.deepcopy(structure)
    del structure
    assert ask(twin) == 1
