"""The edges in a table."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from warpwood.arrays.memory import HostArray
from warpwood.files.tables.numbers import read_ids, read_weights
from warpwood.files.tables.options import AmbiguousFileError, TableOptions
from warpwood.files.tables.table import Table
from warpwood.graphs.formats.columns import choose_columns
from warpwood.graphs.formats.directions import read_directions


class FileEdges(NamedTuple):
    tails: Any
    heads: Any
    weights: Any  # or None
    directed: bool
    size: int | None = None  # if the file numbers its vertices from 1 to this; None if they are labels


def places_in(table: Table, options: TableOptions) -> list[int]:
    """Of the tail, the head, and perhaps the weight and the weight of the way back."""
    return choose_columns(table) if options.columns is None else table.find(options.columns)


def edges_of(table: Table, options: TableOptions, directed: bool | None) -> FileEdges:
    """`options` has the delimiter that the table was split at, if any."""
    places = places_in(table, options)
    for place in places:
        table.require_values(place)
    tails, heads = read_ids(table.column(places[0]), table.column(places[1]), "vertex")
    weights = [_read_weights(table, place, options.delimiter) for place in places[2:]]
    if len(weights) == 2:  # as in pgRouting, a negative weight closes that way
        edges = FileEdges(tails, heads, None, directed is None or directed)
        return _with_ways_back(edges, ~(weights[0] < 0), ~(weights[1] < 0), weights)
    if weights:
        refuse_negative(table, places, weights[0])
    edges = FileEdges(tails, heads, weights[0] if weights else None, directed is None or directed)
    directions = read_directions(table, places) if directed is None else None
    if directions is None:
        return edges
    forward, backward = directions
    if forward.all() and not backward.any():
        return edges
    if forward.all() and backward.all():
        return edges._replace(directed=False)
    return _with_ways_back(edges, forward, backward, weights * 2)


def refuse_negative(table: Table, places: list[int], weights: HostArray) -> None:
    if weights.dtype.kind in "if" and (weights < 0).any():
        problem = table.column(places[2]).describe(int(np.argmax(weights < 0)), "the weight {} is negative")
        raise AmbiguousFileError(
            problem, {"to count hops": {"columns": (table.name(places[0]), table.name(places[1]))}}
        )


def _read_weights(table: Table, place: int, delimiter: str | None) -> HostArray:
    """Where commas mark decimals and points thousands, spreadsheets part their fields with semicolons or tabs."""
    return read_weights(table.column(place), decimal_comma=delimiter == ";", grouping_point=delimiter in (";", "\t"))


def _with_ways_back(edges: FileEdges, forth: HostArray, back: HostArray, weights: list[HostArray]) -> FileEdges:
    """The rows that `forth` flags, and then those that `back` flags, turned round. `weights` has none or both ways'."""
    tails, heads = np.asarray(edges.tails), np.asarray(edges.heads)
    return edges._replace(
        tails=np.concatenate([tails[forth], heads[back]]),
        heads=np.concatenate([heads[forth], tails[back]]),
        weights=np.concatenate([weights[0][forth], weights[1][back]]) if weights else None,
    )
