// Top-k in no order, for a k that is a fair share of the row, by radix select.
//
// Each pass counts the next digit of those codes that share the digits found so far, and keeps the bin that holds the
// k-th best. That ends once all of the bin is wanted, or it is a single code, or it holds few items. A last pass writes
// the items above the bin, and the first ones in it; or if those are few, lists them to be ranked. The blocks of a
// cluster each take a part of the row, which stays in their cache. From each other's histograms they also learn where
// their part of the answer starts, so the answer is the same in every run.
//
// A sample of the row stands in for the first pass, which would crowd all items into a few bins. It yields a range that
// almost surely holds the k-th best. If that proves wrong, the passes start again from all codes.

#define IN_CLUSTERS
#include "cluster.cuh"
#include "devices/cuda/common/team.cuh"
#include "topk.cuh"

constexpr u32 BINS = 1 << DIGIT_BITS;
constexpr u32 OWN_BINS = BINS / THREADS;
constexpr u32 STRIP = sizeof(Bits) == 8 ? 8 : 16;  // items that a thread has in flight
constexpr u32 LOADS = STRIP / VECTOR;

struct alignas(16) OwnBins {
    u32 counts[OWN_BINS];
};
using Histogram = OwnBins[THREADS];

// The vectors of a row that one block takes.
struct Part {
    Row row;
    Share own;
    Code flip;

    // Calls visit(number, code) for the items of LOADS vectors, `step` apart. They are numbered from 0 to STRIP - 1.
    template <class Visit>
    DEVICE void for_each_in_strip(u32 first, u32 step, Visit visit) const {
        const u32 last = first + (LOADS - 1) * step;
        if (last < own.end && row.holds(first, last - first + 1)) {
            Vector vectors[LOADS];
#pragma unroll
            for (u32 load = 0; load < LOADS; ++load) vectors[load] = row.load_whole(first, load * step);
#pragma unroll
            for (u32 item = 0; item < STRIP; ++item) {
                visit(item, encode(vectors[item / VECTOR].items[item % VECTOR]) ^ flip);
            }
            return;
        }
        for (u32 load = 0; load < LOADS && first + load * step < own.end; ++load) {
            const Vector vector = row.load(first + load * step, flip);
#pragma unroll
            for (u32 item = 0; item < VECTOR; ++item) {
                const bool is_in_row = row.first_index(first + load * step) + item < row.size;
                if (is_in_row) visit(load * VECTOR + item, encode(vector.items[item]) ^ flip);
            }
        }
    }
};

// How many items lie above a range of codes, and how many within it.
struct Counts {
    u32 above, within;
};

// The codes from `high - span` to `high`, among which the k-th best lies.
struct Range {
    Code high, span;
    Counts in_row, in_earlier_blocks;

    DEVICE bool holds(Code code) const { return Code(high - code) <= span; }
    // Whether the k best take some of its items and leave others, which their indices alone cannot tell apart.
    DEVICE bool is_undecided(u32 k) const { return span && in_row.above + in_row.within > k; }
    DEVICE u32 bin_shift() const { return greater(bit_length(span), DIGIT_BITS) - DIGIT_BITS; }
};

DEVICE Range all_codes() { return {GREATEST_CODE, GREATEST_CODE, {0, 0}, {0, 0}}; }

// Guesses a range from a sample of one item a thread, the same in every block. The sample has about `expected` of the
// row's k best, and the range reaches DEVIATIONS standard deviations to each side of that rank. Its counts are unknown.
DEVICE Range guess_range(const Part& part, u32 k, Histogram& histogram) {
    __shared__ u32 first_bin, last_bin;
    const u32 size = part.row.size, shift = all_codes().bin_shift();
    const u64 jitter = u64(threadIdx.x * GOLDEN) * size >> 32;  // so that no period of the row can match the sample's
    const u32 index = (u64(threadIdx.x) * size + jitter) / THREADS;
    const Code code = encode(part.row.items[index]) ^ part.flip;
    const f32 expected = f32(k) / size * THREADS, margin = DEVIATIONS * sqrtf(expected) + 1;
    const u32 first_rank = greater(expected - margin, 0.0f), last_rank = lesser(u32(expected + margin), THREADS - 1);
    histogram[threadIdx.x] = {};
    __syncthreads();
    atomicAdd(reinterpret_cast<u32*>(histogram) + (Code(GREATEST_CODE - code) >> shift), 1);
    __syncthreads();
    const OwnBins own = histogram[threadIdx.x];
    u32 above = 0;
#pragma unroll
    for (u32 bin = 0; bin < OWN_BINS; ++bin) above += own.counts[bin];
    above = block_sum_before(above);
#pragma unroll
    for (u32 bin = 0; bin < OWN_BINS; above += own.counts[bin++]) {
        if (first_rank - above < own.counts[bin]) first_bin = greater(threadIdx.x * OWN_BINS + bin, 1u) - 1;
        if (last_rank - above < own.counts[bin]) last_bin = threadIdx.x * OWN_BINS + bin;
    }
    __syncthreads();
    const Code high = GREATEST_CODE - (Code(first_bin) << shift);
    return {high, Code((Code(last_bin + 1 - first_bin) << shift) - 1), {0, 0}, {0, 0}};
}

