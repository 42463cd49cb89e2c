"""The hash table of labels, through the groups of a tree and the ids of a graph."""

import numpy as np
import pytest

import warpwood as ww
from tests import emulator
from tests.places import EMULATOR, everywhere, host
from warpwood.core.labels import columns, labels
from warpwood.core.labels.cpu import dictionary, table


def strings(numbers):
    """Of lengths on both sides of a word's, many of them prefixes of others or apart only in their last byte."""
    return [b"\0" * (number % 19) + (b"\xff%d" % number if number > 18 else b"") for number in numbers.tolist()]


@everywhere
@pytest.mark.usefixtures("many_threads")
@pytest.mark.parametrize(
    "label", [strings, lambda numbers: ((numbers - 9) << 44).tolist()], ids=["strings", "integers"]
)
@pytest.mark.parametrize("distinct", [1, 100, 3000], ids=["one", "fit the trial table", "overflow it"])
def test_labels_are_told_apart_and_sorted(place, label, distinct, monkeypatch):
    monkeypatch.setattr(labels, "TRIAL_SLOTS", 512)
    numbers = np.random.default_rng(0).integers(distinct, size=place.size(60_000, 4000))
    given, asked = label(numbers), np.arange(distinct + 20)
    tree = ww.SearchTree(np.zeros(numbers.size), given, place.device)
    tree.check()
    for own in (tree, tree.to("cpu"), tree.to("cpu").to(place.device)):
        assert own.count(0, 1, by=label(asked)).tolist() == np.bincount(numbers, minlength=asked.size).tolist()
    graph = ww.Graph.from_labels(given[::2], given[1::2], device=place.device)
    assert host(graph.vertices).tolist() == sorted(set(given))


def test_ids_on_a_gpu_stay_there():
    graph = ww.Graph.from_labels([5, 7], [7, 9], device=EMULATOR.device)
    sources, targets, before = EMULATOR.put([7, 5, 5]), EMULATOR.put([9, 9, 7]), emulator.CARD.fetches
    graph.distances(sources, targets)
    assert emulator.CARD.fetches - before == 2, "one check of the ids, and the status of the searches"
    routes = graph.paths(sources, targets).routes
    assert emulator.CARD.fetches - before == 2 + 5, "and where the source changes, a second search, and the total"
    assert routes.tolist() == [[7, 9], [5, 7, 9], [5, 7]]


@everywhere
def test_floats_are_labels_by_exact_value(place, tmp_path):
    tree = ww.SearchTree(place.put([1, 1, 1, 1]), by=place.put([97.5, -0.0, np.nan, 2.0**53]))
    tree.save(tmp_path / "tree")
    for one in (tree, ww.load(tmp_path / "tree", place.device)):
        assert len(one) == 3
        assert host(one.find(place.put([1] * 4), by=place.put(np.array([0, 97.5, np.nan, 97], "f4")))).tolist() == [
            1,
            0,
            -1,
            -1,
        ]
        assert one.find([1] * 3, by=[2**53, 2**53 + 1, 0]).tolist() == [3, -1, 1]
    assert ww.SearchTree([1, 1], by=[7, 8], device=place.device).find([1] * 3, by=[8.0, np.nan, 7.5]).tolist() == [
        1,
        -1,
        -1,
    ]


@everywhere
def test_times_are_labels_in_any_unit(place, tmp_path):
    tree = ww.SearchTree([1, 1, 1], by=np.array([1, 2, "NaT"], "M8[D]"), device=place.device)
    tree.insert(1, by=np.datetime64(72, "h"))
    tree.save(tmp_path / "tree")
    for one in (tree, ww.load(tmp_path / "tree", place.device)):
        assert one.find([1] * 4, by=np.array([48, 49, 72, "NaT"], "M8[h]")).tolist() == [1, -1, 3, -1]
    with pytest.raises(TypeError, match="by holds integers, but the stored labels are naive times"):
        tree.find(1, by=2)


@everywhere
def test_several_columns_may_come_in_a_list(place):
    tree = ww.SearchTree([1, 2], by=[["a", "a"], np.array([97.5, 100])], device=place.device)
    assert tree.asof([9, 9], by=[["a", "a"], [100, 97.5]]).tolist() == [1, 0]
    assert ww.SearchTree([1, 2], by=[7, 8]).asof([[9, 9]], by=[[8, 7]]).tolist() == [[1, 0]]


