// Numbers the nodes level by level, given the keys in order and the depth of each.
//
// One counting pass over the depths gives the numbers, since it keeps each level's order. A node has a left child if
// the key before it lies deeper, and a right one if the key after it does. Children are numbered in the order of their
// parents, so the running sum of their counts gives the links.

#include "devices/cuda/common/radix.cuh"

struct InOrder {
    const NodeCode* codes;
    const u32* rows;
    const u8* depths;
};

struct Nodes {
    NodeCode* codes;
    u32* rows;
    u32* left;
    u32* right;
};

struct Children {
    u8* counts;
    bool* has_left;
};

KERNEL_FITTING(BLOCKS) number(InOrder keys, u32 count, u32* workspace, Nodes nodes, Children children) {
    const auto source = [=](u32 position) { return Tagged{keys.depths[position], position}; };
    const auto sink = [=](u32 node, Tagged item) {
        const u32 position = item.tag, depth = item.code;
        const NodeCode code = keys.codes[position];
        const u32 row = keys.rows[position];
        const bool has_left = position > 0 && keys.depths[position - 1] > depth;
        const bool has_right = position + 1 < count && keys.depths[position + 1] > depth;
        nodes.codes[node] = code;
        nodes.rows[node] = row;
        children.counts[node] = has_left + has_right;
        children.has_left[node] = has_left;
    };
    radix_sort(Team{gridDim.x, blockIdx.x}, reinterpret_cast<Workspace*>(workspace), count, source, sink, {});
}

KERNEL link(const bool* has_left, const i64* children_before, i64 count, Nodes nodes) {
    for (i64 node = grid_thread(); node < count; node += grid_threads()) {
        const u32 first = children_before[node] + 1, last = children_before[node + 1];
        const bool is_left = has_left[node];
        nodes.left[node] = is_left ? first : NO_ROW;
        nodes.right[node] = last >= first + is_left ? last : NO_ROW;
    }
}
