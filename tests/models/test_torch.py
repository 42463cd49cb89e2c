"""Calls under torch.compile, make_fx, export, vmap and torch.func give what they give eagerly."""

import copy
import gc
import itertools
import pickle
import subprocess
import sys
import threading
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import warpwood as ww
from tests.models.calls import traceable_calls
from tests.places import needs_gpu, on_hardware

torch = pytest.importorskip("torch")
from functorch.compile import make_boxed_func  # noqa: E402
from torch._dynamo.backends.common import aot_autograd  # noqa: E402
from torch._dynamo.testing import CompileCounter  # noqa: E402
from torch._subclasses import FakeTensorMode  # noqa: E402
from torch.fx.experimental.proxy_tensor import make_fx  # noqa: E402
from torch.utils._pytree import tree_leaves  # noqa: E402


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()


def compiled(function, place, **options):
    """Inductor is slow to start, so the CPU has it only where it matters."""
    return torch.compile(function, backend="aot_eager" if place.name == "cpu" else "inductor", **options)


def same(found, expected):
    torch.testing.assert_close(tree_leaves(found), tree_leaves(expected), rtol=0, atol=0)


def all_calls(place):
    """One function that makes every call, and a maker of its argument."""
    calls = traceable_calls(place.device).values()

    def batch(size):
        return [[torch.as_tensor(array, device=place.device) for array in make(size)] for _, make in calls]

    functions = [function for function, _ in calls]
    return lambda inputs: [function(*arrays) for function, arrays in zip(functions, inputs, strict=True)], batch


@on_hardware
def test_every_call_compiles_whole_for_any_size(place):
    run, batch = all_calls(place)
    fast = compiled(run, place, fullgraph=True, dynamic=True)
    same(fast(inputs := batch(7)), run(inputs))
    with torch.compiler.set_stance("fail_on_recompile"):
        same(fast(inputs := batch(9)), run(inputs))


def test_compiling_while_another_thread_imports(monkeypatch):
    """torch.compile goes through any dict that it reads, and fails if that grows meanwhile, as `sys.modules` may."""
    x, tree, done = torch.arange(5), ww.SearchTree([1, 3]), threading.Event()

    def run(x):
        best = ww.topk(x, 2).values
        tree.insert([9])
        return best, tree.find(x), len(tree)

    def import_modules():
        for number in itertools.count():
            if done.wait(0.001):
                return
            monkeypatch.setitem(sys.modules, f"imported_{number}", types.ModuleType("imported"))

    (importer := threading.Thread(target=import_modules)).start()
    try:
        best, rows, size = torch.compile(run, backend="eager")(x)
    finally:
        done.set()
        importer.join()
    assert (best.tolist(), rows.tolist(), size) == ([4, 3], [-1, 0, -1, 1, -1], 3)


@on_hardware
def test_every_call_maps_and_records(place):
    run, batch = all_calls(place)
    first, second = batch(6), batch(6)
    stacked = [[torch.stack(pair, 1) for pair in zip(*both, strict=True)] for both in zip(first, second, strict=True)]
    expected = [torch.stack(pair) for pair in zip(tree_leaves(run(first)), tree_leaves(run(second)), strict=True)]
    same(torch.vmap(run, in_dims=1)(stacked), expected)
    same(make_fx(run)(first)(second), run(second))


@pytest.mark.parametrize("needs_gradient", [False, True])
def test_a_compiled_topk_gathers_its_values_only_for_a_gradient(needs_gradient):
    operators = []

    def note_operators(graph, _):
        operators.extend(node.target for node in graph.graph.nodes)
        return make_boxed_func(graph)

    x = torch.tensor([1.0, 3, 2], requires_grad=needs_gradient)
    fast = torch.compile(lambda x: ww.topk(x, 2), fullgraph=True, backend=aot_autograd(fw_compiler=note_operators))
    assert fast(x).values.tolist() == [3, 2]
    assert (torch.ops.aten.gather.default in operators) == needs_gradient


def test_a_back_end_that_traces_without_gradients_still_gets_them():
    def trace_detached(graph, inputs):
        return make_fx(graph)(*[x.detach() for x in inputs])

    x = torch.tensor([1.0, 3, 2], requires_grad=True)
    torch.compile(lambda x: ww.topk(x, 1).values.sum() + x.sum(), backend=trace_detached)(x).backward()
    assert x.grad.tolist() == [1, 2, 1]


