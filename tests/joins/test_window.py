"""join_window, against a plain loop over exact numbers, and against pandas and Polars."""

import datetime
import math
import statistics
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pyarrow as pa
import pytest

import warpwood as ww
from tests.oracles import CLOSED, is_inside
from tests.places import everywhere, on_gpus, on_hardware
from warpwood.arrays import limits
from warpwood.joins.window_options import WindowOptions

nan, inf = math.nan, math.inf
PLAIN = {
    "count": len,
    "sum": lambda values: sum(map(Fraction, values)),
    "mean": lambda values: statistics.mean(map(Fraction, values)) if values else None,
    "min": lambda values: min(values, default=None),
    "max": lambda values: max(values, default=None),
    "var": lambda values: statistics.variance(values) if values[1:] else None,
    "std": lambda values: statistics.stdev(values) if values[1:] else None,
    "first": lambda values: values[0] if values else None,
    "last": lambda values: values[-1] if values else None,
}


def is_there(value):
    return value is not None and value == value


def plain_windows(left, right, window, closed):
    """The rows of `right` in the window of each row of `left`, by time and row."""
    rows = [row for row in right.to_pylist() if is_there(row["t"]) and row["g"] is not None]
    rows.sort(key=lambda row: row["t"])
    low, high = (-inf if window[0] is None else window[0]), (inf if window[1] is None else window[1])
    return [
        [row for row in rows if row["g"] == own["g"] and is_inside(row["t"] - own["t"], low, high, closed)]
        if is_there(own["t"])
        else []
        for own in left.to_pylist()
    ]


def random_table(random, size, order, with_nulls):
    times, groups = random.integers(0, random.choice([5, 80]), size), random.choice(4, size, p=[0.85, 0.05, 0.05, 0.05])
    rows = {"time": np.argsort(times), "group": np.lexsort((times, groups)), "none": np.arange(size)}[order]
    columns = {
        "t": (times / 2 if random.integers(2) else times.astype("i4"))[rows],
        "g": groups[rows],
        "real": 1e9 + random.integers(-99, 99, size) / 64,
        "whole": 2**54 + random.integers(-99, 99, size),
    }
    for name in ("t", "real") if with_nulls else ():
        columns[name] = np.where(random.random(size) < 0.1, nan, columns[name])
    masks = {name: random.random(size) < 0.1 * with_nulls for name in columns}
    return pa.table({name: pa.array(column, mask=masks[name]) for name, column in columns.items()})


@everywhere
@pytest.mark.parametrize("order", ["time", "group", "none"])
def test_against_a_plain_loop(place, order, small_tasks):
    random = np.random.default_rng(len(order))
    agg = {f"{column} {how}": (column, how) for column in ("real", "whole") for how in PLAIN}
    sizes = [(0, 5), (5, 0), (1, 1), (45, 16), (45, 17), (45, 200), (60, None), (3, 300)]
    for trial, (left_size, right_size) in enumerate(sizes):
        left = random_table(random, left_size, order, trial % 2)
        right = left if right_size is None else random_table(random, right_size, order, random.integers(2))
        window = [(-3, 0), (0, 0), (-30, 7.5), (2, 40), (None, -1), (0.25, None)][random.integers(6)]
        closed, by = CLOSED[random.integers(4)], "g" if random.integers(3) else None
        joined = ww.join_window(left, right, "t", window=window, agg=agg, closed=closed, by=by, device=place.device)
        if by is None:
            left, right = (side.set_column(1, "g", pa.array(np.zeros(len(side)))) for side in (left, right))
        windows = plain_windows(left, right, window, closed)
        for name, (column, how) in agg.items():
            expected = [PLAIN[how]([row[column] for row in rows if is_there(row[column])]) for rows in windows]
            if how in ("mean", "var", "std"):
                expected = [value if value is None else pytest.approx(float(value), rel=1e-13) for value in expected]
            assert joined[name].to_pylist() == expected, (trial, name)


