"""`SumTree`: its class, arrays and kernels."""
