"""Joins on Dask against those of one machine, with no cluster. test_dask.py has the tests that need one."""

import datetime
import decimal
import itertools
from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import warpwood as ww

dask, dd, wd = map(pytest.importorskip, ("dask", "dask.dataframe", "warpwood.dask"))
Callback = pytest.importorskip("dask.callbacks").Callback
plan = pytest.importorskip("warpwood.dask.by_time.plan")

FUNCTIONS = ("count", "sum", "mean", "min", "max", "var", "first", "last")


@pytest.fixture(autouse=True)
def no_cluster():
    with dask.config.set({"scheduler": "sync", "dataframe.convert-string": False, "dataframe.shuffle.method": "tasks"}):
        yield


def cut(partitions, **columns):
    return dd.from_pandas(pd.DataFrame(columns), npartitions=partitions, sort=False)


def cut_at(frame, cuts):
    bounds = [0, *cuts, len(frame)]
    return dd.from_map(lambda start, stop: frame.iloc[start:stop], bounds[:-1], bounds[1:], meta=frame.iloc[:0])


def assert_same(joined, expected):
    """The left frame's index must be in order."""
    found = joined.compute().sort_index(kind="stable")
    pd.testing.assert_frame_equal(found, expected, check_index_type=False)
    assert joined.dtypes.equals(expected.dtypes)


def task_names(joined):
    return Counter(map(dask.utils.key_split, joined.__dask_graph__()))


def is_shuffled(joined):
    return any("shuffle" in name for name in task_names(joined))


def test_no_groups():
    joined = wd.join_asof(cut(2, t=[2, 6]), cut(2, t=[1, 5], v=[10, 50]), on="t")
    assert joined.compute().sort_values("t").v.tolist() == [10, 50]


QUOTES = {"t": [0, 1, 2, 3, 4, 5], "s": list("baaaaa"), "v": [7, 1, 2, 3, 4, 5]}


def test_a_match_several_partitions_back():
    joined = wd.join_asof(cut(2, t=[9, 3], s=list("ba")), cut(6, **QUOTES), on="t", by="s")
    assert joined.compute().sort_values("t").v.tolist() == [3, 7]


def test_a_window_over_several_partitions():
    joined = wd.join_window(cut(2, t=[4, 5]), cut(6, **QUOTES), on="t", window=4, agg={"n": ("v", "sum")})
    assert joined.compute().sort_values("t").n.tolist() == [10, 14]


def test_points_in_intervals_in_memory():
    joined = wd.join_overlap(cut(2, t=[1, 8]), pd.DataFrame({"a": [0], "b": [5]}), left_on="t", right_on=("a", "b"))
    assert joined.compute().t.tolist() == [1]


def random_side(random, times):
    """With ties across partitions, empty partitions, nulls, a busy group and rare ones, in one of five orders."""
    size = random.choice([0, 3, 40, 120], p=[0.03, 0.07, 0.4, 0.5])
    t = np.sort(random.integers(0, times, size)).astype(float)
    t = [t, t, t[::-1], random.permutation(t), t + random.integers(0, 4, size)][random.integers(5)].copy()
    t[random.random(size) < 0.05] = random.choice([np.nan, np.nan, np.inf, -np.inf])
    end = np.where(random.random(size) < 0.03, np.nan, t + random.integers(0, random.choice([3, 20]), size))
    groups = random.choice(np.array(["a", "b", "c", "d", None]), size, p=[0.7, 0.15, 0.05, 0.05, 0.05])
    frame = pd.DataFrame({"t": t, "end": end, "s": pd.array(groups, "string"), "v": np.arange(size)})
    return frame, cut_at(frame, np.sort(random.integers(0, size + 1, random.choice([0, 2, 6, 11]))))


