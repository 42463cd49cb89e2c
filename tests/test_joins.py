"""join_asof, against a plain loop and against pandas."""

import datetime
import decimal
import itertools
import os
import subprocess
import sys
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import warpwood as ww
from tests.places import everywhere, on_hardware
from warpwood.arrays import chunks
from warpwood.core.take import columns as take_columns
from warpwood.core.take import numbers as take_numbers
from warpwood.trees.search_tree.cpu import merge_ranks, sweep

DIRECTIONS = ["backward", "forward", "nearest"]


@pytest.fixture
def pl():
    return pytest.importorskip("polars")


@pytest.fixture(params=["small", "large"])
def any_size(request, monkeypatch, many_threads):
    """As "large", a few rows take the paths of many."""
    if request.param == "large":
        for module, name in ((take_columns, "MANY_ROWS"), (take_numbers, "MANY_ROWS"), (sweep, "GRAIN")):
            monkeypatch.setattr(module, name, 2)
        monkeypatch.setattr(merge_ranks, "GRAIN", 20)


def plain_join(left, right, direction, tolerance, exact):
    def match(time, group):
        rows = [
            (abs(key - time), key > time, row if key > time or direction == "forward" else -row, row)
            for row, (key, own) in enumerate(zip(right.time, right.group, strict=True))
            if own == group
            and abs(key - time) <= (np.inf if tolerance is None else tolerance)
            and (exact or key != time)
            if {"backward": key <= time, "forward": key >= time, "nearest": True}[direction]
        ]
        return min(rows)[-1] if rows else -1

    return list(map(match, left.time, left.group))


@everywhere
@pytest.mark.parametrize("direction", DIRECTIONS)
@pytest.mark.parametrize("sorted_sides", [(True, True), (True, False), (False, True)])
def test_against_a_plain_loop(place, direction, sorted_sides, any_size):
    random = np.random.default_rng(0)
    for trial in range(place.size(24, 6)):
        frames = []
        for is_sorted in sorted_sides:
            size = random.choice([0, 1, 9, 60, 90])
            times = random.integers(0, random.choice([4, 60]), size) / random.choice([1, 2])
            times = np.where(random.random(size) < 0.1, np.nan, times) if trial % 3 == 0 else times
            times = times.astype("i4") if trial % 3 == 1 else times
            groups = random.choice([0, 1, 2, np.nan], size) if trial % 2 else np.zeros(size)
            frames.append(pd.DataFrame({"time": np.sort(times) if is_sorted else times, "group": groups}))
        left, right = frames[0], frames[1].assign(row=np.arange(len(frames[1])))
        tolerance, exact = random.choice([None, 1.5]), bool(random.integers(2))
        options = {"direction": direction, "tolerance": tolerance, "allow_exact_matches": exact}
        joined = ww.join_asof(left, right, "time", by="group" if trial % 2 else None, device=place.device, **options)
        assert joined.row.fillna(-1).tolist() == plain_join(left, right, direction, tolerance, exact)


@on_hardware
@pytest.mark.parametrize("direction", DIRECTIONS)
@pytest.mark.parametrize("labels", ["str", "category"])
def test_large_frames_against_pandas(place, direction, labels, many_threads):
    random = np.random.default_rng(0)

    def frame(size, unit):
        symbols = pd.Series((random.pareto(0.5, size) % 5000).astype(int)).astype(str).astype(labels)
        times = np.sort(random.integers(0, 10**5, size)).astype("M8[s]").astype(f"M8[{unit}]")
        return pd.DataFrame({"time": times, "symbol": symbols, "price": random.random(size)})

    left, right = frame(140_000, "ms"), frame(200_000, "ns")
    same_types = [side.astype({"time": "M8[ns]", "symbol": "str"}) for side in (left, right)]
    options = {"on": "time", "by": "symbol", "direction": direction}
    expected = pd.merge_asof(*same_types, tolerance=pd.Timedelta("1h"), **options).price_y.rename("price_right")
    for rows in (left, left.sample(frac=1, random_state=0)):
        joined = ww.join_asof(rows, right, tolerance="1h", device=place.device, **options)
        pd.testing.assert_frame_equal(joined, rows.join(expected))


