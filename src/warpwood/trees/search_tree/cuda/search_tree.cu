// The search tree. Every mode is turned into "the first code that is not below this one".
//
// A block copies one upper level into shared memory, where each thread runs a binary search for its own query: only
// among the entries that share its leading bits, since the speed is set by the number of memory transactions. From
// there down, four lanes share each 64-byte node, 16 bytes each, so a node costs one memory transaction, and they keep
// their four queries in flight together. An entry is the last code under it, so the count of entries below the query is
// the child to take; queries past the last key are answered separately, so that count never runs off a node.

#include "segment.cuh"

constexpr u32 NODE_LANES = 4;
constexpr u32 FANOUT = NODE_LANES * VECTOR;
constexpr u32 MOST_LEVELS = 12;
static_assert(FANOUT * sizeof(Bits) == NODE_BYTES, "");

// One upper level, and for each of some equal slices of its range of codes, the entries that lie in that slice.
struct Top {
    Bits entries[TOP_ENTRIES + TOP_ENTRIES / WARP];
    u32 slices[SLICES];  // first entry | entry past the last << 16
    i64 level_starts[MOST_LEVELS];

    // Leaves a gap after every 32 entries, or the probes of a binary search could all fall in one bank.
    DEVICE Bits& entry(u32 rank) { return entries[rank + rank / WARP]; }

    DEVICE u32 bisect(u32 low, u32 high, Code code) {
        return partition_point(low, high, [&](u32 rank) { return entry(rank) < code; });
    }
};
static_assert(sizeof(Top) <= SHARED_BYTES && TOP_ENTRIES < 1 << 16, "");

struct Slicing {
    Code least, span;
    u32 shift;

    DEVICE u32 slice_of(Code code) const { return lesser(greater(code, least) - least, span) >> shift; }
};

// Copies the top level into shared memory, without its last entry: no query is above that, and it may be padding.
DEVICE Slicing stage_top(Top& top, const Bits* levels, u32 count, u32 top_level) {
    i64 start = 0;
    for (u32 level = 0; level < top_level; ++level) {
        if (threadIdx.x == 0) top.level_starts[level] = start;
        count = (count + FANOUT - 1) / FANOUT;
        start += i64(count) * FANOUT;
    }
    count -= count > 0;
    for (u32 rank = threadIdx.x; rank < count; rank += THREADS) top.entry(rank) = levels[start + rank];
    __syncthreads();
    const Code least = count ? top.entry(0) : 0, span = count ? top.entry(count - 1) - least : 0;
    const u32 slice_bits = lesser(bit_length(count) + 1, bit_length(SLICES - 1));
    const Slicing slicing = {least, span, greater(bit_length(span), slice_bits) - slice_bits};
    const u32 last = span >> slicing.shift;
    u16* halves = reinterpret_cast<u16*>(top.slices);
    for (u32 slice = threadIdx.x; slice <= last; slice += THREADS) {
        const u32 first = top.bisect(0, count, least + (Code(slice) << slicing.shift));
        halves[2 * slice] = first, halves[slice ? 2 * slice - 1 : 2 * last + 1] = slice ? first : count;
    }
    __syncthreads();
    return slicing;
}

