"""A graph of Dask tasks that is written by hand, and the ways into and out of it."""

from __future__ import annotations

import uuid
from collections import UserDict
from collections.abc import Callable, Hashable
from typing import Any, TypeAlias

import dask
import dask.dataframe as dd
import pandas as pd
from dask.delayed import Delayed
from dask.task_spec import Task, TaskRef

# A task's argument: the result of another task, or a step that runs within the task, again for each task that has it.
Source: TypeAlias = Any


def step(function: Callable[..., object], *arguments: object) -> Source:
    return Task(None, function, *arguments)


class Tasks(UserDict[Hashable, Any]):
    def __init__(self, inputs: tuple[dd.DataFrame, ...] = ()) -> None:
        """`inputs` are kept alive, since a frame's graph may name futures that only the frame holds."""
        super().__init__()
        self._token, self._inputs = uuid.uuid4().hex, inputs

    def __getstate__(self) -> dict[str, Any]:
        """The scheduler needs only the tasks."""
        return self.__dict__ | {"_inputs": ()}

    def __dask_tokenize__(self) -> str:
        """Dask would otherwise hash every task, with any data in it."""
        return self._token

    def add(self, name: str, work: Source) -> Source:
        """Make a step into a task of its own, and return its result."""
        key = f"{name}-{self._token}", len(self)
        self[key] = Task(key, work.func, *work.args)
        return TaskRef(key)

    def partitions(self, frame: dd.DataFrame) -> list[Source]:
        """Return a source for each partition. One that needs no other task, as a file's does not, is a step."""
        with dask.config.set({"optimization.tune.active": False}):  # or the fewer the columns, the fewer the partitions
            frame = frame.optimize()
        graph, keys = dict(frame.__dask_graph__()), frame.__dask_keys__()
        if all(isinstance(graph[key], Task) and not graph[key].dependencies for key in keys):
            return [graph[key] for key in keys]
        self.update(graph)
        return list(map(TaskRef, keys))

    def compute(self, results: list[Source]) -> list[Any]:
        graph = {**self, self._token: Task(self._token, _listed, *results)}
        return list(Delayed(self._token, graph).compute())

    def as_frame(self, name: str, results: list[Source], meta: pd.DataFrame) -> dd.DataFrame:
        """The graph must not change afterwards."""
        return dd.from_graph(self, meta, (None,) * (len(results) + 1), [result.key for result in results], name)


def are_steps(sources: list[Source]) -> bool:
    return isinstance(sources[0], Task)


def _listed(*results: object) -> list[object]:
    return list(results)