@pytest.mark.parametrize("dtype", ["i8", "u8", "f8", "m8[s]"])
def test_a_merge_ranks_the_extremes_of_a_dtype(dtype, many_threads, monkeypatch):
    monkeypatch.setattr(merge_ranks, "GRAIN", 50)
    random, bits = np.random.default_rng(0), np.array([0, 1, 2, 2**63 - 1, 2**63, 2**63 + 1, 2**64 - 1], "u8")
    pool = np.append(bits.view(dtype), np.arange(3, 40).astype(dtype))
    for _ in range(60):
        own = random.choice(pool, random.choice([2, 40]))
        keys, queries = (np.sort(random.choice(own, random.choice([0, 7, 8, 30, 300]))) for _ in range(2))
        assert merge_ranks.is_sorted(keys)
        for side in ("left", "right"):
            assert (
                merge_ranks.ranks(keys, queries, side == "right").tolist() == keys.searchsorted(queries, side).tolist()
            )


@pytest.mark.parametrize("last", ["b", "a label that is too long for a view"])
def test_labels_are_matched_however_each_side_holds_them(last):
    asked, known = ["c", None, "a", "", last, "a"], [last, None, "a", "", "a", "d"]
    for left_type, right_type in itertools.product(["str", "category", object], repeat=2):
        left = pd.DataFrame({"time": [9, 9, 9, 9, 9, 3], "by": pd.Series(asked, dtype=left_type)})
        right = pd.DataFrame({"time": range(6), "by": pd.Series(known, dtype=right_type), "row": range(6)})
        assert ww.join_asof(left, right, "time", by="by").row.tolist() == [pd.NA, pd.NA, 4, 3, 0, 2]


def test_keys_that_no_one_dtype_holds():
    left, right = (
        pd.DataFrame({"at": [0.5, 2.0**53]}),
        pd.DataFrame({"at": [0, 2**53 - 1, 2**53 + 1], "row": [0, 1, 2]}),
    )
    assert ww.join_asof(left, right, "at").row.tolist() == [0, 1]
    grouped = left.assign(by=pd.Categorical(["a", "b"])), right.assign(by=["b", None, "a"])
    assert ww.join_asof(*grouped, "at", by="by").row.tolist() == [pd.NA, 0]
    days = pd.DataFrame({"at": np.array(["NaT", "2024-01-02", "9999-01-01"], "M8[s]")})
    ticks = pd.DataFrame({"at": np.array(["NaT", "2024-01-01T00:00:00.000000001"], "M8[ns]"), "row": [0, 1]})
    assert ww.join_asof(days, ticks, "at").row.tolist() == [pd.NA, 1, 1]
    assert ww.join_asof(days[:2], ticks, "at").row.tolist() == [pd.NA, 1]


def test_order_index_and_large_integers_are_kept():
    quotes = pd.DataFrame({"time": [10, 0, 3], "symbol": ["A", "A", "B"], "size": [2**53 + 1, 1, 2]})
    trades = pd.DataFrame({"time": [15, 2, 5], "symbol": ["A", "B", "A"], "size": [7, 8, 9]}, index=[30, 10, 10])
    joined = ww.join_asof(trades, quotes, on="time", by="symbol")
    assert list(joined) == ["time", "symbol", "size", "size_right"]
    assert (joined.index.tolist(), joined.size_right.tolist()) == ([30, 10, 10], [2**53 + 1, pd.NA, 1])
    assert ww.join_asof(trades[:1], quotes, on="time", by="symbol").size_right.dtype == "Int64"
    renamed = quotes.set_axis(["at", "ticker", 7], axis=1)
    joined = ww.join_asof(trades, renamed, left_on="time", right_on="at", left_by=["symbol"], right_by="ticker")
    assert list(joined) == ["time", "symbol", "size", "at", 7]
    alone = ww.join_asof(trades, quotes[["time"]], on="time")
    for answer in (alone, joined):
        answer.iloc[0, 2] = 0
    assert trades["size"].tolist() == [7, 8, 9]