// For a range that is a guess, the first bin also takes all that lies above it.
DEVICE void count_digits(const Part& part, const Range& range, bool is_guess, Histogram& histogram) {
    u32* bins = reinterpret_cast<u32*>(histogram);
    const u32 shift = range.bin_shift();
    u32 above = 0;
    for (u32 first = part.own.begin + threadIdx.x; first < part.own.end; first += LOADS * THREADS) {
        part.for_each_in_strip(first, THREADS, [&](u32, Code code) {
            above += code > range.high;
            if (range.holds(code)) atomicAdd(bins + (Code(range.high - code) >> shift), 1);
        });
    }
    above = is_guess ? warp_sum(above) : 0;
    if (above && lane_id() == 0) atomicAdd(bins, above);
}

// The bin that holds the k-th best, going by the histograms of the whole cluster. If none does, it has no items.
DEVICE Range narrow_range(const Range& range, Histogram& histogram, u32 k) {
    __shared__ Range found;
    if (threadIdx.x == 0) found.in_row.within = 0;
    OwnBins all = {}, earlier = {};
    u32 sum_of_all = 0, sum_of_earlier = 0;
#pragma unroll
    for (u32 rank = 0; rank < WORKING_BLOCKS; ++rank) {
        const OwnBins theirs = *in_block(rank, histogram + threadIdx.x);
#pragma unroll
        for (u32 bin = 0; bin < OWN_BINS; ++bin) {
            all.counts[bin] += theirs.counts[bin];
            if (WORKING_BLOCKS > 1 && rank < cluster_rank()) earlier.counts[bin] += theirs.counts[bin];
        }
    }
#pragma unroll
    for (u32 bin = 0; bin < OWN_BINS; ++bin) {
        sum_of_all += all.counts[bin];
        sum_of_earlier += earlier.counts[bin];
    }
    u32 above = range.in_row.above + block_sum_before(sum_of_all);
    u32 above_earlier = range.in_earlier_blocks.above;
    if constexpr (WORKING_BLOCKS > 1) {
        __syncthreads();
        above_earlier += block_sum_before(sum_of_earlier);
    }
    const u32 shift = range.bin_shift();
#pragma unroll
    for (u32 bin = 0; bin < OWN_BINS; ++bin) {
        if (above < k && above + all.counts[bin] >= k) {
            const Code high = range.high - (Code(threadIdx.x * OWN_BINS + bin) << shift);
            found = {high, (Code(1) << shift) - 1, {above, all.counts[bin]}, {above_earlier, earlier.counts[bin]}};
        }
        above += all.counts[bin];
        above_earlier += earlier.counts[bin];
    }
    __syncthreads();
    return found;
}

// Passes take two histograms in turn, since slower blocks may still be reading the last one.
DEVICE Range find_range(const Part& part, u32 k) {
    __shared__ Histogram histograms[2];
    bool is_guess = all_codes().bin_shift() > 0;
    Range range = is_guess ? guess_range(part, k, histograms[1]) : all_codes();
    for (u32 pass = 0;; ++pass, is_guess = false) {
        Histogram& histogram = histograms[pass % 2];
        histogram[threadIdx.x] = {};
        __syncthreads();
        count_digits(part, range, is_guess, histogram);
        cluster_sync();
        const Range bin = narrow_range(range, histogram, k);
        const bool is_open_above = bin.high == range.high && range.high != GREATEST_CODE;
        if (is_guess && (bin.in_row.within == 0 || is_open_above)) {
            range = all_codes();
        } else if (bin.is_undecided(k) && bin.in_row.within > FEW_ENTRIES) {
            range = bin;
        } else {
            return bin;
        }
    }
}

