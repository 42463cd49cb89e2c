"""A priority queue, heaps and a sum tree as pytrees, for ``jit``, ``scan``, ``while_loop`` and ``cond``.

JAX changes no array, so each change returns a new structure. In a compiled loop XLA makes it in place; outside one it
copies the whole state. They run the same kernels as `warpwood.PriorityQueue`, `warpwood.Heap` and `warpwood.SumTree`,
on the device that JAX chooses, and give the same answers. Without x64, integers are int32 and weights float32.

No value can raise an error in compiled code. A change that is refused *stops* the structure that it returns, which from
then on takes and gives nothing. `check` raises the error.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import lru_cache
from typing import Any, ClassVar, Self, SupportsIndex, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike, DTypeLike

from warpwood.arrays.libraries.base import NUMPY
from warpwood.arrays.memory import UINT32, DType
from warpwood.arrays.numbers import read_count, read_dtype
from warpwood.queues.arguments import read_capacity
from warpwood.queues.heap import heap
from warpwood.queues.priority_queue import priority_queue
from warpwood.queues.queue import Entries
from warpwood.queues.resident import Resident
from warpwood.queues.sum_tree import sum_tree
from warpwood.tracing.jax_state import call_on_state

__all__ = ["Heap", "PriorityQueue", "SumTree"]

Values: TypeAlias = ArrayLike | Sequence[Any]


@lru_cache(maxsize=256)
def _blank(kind: Any, *settings: Hashable) -> Resident[Any]:
    return kind._with_no_memory(*settings)  # type: ignore[no-any-return]


def _array(value: Any, name: str) -> jax.Array | None:
    """Without x64, JAX would wrap NumPy's 64-bit integers round."""
    if value is None:
        return None
    for part in jax.tree.leaves(value):
        if isinstance(part, np.ndarray | np.generic) and part.dtype.kind in "iu":
            wrapped = np.extract(part.astype(jax.dtypes.canonicalize_dtype(part.dtype)) != part, part)
            if wrapped.size:
                raise OverflowError(f'{name} holds {wrapped[0]:,}, too much for 32 bits; turn on "jax_enable_x64"')
    return jnp.asarray(value)


def _priority_dtype(dtype: DTypeLike) -> DType:
    found = read_dtype(dtype)
    if found.kind in "mM" or jax.dtypes.canonicalize_dtype(found) != found:
        raise TypeError(f'JAX has no {found}; choose another dtype, or for one of 64 bits turn on "jax_enable_x64"')
    return found


