// The points within a radius of each query: one launch counts them, and a second lists them in any order.
//
// A thread goes through the tree from left to right, and skips each box that is too far. When it only counts, it also
// skips a box that lies wholly within the radius, whose number of points follows from the node's number. Where the
// queries are too few to fill the card, each is cut into `parts` ranges of positions, with a thread for each.

#include "search.cuh"

template <bool COUNTING>
struct RadiusWalk {
    const KDTreeView& tree;
    const Probe probe;
    const Real bound;
    const u32 least_row;
    u32 height, node;
    u32 count = 0;

    DEVICE RadiusWalk(const KDTreeView& tree, const QueriesView& queries, u32 query, Range range)
        : tree(tree),
          probe(probe_for(tree, queries, query, range)),
          bound(queries.bound(tree, query)),
          least_row(queries.later_only ? query + 1 : 0),
          height(probe.top()),
          node(probe.low >> height) {}

    // Leaves the subtree, and says whether another follows.
    DEVICE bool step_over() {
        const u32 climb = __ffs(node + 1) - 1;
        node = (node + 1) >> climb;
        height += climb;
        return height < probe.top();
    }

    // Goes on to a leaf that must be read, if there is one.
    DEVICE bool find_leaf() {
        while (true) {
            const Probe::Box box = Probe::box_of(tree, node);
            if (!probe.meets(node, height) || !(probe.box_sum(box) <= bound) || count_whole(box)) {
                if (!step_over()) return false;
            } else if (height) {
                node *= 2;
                --height;
            } else {
                return true;
            }
        }
    }

    DEVICE bool count_whole(const Probe::Box& box) {
        if (!COUNTING || probe.box_sum<true>(box) > bound) return false;
        if (least_row && tree.least_rows[node] < least_row) return false;
        const u64 begin = tree.first_under(node, height), end = begin + (u64(LEAF) << height);
        count += lesser<u64>(end, probe.range.last) - greater<u64>(begin, probe.range.first);
        return true;
    }

    DEVICE u32 flags_in_leaf(u32 begin) const {
        Real sums[LEAF];
        probe.leaf_sums(tree, begin, sums);
        u32 flags = flags_up_to(sums, bound) & probe.flags_in_range(begin);
        for (u32 rest = least_row ? flags : 0; rest; rest &= rest - 1) {
            const u32 index = __ffs(rest) - 1;
            if (tree.rows[begin + index] < least_row) flags ^= 1u << index;
        }
        return flags;
    }
};

// `ends` holds where each query's list starts, and after the launch where it ends.
template <bool COUNTING>
DEVICE void search(const KDTreeView& tree, const QueriesView& queries, u32 parts, u64* ends, const Matches& found) {
    const bool exists = grid_thread() < queries.count * parts;
    const u32 query = queries.at(exists ? grid_thread() / parts : 0), part = grid_thread() % parts;
    const Range whole = queries.range(tree, query);
    const auto cut = [&](u64 before) { return whole.first + u32((whole.last - whole.first) * before / parts); };
    RadiusWalk<COUNTING> walk(tree, queries, query, {cut(part), cut(part + 1)});
    bool is_searching = exists && !walk.probe.is_empty();
    while (lanes_where(is_searching)) {
        if (is_searching) is_searching = walk.find_leaf();
        __syncwarp();
        if (!is_searching) continue;
        const u32 begin = tree.first_under(walk.node, 0);
        u32 flags = walk.flags_in_leaf(begin);
        if (COUNTING) {
            walk.count += __popc(flags);
        } else if (flags) {
            for (u64 index = atomicAdd(ends + query, u64(__popc(flags))); flags; flags &= flags - 1, ++index) {
                const u32 position = begin + __ffs(flags) - 1;
                found.tags[index] = u64(query) << 32 | tree.rows[position];
                found.sums[index] = walk.probe.sum_to(tree, position);
            }
        }
        is_searching = walk.step_over();
    }
    if (walk.count) atomicAdd(ends + query, u64(walk.count));
}

KERNEL count_within(KDTreeView tree, QueriesView queries, u32 parts, u64* counts) {
    search<true>(tree, queries, parts, counts, {});
}

KERNEL list_within(KDTreeView tree, QueriesView queries, u32 parts, u64* ends, Matches found) {
    search<false>(tree, queries, parts, ends, found);
}
