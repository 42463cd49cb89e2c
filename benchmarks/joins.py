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
CHROMOSOMES, CHROMOSOME_LENGTH = 24, 125 * 10**6
ENTITIES, MONTH = 200_000, 30 * 86_400 * 10**9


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


def events(size: int, columns: list[str]) -> Any:
    """A month of events in order of time, each of one of the entities, whose ids have 29 bytes."""
    import pandas as pd

    random = np.random.default_rng(size)
    ids = pd.Series([f"user_{number:024x}" for number in np.random.default_rng(0).integers(2**62, size=ENTITIES)])
    times = np.cumsum(1 + random.exponential(MONTH // size, size).astype(np.int64)).view("M8[ns]")
    frame = pd.DataFrame({"time": times, "id": ids.array.take(random.integers(ENTITIES, size=size))})
    return frame.assign(**{name: random.random(size) for name in columns})


def join_long_ids(left_size: int) -> Result:
    """Against the faster of pandas and Polars, on its own frames. Each may first drop the ids that are not wanted."""
    import polars as pl

    frames = events(left_size, ["label"]), events(2 * 10**6, ["spend", "score"])
    left, right = in_polars = [*map(pl.from_pandas, frames)]
    pandas_ways = {
        "pandas": partial(_by_pandas, *frames, "id", True),
        "pandas, filtered": lambda: _by_pandas(frames[0], frames[1][frames[1].id.isin(frames[0].id)], "id", True),
    }
    polars_ways = {
        "Polars": partial(_by_polars, left, right, "id", True),
        "Polars, filtered": lambda: _by_polars(
            left, right.filter(pl.col("id").is_in(left["id"].implode())), "id", True
        ),
    }
    results = []
    for given, peers in ((frames, pandas_ways), (in_polars, polars_ways)):
        ours = partial(ww.join_asof, *given, "time", by="id")
        agree(all(ours().equals(peer()) for peer in peers.values()))
        results.append(speedup(ours, peers))
    return min(results, key=lambda result: result.peer_seconds)


def _same_features(ours: Any, theirs: Any, names: Any) -> bool:
    """Polars keeps a running variance, which drifts. A null becomes NaN."""
    return all(np.allclose(ours[name].to_numpy(), theirs[name].to_numpy(), 1e-6, 1e-6, True) for name in names)


def rolling_features(entities: str) -> Result:
    """Four functions over three windows, by few symbols or by many long ids, against the fastest of Polars' ways."""
    import polars as pl

    if entities == "symbol":
        frame, windows = pl.from_pandas(market(2 * 10**6, ["size"], "str")), ("1m", "10m", "1h")
    else:
        frame, windows = pl.from_pandas(events(2 * 10**6, ["size"])), ("1h", "1d", "7d")
    agg = {f"{how}_{window}": ("size", how, window) for window in windows for how in ("sum", "mean", "max", "std")}
    rolled = {name: getattr(pl.col("size"), f"rolling_{how}_by")("time", span) for name, (_, how, span) in agg.items()}

    def ours() -> Any:
        return ww.join_window(frame, frame, "time", by=entities, window=None, agg=agg)

    def by_column() -> Any:
        return frame.with_columns(**{name: column.over(entities) for name, column in rolled.items()})

    def by_group() -> Any:
        """Its rows come by group, and it need not restore their order."""
        return frame.group_by(entities).agg("time", "size", **rolled).explode("time", "size", *agg)

    def by_frame() -> Any:
        """The same."""
        return [
            frame.rolling("time", period=window, group_by=entities).agg(
                getattr(pl.col("size"), how)().alias(name) for name, (_, how, own) in agg.items() if own == window
            )
            for window in windows
        ]

    agree(_same_features(ours(), by_column(), agg))
    return speedup(ours, {"Polars over": by_column, "Polars group_by": by_group, "Polars rolling": by_frame})


def quotes_round_trades() -> Result:
    """Polars has no window join. It rolls over both frames together, with each trade moved to the end of its window."""
    import polars as pl

    trades, quotes = (pl.from_pandas(market(size * 10**6, [name], "str")) for size, name in ((1, "price"), (4, "bid")))
    agg, bid = {how: ("bid", how) for how in ("count", "mean", "max", "std")}, pl.col("bid")
    rolled = {how: getattr(bid, f"rolling_{how}_by")("time", "2s") for how in ("mean", "max", "std")}
    rolled["count"] = bid.is_not_null().cast(int).rolling_sum_by("time", "2s")

    def ours() -> Any:
        return ww.join_window(trades, quotes, "time", by="symbol", window=("-1s", "1s"), agg=agg)

    def together() -> Any:
        moved = trades.with_columns(pl.col("time") + pl.duration(nanoseconds=10**9), bid=pl.lit(None, float))
        return moved.merge_sorted(quotes.select("time", "symbol", pl.lit(None, float).alias("price"), "bid"), "time")

    def by_column() -> Any:
        columns = {name: column.over("symbol") for name, column in rolled.items()}
        return together().with_columns(**columns).drop_nulls("price")

    def by_group() -> Any:
        """Its rows come by symbol, and it need not restore their order."""
        groups = together().group_by("symbol").agg("time", "price", **rolled)
        return groups.explode("time", "price", *agg).drop_nulls("price")

    def by_frame() -> Any:
        """The same."""
        functions = (getattr(bid, how)().alias(how) for how in agg)
        return together().rolling("time", period="2s", group_by="symbol").agg(pl.col("price").last(), *functions)

    agree(_same_features(ours(), by_column(), agg))
    return speedup(ours, {"Polars over": by_column, "Polars group_by": by_group, "Polars rolling": by_frame})


def regions(size: int, longest: int) -> Any:
    """Intervals of up to so many base pairs on the chromosomes of a genome, in no order."""
    import pandas as pd

    random = np.random.default_rng(size)
    names = pd.array([f"chr{number}" for number in range(1, CHROMOSOMES + 1)], "str")
    starts = random.integers(CHROMOSOME_LENGTH, size=size)
    columns = {"start": starts, "end": starts + random.integers(1, longest, size), "score": random.random(size)}
    return pd.DataFrame({"chrom": names.take(random.integers(CHROMOSOMES, size=size)), **columns})


def overlap_join() -> Result:
    """Against the faster of bioframe and polars-bio, on its own frames. A peer may give its rows in any order.

    polars-bio needs an older Polars than the other rows, so install it and bioframe in an environment of their own.
    """
    import bioframe
    import polars as pl
    import polars_bio

    polars_bio.set_option("datafusion.execution.target_partitions", "1")
    frames = regions(2 * 10**6, 300), regions(500_000, 12_000)
    in_polars = [*map(pl.from_pandas, frames)]
    for frame in in_polars:
        frame.config_meta.set(coordinate_system_zero_based=True)
    by_bioframe = partial(bioframe.overlap, *frames, how="inner", suffixes=("", "_right"), ensure_int=False)
    by_polars_bio = partial(polars_bio.overlap, *in_polars, suffixes=("", "_right"), output_type="polars.DataFrame")
    results = []
    for name, peer, given in (("bioframe", by_bioframe, frames), ("polars-bio", by_polars_bio, in_polars)):
        ours = partial(ww.join_overlap, *given, ("start", "end"), by="chrom")
        pairs = [np.sort(np.asarray(one["score"]) + 1j * np.asarray(one["score_right"])) for one in (ours(), peer())]
        agree(np.array_equal(*pairs))
        results.append(speedup(ours, {name: peer}))
    return min(results, key=lambda result: result.peer_seconds)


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
add("join-long-ids", "cpu", "x faster", 1.3, 3, with_threads, 1, join_long_ids, 10**6)
add("join-long-ids-few-rows", "cpu", "x faster", 1, 3, with_threads, 1, join_long_ids, 1000)
add("join-window-features", "cpu", "x faster", 1.5, 3, with_threads, 1, rolling_features, "symbol")
add("join-window-features-long-ids", "cpu", "x faster", 1.5, 3, with_threads, 1, rolling_features, "id")
add("join-window-quotes", "cpu", "x faster", 8, 15, with_threads, 1, quotes_round_trades)
add("join-overlap", "cpu", "x faster", 2.5, 5, with_threads, 1, overlap_join)
add("window-sum", "cpu", "x faster", 0.7, 1.5, with_threads, 1, rolling_sum)
add("intervals", "cpu", "x faster", 3, 8, with_threads, 1, overlaps)
add("intervals-ruranges", "cpu", "x faster", 0.5, 1.4, with_threads, 1, overlaps_beside_ruranges)
add("intervals", "cuda", "ms", 30, 8, overlaps_on_gpu)
