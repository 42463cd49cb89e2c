"""The CPU's kernels for `SumTree`."""
