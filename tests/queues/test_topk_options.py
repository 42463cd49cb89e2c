"""`dim`, `sorted` and `lengths`, against a stable sort of what counts of each row."""

import numpy as np
import pytest

import warpwood as ww
from tests.oracles import BFLOAT16, NUMBERS, awkward, stable_topk
from tests.places import CPU, EMULATOR, GPU, everywhere, host, needs_gpu, on, on_gpus
from tests.queues.test_topk import PATTERNS, make
from warpwood.queues.cpu import axes
from warpwood.queues.cuda.topk_plan import GOLDEN, UNSORTED_LEAST_K, UNSORTED_LONGEST, UNSORTED_THREADS

# Rows, length and k, for each kernel: short rows; no pyramid, its own and a separate one; radix select; teams; a sort.
SHAPES = [
    (9, 13, 3),
    (9, 700, 40),
    (7, 3001, 100),
    (6, 40_001, 30),
    (2, 300_001, 20),
    (7, 2049, UNSORTED_LEAST_K),
    (5, 20_011, 4000),
    (2, UNSORTED_LONGEST + 1, 4000),
    (6, 5000, 5000),
]
# A card has clusters of each size for these.
FEW_ROWS = [(1, 131_072, 2048), (3, 128_257, 50), (30, 50_257, 5000), (64, 50_257, 5000), (60, 70_001, 9)]


def check(place, x, k, largest, in_order, lengths=None):
    cut = None if lengths is None else place.put(lengths)
    values, indices = map(host, ww.topk(place.put(x), k, -1, largest, in_order, lengths=cut))
    for row, items in enumerate(x):
        expected = stable_topk(items if lengths is None else items[: max(lengths[row], 0)], k, largest)
        found = indices[row, : expected.size]
        np.testing.assert_array_equal(*((found, expected) if in_order else map(np.sort, (found, expected))))
        assert values[row, : found.size].tobytes() == items[found].tobytes()
        assert (indices[row, found.size :] == -1).all()
        assert (values[row, found.size :] == (-np.inf if largest else np.inf)).all()


