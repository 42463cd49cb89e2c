"""`warpwood complete` and `warpwood scan`."""

from __future__ import annotations

import codecs
import os
from collections.abc import Callable, Iterator
from typing import Literal, cast

import numpy as np

import warpwood as ww
from warpwood.arrays.memory import HostArray
from warpwood.cli.lists.words import read_word_list
from warpwood.cli.output import Output
from warpwood.cli.terminal import load_or_build, progress
from warpwood.files.tables.options import TableOptions
from warpwood.files.tables.streams import STDIN, errors_with_path, not_utf8, open_input
from warpwood.tries.trie.fold import FOLDS, NO_MARKS
from warpwood.tries.trie.scan import LONGEST_KEY, is_word_character

CHUNK = 1 << 20  # bytes scanned at once; kept small, since a dictionary can match several times for each byte of prose


def open_trie(
    path: str, options: TableOptions, as_lines: bool, fold: str | None, save: str | None, device: str
) -> ww.Trie:
    if fold not in FOLDS:
        raise ValueError(f"--fold must be case or accents, not {fold!r}")

    def build(device: str) -> ww.Trie:
        keys, weights = read_word_list(path, options, as_lines)
        return ww.Trie(keys, weights, device, fold=cast(Literal["case", "accents"] | None, fold))

    trie = load_or_build(path, (ww.Trie,), build, options != TableOptions() or as_lines, device)
    if save is not None:
        with progress("Saving"):
            trie.save(save)
    if fold not in (None, _fold_of(trie)):
        raise ValueError(f"{path} was built without --fold {fold}; build it again from its word list")
    return trie


def _fold_of(trie: ww.Trie) -> str | None:
    folding = trie._layout.folding
    return None if folding is None else str(folding.name)


def run_complete(trie: ww.Trie, prefixes: list[str], k: int, typos: int, as_json: bool) -> None:
    prefixes = [prefix for given in prefixes for prefix in (_stdin_lines() if given == STDIN else [given])]
    rows = trie.complete(prefixes, k, max_distance=typos)
    owners = [prefixes[owner] for owner in rows.owners]
    keys = trie.keys_at(rows.values).to_pylist()
    Output(["prefix", "key"], as_json).write(owners, keys)


def _stdin_lines() -> list[str]:
    lines, _ = read_word_list(STDIN, TableOptions(), as_lines=True)
    return list(lines.to_pylist())


def total_size(files: list[str]) -> int:
    """In bytes, without stdin. A file that is missing is an error."""
    return sum(os.path.getsize(path) for path in files if path != STDIN)


def run_scan(
    trie: ww.Trie, files: list[str], size: int, longest: bool, words: bool, count: bool, as_json: bool
) -> None:
    trie.scan("")  # patterns that cannot be scanned for raise before the header is printed
    output = Output(["file", "count"] if count else ["file", "start", "end", "pattern"], as_json)
    with progress("Scanning", size) as advance:
        for path in files:
            total = 0
            for starts, ends, rows in _matches(trie, _chunks(path, advance), longest, words):
                total += rows.size
                if not count:
                    distinct, places = np.unique(rows, return_inverse=True)
                    keys = np.array(trie.keys_at(distinct).to_pylist(), object)[places]
                    output.write([path] * rows.size, starts.tolist(), ends.tolist(), keys.tolist())
            if count:
                output.write([path], [total])


def _chunks(path: str, advance: Callable[[float], None]) -> Iterator[tuple[str, bool]]:
    """Pieces of text, and whether each is the last."""
    decoder = codecs.getincrementaldecoder("utf-8-sig")()
    done, line = 0, 1
    with errors_with_path(path), open_input(path) as file:
        raw = getattr(file, "fileobj", file)
        while True:
            content = file.read(CHUNK)
            try:
                text = decoder.decode(content, final=not content)
            except UnicodeDecodeError as error:
                raise not_utf8(error, line) from None
            line += content.count(b"\n")
            if path != STDIN and raw.seekable():
                advance(raw.tell() - done)
                done = raw.tell()
            yield text, not content
            if not content:
                return


def _matches(
    trie: ww.Trie, chunks: Iterator[tuple[str, bool]], longest: bool, words: bool
) -> Iterator[tuple[HostArray, HostArray, HostArray]]:
    """Starts, ends and rows. A match that starts near the end of a chunk is left for the next, which sees it whole."""
    # Where a cut falls within a word, a letter that starts no pattern stands for what came before.
    letters = [chr(point) for point in range(0x4E00, 0xA000)] + [chr(point) for point in range(0x20000, 0x2A6D0)]
    stand_in = letters[int(np.argmin(trie.count(letters)))] if words else ""
    dropped = NO_MARKS if _fold_of(trie) == "accents" else {}
    carried, origin = "", 0
    for chunk, is_last in chunks:
        text = carried + chunk
        cut = len(text) if is_last else _step_back(text, len(text), LONGEST_KEY + 1, dropped)
        found = trie.scan(text, overlapping=not longest, whole_words=words)
        sure = int(np.searchsorted(found.start, cut))
        yield found.start[:sure] + origin, found.end[:sure] + origin, found.row[:sure]
        cut = max(cut, int(found.end[sure - 1])) if longest and sure else cut
        context = stand_in if cut and is_word_character(text[_step_back(text, cut, 1, dropped)]) else ""
        carried, origin = context + text[cut:], origin + cut - len(context)


def _step_back(text: str, place: int, count: int, dropped: dict[int, None]) -> int:
    """The position that is `count` characters earlier, or 0. Characters that folding drops do not count."""
    while count and place:
        start = max(place - count, 0)
        count -= len(text[start:place].translate(dropped))
        place = start
    return place
