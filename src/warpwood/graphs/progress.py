"""The progress bar of a long call."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from warpwood.system.forks import LazyModule

rich_console = LazyModule("rich.console")
rich_progress = LazyModule("rich.progress")

NO_BAR: AbstractContextManager[Callable[[int], None]] = nullcontext(lambda _: None)


def progress_bar(shown: bool, total: int, title: str = "Searching") -> AbstractContextManager[Callable[[int], None]]:
    return _shown_bar(total, title) if shown else NO_BAR


@contextmanager
def _shown_bar(total: int, title: str) -> Iterator[Callable[[int], None]]:
    with rich_progress.Progress(console=rich_console.Console(stderr=True), redirect_stdout=False) as bar:
        task = bar.add_task(title, total=total)
        yield lambda count: bar.advance(task, count)
