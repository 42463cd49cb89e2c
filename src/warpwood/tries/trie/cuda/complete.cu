// Finds the best entries of ranges of ranks, with one thread per range. layout.py describes the tournament.

#include "devices/cuda/common/warp.cuh"

// Without weights there are no codes, and each counts as 0.
struct Entry {
    u64 code;
    u64 winner;  // row << 32 | rank

    DEVICE bool beats(Entry other) const { return code != other.code ? code > other.code : winner < other.winner; }
};

DEVICE Entry nobody() { return {0, ~u64(0)}; }
DEVICE Entry better(Entry a, Entry b) { return a.beats(b) ? a : b; }

constexpr u32 NOWHERE = ~0u;

// Returns the best of `best` and the entries at some positions, each of which may be NOWHERE. Scattered reads are the
// main cost, so it reads all codes first, and then only the winners that can still be best.
template <u32 COUNT, class WinnerAt>
DEVICE Entry best_of(Entry best, const u32 (&positions)[COUNT], const u64* codes, WinnerAt winner_at) {
    u64 read[COUNT], top = best.code;
#pragma unroll
    for (u32 own = 0; own < COUNT; ++own) read[own] = codes && positions[own] != NOWHERE ? codes[positions[own]] : 0;
#pragma unroll
    for (u32 own = 0; own < COUNT; ++own) top = greater(top, read[own]);
#pragma unroll
    for (u32 own = 0; own < COUNT; ++own)
        read[own] = read[own] == top && positions[own] != NOWHERE ? winner_at(positions[own]) : nobody().winner;
    u64 winner = top == best.code ? best.winner : nobody().winner;
#pragma unroll
    for (u32 own = 0; own < COUNT; ++own) winner = lesser(winner, read[own]);
    return {top, winner};
}

struct Tournament {
    const u32* rows;
    const u64* codes;
    u64* winners;
    u64* winner_codes;
    u32 blocks;

    DEVICE Entry node(u32 index) const { return {codes ? winner_codes[index] : 0, winners[index]}; }

    // Returns the best of `best` and a range of ranks that is no longer than a block.
    DEVICE Entry with_ranks(Entry best, u32 start, u32 stop) const {
        u32 ranks[TOURNAMENT_BLOCK];
#pragma unroll
        for (u32 step = 0; step < TOURNAMENT_BLOCK; ++step) ranks[step] = start + step < stop ? start + step : NOWHERE;
        return best_of(best, ranks, codes, [&](u32 rank) { return u64(rows[rank]) << 32 | rank; });
    }

    // Returns the best of the nodes from `low` up to `high`, which are of one level.
    DEVICE Entry best_in_nodes(u32 low, u32 high) const {
        Entry best = nobody();
        while (low < high) {
            u32 nodes[2 * LEVELS_AT_ONCE];
#pragma unroll
            for (u32 level = 0; level < LEVELS_AT_ONCE; ++level, low = (low + 1) / 2, high /= 2) {
                nodes[2 * level] = low < high && low & 1 ? low : NOWHERE;
                nodes[2 * level + 1] = low < high && high & 1 ? high - 1 : NOWHERE;
            }
            best = best_of(best, nodes, winner_codes, [&](u32 index) { return winners[index]; });
        }
        return best;
    }

    DEVICE Entry best_in_range(u32 start, u32 stop) const {
        const u32 low = (start + TOURNAMENT_BLOCK - 1) / TOURNAMENT_BLOCK, high = stop / TOURNAMENT_BLOCK;
        const u32 head_stop = lesser(low * TOURNAMENT_BLOCK, stop), tail = greater(high * TOURNAMENT_BLOCK, head_stop);
        return with_ranks(with_ranks(best_in_nodes(low + blocks, high + blocks), start, head_stop), tail, stop);
    }

