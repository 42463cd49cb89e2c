"""Trees over ordered keys: `SearchTree`, `IntervalTree` and `BinaryTree`."""
