"""The edges of a neighbour graph for a batch of point clouds, as a graph network takes them. It needs torch.

The clouds lie end to end, and `batch` says which one each point belongs to. It runs on a GPU if there is one.
"""

import torch

import warpwood as ww

K, RADIUS = 8, 0.2
device = "cuda" if torch.cuda.is_available() else "cpu"
torch.manual_seed(0)
sizes = torch.tensor([500, 5, 1200], device=device)
batch = torch.repeat_interleave(sizes)
points = torch.rand(len(batch), 3, device=device, requires_grad=True)
own = torch.arange(len(points), device=device)

tree = ww.KDTree(points.detach(), by=batch)

# Each point's K nearest others. It finds itself too, and a small cloud leaves rows of -1.
rows = tree.nearest(points.detach(), K + 1, by=batch).rows
wanted = (rows >= 0) & (rows != own[:, None])
edges = torch.stack([rows[wanted], own[:, None].expand_as(rows)[wanted]])
assert (batch[edges[0]] == batch[edges[1]]).all()
assert edges.shape[1] == (sizes * (sizes - 1).clamp(max=K)).sum()

# Both ends of an edge need its gradient, and a tree gives only that of the query. So the lengths come from the rows.
lengths = (points[edges[0]] - points[edges[1]]).norm(dim=1)
lengths.mean().backward()

first, second, _ = tree.pairs(RADIUS)
print(f"{edges.shape[1]:,} edges to the {K} nearest, of mean length {lengths.mean():.3f}")
print(f"{len(first):,} pairs within {RADIUS}")
