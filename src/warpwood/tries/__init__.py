"""Tries: `Trie` for text, bytes and lists of integers, and `IPTrie` for IP networks."""
