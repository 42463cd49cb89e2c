"""The rows of completion, scanning, routing and decoding."""

import heapq
import ipaddress
from typing import Any

import numpy as np

import warpwood as ww
from benchmarks import data
from benchmarks.harness import Result, add, agree, captured, speedup, timed
from benchmarks.on_cpu import threads


def complete(device: str) -> Result:
    """marisa-trie and heapq check the first 200 prefixes."""
    import marisa_trie

    (names, populations), random = data.places(), np.random.default_rng(0)
    listed, trie = names.to_pylist(), ww.Trie(names, populations, device)
    drawn = zip(random.integers(0, len(listed), 10**5), random.integers(1, 6, 10**5), strict=True)
    prefixes = [listed[row][:length] for row, length in drawn]
    peer, placed = marisa_trie.Trie(listed), ww.Strings(prefixes, device)
    standing = {
        name: (-weight, row) for row, (name, weight) in enumerate(zip(listed, populations.tolist(), strict=True))
    }

    def by_peer() -> list[list[int]]:
        return [
            [row for _, row in heapq.nsmallest(10, map(standing.get, peer.keys(prefix)))] for prefix in prefixes[:200]
        ]

    agree(trie.complete(placed, 10).tolist()[:200] == by_peer())
    with threads(1):
        seconds = timed(lambda: trie.complete(placed, 10), device == "cuda")
    return Result(seconds * 1e3, seconds)


def _words_and_prose(size: int) -> tuple[list[str], str, int]:
    """The words to look for, the prose, and how many copies of it make `size` bytes."""
    words = [word for word in data.english_words() if len(word) >= 5]
    words = [words[place] for place in np.random.default_rng(0).choice(len(words), 100_000, replace=False)]
    prose = data.prose() + "\n"
    return words, prose, -(-size // len(prose.encode()))


def scan_folded(size: int) -> Result:
    """The peer is given the words in lower case, and is charged for `str.lower` of the text."""
    import ahocorasick_rs

    words, prose, copies = _words_and_prose(size)
    lowered, whole = list(dict.fromkeys(word.lower() for word in words)), prose * copies
    trie, peer, text = ww.Trie(lowered, fold="case"), ahocorasick_rs.AhoCorasick(lowered), ww.Strings([whole])
    _, start, end, row = trie.scan(prose)
    agree(set(zip(row, start, end, strict=True)) == set(peer.find_matches_as_indexes(prose.lower(), True)))
    with threads(1):
        return speedup(
            lambda: trie.scan(text), {"ahocorasick_rs": lambda: peer.find_matches_as_indexes(whole.lower(), True)}
        )


def scan(device: str, size: int) -> Result:
    """The prose repeats, as one text."""
    import ahocorasick_rs

    words, prose, copies = _words_and_prose(size)
    trie, peer, text = (
        ww.Trie(words, device=device),
        ahocorasick_rs.AhoCorasick(words),
        ww.Strings([prose * copies], device),
    )
    once, matches = np.array(peer.find_matches_as_indexes(prose, overlapping=True)), trie.scan(text)
    once, shifts = once[np.lexsort((once[:, 2], once[:, 1]))], np.arange(copies)[:, None] * len(prose)
    found = [column.get() if device == "cuda" else column for column in (matches.row, matches.start, matches.end)]
    agree(
        np.array_equal(
            found, [np.tile(once[:, 0], copies), (once[:, 1] + shifts).ravel(), (once[:, 2] + shifts).ravel()]
        )
    )
    if device == "cpu":
        whole = prose * copies
        with threads(1):
            return speedup(
                lambda: trie.scan(text), {"ahocorasick_rs": lambda: peer.find_matches_as_indexes(whole, True)}
            )
    seconds = timed(lambda: trie.scan(text), gpu=True)
    return Result(text.values.size / seconds / 1e9, seconds)


def routes() -> Result:
    """A dict for each prefix length checks 20,000 of the addresses."""
    import cupy

    networks, addresses = data.networks(), cupy.random.default_rng(0).integers(0, 2**32, 1 << 26).astype(cupy.uint32)
    table, some, by_length = ww.IPTrie(networks, "cuda"), addresses[:20_000].tolist(), [{} for _ in range(33)]
    for row, network in enumerate(networks.to_pylist()):
        first, length = network.split("/")
        if "." in first:
            by_length[int(length)].setdefault(int(ipaddress.IPv4Address(first)) >> (32 - int(length)), row)

    def by_dicts() -> list[int]:
        tries = ((by_length[length].get(address >> (32 - length)) for length in range(32, -1, -1)) for address in some)
        return [next((row for row in rows if row is not None), -1) for rows in tries]

    agree(table.find(addresses)[: len(some)].tolist() == by_dicts())
    seconds = timed(lambda: table.find(addresses), gpu=True)
    return Result(addresses.size / seconds / 1e9, seconds)


def decoding() -> Result:
    """The slowest of the eight positions, each a replay of one graph."""
    import torch

    keys, logits = (
        torch.randint(0, 2048, (20_000_000, 8), dtype=torch.int32, device="cuda"),
        torch.randn(140, 2048, device="cuda"),
    )
    trie = ww.Trie(keys)

    def time_at(depth: int) -> float:
        states, symbols = trie.walk(keys[:140, : max(depth - 1, 0)]), keys[:140, max(depth - 1, 0)].long()

        def advance() -> Any:
            stepped = trie.step(states, symbols)
            return trie.best_steps(logits, stepped if depth else states, 70)

        advance()
        with captured() as graph:
            _, best = advance()
        graph.replay()
        legal = keys[(keys[:, :depth] == keys[0, :depth]).all(1), depth].unique().long()
        expected = legal[logits[0, legal].sort(descending=True, stable=True).indices[:70]]
        agree(torch.equal(best[0, : len(expected)], expected) and (best[0, len(expected) :] == -1).all())
        return timed(graph.replay, gpu=True)

    seconds = max(map(time_at, range(8)))
    return Result(seconds * 1e6, seconds)


add("trie-complete", "cuda", "ms", 10, 1, complete, "cuda")
add("trie-complete", "cpu", "ms", 200, 50, complete, "cpu")
add("trie-scan", "cuda", "GB/s", 50, 100, scan, "cuda", 256 * 10**6)
add("trie-scan", "cpu", "x faster", 3, 6, scan, "cpu", 30 * 10**6)
add("trie-scan-folded", "cpu", "x faster", 1.5, 3, scan_folded, 30 * 10**6)
add("trie-routes", "cuda", "G/s", 15, 50, routes)
add("trie-decoding", "cuda", "us", 30, 10, decoding)
