"""Writes results to stdout, as CSV or JSON Lines, so that users' text stays text."""

from __future__ import annotations

import io
import json
import math
import re
import sys
from collections.abc import Sequence
from typing import Any

CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")  # and the marks that reverse text
FORMULA = ("=", "+", "-", "@", "\t", "\r")  # a spreadsheet reads text that starts with these as a formula
NO_FORMULA = re.compile(r"-|[+-]([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")
NEEDS_QUOTES = re.compile(r'[,"\r\n]')  # csv.writer leaves a lone \r bare, and a spreadsheet would start a row there


class Output:
    """Rows under these names. A value is text, a number, or a list of ids."""

    def __init__(self, names: Sequence[str], as_json: bool) -> None:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace", newline="")
        self._as_json = as_json
        self._on_terminal = sys.stdout.isatty()
        if as_json:
            self._row = "{{" + ", ".join(f'"{name}": {{}}' for name in names) + "}}\n"
        else:
            self._row = ",".join("{}" for _ in names) + "\n"
            sys.stdout.write(self._row.format(*names))

    def write(self, *columns: Sequence[Any]) -> None:
        """The values of a column are all of one type."""
        sys.stdout.writelines(map(self._row.format, *map(self._format_column, columns)))

    def _format_column(self, values: Sequence[Any]) -> Sequence[Any]:
        if not values or isinstance(values[0], int):
            return values
        if isinstance(values[0], float):
            infinity = "null" if self._as_json else "inf"
            return [repr(value).removesuffix(".0") if value < math.inf else infinity for value in values]
        if isinstance(values[0], list):
            return [_json(ids) if self._as_json else _quoted(_json(ids)) for ids in values]
        formatted = {text: self._format_text(text) for text in set(values)}
        return [formatted[text] for text in values]

    def _format_text(self, text: str) -> str:
        if self._as_json:
            return _json(text)
        if text.startswith(FORMULA) and not NO_FORMULA.fullmatch(text):
            text = f"'{text}"
        return _quoted(escaped(text) if self._on_terminal else text)


def escaped(text: str) -> str:
    """Safe to show on a terminal."""
    return CONTROL.sub(lambda control: repr(control[0])[1:-1], text)


def _json(value: str | list[int | str]) -> str:
    return CONTROL.sub(lambda control: f"\\u{ord(control[0]):04x}", json.dumps(value, ensure_ascii=False))


def _quoted(field: str) -> str:
    return '"' + field.replace('"', '""') + '"' if NEEDS_QUOTES.search(field) else field
