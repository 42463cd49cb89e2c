// A router's labels, and the distances and routes of pairs.
//
// A warp makes a label by climbing from its vertex to the root, and relaxing the links up from each vertex on the way.
// Those lead to distinct ancestors, so the lanes write to distinct depths and need no atomics.
//
// A route starts as the ways of its two labels. Each round then splits every shortcut in two, until none is left.

#include "hierarchy.cuh"

DEVICE void climb(const Hierarchy& tree, const Length* lengths, u32 direction, const DistanceLabels& labels,
                  i64 which) {
    Length* best = labels.lengths + which * tree.height;
    u32* ancestors = labels.ancestors + which * tree.height;
    u32 vertex = labels.vertices[which];
    const u32 own_depth = tree.depths[vertex];
    for (u32 depth = lane_id(); depth < tree.height; depth += WARP) {
        best[depth] = depth == own_depth ? Length(0) : no_route();
        if (depth >= own_depth) ancestors[depth] = vertex;
    }
    for (u32 depth = own_depth; depth > 0; --depth) {
        const u32 first = tree.offsets[vertex], stop = tree.offsets[vertex + 1];
        vertex = tree.highs[first];
        __syncwarp();
        const Length here = best[depth];
        for (u32 link = first + lane_id(); link < stop; link += WARP) {
            const u32 above = tree.high_depths[link];
            const Length length = here + lengths[2 * link + direction];
            if (length < best[above]) {
                best[above] = length;
                if (labels.links) labels.links[which * tree.height + above] = link;
            }
        }
        if (lane_id() == 0) ancestors[depth - 1] = vertex;
    }
}

// Computes the labels from the sources and to the targets. There may be no targets.
KERNEL make_labels(Hierarchy tree, const Length* lengths, DistanceLabels up, DistanceLabels down) {
    const i64 warp = grid_thread() / WARP;
    if (warp < up.count) {
        climb(tree, lengths, UP, up, warp);
    } else if (warp - up.count < down.count) {
        climb(tree, lengths, DOWN, down, warp - up.count);
    }
}

// A warp finds one pair's distance. `turns`, unless it is null, gets the deepest common ancestor that achieves it.
KERNEL meet(u32 height, DistanceLabels up, DistanceLabels down, RouterJob job, f64* distances, u32* turns) {
    const i64 pair = grid_thread() / WARP;
    if (pair >= up.count) return;
    Length best = no_route();
    u32 turn = 0;
    for (u32 depth = lane_id(); depth < height; depth += WARP) {
        const i64 entry = pair * height + depth;
        const Length length = up.lengths[entry] + down.lengths[entry];
        if (up.ancestors[entry] == down.ancestors[entry] && length <= best) {
            best = length;
            turn = depth;
        }
    }
    Length least = best;
    for (u32 distance = WARP / 2; distance > 0; distance /= 2) least = lesser(least, from_partner(least, distance));
    turn = warp_max(best == least ? turn : 0);
    if (lane_id() != 0) return;
    distances[pair] = job.as_answer(least);
    if (turns) turns[pair] = turn;
}

// What `meet` found.
struct Meetings {
    const f64* distances;
    const u32* turns;

    DEVICE bool has_route(i64 pair) const { return distances[pair] < infinity(); }
};

// Calls visit(number, link) for each link from the turn down to the label's own vertex, and returns how many.
template <class Visit>
DEVICE i64 descend(const Hierarchy& tree, const DistanceLabels& labels, i64 pair, u32 turn, Visit visit) {
    const u32 own_depth = tree.depths[labels.vertices[pair]];
    i64 count = 0;
    for (u32 depth = turn; depth != own_depth; ++count) {
        const u32 link = labels.links[pair * tree.height + depth];
        visit(count, link);
        depth = tree.depths[tree.lows[link]];
    }
    return count;
}

KERNEL count_ways(Hierarchy tree, DistanceLabels up, DistanceLabels down, Meetings met, i64* counts) {
    for (i64 pair = grid_thread(); pair < up.count; pair += grid_threads()) {
        const auto count = [&](const DistanceLabels& side) {
            return descend(tree, side, pair, met.turns[pair], [](i64, u32) {});
        };
        counts[pair] = met.has_route(pair) ? count(up) + count(down) : 0;
    }
}

KERNEL list_ways(Hierarchy tree, DistanceLabels up, DistanceLabels down, Meetings met, const i64* offsets, u32* ways) {
    for (i64 pair = grid_thread(); pair < up.count; pair += grid_threads()) {
        if (!met.has_route(pair)) continue;
        const u32 turn = met.turns[pair];
        u32* middle = ways + offsets[pair] + descend(tree, up, pair, turn, [](i64, u32) {});
        descend(tree, up, pair, turn, [=](i64 number, u32 link) { middle[-1 - number] = 2 * link + UP; });
        descend(tree, down, pair, turn, [=](i64 number, u32 link) { middle[number] = 2 * link + DOWN; });
    }
}

KERNEL count_parts(const u64* parts, const u32* ways, i64 count, u8* counts) {
    for (i64 step = grid_thread(); step < count; step += grid_threads()) counts[step] = parts[ways[step]] >> 32 ? 2 : 1;
}

KERNEL split_ways(const u64* parts, const u32* ways, i64 count, const i64* starts, u32* split) {
    for (i64 step = grid_thread(); step < count; step += grid_threads()) {
        const u64 both = parts[ways[step]];
        split[starts[step]] = both >> 32 ? u32(both >> 32) : ways[step];
        if (both >> 32) split[starts[step] + 1] = u32(both);
    }
}

KERNEL write_edge_rows(const u64* parts, const u32* ways, i64 count, i64* rows) {
    for (i64 step = grid_thread(); step < count; step += grid_threads()) rows[step] = parts[ways[step]];
}

KERNEL count_vertices(Meetings met, const i64* way_offsets, i64 pairs, i64* counts) {
    for (i64 pair = grid_thread(); pair < pairs; pair += grid_threads()) {
        counts[pair] = way_offsets[pair + 1] - way_offsets[pair] + met.has_route(pair);
    }
}

// The routes of `count` pairs, as ways that are all edges.
struct WayLists {
    const u32* sources;
    const u32* ways;
    const i64* offsets;
    i64 count;
};

KERNEL write_vertices(Hierarchy tree, WayLists routes, const i64* offsets, i64 total, i64* vertices) {
    for (i64 index = grid_thread(); index < total; index += grid_threads()) {
        const i64 pair = list_holding(offsets, 0, routes.count - 1, index), step = index - offsets[pair];
        u32 vertex = routes.sources[pair];
        if (step > 0) {
            const u32 way = routes.ways[routes.offsets[pair] + step - 1];
            vertex = way % 2 == UP ? tree.highs[way / 2] : tree.lows[way / 2];
        }
        vertices[index] = tree.order[vertex];
    }
}
