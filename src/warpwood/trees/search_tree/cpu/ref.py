"""A search tree's ref. Ranks count the live entries of both segments."""

from __future__ import annotations

from typing import Any, NamedTuple

from warpwood.arrays.memory import HostArray, flat
from warpwood.devices.cpu.jit import ONE, ZERO, borrowing_kernel, inline, signed, unsigned
from warpwood.devices.cpu.ref import CpuRef, view_of
from warpwood.devices.cpu.scalars import as_key, code_of, no_keys
from warpwood.devices.refs import Ref
from warpwood.trees.search_tree.cpu.descent import TreeView, descend_one, from_root
from warpwood.trees.search_tree.cpu.segments import TombstoneView, is_removed, removed_before, tombstone_view
from warpwood.trees.search_tree.layout import Segment, Segments


class Part(NamedTuple):
    tree: TreeView
    removed: TombstoneView


class TreeRefView(NamedTuple):
    large: Part
    recent: Part  # with no rows if there is none
    keys: HostArray


class TreeRef(CpuRef):
    pass


def ref(segments: Segments[HostArray]) -> Ref:
    large, *small = map(_part_of, segments.parts)
    recent = small[0] if small else large._replace(tree=large.tree._replace(rows=large.tree.rows[:0]))
    keys = no_keys(segments.dtype)
    return TreeRef(TreeRefView(large, recent, keys), keys.dtype)


def _part_of(segment: Segment[HostArray]) -> Part:
    positions, blocks, shift = tombstone_view(segment.removed)
    return Part(from_root(segment.keys), TombstoneView(flat(positions), flat(blocks), unsigned(shift)))


@inline
def _position(tree: TreeView, code: int, to_the_right: bool) -> Any:
    count = unsigned(tree.rows.size)
    if not count or code > tree.levels[count - ONE] or (to_the_right and code == tree.levels[count - ONE]):
        return count
    return descend_one(tree, code + unsigned(to_the_right))


@borrowing_kernel  # not inlined, so that all methods and dtypes share what takes longest to compile
def _rank_in(part: Part, code: int, to_the_right: bool) -> Any:
    (positions, blocks, shift), position = part.removed, _position(part.tree, code, to_the_right)
    return position - removed_before(positions, blocks, shift, position) if positions.size and position else position


@borrowing_kernel
def _row_in(part: Part, code: int) -> int:
    (tree, (positions, blocks, shift)), position = part, _position(part.tree, code, False)
    if position == tree.rows.size or tree.levels[position] != code:
        return -1
    return -1 if positions.size and is_removed(positions, blocks, shift, position) else signed(tree.rows[position])


@inline
def _code_and_side(view: TreeRefView, number: Any) -> tuple[int, int]:
    key, side = as_key(number, view.keys)
    return code_of(key, (view.large.tree.offset, view.large.tree.infinity, ZERO)), side


@inline
def _rank(view: TreeRefView, key: Any, to_the_right: bool) -> int:
    code, side = _code_and_side(view, key)
    is_past = side > 0 or (side == 0 and to_the_right)
    return int(signed(_rank_in(view.large, code, is_past) + _rank_in(view.recent, code, is_past)))


@TreeRef.method
def lower_bound(tree: TreeRef, key: Any) -> int:
    return _rank(view_of(tree), key, False)


@TreeRef.method
def upper_bound(tree: TreeRef, key: Any) -> int:
    return _rank(view_of(tree), key, True)


@TreeRef.method
def find(tree: TreeRef, key: Any) -> int:
    view = view_of(tree)
    code, side = _code_and_side(view, key)
    if side:
        return -1
    row = _row_in(view.large, code)
    return row if row >= 0 else _row_in(view.recent, code)