def payload():
    noon = datetime.datetime(2024, 3, 1, 12)
    return pa.table(
        {
            "time": [2, 4, 6],
            "zoned": pa.array([noon, None, noon], pa.timestamp("ns", "Asia/Tokyo")),
            "naive": [noon, noon, None],
            "day": [noon.date()] * 3,
            "span": [datetime.timedelta(1)] * 3,
            "kind": pa.array(["b", "a", "b"]).dictionary_encode(),
            "money": [decimal.Decimal("1.10"), None, decimal.Decimal("2.25")],
            "lists": [[1], [], [2, 3]],
            "record": [{"a": 1}, None, {"a": 3}],
            "text": ["x", None, "é"],
            "flag": [True, False, None],
            "small": pa.array([1, 2, None], pa.uint8()),
            "large": [2**53 + 1, None, 3],
            "ratio": pa.array([0.5, 1, 2], pa.float32()),
        }
    )


TIMES, ROWS = [7, 0, 4, 2, 2], [2, None, 1, 0, 0]


def test_arrow_columns_come_through_unchanged(any_size):
    for right in (payload(), pa.concat_tables([payload()[:1], payload()[1:]])):
        joined = ww.join_asof(pa.table({"time": TIMES}), right, "time")
        assert joined.schema == right.schema
        assert joined.drop(["time"]).to_pylist() == right.drop(["time"]).take(pa.array(ROWS)).to_pylist()


def test_polars_columns_come_through_unchanged(pl, any_size):
    right = pl.from_arrow(payload()).with_columns(level=pl.Series(["x", "y", "x"], dtype=pl.Enum(["y", "x"])))
    joined = ww.join_asof(pl.DataFrame({"time": TIMES}), right, "time")
    assert joined.schema == right.schema
    assert joined.drop("time").equals(right.drop("time").select(pl.all().gather(pl.Series(ROWS))))


@pytest.mark.parametrize("mapper", [None, pd.ArrowDtype])
def test_pandas_columns_come_through_unchanged(any_size, mapper):
    right = payload().to_pandas(types_mapper=mapper)
    right = right.assign(held=pd.array([1, None, 3]), words=pd.Series(["a", "b", "c"], dtype=object))
    right["month"] = pd.period_range("2024-01", periods=3, freq="M")
    joined = ww.join_asof(pd.DataFrame({"time": TIMES}), right, "time").drop(columns="time")
    expected = right.drop(columns="time").reindex([-1 if row is None else row for row in ROWS]).reset_index(drop=True)
    pd.testing.assert_frame_equal(joined, expected)


def test_frames_of_two_libraries(pl):
    right = pa.table({"time": [1, 3], "by": pa.array(["a", "a"]).dictionary_encode(), "large": [2**53 + 1, None]})
    left = pa.table({"time": [2, 0, 3], "by": ["a"] * 3})
    makers = (
        lambda table: table,
        pl.from_arrow,
        lambda table: table.to_pandas(types_mapper=pd.ArrowDtype).iloc[::-1][::-1],
    )
    for make_left in makers:
        for make_right in makers:
            joined = ww.join_asof(make_left(left), make_right(right), "time", by="by")
            assert type(joined) is type(make_left(left))
            assert pa.table(joined).to_pydict() == left.to_pydict() | {"large": [2**53 + 1, None, None]}


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"on": "tim"}, ValueError, "left has no column 'tim'; its columns are 'time', 'name'"),
        ({"on": "time", "by": "a_right"}, ValueError, "right has no column 'a_right'"),
        ({}, ValueError, "pass one column as on"),
        ({"on": "time", "left_on": "time"}, ValueError, "either on, or left_on"),
        ({"on": "time", "left_by": "a"}, ValueError, "left_by has 1 columns, but right_by has 0"),
        ({"on": "time"}, ValueError, "as 'a_right', which is in use; pass another suffix"),
        ({"on": "name", "by": "a"}, TypeError, r"left\['name'\]"),
        ({"left_on": "time", "right_on": "day", "by": "a"}, TypeError, r"left\['time'\] holds numbers"),
        ({"on": "time", "left_by": "name", "right_by": "a"}, TypeError, r"left\['name'\] holds text"),
        ({"on": "time", "by": "a", "tolerance": "1h"}, TypeError, "tolerance must be a number"),
        ({"on": "time", "by": "a", "direction": "back"}, ValueError, "direction must be"),
    ],
)
def test_errors_name_their_cause(options, error, message):
    left = pd.DataFrame({"time": [1], "name": ["x"], "a": [1], "a_right": [1]})
    right = pd.DataFrame({"time": [1], "name": ["x"], "a": [1], "day": np.zeros(1, "M8[s]")})
    with pytest.raises(error, match=message):
        ww.join_asof(left, right, **options)


