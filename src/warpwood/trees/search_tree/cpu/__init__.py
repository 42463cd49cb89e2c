"""The kernels of `SearchTree` on the CPU."""
