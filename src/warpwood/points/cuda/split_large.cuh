// Splits the nodes that are too large for a block, a level at a time, from one list of the points for each axis (Brown,
// 2015).
//
// Each list is sorted once, by group and then along its axis. A node owns the same range in all of them, so its width
// on an axis is the difference of two entries, and the list of its widest axis determines which points go right. A
// stable partition of every list then leaves both children's ranges sorted. So each level costs the same whatever the
// points are, every thread has work at each, and equal points stay in the order of their rows.

#include "devices/cuda/common/partition.cuh"
#include "layout.cuh"

static_assert((2 * LEAF << SUBTREE_HEIGHT) % TILE == 0, "a tile lies within one node");

// The list of an axis starts at `axis * stride`, a multiple of TILE, and holds the numbers of the points.
struct AxisLists {
    u32* entries;
    i64 stride;
};

// The positions that a split divides: those of the group that spans the node's middle. None if the right side is empty.
DEVICE Range divided_by(const KDTreeView& tree, u32 node, u32 height) {
    const i64 half = i64(LEAF / 2) << height, middle = tree.first_under(node, height) + half;
    if (middle >= tree.count) return {0, 0};
    const i64 group = list_holding(tree.starts, 0, tree.group_count - 1, middle);
    return {u32(greater(middle - half, tree.starts[group])), u32(lesser(middle + half, tree.starts[group + 1]))};
}

struct WidestAxis {
    u32 axis = 0;
    Real width = -1;

    DEVICE void offer(u32 other, Real other_width) {
        if (other_width > width) {
            axis = other;
            width = other_width;
        }
    }
};

// The work on the nodes of one height. The tiles of all the lists are numbered in one sequence.
struct Level {
    const KDTreeView& tree;
    AxisLists lists;
    u32 height;

    DEVICE u32 tiles_per_list() const { return lists.stride / TILE; }
    DEVICE u32 split_axis(u32 index) const { return tree.axes[tree.leaf_at(index) >> height]; }
    DEVICE bool is_right_of_middle(u32 index) const { return index / LEAF >> (height - 1) & 1; }

    DEVICE void load(u32 axis, u32 first, u32 (&points)[ITEMS]) const {
#pragma unroll
        for (u32 item = 0; item < ITEMS; ++item) {
            points[item] =
                lists.entries[axis * lists.stride + lesser<u32>(first + index_in_tile(item), tree.count - 1)];
        }
    }

    DEVICE void choose_splits(const Real* points) const {
        const u32 nodes = tree.leaves() >> height, dims = tree.space.dims;
        for (u32 node = nodes + grid_thread(); node < 2 * nodes; node += grid_threads()) {
            const Range range = divided_by(tree, node, height);
            const auto at = [&](u32 axis, i64 index) {
                return points[u64(lists.entries[axis * lists.stride + index]) * dims + axis];
            };
            WidestAxis widest;
            for (u32 axis = 0; axis < dims && range.last; ++axis) {
                widest.offer(axis, at(axis, range.last - 1) - at(axis, range.first));
            }
            const i64 middle = tree.first_under(2 * node + 1, height - 1);
            tree.axes[node] = widest.axis;
            tree.planes[node] = widest.width > 0 ? at(widest.axis, middle - 1) : infinity();
        }
    }

    // A point's mark is the last height at which it went right. So only half of these scattered writes are made.
    DEVICE void mark_sides(u8* marks) const {
        for (u32 tile = blockIdx.x; tile < tiles_per_list(); tile += gridDim.x) {
            const u32 first = tile * TILE;
            if (!is_right_of_middle(first + TILE - 1)) continue;
            u32 points[ITEMS];
            load(split_axis(first), first, points);
#pragma unroll
            for (u32 item = 0; item < ITEMS; ++item) {
                const u32 index = first + index_in_tile(item);
                if (index < tree.count && is_right_of_middle(index)) marks[points[item]] = height;
            }
        }
    }

    // Writes a bit for each entry of a tile that goes right, and returns their number.
    DEVICE u32 gather_sides(u32 tile, const u8* marks, TileFlags& rights, u32* bits) const {
        const u32 axis = tile / tiles_per_list(), first = tile % tiles_per_list() * TILE;
        const bool is_split_axis = split_axis(first) == axis;
        u32 points[ITEMS];
        bool sides[ITEMS];
        load(axis, first, points);
#pragma unroll
        for (u32 item = 0; item < ITEMS; ++item) {
            sides[item] =
                is_split_axis ? is_right_of_middle(first + index_in_tile(item)) : marks[points[item]] == height;
        }
#pragma unroll
        for (u32 item = 0; item < ITEMS; ++item)
            rights.set(item, sides[item] && first + index_in_tile(item) < tree.count);
        const u32 total = rights.add_up();
        if (threadIdx.x < TILE_WORDS) bits[u64(tile) * TILE_WORDS + threadIdx.x] = rights.bits[threadIdx.x];
        __syncthreads();
        return total;
    }

    DEVICE void partition(u32 tile, const TileSums& sums, const u32* bits, TileFlags& rights, u32* moved) const {
        const u32 axis = tile / tiles_per_list(), first = tile % tiles_per_list() * TILE;
        const u32 half = LEAF / 2 << height, begin = first & ~(2 * half - 1),
                  tiles = tiles_per_list() * tree.space.dims;
        const u32 before_tile = sums.before(tile, tiles) - sums.before(tile - (first - begin) / TILE, tiles);
        u32 points[ITEMS];
        load(axis, first, points);
        if (threadIdx.x < TILE_WORDS) rights.bits[threadIdx.x] = bits[u64(tile) * TILE_WORDS + threadIdx.x];
        rights.add_up();
#pragma unroll
        for (u32 item = 0; item < ITEMS; ++item) {
            const u32 index = index_in_tile(item), before = before_tile + rights.before(index);
            const u32 target = rights.holds(index) ? begin + half + before : first + index - before;
            if (first + index < tree.count) moved[axis * lists.stride + target] = points[item];
        }
        __syncthreads();
    }
};

struct Sides {
    u8* marks;  // by point, zero at first
    u32* bits;
    u32* barrier;  // zero at first
};

// Each level moves the entries between `lists` and `spare`.
KERNEL_FITTING(BLOCKS)
split_large(KDTreeView tree, const Real* points, AxisLists lists, u32* spare, Sides sides, TileSums sums) {
    __shared__ TileFlags rights;
    const Team team = {gridDim.x, blockIdx.x};
    for (u32 height = tree.height; height > SUBTREE_HEIGHT; --height) {
        const Level level = {tree, lists, height};
        const u32 tiles = level.tiles_per_list() * tree.space.dims;
        if (height < tree.height) team.sync(sides.barrier);
        level.choose_splits(points);
        team.sync(sides.barrier);
        level.mark_sides(sides.marks);
        team.sync(sides.barrier);
        sums.count_tiles(tiles, [&](u32 tile) { return level.gather_sides(tile, sides.marks, rights, sides.bits); });
        team.sync(sides.barrier);
        sums.add_up();
        const Share share = sums.share(tiles);
        for (u32 tile = share.begin; tile < share.end; ++tile) level.partition(tile, sums, sides.bits, rights, spare);
        lists.entries = spare;
        spare = level.lists.entries;
    }
}
