// Prepares a batch of clouds for a search, without changing its size.

#include "clouds.cuh"

// For brute_force.cu: lays the points out as a tree's leaves, in the order in which they came.
KERNEL lay_out_leaves(Clouds clouds, u32 dims, i64 padded, Real* leaves) {
    KDTreeView tree = {};
    tree.points = leaves;
    for (i64 position = grid_thread(); position < padded; position += grid_threads()) {
        const bool exists = position < clouds.count * clouds.size;
        for (u32 axis = 0; axis < dims; ++axis) {
            tree.point_at(position, dims)[axis * LEAF] = exists ? clouds.points[position * dims + axis] : 0;
        }
    }
}

// For a tree: moves each point that does not count to infinity, where no search finds it, and writes the rows.
KERNEL hide_missing(Clouds clouds, u32 dims, i64* rows) {
    for (i64 position = grid_thread(); position < clouds.count * clouds.size; position += grid_threads()) {
        const u32 cloud = u32(position) / u32(clouds.size), row = position - cloud * clouds.size;
        Real* point = clouds.points + position * dims;
        rows[position] = row;
        if (row < clouds.length(cloud) && point[0] == point[0]) continue;
        for (u32 axis = 0; axis < dims; ++axis) point[axis] = infinity();
    }
}
