"""Brute force in NumPy, step for step as the docs describe the arithmetic."""

import numpy as np

import warpwood as ww
from tests.places import host


def wrapped(points, periods):
    inside = np.fmod(points, periods)
    inside = np.where(2 * np.abs(inside) > periods, inside - np.copysign(periods, inside), inside)
    return np.where(np.isinf(points), points, inside)


def all_sums(points, queries, box=None):
    """By query and point; NaN where either is missing."""
    dtype = np.result_type(points, queries, np.float32)
    periods = np.full(points.shape[1], np.inf if box is None else box, np.result_type(points, np.float32))
    with np.errstate(invalid="ignore"):
        points, queries = wrapped(points, periods).astype(dtype), wrapped(queries.astype(dtype), periods)
        sums = np.zeros((len(queries), len(points)), dtype)
        for axis, wall in enumerate(periods.astype(dtype) / 2):
            query, point = queries[:, axis, None], points[:, axis]
            sums += np.square(np.minimum(np.abs(query - point), (wall - np.abs(query)) + (wall - np.abs(point))))
    return np.where(np.isfinite(sums), sums, np.nan)


class Comparison:
    """A tree and some queries. Each method asserts that a call gives the bits that brute force does."""

    def __init__(self, place, points, queries, box=None, by=None, query_by=None):
        self._place, self._points, self._box, self._groups = place, points, box, by
        self.tree = ww.KDTree(place.put(points), None if by is None else place.put(by), box=box)
        self.tree.check()
        self._queries, self._by = place.put(queries), None if by is None else place.put(query_by)
        sums = all_sums(points, queries, box)
        if by is not None:
            sums[query_by[:, None] != by] = np.nan
        self._order = np.argsort(sums, axis=1, kind="stable")
        self.distances = np.sqrt(np.take_along_axis(sums, self._order, axis=1))

    def nearest(self, k, limit=None):
        rows, distances = map(host, self.tree.nearest(self._queries, k, self._put(limit), by=self._by))
        found = self._found(np.inf if limit is None else limit)[:, :k]
        padding = (0, 0), (0, k - found.shape[1])
        assert_same(rows, np.pad(np.where(found, self._order[:, :k], -1), padding, constant_values=-1))
        assert_same(distances, np.pad(np.where(found, self.distances[:, :k], np.inf), padding, constant_values=np.inf))

    def count(self, radius):
        assert_same(
            host(self.tree.count(self._queries, self._put(radius), by=self._by)), self._found(radius).sum(axis=1)
        )

    def within(self, radius):
        self.count(radius)
        (rows, distances), found = self.tree.within(self._queries, self._put(radius), by=self._by), self._found(radius)
        assert_same(np.diff(host(rows.offsets)), found.sum(axis=1))
        assert_same(host(rows.values), self._order[found])
        assert_same(host(distances.values), self.distances[found])

    def pairs(self, radius):
        distances = np.sqrt(all_sums(self._points, self._points, self._box))
        found = np.triu(distances <= np.float64(radius), 1)
        if self._groups is not None:
            found &= self._groups[:, None] == self._groups
        for ours, expected in zip(self.tree.pairs(radius), (*np.nonzero(found), distances[found]), strict=True):
            assert_same(host(ours), expected)

    def _found(self, radius):
        return self.distances <= np.asarray(radius, np.float64).reshape(-1, 1)

    def _put(self, radius):
        return self._place.put(radius) if np.ndim(radius) else radius


def assert_same(ours, expected):
    np.testing.assert_array_equal(ours, expected, strict=True)
