"""The CPU's kernels for `Heap`."""
