// The heaps of a program's own keys.

#include "binary_heap.cuh"
#include "queues/cuda/batch.cuh"

using Node = NodeOf<Code>;
using BinaryHeap = BinaryHeapOf<Node>;
using Heaps = HeapsOf<Node>;
