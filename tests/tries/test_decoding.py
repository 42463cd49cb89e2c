import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy import inf

import warpwood as ww
from tests import emulator
from tests.oracles import FLOATS
from tests.places import EMULATOR, everywhere, host, needs_gpu, on_gpus

SEQUENCES = st.lists(st.lists(st.integers(0, 5), max_size=3), max_size=20)


def check(place, keys, prefixes, logits, eos, k):
    trie, placed = ww.Trie(keys, device=place.device), place.put(logits)
    states, legal = place.put(trie.walk(prefixes)), np.zeros(logits.shape, bool)
    for row, prefix in enumerate(prefixes):
        under = [key for key in keys if key[: len(prefix)] == prefix]
        legal[row, [key[len(prefix)] for key in under if key != prefix]] = True
        legal[row, eos] |= prefix in keys or (not under and bool(prefix))
    masked = np.where(legal, logits, np.array(-inf, logits.dtype))
    assert host(trie.mask(placed, states, eos)).tobytes() == masked.tobytes()
    values, symbols = map(host, trie.best_steps(placed, states, k, eos))
    for row, allowed in enumerate(map(np.flatnonzero, legal)):
        best = allowed[np.argsort(-logits[row, allowed].astype(float), kind="stable")][:k].tolist()
        assert symbols[row].tolist() == best + [-1] * (k - len(best))
        assert values[row].tolist() == logits[row, best].tolist() + [-inf] * (k - len(best))
    assert trie.mask(placed, states, eos, out=placed) is placed
    assert host(placed).tobytes() == masked.tobytes()


@everywhere
@given(keys=SEQUENCES, prefixes=SEQUENCES, eos=st.lists(st.integers(0, 6), max_size=3), k=st.integers(0, 8))
def test_any_trie(place, keys, prefixes, eos, k):
    prefixes += keys
    logits = np.random.default_rng(k).choice(np.array([-inf, 0, 1, 2], "f4"), (len(prefixes), 7))
    check(place, keys, prefixes, logits, eos, k)
    trie, last = ww.Trie(keys, device=place.device), [prefix for prefix in prefixes if prefix]
    states = trie.step(trie.walk([prefix[:-1] for prefix in last]), [prefix[-1] for prefix in last])
    assert states.tolist() == trie.walk(last).tolist()
    assert trie.rows_at(states).tolist() == trie.find(last).tolist()


@everywhere
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("k", [70, 3500])
def test_wide_fans(place, dtype, k):
    random = np.random.default_rng(0)
    keys = [[symbol] for symbol in random.choice(9001, 5000, replace=False).tolist()] + [[], [3, 9000], [3, 4096]]
    check(place, keys, [[], [3], [3, 3]], random.standard_normal((3, 9001)).astype(dtype), [4095, 8192, 17], k)


SPREADS = {
    "dense": np.arange(5, 700),
    "gaps": np.random.default_rng(0).choice(1000, 600, replace=False),
    "one far above": np.append(np.arange(300), 2**31 - 1),
    "one far below": np.append(2**31 - 1 - np.arange(300), 0),
    "ever sparser": np.arange(400) ** 3,
    "two clumps": np.append(np.arange(9), 10**6 + np.arange(0, 40, 2)),
}


@everywhere
@pytest.mark.parametrize("spread", SPREADS)
def test_a_wide_node_has_its_symbols_and_no_others(place, spread):
    symbols = SPREADS[spread]
    trie, rows = ww.Trie(symbols[:, None], device=place.device), {symbol: row for row, symbol in enumerate(symbols)}
    asked = np.concatenate([symbols - 1, symbols, symbols + 1, symbols // 2])
    states = trie.step(place.put(np.full(asked.size, trie.walk([[]])[0])), place.put(asked))
    assert host(trie.rows_at(states)).tolist() == [rows.get(symbol, -1) for symbol in asked]


@everywhere
def test_a_finished_beam_differs_from_a_lost_one(place):
    trie = ww.Trie([[4, 5], [4, 5, 6]], device=place.device)
    states = trie.walk([[4], [4, 5], [4, 5, 6], [9], [9, 4]])
    assert ((states == -1).tolist(), trie.rows_at(states).tolist()) == ([0, 0, 0, 1, 1], [-1, 0, 1, -1, -1])
    for eos, legal in ((None, [[5], [6], [], [], []]), (0, [[5], [0, 6], [0], [0], [0]])):
        out = np.empty((5, 10))
        trie.mask(np.zeros((5, 10)), states, eos, out)
        assert [np.flatnonzero(row == 0).tolist() for row in out] == legal
    trie = ww.Trie([[2, 1]], device=place.device)
    assert trie.best_steps(np.array([[0.5, 0.1, -inf]]), trie.walk([[]]), 2)[1].tolist() == [[2, -1]]


@everywhere
def test_what_is_no_state_or_symbol_is_off_the_trie(place):
    trie = ww.Trie([[0], [1]], device=place.device)
    root, states = trie.walk([[]])[0], place.put(np.arange(-3, 40))
    assert sorted(host(trie.rows_at(states)).tolist())[-3:] == [-1, 0, 1]
    assert (host(trie.step(states, place.put(np.zeros(43, "i1")))) >= 0).sum() == 1
    for symbols in ([-1, 2**31, 2**32], np.array([2**63, 2**63 + 1, 2**64 - 1], "u8")):
        assert host(trie.step(place.put([root] * 3), place.put(symbols))).tolist() == [-1] * 3


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((np.zeros((1, 5)), [0]), ValueError, "symbol 5, but logits has only 5"),
        ((np.zeros((2, 6)), [0]), ValueError, "a row for each"),
        ((np.zeros((1, 6), int), [0]), TypeError, "floats"),
        ((np.zeros((1, 6)), [0], 6), ValueError, "eos must be"),
        ((np.zeros((1, 6)), [0], None, np.zeros((1, 12))[:, ::2]), ValueError, "out must be"),
    ],
)
def test_bad_input_names_its_cause(arguments, error, message):
    with pytest.raises(error, match=message):
        ww.Trie([[5]]).mask(*arguments)
    with pytest.raises(TypeError, match="only integer keys"):
        ww.Trie(["a"]).walk(["a"])


