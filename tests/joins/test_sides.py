"""What all three joins take: lazy frames and streams, UUIDs, decimals, and labels that are long and many."""

import itertools
import uuid
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

import warpwood as ww
from tests.places import everywhere
from warpwood.arrays import limits
from warpwood.core.labels import columns, labels
from warpwood.core.labels.cpu import table
from warpwood.joins import frames


def matched_rows(left, right, **options):
    """The last row of `right` up to each time of `left`, which all three joins must agree on."""
    rows = pa.table(ww.join_asof(left, right, "t", **options))["row"].to_pylist()
    last = ww.join_window(left, right, "t", window=(None, 0), agg={"row": ("row", "last")}, **options)
    assert pa.table(last)["row"].to_pylist() == rows
    within = ww.join_overlap(left, right, left_on="t", right_on=("t", "until"), how="left", **options)
    assert set(rows) <= set(pa.table(within)["row"].to_pylist())
    return rows


def sides(left_labels, right_labels):
    size = len(right_labels)
    right = {"t": np.zeros(size), "until": np.ones(size), "id": right_labels, "row": np.arange(size)}
    return {"t": np.zeros(len(left_labels)), "id": left_labels}, right


class Stream:
    """As a DuckDB relation, it has only Arrow's protocol."""

    def __init__(self, given):
        self._reader = given.to_reader(1)

    def __arrow_c_stream__(self, requested_schema=None):
        return self._reader.__arrow_c_stream__(requested_schema)


def test_lazy_frames_and_streams_are_collected(pl):
    left, right = pa.table({"t": [6, 4]}), pa.table({"t": [5], "until": [9], "v": [50]})
    makers = {Stream: pa.Table, pa.Table.to_reader: pa.Table, lambda own: own.to_batches()[0]: pa.Table}
    makers[lambda own: pl.from_arrow(own).lazy()] = pl.DataFrame
    for (make_left, kind), make_right in itertools.product(makers.items(), makers):
        for join, options in (
            (ww.join_asof, {"on": "t"}),
            (ww.join_window, {"on": "t", "window": 5, "agg": {"v": ("v", "max")}}),
            (ww.join_overlap, {"left_on": "t", "right_on": ("t", "until"), "how": "left"}),
        ):
            joined = join(make_left(left), make_right(right), **options)
            assert (type(joined), pa.table(joined)["v"].to_pylist()) == (kind, [50, None])
    once = Stream(left)
    assert ww.join_window(once, once, "t", window=5, agg={"n": ("t", "count")})["n"].to_pylist() == [2, 1]


def test_duckdb_relations():
    duckdb = pytest.importorskip("duckdb")
    right = duckdb.sql("select 1.5 as t, '00000000-0000-0000-0000-000000000001'::uuid as id, 7::hugeint as v")
    joined = ww.join_window(right, right, "t", by="id", window=1, agg={"sum": ("v", "sum")})
    assert joined["sum"].to_pylist() == [7]
    assert ww.join_asof(duckdb.sql("select 2 as t"), right, "t")["v"].to_pylist() == [7]
    with pytest.raises(TypeError, match=r"pass the result of its sql\(\)"):
        ww.join_asof(duckdb.execute("select 2 as t"), right, "t")


def test_any_column_can_be_measured_and_counted(pd, pl, monkeypatch):
    import pyarrow.compute as pc

    from tests.test_joins import payload

    monkeypatch.setattr(frames, "FEW_ROWS", 0)
    given, view = payload(), pa.string_view()
    odd = {"views": pa.array([["a"], None, []], pa.list_(view)), "runs": pc.run_end_encode(pa.array([1, None, 1]))}
    in_pandas = given.to_pandas().assign(sparse=pd.arrays.SparseArray([1, None, 2]), real=pd.array([0.5, None, 1]))
    in_polars = pl.from_arrow(given).with_columns(thing=pl.Series([object(), None, 1], dtype=pl.Object))
    for frame in (pa.table(dict(zip(given.column_names, given.columns, strict=True)) | odd), in_pandas, in_polars):
        names = frames.column_names(frame)
        assert len(ww.join_overlap(frame, frame, ("time", "time"), closed="both")) == 3
        joined = ww.join_window(frame, frame, "time", window=9, agg={f"{name}s": (name, "count") for name in names})
        counts = [int(np.asarray(joined[f"{name}s"])[-1]) for name in names]
        assert counts == [3, 2, 2, 3, 3, 3, 2, 3, 2, 2, 2, 2, 2, 3] + [2] * (len(names) - 14)


