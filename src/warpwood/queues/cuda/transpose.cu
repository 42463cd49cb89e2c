// Transposes a batch of matrices, which brings the axis of a top-k to the end, and back. A block moves a square tile
// through shared memory, so that both its reads and its writes are contiguous.

#include "devices/cuda/common/warp.cuh"

KERNEL transpose(const Bits* items, i64 tiles, i64 height, i64 width, Bits* moved) {
    __shared__ Bits tile[WARP][WARP + 1];  // the extra column keeps a warp's accesses in different banks
    const i64 down = (height + WARP - 1) / WARP, across = (width + WARP - 1) / WARP;
    for (i64 number = blockIdx.x; number < tiles; number += gridDim.x) {
        const i64 first = number / (down * across) * height * width;
        const i64 top = number / across % down * WARP, left = number % across * WARP;
        for (u32 row = warp_id(); row < WARP; row += WARPS) {
            if (top + row < height && left + lane_id() < width) {
                tile[row][lane_id()] = items[first + (top + row) * width + left + lane_id()];
            }
        }
        __syncthreads();
        for (u32 column = warp_id(); column < WARP; column += WARPS) {
            if (left + column < width && top + lane_id() < height) {
                moved[first + (left + column) * height + top + lane_id()] = tile[lane_id()][column];
            }
        }
        __syncthreads();
    }
}
