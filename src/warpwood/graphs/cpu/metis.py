"""Nested dissection by METIS, in a process of its own.

While METIS runs it catches SIGTERM for the whole process, and does a longjmp through a thread-local buffer. So the
signal would be lost, or crash another thread. In a child process it can also be interrupted, and holds no GIL.
"""

from __future__ import annotations

import importlib.util
import os
import subprocess
import sys

import numpy as np

from warpwood.arrays.memory import INT64, HostArray
from warpwood.system.forks import fork_barrier

# The child reads the number of offsets, the offsets and the neighbours, as int64, and writes the order. It blocks
# signals, since a scheduler sends them to every process of a job. METIS may print, so stdout is redirected.
PROGRAM = """
import os, signal, sys
if hasattr(signal, "pthread_sigmask"):
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM})
answer = os.fdopen(os.dup(1), "wb")
os.dup2(2, 1)
sys.path[:] = sys.argv[1:]
import array, pymetis
words = memoryview(sys.stdin.buffer.read()).cast("q")
order, _ = pymetis.nested_dissection(pymetis.CSRAdjacency(words[1 : words[0] + 1], words[words[0] + 1 :]))
answer.write(array.array("q", order))
answer.close()
"""


def require_metis() -> None:
    if importlib.util.find_spec("pymetis") is None:
        raise RuntimeError(
            "prepare needs pymetis, which has no wheel for Windows or for Linux on Arm; install it from conda-forge, "
            "or with pip and a C++ compiler, or load a router that was saved on another machine"
        )


def metis_order(offsets: HostArray, neighbours: HostArray) -> HostArray:
    request = np.concatenate([[offsets.size], offsets, neighbours], dtype=INT64)
    command = [sys.executable, "-I", "-S", "-c", PROGRAM, *map(os.fspath, sys.path)]
    with fork_barrier():  # a forked child would hold the pipe open, and METIS would never see its end
        done = subprocess.run(command, input=request.data.cast("B"), capture_output=True, start_new_session=True)
    if done.returncode:
        reason = done.stderr.decode(errors="replace").strip().rpartition("\n")[2] or f"exit status {done.returncode}"
        raise RuntimeError(f"METIS could not order the graph: {reason}")
    return np.frombuffer(done.stdout, INT64)
