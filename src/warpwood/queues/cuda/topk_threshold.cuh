// Two ways to raise the threshold of a level's candidates, so that at least k still reach it. See topk.cu.
//
// A threshold is an entry and not only a code, so it can fall between equal keys, however many there are.

#include "topk_passes.cuh"

// How many candidates should reach a threshold: at least k, and if possible no more than `most`.
struct Quota {
    u32 k, most;
};

// The k-th best, or a little below, of the threads' best candidates, which a block finds by voting bit by bit. It costs
// one pass. Few more than k reach it, unless the best candidates crowd into a few threads.
DEVICE Entry estimate_threshold(const Candidates& candidates, Quota quota) {
    Entry best = worst_entry(), threshold = worst_entry();
    candidates.for_each([&](Entry entry) { best = entry.beats(best) ? entry : best; });
    u32 reaching = THREADS;
    for (Code bit = GREATEST_CODE / 2 + 1; bit && reaching > quota.most; bit /= 2) {
        const u32 votes = __syncthreads_count(best.code >= (threshold.code | bit));
        if (votes >= quota.k) {
            threshold.code |= bit;
            reaching = votes;
        }
    }
    if (reaching > quota.most) {  // too many have exactly that code, so the index decides
        threshold.index = 0;
        for (u32 bit = 1u << (bit_length(candidates.row.size) - 1); bit; bit /= 2) {
            const u32 votes = __syncthreads_count(best.beats({threshold.code, threshold.index | bit}));
            if (votes < quota.k) threshold.index |= bit;
        }
    }
    return candidates.threshold.beats(threshold) ? candidates.threshold : threshold;
}

// The bin that holds the k-th best, and how many candidates are better than that bin, and in it or better.
struct KthBin {
    u32 bin, before, through;
};

// `before` candidates are better than the whole histogram.
DEVICE KthBin find_kth_bin(const u32* histogram, u32 before, u32 k) {
    __shared__ KthBin found;
    const u32 first = threadIdx.x * BINS_PER_THREAD;
    u32 in_own_bins = 0;
    for (u32 bin = first; bin < first + BINS_PER_THREAD; ++bin) in_own_bins += histogram[bin];
    before += block_sum_before(in_own_bins);
    if (before < k && before + in_own_bins >= k) {
        u32 bin = first;
        for (; before + histogram[bin] < k; ++bin) before += histogram[bin];
        found = {bin, before, before + histogram[bin]};
    }
    __syncthreads();
    return found;
}

// A threshold that meets the quota, by radix select. Each histogram narrows the range that holds the k-th best: first
// of codes, and once that is a single code, of the flipped indices among its ties.
DEVICE Entry select_threshold(Reduction& reduction, const Candidates& candidates, Quota quota) {
    Range range;
    candidates.for_each([&](Entry entry) { range.include(entry.code); });
    range = reduce_range(reduction, range);
    Code tied_code = 0;
    bool among_ties = false;
    for (u32 above_range = 0;;) {
        if (range.low == range.high) {
            among_ties = true;
            tied_code = range.low;
            range = {u32(~(candidates.row.size - 1)), NO_INDEX};
        }
        const u32 shift = range.bin_shift();
        reduction.begin(Reduction::WITH_HISTOGRAM);
        candidates.for_each([&](Entry entry) {
            const Code depth = range.high - (among_ties ? Code(u32(~entry.index)) : entry.code);
            if (depth <= range.high - range.low && (!among_ties || entry.code == tied_code)) {
                atomicAdd(reduction.histogram + (depth >> shift), 1);
            }
        });
        reduction.end(Reduction::WITH_HISTOGRAM);

        const KthBin kth = find_kth_bin(reduction.histogram, above_range, quota.k);
        range.narrow_to(kth.bin, shift);
        above_range = kth.before;
        if (kth.through > quota.most) continue;
        const Entry threshold = among_ties ? Entry{tied_code, u32(~range.low)} : Entry{range.low, NO_INDEX};
        return candidates.threshold.beats(threshold) ? candidates.threshold : threshold;
    }
}