def test_repeated_names_and_other_objects_raise(pl):
    frame = pd.DataFrame({"time": [1]})
    with pytest.raises(ValueError, match="right has several columns named 'time'"):
        ww.join_asof(frame, pd.concat([frame, frame], axis=1), "time")
    with pytest.raises(TypeError, match=r"left must be a pandas or Polars data frame.*not a dict"):
        ww.join_asof({"time": [1]}, frame, "time")
    with pytest.raises(TypeError, match="right is a Series, whose Arrow stream is not a table"):
        ww.join_asof(frame, pl.Series([1]), "time")


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("2d", 172_800), ("1h30m", 5400), ("10min", 600), (" 1.5 hours", 5400), ("1W 2000ms", 604_802)],
)
def test_a_tolerance_may_be_text(text, seconds):
    tree = ww.SearchTree(np.zeros(1, "M8[s]"))
    assert tree.asof(np.array([seconds, seconds + 1], "M8[s]"), tolerance=text).tolist() == [0, -1]


@pytest.mark.parametrize("text", ["", "5", "1M", "1mo", "-1h", "h", "0.1ns", "1h30"])
def test_text_that_is_no_length_of_time_raises(text):
    with pytest.raises(ValueError, match="tolerance is"):
        ww.SearchTree(np.zeros(1, "M8[s]")).asof(np.zeros(1, "M8[s]"), tolerance=text)


def test_arrow_columns_that_arrow_cannot_take_from(any_size):
    import pyarrow.compute as pc

    view, times = pa.string_view(), pa.array([2, 4, 6])
    tagged = pa.ExtensionArray.from_storage(pa.opaque(view, "tag", "desk"), pa.array(["x", "y", None], view))
    columns = {
        "time": pa.chunked_array([times[:2], times[2:2], times[2:], times[3:]]),
        "words": pa.array([["a"], None, ["b", "c"]], pa.large_list(view)),
        "record": pa.array([{"a": "x"}] * 3, pa.struct({"a": view})),
        "text": pa.array(["x", None, "y"], view),
        "map": pa.array([[("a", "x")], None, []], pa.map_(view, view)),
        "tagged": tagged,
        "tags": pa.FixedSizeListArray.from_arrays(tagged, 1),
        "runs": pc.run_end_encode(times, run_end_type=pa.int64()),
    }
    right = pa.table(columns)
    joined = ww.join_asof(pa.table({"time": TIMES}, metadata={"source": "desk"}), right, "time")
    assert (joined.schema, joined.schema.metadata) == (right.schema, {b"source": b"desk"})
    for name in list(columns)[1:]:
        assert joined[name].to_pylist() == [None if row is None else right[name][row].as_py() for row in ROWS]
    assert ww.take(right["text"], [0, -1], "z").equals(pa.chunked_array([["x", "z"]], view))
    union = pa.UnionArray.from_sparse(pa.array([0, 0, 0], pa.int8()), [columns["text"]])
    with pytest.raises(TypeError, match="cannot take rows from a column of sparse_union"):
        ww.take(union, [0])


def test_nested_integers_stay_exact_on_their_way_into_pandas(pl):
    left = pd.DataFrame({"time": [1]})
    left.attrs["source"] = "desk"
    joined = ww.join_asof(left, pl.DataFrame({"time": [0, 4], "ids": [[2**60 + 1], [None]]}), "time")
    assert (joined.ids.tolist(), joined.attrs) == ([[2**60 + 1]], left.attrs)
    with pytest.raises(TypeError, match=r"right\['thing'\] holds Python objects"):
        ww.join_asof(left, pl.DataFrame({"time": [0], "thing": [object()]}), "time")


