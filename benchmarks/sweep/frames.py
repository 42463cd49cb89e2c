"""Joins of pandas frames, sorted by time, with 64 groups. The plain way is pandas', on the CPU also beside a GPU."""

from functools import partial
from typing import Any

import numpy as np

import warpwood as ww
from benchmarks.sweep.entries import Given, Job, entry

PANDAS = ("pandas",)


def frame(given: Given) -> Any:
    import pandas as pd

    times, groups = np.sort(given.distinct(given.size)), given.below(64)
    return pd.DataFrame({"time": times.view("M8[s]"), "group": groups, "value": given.floats().astype(float)})


@entry("join_asof", PANDAS)
def asof(given: Given) -> Job:
    import pandas as pd

    sides = frame(given), frame(given)
    ours = partial(ww.join_asof, *sides, "time", by="group", device=given.device)
    plain = lambda: pd.merge_asof(*sides, on="time", by="group")["value_y"]  # noqa: E731
    return Job(lambda: ours()["value_right"], "merge_asof", plain)


@entry("join_window", PANDAS)
def window(given: Given) -> Job:
    rows, agg = frame(given), {"mean": ("value", "mean")}
    ours = partial(ww.join_window, rows, rows, "time", by="group", window="1h", agg=agg, device=given.device)
    order = np.argsort(rows["group"].to_numpy(), kind="stable")
    plain = lambda: rows.groupby("group").rolling("1h", on="time")["value"].mean()  # noqa: E731
    return Job(ours, "groupby and rolling", plain, lambda joined: joined["mean"].to_numpy(float)[order])


@entry("join_overlap", PANDAS)
def overlap(given: Given) -> Job:
    """Facts, and periods that follow one another."""
    import pandas as pd

    bounds, facts = np.sort(given.distinct(given.size + 1)), pd.DataFrame({"time": given.below(16 * given.size)})
    periods = pd.DataFrame({"since": bounds[:-1], "until": bounds[1:], "value": given.floats()})

    def plain() -> Any:
        rows = np.searchsorted(periods["since"], facts["time"], "right") - 1
        inside = (rows >= 0) & (facts["time"].to_numpy() < periods["until"].to_numpy()[rows])
        return pd.concat([facts[inside], periods.iloc[rows[inside]].set_axis(facts.index[inside])], axis=1)["value"]

    ours = partial(ww.join_overlap, facts, periods, left_on="time", right_on=("since", "until"), device=given.device)
    return Job(lambda: ours()["value"], "searchsorted and iloc", plain)
