// A user's kernels, each with a thread for each of `count` tasks. tests/refs/calls.py has the same for the CPU.

#include <warpwood/refs.cuh>

using i64 = long long;

#define EACH_TASK(name, ...) extern "C" __global__ void name(i64 count, __VA_ARGS__)
#define TASK                                        \
    const i64 task = blockIdx.x * 32 + threadIdx.x; \
    if (task >= count) return

#define SEARCH(name, Key)                                                         \
    EACH_TASK(name, warpwood::TreeRef<Key> tree, const Key* keys, i64* answers) { \
        TASK;                                                                     \
        answers[3 * task] = tree.lower_bound(keys[task]);                         \
        answers[3 * task + 1] = tree.upper_bound(keys[task]);                     \
        answers[3 * task + 2] = tree.find(keys[task]);                            \
    }
SEARCH(search_float32, float)
SEARCH(search_float64, double)
SEARCH(search_int16, short)
SEARCH(search_int64, i64)
SEARCH(search_uint32, unsigned)

// A walk starts at its state, or for -2 at the root, and follows its symbols up to the first -2.
EACH_TASK(walk, warpwood::TrieRef trie, const i64* symbols, i64 width, i64* states, i64* rows) {
    TASK;
    if (states[task] == -2) states[task] = trie.root();
    for (i64 at = task * width; at < (task + 1) * width && symbols[at] != -2; ++at) {
        states[task] = trie.step(states[task], symbols[at]);
    }
    rows[task] = trie.row_at(states[task]);
}

#define NEAREST(name, Real, DIMS)                                                                                 \
    EACH_TASK(name, warpwood::PointsRef<Real, DIMS> tree, const Real* queries, i64 k, i64* rows, Real* distances, \
              i64* found) {                                                                                       \
        TASK;                                                                                                     \
        found[task] = tree.nearest(queries + DIMS * task, rows + k * task, distances + k * task, k);              \
        i64 two_rows[2];                                                                                          \
        Real two_distances[2];                                                                                    \
        tree.nearest(queries + DIMS * task, two_rows, two_distances);                                             \
        if (k > 1 && two_rows[1] != rows[k * task + 1]) found[task] = -9;                                         \
    }
NEAREST(nearest_float32, float, 3)
NEAREST(nearest_float64, double, 2)

// A task has a shard and `width` steps. An item of -2 pops, and any other is pushed. Each step leaves its answer.
#define STEPS(name, Priority)                                                                                         \
    EACH_TASK(name, warpwood::HeapRef<Priority> heap, const i64* shards, i64 width, Priority* priorities, i64* items, \
              i64* sizes) {                                                                                           \
        TASK;                                                                                                         \
        for (i64 at = task * width; at < (task + 1) * width; ++at) {                                                  \
            if (items[at] == -2) {                                                                                    \
                const auto [priority, item] = heap.pop(shards[task]);                                                 \
                priorities[at] = priority, items[at] = item;                                                          \
            } else {                                                                                                  \
                items[at] = heap.push(shards[task], priorities[at], items[at]);                                       \
            }                                                                                                         \
        }                                                                                                             \
        sizes[task] = heap.size(shards[task]);                                                                        \
    }
STEPS(steps_float32, float)
STEPS(steps_int64, i64)
STEPS(steps_int8, signed char)

EACH_TASK(sample, warpwood::SumTreeRef sums, const double* uniforms, i64* rows, double* totals) {
    TASK;
    rows[task] = sums.sample(uniforms[task]);
    totals[task] = sums.total();
}