// The items of an undecided range, which all blocks list in the first one's shared memory.
struct Undecided {
    Entry entries[FEW_ENTRIES];
    u32 own_count;  // of this block's items

    DEVICE void add(const Part& part, const Range& range, u32 index) {
        const u32 slot = range.in_earlier_blocks.within + atomicAdd(&own_count, 1);
        *in_block(0, entries + slot) = {encode(part.row.items[index]) ^ part.flip, index};
    }

    // Writes those that are among the k best. They come last in the answer.
    DEVICE void write_best(const Part& part, const Range& range, u32 k, Key* values, i64* indices) const {
        static_assert(FEW_ENTRIES <= THREADS, "");
        if (threadIdx.x >= range.in_row.within) return;
        const Entry entry = entries[threadIdx.x];
        u32 slot = range.in_row.above;
        for (u32 other = 0; other < range.in_row.within; ++other) slot += entries[other].beats(entry);
        if (slot < k) values[slot] = reinterpret<Key>(part.row.items[entry.index]), indices[slot] = entry.index;
    }
};

// A tile's chosen items are first listed in shared memory, so that neighbouring threads write neighbouring answers.
DEVICE void write_chosen(const Part& part, const Range& range, u32 k, Undecided& undecided, Key* values, i64* indices) {
    __shared__ u16 chosen[THREADS * STRIP];
    __shared__ Counts taken;
    const u32 wanted = range.is_undecided(k) ? 0 : k - range.in_row.above;
    const u32 taken_earlier = lesser(range.in_earlier_blocks.within, wanted);
    u32 written = range.in_earlier_blocks.above + taken_earlier;
    u32 left = wanted - taken_earlier;  // of the items within the range
    for (u32 tile = part.own.begin; tile < part.own.end; tile += LOADS * THREADS) {
        u32 above = 0, within = 0;  // a bit for each item of the strip
        part.for_each_in_strip(tile + threadIdx.x * LOADS, 1, [&](u32 item, Code code) {
            if (code > range.high) above |= 1u << item;
            if (range.holds(code)) within |= 1u << item;
        });
        for (; within && range.is_undecided(k); within &= within - 1) {
            undecided.add(part, range, part.row.first_index(tile) + threadIdx.x * STRIP + lowest_lane(within));
        }
        const u32 both_before = block_sum_before(__popc(above) << 16 | __popc(within));
        Counts listed = {both_before >> 16, lesser(both_before & 0xffff, left)};
        for (; above; above &= above - 1) {
            chosen[listed.above++ + listed.within] = threadIdx.x * STRIP + __ffs(above) - 1;
        }
        for (; within && listed.within < left; within &= within - 1) {
            chosen[listed.above + listed.within++] = threadIdx.x * STRIP + __ffs(within) - 1;
        }
        if (threadIdx.x == THREADS - 1) taken = listed;
        __syncthreads();

        const u32 count = taken.above + taken.within;
        for (u32 slot = threadIdx.x; slot < count; slot += THREADS) {
            const u32 index = part.row.first_index(tile) + chosen[slot];
            values[written + slot] = reinterpret<Key>(part.row.items[index]);
            indices[written + slot] = index;
        }
        written += count;
        left -= taken.within;
    }
}

KERNEL_FITTING(BLOCKS)
select_unsorted(Rows rows, Key* values, i64* indices) {
    __shared__ Undecided undecided;
    const Team cluster = {WORKING_BLOCKS, cluster_rank()};
    if (cluster.rank >= cluster.size) return;
    const Job job = rows.job(blockIdx.x / CLUSTER);
    rows.pad(job, cluster.thread(), cluster.threads(), values, indices);
    if (job.k == 0) return;

    const Row row(rows.items + job.first, job.length);
    const Part part = {row, cluster.share(row.vectors(), cluster.rank), flip_for(rows.largest)};
    if (threadIdx.x == 0) undecided.own_count = 0;
    const Range range = find_range(part, job.k);
    write_chosen(part, range, job.k, undecided, values + job.answer, indices + job.answer);
    cluster_sync();  // which also keeps this block's histogram for as long as the others may read it
    if (cluster.rank == 0 && range.is_undecided(job.k))
        undecided.write_best(part, range, job.k, values + job.answer, indices + job.answer);
}
