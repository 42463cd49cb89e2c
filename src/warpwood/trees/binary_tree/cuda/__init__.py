"""The kernels of `BinaryTree` on a GPU."""
