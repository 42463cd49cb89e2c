// Searches a binary tree, with a thread for each query.

#include "devices/cuda/common/order.cuh"
#include "devices/cuda/common/warp.cuh"

struct NodesView {
    const Bits* codes;
    const u32* rows;
    const u32* left;
    const u32* right;
};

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
