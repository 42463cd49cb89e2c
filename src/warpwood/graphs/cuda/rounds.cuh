// What happens between the rounds of a search: adding up, moving the near bucket, and adapting its width.
//
// One thread of each block runs all of this. They all read the same counts, so their states stay identical without
// further communication. See distances.cu.

#include "buckets.cuh"

constexpr i32 MOST_NARROWING = 2048;  // halvings, enough to take the width below the gap between any two distances

struct BucketSettings {
    f64 width;   // of a bucket, before it adapts
    u64 cutoff;  // the greatest Distance to record
};

DEVICE void set_ceiling(SearchState& state, BucketSettings settings) {
    const f64 width = ldexp(settings.width, state.widening - state.narrowing);
    const Distance cutoff = settings.cutoff;
    if constexpr (SAME_TYPE<Weight, f64> && !ON_TIGHT_EDGES) {
        state.ceiling = lesser(reinterpret<u64>(reinterpret<f64>(u64(state.floor)) + width), u64(cutoff));
    } else {
        state.ceiling = state.floor + lesser<u64>(u64(lesser(width, 0x1p63)), cutoff - state.floor);
    }
}

// Moves the near bucket up to the least far entry. Returns the number of far entries, which must now be split.
DEVICE u32 next_bucket(SearchState& state) {
    state.floor = state.round == 0 ? 0 : ~state.least_far_flipped;
    const u32 to_split = state.far;
    state.least_far_flipped = 0;
    state.far = 0;
    state.far_side ^= 1;
    return to_split;
}

// Points the block's pushes at this round's sides, and clears its counts. Returns the number of far entries to split.
DEVICE u32 begin_round(Stage& stage, TeamWorkspace* workspace, const Queues& queues, BucketSettings settings) {
    SearchState& state = stage.state;
    const u32 to_split = state.near_is_empty() ? next_bucket(state) : 0;
    set_ceiling(state, settings);
    stage.counts = workspace->counts + state.round % 3;
    stage.near_out = queues.near(1 - state.round % 2);
    stage.far_out = queues.far(state.far_side);
    stage.chunks_out = queues.chunks(1 - state.round % 2);
    stage.near_counts[0] = stage.near_counts[1] = stage.near_counts[2] = stage.far_count = 0;
    stage.promoted = stage.expanded = stage.reached = stage.hub_edges = stage.least_far_flipped = 0;
    return to_split;
}

// Adds the block's counts to the team's, before the barrier.
DEVICE void report_counts(const Stage& stage) {
    if (stage.least_far_flipped) atomicMax(&stage.counts->least_far_flipped, stage.least_far_flipped);
    if (stage.promoted) atomicAdd(&stage.counts->promoted, stage.promoted);
    if (stage.expanded) atomicAdd(&stage.counts->expanded, stage.expanded);
    if (stage.reached) atomicAdd(&stage.counts->reached, stage.reached);
    if (MODE == LIST && stage.hub_edges) atomicAdd(&stage.counts->hub_edges, stage.hub_edges);
}

DEVICE void read_counts(SearchState& state, const RoundCounts* counts) {
    state.expanded += state.near + load_fresh(&counts->expanded);
    state.reached += load_fresh(&counts->reached);
    state.near = load_fresh(&counts->near);
    state.chunks = load_fresh(&counts->chunks);
    state.far += load_fresh(&counts->far);
    state.chunks_made += state.chunks;
    state.least_far_flipped = greater(state.least_far_flipped, load_fresh(&counts->least_far_flipped));
    state.round = state.round % 6 + 1;
    if (MODE == LIST) state.hub_edges += load_fresh(&counts->hub_edges);
}

// Whether vertices, or the chunks of hubs, are being expanded over and over.
DEVICE bool is_too_wide(const SearchState& state, u32 graph_edges) {
    // Only LIST must cost no more than the area reached, so only it pays for counting that area's edges.
    const u32 edges = MODE == LIST ? state.hub_edges : graph_edges;
    return state.expanded > MOST_EXPANSIONS * (u64(state.reached) + THREADS) ||
           state.chunks_made > MOST_EXPANSIONS * u64(edges / HUB_EDGES + THREADS);
}

// Whether splitting a large far bucket moved almost nothing.
DEVICE bool is_too_narrow(const RoundCounts* counts, Team team, u32 split) {
    return split > LARGE_SPLIT * team.threads() && load_fresh(&counts->promoted) < split / FRUITLESS_SPLIT;
}

// Runs after the barrier. Returns the status. A bucket that stayed too wide or too narrow would take quadratic time.
DEVICE u32 end_round(Stage& stage, Team team, u32 split, u32 graph_edges) {
    SearchState& state = stage.state;
    const RoundCounts* counts = stage.counts;
    read_counts(state, counts);
    if (is_too_wide(state, graph_edges)) {
        state.expanded = state.chunks_made = 0;
        state.widening = 0;
        state.narrowing = lesser(2 * state.narrowing + 4, MOST_NARROWING);
    } else if (is_too_narrow(counts, team, split)) {
        state.widening += state.near_is_empty();  // the ceiling may rise only then
    } else if (split > 0 && state.widening > 0) {
        --state.widening;
    }
    if (load_fresh(&counts->overflowed)) return OVERFLOWED;
    return state.near_is_empty() && state.far == 0 ? FINISHED : RUNNING;
}
