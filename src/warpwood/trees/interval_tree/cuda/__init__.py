"""The kernels of `IntervalTree` on a GPU."""
