// Turns what the searches of distances.cu left, a row of `size` entries each, into answers.

#include "devices/cuda/common/warp.cuh"
#include "distance.cuh"

// A block writes THREADS * WRITES columns of a row. Without `targets`, column c is vertex c.
KERNEL write_rows(const Weight* all_best, u32 size, const u32* targets, i64 columns, u32 blocks_per_row, f64* rows) {
    const i64 row = blockIdx.x / blocks_per_row;
    const i64 first = i64(blockIdx.x % blocks_per_row) * THREADS * WRITES + threadIdx.x;
    const Length* best = reinterpret_cast<const Length*>(all_best) + row * size;
    Length lengths[WRITES];
#pragma unroll
    for (u32 write = 0; write < WRITES; ++write) {
        const i64 column = lesser(first + write * THREADS, columns - 1);
        lengths[write] = best[targets ? targets[column] : column];
    }
#pragma unroll
    for (u32 write = 0; write < WRITES; ++write) {
        const i64 column = first + write * THREADS;
        if (column < columns) rows[row * columns + column] = as_answer(lengths[write]);
    }
}

// Some vertices of each search: `total` in all, of which search s has those from offsets[s] to offsets[s + 1].
struct BySearch {
    const i64* offsets;
    i64 searches, total;

    DEVICE i64 search_of(i64 index) const { return list_holding(offsets, 0, searches - 1, index); }
};

// Also resets `all_best` to UNREACHED, at a cost in proportion to the vertices reached.
KERNEL gather_listed(Weight* all_best, const u32* all_listed, u32 size, BySearch found, i64* vertices, f64* distances) {
    for (i64 index = grid_thread(); index < found.total; index += grid_threads()) {
        const i64 which = found.search_of(index);
        const u32 vertex = all_listed[which * size + index - found.offsets[which]];
        Length& best = reinterpret_cast<Length*>(all_best)[which * size + vertex];
        vertices[index] = vertex;
        distances[index] = as_answer(best);
        best = Length(UNREACHED);
    }
}

// Writes the distance of each pair from pairs.offsets[0] on.
KERNEL measure_pairs(const Weight* all_best, u32 size, const u32* targets, BySearch pairs, f64* totals) {
    const i64 first = pairs.offsets[0];
    for (i64 pair = first + grid_thread(); pair < first + pairs.total; pair += grid_threads()) {
        totals[pair] =
            as_answer(reinterpret_cast<const Length*>(all_best)[pairs.search_of(pair) * size + targets[pair]]);
    }
}

// The predecessors that FEWEST_EDGES found, and the targets to trace back from, which start at pairs.offsets[0].
struct Predecessors {
    const u64* steps;  // edges so far << 32 | predecessor
    u32 size;
    const u32* targets;
    BySearch pairs;

    DEVICE i64 row_start(i64 pair) const { return pairs.search_of(pairs.offsets[0] + pair) * size; }
    DEVICE u32 target(i64 pair) const { return targets[pairs.offsets[0] + pair]; }
};

// Writes the number of vertices on each route, and its distance.
KERNEL measure_paths(Predecessors routes, const Weight* all_best, i64* counts, f64* totals) {
    for (i64 pair = grid_thread(); pair < routes.pairs.total; pair += grid_threads()) {
        const i64 end = routes.row_start(pair) + routes.target(pair);
        counts[pair] = routes.steps[end] == ~0ull ? 0 : (routes.steps[end] >> 32) + 1;
        totals[pair] = as_answer(reinterpret_cast<const Length*>(all_best)[end]);
    }
}

KERNEL trace_paths(Predecessors routes, const i64* path_offsets, i64* vertices) {
    for (i64 pair = grid_thread(); pair < routes.pairs.total; pair += grid_threads()) {
        const u64* steps = routes.steps + routes.row_start(pair);
        u32 vertex = routes.target(pair);
        for (i64 slot = path_offsets[pair + 1]; slot-- > path_offsets[pair];) {
            vertices[slot] = vertex;
            vertex = u32(steps[vertex]);
        }
    }
}