def test_a_size_may_depend_on_the_data():
    tree, x = ww.SearchTree([1.0, 2.0]), torch.tensor([2.0, -1, 3, 1])
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        fast = torch.compile(lambda x: (ww.topk(x[x > 0], 2)[1], tree.find(x[x > 0])), fullgraph=True, backend="eager")
        assert [part.tolist() for part in fast(x)] == [[1, 0], [1, -1, 0]]
        with pytest.raises(ValueError, match="k is 2"):
            fast(-x)


@pytest.mark.parametrize("whole", [False, True])
@pytest.mark.parametrize("integer", [torch.tensor, np.int64])
def test_k_may_be_a_scalar_of_either_library(integer, whole):
    x, tree = torch.tensor([[1.0, 5, 3, 4]]), ww.KDTree(np.eye(4, dtype="f4"))

    def run(x, k):
        return ww.topk(x, k), ww.topk(x, k=k), tree.nearest(x, k)

    fast = torch.compile(run, fullgraph=whole, backend="aot_eager")
    for k in (2, 3):
        same(fast(x, integer(k)), run(x, k))


def test_linearize_follows_the_chosen_items():
    _, slope = torch.func.linearize(lambda x: ww.topk(x * x, 2).values, torch.tensor([1.0, 5, 3]))
    assert slope(torch.tensor([1.0, 2, 4])).tolist() == [20, 24]


def test_an_export_leaves_other_threads_alone():
    x, tree, found = torch.tensor([1.0, 5, 3]), ww.SearchTree([3.0]), []

    def serve():
        print(x)  # which leaves one of the export's dispatch keys in this thread
        return ww.topk(x, 2), tree.find(x), tree.in_range(x, x + 1).values, torch.vmap(tree.find)(x)

    class Waits(torch.nn.Module):
        def forward(self, y):
            with ThreadPoolExecutor(1) as other:
                found.append(other.submit(serve).result())
            return y + 1

    expected = serve()  # first, since an export replaces the builtins `min` and `max`, which Numba then cannot compile
    torch.export.export(Waits(), (torch.ones(2),), strict=False)
    same(found, [expected])


def test_vmap_spreads_what_it_does_not_map():
    tree, low = ww.SearchTree([1.0, 2, 3, 4]), torch.tensor([[0.0, 2], [3, 1]])
    for high in (torch.tensor([4.0, 9]), [4.0, 9], np.array([4.0, 9])):
        assert torch.vmap(lambda x, high=high: tree.count(x, high))(low).tolist() == [[3, 3], [1, 4]]
    assert torch.vmap(torch.vmap(tree.find))(low).tolist() == [[-1, 1], [2, 0]]
    with pytest.raises(ValueError, match="cannot map over tolerance"):
        torch.vmap(lambda x: tree.asof(x, tolerance=x[0]))(low)
    with pytest.raises(ValueError, match="not of a list"):
        make_fx(lambda x: tree.count(x, [4.0, 9]))(low[0, 0])


@on_hardware
def test_a_compiled_function_sees_updates_and_other_structures(place):
    x, counter = torch.tensor([1.0, 3, 9], device=place.device), CompileCounter()
    ranks = torch.compile(lambda tree, x: tree.searchsorted(x), fullgraph=True, backend=counter)
    for size in range(1, 12):
        tree = ww.SearchTree(np.arange(size, dtype="f4"), device=place.device)
        twin = pickle.loads(pickle.dumps(tree))
        before = ranks(tree, x)
        tree.insert([0.5])
        same([ranks(tree, x), ranks(twin, x)], [before + 1, tree.searchsorted(x) - 1])
    assert counter.frame_count == 1


class Ranks(torch.nn.Module):
    def __init__(self, tree):
        super().__init__()
        self.tree = tree
        self.register_buffer("constant", torch.tensor([3.0], device=tree.device))

    def forward(self, x):
        return self.tree.searchsorted(x), self.tree.searchsorted(self.constant)


def test_one_graph_serves_every_structure_that_a_module_holds(tmp_path):
    x, counter, model = torch.tensor([1.5]), CompileCounter(), Ranks(ww.SearchTree([0.0]))
    fast = torch.compile(model, fullgraph=True, backend=counter)
    for size in range(1, 4):
        (built := ww.SearchTree(np.arange(size, dtype="f8"))).save(tmp_path / "tree.ww")
        for model.tree in (built, ww.load(tmp_path / "tree.ww"), copy.deepcopy(built)):
            same(fast(x), model(x))
    assert counter.frame_count == 1


