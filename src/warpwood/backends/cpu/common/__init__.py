"""What the families share: compiling, vectors and atomics, the order of keys, the sort and plain steps."""
