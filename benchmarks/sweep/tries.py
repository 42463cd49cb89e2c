"""The plain way keeps a dict and a sorted list, or an automaton. It runs on the CPU, also beside a GPU."""

import bisect
import heapq
import ipaddress
import socket
from functools import cache, partial
from typing import Any

import numpy as np

import warpwood as ww
from benchmarks.sweep.entries import TEXT, Given, Job, entry

LETTERS = np.frombuffer(b"eeeeetttaaaooiinnsshrrdllcumwfgypbvk", "S1")
LAST = "\U0010ffff"
LOOPED = 1 << 16  # the largest batch of a loop in Python


@cache
def words(count: int) -> list[str]:
    """Distinct, of 4 to 11 letters."""
    random = np.random.default_rng(count)
    letters = random.choice(LETTERS, (2 * count, 11)).view("S11")[:, 0].astype(str).tolist()
    cut = (word[:length] for word, length in zip(letters, random.integers(4, 12, 2 * count).tolist(), strict=True))
    return list(dict.fromkeys(cut))[:count]


class Words:
    """A quarter as many as a structure of numbers holds. The weight of each is its row."""

    def __init__(self, given: Given) -> None:
        self.keys, self.sorted, self.rows = _indexes(given.held // 4)
        self.trie = _trie(len(self.keys), given.device)
        self.asked_rows = given.below(len(self.keys))
        self.asked = [self.keys[row] for row in self.asked_rows.tolist()]

    def with_prefix(self, prefix: str) -> list[str]:
        return self.sorted[bisect.bisect_left(self.sorted, prefix) : bisect.bisect_left(self.sorted, prefix + LAST)]


@cache
def _indexes(count: int) -> tuple[list[str], list[str], dict[str, int]]:
    return words(count), sorted(words(count)), {word: row for row, word in enumerate(words(count))}


@cache
def _trie(count: int, device: str) -> ww.Trie:
    return ww.Trie(words(count), np.arange(count), device)


def flat(lists: Any) -> Any:
    return lists.values


@entry("Trie", TEXT, 1 << 18)
def build(given: Given) -> Job:
    keys, passed = words(given.size), given.put(words(given.size))
    plain = lambda: len((sorted(keys), dict(zip(keys, range(len(keys)), strict=True)))[1])  # noqa: E731
    return Job(lambda: ww.Trie(passed, device=given.device), "sorted and a dict", plain, len)


@entry("Trie.find", TEXT)
def find(given: Given) -> Job:
    held = Words(given)
    passed, get = given.put(held.asked), held.rows.get
    listed = passed.tolist if given.interface == "pandas" else lambda: passed
    return Job(partial(held.trie.find, passed), "a dict", lambda: np.array([get(word, -1) for word in listed()]))


@entry("Trie.longest_prefix", TEXT, LOOPED)
def longest_prefix(given: Given) -> Job:
    held = Words(given)
    asked, rows = [word + "ing" for word in held.asked], held.rows

    def plain() -> Any:
        return np.array([next(rows[word[:n]] for n in range(len(word), 0, -1) if word[:n] in rows) for word in asked])

    return Job(partial(held.trie.longest_prefix, given.put(asked)), "a dict", plain)


@entry("Trie.match_length", TEXT, LOOPED)
def match_length(given: Given) -> Job:
    from rapidfuzz.distance import Prefix

    held = Words(given)
    asked = [word[::-1] for word in held.asked]

    def longest(word: str) -> int:
        rank = bisect.bisect_left(held.sorted, word)
        neighbours = held.sorted[max(rank - 1, 0) : rank + 1]
        return max(Prefix.similarity(word, key) for key in neighbours)

    return Job(partial(held.trie.match_length, given.put(asked)), "bisect", lambda: np.array([*map(longest, asked)]))


def by_prefix(name: str, given: Given) -> Job:
    held = Words(given)
    asked, call, row_of = [word[:4] for word in held.asked], getattr(held.trie, name), held.rows.get
    passed, found = given.put(asked), lambda: map(held.with_prefix, asked)
    if name == "count":
        return Job(partial(call, passed), "bisect", lambda: np.array([*map(len, found())]))
    if name == "starting_with":
        return Job(partial(call, passed), "bisect", lambda: [row_of(key) for keys in found() for key in keys], flat)
    plain = lambda: [row for keys in found() for row in heapq.nlargest(5, map(row_of, keys))]  # noqa: E731
    return Job(partial(call, passed, 5), "bisect and heapq", plain, flat)


for _name in ("count", "starting_with", "complete"):
    entry(f"Trie.{_name}", TEXT, LOOPED)(partial(by_prefix, _name))


@entry("Trie.keys_at", ("numpy",))
def keys_at(given: Given) -> Job:
    held = Words(given)
    ours, keys, rows = partial(held.trie.keys_at, held.asked_rows), held.keys, held.asked_rows
    return Job(ours, "a list of the keys", lambda: [keys[row] for row in rows.tolist()])


def reweigh(name: str, given: Given) -> Job:
    keys = words(given.held // 4)
    trie, weights = ww.Trie(keys, np.zeros(len(keys), int), given.device), np.zeros(len(keys), int)
    rows, ones = given.below(len(keys)), np.ones(given.size, int)

    def ours() -> Any:
        getattr(trie, name)(rows, ones)
        return trie.weights_at(rows)

    def plain() -> Any:
        (np.put if name == "set_weights" else np.add.at)(weights, rows, ones)
        return weights[rows]

    return Job(ours, "an array of weights", plain)


for _name in ("set_weights", "add_weights"):
    entry(f"Trie.{_name} Trie.weights_at", ("numpy",))(partial(reweigh, _name))


def update(name: str, given: Given) -> Job:
    from sortedcontainers import SortedDict

    keys, new = words(given.held // 4), [word + "_" for word in words(given.size)]
    trie, plain_keys, passed = ww.Trie(keys, device=given.device), SortedDict.fromkeys(keys), given.put(new)

    def ours() -> int:
        rows = trie.insert(passed)
        return trie.remove(passed) if name == "remove" else trie.remove_rows(rows)

    def plain() -> int:
        plain_keys.update(dict.fromkeys(new))
        return len([plain_keys.pop(word) for word in new])

    return Job(ours, "SortedDict", plain)


for _name in ("remove", "remove_rows"):
    entry(f"Trie.{_name} Trie.insert", TEXT, LOOPED)(partial(update, _name))


@entry("Trie.fuzzy", TEXT, 1 << 13)
def fuzzy(given: Given) -> Job:
    """A list against itself, with the build."""
    from rapidfuzz.distance import OSA
    from rapidfuzz.process import cdist

    keys, passed = words(given.size), given.put(words(given.size))
    plain = lambda: (cdist(keys, keys, scorer=OSA.distance, score_cutoff=1, dtype=np.uint8) <= 1).sum(1)  # noqa: E731
    ours = lambda: ww.Trie(passed, device=given.device).fuzzy(passed, 1)  # noqa: E731
    return Job(ours, "RapidFuzz cdist", plain, lambda found: found.rows.lengths)


def in_texts(name: str, given: Given) -> Job:
    """Lines of six words, of which about one is among the 4,096 keys."""
    from ahocorasick_rs import AhoCorasick, MatchKind

    keys, pool = words(1 << 15)[: 1 << 12], words(1 << 15)
    texts = [" ".join(pool[word] for word in line) for line in given.below(len(pool), given.size, 6).tolist()]
    trie, passed = ww.Trie(keys, device=given.device), given.put(texts)
    search, tags = AhoCorasick(keys, MatchKind.LeftmostLongest).find_matches_as_indexes, [*map(str.upper, keys)]

    def replaced(text: str) -> str:
        for row, start, end in reversed(search(text)):
            text = text[:start] + tags[row] + text[end:]
        return text

    def rows() -> list[int]:
        return [match[0] for text in texts for match in search(text)]

    peer = "ahocorasick_rs"
    return {
        "scan": Job(partial(trie.scan, passed, overlapping=False), peer, rows, lambda matches: matches.row),
        "extract": Job(partial(trie.extract, passed), peer, rows, flat),
        "occurs_in": Job(partial(trie.occurs_in, passed), peer, lambda: np.array([bool(search(one)) for one in texts])),
        "replace": Job(partial(trie.replace, passed, tags), peer, lambda: [*map(replaced, texts)]),
    }[name]


for _name in ("scan", "extract", "occurs_in", "replace"):
    entry(f"Trie.{_name}", TEXT, LOOPED)(partial(in_texts, _name))


def networks(given: Given, count: int) -> list[tuple[int, int]]:
    lengths = given.random.choice([16, 20, 24], count)
    firsts = given.below(1 << 32, count) >> 32 - lengths << 32 - lengths
    return list(dict.fromkeys(zip(firsts.tolist(), lengths.tolist(), strict=True)))


def dotted(address: int) -> str:
    return socket.inet_ntoa(address.to_bytes(4))


@entry("IPTrie", TEXT, LOOPED)
def ip_build(given: Given) -> Job:
    texts = [f"{dotted(first)}/{length}" for first, length in networks(given, given.size)]
    plain = lambda: len({ipaddress.ip_network(text): row for row, text in enumerate(texts)})  # noqa: E731
    return Job(partial(ww.IPTrie, given.put(texts), given.device), "ipaddress and a dict", plain, len)


@entry("IPTrie.find", TEXT, LOOPED)
def ip_find(given: Given) -> Job:
    rows = {network: row for row, network in enumerate(networks(given, given.held // 16))}
    table = ww.IPTrie([f"{dotted(first)}/{length}" for first, length in rows], given.device)
    asked = [*map(dotted, given.below(1 << 32).tolist())]

    def longest(text: str) -> int:
        address = int.from_bytes(socket.inet_aton(text))
        for length in (24, 20, 16):
            if (row := rows.get((address >> 32 - length << 32 - length, length))) is not None:
                return row
        return -1

    return Job(partial(table.find, given.put(asked)), "a dict", lambda: np.array([*map(longest, asked)]))
