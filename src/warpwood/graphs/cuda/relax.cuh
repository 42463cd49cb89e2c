// The work of a block in one round of a search: relaxing edges, and splitting the far bucket. See distances.cu.

#include "buckets.cuh"

// As in layout.py.
struct GraphView {
    const u32* offsets;
    const u32* heads;
    const Weight* weights;
    u32 size;
};

struct BlockSearch {
    GraphView graph;
    const Length* settled;  // what SETTLE found, in the modes that follow tight edges
    Distance cutoff;
    Distance* best;  // the tentative distance of each vertex
    Buckets buckets;

    // Whether the vertex has been pushed again since, with a better distance.
    DEVICE bool is_stale(Entry entry) const { return entry.distance > __ldcg(best + entry.vertex); }

    // Returns the entry for the head of an edge, reached from its tail.
    DEVICE Entry along(Entry tail, u32 head, Weight weight) const {
        if constexpr (ON_TIGHT_EDGES) {
            const Distance onward =
                MODE == FIRST_SOURCE ? tail.distance : ((u64(tail.distance) >> 32) + 1) << 32 | tail.vertex;
            return {add(settled[tail.vertex], weight) == settled[head] ? onward : UNREACHED, head};
        } else {
            return {add(tail.distance, weight), head};
        }
    }

    // Lowers the vertex's distance to the entry's, and pushes it if that is an improvement.
    DEVICE void relax(Entry entry) const {
        if (entry.distance > cutoff) return;
        const Distance before = atomicMin(best + entry.vertex, entry.distance);
        if (entry.distance < before) buckets.push(entry);
        if (before == UNREACHED) note_reached(entry.vertex);
    }

    DEVICE void note_reached(WideIndex vertex) const {
        Stage& stage = buckets.stage;
        atomicAdd(&stage.reached, 1);
        if (MODE != LIST) return;
        const u32 degree = __ldg(graph.offsets + vertex + 1) - __ldg(graph.offsets + vertex);
        stage.listed[atomicAdd(stage.listed_count, 1)] = vertex;
        if (degree > HUB_EDGES) atomicAdd(&stage.hub_edges, degree);
    }

    // Relaxes each vertex's edges, with VERTEX_LANES lanes a vertex. Hubs are left to whole warps in the next round.
    DEVICE void expand(const Entry* entries, u32 count) const {
        const u32 member = threadIdx.x % VERTEX_LANES;
        for (u32 slot = threadIdx.x / VERTEX_LANES; slot < count; slot += THREADS / VERTEX_LANES) {
            const Entry entry = entries[slot];
            const u32 begin = __ldg(graph.offsets + entry.vertex), end = __ldg(graph.offsets + entry.vertex + 1);
            const Distance known = __ldcg(best + entry.vertex);  // used late, so the edges are loaded meanwhile
            if (end - begin > HUB_EDGES) {
                if (member == 0 && entry.distance <= known) buckets.push_hub(entry, begin, end);
                continue;
            }
            const bool without_looking = EAGER && end - begin <= 2 * VERTEX_LANES;
            for (u32 edge = begin + member; edge < end; edge += VERTEX_LANES) {
                const Entry next = along(entry, __ldg(graph.heads + edge), __ldg(graph.weights + edge));
                if (entry.distance > known) break;  // it is stale
                if (without_looking || next.distance < __ldcg(best + next.vertex)) relax(next);
            }
        }
    }

    // A warp takes a chunk. Most edges of a hub improve nothing, so a lane loads several before it tries any atomic.
    DEVICE void expand_chunks(const EdgeChunk* chunks, u32 count) const {
        for (u32 slot = warp_id(); slot < count; slot += WARPS) {
            const EdgeChunk chunk = chunks[slot];
            if (is_stale(chunk.hub)) continue;
            for (u32 first = chunk.begin + lane_id(); first < chunk.end; first += CHUNK_LOADS * WARP) {
                Entry next[CHUNK_LOADS];
                Distance known[CHUNK_LOADS];
#pragma unroll
                for (u32 load = 0; load < CHUNK_LOADS; ++load) {
                    const u32 edge = lesser<u32>(first + load * WARP, chunk.end - 1);
                    next[load] = along(chunk.hub, __ldcs(graph.heads + edge), __ldcs(graph.weights + edge));
                }
#pragma unroll
                for (u32 load = 0; load < CHUNK_LOADS; ++load) {
                    known[load] = first + load * WARP < chunk.end ? __ldcg(best + next[load].vertex) : 0;
                }
#pragma unroll
                for (u32 load = 0; load < CHUNK_LOADS; ++load) {
                    if (next[load].distance < known[load]) relax(next[load]);
                }
            }
        }
    }

    // Pushes far entries again, now that the ceiling has risen.
    DEVICE void split(const Entry* far, u32 count) const {
        for (u32 slot = threadIdx.x; slot < count; slot += THREADS) {
            const Entry entry = far[slot];
            if (entry.distance <= buckets.ceiling) atomicAdd(&buckets.stage.promoted, 1);
            if (!is_stale(entry)) buckets.push(entry);
        }
    }

    // Passes this block's share of a queue to `work`, in batches whose pushes are likely to fit in the stage.
    template <class T, class Work>
    DEVICE void in_batches(Team team, const T* queue, u32 count, u32 batch, Work work) const {
        const u32 share = (count + team.size - 1) / team.size;
        const u32 end = lesser(count, (team.rank + 1) * share);
        for (u32 first = team.rank * share; first < end; first += batch) {
            work(queue + first, lesser(batch, end - first));
            if (first + batch < end) buckets.flush();
        }
    }

    // Expands the block's own near entries, until they run out or are more than `most`, and so worth sharing.
    DEVICE void run_ahead(u32 most) {
        for (u32 steps = 0; steps < STEPS_AHEAD; ++steps) {
            __syncthreads();
            const u32 count = buckets.near_count();
            if (count == 0 || count > most) return;
            if (threadIdx.x == 0) {
                buckets.near_count(2) = 0;
                buckets.stage.expanded += count;
            }
            const Entry* entries = buckets.stage.near[buckets.step % 2];
            buckets.step = (buckets.step + 1) % 6;
            expand(entries, count);
        }
    }
};
