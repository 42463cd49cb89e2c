"""`BucketQueue`: its class, arrays and kernels."""
