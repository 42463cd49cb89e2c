"""Saves, loads and verifies a binary tree. All of it runs on the host."""

from __future__ import annotations

import numpy as np

from warpwood.arrays.memory import UINT32, DType, HostArray, plain
from warpwood.arrays.order import encoding_of, widened
from warpwood.core.invariants import expect, expect_array, expect_rows
from warpwood.devices import open_backend
from warpwood.devices.protocols import NO_ROW
from warpwood.files.content import Content
from warpwood.trees.binary_tree.layout import BinaryLayout
from warpwood.trees.search_tree.segments import decode_keys


def binary_tree_content(tree: BinaryLayout[HostArray], dtype: DType) -> Content:
    links = {"rows": tree.rows, "left": tree.left, "right": tree.right, "inorder": tree.inorder}
    return Content({"levels": tree.levels}, {"keys": decode_keys(open_backend("cpu"), tree.codes, dtype), **links})


def restore_binary_tree(content: Content, dtype: DType) -> BinaryLayout[HostArray]:
    backend, keys = open_backend("cpu"), content.tensor("keys", dtype)
    codes = plain(backend.primitives.encode(backend.convert(keys, widened(dtype))[0]))
    rows, left, right, inorder = (content.tensor(name, UINT32) for name in ("rows", "left", "right", "inorder"))
    return BinaryLayout(widened(dtype), codes, rows, left, right, inorder, content.count("levels", keys.size))


def verify_binary_tree(tree: BinaryLayout[HostArray], row_count: int) -> None:
    codes = expect_array(tree.codes, encoding_of(tree.dtype).code)
    for rows in (tree.rows, tree.inorder):
        expect_rows(expect_array(rows, UINT32, codes.shape), row_count)
    expect(bool(tree.levels) == bool(codes.size), "only an empty tree has no levels")

    sides = [expect_array(side, UINT32, codes.shape) for side in (tree.left, tree.right)]
    links = np.stack(sides, axis=1).reshape(-1)
    used = np.flatnonzero(links != NO_ROW)
    parents, children = used // 2, links[used]
    expect(np.array_equal(children, np.arange(1, codes.size)), "nodes are numbered level by level")
    expect(parents < children, "parents come before their children")
    above, below = codes[parents], codes[1:]
    expect(np.where(used % 2, above <= below, above >= below), "children lie on their side")
