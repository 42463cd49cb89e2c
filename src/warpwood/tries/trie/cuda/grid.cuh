// All the blocks of a cooperative launch, as one team. A kernel that would otherwise be several launches, with the host
// reading sizes between them, has barriers there instead.

#include "devices/cuda/common/team.cuh"

struct Grid {
    u32* words;  // the barrier, which starts as zero, and then a word for each block

    DEVICE Team team() const { return {gridDim.x, blockIdx.x}; }
    DEVICE void sync() const { team().sync(words); }

    // Writes the running sums of `count` values, from 0 to their total, which must be below 2^32. It ends at a barrier.
    template <class ValueAt>
    DEVICE void running_sums(u32 count, ValueAt value_at, i64* sums) const {
        __shared__ u32 carried;
        const Share share = team().share(count, blockIdx.x);
        u32 total = 0;
        for (u64 first = share.begin; first < share.end; first += THREADS) {
            const u64 index = first + threadIdx.x;
            const u32 value = index < share.end ? value_at(u32(index)) : 0;
            const u32 before = total + block_sum_before(value);
            if (index < share.end) sums[index] = before;
            if (threadIdx.x == THREADS - 1) carried = before + value;
            __syncthreads();
            total = carried;
        }
        u32* totals = words + 1;
        if (threadIdx.x == 0) totals[blockIdx.x] = total;
        sync();

        u32 earlier = 0;
        for (u32 block = lane_id(); block < blockIdx.x; block += WARP) earlier += totals[block];
        earlier = warp_sum(earlier);
        for (u64 index = u64(share.begin) + threadIdx.x; index < share.end; index += THREADS) sums[index] += earlier;
        if (blockIdx.x == gridDim.x - 1 && threadIdx.x == 0) sums[count] = earlier + total;
        sync();
    }
};
