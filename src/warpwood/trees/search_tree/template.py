"""Replays the build of a tree, and its first searches, for a loop that builds a new one at each step.

A structure's own plans hold its addresses, so they serve no other. Those here take a tree's two arrays as arguments,
and serve every tree that is built from as many GPU keys of one dtype, with no groups, on one stream.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from warpwood.arrays.libraries.base import REPLAYABLE
from warpwood.arrays.memory import PER_THREAD, UINT32, GpuArray
from warpwood.arrays.numbers import read_numbers
from warpwood.core.answers import Origin, to_caller
from warpwood.devices import open_backend
from warpwood.devices.cuda.runtime.cards import open_card
from warpwood.tracing.plans import MOST_SHAPES, Plans, call_or_replay
from warpwood.trees.search_tree.kernels import tree_kernels
from warpwood.trees.search_tree.layout import SearchLayout, SearchMode, Segment, Segments, TreeLayout

_templates: dict[Hashable, Template] = {}  # by their library's description of the keys


class Template:
    """All but the memory of a tree that was built in the ordinary way."""

    def __init__(self, keys: Any, layout: SearchLayout[GpuArray], device: str, origin: Origin) -> None:
        tree = layout.segments.parts[0].keys
        self.device, self.origin = device, origin
        self._array_type, self._library, self._plans = type(keys), REPLAYABLE[type(keys)], Plans()
        self._card, self._stream = open_card(tree.rows.device), tree.rows.stream
        self._dtype, self._kind, self._stored, self._count = layout.dtype, layout.kind, tree.dtype, tree.count
        self._levels_shape, self._code = tree.levels.shape, tree.levels.dtype

    def build(self, keys: Any) -> SearchLayout[GpuArray]:
        card, stream, address_of = self._card, self._stream, self._library.address_of
        levels, rows = call_or_replay(self._sort, self._plans, None, (keys,), {})
        card.enter()
        try:
            card.note_build(stream)
        finally:
            card.leave()
        tree = TreeLayout(
            self._stored,
            self._count,
            GpuArray(address_of(levels), self._levels_shape, self._code, card.index, stream, levels),
            GpuArray(address_of(rows), (self._count,), UINT32, card.index, stream, rows),
        )
        layout = SearchLayout(Segments((Segment(tree),)), None, self._dtype, self._kind, self._count)
        vars(layout)["template"] = self
        return layout

    def can_run(self) -> bool:
        """A CUDA graph must be tied to what it reads, which only the ordinary call does."""
        return not (self._stream and self._card.is_capturing(self._stream))

    def can_search(self, queries: Any) -> bool:
        """Another stream must wait for the build, and outlast the tree's memory."""
        if type(queries) is not self._array_type or (described := self._library.describe(queries)) is None:
            return False
        return described[:2] == (self._stream, self._card.index) and self.can_run()

    def search(self, layout: SearchLayout[Any], queries: Any, mode: SearchMode) -> Any:
        tree = layout.segments.parts[0].keys
        return call_or_replay(self._search, self._plans, mode, (queries, tree.levels.owner, tree.rows.owner, +mode), {})

    def _sort(self, keys: Any) -> list[Any]:
        batch = read_numbers(keys, "keys")
        with open_backend(self.device, batch.library) as backend:
            tree = tree_kernels(backend).build(backend.convert(batch.values, self._stored)[0], None)
            return [to_caller(backend, tree.levels, batch), to_caller(backend, tree.rows, batch)]

    def _search(self, queries: Any, levels: Any, rows: Any, mode: int) -> Any:
        batch = read_numbers(queries, "queries")
        library = batch.library
        tree = TreeLayout(self._stored, self._count, library.read(levels, "the tree"), library.read(rows, "the tree"))
        with open_backend(self.device, library) as backend:
            placed = backend.convert(batch.values, self._stored)
            return to_caller(backend, tree_kernels(backend).search(tree, *placed, SearchMode(mode)), batch)


def template_for(keys: Any) -> Template | None:
    """`keys` is of a type in REPLAYABLE."""
    template = _templates.get(REPLAYABLE[type(keys)].describe(keys))
    return template if template is not None and type(keys) is template._array_type and template.can_run() else None


def keep_template(keys: Any, layout: SearchLayout[GpuArray], device: str, origin: Origin) -> None:
    described, rows = REPLAYABLE[type(keys)].describe(keys), layout.segments.parts[0].keys.rows
    if (
        described is not None
        and described[:2] == (rows.stream, rows.device)
        and rows.size
        and rows.stream != PER_THREAD
    ):
        if len(_templates) >= MOST_SHAPES:
            _templates.clear()
        _templates[described] = Template(keys, layout, device, origin)
