// The counting behind a stable partition: how many flagged entries come before each one, within a tile and among all
// the tiles of a team. A block takes a tile at a time, and each of its threads ITEMS entries.

#include "team.cuh"

constexpr u32 TILE = THREADS * ITEMS;
constexpr u32 TILE_WORDS = TILE / WARP;

DEVICE u32 index_in_tile(u32 item) { return item * THREADS + threadIdx.x; }

// A bit for each entry of a tile, in shared memory.
struct TileFlags {
    u32 bits[TILE_WORDS + 1], sums[TILE_WORDS + 1];

    DEVICE void set(u32 item, bool flag) {
        const u32 word = lanes_where(flag);
        if (lane_id() == 0) bits[index_in_tile(item) / WARP] = word;
    }

    // Comes between `set` and the calls below, and returns the total. It starts and ends with a barrier.
    DEVICE u32 add_up() {
        static_assert(TILE_WORDS % WARP == 0, "");
        __syncthreads();
        if (warp_id() == 0) {
            u32 total = 0;
#pragma unroll
            for (u32 first = 0; first < TILE_WORDS; first += WARP) {
                const u32 running = total + warp_running_sum<u32>(__popc(bits[first + lane_id()]));
                sums[first + lane_id() + 1] = running;
                total = from_lane(running, WARP - 1);
            }
            if (lane_id() == 0) sums[0] = 0;
        }
        __syncthreads();
        return sums[TILE_WORDS];
    }

    DEVICE bool holds(u32 index) const { return bits[index / WARP] >> index % WARP & 1; }
    DEVICE u32 before(u32 index) const {
        return sums[index / WARP] + __popc(bits[index / WARP] & ((1u << index % WARP) - 1));
    }
};

// The running sums of a count for each tile, modulo 2^32. Each block takes a share of consecutive tiles.
struct TileSums {
    u32* in_share;  // for each tile, the sum of those before it in its share
    u32* totals;    // of each share

    DEVICE static u32 share_size(u32 tiles) { return (tiles + gridDim.x - 1) / gridDim.x; }
    DEVICE static Share share(u32 tiles) {
        return {lesser(blockIdx.x * share_size(tiles), tiles), lesser((blockIdx.x + 1) * share_size(tiles), tiles)};
    }

    // Calls count(tile) for this block's tiles. The team must then meet before it calls `add_up`.
    template <class Count>
    DEVICE void count_tiles(u32 tiles, Count count) const {
        u32 total = 0;
        for (u32 tile = share(tiles).begin; tile < share(tiles).end; ++tile) {
            if (threadIdx.x == 0) in_share[tile] = total;
            total += count(tile);
        }
        if (threadIdx.x == 0) totals[blockIdx.x] = total;
    }

    DEVICE static u32* before_shares() {
        __shared__ u32 sums[MOST_BLOCKS + 1];
        return sums;
    }

    DEVICE void add_up() const {
        u32* sums = before_shares();
        if (threadIdx.x == 0) sums[0] = 0;
        for (u32 first = 0; first < gridDim.x; first += THREADS) {
            const u32 block = first + threadIdx.x, total = block < gridDim.x ? totals[block] : 0;
            const u32 before = block_sum_before(total);
            if (block < gridDim.x) sums[block + 1] = sums[first] + before + total;
            __syncthreads();
        }
    }

    DEVICE u32 before(u32 tile, u32 tiles) const {
        return tile < tiles ? before_shares()[tile / share_size(tiles)] + in_share[tile] : before_shares()[gridDim.x];
    }
};