    DEVICE void play(u32 index) const {
        const u32 start = (index - blocks) * TOURNAMENT_BLOCK;
        const Entry best = index >= blocks ? with_ranks(nobody(), start, start + TOURNAMENT_BLOCK)
                           : index == 0    ? nobody()
                                           : better(node(2 * index), node(2 * index + 1));
        winners[index] = best.winner;
        if (codes) winner_codes[index] = best.code;
    }
};

// Each block fills the nodes under one root, the roots being nodes `first_root` on, from the lowest level up. It leaves
// out the nodes from `last` on, which are done or do not exist.
KERNEL play_subtrees(Tournament tournament, u32 first_root, u32 last) {
    const u64 root = first_root + blockIdx.x;
    for (i32 depth = bit_length(last) - bit_length(first_root); depth >= 0; --depth) {
        const u64 end = lesser<u64>((root + 1) << depth, last);
        for (u64 index = (root << depth) + threadIdx.x; index < end; index += THREADS) tournament.play(index);
        __syncthreads();
    }
    if (root == 1 && threadIdx.x == 0) tournament.play(0);
}

struct Range {
    Entry best;
    u32 start, stop;
};

struct Heap {
    Range* ranges;
    u32 size;

    DEVICE void push(Range range) {
        u32 hole = size++;
        for (; hole > 0 && range.best.beats(ranges[(hole - 1) / 2].best); hole = (hole - 1) / 2)
            ranges[hole] = ranges[(hole - 1) / 2];
        ranges[hole] = range;
    }

    DEVICE Range pop() {
        const Range top = ranges[0], last = ranges[--size];
        u32 hole = 0;
        for (u32 child = 1; child < size; child = 2 * hole + 1) {
            child += ranges[child + 1].best.beats(ranges[child].best);
            if (!ranges[child].best.beats(last.best)) break;
            ranges[hole] = ranges[child];
            hole = child;
        }
        ranges[hole] = last;
        return top;
    }
};

// A few ranges in no order, in the thread's own memory. All threads of a warp scan theirs in step, which the memory
// serves as one read, where their heaps would take one each.
struct Few {
    Range ranges[FEW_RANGES];
    u32 size = 0;

    DEVICE void push(Range range) { ranges[size++] = range; }

    DEVICE Range pop() {
        Entry best = nobody();
        u32 chosen = 0;
        for (u32 at = 0; at < size; ++at) {
            if (ranges[at].best.beats(best)) best = ranges[at].best, chosen = at;
        }
        const Range top = {best, ranges[chosen].start, ranges[chosen].stop};
        ranges[chosen] = ranges[--size];
        return top;
    }
};

// Taking the best entry of a range leaves two ranges. They are queued by their own best entries; before the n-th entry
// is taken there are at most n.
template <class Waiting>
DEVICE void take_best(const Tournament& tournament, u32 start, u32 stop, Waiting& waiting, bool as_ranks, i64* found,
                      u32 wanted) {
    for (u32 at = 0, rank = stop; at < wanted; ++at) {
        if (start < rank) waiting.push({tournament.best_in_range(start, rank), start, rank});
        if (rank + 1 < stop) waiting.push({tournament.best_in_range(rank + 1, stop), rank + 1, stop});
        const Range taken = waiting.pop();
        start = taken.start, stop = taken.stop, rank = taken.best.winner;
        found[at] = as_ranks ? rank : taken.best.winner >> 32;
    }
}

KERNEL find_best(Tournament tournament, const i64* starts, const i64* counts, const i64* offsets, i64 count,
                 bool as_ranks, Range* heaps, i64* found) {
    for (i64 query = grid_thread(); query < count; query += grid_threads()) {
        const i64 first = offsets[query];
        const u32 start = starts[query], stop = start + counts[query], wanted = offsets[query + 1] - first;
        if (wanted <= FEW_RANGES) {
            Few few;
            take_best(tournament, start, stop, few, as_ranks, found + first, wanted);
        } else {
            Heap heap = {heaps + first, 0};
            take_best(tournament, start, stop, heap, as_ranks, found + first, wanted);
        }
    }
}