def test_a_column_with_no_name_and_times_of_day(pl):
    frame = pl.DataFrame({"": [5, 6], "at": [datetime.time(9), datetime.time(10)]})
    assert ww.join_asof(frame, frame[:1], "at", tolerance="59m")["_right"].to_list() == [5, None]
    assert ww.join_asof(frame[["at"]], frame, "at").columns == ["at", ""]
    assert ww.SearchTree(frame["at"]).find([datetime.time(10)]).tolist() == [1]


def test_tuples_as_labels_and_two_suffixes_raise():
    frame = pd.DataFrame({"time": [1, 2], "month": [(2024, 1), (2024, 2)]})
    with pytest.raises(TypeError, match=r"left\['month'\] holds tuples"):
        ww.join_asof(frame, frame, "time", by="month")
    with pytest.raises(TypeError, match="suffix must be one string"):
        ww.join_asof(frame, frame, "time", suffix=("_x", "_y"))


def test_the_answer_has_its_own_index():
    left = pd.DataFrame({"time": [2, 1]}, index=pd.Index([5, 3], name="trade"))
    joined = ww.join_asof(left, pd.DataFrame({"time": [1], "bid": [9]}), on="time")
    joined.index.name = "other"
    assert (left.index.name, joined.index.tolist()) == ("trade", [5, 3])


PATTERNS = ["*", "^.*$", "^no such column$"]


@pytest.mark.parametrize("name", PATTERNS)
@pytest.mark.parametrize("role", ["time", "group", "bid", "both"])
def test_no_name_is_read_as_a_pattern(pl, name, role, any_size):
    def renamed(columns):
        return {name if key == role else key: column for key, column in columns.items()}

    left = {"time": [9, 9, 0], "group": ["a", "b", "a"], "both": [1, 2, 3]}
    right = {"time": [1, 2], "group": ["b", "a"], "bid": ["x", "y"], "both": [4, 5]}
    expected = renamed(left | {"bid": ["y", "x", None]}) | {f"{name if role == 'both' else 'both'}_right": [5, 4, None]}
    on, by = renamed({"time": 0, "group": 0})
    for make_left, make_right in itertools.product([pl.DataFrame, pa.table], repeat=2):
        joined = ww.join_asof(make_left(renamed(left)), make_right(renamed(right)), on, by=by)
        assert list(pa.table(joined).to_pydict().items()) == list(expected.items())


@pytest.mark.parametrize("name", PATTERNS)
def test_no_name_is_read_as_a_pattern_in_other_calls(pl, name):
    frame = pl.DataFrame({name: pl.Series(["b", None, "a"] * 900, dtype=pl.Enum(["a", "b"])), "x": range(2700)})
    assert ww.take(frame, [2, -1], {name: "b"}).to_dict(as_series=False) == {name: ["a", "b"], "x": [2, None]}
    assert ww.take(frame, ww.Ragged([2], [0, 1])).to_pylist() == [[{name: "a", "x": 2}]]
    assert ww.take(frame[name], [2]).name == name
    assert ww.SearchTree(frame["x"], by=frame).find(frame["x"], by=frame)[:3].tolist() == [0, -1, 2]
    assert ww.Trie(frame[name]).find(frame[name])[:3].tolist() == [0, -1, 2]


def test_a_suffix_may_complete_a_pattern(pl):
    frame = pl.DataFrame({"time": [1], "^a": [2]})
    assert ww.join_asof(frame, frame, "time", suffix="$").to_dicts() == [{"time": 1, "^a": 2, "^a$": 2}]


def test_names_that_are_not_strings():
    joined = ww.join_asof(pa.table({"time": [1], "7": [2]}), pd.DataFrame({"time": [1], 7: [3], 8: [4]}), "time")
    assert joined.to_pylist() == [{"time": 1, "7": 2, "7_right": 3, "8": 4}]
    levels = pd.DataFrame({("time", ""): [1], ("bid", "max"): [2]})
    joined = ww.join_asof(levels, levels, [("time", "")])
    assert (joined.columns.nlevels, list(joined["bid"])) == (2, ["max", "max_right"])


def zoned(zone, hour=0, fold=0):
    return datetime.datetime(2020, 10, 25, hour, tzinfo=ZoneInfo(zone), fold=fold)


