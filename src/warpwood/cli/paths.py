"""`warpwood paths`."""

from __future__ import annotations

import math
import os
import re
import sys
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

import warpwood as ww
from warpwood.arrays.memory import HostArray
from warpwood.cli.lists.ids import read_id_list
from warpwood.cli.output import Output
from warpwood.cli.terminal import load_or_build, progress
from warpwood.files.tables.options import TableOptions
from warpwood.files.tables.streams import STDIN
from warpwood.graphs.graph import unprepared

# A batch of sources ends at either of these.
SOURCES = 2048
PAIRS = 1 << 20
ROUTES_PER_PAIR = 32  # a route takes about as much memory as this many pairs


class Pairs(NamedTuple):
    sources: HostArray
    targets: HostArray
    distances: HostArray
    searches: int  # the number of sources that they come from


def open_graph(
    path: str, options: TableOptions, directed: bool | None, prepare: bool, save: str | None, device: str
) -> ww.Graph | ww.Router:
    read = partial(ww.Graph.read, path, options.columns, directed, header=options.header, delimiter=options.delimiter)
    kinds: tuple[type[ww.Graph | ww.Router], ...] = (ww.Graph, ww.Router)
    graph = load_or_build(path, kinds, read, options != TableOptions() or directed is not None, device)
    if prepare and isinstance(graph, ww.Graph):
        graph = graph.prepare(progress=sys.stderr.isatty())
    if save is not None:
        graph.save(save)
    return graph


def run_paths(
    graph: ww.Graph | ww.Router, sources: list[str], targets: list[str], limit: float | None, route: bool, as_json: bool
) -> None:
    vertices = graph.vertices
    starts = _ids(graph, vertices, sources, "--from")
    most_pairs = PAIRS // ROUTES_PER_PAIR if route else PAIRS
    if targets:
        batches = _to_targets(graph, starts, _ids(graph, vertices, targets, "--to"), limit, most_pairs)
    else:
        graph = unprepared(graph)  # shortcuts do not help to list what is near
        batches = _within_reach(graph, starts, math.inf if limit is None else limit, most_pairs)
    graph.distances([], limit=limit)  # a bad limit raises before the header is printed
    output = Output(["source", "target", "distance", *(["route"] if route else [])], as_json)
    with progress("Searching", starts.size) as advance:
        for pairs in batches:
            routes = [_routes(graph, pairs)] if route else []
            output.write(pairs.sources.tolist(), pairs.targets.tolist(), pairs.distances.tolist(), *routes)
            advance(pairs.searches)


def _to_targets(
    graph: ww.Graph | ww.Router, starts: HostArray, ends: HostArray, limit: float | None, most_pairs: int
) -> Iterator[Pairs]:
    step = min(SOURCES, most_pairs // (ends.size + 1) + 1)
    for first in range(0, starts.size, step):
        some = starts[first : first + step]
        distances = graph.distances(some, ends, limit).reshape(-1)
        yield Pairs(np.repeat(some, ends.size), np.tile(ends, some.size), distances, some.size)


def _within_reach(graph: ww.Graph, starts: HostArray, limit: float, most_pairs: int) -> Iterator[Pairs]:
    """How far a source reaches is not known beforehand, so batches start small and follow what the last one found."""
    first, step = 0, 1
    while first < starts.size:
        some = starts[first : first + step]
        reached = graph.within(some, limit)
        yield Pairs(some[reached.vertices.owners], reached.vertices.values, reached.distances.values, some.size)
        first += some.size
        step = min(SOURCES, 2 * step, most_pairs * step // reached.distances.values.size + 1)


def _routes(graph: ww.Graph | ww.Router, pairs: Pairs) -> list[list[int | str]]:
    """A route is empty where the distance is inf."""
    reached = np.flatnonzero(pairs.distances < math.inf)
    found = graph.paths(pairs.sources[reached], pairs.targets[reached]).routes
    routes: list[list[int | str]] = [[]] * pairs.distances.size
    for pair, route in zip(reached.tolist(), found.tolist(), strict=True):
        routes[pair] = route
    return routes


def _ids(graph: ww.Graph | ww.Router, vertices: HostArray, given: list[str], option: str) -> HostArray:
    """A word that is a vertex is one, even if a file has that name. But - is always stdin."""

    def find(words: list[str]) -> HostArray | None:
        try:
            return graph.positions(words if vertices.dtype == object else list(map(_integer, words)))
        except (ValueError, OverflowError):
            return None

    positions = []
    for word in given:
        found = None if word == STDIN else find([word])
        if found is None and (word == STDIN or os.path.exists(word)):
            found = read_id_list(word, find)
        if found is None:
            raise ValueError(f"{option} {word!r} is neither a vertex nor a file")
        positions.append(found)
    return np.asarray(vertices[np.concatenate(positions)])


def _integer(word: str) -> int:
    """A column of floats writes 7 as 7.0."""
    if not (match := re.fullmatch(r"(-?[0-9]+)|(-?[0-9]{1,15})\.0+", word)):
        raise ValueError(word)
    return int(match[1] or match[2])
