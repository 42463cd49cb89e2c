// Shortest distances, by the near-far method (Davidson, Baxter, Garland and Owens, 2014): delta-stepping with only two
// buckets, the near one and a far one for all the rest.
//
// A team of blocks runs one search, looping inside the kernel. In a round it relaxes the edges of the near bucket; if
// that is empty, the ceiling first rises past the least far entry and the far bucket is split again. Each block then
// runs ahead with the near entries that it made itself, without waiting for the team, since on a road map the barrier
// costs more than the work (bucket fusion: Zhang and others, 2020). A vertex is pushed whenever its distance improves,
// and its older, stale entries are skipped.
//
// Every improvement is propagated, and a rounded sum never falls when a term rises, so the distances are the same for
// any order of work: the width of a bucket only sets the amount of it.

#include "relax.cuh"
#include "rounds.cuh"

// A search starts from all of its `per_search` sources at once.
struct Sources {
    const u32* vertices;
    u32 per_search;
};

// A search may stop once its targets are settled. Without offsets, all searches have the same `count` targets, if any.
struct Targets {
    const u32* vertices;
    const i64* offsets;
    i64 count;

    DEVICE i64 begin(i64 which) const { return offsets ? offsets[which] : 0; }
    DEVICE i64 end(i64 which) const { return offsets ? offsets[which + 1] : count; }
};

// Each search has a row of these, with an entry for each vertex.
struct SearchTables {
    void* best;             // of Distance, UNREACHED at first
    const Weight* settled;  // in the modes that follow tight edges
    u32* listed;            // in LIST, the vertices reached
    u32* listed_counts;     // one for each search
};

// With the near bucket empty, distances up to the ceiling are final, and no block can bring another down to it. The
// targets before `next` are known to be settled.
DEVICE bool targets_are_settled(const u32* targets, i64& next, i64 end, const Distance* best, Distance ceiling) {
    for (; next < end; next += THREADS) {
        const i64 target = next + threadIdx.x;
        if (__syncthreads_or(target < end && __ldcg(best + targets[target]) > ceiling)) return false;
    }
    return true;
}

DEVICE void push_sources(const BlockSearch& search, Team team, Sources sources, i64 which) {
    const SearchState& state = search.buckets.stage.state;
    for (u32 source = team.thread(); state.round == 0 && source < sources.per_search; source += team.threads()) {
        search.relax({MODE == FIRST_SOURCE ? source : 0, sources.vertices[which * sources.per_search + source]});
    }
}

// Does the block's part of a round that reads this side. It leaves all that it pushed in the team's queues.
DEVICE void work_through(BlockSearch& search, Team team, const Queues& queues, i64 side, u32 to_split) {
    const SearchState& state = search.buckets.stage.state;
    search.in_batches(team, queues.far(1 - state.far_side), to_split, STAGED,
                      [&](const Entry* far, u32 count) { search.split(far, count); });
    search.in_batches(team, queues.chunks(side), state.chunks, CHUNKS_PER_WARP * WARPS,
                      [&](const EdgeChunk* chunks, u32 count) { search.expand_chunks(chunks, count); });
    search.in_batches(team, queues.near(side), state.near, THREADS,
                      [&](const Entry* near, u32 count) { search.expand(near, count); });
    search.run_ahead(team.size == 1 ? STAGED : MOST_AHEAD);
    search.buckets.flush();
}

// Runs each search for up to ROUNDS_PER_LAUNCH more rounds. `statuses` start as RUNNING.
KERNEL_FITTING(BLOCKS)
search(GraphView graph, Sources sources, Targets targets, BucketSettings settings, SearchTables tables,
       Queues all_queues, u32 team_size, TeamWorkspace* workspaces, u32* statuses) {
    __shared__ Stage stage;
    __shared__ u32 status, to_split;
    const Team team = {team_size, blockIdx.x % team_size};
    const i64 which = blockIdx.x / team_size;
    TeamWorkspace* workspace = workspaces + which;
    const Queues queues = all_queues.of_search(which);
    const Length* settled = reinterpret_cast<const Length*>(tables.settled) + which * graph.size;
    Distance* best = static_cast<Distance*>(tables.best) + which * graph.size;
    BlockSearch search = {graph, settled, Distance(settings.cutoff), best, {stage, 0, 0}};
    const SearchState& state = stage.state;
    i64 next_target = targets.begin(which);

    if (threadIdx.x == 0) {
        stage.state = workspace->state;
        stage.capacity = queues.capacity;
        status = statuses[which];
        stage.listed = tables.listed + which * graph.size;
        stage.listed_count = tables.listed_counts + which;
    }
    for (u32 rounds = 0; rounds < ROUNDS_PER_LAUNCH; ++rounds) {
        __syncthreads();
        if (status != RUNNING) break;
        if (targets.vertices && state.round > 0 && state.near_is_empty()) {
            if (targets_are_settled(targets.vertices, next_target, targets.end(which), best, state.ceiling)) {
                if (team.thread() == 0) statuses[which] = FINISHED;
                return;
            }
        }
        __syncthreads();
        if (threadIdx.x == 0) to_split = begin_round(stage, workspace, queues, settings);
        __syncthreads();

        search.buckets.ceiling = state.ceiling;
        const i64 side = state.round % 2;
        push_sources(search, team, sources, which);
        work_through(search, team, queues, side, to_split);

        if (threadIdx.x == 0) report_counts(stage);
        if (team.thread() == 0) workspace->counts[(state.round + 1) % 3] = {};
        team.sync(&workspace->barrier);
        if (threadIdx.x == 0) status = end_round(stage, team, to_split, __ldg(graph.offsets + graph.size));
    }
    if (team.thread() == 0) {
        workspace->state = state;
        statuses[which] = status;
    }
}
