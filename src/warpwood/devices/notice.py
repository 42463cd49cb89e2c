"""Tells a user at a terminal why a first call is slow."""

from __future__ import annotations

import contextlib
import sys
import time

PATIENCE_SECONDS = 2.0
MESSAGE = "warpwood: compiling kernels, which happens once; `warpwood compile` does it ahead of time"


class CompileNotice:
    """Adds up this process's time in compilers, and prints MESSAGE once when that exceeds PATIENCE_SECONDS."""

    def __init__(self) -> None:
        self.is_wanted = True
        self._seconds, self._mark = 0.0, time.monotonic()

    def began(self) -> None:
        self._mark = time.monotonic()

    def ended(self) -> None:
        """Adds the time since the mark. One kernel may compile within another, whose time then counts from here."""
        now = time.monotonic()
        self._seconds, self._mark = self._seconds + now - self._mark, now
        if self.is_wanted and self._seconds > PATIENCE_SECONDS:
            self.is_wanted = False
            with contextlib.suppress(AttributeError, OSError, ValueError):  # stderr may be missing or closed
                if sys.stderr.isatty():
                    print(MESSAGE, file=sys.stderr, flush=True)


notice = CompileNotice()
