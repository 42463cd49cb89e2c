// A trie while it is built, before it is minimized. A node is identified by the edge into it; the root's is edge 0.

#include "edges.cuh"

// What a climb toward the root needs of a node, packed so that each step is one memory transaction.
struct alignas(16) Rung {
    u32 waiting;  // children that have not reported
    u32 count;    // entries under the node
    u32 parent, skip;
};

struct PrefixTree {
    Label* labels;
    u64* links;
    Rung* rungs;
    i64 size;

    DEVICE Node node_at(u32 edge) const { return node_from(edge, labels[edge], links[edge]); }
};