@on_hardware
def test_a_frozen_model_sees_updates(place):
    x, model = torch.tensor([3.0], device=place.device), Ranks(ww.SearchTree([2.0, 4.0], device=place.device)).eval()
    with torch.no_grad(), torch._inductor.config.patch(freezing=True):
        (fast := torch.compile(model, fullgraph=True))(x)
        model.tree.insert([0.0])
        assert [ranks.item() for ranks in fast(x)] == [2, 2]


def test_a_loaded_structure_compiles_and_a_lost_one_is_an_error(tmp_path):
    ww.SearchTree([2.0]).save(tmp_path / "tree.ww")
    x, trees = torch.tensor([2.0]), [ww.load(tmp_path / "tree.ww")]
    fast = torch.compile(ww.load(tmp_path / "tree.ww").find, fullgraph=True, backend="aot_eager")
    graph = make_fx(lambda x: trees[0].find(x))(x)
    trees.clear()
    gc.collect()
    assert fast(x).tolist() == [0]
    with pytest.raises(ReferenceError, match="is gone"):
        graph(x)


@on_hardware
def test_other_calls_break_the_graph(place):
    words = ww.Trie(["tea"])

    def run(x):
        tree, queue = ww.SearchTree(x * 2), ww.PriorityQueue()
        tree.insert(x)
        queue.push(x + 1)
        listed = tree.in_range(x, x + 2).values + len(tree) + int(words.find("tea")) + ("tea" in words)
        listed += ww.topk(ww.Ragged(x, x.new_tensor([0, 3]).long()), 1).indices[0] + words.find(ww.Strings(["tea"]))[0]
        return tree.keys, listed, queue.pop(2).items, ww.take(x, tree.find(x * 2)), ww.topk([1, 3], 1).indices.tolist()

    fast = compiled(run, place)
    for x in torch.tensor([[3.0, 1, 2], [5, 7, 6]], device=place.device):
        same(fast(x), run(x))
    with pytest.raises(torch._dynamo.exc.Unsupported, match="outside_the_graph"):
        compiled(lambda x: ww.SearchTree(x).keys, place, fullgraph=True)(x)


@pytest.mark.filterwarnings("ignore:.*torch.jit.trace")
def test_nothing_is_frozen_silently():
    x, tree = torch.tensor([[1.0, 2]]), ww.SearchTree([1.0])
    for trace in (lambda f: make_fx(f)(x), lambda f: make_fx(f, pre_dispatch=True)(x), lambda f: torch.vmap(f)(x)):
        with pytest.raises(TypeError, match="being traced"):
            trace(lambda x: tree.in_range(x, x))
        with pytest.raises(TypeError, match="would make the change only once"):
            trace(lambda x: (tree.insert([3.0]), x)[1])
    with pytest.raises(TypeError, match="cannot record topk"):
        torch.jit.trace(lambda x: ww.topk(x, 1).values, x)

    class Finds(torch.nn.Module):
        def forward(self, x):
            return tree.find(x)

    with pytest.raises(TypeError, match="cannot hold a structure"):
        torch.export.export(Finds(), (x,))
    assert len(tree) == 1


def test_fake_and_meta_tensors_get_shapes():
    with FakeTensorMode():
        fake = torch.empty(3, 8, 2, dtype=torch.bfloat16)
    for x in (fake, torch.empty(3, 8, 2, dtype=torch.bfloat16, device="meta")):
        values, indices = ww.topk(x, 4, 1)
        assert (values.shape, values.dtype, indices.dtype, values.device) == ((3, 4, 2), x.dtype, torch.int64, x.device)
        with pytest.raises(ValueError, match="k is 9"):
            ww.topk(x, 9, 1)


LOAD = """
import sys, warpwood
assert "torch" not in sys.modules and "jax" not in sys.modules
import torch, warpwood.torch
x = torch.arange(12.0, device=sys.argv[2]).reshape(1, 12).requires_grad_()
torch.export.load(sys.argv[1]).module()(x.expand(2, 12)).values.sum().backward()
assert x.grad.tolist() == [[0] * 6 + [2] * 6]
"""


