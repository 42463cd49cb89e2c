"""join_overlap, against a plain loop, and against Polars and bioframe."""

import datetime
import math

import numpy as np
import pyarrow as pa
import pytest

import warpwood as ww
from tests.joins.test_window import is_there
from tests.oracles import CLOSED, is_inside
from tests.places import everywhere
from warpwood.joins import intervals

BOUNDS = ("start", "end")


def plain_matches(own, right, closed, is_point):
    """Bounds are multiples of a half, so two intervals that share a point share a multiple of a quarter."""
    if not is_there(own["start"]) or not (is_point or is_there(own["end"])) or own["g"] is None:
        return []
    points = np.arange(own["start"], own["start"] + 0.1 if is_point else own["end"] + 0.1, 0.25).tolist()
    points = [point for point in points if is_point or is_inside(point, own["start"], own["end"], closed)]
    matches = [
        (other["start"], other["row"])
        for other in right
        if other["g"] == own["g"] and is_there(other["start"])
        for end in [other["end"] if is_there(other["end"]) else math.inf]
        if any(is_inside(point, other["start"], end, closed) for point in points)
    ]
    return [row for _, row in sorted(matches)]


def random_table(random, size, shortest, is_whole):
    starts, lengths = random.integers(0, 30, size), random.integers(shortest, 9, size)
    ends = starts + lengths if is_whole else np.where(random.random(size) < 0.05, np.nan, starts + lengths / 2)
    columns = {"start": starts, "end": ends, "g": random.integers(0, random.integers(1, 4), size)}
    return pa.table(
        {name: pa.array(column, mask=random.random(size) < 0.05) for name, column in columns.items()}
        | {"row": np.arange(size)}
    )


@everywhere
@pytest.mark.parametrize("closed", CLOSED)
@pytest.mark.parametrize(("is_point", "is_whole"), [(False, False), (False, True), (True, False), (True, True)])
def test_against_a_plain_loop(place, closed, is_point, is_whole, monkeypatch):
    monkeypatch.setattr(intervals, "LOPSIDED", 4)
    random = np.random.default_rng(len(closed))
    for sizes, by in (
        ((0, 3), "g"),
        ((3, 0), None),
        ((40, 30), "g"),
        ((30, 20), None),
        ((9, 70), "g"),
        ((5, 50), None),
    ):
        left, right = random_table(random, sizes[0], -1, is_whole), random_table(random, sizes[1], 0, is_whole)
        lefts, rights = ([row if by else row | {"g": 0} for row in side.to_pylist()] for side in (left, right))
        matches = [plain_matches(own, rights, closed, is_point) for own in lefts]
        options = {"left_on": "start" if is_point else BOUNDS, "right_on": BOUNDS, "by": by, "closed": closed}
        for how in ("inner", "left", "semi", "anti") if place.name == "cpu" else ("left",):
            joined = ww.join_overlap(left, right, how=how, **options, device=place.device)
            if how in ("semi", "anti"):
                rows = [row for row, own in enumerate(matches) if bool(own) == (how == "semi")]
                assert (joined.schema, joined["row"].to_pylist()) == (left.schema, rows)
                continue
            pairs = [(row, other) for row, own in enumerate(matches) for other in own or [None] * (how == "left")]
            assert list(zip(joined["row"].to_pylist(), joined["row_right"].to_pylist(), strict=True)) == pairs


@pytest.mark.parametrize("dtype", ["i8", "M8[ns]"])
@pytest.mark.parametrize("span", [(-(2**63) + 1, 2**63 - 1), (-(2**63) + 1, 9 - 2**63), (0, 2**61 - 3), (0, 2**62)])
def test_groups_stay_apart_however_wide_they_are(dtype, span):
    least, most = span
    bounds = {"start": np.array([least, most] * 3).astype(dtype), "end": np.array([most] * 6).astype(dtype)}
    left = pa.table(bounds | {"g": [0, 0, 1, 1, 2, None]})
    right = pa.table(bounds | {"end": pa.nulls(6, left["end"].type), "g": [0, 0, 1, 1, 2, None], "row": range(6)})
    joined = ww.join_overlap(left, right, BOUNDS, by="g", closed="both")
    assert joined["row"].to_pylist() == [0, 1, 0, 1, 2, 3, 2, 3, 4]


def test_the_index_and_both_bounds_are_kept(pd):
    reads = pd.DataFrame({"start": [180, 0], "end": [220, 100]}, index=[7, 3])
    reads.attrs["genome"] = "hg38"
    genes = pd.DataFrame({"start": [150, 100], "end": [400, 200], "gene": ["b", "a"]})
    joined = ww.join_overlap(reads, genes, on=BOUNDS, how="left")
    assert (joined.index.tolist(), list(joined)) == ([7, 7, 3], [*BOUNDS, "start_right", "end_right", "gene"])
    assert (joined.start_right.tolist(), joined.start.dtype, joined.attrs) == ([100, 150, pd.NA], "i8", reads.attrs)
    pd.testing.assert_frame_equal(ww.join_overlap(reads, genes, on=BOUNDS, how="anti"), reads[1:])
    levels = reads.set_index(pd.MultiIndex.from_tuples([("a", 1), ("b", 2)], names=["x", "y"]))
    assert ww.join_overlap(levels, genes, BOUNDS).index.equals(levels.index[[0, 0]])