@on_gpus
@pytest.mark.parametrize("labels", ["short", "long", "categories", "two columns"])
def test_every_device_gives_the_same_bits(place, labels, many_threads):
    random = np.random.default_rng(0)

    def table(size, groups):
        numbers = random.permutation(groups)[random.integers(groups - 1, size=size)]
        ids = pa.array([f"{number:020}" if labels == "long" else str(number) for number in numbers])
        values = random.normal(size=size) * 10.0 ** random.integers(-9, 9, size)
        values[:4] = inf, -inf, nan, -0.0
        columns = {"t": random.random(size), "id": ids.dictionary_encode() if labels == "categories" else ids}
        return pa.table(columns | {"part": numbers % 2, "real": values, "whole": random.integers(2**50, size=size)})

    sides = table(place.size(20_000, 200), 4), table(place.size(300_000, 1500), 6)
    agg = {f"{column} {how}": (column, how) for column in ("real", "whole") for how in ("mean", "std", "max")}
    options = {"window": (-0.2, 0.1) if place.name == "emulator" else 0.01, "agg": agg}
    options["by"] = ["id", "part"] if labels == "two columns" else "id"
    answers = [ww.join_window(*sides, "t", **options, device=device) for device in ("cpu", place.device)]
    for name in agg:
        assert answers[0][name].to_numpy().tobytes() == answers[1][name].to_numpy().tobytes()


@on_hardware
@pytest.mark.parametrize("groups", [1, 3, 5000])
def test_large_frames_against_polars(place, groups, pl, many_threads):
    random, size = np.random.default_rng(0), 300_000
    columns = {"t": random.permutation(size), "g": random.integers(groups, size=size), "v": random.random(size)}
    frame, functions = pl.DataFrame(columns), ("sum", "min", "std")
    agg = {how: ("v", how) for how in functions}
    joined = ww.join_window(frame, frame, "t", by="g", window=20_000, agg=agg, device=place.device).sort("t")
    for how in functions:
        expected = joined.select(getattr(pl.col("v"), f"rolling_{how}_by")("t", "20000i").over("g"))["v"]
        np.testing.assert_allclose(joined[how].to_numpy(), expected.to_numpy(), rtol=1e-6, atol=1e-7)


def test_rows_of_equal_time_see_each_other_and_a_spread_is_right_far_from_zero(pl):
    ticks = pl.DataFrame({"t": [5, 1, 5, 3, 9], "s": list("aaaba"), "v": [1e9 + 0.5, 1e9 + 0.25, 1e9 + 0.75, 7, None]})
    agg = {"n": ("v", "count"), "spread": ("v", "std"), "latest": ("v", "last"), "ahead": ("v", "min", (0, 4))}
    assert ww.join_window(ticks, ticks, on="t", by="s", window=5, agg=agg).drop("t", "s", "v").rows() == [
        (3, 0.25, 1000000000.75, None),
        (1, None, 1000000000.25, 1000000000.5),
        (3, 0.25, 1000000000.75, None),
        (1, None, 7.0, None),
        (2, 0.1767766952966369, 1000000000.75, None),
    ]


def rolled(times, values, how, window, device=None, **options):
    table = pa.table({"t": times, "v": values})
    return ww.join_window(table, table, "t", window=window, agg={"a": ("v", how)}, device=device, **options)["a"]


@everywhere
def test_no_value_outside_a_window_enters_its_answer(place):
    values = [1e300, inf, *[0.1] * 100, -inf]
    assert set(rolled(range(103), values, "std", 40, place.device).to_pylist()[41:-1]) == {0}
    assert rolled(range(103), values, "sum", 40, place.device).to_pylist()[41:-1] == pytest.approx([4] * 61)
    assert rolled([1, 2, 3], [1e200, -1e200, inf], "var", 2, place.device).to_pylist()[1] == inf


