import datetime as dt
import math
from fractions import Fraction

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy import inf, nan

import warpwood as ww
from tests.oracles import NUMBERS, arrays_of, exact
from tests.places import everywhere, host, on_hardware
from tests.trees.test_times import NAT, SECONDS, TICKS, instant

DIRECTIONS = ["backward", "forward", "nearest"]
OPTIONS = {"direction": st.sampled_from(DIRECTIONS), "equal": st.booleans()}


def plain_asof(keys, query, direction, tolerance, equal):
    def distance(key):
        return 0 if key == query else inf if inf in (abs(key), abs(query)) else abs(Fraction(key) - Fraction(query))

    pairs = [(key, row) for row, key in enumerate(keys) if equal or key != query]
    sides = [max((pair for pair in pairs if pair[0] <= query), default=None)] if direction != "forward" else []
    sides += [min((pair for pair in pairs if pair[0] >= query), default=None)] if direction != "backward" else []
    key, row = min(filter(None, sides), key=lambda pair: distance(pair[0]), default=(query, -1))
    return row if row < 0 or tolerance is None or distance(key) <= tolerance else -1


@everywhere
@settings(max_examples=300)
@given(data=st.data(), **OPTIONS)
def test_numbers_against_fractions(place, data, direction, equal):
    keys, queries = (data.draw(st.sampled_from(NUMBERS).flatmap(arrays_of)) for _ in range(2))
    tolerance = data.draw(st.sampled_from([None, 0, 1, 0.5, 5e-324, 2**53 + 1, 2**63, 2**64 - 1, 1e308, inf]))
    with np.errstate(invalid="ignore"):
        expected = [plain_asof(exact(keys), query, direction, tolerance, equal) for query in exact(queries)]
    assert (
        host(ww.SearchTree(place.put(keys)).asof(place.put(queries), direction, tolerance, equal)).tolist() == expected
    )


@everywhere
def test_distances_that_doubles_would_round(place):
    huge, tiny = 1.7e308, 5e-324
    for keys, queries in [
        ([-huge, huge], [-tiny, 0, tiny]),
        ([tiny, huge], [huge / 2, math.nextafter(huge / 2, inf)]),
        ([-tiny, 2.0], [1.0]),
        ([-(2**63), 2**63 - 1], [-1.0, -0.5, -0.25]),
        ([1e-300, 2.0**64], [2**63 - 1, 2**63, 2**63 + 1]),
    ]:
        tree = ww.SearchTree(keys, device=place.device)
        for tolerance in (None, 1, huge, 2**63 - 1):
            expected = [plain_asof(keys, query, "nearest", tolerance, True) for query in queries]
            assert tree.asof(queries, "nearest", tolerance).tolist() == expected


@everywhere
@settings(max_examples=150)
@given(
    keys=TICKS, queries=TICKS, units=st.tuples(*[st.sampled_from(list(SECONDS)[:-1])] * 3), data=st.data(), **OPTIONS
)
def test_times_against_fractions(place, keys, queries, units, data, direction, equal):
    def seconds(ticks, unit):
        return nan if ticks == NAT else instant(ticks, unit)[1]

    ticks = data.draw(st.sampled_from([None, 0, 1, 999, 2**63 - 1]))
    tolerance, held = None if ticks is None else seconds(ticks, units[2]), [seconds(key, units[0]) for key in keys]
    tree = ww.SearchTree(np.array(keys, "i8").view(f"M8[{units[0]}]"), device=place.device)
    limit = None if ticks is None else np.array(ticks).view(f"m8[{units[2]}]")
    rows = tree.asof(np.array(queries, "i8").view(f"M8[{units[1]}]"), direction, limit, equal)
    assert rows.tolist() == [
        plain_asof(held, seconds(query, units[1]), direction, tolerance, equal) for query in queries
    ]


NEAREST = {"direction": "nearest"}


@everywhere
@pytest.mark.parametrize(
    ("keys", "dtype", "queries", "options", "rows"),
    [
        ([1, 5, 5, 5, 9], "i8", [4, 5, 6], {}, [0, 3, 3]),
        ([1, 5, 5, 5, 9], "i8", [4, 5, 6], {"direction": "forward"}, [1, 1, 4]),
        ([1, 5, 5, 5, 9], "i8", [4, 5, 6], NEAREST, [1, 3, 3]),
        ([10, 20], "i8", [15], NEAREST, [0]),
        ([-100, 120], "i1", [100], NEAREST, [1]),
        ([-2 * 10**9, 2 * 10**9], "i4", [10**9], NEAREST, [1]),
        ([10, 20], "u8", [5, 12, 18, 25], NEAREST, [0, 0, 1, 1]),
        ([1 - 2**63], "i8", [2**63 - 1], {"tolerance": 5}, [-1]),
        ([-100], "i1", [100], {"tolerance": 5}, [-1]),
        ([-8 * 10**18, 2 * 10**18 + 5], "M8[ns]", [2 * 10**18], NEAREST, [1]),
        ([-inf, 0, inf], "f8", [-inf, 1e308, inf], NEAREST, [0, 1, 2]),
        ([1, 2], "f8", [1.5, nan], {}, [0, -1]),
        ([1, nan], "f8", [2], {"direction": "forward"}, [-1]),
        ([1, 2], "M8[ns]", [NAT], {}, [-1]),
        ([0.0], "f8", [-0.0], {}, [0]),
        ([], "i8", [1], {}, [-1]),
        ([1, 5, 9], "i8", [9, 1], {}, [2, 0]),
        ([100], "i8", [103, 150], NEAREST | {"tolerance": 5}, [0, -1]),
        ([7], "i8", [2, 9], NEAREST, [0, 0]),
        ([10, 13, 20], "i8", [10, 13, 20], NEAREST | {"allow_exact_matches": False}, [1, 0, 1]),
    ],
)
def test_cases_that_other_libraries_got_wrong(place, keys, dtype, queries, options, rows):
    tree = ww.SearchTree(np.array(keys, dtype), device=place.device)
    assert tree.asof(np.array(queries, dtype), **options).tolist() == rows


