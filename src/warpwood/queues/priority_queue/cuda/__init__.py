"""A GPU's kernels for `PriorityQueue`."""