def random_options(random, name):
    def one_of(*choices):
        return choices[random.integers(len(choices))]

    closed = one_of("left", "right", "both", "neither")
    if name == "join_asof":
        rules = {"direction": one_of("backward", "forward", "nearest"), "tolerance": one_of(None, None, 0, 2, 15)}
        return rules | {"on": "t", "allow_exact_matches": one_of(True, False), "coalesce": one_of(True, False)}
    if name == "join_window":
        agg = {function: ("v", function) for function in FUNCTIONS} | {"own": ("v", "sum", one_of(None, (1, 3)))}
        window = one_of(0, 3, 25, (-2, 2), (-9, -4), (None, 0), (5, None))
        return {"on": "t", "window": window, "agg": agg, "closed": closed}
    how = one_of("inner", "left", "semi", "anti")
    return {"left_on": one_of("t", ("t", "end")), "right_on": ("t", "end"), "how": how, "closed": closed}


def check_random_join(name, seed, monkeypatch):
    random = np.random.default_rng(seed)
    monkeypatch.setattr(plan, "FEW_ROWS", random.choice([0, 1000]))  # with 0, even so few rows go into buckets
    monkeypatch.setattr(plan, "FEW", random.choice([1, 3]))
    times = random.choice([2, 12, 100])
    (left, lazy_left), (right, lazy_right) = random_side(random, times), random_side(random, times)
    options = random_options(random, name) | {"by": "s" if random.random() < 0.7 else None}
    assert_same(getattr(wd, name)(lazy_left, lazy_right, **options), getattr(ww, name)(left, right, **options))


@pytest.mark.parametrize(("name", "seeds"), [("join_asof", 36), ("join_window", 12), ("join_overlap", 16)])
def test_the_rows_of_one_machine(name, seeds, monkeypatch):
    for seed in range(seeds):
        check_random_join(name, seed, monkeypatch)


def arrow(values, kind):
    return pd.arrays.ArrowExtensionArray(pa.array(values, kind))


STEPS = np.arange(24)
TENTHS = [decimal.Decimal(int(step)) / 10 for step in STEPS]
DAYS = [datetime.date(2024, 1, 1 + step) for step in STEPS]


@pytest.mark.parametrize(
    ("left_keys", "right_keys", "length"),
    [
        (2**62 + STEPS * 700, (2**62 + STEPS * 500).astype("u8"), 1000),
        (STEPS.astype("f4") / 10, STEPS / 10, 0.1),
        ((STEPS + 10**9).astype("M8[s]"), ((STEPS + 10**9) * 10**9 + STEPS % 3 - 1).astype("M8[ns]"), "1s"),
        (arrow(TENTHS, pa.decimal128(9, 1)), arrow(TENTHS, pa.decimal128(9, 4)), 0.3),
        (DAYS, DAYS, "2d"),
    ],
    ids=["large integers", "floats", "units", "decimals", "objects"],
)
def test_keys_that_floats_round(left_keys, right_keys, length):
    left, right = pd.DataFrame({"t": left_keys}), pd.DataFrame({"t": right_keys, "v": STEPS})
    lazy = cut_at(left, [5, 6, 12]), cut_at(right, range(1, 24, 3))
    rules = {"direction": "nearest", "tolerance": length, "allow_exact_matches": False}
    assert_same(wd.join_asof(*lazy, "t", **rules), ww.join_asof(left, right, "t", **rules))
    rules = {"window": length, "agg": {"n": ("v", "sum")}, "closed": "both"}
    assert_same(wd.join_window(*lazy, "t", **rules), ww.join_window(left, right, "t", **rules))


