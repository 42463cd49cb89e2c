"""`take`, `Ragged`, `Strings`, and the calls that every structure has."""

import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

import warpwood as ww
from benchmarks.sweep.entries import ARRAYS, Given, Job, entry, on_host
from benchmarks.sweep.tries import words


@entry("take")
def take(given: Given) -> Job:
    (values, values_), rows = given.both(given.floats(given.held)), given.array(given.below(given.held + 1) - 1)
    plain = lambda: given.xp.where(rows >= 0, values_[rows], 0.0)  # noqa: E731
    return Job(partial(ww.take, values, rows, 0), "indexing and where", plain)


def ragged(name: str, given: Given) -> Job:
    bounds = np.append(0, given.below(8).cumsum())
    values, offsets = given.array(np.arange(bounds[-1])), given.array(bounds)
    lists, numbers = ww.Ragged(values, offsets), given.array(np.arange(given.size))

    def in_arrow() -> Any:
        return pa.LargeListArray.from_arrays(on_host(offsets), on_host(values))

    ours, plain_way, plain = {
        "": (lambda: ww.Ragged(values, offsets).lengths, "diff", lambda: offsets[1:] - offsets[:-1]),
        "owners": (lambda: lists.owners, "repeat", lambda: given.xp.repeat(numbers, offsets[1:] - offsets[:-1])),
        "__getitem__": (lambda: lists[5], "a slice", lambda: values[offsets[5] : offsets[6]]),
        "to_arrow": (lists.to_arrow, "from_arrays", in_arrow),
        "tolist": (lists.tolist, "to_pylist", lambda: in_arrow().to_pylist()),
    }[name]
    return Job(ours, plain_way, plain, None) if name.startswith("to") else Job(ours, plain_way, plain)


entry("Ragged Ragged.lengths", ARRAYS)(partial(ragged, ""))
for _name in ("owners", "__getitem__", "to_arrow", "tolist"):
    entry(f"Ragged.{_name}", ARRAYS, 1 << 17 if _name == "tolist" else 1 << 20)(partial(ragged, _name))


@entry("Strings Strings.tolist Strings.to_arrow Strings.__getitem__", ("list",), 1 << 18)
def strings(given: Given) -> Job:
    """There and back. The plain way stays on the host."""
    keys = words(given.size)

    def ours() -> Any:
        column = ww.Strings(keys, given.device)
        return (column[0], column.to_arrow(), column.tolist())[2]

    return Job(ours, "pyarrow", lambda: pa.array(keys).to_pylist())


@entry("Structure.check", ARRAYS, name="SearchTree.check")
def check(given: Given) -> Job:
    tree = ww.SearchTree(given.array(given.distinct(given.size)))
    keys, rows = tree.keys, tree.rows
    plain = lambda: bool((keys[1:] >= keys[:-1]).all() and (given.xp.bincount(rows) == 1).all())  # noqa: E731
    return Job(tree.check, "a comparison and bincount", plain, None)


@entry("Structure.save load Structure.to", ARRAYS, name="SearchTree.save and load")
def save_and_load(given: Given) -> Job:
    tree, folder = ww.SearchTree(given.array(given.distinct(given.size))), tempfile.TemporaryDirectory()
    keys, rows = tree.keys, tree.rows

    def ours() -> Any:
        tree.save(Path(folder.name, "tree.ww"))
        return ww.load(Path(folder.name, "tree.ww")).to(given.device).keys

    def plain() -> Any:
        np.savez(Path(folder.name, "tree.npz"), on_host(keys), on_host(rows))
        with np.load(Path(folder.name, "tree.npz")) as arrays:
            return [*map(given.array, arrays.values())][0]  # noqa: RUF015

    return Job(ours, "savez and load", plain)
