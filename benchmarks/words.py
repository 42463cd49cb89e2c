"""The rows of a trie as a dictionary: its size, its updates, look-ups and typos."""

import itertools
import string
import tempfile
import time
from functools import cache, partial
from pathlib import Path

import numpy as np
import pyarrow.compute as pc

import warpwood as ww
from benchmarks import data
from benchmarks.harness import Result, add, agree, speedup, timed
from benchmarks.joins import with_threads
from benchmarks.on_cpu import polish_trie, threads


@cache
def _places() -> ww.Trie:
    return ww.Trie(*data.places())


def memory(trie: ww.Trie) -> Result:
    """After every query but `fuzzy`."""
    some = trie.keys_at(np.arange(9))
    for ask in (trie.find, trie.longest_prefix, trie.match_length, trie.count, trie.starting_with, trie.scan):
        ask(some)
    trie.weights_at(trie.complete(some, 5, max_distance=1))
    return Result(trie.nbytes / 1e6)


def file_size() -> Result:
    with tempfile.TemporaryDirectory() as folder:
        polish_trie()[0].save(f"{folder}/saved")
        return Result(Path(folder, "saved").stat().st_size / 1e6)


def find() -> Result:
    """The peer's time is that of all the words, less that of one, which is the build of its table."""
    trie, words = polish_trie()
    agree(np.array_equal(pc.index_in(words, words), trie.find(words)))
    peer_seconds = timed(lambda: pc.index_in(words, words)) - timed(lambda: pc.index_in(words[:1], words))
    with threads(1):
        seconds = timed(lambda: trie.find(words))
    return Result(peer_seconds / seconds, seconds, "pyarrow index_in", peer_seconds)


def spell() -> Result:
    """The peer is what a user who has kept the words would do."""
    trie, words = polish_trie()
    rows = np.random.default_rng(0).integers(len(words), size=10**6)
    agree(trie.keys_at(rows).tolist() == words.take(rows).to_pylist())
    with threads(1):
        seconds, peer_seconds = timed(lambda: trie.keys_at(rows)), timed(lambda: words.take(rows))
    return Result(seconds / peer_seconds, seconds, "pyarrow take", peer_seconds)


def find_sequences() -> Result:
    keys = np.random.default_rng(0).integers(2048, size=(10**6, 8))
    trie = ww.Trie(keys)
    agree(np.array_equal(trie.find(keys), np.arange(len(keys))))
    with threads(1):
        seconds = timed(lambda: trie.find(keys))
    return Result(seconds / len(keys) * 1e9, seconds)


def update(call: str, size: int, rounds: int) -> Result:
    """The mean of a run of updates to the weighted places, with whatever copies and rebuilds fall into it."""
    (names, populations), random = data.places(), np.random.default_rng(0)
    held = random.permutation(len(names)) < size * rounds
    batches = [
        (names.take(rows), populations[rows]) for rows in np.split(random.permutation(np.flatnonzero(held)), rounds)
    ]
    with threads(1):
        for _ in range(2):  # the first pass loads the kernels, those of a rebuild too
            trie = ww.Trie(names.filter(~held), populations[~held]) if call == "insert" else ww.Trie(names, populations)
            start = time.perf_counter()
            for keys, weights in batches:
                trie.insert(keys, weights) if call == "insert" else trie.remove(keys)
            seconds = (time.perf_counter() - start) / rounds
        peer_seconds = timed(lambda: ww.Trie(names, populations))
    agree(np.array_equal(trie.weights_at(trie.find(names)), populations * (1 if call == "insert" else ~held)))
    return Result(peer_seconds / seconds, seconds, "building", peer_seconds)


def _with_one_typo(words: list[str], count: int) -> list[str]:
    random, queries = np.random.default_rng(0), []
    for row in random.integers(len(words), size=count):
        word, letter = words[row], string.ascii_lowercase[random.integers(26)]
        head, tail = word[: (cut := random.integers(len(word)))], word[cut:]
        endings = letter + tail, tail[1:], letter + tail[1:], tail[1:2] + tail[:1] + tail[2:]
        queries.append(head + endings[random.integers(4)])
    return queries


def fuzzy(device: str, count: int) -> Result:
    """Every word within two edits. symspellpy's time is that of 2,000 of the queries, scaled up."""
    from rapidfuzz import process
    from rapidfuzz.distance import OSA

    words = data.english_words()
    trie, queries = ww.Trie(words, device=device), _with_one_typo(words, count)
    placed = ww.Strings(queries, device)
    rows, distances = trie.fuzzy(placed, 2)
    for number in range(0, count, count // 50):
        expected = process.extract(queries[number], words, scorer=OSA.distance, score_cutoff=2, limit=None)
        agree(
            list(zip(distances[number].tolist(), rows[number].tolist(), strict=True))
            == sorted(hit[1:] for hit in expected)
        )
    if device == "cuda":
        seconds = timed(lambda: trie.fuzzy(placed, 2), gpu=True)
        return Result(seconds / count * 1e6, seconds)

    from symspellpy import SymSpell, Verbosity
    from symspellpy.editdistance import DistanceAlgorithm, EditDistance

    peer = SymSpell(2, distance_comparer=EditDistance(DistanceAlgorithm.DAMERAU_OSA_FAST))
    for word in words:
        peer.create_dictionary_entry(word, 1)
    peer_seconds = (
        timed(lambda: [peer.lookup(query, Verbosity.ALL) for query in itertools.islice(queries, 2000)]) * count / 2000
    )
    with threads(1):
        seconds = timed(lambda: trie.fuzzy(placed, 2))
    return Result(peer_seconds / seconds, seconds, "symspellpy, scaled up", peer_seconds)


def fuzzy_beside_symscan(count: int) -> Result:
    """The peer takes only ASCII, and counts a swap as two edits. Neither side is charged for its index."""
    import symscan

    words = [word for word in data.english_words() if word.isascii()]
    trie, peer, queries = ww.Trie(words), symscan.CachedRef(words, 2), _with_one_typo(words, count)
    ours, theirs = partial(trie.fuzzy, queries, 2, transpositions=False), partial(peer.get_neighbors_across, queries, 2)
    (rows, distances), (numbers, peer_rows, peer_distances) = ours(), theirs()
    expected = np.array([numbers, peer_rows, peer_distances])[:, np.lexsort((peer_rows, peer_distances, numbers))]
    agree(np.array_equal([rows.owners, rows.values, distances.values], expected))
    return speedup(ours, {"symscan": theirs})


add("memory-trie", "cpu", "MB", 55, 25, lambda: memory(polish_trie()[0]))
add("memory-trie-places", "cpu", "MB", 70, 35, lambda: memory(_places()))
add("file-trie", "cpu", "MB", 30, 15, file_size)
add("trie-find-words", "cpu", "x faster", 0.75, 1.5, find)
add("trie-keys-at", "cpu", "x the time", 10, 4, spell)
add("trie-find-sequences", "cpu", "ns a query", 300, 70, find_sequences)
add("trie-insert-1", "cpu", "x faster", 200, 1000, update, "insert", 1, 200)
add("trie-remove-1", "cpu", "x faster", 200, 1000, update, "remove", 1, 200)
add("trie-insert-10000", "cpu", "x faster", 8, 30, update, "insert", 10_000, 25)
add("trie-fuzzy", "cpu", "x faster", 3, 19, fuzzy, "cpu", 20_000)
add("trie-fuzzy-ascii", "cpu", "x faster", 0.15, 1, with_threads, 1, fuzzy_beside_symscan, 20_000)
add("trie-fuzzy", "cuda", "us a query", 2, 0.3, fuzzy, "cuda", 200_000)
