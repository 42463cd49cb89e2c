// The binary tree, built like a quicksort, a whole level at a time. Each group of keys picks a pivot, which becomes a
// node, and is partitioned into the groups of that node's children. Each step is one launch, with a thread for each
// group or each few keys.
//
// Keys are ordered by code and then row, so none equals its pivot. The prefix sum of "below the pivot" gives every key
// its index in a stable partition, and that of the groups' children gives every child its slot in the next level.

#include "devices/cuda/common/order.cuh"
#include "devices/cuda/common/warp.cuh"

// These two are the parts of `Pending` in layout.py.
struct PendingKeys {
    Bits* codes;
    u32* rows;
    u32* owners;
};

struct PendingGroups {
    i64* starts;
    i64* bases;
};

// The whole tree, or the level that is being made, whose node g is the pivot of group g.
struct NodesView {
    Bits* codes;
    u32* rows;
    u32* left;
    u32* right;
};

DEVICE bool is_below(Code code, u32 row, Code other_code, u32 other_row) {
    return code < other_code || (code == other_code && row < other_row);
}

// Picks the median of one sample from each of PIVOT_SAMPLES equal parts of a group, or of a whole small group.
KERNEL choose_pivots(PendingKeys keys, const i64* starts, i64 group_count, u32 seed, NodesView pivots) {
    for (i64 group = grid_thread(); group < group_count; group += grid_threads()) {
        const u32 first = starts[group];
        const u32 size = seed ? starts[group + 1] - first : 1;
        const u32 count = lesser(size, PIVOT_SAMPLES);
        const u32 stride = size / count;
        Code codes[PIVOT_SAMPLES];
        u32 rows[PIVOT_SAMPLES];
#pragma unroll
        for (u32 sample = 0; sample < PIVOT_SAMPLES; ++sample) {
            const u64 random = mix(u64(seed) << 32 | (first + sample)) >> 32;
            const u32 target = first + sample * stride + (random * stride >> 32);
            codes[sample] = sample < count ? keys.codes[target] : GREATEST_CODE;
            rows[sample] = sample < count ? keys.rows[target] : NO_ROW;
        }
#pragma unroll
        for (u32 sample = 0; sample < PIVOT_SAMPLES; ++sample) {
            u32 rank = 0;
#pragma unroll
            for (u32 other = 0; other < PIVOT_SAMPLES; ++other) {
                rank += is_below(codes[other], rows[other], codes[sample], rows[sample]);
            }
            if (rank == count / 2) {
                pivots.codes[group] = codes[sample];
                pivots.rows[group] = rows[sample];
            }
        }
    }
}

// Returns this lane's key in the first of the KEYS runs of 32 keys that its warp takes.
DEVICE i64 first_key() { return (grid_thread() - lane_id()) * KEYS + lane_id(); }

// Writes a bit for each key that is below its pivot, and the number of set bits in each word.
KERNEL compare(PendingKeys keys, i64 count, NodesView pivots, u32* below_bits, u8* below_counts) {
    const i64 first = first_key();
    u32 groups[KEYS];
    Code codes[KEYS], pivot_codes[KEYS];
#pragma unroll
    for (u32 run = 0; run < KEYS; ++run) {
        const i64 key = lesser(first + run * WARP, count - 1);
        groups[run] = keys.owners[key];
        codes[run] = keys.codes[key];
    }
#pragma unroll
    for (u32 run = 0; run < KEYS; ++run) pivot_codes[run] = pivots.codes[groups[run]];
#pragma unroll
    for (u32 run = 0; run < KEYS; ++run) {
        // Unlike `is_below`, this loads rows only for a tie.
        const i64 key = first + run * WARP;
        const bool goes_left =
            key < count && (codes[run] == pivot_codes[run] ? keys.rows[key] < pivots.rows[groups[run]]
                                                           : codes[run] < pivot_codes[run]);
        const u32 lanes = lanes_where(goes_left);
        if (lane_id() == 0 && key <= count) {
            below_bits[key / WARP] = lanes;
            below_counts[key / WARP] = __popc(lanes);
        }
    }
}

// The bits of `compare`, with the prefix sums of its counts: a bit vector that answers rank queries.
struct BelowBits {
    const u32* bits;
    const i64* sums;

    DEVICE bool holds(u32 key) const { return bits[key / WARP] >> key % WARP & 1; }
    DEVICE u32 count_before(u32 key) const {
        return sums[key / WARP] + __popc(bits[key / WARP] & ((1u << key % WARP) - 1));
    }
};

