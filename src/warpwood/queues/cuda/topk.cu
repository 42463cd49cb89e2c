// Top-k of long rows.
//
// A row is cut into small groups, and the best key of each is found, here or by topk_maxima.cu. The k best groups (on a
// tie, the earlier) hold the k best items: any other item is beaten by the best of each of them. The maxima are again a
// row, so they form a pyramid. This kernel walks down it: at each level it lists the entries that reach a threshold,
// and reads only their groups at the level below. Where more reach the threshold than the list holds, it raises the
// threshold: by a cheap estimate, and if need be by radix select until they fit. So the work is bounded on any input,
// and nothing is ever dropped.
//
// With CAPACITY > 0 a block takes a row, keeps its lists in shared memory and sorts the answer. With CAPACITY == 0,
// which is LARGE_K, a team of blocks takes a row and leaves k entries or a few more in global memory for topk_sort.cu;
// or, if they need no order, exactly k, which it then writes as the answer.

#include "cluster.cuh"
#include "topk_maxima.cuh"
#include "topk_rank.cuh"
#include "topk_threshold.cuh"

// Level 0 is a row's items. Levels 1 and up lie end to end in its `stride` maxima, each padded to whole vectors.
struct Pyramid {
    i64 stride;
    u32 groups;       // of the items, and so the size of level 1
    u32 group_shift;  // a group is 2^group_shift vectors
    u32 top_level;

    DEVICE Row level_row(const Key* items, u32 length, const Key* maxima, u32 level) const {
        if (level == 0) return Row(items, length);
        u32 size = groups;
        for (; level > 1; --level) {
            const u32 vectors = (size + VECTOR - 1) / VECTOR;
            maxima += vectors * VECTOR;
            size = ((vectors - 1) >> group_shift) + 1;
        }
        return Row(maxima, size);
    }

    // Adapts to a row that `lengths` has shortened: a single level ends with the row, or is dropped if it is too small.
    DEVICE void fit(const Row& row, u32 k) {
        if (top_level != 1) return;
        groups = lesser(groups, (row.vectors() >> group_shift) + 1);
        if (groups < 2 * k) top_level = 0;
    }

    // The index in `row` of the last entry of a group. A threshold that falls on the group falls there a level down.
    DEVICE u32 last_of_group(u32 group, const Row& row) const {
        return lesser<u64>((((u64(group) + 1) * VECTOR) << group_shift) - 1 - row.skew, NO_INDEX);
    }
};

// The levels alternate between a row's two lists. The even levels use the first.
struct ListPair {
    u32 *even, *odd;

    DEVICE u32* of(u32 level) const { return level % 2 ? odd : even; }
};

// The full pass over a row, when the selecting block does it itself with the rest of its cluster.
DEVICE void find_own_maxima(const Row& row, const Pyramid& pyramid, Code flip, Bits* maxima) {
    if constexpr (WORKING_BLOCKS > 1) cluster_sync();
    const u32 vectors = pyramid.groups << pyramid.group_shift;
    const u32 first = warp_id() * WORKING_BLOCKS + cluster_rank();
    for (u32 tile = first; tile * OWN_LOADS * WARP < vectors; tile += WARPS * WORKING_BLOCKS) {
        tile_maxima<OWN_LOADS>(row, tile, pyramid.group_shift, flip, in_block(0, maxima), pyramid.groups);
    }
    cluster_sync();
}

// Lists the candidates, raising their threshold until they fit, and returns their number. `too_many` means that they
// are known at the start to exceed the quota.
DEVICE u32 list_best(Reduction& reduction, Candidates& candidates, u32 vectors, Quota quota, List list, bool too_many) {
    // An estimate sees one candidate of each thread, so it is close only if well over k threads have any.
    bool may_estimate = !LARGE_K && quota.k <= lesser(vectors, THREADS) * 3 / 4;
    for (;; too_many = true) {
        if (too_many) {
            candidates.threshold =
                may_estimate ? estimate_threshold(candidates, quota) : select_threshold(reduction, candidates, quota);
            may_estimate = false;
        }
        const u32 count =
            LARGE_K ? collect_in_order(reduction, candidates, list) : collect(reduction, candidates, list);
        if (count <= list.capacity) return count;
    }
}

// What the walk down one row's pyramid reads and writes.
struct Descent {
    const Key *items, *maxima;
    Pyramid pyramid;
    Job job;
    Code flip;
    ListPair lists;
    ListPair histograms;  // in shared memory: a level's list is not in use while its threshold is sought
    u32 capacity;
    bool is_exact;  // no more than k items may be left

