"""A family is imported when it is first used. Each test needs a process in which none has been."""

import os
import pickle
import subprocess
import sys

import pytest

import warpwood as ww


def output_of(program, given=b""):
    command = [sys.executable, "-W", "ignore", "-c", f"import os, pickle, sys, warpwood as ww\n{program}"]
    return subprocess.run(command, input=given, stdout=subprocess.PIPE, timeout=120, check=True).stdout.decode().strip()


def test_only_the_families_in_use_are_imported():
    program = "ww.Trie; print([name for name in ('trees', 'tries', 'graphs') if f'warpwood.{name}' in sys.modules])"
    assert output_of(program) == "['tries']"


def test_every_public_name_is_found_and_no_other():
    assert [getattr(ww, name).__name__ for name in ww.__all__] == ww.__all__
    with pytest.raises(AttributeError, match="module 'warpwood' has no attribute 'Tree'"):
        _ = ww.Tree


def test_a_file_opens_before_its_family_is_used(tmp_path):
    ww.SearchTree([5]).save(path := tmp_path / "tree.ww")
    assert output_of(f"print(type(ww.load({str(path)!r})).__name__)") == "SearchTree"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_fork_waits_for_the_import_that_unpickling_starts():
    program = """
import faulthandler, threading, time

def stall(event, arguments):
    if event == "import" and arguments[0] == "warpwood.tries.trie.layout":
        is_importing.set()
        time.sleep(0.3)

is_importing = threading.Event()
sys.addaudithook(stall)
threading.Thread(target=pickle.load, args=[sys.stdin.buffer]).start()
assert is_importing.wait(60)
if not os.fork():
    faulthandler.dump_traceback_later(20, exit=True)
    print(ww.Trie.__name__, flush=True)
    os._exit(0)
os.wait()
"""
    assert output_of(program, pickle.dumps(ww.Trie(["a"]))) == "Trie"


def test_torch_compile_may_be_the_first_to_use_a_name():
    pytest.importorskip("torch")
    program = """
import torch
best = torch.compile(lambda x: ww.topk(x, 1).indices, fullgraph=True, backend="eager")
print(best(torch.tensor([1, 3, 2])).tolist())
"""
    assert output_of(program) == "[1]"
