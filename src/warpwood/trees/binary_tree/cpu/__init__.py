"""The kernels of `BinaryTree` on the CPU."""