@on_hardware
def test_an_exported_topk_runs_and_trains_in_another_process(place, tmp_path):
    class Half(torch.nn.Module):
        def forward(self, x):
            return ww.topk(x, x.shape[1] // 2)

    sizes = [{0: torch.export.Dim.DYNAMIC, 1: torch.export.Dim.DYNAMIC}]
    x, y = torch.randn(3, 8, device=place.device), torch.randn(5, 20, device=place.device)
    for strict in (True, False):
        program = torch.export.export(Half(), (x,), dynamic_shapes=sizes, strict=strict)
        same(program.module()(y), y.topk(10))
    torch.export.save(program, tmp_path / "half.pt2")
    assert subprocess.run([sys.executable, "-c", LOAD, tmp_path / "half.pt2", place.device]).returncode == 0


@on_hardware
def test_gradients_are_those_of_eager_calls(place):
    calls = traceable_calls(place.device)
    x, states = (torch.as_tensor(array, device=place.device) for array in calls["mask"][1](6))

    def loss(x):
        parts = calls["topk"][0](x)[0], calls["mask"][0](x, states), calls["best_steps"][0](x, states)[0]
        return sum(part.exp().sum() for part in parts)

    (expected,) = torch.autograd.grad(loss(leaf := x.clone().requires_grad_()), leaf)
    found = [
        torch.autograd.grad(compiled(loss, place, fullgraph=True)(leaf), leaf)[0],
        torch.func.grad(loss)(x),
        torch.func.jacfwd(loss)(x),
        torch.vmap(torch.func.grad(loss))(x[None])[0],
        torch.func.grad(lambda x: torch.vmap(loss)(x[None]).sum())(x),
    ]
    torch.testing.assert_close(found, [expected] * len(found))


@on_hardware
def test_inductor_masks_in_place_and_takes_any_k(place):
    trie, states = ww.Trie([[1], [2]], device=place.device), torch.zeros(2, dtype=torch.int64, device=place.device)

    @torch.compile(fullgraph=True, dynamic=True)
    def best(buffer, k):
        logits = buffer[:, :4]
        return ww.topk(trie.mask(logits, states, out=logits).T, k, 0).indices

    for k in (2, 3):
        buffer = torch.arange(10.0, device=place.device).reshape(2, 5)
        assert best(buffer, k).T.tolist() == [[2, 1, 0][:k]] * 2
        assert buffer[0].tolist() == [-np.inf, 1, 2, -np.inf, 4]


@on_hardware
def test_inductors_code_passes_by_the_dispatcher(place):
    pytest.importorskip("torch._inductor.codegen.custom_extern_kernel_codegen")
    from torch._inductor.utils import run_and_get_code

    tree, x = ww.SearchTree([1.0, 3.0], device=place.device), torch.tensor([2.0, 4.0, 0.0], device=place.device)
    ranks, (code,) = run_and_get_code(torch.compile(lambda x: tree.searchsorted(ww.topk(x, 2).values)), x)
    assert (ranks.tolist(), code.count(".default.direct(")) == ([2, 1], 2)


@needs_gpu
def test_cuda_graphs_replay_topk_and_see_updates():
    tree = ww.SearchTree(torch.tensor([0.0], device="cuda"))

    def run(x):
        best = ww.topk(x * 2, 50)
        return best.indices + 1, tree.searchsorted(best.values) + 1

    counters = torch._dynamo.utils.counters
    counters.clear()
    fast = torch.compile(run, fullgraph=True, mode="reduce-overhead")
    for _ in range(6):
        same(fast(x := torch.randn(4, 100_000, device="cuda")), run(x))
        tree.insert([-1.0])
    assert not counters["inductor"]["cudagraph_skips"]


@on_hardware
@pytest.mark.parametrize("mode", [torch.inference_mode, lambda: torch.device("meta")])
@pytest.mark.parametrize("is_built_within", [False, True])
def test_a_compiled_look_up_works_where_models_are_served(place, mode, is_built_within):
    x, tree = torch.tensor([20, 5], device=place.device), ww.SearchTree([10, 20], device=place.device)
    with mode():
        tree = ww.SearchTree([10, 20], device=place.device) if is_built_within else tree
        fast = compiled(lambda x, k: (tree.find(x), ww.topk(x, k).indices), place, fullgraph=True)
        assert [part.tolist() for part in fast(x, 1)] == [[1, -1], [0]]
    assert fast(x, 1)[0].tolist() == [1, -1]


FIRST_TRACE = """
import torch, warpwood as ww
tree = ww.SearchTree([10, 20])
with torch.inference_mode(), torch.device("meta"):
    find = torch.compile(lambda x: tree.find(x), fullgraph=True, backend="aot_eager")
    assert find(torch.tensor([20, 5], device="cpu")).tolist() == [1, -1]
"""


def test_the_first_trace_of_a_process_may_be_in_such_a_mode():
    assert subprocess.run([sys.executable, "-c", FIRST_TRACE]).returncode == 0
