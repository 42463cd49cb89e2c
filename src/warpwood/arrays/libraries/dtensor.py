"""A torch DTensor as its shards. Every exchange is a `redistribute`, so that gradients find their way back."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch.distributed.tensor import DTensor, Replicate, Shard, distribute_tensor


class Shards:
    """A DTensor, and an axis along which each row is to be searched."""

    def __init__(self, x: Any, axis: int) -> None:
        if any(placement.is_partial() for placement in x.placements):  # no rank knows a value until they are added up
            x = x.redistribute(placements=[Replicate() if one.is_partial() else one for one in x.placements])
        self._x, self._axis, self._mesh, self.own = x, axis, x.device_mesh, x.to_local()
        self._cuts = [_axis_of(placement, x.ndim) == axis for placement in x.placements]  # for each axis of the mesh
        self._gathered = [Replicate() if cuts else one for cuts, one in zip(self._cuts, x.placements, strict=True)]
        self.is_cut = any(self._cuts)
        self._indices = self._own_indices(axis)

    def own_lengths(self, lengths: Any) -> Any:
        """Given an array with the lengths of all the whole rows, return how many of this rank's items count in each."""
        lengths = torch.asarray(lengths, device=self.own.device, copy=True)
        is_unsigned, lengths = not lengths.dtype.is_signed, lengths.long()
        if is_unsigned:  # what has wrapped round lies past the end
            lengths = lengths.masked_fill(lengths < 0, self._x.shape[self._axis])
        others = [axis for axis in range(self._x.ndim) if axis != self._axis]
        for place, axis in enumerate(others):
            lengths = lengths.index_select(place, self._own_indices(axis))
        return torch.searchsorted(self._indices, lengths.contiguous())

    def exchange(self, values: Any, indices: Any, most: int) -> tuple[Any, Any, Any]:
        """Give each rank the items that all chose, at most so many each. `indices` point into `own`, or are -1.

        Returns the values in order of index, their indices along the whole axis, and how many each row has. After
        those a row has padding.
        """
        axis, past_all = self._axis, self._x.shape[self._axis]
        indices = torch.nn.functional.pad(self._indices, (0, 1), value=past_all)[indices]
        padding = (*values.shape[:axis], most - values.shape[axis], *values.shape[axis + 1 :])
        values = self._from_all(torch.cat([values, values.new_zeros(padding)], axis))
        indices, order = self._from_all(torch.cat([indices, indices.new_full(padding, past_all)], axis)).sort(axis)
        return values.gather(axis, order), indices, (indices < past_all).sum(axis)

    def wrap(self, answer: Any) -> Any:
        """Return the DTensor of an answer that has whole rows, and is cut along the other axes as the input is."""
        return self._as_dtensor(answer, self._gathered, answer.shape[self._axis])

    def _from_all(self, own: Any) -> Any:
        """Return the ranks' tensors, which have one length, side by side along the axis."""
        placements = [Shard(self._axis) if cuts else one for cuts, one in zip(self._cuts, self._gathered, strict=True)]
        ranks = math.prod(size for cuts, size in zip(self._cuts, self._mesh.shape, strict=True) if cuts)
        spread = self._as_dtensor(own, placements, ranks * own.shape[self._axis])
        return spread.redistribute(placements=self._gathered).to_local()

    def _as_dtensor(self, own: Any, placements: list[Any], length: int) -> Any:
        shape = torch.Size((*self._x.shape[: self._axis], length, *self._x.shape[self._axis + 1 :]))
        stride = torch.empty(shape, device="meta").stride()
        return DTensor.from_local(own.contiguous(), self._mesh, placements, shape=shape, stride=stride)

    def _own_indices(self, axis: int) -> Any:
        """Return the index along a whole axis of each of this rank's items, by having torch cut those up alike."""
        placements = [
            _along_first(one) if _axis_of(one, self._x.ndim) == axis else Replicate() for one in self._x.placements
        ]
        whole = torch.arange(self._x.shape[axis], device=self.own.device)
        indices = distribute_tensor(whole, self._mesh, placements, src_data_rank=None).to_local()
        if len(indices) != self.own.shape[axis]:
            raise ValueError(
                f"x has {self.own.shape[axis]} items along axis {axis} on this rank, but its shape gives it "
                f"{len(indices)}; the shards of a DTensor must be those of torch.chunk"
            )
        return indices


def in_full(value: Any) -> Any:
    """Return a DTensor as a plain tensor on every rank, and anything else as it is."""
    return value.full_tensor() if isinstance(value, DTensor) else value


def _axis_of(placement: Any, ndim: int) -> int | None:
    """Return the axis that a placement cuts, if any."""
    return placement.dim % ndim if hasattr(placement, "dim") else None


def _along_first(shard: Any) -> Any:
    """A shard may also be strided, as when two kinds of parallelism cut the same axis."""
    return type(shard)(0, split_factor=shard.split_factor) if hasattr(shard, "split_factor") else Shard(0)
