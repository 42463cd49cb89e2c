// A merge sort of records by all the blocks of a launch, for a number of them that only the card knows.
//
// It merges many runs at once, since a barrier costs more than a search. A record's place is its index in its own run
// plus the number that beat it in each of the others, and those searches overlap. No two records are equal.

#include "header.cuh"
#include "record.cuh"

constexpr u32 TILE = THREADS;

// The place of record `index` once its run is merged with its neighbours, FAN runs of `run` records, a power of two.
template <u32 FAN, class Index>
DEVICE Index merged_place(const Record* records, Index size, Index run, Index index, const Record& record) {
    const Index first = index & ~(run * FAN - 1), offset = index & (run - 1);
    Index ends[FAN - 1];  // of the records that are known to beat it
    Index place = first + offset;
#pragma unroll
    for (u32 other = 0; other < FAN - 1; ++other) {
        ends[other] = first + ((index - offset + (other + 1) * run) & (run * FAN - 1));
        place -= ends[other];
    }
    for (Index span = run; span > 0; span /= 2) {
        const Index step = greater<Index>(span / 2, 1);
#pragma unroll
        for (u32 other = 0; other < FAN - 1; ++other) {
            const Index probe = ends[other] + step - 1;
            const Record found = probe < size ? records[probe] : last_record();
            ends[other] += found.beats(record) ? step : 0;
        }
    }
#pragma unroll
    for (u32 other = 0; other < FAN - 1; ++other) place += ends[other];
    return place;
}

// Sorts the records of the block's first `count` threads into shared memory, which the next call overwrites.
__device__ inline const Record* sort_tile(Record record, u32 count) {
    __shared__ Record tile[TILE];
    const u32 own = threadIdx.x;
    __syncthreads();
    tile[own] = own < count ? record : last_record();
    __syncthreads();
    if (!__syncthreads_or(0 < own && own < count && record.beats(tile[own - 1]))) return tile;
    for (u32 run = WARP / 4; run < greater(count, WARP); run *= 4) {
        u32 place = own / WARP * WARP;
        if (own < count && run < WARP) {
#pragma unroll 8
            for (u32 lane = 0; lane < WARP; ++lane) place += tile[own / WARP * WARP + lane].beats(record);
        } else if (own < count) {
            record = tile[own];
            place = merged_place<4, u32>(tile, count, run, own, record);
        }
        __syncthreads();
        if (own < count) tile[place] = record;
        __syncthreads();
    }
    return tile;
}

DEVICE bool are_tiles_in_order(const Record* records, i64 size) {
    bool falls = false;
    for (i64 first = i64(threadIdx.x + 1) * TILE; first < size; first += i64(THREADS) * TILE) {
        falls |= records[first].beats(records[first - 1]);
    }
    return !__syncthreads_or(falls);
}

// Sorts load(0) to load(size - 1), none of which may lie in `sorted` or `spare`, and says where they are then. That is
// `sorted`, unless they fit a tile, which every block sorts for itself, or `may_be_sorted` and they were.
template <class Load>
DEVICE const Record* sort_records(Grid& grid, Load load, i64 size, Record* sorted, Record* spare, bool may_be_sorted) {
    bool is_odd = false;  // the number of merges to come
    for (i64 run = TILE; run < size; run *= SORT_FAN) is_odd = !is_odd;
    Record *source = is_odd ? spare : sorted, *target = is_odd ? sorted : spare;
    for (i64 first = size <= TILE ? 0 : i64(blockIdx.x) * TILE; first < size; first += grid_threads()) {
        const u32 count = lesser<i64>(TILE, size - first);
        const Record* tile = sort_tile(threadIdx.x < count ? load(first + threadIdx.x) : last_record(), count);
        if (size <= TILE) return tile;
        if (threadIdx.x < count) source[first + threadIdx.x] = tile[threadIdx.x];
    }
    grid.sync();
    if (may_be_sorted && are_tiles_in_order(source, size)) return source;
    for (i64 run = TILE; run < size; run *= SORT_FAN) {
        for (i64 index = grid.thread(); index < size; index += grid_threads()) {
            const Record record = source[index];
            const bool is_short = size <= 1 << 24;
            target[is_short ? merged_place<SORT_FAN, u32>(source, size, run, index, record)
                            : merged_place<SORT_FAN, u64>(source, size, run, index, record)] = record;
        }
        grid.sync();
        Record* const merged = target;
        target = source;
        source = merged;
    }
    return source;
}

// The same, but always into `sorted`. It ends with a barrier.
template <class Load>
DEVICE void sort_into(Grid& grid, Load load, i64 size, Record* sorted, Record* spare) {
    const Record* found = sort_records(grid, load, size, sorted, spare, false);
    if (found == sorted) return;
    if (blockIdx.x == 0 && threadIdx.x < size) sorted[threadIdx.x] = found[threadIdx.x];
    grid.sync();
}
