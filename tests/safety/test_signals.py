"""Signals that arrive while LLVM or METIS is at work."""

import signal
import subprocess
import sys

import numpy as np
import pytest

import warpwood as ww
from tests.graphs.networks import grid
from warpwood.graphs.cpu import metis

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")

CTRL_C_IN_LLVM = """
import os, signal, sys, threading, time, warpwood as ww

def press(frame, event, _):
    if event == "call" and frame.f_code.co_name == "_find_module_ptr":  # a callback from C
        sys.setprofile(None), threading.setprofile(None)
        os.kill(os.getpid(), signal.SIGINT)
        time.sleep(0.1)

tree = ww.SearchTree([1, 2])
sys.setprofile(press), threading.setprofile(press)
try:
    tree.find([2])
except KeyboardInterrupt:
    print("interrupted", tree.find([2]))
"""

SIGTERM_IN_METIS = """
import os, signal, subprocess, threading, warpwood as ww
from tests.graphs.networks import grid
seen, routers, graph = [], [], ww.Graph(*grid(150))
signal.signal(signal.SIGTERM, lambda *_: seen.append(1))
sender = subprocess.Popen(["sh", "-c", f"while kill -TERM {os.getpid()}; do sleep 0.02; done"], stderr=subprocess.PIPE)
worker = threading.Thread(target=lambda: routers.append(graph.prepare()))
worker.start(), routers.append(graph.prepare()), worker.join()
print(bool(seen), [router.distances(0)[-1] == graph.distances(0)[-1] for router in routers].count(True))
sender.kill(), sender.wait()
"""


def output_of(program, **options):
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=300, **options)
    return done.stdout.strip(), done.stderr


def test_ctrl_c_while_a_kernel_loads_is_neither_lost_nor_fatal():
    assert output_of(CTRL_C_IN_LLVM) == ("interrupted [1]", "")


def test_sigterm_during_prepare_reaches_its_handler():
    assert output_of(SIGTERM_IN_METIS) == ("True 2", "")


@pytest.mark.parametrize("error", [SystemExit, TimeoutError])
def test_an_interrupted_prepare_leaves_no_process(error, monkeypatch):
    import psutil

    ww.Graph(*grid(9)).prepare()
    before, start = psutil.Process().children(), metis.Metis.start

    def interrupted(process):
        start(process)
        signal.setitimer(signal.ITIMER_REAL, 0.001)

    def give_up(*_):
        raise error

    monkeypatch.setattr(metis.Metis, "start", interrupted)
    handler = signal.signal(signal.SIGALRM, give_up)
    try:
        with pytest.raises(error):
            ww.Graph(*grid(60)).prepare()
    finally:
        signal.signal(signal.SIGALRM, handler)
    assert psutil.Process().children() == before


@pytest.mark.parametrize(
    ("program", "reason"), [("1 / 0", "ZeroDivisionError"), ("import os; os._exit(7)", "status 7")]
)
def test_prepare_says_why_metis_ended(program, reason, monkeypatch):
    monkeypatch.setattr(metis, "PROGRAM", program)
    with pytest.raises(RuntimeError, match=f"METIS could not order the graph: .*{reason}"):
        ww.Graph(*grid(100)).prepare()


def test_only_prepare_needs_pymetis(tmp_path, monkeypatch):
    graph = ww.Graph(*grid(9))
    graph.prepare().save(tmp_path / "router.ww")
    monkeypatch.setitem(sys.modules, "pymetis", None)
    np.testing.assert_array_equal(ww.load(tmp_path / "router.ww").distances(0), graph.distances(0))
    with pytest.raises(RuntimeError, match="prepare needs pymetis"):
        graph.prepare()


def test_disabling_numba_is_refused_by_name():
    program = "import os; os.environ['NUMBA_DISABLE_JIT'] = '1'; import warpwood; warpwood.topk([1], 1)"
    assert "RuntimeError: warpwood's CPU kernels cannot run uncompiled" in output_of(program)[1]
