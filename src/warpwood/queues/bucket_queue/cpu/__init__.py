"""The CPU's kernels for `BucketQueue`."""
