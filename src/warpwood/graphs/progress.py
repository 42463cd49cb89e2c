"""The progress bar of a long call."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from warpwood.system.forks import LazyModule

rich_console = LazyModule("rich.console")
rich_progress = LazyModule("rich.progress")


@contextmanager
def progress_bar(shown: bool, total: int, title: str = "Searching") -> Iterator[Callable[[int], None]]:
    if not shown:
        yield lambda _: None
        return
    with rich_progress.Progress(console=rich_console.Console(stderr=True), redirect_stdout=False) as bar:
        task = bar.add_task(title, total=total)
        yield lambda count: bar.advance(task, count)
