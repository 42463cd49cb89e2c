"""Lists and columns come in with every value exact, and nulls as nulls."""

import datetime as dt
import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import warpwood as ww
from warpwood.core.strings.arrow import read_through_arrow
from warpwood.core.strings.read import read_keys

BIG = 2**53 + 1


def polars():
    return pytest.importorskip("polars")


INTEGERS = {
    "list": lambda: [BIG, None, 7],
    "tuple with pd.NA": lambda: (BIG, pd.NA, 7),
    "NumPy scalars": lambda: [np.uint64(BIG), None, np.int8(7)],
    "objects": lambda: np.array([BIG, None, 7], object),
    "masked": lambda: np.ma.array([BIG, 7, 7], mask=[0, 1, 0]),
    "masked objects": lambda: np.ma.array([BIG, "x", 7], object, mask=[0, 1, 0]),
    "pandas nullable": lambda: pd.Series([BIG, None, 7], dtype="Int64"),
    "pandas array": lambda: pd.array([BIG, None, 7], dtype="UInt64"),
    "pandas Arrow": lambda: pd.Series([BIG, None, 7], dtype="int64[pyarrow]"),
    "pandas objects": lambda: pd.Series([BIG, None, 7], dtype=object),
    "pandas categories": lambda: pd.Series(pd.Categorical.from_codes([1, -1, 0], [7, BIG])),
    "Arrow slice": lambda: pa.array([0, BIG, None, 7, 1])[1:4],
    "Arrow chunks": lambda: pa.chunked_array([[BIG], [], [None, 7]], pa.int64()),
    "Arrow dictionary": lambda: pa.array([BIG, None, 7]).dictionary_encode(),
    "Polars": lambda: polars().Series([BIG, None, 7]),
}


@pytest.mark.parametrize("holder", INTEGERS)
def test_integers_with_nulls(holder):
    column = INTEGERS[holder]()
    assert ww.SearchTree(column).find([7, BIG - 1, BIG, 0]).tolist() == [2, -1, 0, -1]
    rows = ww.SearchTree([0, 7, BIG - 1, BIG]).find(column)
    assert (type(rows), rows.tolist()) == (pd.Series if isinstance(column, pd.Series) else np.ndarray, [3, -1, 1])


@pytest.mark.parametrize("hold", [list, np.array, pd.Series, pd.Index, pa.array, lambda x: pd.Series(x).array])
def test_nan_is_a_value(hold):
    assert ww.SearchTree(hold([np.nan, 1.5])).find(hold([1.5, np.nan])).tolist() == [1, 0]


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "f2", "f4", "M8[D]", "M8[ms]", "m8[ns]"])
def test_arrow_types(dtype):
    values = np.array([1, 0, 1]).astype(dtype)
    assert ww.SearchTree(pa.array(values, mask=np.array([True, False, False]))).find(values).tolist() == [2, 1, 2]
    assert ww.SearchTree(values).find(pa.array(values)[1]) == 1
    assert ww.SearchTree(pa.array(values[:0])).find(pa.chunked_array([], pa.array(values).type)).tolist() == []


def test_any_stride_alignment_and_byte_order():
    values = np.arange(10, 0, -1)
    unaligned = np.frombuffer(b"\0" + values.tobytes(), values.dtype, offset=1)
    for array in (values[::-1].copy()[::-1], np.repeat(values, 2)[::2], unaligned, values.astype(">i8")):
        assert ww.SearchTree(array).find(array).tolist() == list(range(10))
        assert ww.topk(array, 2)[0].tolist() == [10, 9]
    assert ww.SearchTree(values).find(np.broadcast_to(9, (2, 2))).tolist() == [[1, 1], [1, 1]]


def test_lists_that_numpy_would_round():
    assert ww.SearchTree([2**63 + 1, 2**63, 5]).find([2**63, 2**63 + 1]).tolist() == [1, 0]
    assert ww.SearchTree([BIG, 2.0]).find([BIG, BIG - 1, 2]).tolist() == [0, -1, 1]
    assert ww.SearchTree([np.uint64(BIG), np.int64(-1)]).find([BIG, -1]).tolist() == [0, 1]
    assert ww.SearchTree([1, 2]).searchsorted([2**70, -np.inf]).tolist() == [2, 0]
    for inexact in ([0.5, BIG], [-1, 2**64 - 1], [1, 10**400], [np.nan, BIG]):
        with pytest.raises(OverflowError, match=r"keys\[1\]"):
            ww.SearchTree(inexact)


