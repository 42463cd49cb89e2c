// The parts of a merge sort, for any type with a strict, total order `beats`. A block sorts a tile in shared memory,
// or makes one tile of the merge of two sorted runs.
//
// A merge is cut into tiles along its merge path (Green, McColl and Bader, 2012): a search finds how many of the first
// n entries come from each run. Within a tile, an entry's rank is its index in its own run plus the number that beat it
// in the other. No two entries are equal, so no two get the same rank.

#include "warp.cuh"

// Sorts entries in shared memory, best first, with a bitonic network whose comparisons all point one way. Missing
// entries past `count` would never move, so they are simply left out. With `run`, a power of two, each run of so many
// entries is sorted by itself.
template <class T>
DEVICE void sort_in_block(T* entries, u32 count, u32 run = ~0u) {
    const u32 pairs = count > 1 ? 1u << (bit_length(count - 1) - 1) : 0;
    for (u32 half = 1; half < lesser(count, run); half *= 2) {
        for (u32 gap = half; gap > 0; gap /= 2) {
            for (u32 pair = threadIdx.x; pair < pairs; pair += THREADS) {
                const u32 low = 2 * pair - (pair & (gap - 1));
                const u32 high = gap == half ? low ^ (2 * half - 1) : low + gap;
                if (high >= count) continue;
                const T first = entries[low], second = entries[high];
                if (second.beats(first)) {
                    entries[low] = second;
                    entries[high] = first;
                }
            }
            // A warp's 32 pairs are its own 64 entries for as long as the gaps stay within them.
            const u32 next_gap = gap > 1 ? gap / 2 : 2 * half;
            if (gap <= WARP && next_gap <= WARP) {
                __syncwarp();
            } else {
                __syncthreads();
            }
        }
    }
    __syncthreads();
}

// Two sorted runs to merge.
template <class T>
struct RunPair {
    const T* left;
    i64 left_size;
    const T* right;
    i64 right_size;
};

// How many of the first `count` entries of the merge come from the left run. A warp tries 32 answers at a time.
template <class T>
DEVICE i64 merge_path(const RunPair<T>& runs, i64 count) {
    i64 low = count > runs.right_size ? count - runs.right_size : 0;
    i64 high = lesser(count, runs.left_size);
    while (low < high) {
        const i64 step = (high - low + WARP - 1) / WARP;
        const i64 guess = low + lane_id() * step;
        const u32 too_low = __popc(lanes_where(guess < high && runs.left[guess].beats(runs.right[count - 1 - guess])));
        high = lesser(high, low + too_low * step);
        if (too_low) low += (too_low - 1) * step + 1;
    }
    return low;
}

// Returns how many entries of a sorted run beat this one, by binary search.
template <class T, class Size>
DEVICE Size count_beating(const T* run, Size size, T entry) {
    return partition_point<Size>(0, size, [=](Size index) { return run[index].beats(entry); });
}

// Writes entries `first` to `first + count` of the merge to `merged`, through `staged` in shared memory.
template <class T>
DEVICE void merge_tile(const RunPair<T>& runs, i64 first, u32 count, T* staged, T* merged) {
    __shared__ i64 cuts[2];  // of the left run, at the tile's two ends
    if (warp_id() < 2) {
        const i64 cut = merge_path(runs, first + warp_id() * count);
        if (lane_id() == 0) cuts[warp_id()] = cut;
    }
    __syncthreads();
    const u32 lefts = cuts[1] - cuts[0];
    for (u32 position = threadIdx.x; position < count; position += THREADS) {
        staged[position] =
            position < lefts ? runs.left[cuts[0] + position] : runs.right[first - cuts[0] + position - lefts];
    }
    __syncthreads();
    for (u32 position = threadIdx.x; position < count; position += THREADS) {
        const T entry = staged[position];
        const u32 rank = position < lefts ? position + count_beating(staged + lefts, count - lefts, entry)
                                          : position - lefts + count_beating(staged, lefts, entry);
        merged[rank] = entry;
    }
}

// The first pass of a sort of `size` entries, for the block that writes entries `first` to `first + TILE`.
template <u32 TILE, class T>
DEVICE void sort_tile(const T* from, T* to, i64 size, i64 first, T* staged) {
    const u32 count = lesser<i64>(TILE, size - first);
    for (u32 position = threadIdx.x; position < count; position += THREADS) staged[position] = from[first + position];
    __syncthreads();
    sort_in_block(staged, count);
    for (u32 position = threadIdx.x; position < count; position += THREADS) to[first + position] = staged[position];
}

// Each later pass, likewise. It merges neighbouring runs of `run_size` entries.
template <u32 TILE, class T>
DEVICE void merge_runs(const T* from, T* to, i64 size, i64 first, i64 run_size, T* staged) {
    const i64 start = first / (2 * run_size) * 2 * run_size;
    const i64 left_size = lesser(run_size, size - start);
    const i64 right_size = lesser(run_size, size - start - left_size);
    const RunPair<T> runs = {from + start, left_size, from + start + left_size, right_size};
    merge_tile(runs, first - start, lesser<i64>(TILE, size - first), staged, to + first);
}
