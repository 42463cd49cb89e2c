"""`Heap`: its class, arrays and kernels."""
