"""A signal that arrives during a kernel is handled while Numba converts its result, since that runs Python code.

For a lone array, Numba passes the handler's exception on. For a tuple that holds arrays it raises SystemError instead,
and for a named tuple it crashes.
"""

import ast
import re
import subprocess
import sys
from pathlib import Path

import warpwood as ww

INTERRUPTS = """
import itertools, sys, numpy as np, warpwood as ww
ww.set_threads(1)
numbers = np.random.default_rng(0).permutation(70_000)
tree, words = ww.SearchTree(numbers), ww.Trie(["1", "12", "345"])
graph, text = ww.Graph(np.arange(99), np.arange(1, 100)), "12345" * 9_000
calls = {
    "sort": lambda: ww.SearchTree(numbers).rows,
    "search": lambda: tree.find(numbers),
    "within": lambda: graph.within([0, 5], 3)[0].values,
    "paths": lambda: graph.paths([0, 5], [9, 9])[0].values,
    "short scan": lambda: words.scan("12345").row,
    "long scan": lambda: words.scan(text, overlapping=True).row,
    "topk": lambda: ww.topk(numbers.reshape(70, -1), 3)[1],
}

def is_interrupted(call, step):
    steps = itertools.count()
    def press(frame, event, _):
        if event == "call" and frame.f_globals.get("__name__", "").startswith("numba.") and next(steps) == step:
            raise KeyboardInterrupt
    sys.setprofile(press)
    try:
        call()
    except KeyboardInterrupt:
        return True
    finally:
        sys.setprofile(None)
    assert next(steps) <= step, "the interrupt was lost"
    return False

interrupts = 0
for name, call in calls.items():
    expected = call()
    interrupts += next(step for step in itertools.count() if not is_interrupted(call, step))
    assert np.array_equal(call(), expected), name
assert interrupts
"""


def test_ctrl_c_anywhere_in_numba_is_a_keyboard_interrupt():
    done = subprocess.run([sys.executable, "-c", INTERRUPTS], capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stderr) == (0, "")


def is_compiled(function):
    return any(re.search(r"kernel|inline|jitable|\.method", ast.unparse(mark)) for mark in function.decorator_list)


def returns_objects(function):
    """Whether its result is more than one array, or than numbers in plain tuples."""
    names = set(re.findall(r"\w+", ast.unparse(function.returns)))
    return names != {"HostArray"} and not names <= {"None", "bool", "int", "float", "Any", "tuple"}


def python_calls(node):
    """Yields the names that uncompiled code calls."""
    if isinstance(node, ast.Call):
        yield ast.unparse(node.func).rpartition(".")[2]
    if not (isinstance(node, ast.FunctionDef) and is_compiled(node)):
        for child in ast.iter_child_nodes(node):
            yield from python_calls(child)


def unsafe_kernels(module):
    functions = [node for node in module.body if isinstance(node, ast.FunctionDef)]
    return {function.name for function in functions if is_compiled(function) and returns_objects(function)}


def test_python_calls_no_kernel_that_returns_objects():
    modules = [ast.parse(path.read_text("utf-8")) for path in Path(ww.__file__).parent.rglob("cpu/*.py")]
    public = {name for module in modules for name in unsafe_kernels(module) if not name.startswith("_")}
    assert public, "some kernels return objects to other kernels"
    for module in modules:
        assert (public | unsafe_kernels(module)) & set(python_calls(module)) == set()
