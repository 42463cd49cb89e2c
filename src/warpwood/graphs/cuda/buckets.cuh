// The bucket queue of one search: a near bucket of entries up to a ceiling, and a far bucket for all the rest.
//
// A push reserves its slot with an atomic add: in the block's own stage in shared memory, or when that is full in the
// team's queue in global memory. Each queue is double-buffered: a round reads one side and writes the other. A queue
// that overflows sets a flag, and the host runs the search again with larger ones, so no entry is silently lost.

#include "devices/cuda/common/team.cuh"
#include "distance.cuh"

using WideIndex = Distance;  // as wide as a Distance, so that entries have no uninitialised padding

struct alignas(2 * sizeof(Distance)) Entry {
    Distance distance;
    WideIndex vertex;
};

// Some of the edges of a *hub*, a vertex with more than HUB_EDGES, which would hold up the few lanes that met it.
struct alignas(4 * sizeof(Distance)) EdgeChunk {
    Entry hub;
    WideIndex begin, end;
};

// The team's queues. Each has the sides 0 and 1.
struct Queues {
    Entry* entries;
    EdgeChunk* all_chunks;
    u32 capacity;  // of a side, in entries

    // The host passes the queues of all searches, end to end.
    DEVICE Queues of_search(i64 which) const {
        return {entries + which * 4 * capacity, all_chunks + which * 2 * (capacity / ENTRIES_PER_CHUNK), capacity};
    }
    DEVICE Entry* near(i64 side) const { return entries + side * capacity; }
    DEVICE Entry* far(u32 side) const { return entries + i64(2 + side) * capacity; }
    DEVICE EdgeChunk* chunks(i64 side) const { return all_chunks + side * (capacity / ENTRIES_PER_CHUNK); }
};

// What a team did in one round. A least distance is stored with its bits flipped, so that everything starts as zero.
struct RoundCounts {
    Distance least_far_flipped;
    u32 near, far, chunks;  // pushed
    u32 overflowed;
    u32 promoted;   // entries that a split took out of the far bucket
    u32 expanded;   // entries that blocks ran ahead with
    u32 reached;    // vertices, for the first time
    u32 hub_edges;  // of those vertices, in LIST
};

// The state of a search between rounds. Every block of the team keeps an identical copy.
struct SearchState {
    Distance floor, ceiling;  // of the near bucket
    Distance least_far_flipped;
    u64 expanded, chunks_made;  // since the bucket was last narrowed
    u32 reached, hub_edges;
    u32 round;              // 0 at first, then 1 to 6 over and over: it picks one of two sides, and one of three counts
    u32 near, far, chunks;  // waiting in the queues
    u32 far_side;           // that pushes go to
    i32 narrowing, widening;  // the bucket is 2^(widening - narrowing) times its usual width

    DEVICE bool near_is_empty() const { return near == 0 && chunks == 0; }
};

// The global memory of a team, all zeros at first. Rounds take the three counts in turn: while one fills, slow blocks
// may still be reading the one before, and the one after is cleared. So a round needs only one barrier.
struct TeamWorkspace {
    RoundCounts counts[3];
    SearchState state;  // between launches
    u32 barrier;
};
static_assert(sizeof(TeamWorkspace) <= WORKSPACE_BYTES, "");

// A block's shared memory. In its steps, the near stage takes two sides and three counts in turn, as rounds do.
struct Stage {
    Entry near[2][STAGED], far[STAGED];
    u32 near_counts[3], far_count;
    u32 promoted, expanded, reached, hub_edges;  // the block's part of the RoundCounts
    u32 near_start, far_start;                   // the slots that a flush has reserved
    Distance least_far_flipped;
    SearchState state;

    // These seldom change, and are here to save registers.
    RoundCounts* counts;
    Entry *near_out, *far_out;
    EdgeChunk* chunks_out;
    u32 *listed, *listed_count;
    u32 capacity;
};

struct Buckets {
    Stage& stage;
    u32 step;  // from 0 to 5; it picks the side and the count of the near stage that pushes go to
    Distance ceiling;

    DEVICE u32& near_count(u32 ahead = 0) const { return stage.near_counts[(step + ahead) % 3]; }

    template <class T>
    DEVICE void store(T* queue, u32 slot, u32 capacity, T item) const {
        if (slot < capacity) {
            queue[slot] = item;
        } else {
            atomicMax(&stage.counts->overflowed, 1u);
        }
    }

    DEVICE void push(Entry entry) const {
        if (entry.distance <= ceiling) {
            push_near(entry);
        } else {
            push_far(entry);
        }
    }

    DEVICE void push_near(Entry entry) const {
        const u32 slot = atomicAdd(&near_count(), 1);
        if (slot < STAGED) {
            stage.near[step % 2][slot] = entry;
        } else {
            store(stage.near_out, atomicAdd(&stage.counts->near, 1), stage.capacity, entry);
        }
    }

    // The far bucket grows from round to round, so its new entries follow the old.
    DEVICE void push_far(Entry entry) const {
        const u32 slot = atomicAdd(&stage.far_count, 1);
        if (slot < STAGED) {
            stage.far[slot] = entry;
        } else {
            store(stage.far_out, stage.state.far + atomicAdd(&stage.counts->far, 1), stage.capacity, entry);
            atomicMax(&stage.least_far_flipped, Distance(~entry.distance));
        }
    }

    DEVICE void push_hub(Entry hub, u32 begin, u32 end) const {
        u32 slot = atomicAdd(&stage.counts->chunks, (end - begin + CHUNK_EDGES - 1) / CHUNK_EDGES);
        for (; begin < end; begin += CHUNK_EDGES) {
            store(stage.chunks_out, slot++, stage.capacity / ENTRIES_PER_CHUNK,
                  EdgeChunk{hub, begin, lesser(begin + CHUNK_EDGES, end)});
        }
    }

    // Moves what the block has staged to the team's queues. The whole block calls it.
    DEVICE void flush() const {
        __syncthreads();
        const u32 near = lesser(near_count(), STAGED), far = lesser(stage.far_count, STAGED);
        // Two warps reserve, so that the two atomics overlap.
        if (threadIdx.x == 0 && near) stage.near_start = atomicAdd(&stage.counts->near, near);
        if (threadIdx.x == WARP && far) stage.far_start = stage.state.far + atomicAdd(&stage.counts->far, far);
        __syncthreads();
        if (threadIdx.x == 0) near_count() = stage.far_count = 0;
        for (u32 slot = threadIdx.x; slot < near; slot += THREADS) {
            store(stage.near_out, stage.near_start + slot, stage.capacity, stage.near[step % 2][slot]);
        }
        Distance least = UNREACHED;
        for (u32 slot = threadIdx.x; slot < far; slot += THREADS) {
            store(stage.far_out, stage.far_start + slot, stage.capacity, stage.far[slot]);
            least = lesser(least, stage.far[slot].distance);
        }
        const Distance least_flipped = warp_max(Distance(~least));
        if (lane_id() == 0 && least_flipped) atomicMax(&stage.least_far_flipped, least_flipped);
        __syncthreads();
    }
};
