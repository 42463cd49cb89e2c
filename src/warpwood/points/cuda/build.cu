// Builds the tree a level at a time, from one list of the points for each axis (Brown, 2015).
//
// Each list is sorted once, by group and then along its axis. A node owns the same range in all of them, so its width
// on an axis is the difference of two entries, and the list of its widest axis determines which points go right. A
// stable partition of every list then leaves both children's ranges sorted. So each level costs the same whatever the
// points are, every thread has work at each, and equal points stay in the order of their rows.

#include "layout.cuh"

// The list of an axis starts at `axis * stride`, a multiple of WARP, and holds the numbers of the points.
struct AxisLists {
    u32* entries;
    i64 stride;
};

// Whether each entry goes right, as a bit; and how many do before each word of bits.
struct Sides {
    const u32* bits;
    const i64* sums;
};

KERNEL copy_column(const Real* points, i64 count, u32 dims, u32 axis, Real* column) {
    for (i64 point = grid_thread(); point < count; point += grid_threads()) column[point] = points[point * dims + axis];
}

KERNEL look_up_groups(KDTreeView tree, const u32* list, u32* groups) {
    for (i64 index = grid_thread(); index < tree.count; index += grid_threads()) {
        groups[index] = list_holding(tree.starts, 0, tree.group_count - 1, list[index]);
    }
}

// Picks the axis and plane of each node of one height. Only the group that spans the node's middle is considered.
KERNEL choose_splits(KDTreeView tree, const Real* points, AxisLists lists, u32 height) {
    const u32 nodes = tree.leaves() >> height, dims = tree.space.dims;
    for (i64 node = nodes + grid_thread(); node < 2 * nodes; node += grid_threads()) {
        const i64 half = i64(LEAF / 2) << height, middle = tree.first_under(node, height) + half;
        if (middle >= tree.count) continue;
        const i64 group = list_holding(tree.starts, 0, tree.group_count - 1, middle);
        const i64 first = greater(middle - half, tree.starts[group]);
        const i64 last = lesser(middle + half, tree.starts[group + 1]) - 1;
        const auto at = [&](u32 axis, i64 index) {
            return points[u64(lists.entries[axis * lists.stride + index]) * dims + axis];
        };
        u32 widest = 0;
        Real greatest = -1;
        for (u32 axis = 0; axis < dims; ++axis) {
            const Real width = at(axis, last) - at(axis, first);
            if (width > greatest) {
                widest = axis;
                greatest = width;
            }
        }
        tree.axes[node] = widest;
        tree.planes[node] = greatest > 0 ? at(widest, middle - 1) : infinity();
    }
}

DEVICE u32 split_axis(const KDTreeView& tree, u32 index, u32 height) {
    return tree.axes[tree.leaf_at(index) >> height];
}
DEVICE bool is_right_of_middle(u32 index, u32 height) { return index / LEAF >> (height - 1) & 1; }

// A point's mark is the last height at which it went right. So only half of these scattered writes are made.
KERNEL mark_sides(KDTreeView tree, AxisLists lists, u32 height, u8* marks) {
    for (i64 index = grid_thread(); index < tree.count; index += grid_threads()) {
        if (!is_right_of_middle(index, height)) continue;
        marks[lists.entries[split_axis(tree, index, height) * lists.stride + index]] = height;
    }
}

// A block takes a tile of one list, and each of its threads ITEMS entries.
struct Tile {
    u32 axis, first;

    DEVICE explicit Tile(u32 dims) : axis(blockIdx.x % dims), first(blockIdx.x / dims * THREADS * ITEMS) {}
    DEVICE u32 index(u32 item) const { return first + item * THREADS + threadIdx.x; }
};