def check_every_way(place, pattern, rows, length, k):
    x, random = make(pattern, (rows, length)), np.random.default_rng(k)
    lengths = np.resize([length // 2, k - 1, 0, length + 5, k, -3, 1, *random.integers(0, length, rows)], rows)
    check(place, x, k, k % 2 == 0, False)
    check(place, x, k, True, True, lengths.astype("i4"))
    check(place, x, k, False, False, lengths)


@everywhere
@pytest.mark.parametrize(("rows", "length", "k"), SHAPES)
def test_any_order_and_any_lengths(place, rows, length, k):
    on_emulator = ["few values", "random"] if k >= UNSORTED_LEAST_K and length < UNSORTED_LONGEST else ["few values"]
    for pattern in on_emulator if place.name == "emulator" else PATTERNS:
        check_every_way(place, pattern, rows, length, k)


@needs_gpu
@pytest.mark.parametrize(("rows", "length", "k"), [*FEW_ROWS, (600, 16_384, 2048), (3, 2_000_001, 100)])
def test_clusters_and_many_rows(rows, length, k):
    for pattern in PATTERNS if rows < 9 else ["random", "constant"]:
        check_every_way(GPU, pattern, rows, length, k)


@everywhere
@pytest.mark.parametrize("dtype", NUMBERS, ids=str)
def test_every_dtype_in_any_order(place, dtype):
    if place.name != "emulator" or dtype in ("f4", "i8", BFLOAT16):
        x = np.random.default_rng(0).choice(awkward(dtype), (2, place.size(70_001, 9001)))
        check(place, x, 3000, True, False)
        check(place, x, 3000, False, False)


@on_gpus
def test_a_sample_that_misleads(place):
    """The sample of one row has none of its k best, and that of the other little else."""
    length, k, threads = 4 * UNSORTED_THREADS, UNSORTED_LEAST_K, np.arange(UNSORTED_THREADS)
    sampled = (threads * length + (threads * GOLDEN % 2**32 * length >> 32)) // UNSORTED_THREADS
    x = np.random.default_rng(0).uniform(1, 2, (2, length)).astype("f4")
    x[0, np.setdiff1d(np.arange(length), sampled)[: k + 9]] *= 1000
    x[1, sampled[: k - 1]] *= 1000
    check(place, x, k, True, False)
    check(place, -x, k, False, False)


@on(CPU, GPU)
@pytest.mark.parametrize(("dtype", "worst"), [("?", [False, True]), ("i1", [-128, 127]), ("u8", [0, 2**64 - 1])])
def test_a_short_answer_ends_in_the_worst_value(place, dtype, worst):
    x, lengths = place.put(np.ones((2, 1), dtype)), place.put(np.array([0, 2**64 - 1], "u8"))
    for largest, value in zip((True, False), worst, strict=True):
        assert ww.topk(x, 1, largest=largest, lengths=lengths).values.tolist() == [[value], [1]]


@everywhere
@pytest.mark.parametrize("dim", [0, 1, -1])
def test_lengths_along_any_axis(place, dim):
    x = make("random", (4, 5, 6))
    lengths = np.random.default_rng(0).integers(2, 5, np.delete(x.shape, dim))
    positions = np.indices(x.shape)[dim]
    expected = ww.topk(np.where(positions < np.expand_dims(lengths, dim), x, -np.inf), 2, dim)
    np.testing.assert_array_equal(host(ww.topk(place.put(x), 2, dim=dim, lengths=lengths).indices), expected.indices)


@pytest.mark.usefixtures("many_threads")
@pytest.mark.parametrize("axis", [0, 1])
def test_a_large_array_along_an_inner_axis(axis):
    x = make("few values", (axes.TILE + 3, 2 * axes.TILE + 1, 2 * axes.GRAIN // axes.TILE**2))
    indices = ww.topk(x, 30, axis).indices
    assert indices.size > axes.SMALL
    np.testing.assert_array_equal(indices, np.argsort(-x, axis, kind="stable").take(range(30), axis))


@pytest.mark.parametrize(
    ("x", "options", "error", "message"),
    [
        ([[1, 2]], {"axis": 0, "dim": 1}, TypeError, "only one"),
        ([[1, 2]], {"lengths": [1, 2]}, ValueError, r"lengths has shape \(2,\), but needs \(1,\)"),
        ([[1, 2]], {"lengths": [0.5]}, TypeError, "lengths must hold integers"),
        (ww.Ragged([1], [0, 1]), {"lengths": [1]}, TypeError, "Ragged"),
    ],
)
def test_bad_options_name_their_cause(x, options, error, message):
    with pytest.raises(error, match=message):
        ww.topk(x, 1, **options)


@pytest.mark.parametrize(
    "library", ["numpy", "torch", "emulator", *(pytest.param(name, marks=needs_gpu) for name in ("cupy", "cuda"))]
)
@pytest.mark.parametrize(("length", "gap", "k"), [(64, 1, 2), (64, 64, 2), (1001, 7, 300), (70_000, 3, 20)])
def test_the_rows_of_a_slice_are_read_where_they_lie(library, length, gap, k):
    whole = np.random.default_rng(0).integers(0, 99, (2, 3, gap + length)).astype("f4")
    whole[..., :gap], lengths = 99, np.array([[length, 1, 5], [0, length - 1, 9]])
    if library in ("torch", "cuda"):
        placed = pytest.importorskip("torch").tensor(whole, device="cpu" if library == "torch" else "cuda")
    else:
        placed = {"numpy": CPU, "emulator": EMULATOR, "cupy": GPU}[library].put(whole)
    for options in ({}, {"lengths": lengths}, {"sorted": False}):
        found, expected = ww.topk(placed[..., gap:], k, **options), ww.topk(whole[..., gap:].copy(), k, **options)
        for part, other in zip(found, expected, strict=True):
            order = np.sort if "sorted" in options else np.asarray
            assert np.array_equal(order(host(part.cpu() if library == "cuda" else part)), order(other))


@on_gpus
def test_many_offsets_are_checked_on_their_gpu(place):
    offsets, values = np.arange(20_000, dtype="i4"), place.put(np.zeros(19_999))
    assert len(ww.Ragged(values, place.put(offsets))) == 19_999
    for bad, message in ((20_000, "outside"), (-1, "outside"), (5, "below")):
        with pytest.raises(ValueError, match=rf"offsets\[19999\] is {bad}, {message}"):
            ww.Ragged(values, place.put(np.append(offsets[:-1], bad)))