def test_only_the_rows_that_match_need_room(monkeypatch):
    monkeypatch.setattr(limits, "_free_on_host", lambda: 1 << 20)
    left, right = pa.table({"t": np.arange(10_000)}), pa.table({"t": [0], "text": ["x" * (1 << 20)]})
    with pytest.raises(MemoryError, match=r"the 10,000 rows of the answer would take 10\.5 GB"):
        ww.join_asof(left, right, "t")
    assert ww.join_asof(left, right, "t", tolerance=1)["text"].null_count == 9998


def test_the_time_that_matched_can_be_kept(pd):
    left, right = pd.DataFrame({"t": [6, 4], "g": 1}), pd.DataFrame({"t": [5], "g": 1})
    joined = ww.join_asof(left, right, "t", by="g", coalesce=False)
    assert (list(joined), joined.t_right.tolist()) == (["t", "g", "t_right"], [5, pd.NA])


def test_uuids_in_any_form(pd, pl):
    ids = [uuid.UUID(int=1), None, uuid.UUID(int=2**127), uuid.UUID(int=0)]

    def forms(own, columns):
        raw = [one and one.bytes for one in own]
        fixed = pa.array(raw, pa.binary(16))
        for column in (pa.array(raw, pa.uuid()), fixed, fixed.dictionary_encode(), raw):
            yield pa.table(columns | {"id": column})
        yield pa.table(columns | {"id": pa.array(raw, pa.uuid())}).to_pandas(types_mapper=pd.ArrowDtype)
        yield pl.from_arrow(pa.table(columns | {"id": pa.array(raw, pa.uuid())}))
        yield pd.DataFrame(columns | {"id": own})
        yield pd.DataFrame(columns | {"id": pd.Categorical(own)})
        yield pl.DataFrame(columns | {"id": pl.Series(own, dtype=pl.Object)})

    left, right = sides(ids[::-1], ids[:3])
    for other in forms(ids[:3], right):
        assert matched_rows(next(forms(ids[::-1], left)), other, by="id") == [None, 2, None, 0]
    for own in forms(ids[::-1], left):
        joined = ww.join_asof(own, next(forms(ids[:3], right)), "t", by="id")
        assert pa.array(joined["row"]).to_pylist() == [None, 2, None, 0]
    assert ww.SearchTree([1] * 4, by=ids).find(1, by=ids[2]) == 2
    with pytest.raises(TypeError, match=r"by\[1\] is 'a', but those before are UUIDs"):
        ww.SearchTree([1, 1], by=[ids[0], "a"])


@pytest.mark.parametrize(
    ("left", "right", "message"),
    [
        ([uuid.UUID(int=1)], ["a"], r"left\['id'\] holds bytes or UUIDs, but right\['id'\] holds text"),
        (["a"], [uuid.UUID(int=1)] * 2, r"left\['id'\] holds text, but right\['id'\] holds bytes or UUIDs"),
        ([1], ["a"], r"left\['id'\] holds numbers, but right\['id'\] holds text"),
        ([Decimal(1)], ["a"], r"right\['id'\] cannot be compared with decimals"),
    ],
)
@pytest.mark.parametrize("dtype", [None, "category"])
def test_labels_that_cannot_be_compared_are_named(left, right, message, dtype, pd):
    with pytest.raises(TypeError, match=message):
        ww.join_asof(
            *(pd.DataFrame({"t": 0, "id": pd.Series(ids, dtype=dtype)}) for ids in (left, right)), "t", by="id"
        )


def test_labels_that_arrow_cannot_read_are_named(pl):
    frame = pl.DataFrame({"t": [0], "id": pl.Series([1], dtype=pl.Int128)})
    with pytest.raises(TypeError, match=r"left\['id'\] is a kind of column that Arrow cannot read"):
        ww.join_asof(frame, frame, "t", by="id")


@pytest.mark.parametrize("size", [1, 3])
def test_labels_that_are_all_null_may_have_any_type(size):
    nulls, numbers = pa.nulls(size, pa.string()), pa.array([1, 2])
    for left, right in ((nulls, numbers), (numbers, nulls)):
        left, right = (pa.table({"t": [0] * len(ids), "id": ids}) for ids in (left, right))
        assert ww.join_asof(left, right, "t", by="id", coalesce=False)["t_right"].null_count == len(left)


def test_decimal_intervals_whose_ends_are_all_nan_are_open(pd):
    bands = pd.DataFrame({"low": [Decimal("1.5"), Decimal(3)], "high": np.nan})
    joined = ww.join_overlap(pd.DataFrame({"price": [Decimal(2)]}), bands, left_on="price", right_on=("low", "high"))
    assert joined.low.tolist() == [Decimal("1.5")]


