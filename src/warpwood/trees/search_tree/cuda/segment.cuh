// The parts of a search tree's segment, as layout.py defines them.

#include "devices/cuda/common/order.cuh"
#include "devices/cuda/common/warp.cuh"

struct TreeView {
    const Bits* levels;
    const u32* rows;
    u32 count;
};

// All zeros if there are none.
struct Tombstones {
    const u32* positions;
    const u32* index;
    u32 shift, count;

    DEVICE u32 count_before(u64 position) const {
        if (count == 0) return 0;
        return lower_bound(positions, index[position >> shift], index[(position >> shift) + 1], position);
    }

    DEVICE bool holds(u64 position) const {
        const u32 before = count_before(position);
        return before < count && positions[before] == position;
    }

    // Returns the position of the live entry of this rank. Tombstone i has positions[i] - i live entries before it.
    DEVICE i64 position_of(i64 rank) const {
        return rank + partition_point<u32>(0, count, [&](u32 stone) { return positions[stone] - stone <= rank; });
    }
};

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