def test_a_fact_within_its_period_of_validity(pd, pl):
    prices = pl.DataFrame({"since": [0, 10], "until": [10, None], "price": [4, 5]})
    options = {"left_on": "t", "right_on": ("since", "until")}
    assert ww.join_overlap(pl.DataFrame({"t": [10, 9]}), prices, **options)["price"].to_list() == [5, 4]
    facts = pd.DataFrame({"t": np.array(["2024-03-01T00:00:00.000000001"], "M8[ns]")})
    for until in (datetime.date(9999, 12, 31), None, np.nan, pd.NaT):
        prices = pd.DataFrame({"since": [datetime.date(2024, 3, 1)], "until": [until], "price": [4]})
        for size in (1, 40):
            assert ww.join_overlap(facts, pd.concat([prices] * size), **options).price.tolist() == [4] * size


def test_an_arrow_table_keeps_its_schema():
    schema = pa.schema([pa.field(name, pa.int8(), False, {"unit": "m"}) for name in BOUNDS], {"source": "desk"})
    table = pa.table([[1, 2], [3, 4]], schema=schema)
    assert ww.join_overlap(table, table, BOUNDS, how="semi").equals(table, check_metadata=True)


def test_everything_with_everything_is_refused_before_it_is_made():
    size = 1_000_000
    table = pa.table({"start": np.zeros(size), "end": np.ones(size)})
    with pytest.raises(MemoryError, match=r"the 1,000,000,000,000 rows of the answer would take 48,000\.0 GB"):
        ww.join_overlap(table, table, BOUNDS)
    assert len(ww.join_overlap(table, table, BOUNDS, how="semi")) == size


@pytest.mark.parametrize("library", ["pyarrow", "pandas"])
def test_the_width_of_a_row_counts_too(library, pd):
    left = pa.table({"start": np.zeros(1 << 20), "end": np.ones(1 << 20)})
    right = pa.table({"start": [0], "end": [1], "text": ["x" * (1 << 24)]})
    make = pa.Table.to_pandas if library == "pandas" else pa.table
    if library == "pyarrow" or make(right).text.dtype != object:  # rows share a Python object
        with pytest.raises(MemoryError, match="1,048,576 rows of the answer"):
            ww.join_overlap(make(left), make(right), BOUNDS)
    shared = right.set_column(2, "text", right["text"].dictionary_encode())
    assert len(ww.join_overlap(make(left), make(shared), BOUNDS)) == 1 << 20


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"on": "start"}, ValueError, "pass a start and an end"),
        ({"left_on": BOUNDS, "right_on": "start"}, ValueError, "pass a start and an end"),
        ({"on": ("start", "stop")}, ValueError, "left has no column 'stop'"),
        ({"on": BOUNDS, "how": "outer"}, ValueError, "how must be one of inner, left, semi, anti"),
        ({"on": BOUNDS, "closed": "open"}, ValueError, "closed must be"),
        ({"on": ("end", "start")}, ValueError, r"right\['end'\]\[1\] lies above right\['start'\]\[1\]"),
        ({"left_on": "at", "right_on": BOUNDS}, TypeError, r"left\['at'\] holds naive times"),
        ({"left_on": "end", "right_on": ("start", "at")}, TypeError, r"right\['at'\] holds naive times"),
    ],
)
def test_errors_name_their_cause(options, error, message):
    table = pa.table({"start": [1, 1], "end": [1, 2], "at": np.zeros(2, "M8[s]")})
    with pytest.raises(error, match=message):
        ww.join_overlap(table, table, **options)


@pytest.fixture
def genome(real_data, pd):
    sides = real_data.exons(), real_data.conserved_elements()
    return [pd.DataFrame({"chrom": "chr1", "start": own[0], "end": own[1], "row": range(own[0].size)}) for own in sides]


def pairs_of(joined):
    return sorted(zip(joined["row"], joined["row_right"], strict=True))


def test_exons_and_conserved_elements_against_polars(genome, pl):
    joined = ww.join_overlap(*genome, BOUNDS, by="chrom")
    exons, elements = map(pl.from_pandas, genome)
    expected = exons.join_where(elements, pl.col("start") < pl.col("end_right"), pl.col("start_right") < pl.col("end"))
    assert (len(joined), pairs_of(joined)) == (52_313, pairs_of(expected))


def test_exons_and_conserved_elements_against_bioframe(genome):
    bioframe = pytest.importorskip("bioframe")
    expected = bioframe.overlap(*genome, how="inner", suffixes=("", "_right"))
    assert pairs_of(ww.join_overlap(*genome, BOUNDS, by="chrom")) == pairs_of(expected)
    lonely = ww.join_overlap(*genome, BOUNDS, by="chrom", how="anti")
    assert lonely.row.tolist() == sorted(bioframe.setdiff(*genome).row)
