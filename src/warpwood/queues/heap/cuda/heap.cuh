// The heaps of a program's own keys.

#include "queues/cuda/batch.cuh"
// It needs the one above.
#include "binary_heap.cuh"

using Node = NodeOf<Code>;
using BinaryHeap = BinaryHeapOf<Node>;
using Heaps = HeapsOf<Node>;