KERNEL gather_sides(KDTreeView tree, AxisLists lists, u32 height, const u8* marks, u32* bits, u8* counts) {
    const Tile tile(tree.space.dims);
    const i64 start = tile.axis * lists.stride;
    u32 points[ITEMS];
    bool sides[ITEMS];
    for (u32 item = 0; item < ITEMS; ++item) {
        points[item] = tile.index(item) < tree.count ? lists.entries[start + tile.index(item)] : 0;
    }
    for (u32 item = 0; item < ITEMS; ++item) {
        const u32 index = tile.index(item);
        sides[item] =
            index < tree.count && (split_axis(tree, index, height) == tile.axis ? is_right_of_middle(index, height)
                                                                                : marks[points[item]] == height);
    }
    for (u32 item = 0; item < ITEMS; ++item) {
        const u32 word = lanes_where(sides[item]);
        if (lane_id() || tile.index(item) >= lists.stride) continue;
        bits[(start + tile.index(item)) / WARP] = word;
        counts[(start + tile.index(item)) / WARP] = __popc(word);
    }
}

KERNEL partition(KDTreeView tree, AxisLists lists, u32 height, Sides sides, u32* moved) {
    static_assert(2 * LEAF % WARP == 0, "a node starts on a word of bits");
    const Tile tile(tree.space.dims);
    const u64 start = tile.axis * lists.stride, half = u64(LEAF / 2) << height;
    u32 points[ITEMS], targets[ITEMS];
    for (u32 item = 0; item < ITEMS; ++item) {
        const u32 index = lesser<u32>(tile.index(item), tree.count - 1), begin = index & ~(2 * half - 1);
        const u32 word = sides.bits[(start + index) / WARP];
        const u32 rights = sides.sums[(start + index) / WARP] - sides.sums[(start + begin) / WARP] +
                           __popc(word & ((1u << lane_id()) - 1));
        points[item] = lists.entries[start + index];
        targets[item] = word >> lane_id() & 1 ? begin + half + rights : index - rights;
    }
    for (u32 item = 0; item < ITEMS; ++item) {
        if (tile.index(item) < tree.count) moved[start + targets[item]] = points[item];
    }
}

KERNEL fill_leaves(KDTreeView tree, const Real* points, const i64* rows, AxisLists lists) {
    const u32 dims = tree.space.dims;
    for (i64 position = grid_thread(); position < lists.stride; position += grid_threads()) {
        const bool exists = position < tree.count;
        const u64 point = exists ? lists.entries[position] : 0;
        tree.rows[position] = !exists ? NO_ROW : rows ? rows[point] : point;
        for (u32 axis = 0; axis < dims; ++axis) {
            tree.point_at(position, dims)[axis * LEAF] = exists ? points[point * dims + axis] : 0;
        }
    }
}

// Computes the boxes of one height from those of the children. A thread takes one axis of one node.
KERNEL fit_boxes(KDTreeView tree, u32 height) {
    const i64 nodes = tree.leaves() >> height, dims = tree.space.dims;
    for (i64 side = nodes * dims + grid_thread(); side < 2 * nodes * dims; side += grid_threads()) {
        const i64 node = side / dims, axis = side % dims;
        Real low = infinity(), high = -infinity();
        u32 least_row = NO_ROW;
        const i64 first = height ? 2 * node : tree.first_under(node, 0);
        const i64 last = height ? first + 2 : lesser<i64>(first + LEAF, tree.count);
        for (i64 part = first; part < last; ++part) {
            const Real* ends = height ? tree.boxes + (part * dims + axis) * 2 : tree.point_at(part, dims) + axis * LEAF;
            low = lesser(low, ends[0]);
            high = greater(high, ends[height ? 1 : 0]);
            if (axis == 0) least_row = lesser(least_row, height ? tree.least_rows[part] : tree.rows[part]);
        }
        tree.boxes[2 * side] = low;
        tree.boxes[2 * side + 1] = high;
        if (axis == 0) tree.least_rows[node] = least_row;
    }
}

KERNEL unpack(KDTreeView tree, Real* points) {
    const u32 dims = tree.space.dims;
    for (i64 position = grid_thread(); position < tree.count; position += grid_threads()) {
        for (u32 axis = 0; axis < dims; ++axis) {
            points[u64(tree.rows[position]) * dims + axis] = tree.point_at(position, dims)[axis * LEAF];
        }
    }
}
