"""`topk` of a DTensor, on two gloo ranks that talk over loopback. Each rank runs this file as a program."""

import itertools
import os
import subprocess
import sys
import warnings

import pytest

import warpwood as ww

torch = pytest.importorskip("torch")
RANKS = 2


def test_two_ranks_give_the_answers_of_one(tmp_path):
    if not (torch.distributed.is_available() and torch.distributed.is_gloo_available()):
        pytest.skip("this torch has no gloo")
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo", "OMP_NUM_THREADS": "1"}
    ranks = [
        subprocess.Popen([sys.executable, __file__, str(rank), tmp_path / "store"], env=os.environ | loopback)
        for rank in range(RANKS)
    ]
    try:
        assert [rank.wait(300) for rank in ranks] == [0] * RANKS
    finally:
        for rank in ranks:
            rank.kill()


def spread(whole, mesh, placements):
    return distribute_tensor(whole.detach().clone(), mesh, placements, src_data_rank=None)


def check(whole, mesh, placements, k, axis, **options):
    """The values, the indices, and the gradient of a weighted sum."""
    has_gradient = whole.is_floating_point()
    x, whole = spread(whole, mesh, placements).requires_grad_(has_gradient), whole.clone().requires_grad_(has_gradient)
    found, expected = ww.topk(x, k, axis, **options), ww.topk(whole, k, axis, **options)
    for ours, right in zip(found, expected, strict=True):
        assert not any(placement.is_shard(axis % x.ndim) for placement in ours.placements)
        torch.testing.assert_close(ours.full_tensor(), right, rtol=0, atol=0, equal_nan=True)
    if has_gradient:
        weights = torch.arange(expected.values.numel(), dtype=whole.dtype).reshape(expected.values.shape) + 1
        for values in (found.values.full_tensor(), expected.values):
            (values * weights).sum().backward()
        assert x.grad.placements == x.placements
        torch.testing.assert_close(x.grad.full_tensor(), whole.grad, rtol=0, atol=0)


def check_answers(mesh):
    worst = float("inf")
    for length, largest in itertools.product([1, 7], [True, False]):  # of 1, the second rank has nothing
        whole = torch.tensor([-worst, 0, 1, worst, float("nan")])[torch.randint(5, (3, length, 5))]
        whole[0] = -worst if largest else worst  # these must win against padding
        for k, cut in itertools.product({0, 1, min(5, length), length}, [Shard(1), Shard(0)]):
            check(whole, mesh, [cut], k, 1, largest=largest)
            check(whole, mesh, [cut], k, -2, largest=largest, lengths=torch.randint(-1, length + 2, (3, 5)))
    for dtype in (torch.bfloat16, torch.int64, torch.uint8, torch.bool):
        check(torch.randint(3, (9,)).to(dtype), mesh, [Shard(0)], 6, 0)
    check(torch.rand(2, 9), mesh, [Replicate()], 3, -1)
    check(torch.rand(2, 9), mesh, [Shard(1)], 3, -1, lengths=[2, 7])
    check(torch.rand(9), mesh, [Shard(0)], 3, -1, lengths=torch.tensor(7))
    for shape in ((1, RANKS), (RANKS, 1)):
        grid = init_device_mesh("cpu", shape)
        for placements in ([Shard(0), Shard(1)], [Shard(1), Shard(1)]):
            check(torch.randint(3, (3, 9)).float(), grid, placements, 6, 1)
    terms = DTensor.from_local(torch.tensor([[3.0, 0, 2], [0, 3, 2]])[mesh.get_rank()], mesh, [Partial()])
    assert ww.topk(terms, 2).indices.to_local().tolist() == [2, 0]
    unsorted = ww.topk(spread(torch.arange(9), mesh, [Shard(0)]), 6, dim=0, sorted=False)
    assert sorted(unsorted.indices.to_local().tolist()) == [3, 4, 5, 6, 7, 8]


def check_what_is_sent(mesh):
    sent = []

    class Listening(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, arguments=(), options=None):
            if "c10d" in operator.namespace and "all_" in operator.__name__:
                sent.append(arguments[0].numel())
            return NotImplemented if DTensor in types else operator(*arguments, **options or {})

    logits = spread(torch.rand(4, 1001), mesh, [Shard(1)]).requires_grad_()
    with Listening():
        ww.topk(logits, 5).values.sum().backward()
    assert sent == [4 * 5, 4 * 5]


def check_errors(mesh):
    x = spread(torch.rand(2, 9), mesh, [Shard(1)])
    odd = DTensor.from_local(torch.rand(2 + 5 * mesh.get_rank()), mesh, [Shard(0)], shape=(9,), stride=(1,))
    for call, message in [
        (lambda: ww.topk(x, 10), "k is 10"),
        (lambda: ww.topk(x, 1, 2), "axis 2 does not exist"),
        (lambda: ww.topk(x, 1, lengths=[1]), "lengths has shape"),
        (lambda: ww.topk(odd, 1), "torch.chunk"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


if __name__ == "__main__":
    from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor, init_device_mesh
    from torch.utils._python_dispatch import TorchDispatchMode

    store = torch.distributed.FileStore(sys.argv[2], RANKS)
    torch.distributed.init_process_group("gloo", store=store, rank=int(sys.argv[1]), world_size=RANKS)
    torch.manual_seed(0)
    warnings.filterwarnings("error", "The given NumPy array is not writable")
    line = init_device_mesh("cpu", (RANKS,))
    for checks in (check_answers, check_what_is_sent, check_errors):
        checks(line)
    torch.distributed.destroy_process_group()
