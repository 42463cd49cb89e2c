// Sets the lengths of a router's ways.
//
// A way starts with its lightest edge. Then, a level at a time from the leaves, each pair of links up from a vertex
// lowers the link between their high ends. A vertex's own links are final by then, since only its descendants lower
// them. A last pass over all edges and triangles records the least parts with each length, so races do not matter.

#include "hierarchy.cuh"

struct MetricEdges {
    const u32* ways;
    const Length* weights;
    const u32* rows;
    i64 count;
    f64 most;

    DEVICE bool is_open(i64 edge) const { return ways[edge] != NO_WAY && f64(weights[edge]) < infinity(); }
    DEVICE Length length(i64 edge) const {  // never -0.0, whose bits are out of order
        return weights[edge] == 0 ? Length(0) : Length(lesser(f64(weights[edge]), most));
    }
};

// A range of `by_level`. The links of each vertex are divided among `warps_each` warps.
struct Level {
    i64 first, count;
    u32 warps_each;
};

DEVICE void lower(Length* length, Length candidate) {
    atomicMin(reinterpret_cast<LengthBits*>(length), reinterpret<LengthBits>(candidate));
}

// Calls visit(way, first part, second part) for both directions of each triangle above the level's vertices.
template <class Visit>
DEVICE void for_each_triangle(const Hierarchy& tree, Level level, Visit visit) {
    const i64 warp = grid_thread() / WARP;
    if (warp >= level.count * level.warps_each) return;
    const u32 vertex = tree.by_level[level.first + warp / level.warps_each], stop = tree.offsets[vertex + 1];
    for (u32 near = tree.offsets[vertex] + warp % level.warps_each; near + 1 < stop; near += level.warps_each) {
        const u32 middle = tree.highs[near], first = tree.offsets[middle], last = tree.offsets[middle + 1] - 1;
        for (u32 far = near + 1 + lane_id(); far < stop; far += WARP) {
            // The middle vertex has a link to each later high end, in the same order, which narrows the search.
            const u32 top =
                list_holding(tree.highs, first + (far - near - 1), last - (stop - 1 - far), tree.highs[far]);
            visit(2 * top + UP, 2 * near + DOWN, 2 * far + UP);
            visit(2 * top + DOWN, 2 * far + DOWN, 2 * near + UP);
        }
    }
}

KERNEL clear_ways(i64 count, Length* lengths, u64* parts) {
    for (i64 way = grid_thread(); way < count; way += grid_threads()) {
        lengths[way] = no_route();
        parts[way] = NO_PARTS;
    }
}

KERNEL place_edges(MetricEdges edges, f64 heavy, Length* lengths, u32* has_heavy) {
    for (i64 edge = grid_thread(); edge < edges.count; edge += grid_threads()) {
        if (!edges.is_open(edge)) continue;
        lower(lengths + edges.ways[edge], edges.length(edge));
        if (f64(edges.weights[edge]) >= heavy) *has_heavy = 1;
    }
}

KERNEL relax_triangles(Hierarchy tree, Level level, Length* lengths) {
    for_each_triangle(tree, level,
                      [=](u32 way, u32 first, u32 second) { lower(lengths + way, lengths[first] + lengths[second]); });
}

KERNEL note_edges(MetricEdges edges, const Length* lengths, u64* parts) {
    for (i64 edge = grid_thread(); edge < edges.count; edge += grid_threads()) {
        const u32 way = edges.ways[edge];
        if (edges.is_open(edge) && edges.length(edge) == lengths[way]) atomicMin(parts + way, u64(edges.rows[edge]));
    }
}

KERNEL note_triangles(Hierarchy tree, Level level, const Length* lengths, u64* parts) {
    for_each_triangle(tree, level, [=](u32 way, u32 first, u32 second) {
        const Length length = lengths[first] + lengths[second];
        if (length == lengths[way] && length < no_route()) atomicMin(parts + way, u64(first) << 32 | second);
    });
}
