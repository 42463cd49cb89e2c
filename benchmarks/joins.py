"""The rows of joins from frames to a frame, of sums over windows, and of intervals.

Polars fixes its number of threads as it is imported, so each CPU row runs in a process of its own.
"""

import multiprocessing
import os
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any

import numpy as np

import warpwood as ww
from benchmarks import data
from benchmarks.harness import Result, add, agree, speedup, timed

SYMBOLS, TRADING_DAY, HOUR = 2000, 23_400 * 10**9, np.timedelta64(1, "h")
WINDOW = 1000  # base pairs


def with_threads(count: int, measure: Callable[..., Result], *given: Any) -> Result:
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, _limit_threads, (count,)) as process:
        return process.submit(measure, *given).result()


def _limit_threads(count: int) -> None:
    import pyarrow as pa

    os.environ["POLARS_MAX_THREADS"] = os.environ["RAYON_NUM_THREADS"] = str(count)
    pa.set_cpu_count(count)
    ww.set_threads(count)
    warnings.filterwarnings("ignore", "Sortedness of columns")


def market(size: int, columns: list[str], symbols: str | None, is_sorted: bool = True) -> Any:
    """A day of trades or quotes, at distinct times. The n-th symbol is traded 1/n as often as the first."""
    import pandas as pd

    random, step = np.random.default_rng(size), TRADING_DAY // size
    times = np.cumsum(1 + random.exponential(step, size).astype(np.int64))
    frame = pd.DataFrame({"time": (times if is_sorted else random.permutation(times)).view("M8[ns]")})
    if symbols:
        names = [np.base_repr(number * 7919 % 36 ** (3 + number % 2), 36) for number in range(1, 2 * SYMBOLS)]
        shares = 1 / np.arange(1, SYMBOLS + 1)
        codes = random.choice(SYMBOLS, size, p=shares / shares.sum())
        frame["symbol"] = pd.Series(pd.Categorical.from_codes(codes, list(dict.fromkeys(names))[:SYMBOLS])).astype(
            symbols
        )
    return frame.assign(**{name: random.random(size) for name in columns})


def _by_pandas(trades: Any, quotes: Any, by: str | None, is_sorted: bool) -> Any:
    import pandas as pd

    frames = (frame if is_sorted else frame.sort_values("time") for frame in (trades, quotes))
    return pd.merge_asof(*frames, on="time", by=by)


def _by_polars(trades: Any, quotes: Any, by: str | None, is_sorted: bool) -> Any:
    trades, quotes = (frame if is_sorted else frame.sort("time") for frame in (trades, quotes))
    return trades.join_asof(quotes, on="time", by=by)


def join(symbols: str | None, is_sorted: bool) -> Result:
    """Against the faster of pandas and Polars, on its own frames. A peer need not restore the order of the rows."""
    import polars as pl

    by, results = symbols and "symbol", []
    frames = market(2 * 10**6, ["price"], symbols, is_sorted), market(4 * 10**6, ["bid", "ask"], symbols, is_sorted)
    for name, peer, given in (("pandas", _by_pandas, frames), ("Polars", _by_polars, [*map(pl.from_pandas, frames)])):
        ours, theirs = partial(ww.join_asof, *given, "time", by=by), partial(peer, *given, by, is_sorted)
        joined = ours()
        agree(
            (joined.sort_values("time", ignore_index=True) if name == "pandas" else joined.sort("time")).equals(
                theirs()
            )
        )
        results.append(speedup(ours, {name: theirs}))
    return min(results, key=lambda result: result.peer_seconds)


def join_on_gpu() -> Result:
    """From pandas to pandas, with the copies both ways. The peer is warpwood on every core."""
    frames = market(1 << 24, ["price"], "str"), market(1 << 22, ["bid", "ask"], "str")
    on_gpu, on_cpu = (partial(ww.join_asof, *frames, "time", by="symbol", device=name) for name in ("cuda", "cpu"))
    agree(on_gpu().equals(_by_pandas(*frames, "symbol", True)))
    seconds = timed(on_gpu, gpu=True)
    return Result(seconds * 1e3, seconds, "warpwood on the CPU", timed(on_cpu))