@pytest.mark.parametrize("kind", ["decimal32", "decimal64", "decimal128", "decimal256"])
def test_decimals_as_labels_and_keys(kind, pd, pl):
    if not hasattr(pa, kind):
        pytest.skip("this Arrow is too old")
    asked = pa.array([9, *map(Decimal, ("1.1", "-2", "1.2")), None], getattr(pa, kind)(5, 1))[1:]
    known = [Decimal("-2.000"), None, Decimal("1.100"), Decimal("1.201")]
    left, right = sides(asked, known)
    for make in (pa.table, pd.DataFrame, pl.DataFrame, lambda own: pd.DataFrame(own).astype({"id": "category"})):
        assert matched_rows(pa.table(left), make(right), by="id") == [2, 0, None, None]
        keys = make(right | {"t": known, "until": [None] * 4})
        assert matched_rows(pa.table({"t": asked}), keys) == [2, 0, 2, None]
    assert matched_rows(pa.table(left), pa.table(sides([], [-2, 1])[1]), by="id") == [None, 0, None, None]


def test_lengths_beside_decimals_count_as_they_print(pl):
    cents = pl.DataFrame({"p": [Decimal("1.10"), Decimal("1.20"), Decimal("1.50")]})
    for length, counts in ((0.1, [1, 1, 1]), (Decimal("0.101"), [1, 2, 1]), (1, [1, 2, 3])):
        assert ww.join_window(cents, cents, "p", window=length, agg={"n": ("p", "count")})["n"].to_list() == counts
    for tolerance, nulls in ((0.3, 0), (Decimal("0.299"), 1), (0, 1), (np.inf, 0), (10**18, 0)):
        joined = ww.join_asof(cents, cents.head(2), "p", tolerance=tolerance, coalesce=False)
        assert (joined["p_right"].null_count(), joined["p_right"].dtype) == (nulls, cents["p"].dtype)
    with pytest.raises(ValueError, match="cannot be negative"):
        ww.join_asof(cents, cents, "p", tolerance=-0.001)


def test_decimals_that_cannot_serve_raise():
    cents = pa.table({"t": [Decimal("0.01")]})
    for other, error, message in (
        ([Decimal(1), Decimal(2**63)], OverflowError, r"right\['t'\]\[1\] does not fit in 64 bits"),
        ([1, 2**62], OverflowError, r"right\['t'\]\[1\] does not fit in 64 bits with 2 decimal places"),
        ([0.5], TypeError, r"right\['t'\] holds float64, which cannot be compared with decimals"),
    ):
        with pytest.raises(error, match=message):
            ww.join_asof(cents, pa.table({"t": other}), "t")


@everywhere
@pytest.mark.parametrize("kind", ["string", "large_string", "string_view"])
@pytest.mark.parametrize("sizes", [(40, 900), (900, 40)])
def test_long_labels_are_looked_up_where_they_lie(place, kind, sizes, many_threads, monkeypatch):
    monkeypatch.setattr(columns, "LONG_COLUMN", 30)
    monkeypatch.setattr(columns, "FEWEST_IN_CHUNK", 1)
    monkeypatch.setattr(labels, "SAMPLE", 4)
    monkeypatch.setattr(table, "GRAIN", 150)
    random = np.random.default_rng(0)
    names = [None, *("x" * before + own + "x" * after for before in range(36) for own in "ab" for after in (0, 9))]
    given = [[names[row] for row in random.integers(len(names), size=size + 3)] for size in sizes]
    chunked = [pa.chunked_array([own[:20], [], own[20:]], getattr(pa, kind)())[3:] for own in given]
    assert isinstance(columns.read_in_place(chunked[0], "by"), columns.Chunks)
    last = {name: row for row, name in enumerate(given[1][3:]) if name is not None}
    left, right = (pa.table(side | {"part": np.ones(len(side["t"]))}) for side in sides(*chunked))
    for by in ("id", ["part", "id"]):
        assert matched_rows(left, right, by=by, device=place.device) == [last.get(name) for name in given[0][3:]]


def test_the_view_of_a_null_is_never_followed(monkeypatch):
    monkeypatch.setattr(columns, "LONG_COLUMN", 1)
    monkeypatch.setattr(columns, "FEWEST_IN_CHUNK", 1)
    name = "a label that is too long for a view"
    validity, views, content = pa.array([name, None, name], pa.string_view()).buffers()
    words = np.frombuffer(views, "i4").copy()
    words[4:8] = 2**30
    column = pa.Array.from_buffers(pa.string_view(), 3, [validity, pa.py_buffer(words), content])
    assert matched_rows(*map(pa.table, sides([name], column)), by="id") == [2]
