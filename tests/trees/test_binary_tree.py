import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import warpwood as ww
from tests.oracles import NUMBERS, arrays_of, exact, rank_key
from tests.places import everywhere, host


def arrays(tree):
    return [host(part).tolist() for part in (tree.rows, tree.left, tree.right)]


def by_insertion(keys):
    children = {}
    for row in range(1, len(keys)):
        node = 0
        while node != row:
            node = children.setdefault((node, keys[row] >= keys[node]), row)
    rows = [0] if keys else []
    for row in rows:
        rows += [children[row, side] for side in (False, True) if (row, side) in children]
    links = (
        [rows.index(children[row, side]) if (row, side) in children else -1 for row in rows] for side in (False, True)
    )
    return [rows, *links]


@everywhere
@given(data=st.data(), pivot=st.sampled_from(["first", "balanced"]))
def test_any_keys(place, data, pivot):
    keys, queries = (data.draw(st.sampled_from(NUMBERS).flatmap(arrays_of)) for _ in range(2))
    with np.errstate(invalid="ignore"):
        held, tree = list(map(rank_key, exact(keys))), ww.BinaryTree(place.put(keys), pivot)
    assert arrays(tree) == (by_insertion(held) if pivot == "first" else arrays(ww.BinaryTree(keys)))
    assert list(map(rank_key, exact(host(tree.keys)))) == [held[row] for row in host(tree.rows)]
    assert host(tree.inorder()).tolist() == sorted(range(len(held)), key=held.__getitem__)
    for asked in (keys, queries):
        np.testing.assert_array_equal(host(tree.find(place.put(asked))), ww.SearchTree(keys).find(asked))


@everywhere
def test_the_tree_of_first_pivots(place):
    tree = ww.BinaryTree([50, 20, 80, 10, 30, 70, 90, 40], pivot="first", device=place.device)
    assert (tree.keys.tolist(), tree.levels) == ([50, 20, 80, 10, 30, 70, 90, 40], 4)
    assert arrays(tree)[1:] == [[1, 3, 5, -1, -1, -1, -1, -1], [2, 4, 6, -1, 7, -1, -1, -1]]
    assert ww.BinaryTree([2, None, 1], device=place.device).find([1, None]).tolist() == [2, -1]


@everywhere
def test_first_pivots_raise_for_a_deep_tree(place):
    assert ww.BinaryTree(place.put(np.arange(256)), "first").levels == 256
    with pytest.raises(ValueError, match='"balanced"'):
        ww.BinaryTree(place.put(np.arange(place.size(10**6, 257))), "first")


@everywhere
@pytest.mark.usefixtures("many_threads")
@pytest.mark.parametrize("pattern", ["sorted", "reversed", "equal", "random"])
def test_the_default_stays_shallow(place, pattern):
    line = np.arange(place.size(600_001, 9001))
    keys = {
        "sorted": line,
        "reversed": -line,
        "equal": 0 * line,
        "random": np.random.default_rng(0).permutation(line) // 3,
    }[pattern]
    tree = ww.BinaryTree(place.put(keys))
    assert tree.levels <= 2 * math.log2(keys.size)
    np.testing.assert_array_equal(host(tree.inorder()), np.argsort(keys, kind="stable"))
    np.testing.assert_array_equal(host(tree.find(place.put(keys))), ww.SearchTree(keys).find(keys))
    assert arrays(tree) == arrays(ww.BinaryTree(keys))


@everywhere
@pytest.mark.parametrize("size", [2048, 2049, 7000])
def test_first_pivots_on_both_sides_of_a_tile(place, size):
    keys = np.random.default_rng(size).integers(0, size // 2, size)
    keys[:3] = 0, size, 1  # pivots that leave one side empty, or nearly
    assert arrays(ww.BinaryTree(place.put(keys), "first")) == arrays(ww.BinaryTree(keys, "first"))
    with pytest.raises(ValueError, match='"balanced"'):
        ww.BinaryTree(place.put(np.arange(size + 260)), "first")
