// Sorts the lists that radius.cu found, all at once, with a thread for each entry however long its list is.
//
// An entry's rank in a run is the number of the run's entries that beat it. The first pass counts those one by one in
// short runs. Each later pass merges pairs of runs, where a binary search of the other run finds that number. No two
// entries of a list are equal, so no two get the same rank.

#include "layout.cuh"

struct MergePass {
    i64 run;  // the length of the sorted runs that it leaves
    bool by_row;
    bool is_last;  // it then leaves rows and distances
    bool spherical;
};

KERNEL sort_runs(Matches from, const i64* offsets, i64 total, MergePass pass, Matches to) {
    for (i64 index = grid_thread(); index < total; index += grid_threads()) {
        const i64 tag = from.tags[index];
        const Real sum = from.sums[index];
        const auto is_beaten_by = [&](i64 other) {
            const Real other_sum = pass.by_row ? sum : from.sums[other];
            return other_sum < sum || (other_sum == sum && from.tags[other] < tag);
        };
        const i64* list = offsets + (u64(tag) >> 32);
        const i64 begin = list[0] + ((index - list[0]) & -pass.run), end = lesser(begin + pass.run, list[1]);
        i64 rank = begin;
        if (pass.run == FIRST_RUN) {
            for (i64 other = begin; other < end; ++other) rank += is_beaten_by(other);
        } else {
            const i64 middle = lesser(begin + pass.run / 2, end);
            const i64 low = index < middle ? middle : begin, high = index < middle ? end : middle;
            rank = index + partition_point(low, high, is_beaten_by) - middle;
        }
        to.tags[rank] = pass.is_last ? u32(tag) : tag;
        to.sums[rank] = pass.is_last ? distance_of(sum, pass.spherical) : sum;
    }
}
