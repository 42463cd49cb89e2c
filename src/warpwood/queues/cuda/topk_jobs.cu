// Sorts the lists of a Ragged into classes by length, and writes the table of jobs that topk.cuh reads, class by class.
// Lists whose lengths round up to the same power of two are one class. An empty list has no job.

#include "devices/cuda/common/warp.cuh"

// As in topk_ragged.py.
struct Census {
    u64 lists[CLASSES], longest[CLASSES];
    u64 listed[CLASSES];  // the jobs that have been written
    u64 kept;             // items of the whole answer
};

DEVICE u32 class_of(u64 length) { return bit_length(greater<u64>(length, SHORTEST_CLASS) - 1); }

// A whole warp calls visit(class, its lanes, whether this is one) for each class among its lists.
template <class Visit>
DEVICE void for_each_class(u32 length, Visit visit) {
    const u32 own = class_of(length);
    for (u32 left = lanes_where(length > 0); left;) {
        const u32 kind = from_lane(own, lowest_lane(left));
        const bool is_member = length > 0 && own == kind;
        const u32 members = lanes_where(is_member);
        visit(kind, members, is_member);
        left &= ~members;
    }
}

// Also writes how many items each list keeps.
KERNEL take_census(const i64* offsets, i64 count, i64 k, Census* census, i64* kept) {
    __shared__ u32 lists[CLASSES], longest[CLASSES];
    if (threadIdx.x < CLASSES) lists[threadIdx.x] = longest[threadIdx.x] = 0;
    __syncthreads();
    u64 total = 0;
    for (i64 list = grid_thread(); list - lane_id() < count; list += grid_threads()) {
        const u32 length = list < count ? offsets[list + 1] - offsets[list] : 0;
        if (list < count) total += kept[list] = lesser<i64>(length, k);
        for_each_class(length, [&](u32 kind, u32 members, bool is_member) {
            const u32 most = warp_max(is_member ? length : 0);
            if (lane_id()) return;
            atomicAdd(lists + kind, __popc(members));
            atomicMax(longest + kind, most);
        });
    }
    total = warp_sum(total);
    if (lane_id() == 0 && total) atomicAdd(&census->kept, total);
    __syncthreads();
    if (threadIdx.x >= CLASSES || !lists[threadIdx.x]) return;
    atomicAdd(census->lists + threadIdx.x, u64(lists[threadIdx.x]));
    atomicMax(census->longest + threadIdx.x, u64(longest[threadIdx.x]));
}

KERNEL list_jobs(const i64* offsets, const i64* answer_offsets, i64 count, Census* census, i64* jobs) {
    __shared__ u32 lists[CLASSES];
    __shared__ u64 firsts[CLASSES];
    if (threadIdx.x < CLASSES) lists[threadIdx.x] = 0;
    __syncthreads();
    const i64 list = grid_thread();
    const u32 length = list < count ? offsets[list + 1] - offsets[list] : 0;
    u32 slot = 0;  // among the block's jobs of its class
    for_each_class(length, [&](u32 kind, u32, bool is_member) {
        const u32 reserved = warp_reserve(lists + kind, is_member);
        if (is_member) slot = reserved;
    });
    __syncthreads();
    if (threadIdx.x < CLASSES && lists[threadIdx.x]) {
        u64 first = atomicAdd(census->listed + threadIdx.x, u64(lists[threadIdx.x]));
        for (u32 kind = 0; kind < threadIdx.x; ++kind) first += census->lists[kind];
        firsts[threadIdx.x] = first;
    }
    __syncthreads();
    if (!length) return;
    i64* job = jobs + 4 * (firsts[class_of(length)] + slot);
    job[0] = offsets[list];
    job[1] = answer_offsets[list];
    job[2] = length;
    job[3] = answer_offsets[list + 1] - answer_offsets[list];
}
