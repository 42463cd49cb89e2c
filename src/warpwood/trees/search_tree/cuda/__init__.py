"""The kernels of `SearchTree` on a GPU."""
