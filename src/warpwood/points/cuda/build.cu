// Builds the tree. The whole card splits the large nodes, and then a block finishes each subtree in shared memory.
//
// There each level sorts every node's points along its widest axis. The points of the groups that a split does not
// divide get the least or the greatest code. Points are numbered group by group, so each group stays where it is.

#include "devices/cuda/common/order.cuh"
#include "devices/cuda/common/sort.cuh"
#include "split_large.cuh"

constexpr u32 SUBTREE = LEAF << SUBTREE_HEIGHT;  // points
constexpr u32 RUNS = SUBTREE / WARP;
static_assert(2 * LEAF % WARP == 0 && RUNS <= WARP, "a warp's run lies in one node, and a lane can take each run");

// A subtree in shared memory.
struct Stage {
    Numbered entries[SUBTREE];      // a padded one has the number NO_ROW
    Code ends[MAX_DIMS][2][RUNS];   // of each run: its greatest code, and its least with the bits flipped
    Range divided[SUBTREE / LEAF];  // by node, numbered from 1 at the subtree's root
    u8 axes[SUBTREE / LEAF];        // likewise
    bool is_flat[SUBTREE / LEAF];   // its points are all equal
};

struct Subtree {
    const KDTreeView& tree;
    const Real* points;
    u32 root, top, first;  // its node, height and first position

    DEVICE u32 size() const { return LEAF << top; }
    // From a node's number within the subtree to its number in the tree.
    DEVICE u32 node_of(u32 local, u32 height) const { return local + ((root - 1) << (top - height)); }
    DEVICE u32 local_at(u32 index, u32 height) const { return (size() + index) / LEAF >> height; }
    DEVICE Real coordinate(u32 point, u32 axis) const { return points[u64(point) * tree.space.dims + axis]; }
    DEVICE Code code_of(u32 point, u32 axis) const { return encode(reinterpret<Bits>(coordinate(point, axis))); }

    DEVICE void measure_runs(Stage& stage, u32 height) const {
        for (u32 index = threadIdx.x; index < size(); index += THREADS) {
            const Range range = stage.divided[local_at(index, height)];
            const bool counts = first + index >= range.first && first + index < range.last;
            for (u32 axis = 0; axis < tree.space.dims; ++axis) {
                const Code code = counts ? code_of(stage.entries[index].number, axis) : 0;
                const Code greatest = warp_max(code), flipped_least = warp_max<Code>(counts ? ~code : 0);
                if (lane_id() < 2) stage.ends[axis][lane_id()][index / WARP] = lane_id() ? flipped_least : greatest;
            }
        }
        __syncthreads();
    }

    // A warp takes a node.
    DEVICE void choose_axes(Stage& stage, u32 height) const {
        const u32 nodes = 1u << (top - height), runs = (LEAF << height) / WARP;
        for (u32 node = warp_id(); node < nodes; node += WARPS) {
            const u32 run = node * runs + lane_id() % runs;
            WidestAxis widest;
            for (u32 axis = 0; axis < tree.space.dims; ++axis) {
                const Code high = warp_max(stage.ends[axis][0][run]), low = ~warp_max(stage.ends[axis][1][run]);
                widest.offer(axis, reinterpret<Real>(decode(high)) - reinterpret<Real>(decode(low)));
            }
            if (lane_id()) continue;
            stage.axes[nodes + node] = widest.axis;
            stage.is_flat[nodes + node] = !(widest.width > 0);
        }
        __syncthreads();
    }

    DEVICE void split(Stage& stage, u32 height) const {
        measure_runs(stage, height);
        choose_axes(stage, height);
        for (u32 index = threadIdx.x; index < size(); index += THREADS) {
            const u32 local = local_at(index, height), position = first + index;
            const Range range = stage.divided[local];
            Numbered& entry = stage.entries[index];
            entry.code = position < range.first  ? 0
                         : position < range.last ? code_of(entry.number, stage.axes[local])
                                                 : GREATEST_CODE;
        }
        __syncthreads();
        sort_in_block(stage.entries, size(), LEAF << height);
        const u32 nodes = 1u << (top - height), local = nodes + threadIdx.x;
        if (threadIdx.x >= nodes) return;
        const Code last_left = stage.entries[((2 * threadIdx.x + 1) * LEAF << (height - 1)) - 1].code;
        tree.axes[node_of(local, height)] = stage.axes[local];
        tree.planes[node_of(local, height)] = stage.is_flat[local] ? infinity() : reinterpret<Real>(decode(last_left));
    }