def rolling_sum() -> Result:
    """Each trade's last hour in its symbol, with the build, against the faster of Polars' two ways."""
    import polars as pl

    trades = pl.from_pandas(market(2 * 10**6, ["size"], "str"))

    def ours() -> Any:
        times, symbols = trades["time"].to_numpy(), trades["symbol"]
        return ww.SearchTree(times, symbols).sum(trades["size"], times - HOUR, times, closed="right", by=symbols)

    def by_column() -> Any:
        return trades.select(pl.col("size").rolling_sum_by("time", "1h").over("symbol"))["size"]

    def by_frame() -> Any:
        return trades.rolling("time", period="1h", group_by="symbol").agg(pl.col("size").sum())

    agree(np.allclose(ours(), by_column(), rtol=1e-9, atol=1e-9))
    return speedup(ours, {"Polars rolling_sum_by": by_column, "Polars rolling": by_frame})


def _genome(window_count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The starts and ends of the exons and conserved elements, and the starts of random windows."""
    starts, ends = map(np.concatenate, zip(data.exons(), data.conserved_elements(), strict=True))
    return starts, ends, np.random.default_rng(0).integers(0, ends.max(), window_count)


def _pairs(starts: np.ndarray, ends: np.ndarray, lows: np.ndarray, highs: np.ndarray) -> tuple[Any, Any]:
    """The window and the feature of each overlap, with the build."""
    found = ww.IntervalTree(starts, ends).overlapping(lows, highs)
    return found.owners, found.values


def overlaps() -> Result:
    import polars as pl

    starts, ends, lows = _genome(2 * 10**6)
    highs = lows + WINDOW
    features = pl.DataFrame({"start": starts, "end": ends}).with_row_index("row")
    windows = pl.DataFrame({"low": lows, "high": highs}).with_row_index("window")
    ours = partial(_pairs, starts, ends, lows, highs)

    def by_polars() -> Any:
        conditions = pl.col("start") < pl.col("high"), pl.col("low") < pl.col("end")
        return windows.lazy().join_where(features.lazy(), *conditions).select("window", "row", "start").collect()

    agree(np.array_equal(ours(), by_polars().sort("window", "start", "row").select("window", "row").to_numpy().T))
    return speedup(ours, {"Polars join_where": by_polars})


def overlaps_beside_ruranges() -> Result:
    """The peer, which needs Python 3.12, may give its pairs in any order."""
    from ruranges.numpy import overlaps as sweep

    starts, ends, lows = _genome(2 * 10**6)
    highs = lows + WINDOW
    ours = partial(_pairs, starts, ends, lows, highs)
    theirs = partial(sweep, starts=lows, ends=highs, starts2=starts, ends2=ends, sort_output=False)
    windows, rows = theirs()
    order = np.lexsort((rows, starts[rows], windows))
    agree(np.array_equal(ours(), (windows[order], rows[order])))
    return speedup(ours, {"ruranges": theirs})


def overlaps_on_gpu() -> Result:
    import cupy

    starts, ends, lows = _genome(1 << 26)
    placed = [cupy.asarray(column) for column in (starts, ends, lows, lows + WINDOW)]

    def ours() -> Any:
        return ww.IntervalTree(*placed[:2]).overlapping(*placed[2:])

    found, expected = ours(), ww.IntervalTree(starts, ends).overlapping(lows, lows + WINDOW)
    agree(np.array_equal(found.offsets.get(), expected.offsets) and np.array_equal(found.values.get(), expected.values))
    seconds = timed(ours, gpu=True)
    return Result(seconds * 1e3, seconds)


for name, symbols in (("strings", "str"), ("categories", "category"), ("ungrouped", None)):
    add(f"join-sorted-{name}", "cpu", "x faster", 1, 2, with_threads, 1, join, symbols, True)
    if symbols:
        add(f"join-shuffled-{name}", "cpu", "x faster", 1.5, 3, with_threads, 1, join, symbols, False)
add("16-threads-join-sorted", "cpu", "x faster", 1, 3, with_threads, 16, join, "str", True)
add("16-threads-join-shuffled", "cpu", "x faster", 1, 3, with_threads, 16, join, "str", False)
add("join-pandas", "cuda", "ms", 300, 100, join_on_gpu)
add("window-sum", "cpu", "x faster", 0.7, 1.5, with_threads, 1, rolling_sum)
add("intervals", "cpu", "x faster", 3, 8, with_threads, 1, overlaps)
add("intervals-ruranges", "cpu", "x faster", 0.5, 1.4, with_threads, 1, overlaps_beside_ruranges)
add("intervals", "cuda", "ms", 30, 8, overlaps_on_gpu)
