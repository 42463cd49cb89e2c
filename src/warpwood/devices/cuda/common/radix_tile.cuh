// How a block moves one tile in a pass of the radix sort. See radix.cuh.
//
// Each warp ranks its items among its own of the same digit, in their order. A prefix sum of the warps' histograms, by
// digit and then by warp, turns those ranks into positions in a stable sort of the tile. The items are staged at those
// positions in shared memory, so that each digit's items go out to global memory as one run.

#include "order.cuh"
#include "warp.cuh"

constexpr u32 DIGIT_BITS = 8, DIGITS = 1 << DIGIT_BITS;
constexpr u32 TILE = THREADS * PER_THREAD;
static_assert(THREADS >= DIGITS, "thread d looks after digit d");

// What is sorted: a code, and the number that travels with it.
struct Tagged {
    Code code;
    u32 tag;
};

// The bits that a pass sorts by.
struct Digit {
    u32 shift, mask;

    DEVICE u32 of(Code code) const { return u32(code >> shift) & mask; }
};

// A block's shared memory.
struct Stage {
    Bits codes[TILE];
    u32 tags[TILE];
    alignas(16) u16 warp_counts[WARPS][DIGITS];  // each warp's histogram, and then where its items are staged
    u32 by_digit[DIGITS];  // the block's histogram while it counts; while it moves, output minus staged position
    u32 next_tile;
};
static_assert(sizeof(Stage) <= SHARED_BYTES, "");

// The lanes whose digit equals this lane's, as a mask.
DEVICE u32 matching_lanes(u32 digit) {
#if __CUDA_ARCH__ >= 800
    // A vote on each bit is faster than the instruction for matching, but C++ doubles the instructions for each.
    u32 matching = ALL_LANES;
#pragma unroll
    for (u32 bit = 0; bit < DIGIT_BITS; ++bit) {
        u32 lanes;
        asm volatile(
            "{ .reg .pred set; setp.ne.u32 set, %1, 0; vote.sync.ballot.b32 %0, set, -1; @!set not.b32 %0, %0; }"
            : "=r"(lanes)
            : "r"(digit & 1 << bit));
        matching &= lanes;
    }
    return matching;
#else
    return __match_any_sync(ALL_LANES, digit);
#endif
}

// Turns the warps' histograms into where each warp stages each digit, and sets `by_digit`. `cursor` is the output
// position of the next item with this thread's digit, and moves past those of this tile.
DEVICE void scan_warp_counts(Stage& stage, u32& cursor) {
    const u32 digit = threadIdx.x;
    u32 total = 0;
    for (u32 warp = 0; warp < WARPS && digit < DIGITS; ++warp) total += stage.warp_counts[warp][digit];
    u32 start = block_sum_before(total);
    if (digit < DIGITS) {
        stage.by_digit[digit] = cursor - start;
        cursor += total;
#pragma unroll
        for (u32 warp = 0; warp < WARPS; ++warp) {
            const u32 count = stage.warp_counts[warp][digit];
            stage.warp_counts[warp][digit] = start;
            start += count;
        }
    }
}

// A tile in registers. A warp holds PER_THREAD runs of 32 consecutive items.
struct Tile {
    u32 size;
    Tagged items[PER_THREAD];

    static DEVICE u32 position(u32 run) { return (warp_id() * PER_THREAD + run) * WARP + lane_id(); }

    template <class Load>
    DEVICE void read(u32 first, u32 count, Load load) {
        size = count;
        if (size == 0) return;
#pragma unroll
        for (u32 run = 0; run < PER_THREAD; ++run) items[run] = load(first + lesser(position(run), size - 1));
    }

    // Sorts the items into the stage by digit. `cursor` is as in `scan_warp_counts`. A barrier must follow.
    DEVICE void sort_into(Stage& stage, Digit digit, u32& cursor) {
        u16* counts = stage.warp_counts[warp_id()];
        reinterpret_cast<uint4*>(counts)[lane_id()] = {};
        const bool warp_has_items = warp_id() * PER_THREAD * WARP < size;
        u32 ranks[PER_THREAD] = {};
        if (warp_has_items) rank_in_warp(digit, counts, ranks);
        __syncthreads();
        scan_warp_counts(stage, cursor);
        __syncthreads();
        if (warp_has_items) scatter(stage, digit, counts, ranks);
    }

    // An item's rank is the number of the warp's earlier items with its digit. `counts` ends as the warp's histogram.
    DEVICE void rank_in_warp(Digit digit, u16* counts, u32 (&ranks)[PER_THREAD]) {
#pragma unroll
        for (u32 run = 0; run < PER_THREAD; ++run) {
            if (position(run) >= size) items[run].code = GREATEST_CODE;  // so that padding comes last
            const u32 own_digit = digit.of(items[run].code);
            const u32 matching = matching_lanes(own_digit);
            __syncwarp();
            ranks[run] = counts[own_digit] + __popc(matching & ((1u << lane_id()) - 1));
            __syncwarp();
            const bool is_last_match = matching >> lane_id() == 1;
            if (is_last_match) counts[own_digit] = ranks[run] + 1;
        }
    }

    DEVICE void scatter(Stage& stage, Digit digit, const u16* starts, u32 (&ranks)[PER_THREAD]) const {
#pragma unroll
        for (u32 run = 0; run < PER_THREAD; ++run) ranks[run] += starts[digit.of(items[run].code)];
#pragma unroll
        for (u32 run = 0; run < PER_THREAD; ++run) {
            stage.codes[ranks[run]] = items[run].code;
            stage.tags[ranks[run]] = items[run].tag;
        }
    }
};

// Calls store(position in the output, item) for each staged item.
template <class Store>
DEVICE void write_stage(const Stage& stage, u32 size, Digit digit, Store store) {
    const auto write = [&](u32 staged) {
        const Tagged item = {stage.codes[staged], stage.tags[staged]};
        store(stage.by_digit[digit.of(item.code)] + staged, item);
    };
    if (size == TILE) {
#pragma unroll
        for (u32 run = 0; run < PER_THREAD; ++run) write(run * THREADS + threadIdx.x);
    } else {
        for (u32 staged = threadIdx.x; staged < size; staged += THREADS) write(staged);
    }
}