@everywhere
@pytest.mark.parametrize(
    ("keys", "by", "queries", "query_by", "tolerance", "rows"),
    [
        ([1, 2], None, [1.5], None, None, [0]),
        ([1, 5, 9], [0, 0, 0], [9, 1], [0, 0], None, [2, 0]),
        ([9, 1, 5], [0, 0, 0], [6], [0], None, [2]),
        ([5, 9, 1, 3], [0, 0, 1, 1], [6, 2], [0, 1], None, [0, 2]),
        ([3], [0], [3, 8], [0, 0], 0, [0, -1]),
    ],
)
def test_unsorted_groups(place, keys, by, queries, query_by, tolerance, rows):
    assert ww.SearchTree(keys, by, place.device).asof(queries, tolerance=tolerance, by=query_by).tolist() == rows


@everywhere
def test_several_columns_of_labels(place):
    left = pd.DataFrame({"city": ["a", "a", "b", None, "b"], "sensor": pd.array([1, 2, 1, 1, None], "Int64")})
    tree = ww.SearchTree([1, 1, 1, 1, 1], by=left, device=place.device)
    assert len(tree) == 3
    for frame in (left, left[["sensor", "city"]], pa.table(left), dict(left), left.set_axis(["x", "y"], axis=1)):
        assert tree.asof([2] * 5, by=frame).tolist() == [0, 1, 2, -1, -1]
    assert tree.insert([0, 0], by={"city": ["b", "c"], "sensor": 2}).tolist() == [5, 6]
    assert tree.asof([5, 5, 5], by={"city": ["c", "b", "c"], "sensor": [2, 2, 1]}).tolist() == [6, 5, -1]


@everywhere
def test_labels_on_the_device(place):
    numbered = ww.SearchTree(place.put([1, 2]), by=place.put(np.array([2**63 + 1, 7], "u8")))
    assert host(numbered.asof(place.put([5, 5]), by=place.put(np.array([7, -1], "i1")))).tolist() == [1, -1]
    named = ww.SearchTree(place.put([1, 2]), by=ww.Strings(["é", ""], place.device))
    assert host(named.asof(place.put([5, 5]), by=["", "é"])).tolist() == [1, 0]
    assert (named.count(0, 9, by="é"), named.asof(None, by="é")) == (1, -1)


PLAIN, GROUPED, TIMES = ww.SearchTree([1]), ww.SearchTree([1], by=["a"]), ww.SearchTree(np.array([1], "M8[s]"))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: PLAIN.asof([1], tolerance=-1), ValueError, "tolerance is -1"),
        (lambda: PLAIN.asof([1], tolerance=nan), ValueError, "tolerance is nan"),
        (lambda: PLAIN.asof([1], tolerance=dt.timedelta(1)), TypeError, "must be a number"),
        (lambda: TIMES.asof([], tolerance=5), TypeError, "must be a timedelta"),
        (lambda: TIMES.asof([], tolerance=dt.timedelta(-1)), ValueError, "cannot be negative"),
        (lambda: TIMES.asof([], tolerance=np.timedelta64(1, "M")), TypeError, "no fixed length"),
        (lambda: PLAIN.asof([1], "sideways"), ValueError, "direction must be"),
        (lambda: PLAIN.asof([1], by=[0]), TypeError, "by was given"),
        (lambda: GROUPED.find([1]), TypeError, "by is missing"),
        (lambda: GROUPED.asof([1, 2], by=["a"]), ValueError, "lengths must agree"),
        (lambda: GROUPED.asof([1], by=[0]), TypeError, "by holds integers, but the stored labels are text"),
        (lambda: GROUPED.asof([1], by={"a": [0], "b": [0]}), ValueError, "2 columns"),
        (lambda: GROUPED.searchsorted([1], by=[None]), ValueError, "null"),
        (lambda: ww.SearchTree([1], by=[0.5j]), TypeError, "by must hold"),
        (lambda: PLAIN.count([1], [1, 2]), ValueError, "lengths must agree"),
    ],
)
def test_bad_input_names_its_cause(call, error, message):
    with pytest.raises(error, match=message):
        call()


@on_hardware
@pytest.mark.parametrize("direction", DIRECTIONS)
def test_flights_and_weather(place, real_data, direction):
    flights, weather = real_data.flights_and_weather()
    tree, limit = ww.SearchTree(weather.time, by=weather.origin, device=place.device), pd.Timedelta("25min")
    for tolerance in (None, limit):
        rows = tree.asof(flights.time, direction, tolerance, by=flights.origin)
        sides = (frame.reset_index().sort_values("time", kind="stable") for frame in (flights, weather))
        joined = pd.merge_asof(*sides, on="time", by="origin", direction=direction, tolerance=tolerance).sort_values(
            "index_x"
        )
        np.testing.assert_array_equal(rows, joined.index_y.fillna(-1))
        np.testing.assert_array_equal(ww.take(weather, rows).temp, joined.temp)
