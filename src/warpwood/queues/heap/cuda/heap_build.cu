// Builds heaps from the bottom (Floyd, 1964): each node sifts down once the subtrees under it are heaps. The subtrees
// of one level are disjoint, so a thread takes each node of a level, in every shard.

#include "devices/cuda/common/order.cuh"
#include "heap.cuh"

// What stands for a record in shared memory: its code, and the node where it began, which orders as its arrival does.
struct alignas(2 * sizeof(Code)) Proxy {
    Code code;
    u32 origin;

    DEVICE bool beats(Proxy other) const { return code < other.code || (code == other.code && origin < other.origin); }
};

// The nodes under one node of a shard, numbered as a heap of their own.
struct Subtree {
    Shard shard;
    i64 root;

    // Among all the records.
    DEVICE i64 place_of(u32 node) const { return shard.start + (root << (bit_length(node + 1) - 1)) + node; }

    DEVICE u32 size() const {
        u32 size = 0;
        for (u32 depth = 0; depth < SUBTREE_LEVELS; ++depth) {
            const i64 to_end = shard.start + shard.size - place_of((1u << depth) - 1);
            size += greater(lesser(to_end, 1ll << depth), 0ll);
        }
        return size;
    }
};

DEVICE void heapify_in_block(Proxy* heap, u32 size) {
    for (u32 width = 1u << (SUBTREE_LEVELS - 2); width > 0; width /= 2) {
        __syncthreads();
        for (u32 node = width - 1 + threadIdx.x; node < 2 * width - 1 && 2 * node + 1 < size; node += THREADS) {
            sift_down(heap, size, node, heap[node]);
        }
    }
    __syncthreads();
}

// The lowest levels hold nearly all the records. A block does the whole subtree under one node of `level`, which has
// at most SUBTREE_LEVELS levels, in shared memory, so that each record is written once. It also packs one node above.
KERNEL heapify_subtrees(const Key* priorities, const i64* items, ShardTable shards, u32 level, Record* heaps) {
    __shared__ Proxy proxies[(1 << SUBTREE_LEVELS) - 1];
    const Shard shard = shards[blockIdx.x >> level];
    const i64 nodes_above = (1ll << level) - 1;
    const i64 rank = blockIdx.x & nodes_above;  // within the level
    const Subtree subtree = {shard, nodes_above + rank};
    const auto code_at = [=](i64 place) { return encode(reinterpret<Bits>(priorities[place])); };
    const auto record_of = [=](Code code, i64 arrival) {
        return Record{code, arrival, items ? items[arrival] : arrival};
    };
    if (threadIdx.x == 0 && rank < nodes_above) {
        heaps[shard.start + rank] = record_of(code_at(shard.start + rank), shard.start + rank);
    }

    const u32 size = subtree.size();
#pragma unroll 8
    for (u32 node = threadIdx.x; node < size; node += THREADS) proxies[node] = {code_at(subtree.place_of(node)), node};
    heapify_in_block(proxies, size);
    for (u32 node = threadIdx.x; node < size; node += THREADS) {
        heaps[subtree.place_of(node)] = record_of(proxies[node].code, subtree.place_of(proxies[node].origin));
    }
}

KERNEL heapify_level(Record* heaps, ShardTable shards, u32 level) {
    for (i64 index = grid_thread(); index < shards.size << level; index += grid_threads()) {
        const Shard shard = shards[index >> level];
        const i64 nodes_above = (1ll << level) - 1;
        const i64 node = nodes_above + (index & nodes_above);
        if (2 * node + 1 < shard.size) sift_down(heaps + shard.start, shard.size, node, heaps[shard.start + node]);
    }
}
