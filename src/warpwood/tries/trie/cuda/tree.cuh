// A trie that shares nothing yet, while it is built. Its nodes go by the edges into them, and edge 0 is the root's.

#include "edges.cuh"

// All that a climb needs of a node, so that each step is one memory transaction.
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
