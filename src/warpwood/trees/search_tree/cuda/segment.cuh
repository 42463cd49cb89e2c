// The parts of a search tree's segment, as layout.py defines them.

#include "devices/cuda/common/order.cuh"
#include "devices/cuda/common/warp.cuh"
#include "tree.cuh"

using TreeView = TreeOf<Bits>;

// It has no levels if there are no groups.
struct Pairs {
    const u64* levels;
    u32 count;
};

struct Segment {
    TreeView keys;
    Pairs pairs;
    Tombstones removed;
};
