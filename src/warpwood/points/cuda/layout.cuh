// The kernels' views of `KDArrays` and `Queries` in layout.py. The tree holds `Coordinate` numbers; sums are `Real`.

#include "metric.cuh"

using KDTreeView = KDTreeOf<Coordinate>;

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
