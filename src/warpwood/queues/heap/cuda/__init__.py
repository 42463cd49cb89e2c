"""A GPU's kernels for `Heap`."""
