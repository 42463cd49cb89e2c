"""A GPU's kernels for `SumTree`."""
