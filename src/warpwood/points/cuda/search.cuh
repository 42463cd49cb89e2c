// The steps of a search, for a program's own points.

#include "layout.cuh"
#include "probe.cuh"
#include "walk.cuh"

using Probe = ProbeOf<Coordinate, Real, DIMS, bool(PERIODIC)>;
using Entry = EntryOf<Real>;

DEVICE Probe probe_for(const KDTreeView& tree, const QueriesView& queries, u32 query, Range searched) {
    return {tree, queries.points + u64(query) * DIMS, searched};
}

struct Answers {
    i64* rows;
    Real* distances;
    i64 k;

    DEVICE void write(const KDTreeView& tree, u32 query, i64 rank, Entry entry) const {
        rows[query * k + rank] = entry.row == NO_ROW ? -1 : i64(entry.row);
        distances[query * k + rank] = entry.row == NO_ROW ? infinity() : distance_of(entry.sum, tree.space.spherical);
    }
};
