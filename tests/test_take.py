import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import warpwood as ww
from tests.places import host, on_gpus, on_hardware

BIG, ROWS = 2**60 + 1, np.array([1, -1, 0])


def polars():
    return pytest.importorskip("polars")


def listed(column):
    items = (
        column.to_pylist()
        if hasattr(column, "to_pylist")
        else column.tolist()
        if hasattr(column, "tolist")
        else list(column)
    )
    return [None if pd.isna(item) else item for item in items]


HOLDERS = {
    "list": list,
    "NumPy": np.array,
    "pandas": pd.Series,
    "pandas index": pd.Index,
    "pandas array": pd.array,
    "Arrow": pa.array,
    "Arrow chunks": lambda items: pa.chunked_array([items[:1], items[1:]]),
    "Polars": lambda items: polars().Series(items),
}


@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize(
    ("items", "fill"), [([BIG, 5], 0), ([True, False], True), ([0.5, 1.5], -1), (["a", "b"], "none")]
)
def test_columns(holder, items, fill):
    values = HOLDERS[holder](items)
    assert listed(ww.take(values, ROWS)) == [items[1], None, items[0]]
    filled = ww.take(values, ROWS, fill)
    assert (type(filled), listed(filled)) == (type(values), [items[1], fill, items[0]])
    assert listed(ww.take(values[:0], [-1])) == [None]


@pytest.mark.parametrize("holder", [name for name in HOLDERS if name != "list"])
def test_a_filler_is_never_rounded(holder):
    with pytest.raises(ValueError, match=r"fill is 0\.5"):
        ww.take(HOLDERS[holder]([1, 2]), ROWS, 0.5)


@pytest.mark.parametrize("make", [pd.DataFrame, pa.table, pa.record_batch, lambda columns: polars().DataFrame(columns)])
def test_data_frames(make):
    frame = make({"id": [BIG, 5], "name": [None, "b"]})
    taken, filled = ww.take(frame, ROWS), ww.take(frame, ROWS, {"name": "?"})
    assert (type(taken), listed(taken["id"]), listed(taken["name"])) == (type(frame), [5, None, BIG], ["b", None, None])
    assert listed(filled["name"]) == ["b", "?", None]


def test_numpy_shapes_masks_and_times():
    assert ww.take(np.ma.array([[1, 2], [3, 4]], mask=[[0, 1], [0, 0]]), ROWS).tolist() == [
        [3, 4],
        [None] * 2,
        [1, None],
    ]
    assert (ww.take(np.array([7], ">i2"), 0), ww.take(np.array([7]), [[0], [0]]).shape) == (7, (2, 1))
    assert np.isnat(ww.take(np.array([1], "M8[s]"), -1, pd.NaT))
    for rows in ([2], [-2]):
        with pytest.raises(ValueError, match=r"rows\[0\] is"):
            ww.take([1, 2], rows)


@on_gpus
def test_gpu_arrays(place):
    values = place.put([[BIG, 1], [2, 3]])
    for rows in (ROWS, place.put(ROWS.astype("i1"))):
        assert host(ww.take(values, rows, fill=-7)).tolist() == [[2, 3], [-7, -7], [BIG, 1]]
        with pytest.raises(ValueError, match=r"rows\[1\] is -1.*fill="):
            ww.take(values, rows)
    assert ww.take(["a", "b"], place.put(ROWS)) == ["b", None, "a"]


@on_hardware
def test_torch_and_jax(place):
    torch, jax = pytest.importorskip("torch"), pytest.importorskip("jax")
    for values in (
        torch.tensor([1, 2], dtype=torch.bfloat16, device=place.device),
        jax.device_put(np.array([1, 2]), jax.devices(place.name)[0]),
    ):
        taken = ww.take(values, ROWS, fill=9)
        assert (taken.tolist(), taken.dtype, taken.device) == ([2, 9, 1], values.dtype, values.device)


