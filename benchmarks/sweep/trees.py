"""The plain way keeps a sorted array, and the order that sorts it."""

from functools import partial
from typing import Any

import warpwood as ww
from benchmarks.sweep.entries import ARRAYS, Given, Job, entry

WIDTH = 256  # of a range of keys, which then holds about 16
MOST_IN_RANGE = WIDTH // 16 + 1


class Keys:
    """A structure's keys, and a batch of ranges. The names that end in `_` are for the plain way."""

    def __init__(self, given: Given, structure: Any = ww.SearchTree) -> None:
        keys, lows = given.distinct(given.held), given.below(16 * given.held)
        self.tree, self.order = structure(given.array(keys)), given.argsort(given.array(keys))
        self.sorted, self.search = given.array(keys)[self.order], given.xp.searchsorted
        (self.lows, self.lows_), (self.highs, self.highs_) = given.both(lows), given.both(lows + WIDTH)

    def ranks(self) -> tuple[Any, Any]:
        return self.search(self.sorted, self.lows_), self.search(self.sorted, self.highs_)


def build(structure: Any, given: Given) -> Job:
    keys, keys_ = given.both(given.distinct(given.size))
    rows = (lambda tree: tree.rows) if structure is ww.SearchTree else (lambda tree: tree.inorder())
    return Job(lambda: structure(keys), "argsort", lambda: given.argsort(keys_), rows)


def find(structure: Any, given: Given) -> Job:
    keys = Keys(given, structure)

    def plain() -> Any:
        ranks = keys.search(keys.sorted, keys.lows_).clip(max=given.held - 1)
        return given.xp.where(keys.sorted[ranks] == keys.lows_, keys.order[ranks], -1)

    return Job(lambda: keys.tree.find(keys.lows), "searchsorted and where", plain)


def listing(structure: Any, name: str, given: Given) -> Job:
    tree = structure(given.array(given.distinct(given.size)))
    ours = getattr(tree, name) if name == "inorder" else partial(getattr, tree, name)
    kept = ours()
    return Job(ours, "a copy", lambda: given.copy(kept))


for _structure, _names in ((ww.SearchTree, "keys rows"), (ww.BinaryTree, "inorder keys rows left right levels")):
    entry(_structure.__name__)(partial(build, _structure))
    entry(f"{_structure.__name__}.find")(partial(find, _structure))
    for _name in _names.split():
        entry(f"{_structure.__name__}.{_name}", ARRAYS)(partial(listing, _structure, _name))


@entry("SearchTree.searchsorted")
def searchsorted(given: Given) -> Job:
    keys = Keys(given)
    return Job(lambda: keys.tree.searchsorted(keys.lows), "searchsorted", lambda: keys.search(keys.sorted, keys.lows_))


@entry("SearchTree.asof")
def asof(given: Given) -> Job:
    keys = Keys(given)

    def plain() -> Any:
        ranks = keys.search(keys.sorted, keys.lows_, side="right") - 1
        return given.xp.where(ranks >= 0, keys.order[ranks], -1)

    return Job(lambda: keys.tree.asof(keys.lows), "searchsorted and where", plain)


@entry("SearchTree.count")
def count(given: Given) -> Job:
    keys = Keys(given)

    def plain() -> Any:
        firsts, stops = keys.ranks()
        return stops - firsts

    return Job(lambda: keys.tree.count(keys.lows, keys.highs), "two searches", plain)


@entry("SearchTree.in_range", largest=1 << 18)
def in_range(given: Given) -> Job:
    keys = Keys(given)
    ours = partial(keys.tree.in_range, keys.lows, keys.highs)
    return Job(ours, "two searches and repeat", lambda: keys.order[given.expand(*keys.ranks())[1]], lambda r: r.values)


def over_ranges(name: str, given: Given) -> Job:
    """The plain way gathers each range into a row of a padded array."""
    keys, xp, values = Keys(given), given.xp, given.array(given.floats(given.held).astype(float))
    steps, padding = xp.arange(MOST_IN_RANGE, device=given.device), {"sum": 0.0, "argmax": -1.0, "argmin": 2.0}[name]

    def plain() -> Any:
        firsts, stops = keys.ranks()
        ranks = firsts[:, None] + steps
        padded = xp.where(ranks < stops[:, None], values[keys.order[ranks.clip(max=given.held - 1)]], padding)
        if name == "sum":
            return padded.sum(1)
        return xp.where(stops > firsts, keys.order[(firsts + getattr(padded, name)(1)).clip(max=given.held - 1)], -1)

    return Job(partial(getattr(keys.tree, name), values, keys.lows, keys.highs), f"a gather and {name}", plain)


for _name in ("sum", "argmax", "argmin"):
    entry(f"SearchTree.{_name}", largest=1 << 18)(partial(over_ranges, _name))


@entry("SearchTree.insert SearchTree.remove")
def insert_and_remove(given: Given) -> Job:
    keys, xp = Keys(given), given.xp
    new, new_ = given.both(-1 - given.distinct(given.size))

    def ours() -> int:
        keys.tree.insert(new)
        return keys.tree.remove(new)

    def plain() -> int:
        both = xp.sort(xp.concat([keys.sorted, new_]), stable=False)
        return len(both) - len(both[~xp.isin(both, new_)])

    return Job(ours, "sort and isin", plain)


class Intervals:
    """None is longer than WIDTH, which the plain way knows."""

    def __init__(self, given: Given, count: int) -> None:
        starts, lows = given.distinct(count), given.below(16 * count)
        ends = starts + 1 + given.below(WIDTH // 4, count)
        (self.starts, self.starts_), (self.ends, self.ends_) = given.both(starts), given.both(ends)
        (self.lows, self.lows_), (self.highs, self.highs_) = given.both(lows), given.both(lows + 16)


@entry("IntervalTree")
def interval_tree(given: Given) -> Job:
    spans = Intervals(given, given.size)
    plain = lambda: (given.argsort(spans.starts_), given.xp.sort(spans.ends_, stable=False))  # noqa: E731
    return Job(lambda: ww.IntervalTree(spans.starts, spans.ends), "two sorts", plain, None)


def overlaps(name: str, given: Given) -> Job:
    spans, search = Intervals(given, given.held), given.xp.searchsorted
    tree, order = ww.IntervalTree(spans.starts_, spans.ends_), given.argsort(spans.starts_)
    starts, ends, sorted_ends = spans.starts_[order], spans.ends_[order], given.xp.sort(spans.ends_, stable=False)
    bounds, highs = (
        ([spans.lows], spans.lows_ + 1) if name == "containing" else ([spans.lows, spans.highs], spans.highs_)
    )

    def counted() -> Any:
        return search(starts, highs) - search(sorted_ends, spans.lows_, side="right")

    def listed() -> Any:
        owners, ranks = given.expand(search(starts, spans.lows_ - WIDTH // 4), search(starts, highs))
        return order[ranks[ends[ranks] > spans.lows_[owners]]]

    ours = partial(getattr(tree, name), *bounds)
    if name == "count":
        return Job(ours, "two searches", counted)
    return Job(ours, "two searches, repeat and a mask", listed, lambda found: found.values)


for _name in ("count", "overlapping", "containing"):
    entry(f"IntervalTree.{_name}")(partial(overlaps, _name))
