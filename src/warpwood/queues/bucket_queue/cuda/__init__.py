"""A GPU's kernels for `BucketQueue`."""