def decode(trie, logits, start):
    states = trie.walk(start)
    for _ in range(2):
        states = trie.step(states, trie.best_steps(trie.mask(logits, states, [0, 1]), states, 1, [0, 1])[1][:, 0])
    return trie.rows_at(states)


def test_decoding_never_synchronizes():
    trie, given = (
        ww.Trie([[2, 3, 2], [2, 4, 2]], device=EMULATOR.device),
        map(EMULATOR.put, ([[0.0, 0, 0, 1, 2]], [[2]])),
    )
    before = emulator.CARD.waits
    assert host(decode(trie, *given)).tolist() == [1]
    assert emulator.CARD.waits == before


@needs_gpu
def test_a_decoding_loop_in_a_cuda_graph():
    import torch

    trie, graph = ww.Trie([[2, 3, 2], [2, 4, 2]], device="cuda"), torch.cuda.CUDAGraph()
    logits, start = torch.zeros(1, 5, device="cuda"), torch.tensor([[2]], device="cuda")
    with torch.cuda.graph(graph):
        rows = decode(trie, logits, start)
    for row in (0, 1):
        logits[0, 3 + row] = 1 + row
        graph.replay()
        assert rows.tolist() == [row]


@everywhere
@pytest.mark.parametrize("in_place", [False, True])
def test_rows_can_be_left_free(place, in_place):
    trie, given = ww.Trie([[1], [5000]], device=place.device), np.arange(3 * 5001, dtype="f4").reshape(3, -1)
    logits, states = place.put(given.copy()), place.put(trie.walk([[], [], [7]]))
    masked = host(trie.mask(logits, states, out=logits if in_place else None, where=place.put([False, True, False])))
    np.testing.assert_array_equal(masked[::2], given[::2])
    assert np.flatnonzero(masked[1] > -np.inf).tolist() == [1, 5000]
    with pytest.raises(ValueError, match="where must be a bool for each"):
        trie.mask(logits, states, where=[1, 0, 1])


@everywhere
@pytest.mark.parametrize("width", [0, 1])
def test_made_up_states_read_no_logit_past_the_row(place, width):
    trie = ww.Trie([[0, 1], []], device=place.device)
    trie.remove([[0, 1]])
    root = int(trie.walk([[]])[0])
    states = np.arange(trie._layout.first_state, root + 3)
    steps = trie.best_steps(place.put(np.zeros((states.size, width), "f4")), place.put(states), 1)
    assert set(host(steps.symbols).ravel()) <= {-1, *range(width)}


@on_gpus
def test_full_nodes_wide_nodes_and_tails_on_a_gpu(place):
    random = np.random.default_rng(0)
    keys = np.column_stack([np.arange(900) % 20, random.integers(20, size=(900, 5))])
    trie, expected = ww.Trie(keys, device=place.device), ww.Trie(keys)
    for _ in range(2):
        queries = np.where(random.random(keys.shape) < 0.1, random.integers(23, size=keys.shape), keys)
        states = trie.walk(queries[:, :0])
        for depth in range(1, 7):
            states = trie.step(states, queries[:, depth - 1])
            assert states.tolist() == trie.walk(queries[:, :depth]).tolist()
            assert (states >= 0).tolist() == (expected.walk(queries[:, :depth]) >= 0).tolist()
        assert trie.rows_at(states).tolist() == trie.find(queries).tolist() == expected.find(queries).tolist()
        for one in (trie, expected):
            one.insert(keys[:9] + 2), one.remove(keys[9:20])
        keys = np.concatenate([keys, keys[:9] + 2])
