// What the kernels of binary min-heaps share.

#include "queues/cuda/record.cuh"

// One heap, and its part in a launch: `count` pushes, pops or peeks, and where its part of the launch's other array
// starts, be that the trail, the peeked records or the relocated heaps.
struct Shard {
    i64 start, size, count, other_start;
};

struct ShardTable {
    const i64* numbers;
    i64 size;

    DEVICE Shard operator[](i64 shard) const { return reinterpret_cast<const Shard*>(numbers)[shard]; }
};

// Puts the record into the hole, or below it, and says where.
template <class T, class Size>
DEVICE Size sift_down(T* heap, Size size, Size hole, T record) {
    for (Size child = 2 * hole + 1; child < size; child = 2 * hole + 1) {
        const T left = heap[child], right = heap[lesser(child + 1, size - 1)];
        const bool go_right = right.beats(left);
        const T better = go_right ? right : left;
        if (!better.beats(record)) break;
        heap[hole] = better;
        hole = child + go_right;
    }
    heap[hole] = record;
    return hole;
}
