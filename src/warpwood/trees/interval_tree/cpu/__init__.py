"""The kernels of `IntervalTree` on the CPU."""
