"""The last step of an as-of join on the CPU: the exact choice between the entries beside each query.

Which neighbour is nearer, and whether it is within the tolerance, is the sign of a sum of three scaled numbers. Each
number is the sum of two doubles, and each of their products is the sum of two more. Where plain arithmetic leaves the
sign in doubt, those twelve doubles are added with no rounding at all, as an expansion (Shewchuk, 1997).
"""

from __future__ import annotations

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from warpwood.arrays.memory import INT64, UINT64, DType, HostArray, flat
from warpwood.arrays.order import Wide
from warpwood.devices.cpu.intrinsics import as_double, local_record, multiply_add
from warpwood.devices.cpu.jit import inline, kernel, signed, unsigned
from warpwood.devices.cpu.order import bits_of
from warpwood.devices.threads import run_ranges
from warpwood.trees.search_tree.layout import Candidates, DistanceRule

GRAIN = 1 << 14  # queries that are worth waking a thread for
UNSIGNED, SIGNED, REAL, TIME = map(int, Wide)
LOW_HALF, NAT = unsigned(2**32 - 1), unsigned(2**63)
ROUNDING_BOUND = 2.0**-48  # relative to the size of its terms, more than the rounding error of a plain sum
EXPANSION = np.dtype([("parts", "f8", 12)])  # doubles that do not overlap, from the least up


class TwoDoubles(NamedTuple):
    high: float
    low: float


NO_CANDIDATES = flat(np.empty(0, UINT64)), flat(np.empty(0, INT64))


def choose(
    queries: HostArray, before: Candidates[HostArray] | None, after: Candidates[HostArray] | None, rule: DistanceRule
) -> HostArray:
    rows, either = np.empty(queries.shape, INT64), before or after
    assert either is not None
    forms = _form_of(queries.dtype), _form_of(either.keys.dtype)
    given = bits_of(queries), _flat(before), _flat(after), forms, tuple(map(float, rule))
    run_ranges(_choose, rows.size, GRAIN, *given, rows.ravel())
    return rows


@cache
def _form_of(dtype: DType) -> int:
    return int(Wide.of(dtype))


def _flat(neighbours: Candidates[HostArray] | None) -> tuple[HostArray, HostArray]:
    """Returns the bits of the keys, and the rows. Both are empty if the join does not look in that direction."""
    return (bits_of(neighbours.keys), flat(neighbours.rows)) if neighbours else NO_CANDIDATES


@kernel
def _choose(
    start: int,
    stop: int,
    queries: HostArray,
    before: tuple[HostArray, HostArray],
    after: tuple[HostArray, HostArray],
    forms: tuple[int, int],
    rule_fields: tuple[float, ...],
    rows: HostArray,
) -> None:
    (before_keys, before_rows), (after_keys, after_rows) = before, after
    (query_form, key_form), rule = forms, DistanceRule(*rule_fields)
    for index in range(start, stop):
        query = _split(queries[index], query_form)
        earlier, earlier_row = query, -1
        later, later_row = query, -1
        if before_rows.size:
            earlier, earlier_row = _split(before_keys[index], key_form), before_rows[index]
        if after_rows.size:
            later, later_row = _split(after_keys[index], key_form), after_rows[index]
        has_later = later_row >= 0 and not np.isnan(later.high)
        forward = has_later and (earlier_row < 0 or _is_nearer(later, earlier, query, rule))
        key, row = (later, later_row) if forward else (earlier, earlier_row)
        misses = row < 0 or np.isnan(query.high) or _is_too_far(key, query, forward, rule)
        rows[index] = -1 if misses else row


@inline
def _split(bits: int, form: int) -> TwoDoubles:
    if form == REAL:
        return TwoDoubles(as_double(bits), 0.0)
    high = float(bits & ~LOW_HALF) if form == UNSIGNED else float(signed(bits & ~LOW_HALF))
    return TwoDoubles(np.nan if form == TIME and bits == NAT else high, float(signed(bits & LOW_HALF)))


@inline
def _are_far_apart(one: TwoDoubles, other: TwoDoubles) -> Any:
    """Returns whether the distance is infinite. An infinity is at distance 0 from itself only."""
    return (one.high != other.high) & (np.isinf(one.high) | np.isinf(other.high))


@inline
def _is_nearer(later: TwoDoubles, earlier: TwoDoubles, query: TwoDoubles, rule: DistanceRule) -> bool:
    if _are_far_apart(later, query):
        return False
    scales = rule.key_scale, rule.key_scale, -2 * rule.query_scale
    return _are_far_apart(earlier, query) or _is_negative((earlier, later, query), scales)


@inline
def _is_too_far(key: TwoDoubles, query: TwoDoubles, forward: bool, rule: DistanceRule) -> bool:
    tolerance = TwoDoubles(rule.tolerance_high, rule.tolerance_low)
    if tolerance.high == np.inf:
        return False
    if _are_far_apart(key, query):
        return True
    sign = 1.0 if forward else -1.0
    scales = rule.tolerance_scale, -sign * rule.key_scale, sign * rule.query_scale
    return not np.isinf(query.high) and _is_negative((tolerance, key, query), scales)


@kernel
def _is_negative(numbers: tuple[TwoDoubles, ...], scales: tuple[float, ...]) -> bool:
    """Returns whether the three finite numbers, each times its scale, add up to less than zero."""
    total, size, largest = 0.0, 0.0, 0.0
    for term in range(3):
        high, low = numbers[term]
        rough = (high + low) * scales[term]
        total += rough
        size += abs(rough)
        largest = max(largest, abs(high))
    if abs(total) > size * ROUNDING_BOUND:
        return total < 0
    return _is_exactly_negative(numbers, scales, largest > 2.0**1000)


@inline
def _is_exactly_negative(numbers: tuple[TwoDoubles, ...], scales: tuple[float, ...], may_overflow: bool) -> bool:
    """Adds the terms exactly, as an expansion, whose sign is that of its greatest nonzero part."""
    expansion, count = local_record(EXPANSION), 0
    for term in range(3):
        for value in numbers[term]:
            # Beside a number near overflow, a tiny one matters only if the rest cancel, and then only by its sign.
            value = value / 16 if may_overflow and abs(value) > 2.0**-1000 else value
            product = value * scales[term]
            for addend in (multiply_add(value, scales[term], -product), product):
                if addend != 0:
                    _grow(expansion, count, addend)
                    count += 1
    while count and expansion.parts[count - 1] == 0:
        count -= 1
    return count > 0 and expansion.parts[count - 1] < 0


@inline
def _grow(expansion: Any, count: int, addend: float) -> None:
    """Adds a double to an expansion of `count` parts. Each part is replaced by the rounding error of one addition."""
    carry = addend
    for index in range(count):
        part = expansion.parts[index]
        rounded = carry + part
        kept = rounded - carry
        expansion.parts[index] = (carry - (rounded - kept)) + (part - kept)
        carry = rounded
    expansion.parts[count] = carry