    DEVICE void fill_leaves(const Stage& stage, const i64* rows) const {
        const u32 dims = tree.space.dims, padded = greater<u32>((tree.count + WARP - 1) / WARP, 1) * WARP;
        for (u32 index = threadIdx.x; index < size() && u64(first) + index < padded; index += THREADS) {
            const u32 point = stage.entries[index].number;
            tree.rows[first + index] = point != NO_ROW && rows ? rows[point] : point;
            for (u32 axis = 0; axis < dims; ++axis) {
                tree.point_at(first + index, dims)[axis * LEAF] = point != NO_ROW ? coordinate(point, axis) : 0;
            }
        }
    }
};

// Computes the boxes under `root`, which has the height `top`, from the height `bottom` up. Each comes from its node's
// points or children. A block calls it, and a thread takes one axis of one node.
DEVICE void fit_boxes(const KDTreeView& tree, u32 root, u32 top, u32 bottom) {
    const u32 dims = tree.space.dims;
    for (u32 height = bottom; height <= top; ++height) {
        __syncthreads();
        for (u32 side = threadIdx.x; side < dims << (top - height); side += THREADS) {
            const u64 node = (root << (top - height)) + side / dims, axis = side % dims;
            Real low = infinity(), high = -infinity();
            u32 least_row = NO_ROW;
            const u64 first = height ? 2 * node : tree.first_under(node, 0);
#pragma unroll
            for (u32 step = 0; step < LEAF; ++step) {
                const u64 part = first + step;
                if (height ? step >= 2 : part >= u64(tree.count)) continue;
                const Real* ends =
                    height ? tree.boxes + (part * dims + axis) * 2 : tree.point_at(part, dims) + axis * LEAF;
                low = lesser(low, ends[0]);
                high = greater(high, ends[height ? 1 : 0]);
                least_row = lesser(least_row, height ? tree.least_rows[part] : tree.rows[part]);
            }
            tree.boxes[2 * (node * dims + axis)] = low;
            tree.boxes[2 * (node * dims + axis) + 1] = high;
            if (axis == 0) tree.least_rows[node] = least_row;
        }
    }
}

// `list` has the numbers of the points as `split_large` left them, or is null if the tree is one subtree.
KERNEL_FITTING(BLOCKS) finish_subtrees(KDTreeView tree, const Real* points, const i64* rows, const u32* list) {
    __shared__ Stage stage;
    const u32 top = lesser(tree.height, SUBTREE_HEIGHT), root = (tree.leaves() >> top) + blockIdx.x;
    const Subtree subtree = {tree, points, root, top, blockIdx.x * (LEAF << top)};
    for (u32 index = threadIdx.x; index < subtree.size(); index += THREADS) {
        const u32 position = subtree.first + index;
        stage.entries[index].number = position >= tree.count ? NO_ROW : list ? list[position] : position;
    }
    if (threadIdx.x && threadIdx.x < 1u << top) {
        const u32 height = top + 1 - bit_length(u32(threadIdx.x)), node = subtree.node_of(threadIdx.x, height);
        stage.divided[threadIdx.x] = divided_by(tree, node, height);
        tree.axes[node] = tree.planes[node] = 0;
    }
    if (grid_thread() < 2 * tree.space.dims) tree.boxes[threadIdx.x] = 0;  // there is no node 0
    if (grid_thread() == 0) tree.least_rows[0] = tree.axes[0] = tree.planes[0] = 0;
    __syncthreads();
    for (u32 height = subtree.first < tree.count ? top : 0; height > 0; --height) subtree.split(stage, height);
    subtree.fill_leaves(stage, rows);
    fit_boxes(tree, root, top, 0);
}

KERNEL fit_large_boxes(KDTreeView tree) { fit_boxes(tree, 1, tree.height, SUBTREE_HEIGHT + 1); }

KERNEL unpack(KDTreeView tree, Real* points) {
    const u32 dims = tree.space.dims;
    for (i64 position = grid_thread(); position < tree.count; position += grid_threads()) {
        for (u32 axis = 0; axis < dims; ++axis) {
            points[u64(tree.rows[position]) * dims + axis] = tree.point_at(position, dims)[axis * LEAF];
        }
    }
}
