"""The CPU back end: Numba kernels over ranges, on the thread pool."""

import importlib

from warpwood.system.signals import away_from_signals

# An import of Numba that Ctrl-C cuts short cannot be repeated: every later call would fail.
away_from_signals(lambda: importlib.import_module("numba"))