@everywhere
@pytest.mark.parametrize("dtype", ["i8", "u8"])
def test_windows_reach_past_the_ends_of_a_dtype(place, dtype):
    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    times = [least, least + 1, most - 1, most]
    for window in ((-1, 1), (-(2**64) + 1, 2**64 - 1), (-(2**70), 2**70), (2**63, 2**80), (-inf, -(2**64) + 1)):
        for closed in CLOSED:
            counts = rolled(np.array(times, dtype), [0] * 4, "count", window, place.device, closed=closed).to_pylist()
            assert counts == [sum(is_inside(key - time, *window, closed) for key in times) for time in times]


@everywhere
def test_floats_as_times(place):
    times = [-inf, -1.5, -0.0, 0.0, 1.5, inf]
    assert rolled(times, times, "count", (-1.5, 0), place.device, closed="both").to_pylist() == [1, 1, 3, 3, 3, 1]
    assert rolled(times, times, "count", (None, 1.5), place.device, closed="left").to_pylist() == [0, 2, 4, 4, 5, 5]


def test_windows_of_time_in_any_unit(pd):
    days = pa.array([datetime.date(2024, 3, day) for day in (1, 2, 4)])
    for window in ("25h", " 1d 1h", pd.Timedelta("25h"), np.timedelta64(25, "h"), ("-25h", 0), ["-1.5d", "+1ns"]):
        assert rolled(days, [1, 2, 4], "sum", window).to_pylist() == [1, 3, 4]
    left = pd.DataFrame({"at": pd.to_datetime(["2024-03-01 10:00", None], utc=True).as_unit("s")})
    right = pd.DataFrame({"t": left["at"][0] + pd.to_timedelta([-(10**9), 1 - 10**9, 0, 1]), "v": [1, 2, 4, 8]})
    right["t"] = right.t.dt.tz_convert("Asia/Tokyo")
    joined = ww.join_window(left, right, left_on="at", right_on="t", window="1s", agg={"a": ("v", "sum")})
    assert joined.a.tolist() == [6, 0]


def test_a_side_whose_keys_have_no_type():
    timed, blank = pa.table({"t": np.zeros(2, "M8[s]"), "v": [1, 2]}), pa.table({"t": [None], "v": [None]})
    for left, right in ((timed, blank), (blank, timed), (blank, blank), (timed, blank[:0])):
        joined = ww.join_window(left, right, "t", window="1h", agg={"sum": ("v", "sum"), "min": ("v", "min")})
        assert (joined["sum"].to_pylist(), joined["min"].null_count) == ([0] * len(left), len(left))


def test_keys_of_two_dtypes():
    left, right = pa.table({"t": np.array([2**63 + 1], "u8")}), pa.table({"t": [2**63 - 1, 5]})
    assert ww.join_window(left, right, "t", window=3, agg={"n": ("t", "count")})["n"].to_pylist() == [1]
    with pytest.raises(ValueError, match=r"right\['t'\]\[0\] has no exact value in float64"):
        ww.join_window(pa.table({"t": [0.5]}), right, "t", window=3, agg={"n": ("t", "count")})


@everywhere
def test_sums_are_exact_or_raise(place):
    assert rolled([1, 1, 1, 1], [2**63 - 1, 2**63 - 1, -(2**63), -(2**63)], "sum", 1, place.device)[0].as_py() == -2
    assert rolled([1, 2], [True, True], "sum", 5, place.device).to_pylist() == [1, 2]
    assert rolled([1, 2], np.array([2**63] * 2, "u8"), "mean", 5, place.device).to_pylist() == [2.0**63] * 2
    for values in ([2**62] * 2, np.array([-(2**62)] * 2, "m8[ns]")):
        with pytest.raises(OverflowError, match=r"sum of right\['v'\] for row 0 of left"):
            rolled([2, 1], values, "sum", 5, place.device)
    cents = [Decimal("-90000000000000000.01")] * 3 + [None, Decimal("0.02")]
    sums = rolled(range(5), cents, "sum", 4, place.device)
    assert (sums.type, sums.to_pylist()[2:]) == (pa.decimal128(38, 2), [cents[0] * 3] * 2 + [cents[0] * 2 + cents[4]])


