"""As-of joins of hourly Parquet files on a local Dask cluster, whose workers have one thread and 1.2 GB each.

A day has 6 M trades and 18 M quotes, which are about 2 GB once decoded. The files are made in a temporary folder.
`python -m benchmarks 'cluster-*'` runs the rows, and `python -m benchmarks.clusters` one job of any size.
"""

import argparse
import contextlib
import logging
import os
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil

from benchmarks.harness import Result, add, agree

HOURS, TRADES, QUOTES, SYMBOLS = 24, 250_000, 750_000, 2000  # rows are for each hour
BUSY_SHARE = 0.9  # of the rows have the first symbol
HOUR = 3600 * 10**9
WARM_HOURS = 4
TURNS = 3

Join = Callable[[Any, Any, str | None], Any]


class Run(NamedTuple):
    seconds: float
    answer: tuple[int, int]
    peak: int  # the most bytes that any worker had in memory


def _write_hour(folder: Path, side: str, hour: int) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    random, size = np.random.default_rng([hour, len(side), ord(side[0])]), TRADES if side == "trades" else QUOTES
    times = (np.sort(random.integers(0, HOUR, size)) + (20_000 * 24 + hour) * HOUR).view("M8[ns]")
    symbols = np.where(random.random(size) < BUSY_SHARE, 0, random.integers(1, SYMBOLS, size))
    columns = {"time": times, "symbol": pa.array([f"S{number:04}" for number in range(SYMBOLS)]).take(symbols)}
    prices, sizes = (
        (["price", "fee"], ["size", "order"])
        if side == "trades"
        else (["bid", "ask", "high", "low"], ["bid_size", "ask_size", "bid_orders", "ask_orders", "venue"])
    )
    columns |= {name: random.integers(9000, 11_000, size) / 100 for name in prices}
    columns |= {name: random.integers(1, 1000, size) for name in sizes}
    pq.write_table(pa.table(columns), folder / side / f"{hour:05}.parquet")


@contextlib.contextmanager
def market(days: int) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as name, ThreadPoolExecutor(os.cpu_count()) as pool:
        for side in ("trades", "quotes"):
            Path(name, side).mkdir()
            list(pool.map(_write_hour, *zip(*((Path(name), side, hour) for hour in range(days * HOURS)), strict=True)))
        yield Path(name)


@contextlib.contextmanager
def cluster(workers: int) -> Iterator[Any]:
    from distributed import Client, LocalCluster

    threads = dict.fromkeys(("WARPWOOD_THREADS", "OMP_NUM_THREADS"), "1")
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.ERROR, "env": threads}
    with (
        LocalCluster(n_workers=workers, threads_per_worker=1, memory_limit="1.2GB", **options) as local,
        Client(local) as client,
    ):
        yield client


def ours(trades: Any, quotes: Any, by: str | None) -> Any:
    from warpwood import dask as wd

    return wd.join_asof(trades, quotes, on="time", by=by)


def theirs(trades: Any, quotes: Any, by: str | None) -> Any:
    import dask.dataframe as dd

    return dd.merge_asof(trades, quotes, on="time", by=by)


def _totals(joined: Any) -> Any:
    """It takes whole partitions, so that neither side can leave a column out."""
    import pandas as pd

    return pd.DataFrame({"rows": [len(joined)], "total": [int((joined["size"] * joined["bid_size"]).sum())]})


def _job(join: Join, folder: Path, by: str | None, hours: int | None = None) -> tuple[int, int]:
    import dask.dataframe as dd

    trades, quotes = (
        dd.read_parquet(sorted(map(str, (folder / side).iterdir()))[:hours]) for side in ("trades", "quotes")
    )
    totals = join(trades, quotes, by).map_partitions(_totals, meta={"rows": "i8", "total": "i8"}).compute()
    return int(totals.rows.sum()), int(totals.total.sum())


def _warm_worker(join: Join, folder: Path, by: str | None) -> None:
    import dask

    with dask.config.set(scheduler="sync"):
        _job(join, folder, by, 2)


