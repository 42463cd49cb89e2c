"""A binary search tree, built from unsorted keys one level at a time."""

# mypy: warn-return-any=False

from __future__ import annotations

import itertools
import math
from typing import Any, Generic, Literal, SupportsIndex, overload

import numpy as np

from warpwood.arrays.hints import Answer, AnyBatch, ArrayT, Data, Device, HostBatch, Ints, Scalar, Series, T, Tensor
from warpwood.arrays.limits import check_length
from warpwood.arrays.memory import INT64, MAX_ITEMS, UINT32, A, DeviceArray
from warpwood.arrays.numbers import read_count, read_numbers, require_flat
from warpwood.arrays.order import widened
from warpwood.core.answers import to_caller, with_index
from warpwood.core.draw import MOST_NODES, Drawable, Drawing
from warpwood.core.structure import Structure
from warpwood.devices import open_for
from warpwood.devices.protocols import Backend
from warpwood.devices.steps import widened_rows, without_nulls
from warpwood.files.content import Content
from warpwood.tracing.forms import one_each
from warpwood.tracing.guards import traceable
from warpwood.trees.binary_tree import saved
from warpwood.trees.binary_tree.kernels import binary_tree_kernels
from warpwood.trees.binary_tree.layout import MOST_LEVELS, BinaryLayout
from warpwood.trees.search_tree.segments import decode_keys

TRIAL_KEYS = 1 << 12  # these first keys are tried alone: if they already go too deep, that saves 256 full passes


