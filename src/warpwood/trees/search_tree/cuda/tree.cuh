// A tree's sorted codes and its tombstones, as layout.py defines them, for one thread.
// It is a part of refs.cuh too, so it includes nothing and takes no type from a program's settings.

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

template <class Bits>
struct TreeOf {
    const Bits* levels;
    const u32* rows;
    u32 count;

    // Returns the number of codes below this one, or up to it. It is a plain binary search of the lowest level.
    DEVICE u32 position_of(Bits code, bool to_the_right) const {
        return partition_point<u32>(0, count, [&](u32 position) {
            const Bits own = __ldg(levels + position);
            return own < code || (to_the_right && own == code);
        });
    }

    // Returns a code's lowest row, or -1. A removal takes all equal keys, so if the first has a tombstone there is
    // none.
    DEVICE i64 find(Bits code, const Tombstones& removed) const {
        const u32 position = position_of(code, false);
        return position < count && levels[position] == code && !removed.holds(position) ? i64(rows[position]) : -1;
    }
};
