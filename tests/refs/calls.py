"""Runs a user's code with a ref, on any place: the kernels of user.cu, or the same functions under Numba."""

import ctypes
import hashlib
import re
from functools import cache
from pathlib import Path

import numba
import numpy as np

import warpwood as ww
from tests import emulator
from tests.places import host
from warpwood.devices.cuda.common.ref import HEADER
from warpwood.devices.cuda.runtime.program import Program

SOURCE = (Path(__file__).parent / "user.cu").read_text(encoding="utf-8")
THREADS = 32


@numba.njit
def search(count, tree, keys, answers):
    for task in range(count):
        answers[task] = tree.lower_bound(keys[task]), tree.upper_bound(keys[task]), tree.find(keys[task])


@numba.njit
def walk(count, trie, symbols, width, states, rows):
    for task in range(count):
        if states[task] == -2:
            states[task] = trie.root()
        for symbol in symbols[task]:
            if symbol == -2:
                break
            states[task] = trie.step(states[task], symbol)
        rows[task] = trie.row_at(states[task])


@numba.njit
def nearest(count, tree, queries, k, rows, distances, found):
    for task in range(count):
        found[task] = tree.nearest(queries[task], rows[task], distances[task])


@numba.njit
def steps(count, heap, shards, width, priorities, items, sizes):
    for task in range(count):
        for at in range(width):
            if items[task, at] == -2:
                priorities[task, at], items[task, at] = heap.pop(shards[task])
            else:
                items[task, at] = heap.push(shards[task], priorities[task, at], items[task, at])
        sizes[task] = heap.size(shards[task])


@numba.njit
def sample(count, sums, uniforms, rows, totals):
    for task in range(count):
        rows[task], totals[task] = sums.sample(uniforms[task]), sums.total()


def run(place, name, count, ref, *arguments):
    """Arrays are changed in place. `name` is that of a kernel, which starts with that of a function above."""
    if place.name == "cpu":
        return globals()[name.partition("_")[0]](count, ref, *arguments)
    placed = [place.put(value) if isinstance(value, np.ndarray) else np.int64(value) for value in arguments]
    launch = _on_emulator if place.name == "emulator" else _on_gpu
    launch(name, -(-count // THREADS), (np.int64(count), ref, *placed))
    for given, value in zip(arguments, placed, strict=True):
        if isinstance(given, np.ndarray):
            given[...] = host(value)


@cache
def _module():
    import cupy

    return cupy.RawModule(code=SOURCE, options=("-std=c++17", f"-I{ww.get_include()}"))


def _on_gpu(name, blocks, arguments):
    _module().get_function(name)((blocks,), (THREADS,), arguments)


@cache
def _library():
    """The emulator's cache knows only the text that it is given, so that names the header's hash."""
    names = re.findall(r"^[A-Z_]+\((\w+),", SOURCE, re.MULTILINE)
    source = SOURCE.replace("<warpwood/refs.cuh>", f'"{ww.get_include()}/warpwood/refs.cuh"')
    entries = "".join(emulator.ENTRY.format(name=name) for name in names)
    emulator.scheduler()
    return emulator.library_of(f"// {header_hash()}\n{source}{entries}")


def _on_emulator(name, blocks, arguments):
    values = [
        np.array(value.content.ctypes.data) if hasattr(value, "content") else np.asarray(value) for value in arguments
    ]
    table = (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values))
    kernel = ctypes.cast(getattr(_library(), f"run_{name}"), ctypes.c_void_p)
    emulator.CARD.catch_up()
    emulator.scheduler().launch(kernel, blocks, THREADS, table, False)


def header_hash():
    """Of the header and all that it includes, but for comments, spaces and the hash itself."""
    code = re.sub(r"//.*|#line.*|REFS_VERSION = \w+|\s", "", Program(HEADER).source)
    return f"0x{hashlib.sha256(code.encode()).hexdigest()[:8]}"
