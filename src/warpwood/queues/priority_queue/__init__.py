"""`PriorityQueue`: its class, arrays and kernels."""
