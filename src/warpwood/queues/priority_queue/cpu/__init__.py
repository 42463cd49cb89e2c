"""The CPU's kernels for `PriorityQueue`."""