def test_fillers_that_do_not_fit():
    assert ww.take(np.ma.array(["a", "b"], mask=[1, 0]), ROWS, "z").tolist() == ["b", "z", None]
    assert ww.take(np.array(["a", 2], object), ROWS, (1, 2)).tolist() == [2, (1, 2), "a"]
    seconds = pa.array([1, 2], pa.timestamp("s"))
    for values, fill in [
        (np.array([b"a", b"b"]), "x"),
        (np.ones(2, "f4"), 1e300),
        (seconds, 0),
        (seconds, pd.Timestamp("2024-01-01 00:00:00.5")),
        (pa.table({"name": ["a", "b"]}), {"nmae": "?"}),
    ]:
        with pytest.raises((TypeError, ValueError), match="fill"):
            ww.take(values, ROWS, fill)


ARROW_HOLDERS = {
    "Arrow": lambda array: array,
    "pandas": lambda array: pd.Series(pd.arrays.ArrowExtensionArray(array)),
    "Polars": lambda array: polars().Series(array),
}


@pytest.mark.parametrize("holder", ARROW_HOLDERS)
@pytest.mark.parametrize(
    ("kind", "fill"),
    [
        (pa.timestamp("ns"), pd.Timestamp(1)),
        (pa.timestamp("ns", "UTC"), pd.Timestamp(1, tz="Asia/Tokyo")),
        (pa.duration("ns"), pd.Timedelta(1)),
        (pa.list_(pa.timestamp("ns")), [pd.Timestamp(1)]),
        (pa.int8(), 3.0),
    ],
    ids=str,
)
def test_a_filler_comes_through_whole(holder, kind, fill):
    filled = ww.take(ARROW_HOLDERS[holder](pa.nulls(1, kind)), [0, -1], fill)
    assert (filled.to_arrow() if holder == "Polars" else pa.array(filled)).to_pylist() == [None, fill]


@pytest.mark.parametrize("holder", ARROW_HOLDERS)
@pytest.mark.parametrize(
    ("kind", "fill"),
    [
        (pa.timestamp("us"), pd.Timestamp(1)),
        (pa.timestamp("us"), pd.Timestamp(0, tz="Asia/Tokyo")),
        (pa.timestamp("us", "Asia/Tokyo"), pd.Timestamp(0)),
        (pa.date32(), datetime.datetime(2020, 1, 1, 5)),
        (pa.time64("us"), datetime.time(1, tzinfo=datetime.UTC)),
        (pa.list_(pa.int64()), [0.5]),
        (pa.struct({"a": pa.int64()}), {"b": 1}),
        (pa.int64(), 0.5),
        (pa.float32(), 1e300),
    ],
    ids=str,
)
def test_a_filler_that_would_change_is_refused(holder, kind, fill):
    with pytest.raises(ValueError, match="fill is"):
        ww.take(ARROW_HOLDERS[holder](pa.nulls(1, kind)), [-1], fill)


def test_fillers_among_objects_and_categories():
    pl = polars()
    for column in (pd.Series(["a"], dtype=object), pl.Series(["a"], dtype=pl.Object)):
        assert ww.take(column, [-1, 0, -1], (1, 2)).to_list() == [(1, 2), "a", (1, 2)]
    for column, fill in [(pl.Series(["a"], dtype=pl.Enum(["a"])), "b"), (pd.Series([1], dtype="f4"), 1e300)]:
        with pytest.raises(ValueError, match="fill is"):
            ww.take(column, [-1], fill)


@pytest.mark.parametrize("array", [pd.arrays.SparseArray([BIG]), pd.arrays.IntervalArray.from_breaks([0, BIG])])
def test_integers_with_no_nullable_form_stay_exact(array):
    taken = ww.take(pd.Series(array), [0, -1])
    assert (str(taken[0]), taken.isna().tolist()) == (str(array[0]), [False, True])


@pytest.mark.parametrize("count", [3, 40_000])
def test_few_rows_and_many_give_the_same(count, many_threads):
    rows = np.resize([2, -1, 0], count)
    for values in (np.arange(6)[::2], np.arange(3, dtype=">f4"), np.arange(6).reshape(2, 3).T):
        taken = ww.take(values, rows, 7)
        assert (taken.dtype, taken.flags.writeable, len(taken)) == (values.dtype, True, count)
        assert taken[:3].tolist() == [values[2].tolist(), np.full_like(values[1], 7).tolist(), values[0].tolist()]
    for array in (pa.nulls(3), pa.array([True, None, False]), pa.array([1, None, 3], pa.date32())):
        assert ww.take(array, rows).equals(array.take(pa.array(rows, mask=rows < 0)))