def test_lists_of_times():
    noon = pd.Timestamp("2024-01-01 12:00")
    tree = ww.SearchTree([noon + pd.Timedelta(1, "ns"), noon.to_pydatetime(), dt.date(2024, 1, 1), None, pd.NaT])
    assert tree.find([np.datetime64("2024-01-01"), noon, noon + pd.Timedelta(1, "ns")]).tolist() == [2, 1, 0]
    assert tree.find(np.datetime64("NaT", "s")) == 4
    with pytest.raises(OverflowError, match=r"keys\[0\]"):
        ww.SearchTree([np.datetime64("9999-01-01"), np.datetime64(1, "ns")])
    with pytest.raises(TypeError, match=r"keys\[1\].*naive times"):
        ww.SearchTree([noon, noon.tz_localize("UTC")])
    with pytest.raises(TypeError, match=r"keys\[1\].*durations"):
        ww.SearchTree([np.timedelta64(1, "s"), 5])


@pytest.mark.parametrize(
    "keys", [[1, "2"], [Decimal(1)], {1, 2}, pd.DataFrame({"a": [1]}), pd.Series(["a"]), pa.array([Decimal(1)]), b"12"]
)
def test_what_is_not_a_column_of_numbers(keys):
    with pytest.raises(TypeError, match="keys"):
        ww.SearchTree(keys)


WORDS = ["a\0b", None, "łoś", ""]
TEXT = {
    "tuple with pd.NA": lambda: ("a\0b", pd.NA, "łoś", ""),
    "generator": lambda: iter(WORDS),
    "objects": lambda: np.array(WORDS, object),
    "fixed width": lambda: np.ma.array(["a\0b", "x", "łoś", ""], mask=[0, 1, 0, 0]),
    "NumPy strings": lambda: np.array(WORDS, np.dtypes.StringDType(na_object=None)),
    "pandas": lambda: pd.Series(WORDS),
    "pandas objects": lambda: pd.Series(["a\0b", np.nan, "łoś", ""], dtype=object),
    "pandas Python strings": lambda: pd.Series(WORDS, dtype="string[python]"),
    "pandas categories": lambda: pd.Series(pd.Categorical.from_codes([0, -1, 1, 2], ["a\0b", "łoś", ""])),
    "Arrow slice": lambda: pa.array(["zz", *WORDS, "y"])[1:5],
    "Arrow chunks": lambda: pa.chunked_array([WORDS[:1], WORDS[1:]]),
    "Arrow large": lambda: pa.array(WORDS, pa.large_string()),
    "Arrow views": lambda: pa.array(WORDS, pa.string_view()),
    "Arrow dictionary": lambda: pa.chunked_array(
        [pa.array(part).dictionary_encode() for part in (WORDS[:2], WORDS[2:])]
    ),
    "Polars": lambda: polars().Series(WORDS),
    "Polars categories": lambda: polars().Series(WORDS, dtype=polars().Categorical),
}


@pytest.mark.parametrize("holder", TEXT)
def test_text_with_nulls(holder):
    assert ww.Strings(TEXT[holder]()).tolist() == WORDS
    assert ww.Trie(TEXT[holder]()).find(["", "a", "a\0b", "łoś"]).tolist() == [3, -1, 0, 2]
    assert ww.Trie(["", "łoś", "a\0b"]).find(TEXT[holder]()).tolist() == [2, -1, 1, 0]


def test_text_keeps_its_shape():
    trie = ww.Trie(["a", "b"])
    assert trie.find(np.array([["b", "c"], ["a", "b"]])).tolist() == [[1, -1], [0, 1]]
    assert (trie.find("b"), trie.find(pa.scalar("b")), trie.find(None)) == (1, 1, -1)


