"""The kernels of `Trie` on the CPU."""