def test_durations_and_decimals_as_values():
    minutes = [datetime.timedelta(minutes=count) for count in (20, 25, 30)]
    for how, expected in (("sum", [20, 45, 75]), ("mean", [20, 22.5, 25]), ("max", [20, 25, 30])):
        assert rolled([1, 2, 3], minutes, how, 9).to_pylist() == [datetime.timedelta(minutes=one) for one in expected]
    assert rolled([1, 2, 3], minutes, "std", 9).to_pylist()[::2] == [None, datetime.timedelta(minutes=5)]
    cents = [Decimal("1.10"), Decimal("1.30"), Decimal("1.50")]
    for how, expected in (("mean", 1.3), ("var", 0.04), ("std", 0.2), ("min", cents[0])):
        assert rolled([1, 2, 3], cents, how, 9)[2].as_py() == expected


def test_each_library_gets_its_own_columns(pd, pl):
    noon = datetime.datetime(2024, 3, 1, 12, tzinfo=datetime.UTC)
    columns = {"small": pa.array([3, None], "u1"), "word": ["a", None], "at": [noon, None], "lists": [[1], None]}
    columns |= {"real": [0.5, nan], "cents": [Decimal("0.1"), None], "span": [datetime.timedelta(1), None]}
    left, right = pa.table({"t": [0, 2]}), pa.table({"t": [1, 2], **columns})
    agg = {f"last {name}": (name, "last") for name in columns} | {"n": ("word", "count"), "max": ("at", "max")}
    agg |= {f"{how} {name}": (name, how) for name in ("small", "real", "cents", "span") for how in ("sum", "mean")}
    expected = ww.join_window(left, right, "t", window=9, agg=agg).to_pylist()
    assert {name: expected[1][f"last {name}"] for name in columns} == right.drop(["t"]).to_pylist()[0]
    assert [name for name, value in expected[0].items() if value is not None] == ["t", "n", *list(agg)[9::2]]
    makers = (lambda table: table, pl.from_arrow, lambda table: table.to_pandas(types_mapper=pd.ArrowDtype))
    for make_left in makers:
        for make_right in (*makers, lambda table: table.to_pandas().astype({"small": "UInt8"})):
            joined = ww.join_window(make_left(left), make_right(right), "t", window=9, agg=agg)
            assert type(joined) is type(make_left(left))
            assert pa.table(joined).to_pylist() == expected


def test_a_pandas_answer_keeps_the_index_and_shares_no_memory(pd):
    frame = pd.DataFrame({"t": [2, 1], "v": [2**53 + 1, 4]}, index=["b", "b"])
    agg = {"a": ("v", "sum"), 7: ("v", "sum"), "n": ("v", "count"), "m": ("t", "count"), "max": ("v", "max", (0, 1))}
    joined = ww.join_window(frame, frame, "t", window=5, agg=agg)
    joined.iloc[0, [2, 4]] = 0
    assert joined.index.tolist() == ["b", "b"]
    assert joined.iloc[:, 3:].to_dict("list") == {7: [2**53 + 5, 4], "n": [0, 1], "m": [2, 1], "max": [None, 2**53 + 1]}