def warm(client: Any, join: Join, folder: Path, by: str | None) -> None:
    """Have the client and every worker import what the job needs, and load its kernels."""
    _job(join, folder, by, WARM_HOURS)
    client.run(_warm_worker, join, folder, by)


def run(client: Any, join: Join, folder: Path, by: str | None) -> Run:
    """From the names of the files to the totals."""
    workers, sizes, done = list(map(psutil.Process, client.run(os.getpid).values())), [0], threading.Event()

    def watch() -> None:
        while not done.wait(0.05):
            sizes.append(max(worker.memory_info().rss for worker in workers))

    with ThreadPoolExecutor(1) as pool:
        watching, start = pool.submit(watch), time.perf_counter()
        try:
            answer, seconds = _job(join, folder, by), time.perf_counter() - start
        finally:
            done.set()
        watching.result()  # it raises if a worker was killed
    return Run(seconds, answer, max(sizes))


def alone(workers: int, folder: Path, by: str | None, join: Join = ours, turns: int = 1) -> Run:
    """The median of some runs on a cluster of their own."""
    with cluster(workers) as client:
        warm(client, join, folder, by)
        return sorted(run(client, join, folder, by) for _ in range(turns))[turns // 2]


def against_dask(by: str | None) -> Result:
    with market(1) as folder, cluster(1) as client:
        for join in (ours, theirs):
            warm(client, join, folder, by)
        turns = [(run(client, ours, folder, by), run(client, theirs, folder, by)) for _ in range(TURNS)]
    own, peer = sorted(turns, key=lambda turn: turn[1].seconds / turn[0].seconds)[TURNS // 2]
    agree(own.answer == peer.answer)
    return Result(peer.seconds / own.seconds, own.seconds, "Dask's merge_asof", peer.seconds)


def ten_times() -> Result:
    """The workers' limit holds the memory: one that outgrows it is killed, which fails the row."""
    with market(1) as day, market(10) as days:
        small, large = alone(1, day, "symbol", turns=TURNS), alone(1, days, "symbol")
    agree(large.answer[0] == 10 * small.answer[0])
    return Result(large.seconds / small.seconds, large.seconds, "one day", small.seconds)


def sixteen_workers() -> Result:
    with market(10) as folder:
        one, many = (alone(workers, folder, "symbol") for workers in (1, min(os.cpu_count() or 1, 16)))
    agree(one.answer == many.answer)
    return Result(one.seconds / many.seconds, many.seconds, "one worker", one.seconds)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.clusters", description=__doc__)
    parser.add_argument("--days", type=int, default=1, help="how many times the data")
    parser.add_argument("--workers", type=int, nargs="+", default=[1], help="a run for each of these")
    parser.add_argument("--turns", type=int, default=1, help="report the median of so many runs")
    parser.add_argument("--no-by", action="store_true", help="join by time alone")
    parser.add_argument("--peer", action="store_true", help="run Dask's merge_asof too")
    options, runs = parser.parse_args(), []
    with market(options.days) as folder:
        for workers in options.workers:
            for name, join in {"warpwood": ours, **({"merge_asof": theirs} if options.peer else {})}.items():
                runs.append(last := alone(workers, folder, None if options.no_by else "symbol", join, options.turns))
                agree(last.answer == runs[0].answer)
                figures = f"{last.seconds:.2f} s, {runs[0].seconds / last.seconds:.2f}x the speed of the first"
                print(f"{name}, {workers} workers: {figures}, at most {last.peak / 1e6:.0f} MB a worker", flush=True)


add("cluster-join-no-by", "cpu", "x faster", 2, 5, against_dask, None)
add("cluster-join-busy-symbol", "cpu", "x faster", 2, 5, against_dask, "symbol")
add("cluster-join-ten-times", "cpu", "x the time", 12, 10, ten_times)
add("cluster-join-16-workers", "cpu", "x faster", 7, 12, sixteen_workers)

if __name__ == "__main__":
    main()
