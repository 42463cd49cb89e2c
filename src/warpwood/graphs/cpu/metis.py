"""Nested dissection by METIS, in a process of its own.

While METIS runs it catches SIGTERM for the whole process, and does a longjmp through a thread-local buffer. So the
signal would be lost, or crash another thread. In a child process it can also be interrupted, and holds no GIL.
"""

from __future__ import annotations

import contextlib
import errno
import importlib.util
import os
import subprocess
import sys
from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from warpwood.arrays.memory import INT64, HostArray
from warpwood.system.forks import fork_barrier

# For each graph, the child reads two lengths, the offsets and the neighbours, as int64, and writes the order. It blocks
# signals, since a scheduler sends them to every process of a job. What METIS prints is discarded.
PROGRAM = """
import os, signal, sys
if hasattr(signal, "pthread_sigmask"):
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM})
answer, sys.stderr, nowhere = os.fdopen(os.dup(1), "wb"), os.fdopen(os.dup(2), "w"), os.open(os.devnull, os.O_WRONLY)
os.dup2(nowhere, 1), os.dup2(nowhere, 2)
sys.path[:] = sys.argv[1:]
import array, pymetis
def read(count):
    return array.array("q", sys.stdin.buffer.read(8 * count))  # pymetis would copy a memoryview item by item
while lengths := read(2):
    order, _ = pymetis.nested_dissection(pymetis.CSRAdjacency(*map(read, lengths)))
    answer.write(array.array("q", order))
    answer.flush()
"""
# METIS allocates and frees at every level. A new process would hand that memory back to the system each time.
KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(1 << 24), "MALLOC_TRIM_THRESHOLD_": str(1 << 28)}


def require_metis() -> None:
    if importlib.util.find_spec("pymetis") is None:
        raise RuntimeError(
            "prepare needs pymetis, which has no wheel for Windows or for Linux on Arm; install it from conda-forge, "
            "or with pip and a C++ compiler, or load a router that was saved on another machine"
        )


@contextlib.contextmanager
def _unless_closed() -> Iterator[None]:
    """Ignores a write to a pipe that the child has closed. Other errors pass, such as an alarm's `TimeoutError`."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.EPIPE, errno.EINVAL):  # the second is what Windows reports
            raise


class Metis:
    """One child process, for all the graphs that are ordered within a `with` block."""

    _child: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._child is not None:
            with _unless_closed(), self._child:
                self._child.kill()

    def start(self) -> None:
        """Starting takes as long as ordering a town, so a caller with other work to do may ask for it early."""
        if self._child is None:
            command = [sys.executable, "-I", "-S", "-c", PROGRAM, *map(os.fspath, sys.path)]
            pipes: Any = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
            with fork_barrier():  # a forked process would hold the child's ends of the pipes open
                self._child = subprocess.Popen(command, env=KEEP_MEMORY | os.environ, start_new_session=True, **pipes)

    def order(self, offsets: HostArray, neighbours: HostArray) -> HostArray:
        self.start()
        child, order = self._child, np.empty(offsets.size - 1, INT64)
        with _unless_closed():  # if the child has ended, it is asked why
            child.stdin.write(np.concatenate([[offsets.size, neighbours.size], offsets, neighbours], dtype=INT64))
            child.stdin.flush()
        if child.stdout.readinto(order) < order.nbytes:
            reason = child.stderr.read().decode(errors="replace").strip().rpartition("\n")[2]
            raise RuntimeError(f"METIS could not order the graph: {reason or f'exit status {child.wait()}'}")
        return order
