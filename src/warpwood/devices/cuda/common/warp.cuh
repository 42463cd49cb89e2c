// What threads do together: within a warp, and within a block. Every thread of the group must take part.

constexpr u32 WARP = 32;
constexpr u32 WARPS = THREADS / WARP;
constexpr u32 ALL_LANES = 0xffffffff;

DEVICE u32 lane_id() { return threadIdx.x % WARP; }
DEVICE u32 warp_id() { return threadIdx.x / WARP; }
DEVICE i64 grid_thread() { return i64(blockIdx.x) * THREADS + threadIdx.x; }
DEVICE i64 grid_threads() { return i64(gridDim.x) * THREADS; }

DEVICE u32 lanes_where(bool vote) { return __ballot_sync(ALL_LANES, vote); }
DEVICE u32 lowest_lane(u32 lanes) { return __ffs(lanes) - 1; }

template <class T>
DEVICE T from_lane(T value, u32 lane) {
    return __shfl_sync(ALL_LANES, value, lane);
}

template <class T>
DEVICE T from_partner(T value, u32 distance) {
    return __shfl_xor_sync(ALL_LANES, value, distance);
}

// The greatest value in each aligned run of `lanes` lanes, a power of two.
template <class T>
DEVICE T warp_max(T value, u32 lanes = WARP) {
#if __CUDA_ARCH__ >= 800
    if constexpr (sizeof(T) == 4) {
        if (lanes == WARP) return __reduce_max_sync(ALL_LANES, value);
    }
#endif
    for (u32 distance = lanes / 2; distance > 0; distance /= 2) value = greater(value, from_partner(value, distance));
    return value;
}

template <class T>
DEVICE T warp_sum(T value) {
#if __CUDA_ARCH__ >= 800
    if constexpr (SAME_TYPE<T, u32>) return __reduce_add_sync(ALL_LANES, value);
#endif
    for (u32 distance = WARP / 2; distance > 0; distance /= 2) value += from_partner(value, distance);
    return value;
}

template <class T>
DEVICE T warp_or(T value) {
    for (u32 distance = WARP / 2; distance > 0; distance /= 2) value |= from_partner(value, distance);
    return value;
}

// The sum of the values of this lane and those before it.
template <class T>
DEVICE T warp_running_sum(T value) {
    for (u32 distance = 1; distance < WARP; distance *= 2) {
        const T earlier = __shfl_up_sync(ALL_LANES, value, distance);
        if (lane_id() >= distance) value += earlier;
    }
    return value;
}

// The sum of the values of the threads before this one. Two calls need a barrier between them.
template <class T = u32>
DEVICE T block_sum_before(decltype(T()) value) {
    __shared__ T warp_totals[WARPS];
    const T running = warp_running_sum(value);
    if (lane_id() == WARP - 1) warp_totals[warp_id()] = running;
    __syncthreads();
    return running - value + warp_sum(lane_id() < warp_id() ? warp_totals[lane_id()] : 0);
}

// Reserves a slot from `*count` on for each lane that wants one, with one atomic add for the warp.
DEVICE u32 warp_reserve(u32* count, bool wanted) {
    const u32 wanting = lanes_where(wanted);
    if (!wanting) return 0;
    u32 first = 0;
    if (lane_id() == 0) first = atomicAdd(count, __popc(wanting));
    return from_lane(first, 0) + __popc(wanting & ((1u << lane_id()) - 1));
}
