// Summaries of ranges, with one thread per range. trees/search_tree/windows.py explains the method, and layout.py the
// words of a summary. cpu/summaries.py takes the same steps. No product is fused with the addition that follows it.

#include "devices/cuda/common/warp.cuh"

constexpr u64 QUIET_NAN = u64(0x7ff8) << 48, INFINITE = u64(0x7ff0) << 48;

// Only the words that the reduction has are loaded and stored.
struct Summary {
    u64 words[4];
};

DEVICE f64 real(u64 bits) { return reinterpret<f64>(bits); }
DEVICE u64 bits_of(f64 value) { return reinterpret<u64>(value); }
DEVICE bool is_finite(f64 value) { return (bits_of(value) & INFINITE) != INFINITE; }
DEVICE u64 bits_of_answer(f64 value) { return value != value ? QUIET_NAN : bits_of(value); }

template <u32 HOW>
constexpr u32 WORDS = HOW == FLOAT_SUM ? 1
                      : HOW == SPREAD  ? 4
                                       : 2;

template <u32 HOW>
DEVICE Summary load(const u64* nodes, u64 node) {
    Summary summary = {};
    for (u32 word = 0; word < WORDS<HOW>; ++word) summary.words[word] = nodes[node * WORDS<HOW> + word];
    return summary;
}

template <u32 HOW>
DEVICE void store(u64* nodes, u64 node, Summary summary) {
    for (u32 word = 0; word < WORDS<HOW>; ++word) nodes[node * WORDS<HOW> + word] = summary.words[word];
}

// Integers are subtracted before they are rounded.
DEVICE f64 difference(u64 word, u64 anchor, bool are_codes) {
    if (!are_codes) return real(word) - real(anchor);
    return word < anchor ? -f64(anchor - word) : f64(word - anchor);
}

// Moves the other's sums to the first one's anchor.
DEVICE Summary combine_spreads(const u64* one, const u64* other, bool are_codes) {
    const f64 step = difference(other[1], one[1], are_codes);
    const f64 moved = real(other[2]) + __dmul_rn(f64(other[0]), step);
    const f64 squares = real(other[3]) + __dmul_rn(step, real(other[2]) + moved);
    return {{one[0] + other[0], one[1], bits_of(real(one[2]) + moved), bits_of(real(one[3]) + squares)}};
}

template <u32 HOW>
DEVICE Summary combine(Summary first, Summary second, u64 mask) {
    const u64 *one = first.words, *other = second.words;
    if constexpr (HOW == FLOAT_SUM) {
        return {{bits_of(real(one[0]) + real(other[0]))}};
    } else if constexpr (HOW == INTEGER_SUM) {
        const u64 low = one[0] + other[0];
        return {{low, one[1] + other[1] + (low < one[0])}};
    } else if constexpr (HOW == LEAST) {
        return (one[0] != other[0] ? one[0] < other[0] : one[1] < other[1]) ? first : second;
    } else {
        return !one[0] ? second : !other[0] ? first : combine_spreads(one, other, mask);
    }
}

DEVICE f64 variance(Summary summary) {
    const f64 count = f64(summary.words[0]), total = real(summary.words[2]), squares = real(summary.words[3]);
    const bool has_overflowed = is_finite(total) && !is_finite(squares);
    const f64 about_mean = has_overflowed ? real(INFINITE) : squares - __dmul_rn(total, total / count);
    return (about_mean < 0 ? 0.0 : about_mean) / (count - 1);
}

struct Leaves {
    const u64* words;
    const u32* rows;
    u64 mask;

    template <u32 HOW>
    DEVICE Summary at(i64 position) const {
        const u64 word = words[position];
        if (HOW == LEAST) return {{word ^ mask, rows[position]}};
        if (HOW == SPREAD) return {{1, word}};
        return {{word, (0 - (word >> 63)) & mask}};
    }

    // Sums up `count` values, at least one, from `first` on. `step` is 1, or -1 to go back.
    template <u32 HOW>
    DEVICE Summary fold(i64 first, i64 count, i64 step) const {
        Summary summary = at<HOW>(first);
        for (i64 done = 1; done < count; ++done) summary = combine<HOW>(summary, at<HOW>(first + done * step), mask);
        return summary;
    }
};

template <u32 HOW>
DEVICE void fill(Leaves leaves, u64* nodes, i64 blocks, i64 node) {
    if (node >= blocks) {
        store<HOW>(nodes, node, leaves.fold<HOW>((node - blocks) * BLOCK, BLOCK, 1));
    } else {
        store<HOW>(nodes, node, combine<HOW>(load<HOW>(nodes, 2 * node), load<HOW>(nodes, 2 * node + 1), leaves.mask));
    }
}

