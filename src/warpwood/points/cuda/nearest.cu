// The k nearest points, for k up to SLOTS: a thread takes a query, and keeps its best entries sorted in registers.
//
// The threads of a warp have queries that lie close together. They go in rounds: each finds its next leaf, and then all
// test theirs. A leaf's close points are marked first and inserted after, so that a round costs as many insertions as
// its busiest thread needs, not one for each point that any thread inserts.
//
// In many dimensions the threads need mostly the same leaves, but in different orders, so that each load would fetch 32
// lines. There they walk together instead: each tests more leaves, but all load the same one.

#include "best_list.cuh"

DEVICE void scan_leaf(const KDTreeView& tree, const Probe& probe, u32 begin, BestList& best) {
    for (u32 flags = close_points(tree, probe, begin, best); flags; flags &= flags - 1) {
        const u32 position = begin + __ffs(flags) - 1;
        best.offer({tree.rows[position], probe.sum_to(tree, position)});
    }
}

DEVICE void search_apart(const KDTreeView& tree, const Probe& probe, u32 home, bool is_searching, BestList& best) {
    Walk<Probe, 0, false> walk(home, probe.top());
    for (u32 round = 1; lanes_where(is_searching); ++round) {
        if (is_searching) scan_leaf(tree, probe, walk.first_position(tree), best);
        __syncwarp();
        if (is_searching && round == PRUNING_ROUND) walk.prune(tree, probe, best.worst().sum);
        if (is_searching) is_searching = walk.advance(tree, probe, best.worst());
    }
}

DEVICE void search_together(const KDTreeView& tree, const Probe& probe, u32 home, bool is_searching, BestList& best) {
    const u32 start = warp_max(home);
    Walk<Probe, 0, true> walk(start,
                              warp_max(is_searching ? bit_length((probe.low ^ start) | (probe.high ^ start)) : 0));
    do {
        if (is_searching && probe.meets(walk.node, 0)) scan_leaf(tree, probe, walk.first_position(tree), best);
    } while (walk.advance(tree, probe, best.worst()));
}

KERNEL nearest(KDTreeView tree, QueriesView queries, Answers answers) {
    const bool exists = grid_thread() < queries.count;
    const u32 slot = exists ? grid_thread() : 0, query = queries.at(slot);
    const Probe probe = probe_for(tree, queries, query, queries.range(tree, query));
    BestList best(answers.k, exists && !probe.is_empty() ? queries.bound(tree, query) : -1);
    if constexpr (WALKING_TOGETHER) {
        search_together(tree, probe, queries.homes[slot], best.worst().sum >= 0, best);
    } else {
        search_apart(tree, probe, queries.homes[slot], best.worst().sum >= 0, best);
    }
    write_answers(tree, exists ? query : NO_ROW, best, answers);
}
