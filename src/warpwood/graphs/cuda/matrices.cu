// A router's matrices of distances.
//
// A *table* is the min-plus product of the sources' labels and the targets', over the depths at which the two have the
// same ancestor. It is tiled through shared memory, as a product of matrices is.
//
// A *sweep* (Delling, Goldberg, Nowatzyk and Werneck's PHAST, 2011) starts from the sources' labels, and visits all
// vertices a level at a time from the top. Each takes the best of its links from above. The distances of one vertex
// from all sources lie side by side, so a warp's reads are whole lines.

#include "hierarchy.cuh"

constexpr u32 SIDE = 16;           // a block is a square of threads,
constexpr u32 EACH = TILE / SIDE;  // each of which has a square of the tile
static_assert(THREADS == SIDE * SIDE, "");

// Part of an answer, whose rows are `stride` apart.
struct Matrix {
    f64* cells;
    i64 rows, columns, stride;

    // The first row and column of this block's tile.
    DEVICE i64 first_row() const { return blockIdx.x / ((columns + TILE - 1) / TILE) * TILE; }
    DEVICE i64 first_column() const { return blockIdx.x % ((columns + TILE - 1) / TILE) * TILE; }
};

// SIDE depths of TILE labels. The spare column spreads the writes over the banks.
struct Slab {
    Length lengths[SIDE][TILE + 1];
    u32 ancestors[SIDE][TILE + 1];

    DEVICE void load(const DistanceLabels& labels, u32 height, i64 first, u32 first_depth) {
        const u32 step = threadIdx.x % SIDE, depth = first_depth + step;
        for (u32 own = threadIdx.x / SIDE; own < TILE; own += SIDE) {
            const bool exists = first + own < labels.count && depth < height;
            const i64 entry = (first + own) * height + depth;
            lengths[step][own] = exists ? labels.lengths[entry] : no_route();
            ancestors[step][own] = exists ? labels.ancestors[entry] : 0;
        }
    }
};

KERNEL fill_table(u32 height, DistanceLabels up, DistanceLabels down, RouterJob job, Matrix answer) {
    __shared__ Slab from, to;
    const i64 first_row = answer.first_row(), first_column = answer.first_column();
    const u32 y = threadIdx.x / SIDE, x = threadIdx.x % SIDE;
    Length best[EACH * EACH];
#pragma unroll
    for (u32 cell = 0; cell < EACH * EACH; ++cell) best[cell] = no_route();

    for (u32 first_depth = 0; first_depth < height; first_depth += SIDE) {
        from.load(up, height, first_row, first_depth);
        to.load(down, height, first_column, first_depth);
        __syncthreads();
#pragma unroll 4
        for (u32 step = 0; step < SIDE; ++step) {
#pragma unroll
            for (u32 cell = 0; cell < EACH * EACH; ++cell) {
                const u32 row = y + cell / EACH * SIDE, column = x + cell % EACH * SIDE;
                const Length length = from.lengths[step][row] + to.lengths[step][column];
                const bool is_common = from.ancestors[step][row] == to.ancestors[step][column];
                best[cell] = is_common ? lesser(best[cell], length) : best[cell];
            }
        }
        __syncthreads();
    }

#pragma unroll
    for (u32 cell = 0; cell < EACH * EACH; ++cell) {
        const i64 row = first_row + y + cell / EACH * SIDE, column = first_column + x + cell % EACH * SIDE;
        if (row < answer.rows && column < answer.columns) {
            answer.cells[row * answer.stride + column] = job.as_answer(best[cell]);
        }
    }
}

// One vertex's distances from a few sources: as many as one load brings.
constexpr u32 PACKED = PACK_BYTES / sizeof(Length);
struct alignas(PACK_BYTES) Pack {
    Length of[PACKED];
};

// `width` packs for each vertex.
struct SweepTable {
    Pack* packs;
    u32 width;

    DEVICE Pack& at(u32 vertex, u32 pack) const { return packs[u64(vertex) * width + pack]; }
};

// A thread for each pack of the `count` vertices from by_level[first] on.
KERNEL sweep_level(Hierarchy tree, const Length* lengths, DistanceLabels up, i64 first, u32 count, SweepTable swept) {
    if (grid_thread() >= i64(count) * swept.width) return;
    const u32 thread = grid_thread(), vertex = tree.by_level[first + thread / swept.width], pack = thread % swept.width;
    const u32 first_link = tree.offsets[vertex], stop = tree.offsets[vertex + 1], size = tree.sizes[vertex];
    Pack best;
#pragma unroll
    for (u32 lane = 0; lane < PACKED; ++lane) {
        const i64 source = pack * PACKED + lane;
        const bool is_above = source < up.count && vertex - up.vertices[source] < size;  // a higher source wraps
        best.of[lane] = is_above ? up.lengths[source * tree.height + tree.depths[vertex]] : no_route();
    }
    for (u32 link = first_link; link < stop; link += LOADS) {
        Pack above[LOADS];
        Length down[LOADS];
#pragma unroll
        for (u32 load = 0; load < LOADS; ++load) {
            const u32 own = lesser(link + load, stop - 1);
            above[load] = swept.at(tree.highs[own], pack);
            down[load] = lengths[2 * own + DOWN];
        }
#pragma unroll
        for (u32 cell = 0; cell < LOADS * PACKED; ++cell) {
            const u32 load = cell / PACKED, lane = cell % PACKED;
            best.of[lane] = lesser<Length>(best.of[lane], above[load].of[lane] + down[load]);
        }
    }
    swept.at(vertex, pack) = best;
}

// Transposes a tile of the targets' distances into the answer.
KERNEL write_swept(SweepTable swept, const u32* targets, RouterJob job, Matrix answer) {
    __shared__ Length tile[TILE][TILE + 1];
    const i64 first_row = answer.first_row(), first_column = answer.first_column();
#pragma unroll
    for (u32 turn = 0; turn < TILE * TILE / PACKED / THREADS; ++turn) {
        const u32 index = turn * THREADS + threadIdx.x, column = index / (TILE / PACKED);
        const u32 row = index % (TILE / PACKED) * PACKED;
        if (first_row + row >= answer.rows || first_column + column >= answer.columns) continue;
        const Pack pack = swept.at(targets[first_column + column], (first_row + row) / PACKED);
#pragma unroll
        for (u32 lane = 0; lane < PACKED; ++lane) tile[row + lane][column] = pack.of[lane];
    }
    __syncthreads();
    const u32 column = threadIdx.x % TILE;
    if (first_column + column >= answer.columns) return;
    for (u32 row = threadIdx.x / TILE; row < TILE && first_row + row < answer.rows; row += THREADS / TILE) {
        answer.cells[(first_row + row) * answer.stride + first_column + column] = job.as_answer(tile[row][column]);
    }
}
