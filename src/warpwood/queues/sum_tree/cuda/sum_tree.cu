// A sum tree, as layout.py describes it. A group of eight lanes reads a node, four children each.

#include "queues/cuda/header.cuh"
#include "sums.cuh"

constexpr u32 GROUP = FAN / 4;

DEVICE f64 not_a_number() { return reinterpret<f64>(0x7ff8ull << 48); }

DEVICE Four children(const f64* level, i64 node) {
    return reinterpret_cast<const Four*>(level)[node * GROUP + lane_id() % GROUP];
}

DEVICE f64 least_of(f64 first, f64 second) { return first == 0 || (second != 0 && second < first) ? second : first; }

// Adds up anew each node of a level that holds one of the rows, or all if they are fewer. Its children are at `below`.
DEVICE void add_up(const Sums& tree, u32 level, i64 below, Numbers rows, i64 count, i64 thread, i64 threads) {
    const i64 nodes = tree.nodes_in(level), own = below - FAN * tree.nodes_in(level + 1);
    const bool is_whole = nodes <= count;
    const i64 tasks = is_whole ? nodes : count;
#pragma unroll 2
    for (i64 first = (thread - lane_id()) / GROUP; first < tasks; first += threads / GROUP) {
        const i64 task = lesser<i64>(first + lane_id() / GROUP, tasks - 1);
        const i64 node = is_whole ? task : greater(rows.integer(task), 0ll) >> FAN_BITS * level;
        const Four sums = children(tree.sums + below, node);
        const Four leasts = level == 1 ? sums : children(tree.leasts + below, node);
        f64 sum = sums.sum();
        f64 least = least_of(least_of(leasts.first, leasts.second), least_of(leasts.third, leasts.fourth));
        for (u32 distance = 1; distance < GROUP; distance *= 2) {
            sum += from_partner(sum, distance);
            least = least_of(least, from_partner(least, distance));
        }
        if (lane_id() % GROUP == 0) tree.sums[own + node] = sum, tree.leasts[own + node] = least;
    }
}

KERNEL assign(Sums tree, Numbers rows, Numbers weights, i64 count) {
    Header* const header = tree.header;
    Grid grid(header);
    if (header->is_stopped) return;
    const auto row_at = [&](i64 index) { return rows.values ? rows.integer(index) : index; };
    for (i64 index = grid.thread(); index < count; index += grid_threads()) {
        const i64 row = row_at(index);
        const f64 weight = weights.real(index);
        if (row == -1) continue;
        if (!(0 <= weight && weight <= tree.most_weight)) report(header, fault_word(WEIGHT_FAULT, index));
        if (u64(row) >= u64(tree.size)) {
            report(header, fault_word(ROW_FAULT, index));
        } else if (rows.values) {
            atomicMax(tree.claims + row, u32(index + 1));
        }
    }
    grid.sync();
    const bool is_refused = load_fresh(&header->fault);
    for (i64 index = grid.thread(); index < count; index += grid_threads()) {
        const i64 row = row_at(index);
        if (u64(row) >= u64(tree.size) || (rows.values && load_fresh(tree.claims + row) != index + 1)) continue;
        if (rows.values) tree.claims[row] = 0;
        if (!is_refused) tree.sums[tree.first_weight + row] = weights.real(index) + 0.0;
    }
    if (is_refused) {
        if (grid.is_leader()) stop(header, tree.bell);
        return;
    }

    if (grid.is_leader()) ++header->arrivals;
    bool is_alone = false;  // the first block does the small levels at the top
    i64 below = tree.first_weight;
    for (u32 level = 1; level <= tree.depth; below -= FAN * tree.nodes_in(++level)) {
        is_alone ? __syncthreads() : grid.sync();
        is_alone = tree.nodes_in(level) * GROUP <= THREADS;
        if (is_alone && blockIdx.x > 0) return;
        add_up(tree, level, below, rows, count, is_alone ? threadIdx.x : grid.thread(),
               is_alone ? THREADS : grid_threads());
    }
}

// A call that only reads has no barrier, so the answers to its good arguments may or may not be given.
DEVICE void refuse(const Sums& tree, bool may_stop, u32 kind, i64 place) {
    if (!may_stop) return;
    report(tree.header, fault_word(kind, place));
    stop(tree.header, tree.bell);
}

// Each lane follows the path toward its own four children, and the one that gets there tells the others.
KERNEL sample(Sums tree, Numbers uniforms, i64 count, bool may_stop, i64* rows) {
    const f64 total = tree.sums[0];
    const bool is_stopped = load_fresh(&tree.header->is_stopped);
    const u32 member = lane_id() % GROUP, group_start = lane_id() - member;
    for (i64 first = (Grid::thread() - lane_id()) / GROUP; first < count; first += grid_threads() / GROUP) {
        const i64 index = lesser<i64>(first + lane_id() / GROUP, count - 1);
        const f64 uniform = uniforms.real(index);
        f64 mass = mass_for(uniform, total);
        i64 node = 0, below = 0;
        for (u32 level = tree.depth; level > 0; --level) {
            below += FAN * tree.nodes_in(level + 1);
            const Four own = children(tree.sums + below, node);
            f64 mine[3] = {own.sum()}, other[3];
#pragma unroll
            for (u32 step = 0; step < 3; ++step) {
                other[step] = from_partner(mine[step], 1 << step);
                if (step < 2) mine[step + 1] = mine[step] + other[step];
            }
            bool is_reached = true;
#pragma unroll
            for (i32 step = 2; step >= 0; --step) {
                const bool is_right = member >> step & 1;
                is_reached &= goes_right(mass, is_right ? other[step] : mine[step],
                                         is_right ? mine[step] : other[step]) == is_right;
            }
            const u32 child = 4 * member + own.choose(mass);
            const u32 reached = group_start + lowest_lane(lanes_where(is_reached) >> group_start);
            mass = from_lane(mass, reached);
            node = node * FAN + from_lane(child, reached);
        }
        const bool is_good = 0 <= uniform && uniform <= 1;
        if (member != 0 || index != first + lane_id() / GROUP) continue;
        rows[index] = is_good && total > 0 && !is_stopped ? node : -1;
        if (!is_good && !is_stopped) refuse(tree, may_stop, UNIFORM_FAULT, index);
    }
}

KERNEL weights_at(Sums tree, Numbers rows, i64 count, bool may_stop, Numbers weights) {
    const bool is_stopped = load_fresh(&tree.header->is_stopped);
    for (i64 index = grid_thread(); index < count; index += grid_threads()) {
        const i64 row = rows.integer(index);
        const bool is_good = -1 <= row && row < tree.size;
        weights.set_real(index, !is_good || is_stopped ? not_a_number()
                                : row < 0              ? 0
                                                       : tree.sums[tree.first_weight + row]);
        if (!is_good && !is_stopped) refuse(tree, may_stop, ROW_FAULT, index);
    }
}

KERNEL root(Sums tree, bool is_least, Numbers answer) {
    const f64 least = tree.leasts[0] > 0 ? tree.leasts[0] : reinterpret<f64>(0x7ffull << 52);
    if (threadIdx.x == 0)
        answer.set_real(0, tree.header->is_stopped ? not_a_number() : is_least ? least : tree.sums[0]);
}