def join_objects(make_left, items):
    right = pd.DataFrame({"time": range(len(items)), "thing": pd.Series(items, dtype=object)})
    return pa.table(ww.join_asof(make_left({"time": range(len(items))}), right, "time"))["thing"].to_pylist()


@pytest.mark.parametrize(
    "items",
    [
        [pd.Timestamp(1), None, datetime.datetime(2020, 1, 1, 5)],
        [pd.Timestamp(1, tz="Asia/Tokyo"), zoned("Asia/Tokyo")],
        [datetime.timedelta(1), pd.Timedelta(1)],
        [[{"at": pd.Timestamp(1), "size": 2**60 + 1}], []],
        [datetime.datetime(9999, 1, 1, 5), None],
        [decimal.Decimal("1.5"), 2],
        [0.5, 1],
        ["a", None],
    ],
    ids=repr,
)
def test_python_objects_come_through_whole(pl, items):
    assert join_objects(pa.table, items) == join_objects(pl.DataFrame, items) == items


def test_missing_objects_and_the_hour_that_repeats():
    assert join_objects(pa.table, ["a", np.nan, pd.NA, pd.NaT]) == ["a", None, None, None]
    assert join_objects(pa.table, [{"a": 1}, {"b": 2}]) == [{"a": 1, "b": None}, {"a": None, "b": 2}]
    twice = [zoned("Europe/Paris", 2, fold) for fold in (0, 1)]
    assert [time.timestamp() for time in join_objects(pa.table, twice)] == [time.timestamp() for time in twice]


@pytest.mark.parametrize(
    "items",
    [
        [datetime.date(2020, 1, 1), datetime.datetime(2020, 1, 1, 5)],
        [datetime.datetime(2020, 1, 1), zoned("Asia/Tokyo")],
        [zoned("Asia/Tokyo"), datetime.datetime(2020, 1, 1)],
        [zoned("Europe/Paris"), zoned("Europe/Berlin")],
        [datetime.time(1, tzinfo=datetime.UTC)],
        [pd.Timestamp(1), datetime.datetime(9999, 1, 1)],
        [[datetime.date(2020, 1, 1)], [datetime.datetime(2020, 1, 1, 5)]],
        [{"at": datetime.datetime(2020, 1, 1)}, {"at": 5}],
        ["a", b"b"],
        [2.5, True],
        [2**70],
        [object()],
    ],
    ids=lambda items: type(items[0]).__name__,
)
def test_python_objects_that_would_change_raise(pl, items):
    for make_left in (pa.table, pl.DataFrame):
        with pytest.raises(TypeError, match=r"right\['thing'\] holds Python objects"):
            join_objects(make_left, items)
    for column in (pd.Series(items, dtype=object), pl.Series(items, dtype=pl.Object)):
        with pytest.raises(TypeError, match="values holds Python objects"):
            ww.take(column, ww.Ragged(range(len(items)), [0, len(items)]))


def test_categories_that_are_python_objects():
    def categorical(items):
        return pd.Series(pd.Categorical(pd.Index(items, dtype=object)))

    ticks = categorical([pd.Timestamp(1), pd.Timestamp(2)])
    assert ww.SearchTree(ticks).keys.view("i8").tolist() == [1, 2]
    joined = ww.join_asof(pa.table({"time": [0]}), pd.DataFrame({"time": [0, 1], "at": ticks}), "time")
    assert joined["at"].to_pylist() == [pd.Timestamp(1)]
    with pytest.raises(TypeError, match="keys holds Python objects"):
        ww.SearchTree(categorical([datetime.date(2020, 1, 1), datetime.datetime(2020, 1, 1, 5)]))
    for mixed in (categorical(["a", b"b"]), pd.array(["a", b"b"], dtype=object)):
        with pytest.raises(TypeError, match="keys"):
            ww.Trie(mixed)


def test_types_that_the_left_library_lacks(pl):
    right = pa.table({"time": [0], "at": pa.array([1], pa.time64("ns"))})
    assert pa.array(ww.join_asof(pd.DataFrame({"time": [0]}), right, "time")["at"]).cast("i8").to_pylist() == [1]
    right = pa.table({"time": [0], "at": pa.array([1], pa.timestamp("s", "+05:30"))})
    with pytest.raises(TypeError, match=r"right\['at'\] holds timestamp.*Polars cannot"):
        ww.join_asof(pl.DataFrame({"time": [0]}), right, "time")


