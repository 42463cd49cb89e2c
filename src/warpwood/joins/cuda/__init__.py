"""The kernels of a window join on a GPU."""
