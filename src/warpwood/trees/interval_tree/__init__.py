"""`IntervalTree`: its class, arrays, kernels and file content."""
