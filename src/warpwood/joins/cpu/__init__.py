"""The kernels of a window join on the CPU."""