class _State:
    """One array, the pytree's only leaf, and the settings that say what is in it."""

    _kind: ClassVar[type[Resident[Any]]]
    _state: jax.Array
    _settings: tuple[Hashable, ...]

    def __init_subclass__(cls) -> None:
        jax.tree_util.register_pytree_node(
            cls, lambda own: ((own._state,), own._settings), lambda settings, leaves: cls._of(settings, leaves[0])
        )

    @classmethod
    def _of(cls, settings: tuple[Hashable, ...], state: jax.Array) -> Self:
        made = object.__new__(cls)
        made._settings, made._state = settings, state
        return made

    def check(self) -> None:
        """Raise the error that stopped the structure, or else verify its arrays. It cannot be traced.

        Raises
        ------
        OverflowError
            If a push did not fit.
        ValueError
            If some other value was refused. The message names it.

        Notes
        -----
        It copies the state to the host.

        Examples
        --------
        >>> import warpwood.jax as wj
        >>> wj.PriorityQueue(1).push([1.0, 2.0]).check()
        Traceback (most recent call last):
        OverflowError: an earlier push did not fit, and added nothing: the PriorityQueue has 0 entries, ...
        """
        _blank(self._kind, *self._settings)._around(np.array(self._state), NUMPY).check()

    def _start_empty(self, *settings: Hashable) -> None:
        self._settings = settings
        self._state = jnp.zeros(_blank(self._kind, *settings)._layout.nbytes // UINT32.itemsize, UINT32)

    def _read(self, owner: str, method: str, **given: Any) -> jax.Array:
        (answer,) = call_on_state(
            f"{owner}.{method}", _blank, (self._kind, *self._settings), self._state, False, **given
        )
        return answer

    def _change(self, method: str, **given: Any) -> tuple[Self, Any]:
        name, settings = f"{self._kind.__name__}.{method}", (self._kind, *self._settings)
        state, *parts = call_on_state(name, _blank, settings, self._state, True, **given)
        return self._of(self._settings, state), Entries(*parts) if parts else None


class _Queue(_State):
    @property
    def size(self) -> jax.Array:
        """The number of entries.

        Returns
        -------
        jax.Array
            An integer with no dimensions. It is -1 if the queue has stopped.

        Examples
        --------
        >>> import warpwood.jax as wj
        >>> int(wj.PriorityQueue(8).push([3.0, 1.0]).size)
        2
        """
        return self._read("Queue", "size")


class PriorityQueue(_Queue):
    """An empty `warpwood.PriorityQueue` with a capacity, as a pytree.

    Parameters
    ----------
    capacity : int
        The most entries that it may hold. Each takes 24 bytes, whether it is there or not.
    dtype : dtype, default float32
        Of the priorities. It must hold every batch exactly.

    Raises
    ------
    TypeError
        If JAX does not have the dtype.
    ValueError
        If `capacity` is negative, or above 4,000,000,000.

    Notes
    -----
    The costs are those of `warpwood.PriorityQueue`.

    Examples
    --------
    >>> import jax, warpwood.jax as wj
    >>> def advance(queue, _):
    ...     queue, (times, items) = queue.pop(1)
    ...     return queue.push(times + 3, items), times[0]
    >>> jax.lax.scan(advance, wj.PriorityQueue(8).push([5.0, 1.0]), length=4)[1].tolist()
    [1.0, 4.0, 5.0, 7.0]
    """

    _kind = priority_queue.PriorityQueue

    def __init__(self, capacity: SupportsIndex, dtype: DTypeLike = jnp.float32) -> None:
        self._start_empty(_priority_dtype(dtype), read_capacity(read_count(capacity, "capacity")))

    def __repr__(self) -> str:
        return f"warpwood.jax.PriorityQueue(capacity={self._settings[1]}, dtype={self._settings[0]})"

    def push(self, priorities: Values, items: Values | None = None, *, where: Values | None = None) -> Self:
        """Return the queue with a batch of entries added.

        Parameters
        ----------
        priorities : array_like
            Flat numbers.
        items : array_like of int, optional
            A number that comes back with each entry, and is not negative. By default its arrival number.
        where : array_like of bool, optional
            Which entries to take. Those that are left out are not checked, and still count as arrivals.

        Returns
        -------
        PriorityQueue
            It has stopped if the entries do not fit, an item is negative, or `dtype` cannot hold a priority.

        Raises
        ------
        ValueError
            If a shape does not fit.

        Notes
        -----
        It costs what `warpwood.PriorityQueue.push` does, and a copy unless XLA can work in place.

        Examples
        --------
        >>> import warpwood.jax as wj
        >>> int(wj.PriorityQueue(8).push([3.0, 1.0], where=[True, False]).size)
        1
        """
        return self._change(
            "push",
            priorities=_array(priorities, "priorities"),
            items=_array(items, "items"),
            where=_array(where, "where"),
        )[0]

    def pop(self, k: SupportsIndex, *, bound: ArrayLike | None = None) -> tuple[Self, Entries[jax.Array, jax.Array]]:
        """Return the queue without its `k` smallest entries, and those.

        Parameters
        ----------
        k : int
            How many. It decides the shape of the answer, so it cannot be traced.
        bound : scalar, optional
            Only entries whose priorities are up to this, inclusive, are taken.

        Returns
        -------
        queue : PriorityQueue
        entries : Entries
            Exactly `k`, smallest first. Past the last come the dtype's greatest value, or inf, and the item -1.

        Raises
        ------
        ValueError
            If `k` is negative, or `bound` is not one value.

        Notes
        -----
        It costs what `warpwood.PriorityQueue.pop` does, and a copy unless XLA can work in place.

        Examples
        --------
        >>> import warpwood.jax as wj
        >>> queue, (priorities, items) = wj.PriorityQueue(8).push([3.0, 1.0]).pop(3)
        >>> priorities.tolist(), items.tolist()
        ([1.0, 3.0, inf], [1, 0, -1])
        """
        return self._change("pop", k=read_count(k, "k"), bound=_array(bound, "bound"), pad=True)


class Heap(_Queue):
    """An empty `warpwood.Heap` with shards and a capacity, as a pytree.

    Parameters
    ----------
    shards : int
        How many heaps there are.
    capacity : int
        The most entries that each may hold.
    dtype : dtype, default float32
        Of the priorities. It must hold every batch exactly.

    Raises
    ------
    TypeError
        If JAX does not have the dtype.
    ValueError
        If `shards` is below 1, or `capacity` is negative or above 4,000,000,000.

    Notes
    -----
    The costs are those of `warpwood.Heap`.

    Examples
    --------
    >>> import warpwood.jax as wj
    >>> heaps, (priorities, items) = wj.Heap(2, 8).push([[15.0, 10.0], [25.0, 5.0]]).pop()
    >>> priorities.tolist()
    [[10.0], [5.0]]
    """

    _kind = heap.Heap

    def __init__(self, shards: SupportsIndex, capacity: SupportsIndex, dtype: DTypeLike = jnp.float32) -> None:
        most = read_capacity(read_count(capacity, "capacity"))
        self._start_empty(_priority_dtype(dtype), most, read_count(shards, "shards", 1))

    def __repr__(self) -> str:
        return "warpwood.jax.Heap(shards={2}, capacity={1}, dtype={0})".format(*self._settings)

    @property
    def sizes(self) -> jax.Array:
        """The number of entries in each shard.

        Returns
        -------
        jax.Array
            Integers. All are -1 if the heaps have stopped.

        Examples
        --------
        >>> import warpwood.jax as wj
        >>> wj.Heap(2, 8).push([1.0], into=[1]).sizes.tolist()
        [0, 1]
        """
        return self._read("Heap", "sizes")

    def push(
        self,
        priorities: Values,
        items: Values | None = None,
        where: Values | None = None,
        *,
        into: Values | None = None,
    ) -> Self:
        """Return the heaps with entries added to each shard, or to the shards that `into` names.

        Parameters
        ----------
        priorities : array_like
            One entry or one row for each shard; or with `into`, a flat batch.
        items : array_like of int, optional
            A number that comes back with each entry, and is not negative. By default its arrival number.
        where : array_like of bool, optional
            Which shards take part. Entries that are left out are not checked, and still count as arrivals.
        into : array_like of int, optional
            The shard of each entry, or of all.

        Returns
        -------
        Heap
            It has stopped if a shard is full or does not exist, an item is negative, or `dtype` cannot hold a priority.

        Raises
        ------
        ValueError
            If a shape does not fit.

        Notes
        -----
        It costs what `warpwood.Heap.push` does, and a copy unless XLA can work in place.

        Examples
        --------
        >>> import warpwood.jax as wj
        >>> wj.Heap(2, 8).push([1.0, 2.0], where=[True, False]).sizes.tolist()
        [1, 0]
        """
        given = {"priorities": priorities, "items": items, "where": where, "into": into}
        return self._change("push", **{name: _array(value, name) for name, value in given.items()})[0]

    def pop(self, k: SupportsIndex = 1, where: Values | None = None) -> tuple[Self, Entries[jax.Array, jax.Array]]:
        """Return the heaps without the `k` smallest entries of each shard, and those.

        Parameters
        ----------
        k : int, default 1
            How many to take from each. It decides the shape of the answer, so it cannot be traced.
        where : array_like of bool, optional
            Which shards take part. By default all do.

        Returns
        -------
        heaps : Heap
        entries : Entries
            Of shape ``(shards, k)``. Where there is no entry, the dtype's greatest value, or inf, and the item -1.

        Raises
        ------
        ValueError
            If `k` is negative, or `where` is not a bool for each shard.

        Notes
        -----
        It costs what `warpwood.Heap.pop` does, and a copy unless XLA can work in place.

        Examples
        --------
        >>> import warpwood.jax as wj
        >>> wj.Heap(2, 8).push([4.0], into=[1]).pop()[1].items.tolist()
        [[-1], [0]]
        """
        return self._change("pop", k=read_count(k, "k"), where=_array(where, "where"))


class SumTree(_State):
    """A `warpwood.SumTree` as a pytree. It keeps and adds float64, with or without x64.

    Parameters
    ----------
    weights : array_like
        Flat, finite and not negative; or else the tree has stopped.

    Raises
    ------
    ValueError
        If they are not flat.

    Notes
    -----
    The costs are those of `warpwood.SumTree`.

    Examples
    --------
    >>> import warpwood.jax as wj
    >>> wj.SumTree([1.0, 0.0, 3.0]).set([0], [0.0]).sample([0.1, 0.9]).tolist()
    [2, 2]
    """

    _kind = sum_tree.SumTree

    def __init__(self, weights: Values) -> None:
        given = jnp.asarray(_array(weights, "weights"))
        if given.ndim != 1:
            raise ValueError(f"weights must have one dimension, but its shape is {given.shape}")
        self._start_empty(given.size)
        self._state = self.set(jnp.arange(given.size), given)._state

    def __len__(self) -> int:
        """The number of rows."""
        return self._settings[0]  # type: ignore[return-value]

    def __repr__(self) -> str:
        return f"warpwood.jax.SumTree({len(self):,} rows)"

    @property
    def total(self) -> jax.Array:
        """The sum of all weights.

        Returns
        -------
        jax.Array
            With no dimensions. It is NaN if the tree has stopped.

        Examples
        --------
        >>> import warpwood.jax as wj
        >>> float(wj.SumTree([1.0, 3.0]).total)
        4.0
        """
        return self._read("SumTree", "total")

    @property
    def least(self) -> jax.Array:
        """The least weight above 0.

        Returns
        -------
        jax.Array
            As for `total`. It is inf if no row has a weight.

        Examples
        --------
        >>> import warpwood.jax as wj
        >>> float(wj.SumTree([2.0, 0.0, 3.0]).least)
        2.0
        """
        return self._read("SumTree", "least")

    def set(self, rows: Values, weights: Values) -> Self:
        """Return the tree with new weights for some rows.

        Parameters
        ----------
        rows : array_like of int
            Of repeated rows the last counts, and -1 is passed over.
        weights : array_like
            One for each row, or one for all.

        Returns
        -------
        SumTree
            It has stopped if a row does not exist, or a weight is negative or not finite.

        Raises
        ------
        ValueError
            If the shapes differ.

        Notes
        -----
        It costs what `warpwood.SumTree.set` does, and a copy unless XLA can work in place.

        Examples
        --------
        >>> import warpwood.jax as wj
        >>> float(wj.SumTree([1.0, 3.0]).set([0], [5.0]).total)
        8.0
        """
        return self._change("set", rows=_array(rows, "rows"), weights=_array(weights, "weights"))[0]

    def sample(self, uniforms: Values) -> jax.Array:
        """Find the row whose share of the total holds each uniform.

        Parameters
        ----------
        uniforms : array_like
            From 0 to 1.

        Returns
        -------
        jax.Array
            The rows. -1 stands for any other uniform, and for all if the total is 0 or the tree has stopped.

        Raises
        ------
        TypeError
            If the uniforms are not numbers.

        Notes
        -----
        It costs what `warpwood.SumTree.sample` does.

        Examples
        --------
        >>> import warpwood.jax as wj
        >>> wj.SumTree([1.0, 0.0, 3.0]).sample([0.1, 0.25]).tolist()
        [0, 2]
        """
        return self._read("SumTree", "sample", uniforms=_array(uniforms, "uniforms"))

    def weights_at(self, rows: Values) -> jax.Array:
        """Return the weights of some rows.

        Parameters
        ----------
        rows : array_like of int
            -1 gives a weight of 0.

        Returns
        -------
        jax.Array
            NaN stands for a row that does not exist, and for all if the tree has stopped.

        Raises
        ------
        TypeError
            If the rows are not integers.

        Notes
        -----
        It costs what `warpwood.SumTree.weights_at` does.

        Examples
        --------
        >>> import warpwood.jax as wj
        >>> wj.SumTree([1.0, 0.0, 3.0]).weights_at([2, -1]).tolist()
        [3.0, 0.0]
        """
        return self._read("SumTree", "weights_at", rows=_array(rows, "rows"))
