// Ranks the entries that a block has listed in shared memory. See topk.cu.
//
// An entry's rank is the number that beat it. Among more than a few, a counting sort first puts the entries into bins
// that span their range, so that each need only look at its own bin. If they crowd into one, a sorting network takes
// over.

#include "devices/cuda/common/sort.cuh"
#include "topk_reduction.cuh"

constexpr u32 HELD = LARGE_K ? 1 : (CAPACITY + THREADS - 1) / THREADS;  // entries in a thread's registers

// Returns an entry's rank, given that all entries before `begin` beat it, and none from `end` on.
DEVICE u32 rank_among(const Entry* entries, u32 begin, u32 end, Entry entry) {
    u32 rank = begin;
#pragma unroll 4
    for (u32 other = begin; other < end; ++other) rank += entries[other].beats(entry);
    return rank;
}

struct Binning {
    Range range;
    bool tied;  // all codes are equal, so the range is of flipped indices
    u32 shift;

    DEVICE Code measure(Entry entry) const { return tied ? Code(u32(~entry.index)) : entry.code; }
    DEVICE u32 bin_of(Entry entry) const { return (range.high - measure(entry)) >> shift; }

    DEVICE void fit(Reduction& reduction, const Entry (&held)[HELD]) {
        for (tied = false;; tied = true) {
            Range own_range;
#pragma unroll
            for (u32 own = 0; own < HELD; ++own) own_range.include(measure(held[own]));
            range = reduce_range(reduction, own_range);
            if (range.low < range.high) break;
        }
        shift = range.bin_shift();
    }
};

// Turns each bin's count into its start, by an exclusive prefix sum.
DEVICE void scan_histogram(u32* histogram) {
    u32* own_bins = histogram + threadIdx.x * BINS_PER_THREAD;
    u32 start = 0;
    for (u32 bin = 0; bin < BINS_PER_THREAD; ++bin) start += own_bins[bin];
    start = block_sum_before(start);
    for (u32 bin = 0; bin < BINS_PER_THREAD; ++bin) {
        const u32 size = own_bins[bin];
        own_bins[bin] = start;
        start += size;
    }
    __syncthreads();
}

// Orders the entries by bin, and leaves each bin's start in the histogram. Returns false if a bin is too crowded.
DEVICE bool sort_into_bins(Reduction& reduction, Entry* entries, u32 count, Binning& binning) {
    Entry held[HELD];
    u32 slots_in_bin[HELD];
    const auto slot_of = [](u32 own) { return own * THREADS + threadIdx.x; };
#pragma unroll
    for (u32 own = 0; own < HELD; ++own) held[own] = entries[lesser(slot_of(own), count - 1)];
    binning.fit(reduction, held);

    reduction.begin(Reduction::WITH_HISTOGRAM);
    u32* histogram = reduction.histogram;
    bool crowded = false;
#pragma unroll
    for (u32 own = 0; own < HELD; ++own) {
        slots_in_bin[own] = slot_of(own) < count ? atomicAdd(histogram + binning.bin_of(held[own]), 1) : 0;
        crowded |= slots_in_bin[own] >= FULLEST_BIN;
    }
    if (__syncthreads_or(crowded)) return false;

    scan_histogram(histogram);
#pragma unroll
    for (u32 own = 0; own < HELD; ++own) {
        if (slot_of(own) < count) entries[histogram[binning.bin_of(held[own])] + slots_in_bin[own]] = held[own];
    }
    __syncthreads();
    return true;
}

// Calls write(rank, entry) for each of the k best entries.
template <class Write>
DEVICE void rank_entries(Reduction& reduction, Entry* entries, u32 count, u32 k, Write write) {
    Binning binning = {};
    const bool are_few = count <= FEW_ENTRIES;
    const bool are_binned = !are_few && sort_into_bins(reduction, entries, count, binning);
    if (!are_few && !are_binned) sort_in_block(entries, count);
    for (u32 slot = threadIdx.x; slot < count; slot += THREADS) {
        // An entry is compared with all if they are few, with its bin if they are binned, and with none if sorted.
        const Entry entry = entries[slot];
        u32 begin = are_few ? 0 : slot, end = are_few ? count : slot;
        if (are_binned) {
            const u32 bin = binning.bin_of(entry);
            begin = reduction.histogram[bin];
            end = bin + 1 < BINS ? reduction.histogram[bin + 1] : count;
        }
        if (begin >= k) break;
        const u32 rank = rank_among(entries, begin, end, entry);
        if (rank < k) write(rank, entry);
    }
}