@pytest.mark.parametrize(
    ("left_labels", "right_labels"),
    [
        (STEPS.astype("f4"), pd.Categorical(STEPS)),
        (pd.array(STEPS.astype(str), "string[pyarrow]"), pd.Series([None, *STEPS[1:].astype(str)], dtype=object)),
        (arrow(TENTHS, pa.decimal128(9, 1)), arrow(TENTHS, pa.decimal128(9, 4))),
        (STEPS, arrow(TENTHS, pa.decimal128(9, 1))),
        (STEPS.astype("M8[s]"), STEPS.astype("M8[s]").astype("M8[ns]")),
        tuple(arrow([bytes([step]) * 16 for step in STEPS], kind) for kind in (pa.uuid(), pa.binary())),
    ],
    ids=["numbers", "text", "decimals", "integers and decimals", "units", "uuids"],
)
def test_too_many_groups_to_carry_are_dealt_into_buckets(left_labels, right_labels, monkeypatch):
    monkeypatch.setattr(plan, "FEW_ROWS", 0)
    left, right = pd.DataFrame({"t": 30, "id": left_labels}), pd.DataFrame({"t": STEPS, "id": right_labels, "v": STEPS})
    joined = wd.join_asof(cut_at(left, [9]), cut_at(right, range(4, 24, 4)), "t", by="id")
    assert is_shuffled(joined)
    assert_same(joined, ww.join_asof(left, right, "t", by="id"))


@pytest.fixture
def largest_task(monkeypatch):
    """Returns a function that computes a join, and gives the most rows that one of its tasks joined."""
    join_rows, sizes = plan._join_rows, []

    def counting(join, *parts):
        sizes.append(sum(len(part.frame) for part in parts))
        return join_rows(join, *parts)

    def measure(joined):
        sizes.clear()
        joined.compute()
        return max(sizes)

    monkeypatch.setattr(plan, "_join_rows", counting)
    return measure


@pytest.mark.parametrize("order", ["sorted", "shuffled", "one time", "mostly one time"])
def test_a_task_holds_a_few_partitions_of_one_large_group(order, largest_task):
    steps = np.arange(1200)
    shuffled = np.random.default_rng(0).permutation(steps)
    t = {"sorted": steps, "shuffled": shuffled, "one time": steps * 0, "mostly one time": shuffled.clip(1000)}[order]
    lazy = cut_at(pd.DataFrame({"t": t, "end": t + 2, "s": 0, "v": steps}), range(100, 1200, 100))
    joins = [wd.join_asof(lazy, lazy, "t", by="s", direction="nearest")]
    if "one time" not in order:
        joins += [wd.join_window(lazy, lazy, "t", by="s", window=20, agg={"n": ("v", "sum")})]
        joins += [wd.join_overlap(lazy, lazy, ("t", "end")), wd.join_asof(cut(1, t=t[::12]), lazy, "t")]
    for joined in joins:
        assert is_shuffled(joined) == (order in ("shuffled", "mostly one time"))
        assert largest_task(joined) <= 450


@pytest.mark.parametrize("direction", ["backward", "forward", "nearest"])
def test_no_right_partition_waits_long_for_its_join(direction):
    """Under a reduction, Dask is most apt to read the partitions out of order."""
    lazy, held = cut_at(pd.DataFrame({"t": range(200), "v": 1}), range(5, 200, 5)), []

    def count(key, result, graph, state, worker):
        held.append(Counter(map(dask.utils.key_split, state["cache"]))["right"])

    with Callback(posttask=count):
        assert wd.join_asof(lazy, lazy, "t", direction=direction).v_right.sum().compute() == 200
    assert 1 <= max(held) <= 4


