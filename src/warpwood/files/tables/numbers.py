"""Converts columns to weights and ids. A value that cannot be converted exactly raises ValueError."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import replace
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from warpwood.arrays.memory import HostArray
from warpwood.arrays.numbers import read_numbers
from warpwood.files.tables.column import SAMPLE, TEXT, Column

Ids: TypeAlias = HostArray | pa.Array
NUMBER = r"(?:[+-]?(?:[0-9]+(?:[.,][0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)"
# Marks of a missing value, horizontal rules, footers, and the byte-order mark of a second file.
MISSING = "^(?i:#?n/?a|nan|null|none|\\\\N|#\\w+!|[ -/:-@\\[-`{-~]+|\\(\\d+( rows?\\))?|\ufeff.*)$"
THOUSANDS = r"^[+-]?[1-9]\d{0,2}([.,]\d{3})+$"


def is_number(field: str) -> bool:
    return not field.endswith(",") and re.fullmatch(NUMBER, field) is not None


def integers(fields: Column, pattern: str = r"^-?\d+$") -> HostArray | None:
    """The fields as int64 or uint64, if they all match the pattern and fit."""
    if not fields[:SAMPLE].all_match(pattern):  # Arrow's cast is slow for each value that fails
        return None
    # The cast accepts 007 and 0x10, so the few fields that start with a zero or a sign are checked first.
    if not fields.where(np.asarray(pc.less(fields.text, "1"))).all_match(pattern):
        return None
    for kind in (pa.int64(), pa.uint64()):
        with suppress(pa.ArrowInvalid):
            return np.asarray(fields.text.cast(kind))
    return None


def read_ids(tails: Column, heads: Column) -> tuple[Ids, Ids]:
    """Text becomes integers if all of it is written as Python writes integers, or as whole floats."""
    if tails.unit == "row":
        return _parquet_ids(tails.values), _parquet_ids(heads.values)
    both = Column(pa.concat_arrays([tails.text, heads.text]), np.tile(tails.numbers, 2))
    if (numbers := integers(both, r"^(0|-?[1-9]\d*)$")) is not None:
        return numbers[: len(tails)], numbers[len(tails) :]
    both.reject(~both.filled(), "a vertex is empty")
    if both.all_match(r"^-?(0|[1-9]\d*)(\.\d+)?([eE]\+?\d+)?$"):
        is_rounded = both.matches(r"^\d\.\d{1,8}[eE]\+?[1-9]\d$")
        both.reject(is_rounded, "the vertex {} has lost digits to scientific notation")
        reals = np.asarray(both.text.cast(pa.float64()))
        if np.all((reals == np.floor(reals)) & (np.abs(reals) < 2**53)):
            return reals[: len(tails)].astype(np.int64), reals[len(tails) :].astype(np.int64)
    elif both[:: len(both) // SAMPLE + 1].matches(r"^-?\d+$").mean() >= 0.5:
        both.reject(both.matches(MISSING), "{} is no vertex, among ids that are integers")
    return tails.text, heads.text


def _parquet_ids(ids: pa.Array) -> pa.Array:
    is_real = pa.types.is_floating(ids.type) or pa.types.is_decimal(ids.type)
    return ids.cast(pa.int64()) if is_real else ids  # the cast raises if it would have to round


def fill_missing(weights: Column, default: int) -> Column:
    """Replaces each weight that is null or blank."""
    if weights.values.type != TEXT:
        return replace(weights, values=weights.values.fill_null(default)) if weights.values.null_count else weights
    text = weights.trimmed()
    return replace(weights, values=pc.if_else(text.filled(), text.values, pa.scalar(str(default), TEXT)))


def read_weights(fields: Column, decimal_comma: bool = False, thousands_point: bool = False) -> HostArray:
    """`decimal_comma` says that a comma marks decimals. `thousands_point` says that a point might mark thousands."""
    if fields.values.type != TEXT:
        values = fields.values.cast(pa.float64()) if pa.types.is_decimal(fields.values.type) else fields.values
        return np.asarray(read_numbers(values, "the weights").values)
    if (weights := integers(fields)) is not None:
        return weights
    fields.reject(~fields.filled(), "the weight is empty")
    if not thousands_point and (weights := _small_floats(fields)) is not None:
        return weights
    _check_separators(fields, decimal_comma, thousands_point)
    fields.reject(~fields.matches(rf"^({NUMBER}|\+?(?i:inf|infinity))$"), "the weight {} is not a number")
    weights = np.asarray(pc.replace_substring(fields.text, ",", ".").cast(pa.float64()))
    if fields.all_match(r"^[+-]?\d+$"):
        fields.reject(np.abs(weights) >= 2**53, "the weight {} is too large to be exact")
    return weights


def _small_floats(fields: Column) -> HostArray | None:
    """The common case, in one cast: every field is a number with a decimal point or none, and is below 2^53."""
    with suppress(pa.ArrowInvalid):
        fields[:SAMPLE].text.cast(pa.float64())  # a cast is slow for each value that fails
        weights = np.asarray(fields.text.cast(pa.float64()))
        return weights if np.all(np.abs(weights) < 2**53) else None
    return None


def _check_separators(fields: Column, decimal_comma: bool, thousands_point: bool) -> None:
    """Raises ValueError if the commas or points could mark either decimals or thousands."""
    ambiguous = "in the weight {} could mark decimals or thousands; write it ungrouped, or with four decimals"
    commas, points = (np.asarray(pc.match_substring(fields.text, mark)) for mark in ",.")
    fields.reject(commas & points, "the weight {} has grouped digits; write it ungrouped")
    fields.reject(points & commas.any(), "the weight {} has a point, but others have commas")
    if not decimal_comma and fields.where(commas).all_match(THOUSANDS):
        fields.reject(commas, f"the comma {ambiguous}")
    if thousands_point and not points.all() and fields.where(points).all_match(THOUSANDS):
        fields.reject(points, f"the point {ambiguous}")