    // Leaves the k best items, and perhaps a few more, in the list of level 0. Returns their number.
    DEVICE u32 run(Reduction& reduction) const {
        const Team team = reduction.team;
        const u32 slack = lesser(job.k / 8 + 4, capacity - job.k);  // so that the first threshold found will mostly do
        u32 count = 0;
        Entry threshold = worst_entry();
        for (u32 level = pyramid.top_level + 1; level-- > 0 && job.k > 0;) {
            const Row row = pyramid.level_row(items, job.length, maxima, level);
            const bool is_top = level == pyramid.top_level;
            if (!is_top) threshold.index = pyramid.last_of_group(threshold.index, row);
            const u32 vectors = is_top ? row.vectors() : count << pyramid.group_shift;
            const u32* groups = is_top ? nullptr : lists.of(level + 1);
            Candidates candidates = {row, groups, team.share(vectors, team.rank), pyramid.group_shift, flip, threshold};
            const bool has_slack = level > 0 || !is_exact;
            const Quota quota = {job.k, has_slack ? job.k + slack : job.k};
            const List list = {lists.of(level), level > 0, has_slack ? capacity : job.k};
            reduction.histogram = histograms.of(level);
            count = list_best(reduction, candidates, vectors, quota, list, is_top && row.size > quota.most);
            threshold = candidates.threshold;
        }
        return count;
    }
};

// All zeros unless LARGE_K.
struct TeamScratch {
    GlobalLists lists;
    TeamWorkspace* workspaces;  // one for each row, if a team is several blocks
    u32 team_size;
};

// Without `maxima`, a pyramid of one level is made here, in the first list. A list has `capacity` slots.
KERNEL_FITTING(BLOCKS)
select_best(Rows rows, const Key* maxima, Pyramid pyramid, u32 capacity, TeamScratch scratch, Key* values,
            i64* indices) {
    __shared__ Totals totals;
    __shared__ Vector first_list[(LARGE_K ? BINS * sizeof(u32) : FIRST_LIST_BYTES) / sizeof(Vector)];
    __shared__ u32 second_list[CAPACITY > BINS ? CAPACITY : BINS];
    static_assert(CAPACITY * sizeof(Entry) <= FIRST_LIST_BYTES, "");

    const Team team = LARGE_K ? Team{scratch.team_size, blockIdx.x % scratch.team_size} : Team{1, 0};
    const i64 row = blockIdx.x / CLUSTER / team.size;
    if (cluster_rank() >= WORKING_BLOCKS) return;
    Reduction reduction = {team, totals, nullptr, team.size > 1 ? scratch.workspaces + row : nullptr, 0};
    const Job job = rows.job(row);
    const Code flip = flip_for(rows.largest);
    const Key* items = rows.items + job.first;

    if (rows.lengths.numbers) pyramid.fit(Row(items, job.length), job.k);
    if (!LARGE_K && pyramid.top_level == 1 && !maxima) {
        find_own_maxima(Row(items, job.length), pyramid, flip, reinterpret_cast<Bits*>(first_list));
        maxima = reinterpret_cast<const Key*>(first_list);
    } else {
        maxima += row * pyramid.stride;
    }
    if (cluster_rank() > 0) return;
    if (values) rows.pad(job, team.thread(), team.threads(), values, indices);

    const ListPair in_shared = {reinterpret_cast<u32*>(first_list), second_list};
    const ListPair in_global = {reinterpret_cast<u32*>(scratch.lists.entries + row * capacity),
                                scratch.lists.groups + row * capacity};
    const ListPair lists = LARGE_K ? in_global : in_shared;
    const Descent descent = {items, maxima, pyramid, job, flip, lists, in_shared, capacity, LARGE_K && values};
    const u32 count = descent.run(reduction);

    const auto write = [&](u32 slot, Entry entry) {
        values[job.answer + slot] = key_of(entry, flip, items);
        indices[job.answer + slot] = entry.index;
    };
    if constexpr (!LARGE_K) {
        reduction.histogram = second_list;
        rank_entries(reduction, reinterpret_cast<Entry*>(first_list), count, job.k, write);
    } else if (values) {
        const Entry* entries = scratch.lists.entries + row * capacity;
        for (u32 slot = team.thread(); slot < count; slot += team.threads()) write(slot, entries[slot]);
    } else if (team.thread() == 0) {
        scratch.lists.counts[row] = count;
    }
}
