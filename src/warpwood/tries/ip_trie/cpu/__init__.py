"""The kernels of `IPTrie` on the CPU."""
