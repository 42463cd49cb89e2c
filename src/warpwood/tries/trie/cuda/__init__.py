"""The kernels of `Trie` on a GPU."""
