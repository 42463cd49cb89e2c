"""Fits a batch of point clouds to their targets by a Chamfer loss. It needs torch, and runs on a GPU if there is one.

The clouds move at every step, so there is no tree to keep. The targets have different sizes, and are padded.
"""

import torch

import warpwood as ww

STEPS = 100
device = "cuda" if torch.cuda.is_available() else "cpu"
torch.manual_seed(0)
lengths = torch.tensor([400, 250, 320], device=device)
is_real = torch.arange(400, device=device) < lengths[:, None]
spheres = torch.nn.functional.normalize(torch.randn(3, 400, 3, device=device), dim=-1)
targets = spheres * torch.tensor([[1, 1, 1], [2, 1, 0.5], [1, 1, 0.1]], device=device)[:, None]
clouds = torch.randn(3, 400, 3, device=device, requires_grad=True)


def chamfer(clouds):
    """The mean distance from each side to its nearest on the other. The clouds get a gradient from both."""
    to_targets = ww.knn(targets, clouds, lengths=lengths).distances[..., 0]
    to_clouds = ww.knn(clouds, targets).distances[..., 0]
    return to_targets.mean() + to_clouds[is_real].mean()


def plain_chamfer(clouds):
    distances = (clouds[:, :, None] - targets[:, None]).norm(dim=-1)
    return distances.masked_fill(~is_real[:, None], torch.inf).amin(2).mean() + distances.amin(1)[is_real].mean()


first, plain = chamfer(clouds), plain_chamfer(clouds)
torch.testing.assert_close(first, plain)
torch.testing.assert_close(torch.autograd.grad(first, clouds), torch.autograd.grad(plain, clouds))

optimizer = torch.optim.Adam([clouds], lr=0.05)
schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, STEPS)
for _ in range(STEPS):
    optimizer.zero_grad()
    loss = chamfer(clouds)
    loss.backward()
    optimizer.step()
    schedule.step()

assert loss < first / 10
print(f"The loss fell from {first:.3f} to {loss:.3f} in {STEPS} steps")
