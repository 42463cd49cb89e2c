// The kernels of the interval tree, with one thread per query. trees/interval_tree/intervals.py explains the method.

#include "devices/cuda/common/order.cuh"
#include "devices/cuda/common/warp.cuh"

// A start that was rounded up lies just before its new value.
DEVICE bool lies_after(Key start_key, u32 fit, Key end_key, bool or_at) {
    const Code start = encode(reinterpret<Bits>(start_key)), end = encode(reinterpret<Bits>(end_key));
    return fit == BEYOND || start > end || (or_at && fit == EXACT && start == end);
}

// A step of 0 broadcasts one bound to all queries.
KERNEL lie_after(const Key* starts, const u8* fits, i64 start_step, const Key* ends, i64 end_step, bool or_at,
                 i64 count, bool* flags) {
    for (i64 index = grid_thread(); index < count; index += grid_threads()) {
        const i64 own = index * start_step;
        flags[index] = lies_after(starts[own], fits ? fits[own] : EXACT, ends[index * end_step], or_at);
    }
}

KERNEL classify(const Key* starts, const u8* fits, const Key* ends, bool holds_a_point, i64 count, i64* kinds) {
    for (i64 index = grid_thread(); index < count; index += grid_threads()) {
        const auto is_after = [&](bool or_at) {
            return lies_after(starts[index], fits ? fits[index] : EXACT, ends[index], or_at);
        };
        kinds[index] = is_after(false) ? INVERTED : is_after(!holds_a_point) ? EMPTY : BOUNDED;
    }
}

KERNEL invert(const u32* order, i64 count, u32* indices) {
    for (i64 index = grid_thread(); index < count; index += grid_threads()) indices[order[index]] = index;
}

KERNEL look_up(const u32* indices, const u32* rows, i64 count, u32* found) {
    for (i64 index = grid_thread(); index < count; index += grid_threads()) found[index] = indices[rows[index]];
}

// Fills the level of `width` nodes with the values and then zeros, and the levels above. A block takes the subtree over
// 2 THREADS of those nodes.
KERNEL fill_maxima(const u32* values, u64 size, u64 width, u32* nodes) {
    if (grid_thread() == 0) nodes[0] = 0;
    for (u32 turn = 0; turn < 2; ++turn) {
        const u64 index = (2ull * blockIdx.x + turn) * THREADS + threadIdx.x;
        if (index < width) nodes[width + index] = index < size ? values[index] : 0;
    }
    __syncthreads();
    for (u32 count = lesser<u64>(width / 2, THREADS); count > 0; count /= 2) {
        width /= 2;
        const u64 node = width + u64(blockIdx.x) * count + threadIdx.x;
        if (threadIdx.x < count) nodes[node] = greater(nodes[2 * node], nodes[2 * node + 1]);
        __syncthreads();
    }
}

// Returns the last leaf at or before `node` that is at least `min_end`. There must be one.
DEVICE u64 last_at_least(const u32* max_ends, u64 width, u64 node, u32 min_end) {
    for (; max_ends[node] < min_end; --node) {
        while (node % 2 == 0) node /= 2;
    }
    while (node < width) {
        node = 2 * node + 1;
        node -= max_ends[node] < min_end;
    }
    return node;
}

KERNEL list_overlaps(const u32* max_ends, u64 width, const u32* rows, const i64* stops, const i64* min_ends,
                     const i64* offsets, i64 count, i64* found) {
    for (i64 query = grid_thread(); query < count; query += grid_threads()) {
        u64 node = width + stops[query];
        const u32 min_end = min_ends[query];
        for (i64 slot = offsets[query + 1], first = offsets[query]; slot > first;) {
            node = last_at_least(max_ends, width, node - 1, min_end);
            found[--slot] = rows[node - width];
        }
    }
}