class BinaryTree(Structure[BinaryLayout[Any]], Drawable, Generic[ArrayT], saved_as="BinaryTree"):
    """A binary search tree whose shape you can read. For plain look-ups, `SearchTree` is faster.

    Nodes are numbered level by level, left to right, from the root at 0. `keys`, `rows`, `left` and `right` have one
    entry per node, and are returned in the array library that the tree was built from. A key's *row* is its position in
    the input.

    Parameters
    ----------
    keys : array_like
        Flat bools, integers, floats, datetimes or timedeltas, in any order. Equal keys are in row order, and a null
        gets no node.
    pivot : {"balanced", "first"}, default "balanced"
        How the root of each subtree is chosen. "balanced" takes the median of nine keys, and never exceeds
        ``4 log2(n) + 4`` levels. "first" builds the tree that inserting the keys one by one would.
    device : str or torch.device, optional
        "cpu", "cuda" or a numbered GPU such as "cuda:1". By default, where `keys` lives.

    Raises
    ------
    TypeError
        If the keys are not numbers or times.
    ValueError
        If `keys` is not flat or has over 4,000,000,000 entries, `pivot` is unknown, or "first" needs over 256 levels.
    RuntimeError
        If the GPU cannot be used.

    Notes
    -----
    Building needs no sort. It costs one pass per level, over the keys that have no node yet.

    Examples
    --------
    >>> import warpwood as ww
    >>> tree = ww.BinaryTree([50, 20, 80, 10, 30], pivot="first")
    >>> tree.left, tree.right, tree.levels
    (array([ 1,  3, -1, -1, -1]), array([ 2,  4, -1, -1, -1]), 3)
    """

    def __init__(
        self, keys: Data[ArrayT], pivot: Literal["balanced", "first"] = "balanced", device: Device | None = None
    ) -> None:
        if pivot not in ("balanced", "first"):
            raise ValueError(f'pivot must be "balanced" or "first", not {pivot!r}')
        check_length(keys, "keys", MAX_ITEMS, f"a BinaryTree holds at most {MAX_ITEMS:,}")
        batch = read_numbers(keys, "keys")
        require_flat(batch, "keys")
        if batch.values.size > MAX_ITEMS:
            raise ValueError(f"keys has {batch.values.size:,} entries; a BinaryTree holds at most {MAX_ITEMS:,}")
        self._row_count, self._dtype, self._kind = batch.values.size, batch.values.dtype, batch.kind
        self._choose_home(device, batch)
        with open_for(self._device, batch) as backend:
            values: Any = batch.values
            rows = None if batch.nulls is None else np.flatnonzero(~batch.nulls).astype(UINT32)
            values = backend.convert(values if rows is None else values[rows], widened(self._dtype))[0]
            self._layout = _build(backend, values, None if rows is None else backend.put(rows), pivot)
            backend.end_build()

    def __len__(self) -> int:
        """Return the number of nodes."""
        return int(self._layout.rows.size)

    def __repr__(self) -> str:
        return f"BinaryTree({len(self):,} keys of {self._dtype}, {self.levels} levels, device={self._device!r})"

    @property
    def levels(self) -> int:
        """The height of the tree.

        Returns
        -------
        int
            The number of nodes on the longest path from the root, or 0 for an empty tree.

        Examples
        --------
        >>> import warpwood as ww
        >>> ww.BinaryTree([50, 80, 20, 10], pivot="first").levels
        3
        """
        return self._layout.levels

    @property
    def keys(self) -> ArrayT:
        """The key of each node.

        Returns
        -------
        array
            A copy, in the dtype of the input.

        Examples
        --------
        >>> import warpwood as ww
        >>> ww.BinaryTree([50, 80, 20, 10], pivot="first").keys
        array([50, 20, 80, 10])
        """
        self._origin.library.check_answer(self._dtype, 2**63)
        with self._own_backend() as backend:
            return self._to_origin(backend, decode_keys(backend, self._layout.codes, self._dtype))

    @property
    def rows(self) -> ArrayT:
        """The row of each node: the position of its key in the input.

        Returns
        -------
        array of int64
            A copy.

        Examples
        --------
        >>> import warpwood as ww
        >>> ww.BinaryTree([50, 80, 20, 10], pivot="first").rows
        array([0, 2, 1, 3])
        """
        return self._as_rows(self._layout.rows)

    @property
    def left(self) -> ArrayT:
        """The left child of each node.

        Returns
        -------
        array of int64
            A copy, with the number of each child's node, or -1.

        Examples
        --------
        >>> import warpwood as ww
        >>> ww.BinaryTree([50, 80, 20, 10], pivot="first").left
        array([ 1,  3, -1, -1])
        """
        return self._as_rows(self._layout.left)

    @property
    def right(self) -> ArrayT:
        """The right child of each node.

        Returns
        -------
        array of int64
            A copy, with the number of each child's node, or -1.

        Examples
        --------
        >>> import warpwood as ww
        >>> ww.BinaryTree([50, 80, 20, 10], pivot="first").right
        array([ 2, -1, -1, -1])
        """
        return self._as_rows(self._layout.right)

    def inorder(self) -> ArrayT:
        """Walk the tree in key order.

        Returns
        -------
        array of int64
            The rows, which are positions in the input. With no nulls, they equal a stable ``argsort`` of the keys.

        Notes
        -----
        It costs one copy, since the build has already computed the order.

        Examples
        --------
        >>> import warpwood as ww
        >>> ww.BinaryTree([50, 80, 20, 10]).inorder()
        array([3, 2, 0, 1])
        """
        return self._as_rows(self._layout.inorder)

    @overload
    def find(self, queries: Scalar) -> np.int64: ...
    @overload
    def find(self, queries: Tensor[T] | Series[T]) -> T: ...
    @overload
    def find(self, queries: HostBatch) -> Ints: ...
    @traceable(one_each("queries"))
    def find(self, queries: Scalar | AnyBatch) -> Answer:
        """Find the key that equals each query.

        Parameters
        ----------
        queries : scalar or array_like
            Numbers or times, of any shape and dtype. They are compared by exact value, and a null finds nothing.

        Returns
        -------
        int64 or array of int64
            The row of each, which is the key's position in the input, or -1. Of equal keys, the lowest row. The answer
            has the shape, library and device of `queries`, and a pandas Series returns a Series.

        Raises
        ------
        TypeError
            If the queries cannot be compared with the tree's keys.
        ValueError
            If they are on a GPU that the tree is not on.

        Notes
        -----
        A query costs one step per level.

        Examples
        --------
        >>> import warpwood as ww
        >>> ww.BinaryTree([50, 20, 80, 20]).find([20, 80, 21])
        array([ 1,  2, -1])
        """
        batch, layout = read_numbers(queries, "queries"), self._layout
        batch.conform(self._kind, layout.dtype, "queries", "tree")
        batch.library.check_answer(INT64, self._row_count)
        with self._backend_of(layout, batch, "queries") as backend:
            rows = binary_tree_kernels(backend).find(layout, *backend.convert(batch.values, layout.dtype))
            return with_index(to_caller(backend, without_nulls(backend, rows, batch.nulls), batch), queries)

    def to_dot(self, most_nodes: SupportsIndex = MOST_NODES) -> str:
        """Draw the top of the tree.

        A notebook shows this picture by itself, given the ``draw`` extra and Graphviz.

        Parameters
        ----------
        most_nodes : int, default 63
            About how many nodes to draw. An ellipsis stands for the rest.

        Returns
        -------
        str
            Source code for Graphviz, in its DOT language.

        Raises
        ------
        ValueError
            If `most_nodes` is negative.

        Notes
        -----
        Only the nodes that are drawn are copied to the host.

        Examples
        --------
        >>> import warpwood as ww
        >>> source = ww.BinaryTree([50, 20, 80], pivot="first").to_dot()
        >>> [line.strip() for line in source.splitlines() if "->" in line]
        ['n0 -> n1', 'n0 -> n2']
        """
        layout, drawing, top = self._layout, Drawing(), slice(read_count(most_nodes, "most_nodes"))
        with self._own_backend() as backend:
            keys = backend.fetch(decode_keys(backend, layout.codes[top], self._dtype))
            sides = [backend.fetch(widened_rows(backend, side[top])) for side in (layout.left, layout.right)]
            drawing.add_binary_tree("n", keys, np.stack(sides, axis=1).tolist())
        return drawing.source()

    def _content(self) -> Content:
        settings = {"dtype": str(self._dtype), "kind": self._kind, "row_count": self._row_count}
        return Content(settings) | saved.binary_tree_content(self._layout, self._dtype)

    def _restore(self, content: Content) -> None:
        self._dtype, self._kind = content.dtype_and_kind()
        self._row_count = content.count("row_count", MAX_ITEMS)
        self._layout = saved.restore_binary_tree(content, self._dtype)
        self._verify()

    def _verify(self) -> None:
        saved.verify_binary_tree(self._layout, self._row_count)

    def _as_rows(self, array: DeviceArray) -> Any:
        with self._own_backend() as backend:
            return self._to_origin(backend, widened_rows(backend, array))


def _build(backend: Backend[A], keys: A, rows: A | None, pivot: str) -> BinaryLayout[A]:
    build = binary_tree_kernels(backend).build
    if pivot == "balanced":
        # A seed fixes the samples, so for each seed some input makes too deep a tree. Then the next seed is tried.
        most = int(4 * math.log2(max(keys.size, 1))) + 4
        return next(filter(None, (build(keys, rows, seed, most) for seed in itertools.count(1))))
    is_hopeless = keys.size > 16 * TRIAL_KEYS and build(keys[:TRIAL_KEYS], None, 0, MOST_LEVELS) is None
    tree = None if is_hopeless else build(keys, rows, 0, MOST_LEVELS)
    if tree is None:
        raise ValueError(f'with pivot="first" these keys need over {MOST_LEVELS} levels; use "balanced"')
    return tree