@everywhere
@pytest.mark.parametrize("library", ["pandas", "pyarrow", "polars"])
def test_categories_stand_for_their_labels_and_unused_ones_are_not_stored(place, library, tmp_path):
    module, pa, pd = map(pytest.importorskip, (library, "pyarrow", "pandas"))

    def column(labels, categories):
        series = pd.Series(pd.Categorical(labels, categories))
        if library == "polars":
            return module.Series(labels, dtype=module.Enum(categories))
        return series if library == "pandas" else pa.chunked_array([pa.array(series[:1]), pa.array(series[1:])])

    tree = ww.SearchTree([1] * 4, by=column(["b", None, "a", "b"], ["a", "secret", "b"]), device=place.device)
    assert tree.find([1] * 4, by=column(["a", "c", None, "b"], ["c", "b", "a"])).tolist() == [2, -1, -1, 0]
    tree.save(tmp_path / "tree")
    assert b"secret" not in (tmp_path / "tree").read_bytes()


def test_a_long_column_of_string_views_is_read_in_parts(many_threads):
    pa = pytest.importorskip("pyarrow")
    names = [[None, "", "ab", "a label that is too long to be inline"][number % 4] for number in range(150_001)]
    views = pa.chunked_array([names[:7], names[7:]], pa.string_view())[2:]
    tree = ww.SearchTree(np.zeros(len(views)), by=views)
    assert tree.find(np.zeros(len(views)), by=views).tolist() == [[0, 1, -1, 3][row % 4] for row in range(len(views))]


@everywhere
@pytest.mark.parametrize("kind", ["string", "large_binary", "string_view"])
@pytest.mark.parametrize(("longest", "most", "is_encoded"), [(12, 500, True), (13, 500, False), (12, 30, False)])
def test_few_short_strings_are_dictionary_encoded(place, kind, longest, most, is_encoded, many_threads, monkeypatch):
    pa = pytest.importorskip("pyarrow")
    monkeypatch.setattr(columns, "LONG_COLUMN", 1)
    monkeypatch.setattr(dictionary, "GRAIN", 100)
    monkeypatch.setattr(dictionary, "MOST_ENTRIES", most)
    names = [None, "", *("\0" * length + last for length in range(longest) for last in "\0ab")]
    random = np.random.default_rng(0)
    given = [names[random.integers(3 + row * (len(names) - 2) // 900)] for row in range(900)] + names
    column = pa.chunked_array([given[:333], [], given[333:]], getattr(pa, kind)())[5:]
    assert isinstance(columns.read_group_labels(column, "by"), columns.Categorical) == is_encoded
    rows = ww.SearchTree(np.zeros(len(column)), column, place.device).find(np.zeros(len(column)), by=column)
    assert rows.tolist() == [-1 if name is None else given[5:].index(name) for name in given[5:]]


@pytest.mark.parametrize("least", [-3, -(2**63), 2**63 - 9])
def test_many_queries_of_integers_that_lie_close_together(least, monkeypatch):
    monkeypatch.setattr(table, "GRAIN", 1)
    stored = [least + step for step in (8, 0, 3)]
    asked = [*range(least, least + 9), -(2**63), 2**63 - 1, 7] * 20
    rows = ww.SearchTree([1] * 3, by=stored).find([1] * len(asked), by=asked)
    assert rows.tolist() == [stored.index(label) if label in stored else -1 for label in asked]


def test_categories_that_repeat_and_a_long_column_of_nulls(monkeypatch):
    pa = pytest.importorskip("pyarrow")
    monkeypatch.setattr(columns, "LONG_COLUMN", 4)
    repeating = pa.DictionaryArray.from_arrays(pa.array(range(6), pa.int32()), pa.array(list("aabccc")))
    assert ww.SearchTree([1, 1, 1], by=["a", "b", "c"]).find([1] * 6, by=repeating).tolist() == [0, 0, 1, 2, 2, 2]
    left = pa.table({"time": [5, 5], "group": [1, 2]})
    right = pa.table({"time": [1] * 1000, "group": pa.nulls(1000, pa.string()), "value": range(1000)})
    assert ww.join_asof(left, right, on="time", by="group")["value"].to_pylist() == [None, None]
