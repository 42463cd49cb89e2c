// The k nearest points in a small cloud, with no tree: a thread takes a query, and tests every point of its cloud.
//
// The threads of a warp mostly share a cloud, so they all load the same leaf. Each marks the close points of two leaves
// before it inserts any, as in nearest.cu. A missing point is NaN, and so is never close.

#include "best_list.cuh"
#include "clouds.cuh"

KERNEL brute_force(Clouds clouds, Coordinate* leaves, QueriesView queries, Answers answers) {
    KDTreeView tree = {};
    tree.points = leaves;
    const bool exists = grid_thread() < queries.count;
    const u32 query = exists ? grid_thread() : 0, cloud = query / u32(queries.count / clouds.count);
    const u32 first = cloud * clouds.size, last = exists ? first + clouds.length(cloud) : first;
    const Probe probe = probe_for(tree, queries, query, {first, last});
    BestList best(answers.k, queries.bound(tree, query));
    for (u32 begin = first / LEAF * LEAF; begin < last; begin += 2 * LEAF) {
        u32 flags = close_points(tree, probe, begin, best);
        if (begin + LEAF < last) flags |= close_points(tree, probe, begin + LEAF, best) << LEAF;
        for (; flags; flags &= flags - 1) {
            const u32 position = begin + __ffs(flags) - 1;
            best.offer({position - first, probe.sum_to(tree, position)});
        }
    }
    write_answers(tree, exists ? query : NO_ROW, best, answers);
}