// Returns the rank. The lowest `streamed` levels far exceed the cache, so their loads leave it to the other levels.
DEVICE u32 descend(const Top& top, const Bits* levels, u32 top_level, u32 streamed, u32 node, Code code) {
    const u32 member = lane_id() % NODE_LANES, leader = lane_id() - member;
    Code codes[NODE_LANES];
#pragma unroll
    for (u32 query = 0; query < NODE_LANES; ++query) codes[query] = from_lane(code, leader + query);
    for (u32 level = top_level; level-- > 0;) {
        const Bits* my_part = levels + top.level_starts[level] + member * VECTOR;
        Vector parts[NODE_LANES];
        const uint4* addresses[NODE_LANES];
#pragma unroll
        for (u32 query = 0; query < NODE_LANES; ++query) {
            addresses[query] = reinterpret_cast<const uint4*>(my_part + from_lane(node, leader + query) * FANOUT);
        }
        if (level < streamed) {
#pragma unroll
            for (u32 query = 0; query < NODE_LANES; ++query)
                parts[query] = reinterpret<Vector>(__ldcs(addresses[query]));
        } else {
#pragma unroll
            for (u32 query = 0; query < NODE_LANES; ++query)
                parts[query] = reinterpret<Vector>(__ldg(addresses[query]));
        }
        u32 below = 0;  // one byte for each query
#pragma unroll
        for (u32 query = 0; query < NODE_LANES; ++query) {
#pragma unroll
            for (u32 item = 0; item < VECTOR; ++item) {
                if (parts[query].items[item] < codes[query]) below += 1u << 8 * query;
            }
        }
        below += from_partner(below, 1);
        below += from_partner(below, 2);
        node = node * FANOUT + (below >> 8 * member & 0xff);
    }
    return node;
}

// How the host has planned a launch.
struct Descent {
    i64 query_count;
    u32 top_level, streamed;
};

// Where a query's descent ended.
struct Landing {
    Code code;
    u32 rank;
    bool is_exact, is_beyond;

    DEVICE bool matches(const TreeView& tree) const { return !is_beyond && is_exact && tree.levels[rank] == code; }
};

// Stores answer_for(landing) for each query.
template <class AnswerFor>
DEVICE void search_all(const TreeView& tree, const Descent& descent, const Key* queries, const u8* fits,
                       bool to_the_right, i64* answers, AnswerFor answer_for) {
    LARGE_SHARED(shared);
    Top& top = *reinterpret_cast<Top*>(shared);
    const Slicing slicing = stage_top(top, tree.levels, tree.count, descent.top_level);
    const Code last = tree.count ? tree.levels[tree.count - 1] : 0;
    const i64 count = descent.query_count;
    const auto load_query = [&](i64 index) {
        return index < count ? __ldcs(reinterpret_cast<const Bits*>(queries) + index) : Bits(0);
    };

    Bits upcoming = load_query(grid_thread());
    for (i64 index = grid_thread(); index - lane_id() < count; index += grid_threads()) {
        const Code code = encode(upcoming);
        upcoming = load_query(index + grid_threads());
        const u8 fit = fits && index < count ? fits[index] : EXACT;
        const bool step = to_the_right && fit == EXACT;
        const bool is_beyond = !tree.count || code > last || (step && code == last) || fit == BEYOND;
        const Code sought = is_beyond ? 0 : code + step;

        const u32 slice = top.slices[slicing.slice_of(sought)];
        const u32 entry = top.bisect(slice & 0xffff, slice >> 16, sought);
        const u32 rank = descend(top, tree.levels, descent.top_level, descent.streamed, entry, sought);
        const i64 answer = answer_for(Landing{code, rank, fit == EXACT, is_beyond});
        if (index < count) __stcs(answers + index, answer);
    }
}

KERNEL_FITTING(BLOCKS)
search(TreeView tree, Descent descent, const Key* queries, const u8* fits, u32 mode, i64* answers) {
    search_all(tree, descent, queries, fits, mode == RANK_RIGHT, answers, [&](Landing landing) -> i64 {
        if (mode == ROW) return landing.matches(tree) ? i64(tree.rows[landing.rank]) : -1;
        return landing.is_beyond ? tree.count : landing.rank;
    });
}

// The recent segment stays in the cache, so there one thread's search is enough.
KERNEL_FITTING(BLOCKS)
find_updated(TreeView tree, Tombstones removed, TreeView recent, Tombstones recent_removed, Descent descent,
             const Key* queries, const u8* fits, i64* rows) {
    search_all(tree, descent, queries, fits, false, rows, [&](Landing landing) -> i64 {
        if (landing.matches(tree) && !removed.holds(landing.rank)) return tree.rows[landing.rank];
        return landing.is_exact ? recent.find(landing.code, recent_removed) : -1;
    });
}
