"""Joins two Dask data frames by cutting both into *pieces*, each of which covers a span of time.

`survey.py` finds the span of each partition. Partitions that hardly overlap are the pieces as they are, and others are
shuffled into pieces (`shuffle.py`). Each left piece is then joined, by the call for one machine, to a few right pieces
and to the rows that are carried over from all the others (`reach.py`, `right_side.py`). `plan.py` takes these steps.

Only that last call compares keys. All before it may hand it rows that it does not need, and never leaves out one that
it does. So a *time* here is any key rounded to a float, and every bound is widened by more than that rounding.
"""

from warpwood.dask.by_time.plan import join_by_time
from warpwood.dask.by_time.reach import Reach
from warpwood.dask.by_time.survey import with_columns

__all__ = ["Reach", "join_by_time", "with_columns"]
