"""Reads a length of time from text such as "1h30m"."""

from __future__ import annotations

import re
from fractions import Fraction

import numpy as np

from warpwood.arrays.convert import LATEST, SECONDS

# By NumPy's unit, from the coarsest. A capital M is left out, since it may mean months.
SPELLINGS = {
    "W": "w W week weeks",
    "D": "d D day days",
    "h": "h H hr hour hours",
    "m": "m min minute minutes",
    "s": "s S sec second seconds",
    "ms": "ms millisecond milliseconds",
    "us": "us \N{MICRO SIGN}s \N{GREEK SMALL LETTER MU}s microsecond microseconds",
    "ns": "ns nanosecond nanoseconds",
}
UNITS = {spelling: unit for unit, spellings in SPELLINGS.items() for spelling in spellings.split()}
TERM = re.compile(r"\s*([0-9]{1,30}(?:\.[0-9]{1,30})?)\s*([^\W\d]+)\s*")


def read_duration(text: str, name: str) -> np.timedelta64:
    """Returns the duration in the coarsest unit that holds it exactly."""
    seconds, index = Fraction(0), 0
    while index < len(text) or not index:
        term = TERM.match(text, index)
        if term is None or term[2] not in UNITS:
            raise ValueError(
                f'{name} is {text!r:.60}, not a length of time such as "2d" or "1h30m"; '
                "the units are w, d, h, m or min, s, ms, us and ns"
            )
        seconds, index = seconds + Fraction(term[1]) * SECONDS[UNITS[term[2]]], term.end()
    for unit in SPELLINGS:
        ticks = seconds / SECONDS[unit]
        if ticks.denominator == 1 and ticks <= LATEST:
            return np.timedelta64(ticks.numerator, unit)  # type: ignore[call-overload, no-any-return]
    raise ValueError(f"{name} is {text!r:.60}, which is too long or too fine to count in 64 bits of nanoseconds")