def test_parquet_files_are_surveyed_by_their_keys_and_not_shuffled(tmp_path, monkeypatch):
    frame = pd.DataFrame({"t": np.arange(60) // 7, "s": np.arange(60) % 4, "v": range(60), "w": 0.5, "x": 1})
    cut_at(frame, range(10, 60, 10)).to_parquet(tmp_path)
    survey, read = pytest.importorskip("warpwood.dask.by_time.survey"), set()
    summarize = survey._summarize
    monkeypatch.setattr(survey, "_summarize", lambda part, *more: (read.update(part), summarize(part, *more))[1])
    files = dd.read_parquet(tmp_path)
    joined = wd.join_asof(files, files, "t", by="s")
    assert read == {"t", "s"} or dask.config.get("optimization.tune", None) is None  # an older Dask merges the files
    assert not is_shuffled(joined)
    assert_same(joined, ww.join_asof(frame, frame, "t", by="s"))
    assert len(joined) == 60
    for made in (files.sort_values("v"), files.repartition(partition_size="1kB"), files.persist(), joined[list(frame)]):
        assert_same(wd.join_asof(files, made, "t", by="s"), ww.join_asof(frame, frame, "t", by="s"))


def test_categories_that_dask_does_not_know():
    right = pd.DataFrame({"t": range(10, 22), "s": np.arange(12) // 2, "kind": np.arange(12) // 3})
    lazy = cut_at(right, [4, 8]).astype({"s": "category", "kind": "category"})
    joined = wd.join_asof(cut(3, t=[0, 30, 30], s=[0, 0, 5]), lazy, "t", by="s").compute().sort_index()
    assert joined.kind.astype(object).fillna(-1).tolist() == [-1, 0, 3]


@pytest.mark.parametrize("library", [pd.DataFrame, pa.table, pl.LazyFrame])
def test_a_right_frame_in_memory(library):
    left, columns = pd.DataFrame({"t": [9, 3, 4], "s": list("baa")}), QUOTES | {"end": [9, 4, 4, 5, 6, 7]}
    lazy = dd.from_map(lambda rows: left.iloc[rows], [[0], [], [1, 2]], meta=left.iloc[:0])
    for name, options in [
        ("join_asof", {"on": "t"}),
        ("join_window", {"on": "t", "window": 2, "agg": {"n": ("v", "sum")}}),
        ("join_overlap", {"left_on": "t", "right_on": ("t", "end"), "how": "left"}),
    ]:
        right = library(columns)
        joined, expected = (
            getattr(wd, name)(lazy, right, by="s", **options),
            getattr(ww, name)(left, right, by="s", **options),
        )
        if library is pd.DataFrame:
            right.loc[:, "v"] = -1
        assert task_names(joined)["shared"] == 1
        assert len(joined) == len(expected)
        assert_same(joined, expected)


def test_keys_that_change_after_the_call_are_an_error():
    turns = itertools.count()
    drifting = dd.from_map(lambda _: pd.DataFrame({"t": [next(turns)]}), [0, 1], meta={"t": "i8"})
    with pytest.raises(RuntimeError, match=r"partition \d of left has other keys"):
        wd.join_asof(drifting, cut(2, **QUOTES), "t").compute()


def test_bad_input_raises_at_once():
    lazy, agg = cut(2, **QUOTES), {"n": ("v", "sum")}
    for call, error, message in [
        (lambda: wd.join_asof(pd.DataFrame(QUOTES), lazy, "t"), TypeError, "left must be a Dask data frame"),
        (lambda: wd.join_asof(lazy, [1], "t"), TypeError, "right must be"),
        (lambda: wd.join_asof(lazy, lazy, "at"), ValueError, "left has no column 'at'"),
        (lambda: wd.join_asof(lazy, lazy, "t", direction="up"), ValueError, "direction must be"),
        (lambda: wd.join_asof(lazy, lazy, "t", tolerance="1s"), TypeError, "tolerance must be a number"),
        (lambda: wd.join_asof(lazy, cut(2, t=DAYS), "t"), TypeError, r"left\['t'\] holds numbers"),
        (lambda: wd.join_window(lazy, lazy, "t", window=(1, 0), agg=agg), ValueError, "ends before it starts"),
        (lambda: wd.join_window(lazy, lazy[["t"]], "t", window=1, agg=agg), ValueError, "right has no column 'v'"),
        (lambda: wd.join_overlap(lazy, lazy, ("t", "v"), how="outer"), ValueError, "how must be"),
        (lambda: wd.join_overlap(lazy, lazy, ("v", "t")), ValueError, r"right\['v'\]\[0\] lies above"),
    ]:
        with pytest.raises(error, match=message):
            call()
