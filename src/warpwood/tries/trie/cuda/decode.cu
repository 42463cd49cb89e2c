// Constrained decoding. A state's legal symbols are its children, which lie side by side in order, and perhaps `eos`.

#include "devices/cuda/common/order.cuh"
#include "edges.cuh"

// Passed by value, since a copy to the GPU would synchronize, and a CUDA graph could not capture it.
struct Ends {
    u32 count;
    u32 symbols[MOST_EOS];
};

constexpr Bits NEG_INF = Bits(CODE_OFFSET | INFINITY_BITS);  // -inf

struct Strided {
    Key* items;
    i64 stride;

    DEVICE Key* row(i64 index) const { return items + index * stride; }
};

struct Decoding {
    Automaton automaton;
    const i64* states;
    i64 first_state, width;  // the width of the logits
};

// The edges out of one row's state. A made-up state may lead to a removed key, whose symbols the logits need not have.
struct Legal {
    const Automaton& automaton;
    u32 first = 0, count = 0;
    bool may_end = true;

    DEVICE Legal(const Decoding& given, i64 row) : automaton(given.automaton) {
        const u64 edge = u64(given.states[row]) - given.first_state;
        if (edge >= automaton.size) return;
        const Node node = automaton.node_at(edge);
        first = node.first, count = node.degree(), may_end = node.is_key;
    }

    DEVICE i64 symbol(u32 child) const { return automaton.symbol_at(first + child); }
    DEVICE u32 count_below(u64 symbol) const { return automaton.lower_bound(first, first + count, symbol) - first; }
    DEVICE u32 count_within(i64 width) const {
        return count && symbol(count - 1) >= width ? count_below(width) : count;
    }
};

// A block takes TILE columns of a row, and reads only the legal logits. The bits of negative floats grow toward -inf,
// and then come NaNs, so those between `floor` and NEG_INF are the logits to clamp to `floor`.
KERNEL mask(Decoding given, Strided logits, const bool* where, u64 floor, u32 tiles, Strided out, Ends ends) {
    __shared__ bool allowed[TILE];
    const i64 row = blockIdx.x / tiles, first = i64(blockIdx.x % tiles) * TILE;
    const Legal legal(given, row);
    const bool is_free = where && !where[row];
    if (is_free && logits.items == out.items) return;
    for (u32 column = threadIdx.x; column < TILE; column += THREADS) allowed[column] = is_free;
    __syncthreads();
    const u32 from = legal.count > THREADS ? legal.count_below(first) : 0;
    for (u32 child = from + threadIdx.x; child < legal.count && legal.symbol(child) < first + TILE; child += THREADS) {
        if (legal.symbol(child) >= first) allowed[legal.symbol(child) - first] = true;
    }
    for (u32 end = 0; legal.may_end && end < ends.count && threadIdx.x == 0; ++end) {
        if (u64(ends.symbols[end] - first) < TILE) allowed[ends.symbols[end] - first] = true;
    }
    __syncthreads();
    for (u32 column = threadIdx.x; column < TILE && first + column < given.width; column += THREADS) {
        Bits bits = NEG_INF;
        if (allowed[column]) {
            bits = reinterpret<Bits>(logits.row(row)[first + column]);
            if (!is_free && bits > floor && bits <= NEG_INF) bits = floor;
        }
        out.row(row)[first + column] = reinterpret<Key>(bits);
    }
}

// Each row's legal symbols in order, with their logits, and the row's job for the top-k kernels.
struct Lists {
    Key* logits;
    u32* symbols;
    i64* jobs;
    i64 room;  // of a row
};

// The answer: k for each row.
struct StepsView {
    Key* values;
    i64* symbols;
    i64 k;
};

// A block writes one row's list, and pads the part of the row's answer that the list is too short to fill.
KERNEL list_steps(Decoding given, Strided logits, Lists lists, StepsView steps, Ends ends) {
    constexpr u32 AT_ONCE = 8;  // reads that a thread keeps in flight
    __shared__ u32 extras[MOST_EOS], extra_count;
    const i64 row = blockIdx.x;
    const Legal legal(given, row);
    const auto list = [&](u32 at, u32 symbol, Key logit) {
        lists.logits[row * lists.room + at] = logit, lists.symbols[row * lists.room + at] = symbol;
    };
    if (threadIdx.x == 0) {
        u32 count = 0;
        for (u32 end = 0; legal.may_end && end < ends.count; ++end) {
            const u32 symbol = ends.symbols[end], below = legal.count_below(symbol);
            if (below < legal.count && legal.symbol(below) == symbol) continue;
            list(below + count, symbol, logits.row(row)[symbol]);
            extras[count++] = symbol;
        }
        extra_count = count;
    }
    __syncthreads();
    for (u32 first = threadIdx.x; first < legal.count; first += AT_ONCE * THREADS) {
        u32 symbols[AT_ONCE];
        Key values[AT_ONCE];
#pragma unroll
        for (u32 own = 0; own < AT_ONCE; ++own)
            symbols[own] = legal.symbol(lesser(first + own * THREADS, legal.count - 1));
#pragma unroll
        for (u32 own = 0; own < AT_ONCE; ++own)
            values[own] = symbols[own] < given.width ? logits.row(row)[symbols[own]] : Key{};
#pragma unroll
        for (u32 own = 0; own < AT_ONCE; ++own) {
            u32 at = first + own * THREADS;
            if (at >= legal.count) break;
            for (u32 extra = 0; extra < extra_count; ++extra) at += extras[extra] < symbols[own];
            list(at, symbols[own], values[own]);
        }
    }
    const i64 count = legal.count_within(given.width) + extra_count;
    for (i64 at = count + threadIdx.x; at < steps.k; at += THREADS)
        steps.values[row * steps.k + at] = reinterpret<Key>(NEG_INF), steps.symbols[row * steps.k + at] = -1;
    if (threadIdx.x == 0) {
        i64* job = lists.jobs + 4 * row;
        job[0] = row * lists.room, job[1] = row * steps.k, job[2] = count, job[3] = lesser(count, steps.k);
    }
}

// Turns indices in the lists into symbols.
KERNEL name_steps(Lists lists, StepsView steps, i64 count) {
    for (i64 step = grid_thread(); step < count; step += grid_threads()) {
        const i64 at = steps.symbols[step];
        if (at >= 0) steps.symbols[step] = lists.symbols[step / steps.k * lists.room + at];
    }
}