@pytest.mark.parametrize("nest", [lambda lists: lists, lambda lists: pa.StructArray.from_arrays([lists], ["a"])])
def test_an_answer_too_large_for_its_offsets_comes_in_chunks(nest, any_size, monkeypatch):
    monkeypatch.setattr(chunks, "MAX_OFFSET", 4)
    right = pa.table({"time": [1, 2], "items": nest(pa.array([[1, 2, 3], [4]]))})
    joined = ww.join_asof(pa.table({"time": [1, 1, 2, 0] * 20}), right, "time")["items"]
    assert (joined.type, joined.to_pylist()) == (
        right["items"].type,
        ww.take(right["items"].to_pylist(), [0, 0, 1, -1] * 20),
    )
    assert max(len(chunk) - chunk.null_count for chunk in joined.chunks) <= 2


def test_chunks_too_long_for_one_list_array():
    """Nulls take no memory, so the offsets really do run out."""
    nothing = pa.Array.from_buffers(pa.null(), 2**30 + 1, [None])
    chunk = pa.ListArray.from_arrays([0, 2**30, 2**30 + 1], nothing)
    right = pa.table({"time": range(4), "items": pa.chunked_array([chunk, chunk])})
    joined = ww.join_asof(pa.table({"time": [3, -1, 1]}), right, "time")
    assert (joined.schema, joined["items"].to_pylist()) == (right.schema, [[None], None, [None]])


@pytest.mark.skipif(not os.environ.get("WARPWOOD_LARGE"), reason="needs 8 GB of memory; set WARPWOOD_LARGE=1")
@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("kind", ["string", "string_view"])
def test_over_two_gigabytes_of_strings(threads, kind, many_threads):
    ww.set_threads(threads)
    left = pa.table({"time": np.arange(70_000) % 2})
    right = pa.table({"time": [0, 1], "text": pa.array(["a" * 2**15, "b" * 2**15], kind)})
    joined = ww.join_asof(left, right, "time")
    assert (joined.schema, joined["text"][-1]) == (right.schema, right["text"][1])
    assert ww.join_asof(left[:2], joined, "time").equals(right)
    del joined
    assert ww.take(right["text"].chunk(0), left["time"])[-1].as_py() == "b" * 2**15


def test_chunks_that_share_a_dictionary_do_not_each_copy_it():
    """In a process of its own, since Arrow cannot forget its peak of memory."""
    program = """
import numpy as np, pandas as pd, pyarrow as pa, warpwood as ww
def batches(first):
    names = pa.array(np.arange(first, first + 50_000)).cast("string").dictionary_encode()
    return pa.table({"time": np.arange(50_000), "name": names}).to_batches(100)
shared, two = pa.Table.from_batches(batches(0)), pa.Table.from_batches(sum(zip(batches(0), batches(9)), ()))
for table in (shared, two):
    assert ww.join_asof(table, table, "time", by="name").equals(table)
    assert ww.join_asof(pd.DataFrame({"time": [3]}), table, "time").name[0] == ("3" if table is shared else "12")
    assert ww.take(table["name"], [1, -1], "none").to_pylist() == ["1", "none"]
    assert ww.Trie(table["name"]).find("7") == 7
print(pa.default_memory_pool().max_memory())
"""
    assert int(subprocess.check_output([sys.executable, "-c", program])) < 40e6


@pytest.mark.parametrize("kind", ["string", "string_view"])
def test_dictionaries_with_nulls_or_too_many_categories_for_their_codes(kind, any_size):
    names = [[None, *map(str, range(first, first + 100))] for first in (0, 90)]
    column = pa.chunked_array(
        [pa.DictionaryArray.from_arrays(pa.array(range(101), "i1"), pa.array(some, kind)) for some in names]
    )
    right = pa.table({"time": range(202), "name": column})
    assert ww.join_asof(right.select(["time"]), right, "time")["name"].to_pylist() == names[0] + names[1]
    assert ww.SearchTree([0] * 202, by=column).count(0, 1, by="95") == 2
