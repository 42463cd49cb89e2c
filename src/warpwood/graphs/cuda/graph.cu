// Builds a graph's compressed sparse rows, with one sort of the edges by tail.
//
// An undirected graph has each edge twice: arc `count + e` is edge e reversed.

#include "devices/cuda/common/warp.cuh"

// As in layout.py.
struct Edges {
    const u32* tails;
    const u32* heads;
    const Weight* weights;
};

KERNEL list_tails(Edges edges, i64 count, i64 arcs, u32* arc_tails) {
    for (i64 arc = grid_thread(); arc < arcs; arc += grid_threads()) {
        arc_tails[arc] = arc < count ? edges.tails[arc] : edges.heads[arc - count];
    }
}

// Also turns `order` from arcs into the rows of their edges.
KERNEL gather_arcs(Edges edges, i64 count, u32* order, i64 arcs, u32* sorted_heads, Weight* sorted_weights) {
    for (i64 rank = grid_thread(); rank < arcs; rank += grid_threads()) {
        const bool turned = order[rank] >= count;
        const i64 edge = turned ? order[rank] - count : order[rank];
        sorted_heads[rank] = turned ? edges.tails[edge] : edges.heads[edge];
        sorted_weights[rank] = edges.weights[edge];
        if (turned) order[rank] = edge;
    }
}

KERNEL find_offsets(const u32* sorted_tails, u32 arcs, i64 size, u32* offsets) {
    for (i64 vertex = grid_thread(); vertex <= size; vertex += grid_threads()) {
        offsets[vertex] = lower_bound(sorted_tails, 0u, arcs, vertex);
    }
}