def test_the_reach_of_the_windows_is_known_without_a_frame():
    agg = {"a": ("v", "sum"), "b": ("v", "sum", (0, "1.5s"))}
    assert WindowOptions.read("1h", agg, "right").reach == (-3600, 1.5, True)
    assert WindowOptions.read((None, 0), {"a": ("v", "sum")}, "right").reach == (-inf, 0, None)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        (
            {"agg": {"a": ("v", "median")}},
            ValueError,
            r"agg\['a'\] has the unknown function 'median'; use one of count",
        ),
        ({"agg": {"a": "sum"}}, TypeError, r"agg\['a'\] must be \(column, function\)"),
        ({"agg": [("v", "sum")]}, TypeError, "agg must be a dict"),
        ({"agg": {}}, ValueError, "agg is empty"),
        ({"agg": {"v": ("v", "sum")}}, ValueError, "two columns named 'v'"),
        ({"agg": {"a": ("w", "sum")}}, ValueError, "right has no column 'w'"),
        ({"agg": {"a": ("word", "sum")}}, TypeError, r"agg\['a'\] cannot take the sum of right\['word'\]"),
        ({"agg": {"a": ("at", "mean")}}, TypeError, r"mean of right\['at'\], which holds naive times"),
        ({"agg": {"a": ("v", "sum", (1, 0))}}, ValueError, r"window of agg\['a'\] is \(1, 0\), which ends before"),
        ({"window": -1}, ValueError, "window is -1, which ends before it starts"),
        ({"window": None}, ValueError, r"agg\['a'\] must be \(column, function, window\)"),
        ({"window": nan}, ValueError, "window is nan"),
        ({"window": (1, 2, 3)}, ValueError, "one length, or a start and an end"),
        ({"window": ("-1s", 1)}, TypeError, "mixes a number with a length of time"),
        ({"window": "1h"}, TypeError, r"right\['t'\] holds numbers"),
        ({"on": "at"}, TypeError, r"right\['at'\] holds times"),
        ({"on": "at", "window": "1mo"}, ValueError, "not a length of time"),
        ({"on": "at", "window": np.timedelta64(1, "M")}, TypeError, "a fixed length of time"),
        ({"closed": "open"}, ValueError, "closed must be"),
    ],
)
def test_errors_name_their_cause(options, error, message):
    table = pa.table({"t": [1], "v": [1], "word": ["x"], "at": np.zeros(1, "M8[s]")})
    with pytest.raises(error, match=message):
        ww.join_window(table, table, **{"on": "t", "window": 1, "agg": {"a": ("v", "sum")}} | options)


def test_an_answer_that_cannot_fit_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "_free_on_host", lambda: 1 << 20)
    table = pa.table({"t": np.arange(100_000)})
    with pytest.raises(MemoryError, match=r"the 500 new columns would take 0\.4 GB"):
        ww.join_window(table, table, "t", window=1, agg={str(name): ("t", "sum") for name in range(500)})


def test_the_weather_at_new_york_against_pandas_and_polars(real_data, pl):
    flights, weather = real_data.flights_and_weather()
    agg = {how: ("temp", how) for how in ("count", "sum", "mean", "min", "max", "var", "std")}
    weather = weather.drop_duplicates(["origin", "time"]).sort_values(["origin", "time"], ignore_index=True)
    for closed in CLOSED:
        joined = ww.join_window(weather, weather, "time", by="origin", window="2d", agg=agg, closed=closed)
        rolling = weather.groupby("origin").rolling("2D", on="time", closed=closed, min_periods=0).temp
        for how in agg:
            np.testing.assert_allclose(joined[how], getattr(rolling, how)(), rtol=1e-7, atol=1e-7)
    flights = pl.from_pandas(flights[["origin", "time", "dep_delay_min"]].astype({"time": "M8[ms]"}))
    functions = ("mean", "max", "std")
    agg = {how: ("dep_delay_min", how) for how in functions}
    joined = ww.join_window(flights, flights, "time", by="origin", window=("-1h", "30m"), agg=agg)
    rolling = flights.sort("time").rolling("time", period="90m", offset="-1h", group_by="origin")
    expected = rolling.agg(getattr(pl.col("dep_delay_min"), how)().alias(how) for how in functions)
    for how in functions:
        np.testing.assert_allclose(*(one.sort("origin", "time")[how] for one in (joined, expected)), atol=1e-7)
