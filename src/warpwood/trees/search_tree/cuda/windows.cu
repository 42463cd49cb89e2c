// Sums and extremes over ranges, with one thread per range. trees/search_tree/windows.py explains the method, and
// layout.py the words of a node.

#include "devices/cuda/common/warp.cuh"

constexpr u64 ALL_ONES = ~u64(0), QUIET_NAN = u64(0x7ff8) << 48;

struct alignas(16) Summary {
    u64 first, second;
};

DEVICE bool is_nan(u64 bits) { return reinterpret<f64>(bits) != reinterpret<f64>(bits); }

DEVICE Summary load(const u64* nodes, u64 node, u32 how) {
    return how == FLOAT_SUM ? Summary{nodes[node], 0} : reinterpret_cast<const Summary*>(nodes)[node];
}

DEVICE void store(u64* nodes, u64 node, Summary summary, u32 how) {
    if (how == FLOAT_SUM) {
        nodes[node] = summary.first;
    } else {
        reinterpret_cast<Summary*>(nodes)[node] = summary;
    }
}

DEVICE Summary combine(Summary one, Summary other, u32 how) {
    if (how == FLOAT_SUM) return {reinterpret<u64>(reinterpret<f64>(one.first) + reinterpret<f64>(other.first)), 0};
    const u64 low = one.first + other.first;
    if (how < LEAST) return {low, one.second + other.second + (low < one.first)};
    return (one.first != other.first ? one.first < other.first : one.second < other.second) ? one : other;
}

struct Leaves {
    const u64* words;
    const bool* nulls;
    const u32* rows;
    const u32* key_indices;
    bool has_nan;

    DEVICE Summary at(i64 position, Summary nothing, u32 how) const {
        const u32 row = rows[key_indices ? key_indices[position] : position];
        const u64 word = words[row];
        if ((how == FLOAT_SUM ? is_nan(word) : has_nan && word == ALL_ONES) || (nulls && nulls[row])) return nothing;
        if (how >= LEAST) return {how == LEAST ? word : ~word, row};
        return {word, how == SIGNED_SUM ? 0 - (word >> 63) : 0};
    }
};

KERNEL fill_leaves(u64* nodes, u32 how, Leaves leaves, i64 count) {
    const Summary nothing = load(nodes, 0, how);
    for (i64 position = grid_thread(); position < count; position += grid_threads()) {
        store(nodes, count + position, leaves.at(position, nothing, how), how);
    }
}

KERNEL fill_round(u64* nodes, u32 how, i64 first, i64 last) {
    for (i64 node = first + grid_thread(); node < last; node += grid_threads()) {
        store(nodes, node, combine(load(nodes, 2 * node, how), load(nodes, 2 * node + 1, how), how), how);
    }
}

KERNEL reduce(const u64* nodes, u32 how, i64 leaf_count, const i64* firsts, const i64* counts, i64 count, u64* answers,
              u8* overflows) {
    for (i64 query = grid_thread(); query < count; query += grid_threads()) {
        Summary total = load(nodes, 0, how);
        u64 low = leaf_count + firsts[query], high = low + counts[query];
        for (; low < high; low = (low + 1) / 2, high /= 2) {
            const Summary left = load(nodes, low & 1 ? low : 0, how), right = load(nodes, high & 1 ? high - 1 : 0, how);
            total = combine(total, combine(left, right, how), how);
        }
        const bool is_undefined = how == FLOAT_SUM && is_nan(total.first);  // devices differ in the bits of a NaN
        answers[query] = is_undefined ? QUIET_NAN : how < LEAST ? total.first : total.second;
        if (overflows) overflows[query] = total.second != 0 - (total.first >> 63);
    }
}
