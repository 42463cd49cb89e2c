// The kernels' views of `KDArrays` and `Queries` in layout.py. The tree holds `Coordinate` numbers; sums are `Real`.

#include "metric.cuh"

struct Range {
    u32 first, last;  // positions; `last` is past the end
};

struct KDTreeView {
    Space space;
    const i64* starts;
    Coordinate* points;
    u32* rows;
    Coordinate* boxes;
    u32* least_rows;
    u8* axes;
    Coordinate* planes;
    i64 count, group_count;
    u32 height;

    // The number of leaves, which is also the node of the first leaf.
    DEVICE u32 leaves() const { return 1u << height; }
    DEVICE u32 leaf_at(u32 position) const { return leaves() + position / LEAF; }
    DEVICE u64 first_under(u32 node, u32 node_height) const { return u64((node << node_height) - leaves()) * LEAF; }
    // Where a point's first coordinate lies. The others follow LEAF apart.
    DEVICE Coordinate* point_at(u32 position, u32 dims) const {
        return points + u64(position / LEAF) * dims * LEAF + position % LEAF;
    }
};

struct QueriesView {
    const Real* points;
    const i64* groups;
    const f64* radii;
    const u32* order;
    const u32* homes;
    f64 radius;
    i64 count;
    bool later_only;

    DEVICE u32 at(u32 slot) const { return order ? order[slot] : slot; }
    DEVICE Real bound(const KDTreeView& tree, u32 query) const {
        return bound_of(radii ? radii[query] : radius, tree.space.spherical);
    }
    // The positions among which a query searches.
    DEVICE Range range(const KDTreeView& tree, u32 query) const {
        const i64 group = groups ? groups[query] : 0;
        const Real first = points[u64(query) * tree.space.dims];
        if (first != first || group < 0 || group >= tree.group_count) return {0, 0};
        return {u32(tree.starts[group]), u32(tree.starts[group + 1])};
    }
};

// The points that radius.cu finds and lists.cu sorts. A tag is query << 32 | row.
struct Matches {
    i64* tags;
    Real* sums;
};
