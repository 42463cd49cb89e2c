"""Lists with one key or id on each line, and perhaps a weight after a tab."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from warpwood.arrays.memory import HostArray
from warpwood.readers.fields import NO_ID, REAL, Lines, read_weights
from warpwood.readers.opening import naming, opened

HEADING = 5  # lines, within which the header of a weighted list must come
WEIGHT_HEADER = r"^(?i:weight|count|freq|score|population)"
ID_HEADER = r"^(?i:(?:node|vertex|source|target|origin|destination|from|to|osm)?[ _]?(?:id|name|label)?s?)$"


def read_word_list(path: str) -> tuple[Any, HostArray | None]:
    """Blank lines are skipped, and so is a header with any titles above it."""
    with naming(path), opened(path) as file:
        lines = Lines.of(file.read(), blanks=" \t")
        if not pc.any(pc.match_substring(lines.text, "\t")).as_py():
            return lines.text, None
        lines = lines[_first_key(lines) :]
        text = pc.ascii_rtrim(lines.text, "\t")
        with_one = pc.binary_join_element_wise(text, pa.scalar("1", text.type), pa.scalar("\t", text.type))
        fields = pc.split_pattern(pc.if_else(pc.match_substring(text, "\t"), text, with_one), "\t", max_splits=1)
        keys, weights = (pc.list_element(fields, side) for side in (0, 1))
        return keys, read_weights(Lines(pc.ascii_trim_whitespace(weights), lines.numbers), signed=True)


def _first_key(lines: Lines) -> int:
    """A header has a word for its weight, and keys below it. Under titles, it must be unmistakable."""
    weighted = lines.matches(r"\t[^\t]")
    first = int(np.argmax(weighted))
    weight = Lines(pa.array([lines.text[first].as_py().partition("\t")[2].strip()]), lines.numbers[first:][:1])
    is_word = weight.matches(r"^\pL")[0] and not weight.matches(f"{NO_ID}|{REAL}")[0]
    is_clear = not first or weighted[first:].all() or weight.matches(WEIGHT_HEADER)[0]
    is_header = is_word and is_clear and first < min(HEADING, len(lines) - 1)
    return first + 1 if is_header else 0


def read_id_list(path: str, is_id: Callable[[str], bool]) -> Lines:
    """Quotes, # comments and a usual header are dropped, unless they belong to an id."""
    with naming(path), opened(path) as file:
        lines = Lines.of(file.read(), blanks=" \t")
    words = [line.strip() for line in lines.text.to_pylist()]
    words = [word[1:-1] if word[0] == word[-1] == '"' and not is_id(word) else word for word in words]
    lines = Lines(pa.array(words, pa.string()), lines.numbers)
    lines = lines.where([not word.startswith("# ") or is_id(word) for word in words])
    if len(lines) and lines[:1].matches(ID_HEADER)[0] and not is_id(lines.text[0].as_py()):
        return lines[1:]
    return lines
