"""The rows of a trie on a column of text, from a Polars Series to the answer. Each side builds its own automaton.

Polars takes the first of the patterns that start together, so it gets the longest first.
"""

import re
from collections.abc import Callable

import numpy as np

import warpwood as ww
from benchmarks import data
from benchmarks.harness import Result, add, agree, speedup
from benchmarks.joins import with_threads


def _lines() -> list[str]:
    return [line for line in data.prose().splitlines() if line]


def _in_turns(ours: Callable[[], object], theirs: Callable[[], object]) -> Result:
    return sorted((speedup(ours, {"polars": theirs}) for _ in range(3)), key=lambda result: result.figure)[1]


def replace(count: int, name_count: int) -> Result:
    """Each row is 35 characters of prose with a name among them."""
    import polars as pl

    random, lines, places = np.random.default_rng(0), _lines(), data.places()[0]
    names = sorted(places.take(random.choice(len(places), name_count, replace=False)).to_pylist(), key=len)[::-1]
    drawn = zip(random.integers(len(lines), size=count), random.integers(name_count, size=count), strict=True)
    texts = pl.Series([f"{lines[line][:20]} {names[name]} {lines[line][20:35]}" for line, name in drawn])
    tags = [f"<{row}>" for row in range(name_count)]

    def ours() -> pl.Series:
        return ww.Trie(names).replace(texts, tags)

    def theirs() -> pl.Series:
        return texts.str.replace_many(names, tags, leftmost=True)

    agree(ours().equals(theirs()))
    return _in_turns(ours, theirs)


def extract(count: int) -> Result:
    """A row is a line of prose without its spaces, and the keys are its words. Ours lists rows, and Polars strings."""
    import polars as pl

    lines = [re.sub("[^a-z]", "", line.lower()) for line in _lines()]
    words = sorted(set(re.findall("[a-z]+", data.prose().lower())), key=lambda word: (-len(word), word))
    texts = pl.Series([lines[line] for line in np.random.default_rng(0).integers(len(lines), size=count)])

    def theirs() -> pl.Series:
        return texts.str.extract_many(words, leftmost=True)

    agree(ww.take(words, ww.Trie(words).extract(texts)) == theirs().to_list())
    return _in_turns(lambda: pl.Series(ww.Trie(words).extract(texts)), theirs)


add("trie-replace", "cpu", "x faster", 2, 4, with_threads, 1, replace, 10**6, 50_000)
add("trie-extract", "cpu", "x faster", 1, 3, with_threads, 1, extract, 200_000)
