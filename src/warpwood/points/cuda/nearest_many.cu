// The k nearest points, for any k: a block of one warp takes a query, and tests two leaves at a time.
//
// Points that beat the worst entry so far are added to a buffer of at least 2k. When that is full it is sorted and cut
// back to k, which sets a new worst entry. So each sort is paid for by about k new entries.

#include "devices/cuda/common/sort.cuh"
#include "search.cuh"

static_assert(THREADS == WARP && 2 * LEAF == WARP, "a lane takes one point of two leaves");

struct Buffer {
    Entry* entries;
    u64 capacity;
    u32 size;

    DEVICE void add(Entry entry, bool wanted) {
        const u32 adding = lanes_where(wanted);
        if (wanted) entries[size + __popc(adding & ((1u << lane_id()) - 1))] = entry;
        size += __popc(adding);
    }

    DEVICE void keep_best(i64 k) {
        __syncthreads();
        sort_in_block(entries, size);
        size = lesser<i64>(size, k);
    }
};

DEVICE void search(const KDTreeView& tree, const Probe& probe, u32 home, Entry worst, i64 k, Buffer& buffer) {
    Walk<Probe, 1, false> walk(home, probe.top());
    do {
        if (u64(buffer.size) + WARP > buffer.capacity) {
            buffer.keep_best(k);
            worst = buffer.entries[k - 1];
        }
        const u32 position = walk.first_position(tree) + lane_id();
        const Entry entry = {tree.rows[position], probe.sum_to(tree, position)};
        buffer.add(entry, position >= probe.range.first && position < probe.range.last && entry.beats(worst));
    } while (walk.advance(tree, probe, worst));
    buffer.keep_best(k);
}

// Without `scratch`, which has `capacity` entries for each block, the buffer lies in shared memory.
KERNEL nearest_many(KDTreeView tree, QueriesView queries, Entry* scratch, u64 capacity, Answers answers) {
    __shared__ Entry shared[SHARED_ENTRIES];
    for (i64 slot = blockIdx.x; slot < queries.count; slot += gridDim.x) {
        const u32 query = queries.at(slot);
        const Probe probe = probe_for(tree, queries, query, queries.range(tree, query));
        const Entry blank = {NO_ROW, queries.bound(tree, query)};
        Buffer buffer = {scratch ? scratch + blockIdx.x * capacity : shared, capacity, 0};
        if (!probe.is_empty() && blank.sum >= 0) search(tree, probe, queries.homes[slot], blank, answers.k, buffer);
        for (i64 rank = lane_id(); rank < answers.k; rank += WARP) {
            answers.write(tree, query, rank, rank < buffer.size ? buffer.entries[rank] : blank);
        }
        __syncthreads();
    }
}