template <u32 HOW>
DEVICE Summary summary_of(Leaves leaves, const u64* nodes, i64 blocks, i64 first, i64 count) {
    Summary middle = load<HOW>(nodes, 0);
    if (count <= BLOCK) return count ? leaves.fold<HOW>(first, count, 1) : middle;
    const i64 last = first + count - 1, head_block = first / BLOCK, tail_block = last / BLOCK;
    for (u64 low = blocks + head_block + 1, high = blocks + tail_block; low < high; low = (low + 1) / 2, high /= 2) {
        const Summary left = load<HOW>(nodes, low & 1 ? low : 0), right = load<HOW>(nodes, high & 1 ? high - 1 : 0);
        middle = combine<HOW>(middle, combine<HOW>(left, right, leaves.mask), leaves.mask);
    }
    const Summary head = leaves.fold<HOW>(head_block * BLOCK + BLOCK - 1, BLOCK - first % BLOCK, -1);
    const Summary tail = leaves.fold<HOW>(tail_block * BLOCK, last % BLOCK + 1, 1);
    return combine<HOW>(combine<HOW>(head, middle, leaves.mask), tail, leaves.mask);
}

// A block fills the nodes before `end` in the subtree under one node of the level that starts at `roots`, bottom up.
KERNEL fill_subtrees(Leaves leaves, u64* nodes, u32 how, i64 blocks, i64 roots, i64 end) {
    for (i32 depth = bit_length(u64(end - 1)) - bit_length(u64(roots)); depth >= 0; --depth) {
        const i64 first = (roots + blockIdx.x) << depth, last = lesser(first + (1ll << depth), end);
        for (i64 node = first + threadIdx.x; node < last; node += THREADS) {
            if (how == FLOAT_SUM) fill<FLOAT_SUM>(leaves, nodes, blocks, node);
            if (how == INTEGER_SUM) fill<INTEGER_SUM>(leaves, nodes, blocks, node);
            if (how == LEAST) fill<LEAST>(leaves, nodes, blocks, node);
            if (how == SPREAD) fill<SPREAD>(leaves, nodes, blocks, node);
        }
        __syncthreads();
    }
}

KERNEL reduce(Leaves leaves, const u64* nodes, u32 how, i64 blocks, const i64* firsts, const i64* counts, i64 ranges,
              u64* answers, i64* excess) {
    for (i64 range = grid_thread(); range < ranges; range += grid_threads()) {
        const i64 first = firsts[range], count = counts[range];
        if (how == FLOAT_SUM) {
            const Summary sum = summary_of<FLOAT_SUM>(leaves, nodes, blocks, first, count);
            answers[range] = bits_of_answer(real(sum.words[0]) + 0.0);
        } else if (how == INTEGER_SUM) {
            const Summary sum = summary_of<INTEGER_SUM>(leaves, nodes, blocks, first, count);
            answers[range] = sum.words[0];
            excess[range] = sum.words[1] + (sum.words[0] >> 63);
        } else if (how == LEAST) {
            answers[range] = summary_of<LEAST>(leaves, nodes, blocks, first, count).words[1];
        } else {
            answers[range] = bits_of_answer(variance(summary_of<SPREAD>(leaves, nodes, blocks, first, count)));
        }
    }
}

DEVICE f64 add_up(const f64* values, i64 first, i64 count, i64 step) {
    f64 total = 0;
    for (i64 done = 0; done < count; ++done) total += values[first + done * step];
    return total;
}

// A block takes one range. It makes the nodes that lie within it a level at a time, each over its own first value.
KERNEL add_as_in_tree(f64* values, const i64* offsets, const i64* firsts, i64 blocks, f64* sums) {
    const i64 start = offsets[blockIdx.x], count = offsets[blockIdx.x + 1] - start, first = firsts[blockIdx.x];
    const i64 last = first + count - 1, head_count = BLOCK - first % BLOCK, tail_count = last % BLOCK + 1;
    if (count <= BLOCK) {
        if (threadIdx.x == 0) sums[blockIdx.x] = real(bits_of_answer(add_up(values, start, count, 1)));
        return;
    }
    i64 low = blocks + first / BLOCK + 1, high = blocks + last / BLOCK;
    f64 *level = values + start + head_count, middle = 0;
    for (i64 node = threadIdx.x; node < high - low; node += THREADS) {
        level[node * BLOCK] = add_up(level, node * BLOCK, BLOCK, 1);
    }
    for (i64 gap = BLOCK; low < high; gap *= 2) {
        __syncthreads();
        middle += (low & 1 ? level[0] : 0.0) + (high & 1 ? level[(high - low - 1) * gap] : 0.0);
        level += (low & 1) * gap;
        low = (low + 1) / 2, high /= 2;
        for (i64 node = threadIdx.x; node < high - low; node += THREADS) {
            level[2 * node * gap] += level[(2 * node + 1) * gap];
        }
    }
    if (threadIdx.x == 0) {
        const f64 head = add_up(values, start + head_count - 1, head_count, -1);
        const f64 tail = add_up(values, start + count - tail_count, tail_count, 1);
        sums[blockIdx.x] = real(bits_of_answer(head + middle + tail));
    }
}
