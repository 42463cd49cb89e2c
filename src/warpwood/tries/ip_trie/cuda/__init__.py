"""The kernels of `IPTrie` on a GPU."""
