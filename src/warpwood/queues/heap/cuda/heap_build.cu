// Builds heaps from the bottom (Floyd, 1964): each node sifts down once the subtrees under it are heaps. The subtrees
// of one level are disjoint, so a thread takes each node of a level, in every shard. An entry's slot is its first
// place.

#include "heap.cuh"

// The nodes under one node of a shard, numbered as a heap of their own.
struct Subtree {
    i64 root, shard_size;

    DEVICE i64 place_of(u32 node) const { return (root << (bit_length(node + 1) - 1)) + node; }

    DEVICE u32 size() const {
        u32 size = 0;
        for (u32 depth = 0; depth < SUBTREE_LEVELS; ++depth) {
            size += greater(lesser(shard_size - place_of((1u << depth) - 1), 1ll << depth), 0ll);
        }
        return size;
    }
};

// Writes an entry's payload, and returns its node.
DEVICE Node place_entry(const BinaryHeap& heap, i64 place, const Record& record) {
    heap.payloads[place] = {record.arrival, record.item};
    return {Code(record.code), Code(place)};
}

KERNEL fill(Heaps heaps, const i64* offsets, Batch batch) {
    for (i64 index = grid_thread(); index < batch.size; index += grid_threads()) {
        const i64 shard = list_holding(offsets, 0, heaps.count - 1, index), place = index - offsets[shard];
        const BinaryHeap heap = heaps.open(shard);
        heap.nodes[place] = place_entry(heap, place, batch.entry(index, 0));
    }
}

// The lowest levels hold nearly all the entries. In place of `fill`, a block does the whole subtree under one node of
// `level`, which has at most SUBTREE_LEVELS levels, in shared memory. It also fills in one node above. These are the
// first arrivals, so their slots order as their arrivals do.
KERNEL heapify_subtrees(Heaps heaps, const i64* offsets, Batch batch, u32 level) {
    __shared__ Node nodes[(1 << SUBTREE_LEVELS) - 1];
    const BinaryHeap heap = heaps.open(blockIdx.x >> level);
    const i64 first = offsets[blockIdx.x >> level], nodes_above = (1ll << level) - 1, rank = blockIdx.x & nodes_above;
    if (threadIdx.x == 0 && rank < nodes_above)
        heap.nodes[rank] = place_entry(heap, rank, batch.entry(first + rank, 0));

    const Subtree subtree = {nodes_above + rank, heap.size};
    const u32 size = subtree.size();
#pragma unroll 8
    for (u32 node = threadIdx.x; node < size; node += THREADS) {
        const i64 place = subtree.place_of(node);
        nodes[node] = {encode(reinterpret<Bits>(batch.priorities[first + place])), Code(place)};
    }
    const auto beats = [](Node a, Node b) { return a.code < b.code || (a.code == b.code && a.slot < b.slot); };
    for (u32 width = 1u << (SUBTREE_LEVELS - 2); width > 0; width /= 2) {
        __syncthreads();
        for (u32 node = width - 1 + threadIdx.x; node < 2 * width - 1 && node < size / 2; node += THREADS) {
            sift_down<1>(nodes, size, node, nodes[node], beats);
        }
    }
    __syncthreads();
    for (u32 node = threadIdx.x; node < size; node += THREADS) {
        const i64 place = subtree.place_of(node), arrival = first + place;
        heap.nodes[place] = nodes[node];
        heap.payloads[place] = {arrival, batch.items.values ? batch.items.integer(arrival) : arrival};
    }
}

KERNEL heapify_level(Heaps heaps, u32 level) {
    for (i64 index = grid_thread(); index < heaps.count << level; index += grid_threads()) {
        const BinaryHeap heap = heaps.open(index >> level);
        const i64 nodes_above = (1ll << level) - 1, node = nodes_above + (index & nodes_above);
        if (node < heap.size / 2) sift_down<2>(heap.nodes, heap.size, node, heap.nodes[node], heap);
    }
}
