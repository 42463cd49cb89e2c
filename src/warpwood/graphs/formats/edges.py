"""Turns the rows of a table into edges, each in the directions that its row states."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from warpwood.arrays.memory import HostArray
from warpwood.files.tables.column import Column
from warpwood.files.tables.numbers import MISSING, Ids, read_ids, read_weights
from warpwood.files.tables.options import AmbiguousFileError, TableOptions
from warpwood.files.tables.table import Table
from warpwood.graphs.formats.columns import DIRECTIONS, STREET_FLAGS, TYPES, choose_columns, direction_columns


class FileEdges(NamedTuple):
    tails: Ids
    heads: Ids
    weights: HostArray | None
    directed: bool
    size: int | None = None  # if the file numbers its vertices from 1 to this; None if they are labels


def edges_of(table: Table, options: TableOptions, directed: bool | None) -> FileEdges:
    """`options` has the delimiter that the table was split at, if any."""
    positions = choose_columns(table, options)
    for at in positions:
        table.reject_nulls(at)
    tails, heads, *weight_columns = map(table.column, positions)
    ids = read_ids(tails, heads)
    # Where commas mark decimals and points thousands, spreadsheets separate fields with semicolons or tabs.
    decimal_comma, thousands_point = options.delimiter == ";", options.delimiter in (";", "\t")
    weights = [read_weights(column, decimal_comma, thousands_point) for column in weight_columns]
    edges = FileEdges(*ids, weights[0] if weights else None, directed is None or directed)
    if len(weights) == 2:  # as in pgRouting, a negative weight closes that way
        return _with_ways_back(edges, ~(weights[0] < 0), ~(weights[1] < 0), weights)
    reject_negative(table, positions, edges.weights)
    if directed is not None or (directions := _read_directions(table, tails, heads)) is None:
        return edges
    forward, backward = directions
    if forward.all() and (backward.all() or not backward.any()):
        return edges._replace(directed=not backward.any())
    return _with_ways_back(edges, forward, backward, weights * 2)


def says_undirected(comments: Column) -> bool:
    """The comments come without their marks."""
    denied = comments.matches(r"(?i)^undirected\W+(0|no|false)\W*$")
    return bool(np.any(comments.matches(r"(?i)^undirected\b") & ~denied))


def reject_negative(table: Table, positions: list[int], weights: HostArray | None) -> None:
    if weights is not None and (weights < 0).any():
        problem = table.column(positions[2]).describe("the weight {} is negative", int(np.argmax(weights < 0)))
        raise AmbiguousFileError(problem, {"to count hops": {"columns": tuple(map(table.name, positions[:2]))}})


def _read_directions(table: Table, tails: Column, heads: Column) -> tuple[HostArray, HostArray] | None:
    """For each row, whether it gives an edge forward and whether it gives one backward. None if no column says."""
    for name, at in direction_columns(table).items():
        values = table.column(at)
        one_way, two_way = (values.matches(f"(?i)^({pattern})$") for pattern in DIRECTIONS[name])
        blank = values.matches(f"^$|{MISSING}")
        if blank.all() or (name in TYPES and not np.any(one_way | two_way)):  # such as a type of road
            continue
        expected = "Directed nor Undirected" if name in TYPES else "true nor false"
        values.reject(~(one_way | two_way | blank), f"the {name} {{}} is neither {expected}")
        if name == "oneway":  # OpenStreetMap leaves it out for a two-way street
            two_way = two_way | blank
        if name in STREET_FLAGS:  # if most ways back have rows of their own, as in OSMnx's exports, add only the others
            is_listed = two_way & heads.paired_with(tails).is_in(tails.paired_with(heads).where(two_way).text)
            two_way = two_way & ~is_listed if 2 * is_listed.sum() > two_way.sum() else two_way
        against = values.is_in(["-1"])  # OpenStreetMap's mark for one way, from the head to the tail
        return ~against, two_way | against
    return None


def _with_ways_back(edges: FileEdges, forward: HostArray, backward: HostArray, weights: list[HostArray]) -> FileEdges:
    """The rows that `forward` flags, then those that `backward` flags, reversed. `weights` has 0 or 2 arrays."""
    tails, heads = np.asarray(edges.tails), np.asarray(edges.heads)
    return edges._replace(
        tails=np.concatenate([tails[forward], heads[backward]]),
        heads=np.concatenate([heads[forward], tails[backward]]),
        weights=np.concatenate([weights[0][forward], weights[1][backward]]) if weights else None,
    )
