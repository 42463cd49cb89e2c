// Sorts the lists of a Ragged into classes by length, and writes the table of jobs that topk.cuh reads, class by class.
// Lists whose lengths round up to the same power of two are one class. An empty list has no job. In both
// kernels, a block takes `span` consecutive lists.

#include "devices/cuda/common/warp.cuh"

// As in topk_ragged.py.
struct Census {
    u64 lists[CLASSES], longest[CLASSES];
    u64 listed[CLASSES];  // the jobs that have been written
    u64 kept;             // items of the whole answer
    u64 kept_by_block[MOST_BLOCKS];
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

struct Lists {
    const i64* offsets;
    i64 count, span, k;

    DEVICE i64 begin() const { return blockIdx.x * span; }
    DEVICE i64 end() const { return lesser(begin() + span, count); }
    DEVICE u32 length(i64 list) const { return list < count ? offsets[list + 1] - offsets[list] : 0; }
};

KERNEL take_census(Lists given, Census* census) {
    __shared__ u32 lists[CLASSES], longest[CLASSES];
    if (threadIdx.x < CLASSES) lists[threadIdx.x] = longest[threadIdx.x] = 0;
    __syncthreads();
    u64 kept = 0;
    for (i64 first = given.begin(); first < given.end(); first += THREADS) {
        const u32 length = given.length(first + threadIdx.x);
        kept += lesser<i64>(length, given.k);
        for_each_class(length, [&](u32 kind, u32 members, bool is_member) {
            const u32 most = warp_max(is_member ? length : 0);
            if (lane_id()) return;
            atomicAdd(lists + kind, __popc(members));
            atomicMax(longest + kind, most);
        });
    }
    kept += block_sum_before<u64>(kept);
    if (threadIdx.x == THREADS - 1) atomicAdd(&census->kept, census->kept_by_block[blockIdx.x] = kept);
    if (threadIdx.x >= CLASSES || !lists[threadIdx.x]) return;
    atomicAdd(census->lists + threadIdx.x, u64(lists[threadIdx.x]));
    atomicMax(census->longest + threadIdx.x, u64(longest[threadIdx.x]));
}

KERNEL list_jobs(Lists given, Census* census, i64* answer_offsets, i64* jobs) {
    __shared__ u32 lists[CLASSES];
    __shared__ u64 firsts[CLASSES], kept_before;
    u64 earlier = 0;
    for (u32 block = threadIdx.x; block < blockIdx.x; block += THREADS) earlier += census->kept_by_block[block];
    earlier += block_sum_before<u64>(earlier);
    if (threadIdx.x == THREADS - 1) kept_before = earlier;
    if (grid_thread() == 0) answer_offsets[given.count] = census->kept;
    for (i64 first = given.begin(); first < given.end(); first += THREADS) {
        if (threadIdx.x < CLASSES) lists[threadIdx.x] = 0;
        __syncthreads();
        const i64 list = first + threadIdx.x;
        const u32 length = given.length(list), kept = lesser<i64>(length, given.k);
        u32 slot = 0;  // among these lists' jobs of its class
        for_each_class(length, [&](u32 kind, u32, bool is_member) {
            const u32 reserved = warp_reserve(lists + kind, is_member);
            if (is_member) slot = reserved;
        });
        const u64 answer = kept_before + block_sum_before<u64>(kept);
        if (threadIdx.x < CLASSES && lists[threadIdx.x]) {
            u64 start = atomicAdd(census->listed + threadIdx.x, u64(lists[threadIdx.x]));
            for (u32 kind = 0; kind < threadIdx.x; ++kind) start += census->lists[kind];
            firsts[threadIdx.x] = start;
        }
        __syncthreads();
        if (threadIdx.x == THREADS - 1) kept_before = answer + kept;
        if (list < given.count) answer_offsets[list] = answer;
        if (!length) continue;
        i64* job = jobs + 4 * (firsts[class_of(length)] + slot);
        job[0] = given.offsets[list], job[1] = answer, job[2] = length, job[3] = kept;
    }
}