// How a group splits. Each group before it has lost its pivot, which the two offsets allow for.
struct alignas(16) Split {
    u32 left_offset, right_offset, pivot_row, lefts;

    // Returns where a key moves. `below_before` counts the earlier keys, of any group, that are below their pivots.
    DEVICE u32 target_of(u32 key, u32 row, bool goes_left, u32 below_before) const {
        return goes_left ? left_offset + below_before : right_offset + key - below_before - (row > pivot_row);
    }
};
static_assert(sizeof(Split) == SPLIT_BYTES, "");

KERNEL count_children(const i64* starts, i64 group_count, BelowBits below, NodesView pivots, Split* splits,
                      u8* children) {
    for (i64 group = grid_thread(); group < group_count; group += grid_threads()) {
        const u32 start = starts[group], end = starts[group + 1];
        const u32 before = below.count_before(start), through = below.count_before(end);
        const u32 lefts = through - before;
        splits[group] = {u32(start - group - before), u32(through - group), pivots.rows[group], lefts};
        children[group] = (through > before) + (lefts + 1 < end - start);
    }
}

// The splits, with the prefix sums of the children: a group's children are the next level's groups from its slot on.
struct Children {
    const Split* splits;
    const i64* slots;
};

// Moves each key but the pivots to its child's group. All loads come before any store, so that they overlap.
KERNEL partition(PendingKeys keys, i64 count, BelowBits below, Children children, PendingKeys moved) {
    const i64 first = first_key();
    u32 groups[KEYS], rows[KEYS], targets[KEYS], new_groups[KEYS];
    Bits codes[KEYS];
#pragma unroll
    for (u32 run = 0; run < KEYS; ++run) {
        const i64 key = lesser(first + run * WARP, count - 1);
        groups[run] = keys.owners[key];
        codes[run] = keys.codes[key];
        rows[run] = keys.rows[key];
    }
#pragma unroll
    for (u32 run = 0; run < KEYS; ++run) {
        const u32 key = lesser(first + run * WARP, count - 1);
        const u32 below_before = below.count_before(key);
        const bool goes_left = below.holds(key);
        const Split split = children.splits[groups[run]];
        targets[run] = split.target_of(key, rows[run], goes_left, below_before);
        new_groups[run] = children.slots[groups[run]] + (!goes_left && split.lefts);
        if (rows[run] == split.pivot_row || first + run * WARP >= count) targets[run] = NO_ROW;
    }
#pragma unroll
    for (u32 run = 0; run < KEYS; ++run) {
        if (targets[run] == NO_ROW) continue;
        moved.codes[targets[run]] = codes[run];
        moved.rows[targets[run]] = rows[run];
        moved.owners[targets[run]] = new_groups[run];
    }
}

// Points each pivot at its children, whose level starts at `next_node`, and lays out their groups.
KERNEL link(PendingGroups groups, i64 group_count, Children children, i64 next_node, NodesView pivots, u32* inorder,
            PendingGroups next) {
    if (grid_thread() == 0) next.starts[children.slots[group_count]] = groups.starts[group_count] - group_count;
    for (i64 group = grid_thread(); group < group_count; group += grid_threads()) {
        const i64 lefts = children.splits[group].lefts;
        const i64 rights = groups.starts[group + 1] - groups.starts[group] - 1 - lefts;
        const i64 left_slot = children.slots[group], right_slot = children.slots[group + 1] - 1;
        const i64 start = groups.starts[group] - group, base = groups.bases[group];
        inorder[base + lefts] = children.splits[group].pivot_row;
        pivots.left[group] = lefts ? next_node + left_slot : NO_ROW;
        pivots.right[group] = rights ? next_node + right_slot : NO_ROW;
        if (lefts) {
            next.starts[left_slot] = start;
            next.bases[left_slot] = base;
        }
        if (rights) {
            next.starts[right_slot] = start + lefts;
            next.bases[right_slot] = base + lefts + 1;
        }
    }
}

// Finds each query. A search continues left of an equal key, so the last one that it meets has the lowest row.
KERNEL find(NodesView tree, u32 root, const Key* queries, const u8* fits, i64 count, i64* found) {
    const u32 *left = tree.left, *right = tree.right;
    for (i64 query = grid_thread(); query < count; query += grid_threads()) {
        const Code code = encode(reinterpret<Bits>(queries[query]));
        u32 match = NO_ROW;
        u32 node = fits && fits[query] ? NO_ROW : root;
        while (node != NO_ROW) {
            if (tree.codes[node] == code) match = node;
            node = (tree.codes[node] < code ? right : left)[node];
        }
        found[query] = match == NO_ROW ? -1 : i64(tree.rows[match]);
    }
}