LISTS = [[1, 2], None, [], [3]]
SEQUENCES = {
    "mixed": lambda: [np.array([1, 2], "u1"), None, (), np.array([3], "i4")],
    "Arrow slice": lambda: pa.array([[9], *LISTS])[1:],
    "Arrow large": lambda: pa.array(LISTS, pa.large_list(pa.uint16())),
    "Arrow views": lambda: pa.array(LISTS, pa.list_view(pa.int32())),
    "pandas": lambda: pd.Series(LISTS),
    "Polars": lambda: polars().Series(LISTS),
}


@pytest.mark.parametrize("holder", SEQUENCES)
def test_sequences_with_nulls(holder):
    assert ww.Trie(SEQUENCES[holder]()).find([[3], [], [1, 2], [1]]).tolist() == [3, 2, 0, -1]


def test_fixed_size_lists_and_bytes():
    assert ww.Trie(pa.array([[1, 2], None, [3, 4]], pa.list_(pa.int8(), 2))).find([[3, 4]]).tolist() == [2]
    assert ww.Trie(pa.array([b"ab", None, b"\0\0"], pa.binary(2))).find([bytearray(2)]).tolist() == [2]


def test_ragged():
    offsets = np.array([0, 2, 2, 3])
    lists = ww.Ragged(np.array([1.5, 2, 3]), offsets)
    offsets[1] = 99
    assert lists.tolist() == lists.to_arrow().to_pylist() == [part.tolist() for part in lists] == [[1.5, 2], [], [3]]
    assert lists[-1].tolist() == [3]
    for bad, message in {(0, 4): r"offsets\[1\] is 4", (2, 1): r"offsets\[1\] is 1", (): "at least one"}.items():
        with pytest.raises(ValueError, match=message):
            ww.Ragged([1, 2, 3], bad)


@pytest.mark.parametrize("nat", [pd.NaT, [pd.NaT]])
def test_a_bare_nat_suits_any_time_and_no_number(nat):
    for keys in (pd.to_timedelta([0, 5, None], unit="s"), pd.to_datetime([0, 5, None], utc=True)):
        assert ww.SearchTree(keys).find(nat) == 2
    for call in (ww.SearchTree([0]).find, ww.Graph([0], [1]).distances, ww.Heap([1.5]).push):
        with pytest.raises(TypeError):
            call(nat)


def test_arrays_inside_lists():
    torch, masked = pytest.importorskip("torch"), np.ma.array([1, 2], mask=[0, 1])
    assert ww.SearchTree([1, 2]).find([masked]).tolist() == [[0, -1]]
    with pytest.raises(ValueError, match="null symbol"):
        ww.Trie([masked])
    assert ww.Trie([torch.tensor([1, 2]), torch.tensor([3])]).find([np.uint64(1), 2]) == 0


def test_columns_of_objects():
    assert ww.Strings(polars().Series(["ab"], dtype=polars().Object)).tolist() == ["ab"]
    assert ww.Trie({"a": 1, "b": 2}.keys()).find("b") == 1


@pytest.mark.parametrize(
    "data", ["", "ł\0oś", [""], ["\0"], ["", ""], ["", "łoś", "", "🐂", ""], ["a\0", "", "🐂"], [np.str_("a"), "bc"]]
)
def test_joined_strings_are_read_as_arrow_reads_them(data):
    ours, arrows = read_keys(data, "keys"), read_through_arrow(data, "keys")
    assert (ours.kind, ours.shape, ours.nulls) == (arrows.kind, arrows.shape, arrows.nulls)
    for own, other in ((ours.symbols, arrows.symbols), (ours.offsets, arrows.offsets)):
        np.testing.assert_array_equal(own, other, strict=True)
        assert not own.flags.writeable


def test_much_text_below_a_short_title_is_not_joined():
    lines = ["🐂", *["x" * 1000] * 30_000]
    tracemalloc.start()  # it sees Python's and NumPy's memory, and not Arrow's
    try:
        symbols, (_, peak) = read_keys(lines, "keys").symbols, tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 2 * symbols.size == 60_000_008
