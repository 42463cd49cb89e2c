// Finds the windows of a join, with one thread per row of the left side and a binary search for each end.

#include "devices/cuda/common/order.cuh"
#include "devices/cuda/common/warp.cuh"

struct Order {
    const u64* codes;
    const i64* starts;
};

// layout.py says what the fields mean.
struct Edge {
    f64 offset;
    u64 shift;
    bool goes_back, is_past_all;

    // Returns the first position from `start` up to `end` that lies past this code's edge.
    DEVICE i64 find(const u64* codes, i64 start, i64 end, u64 code) const {
        if (offset != 0) code = encode(reinterpret<u64>(reinterpret<f64>(decode(code)) + offset));
        const u64 bound = goes_back ? code - lesser(code, shift) : code + shift;
        return is_past_all || (bound < code && !goes_back) ? end : lower_bound(codes, start, end, bound);
    }
};

KERNEL find_starts(const i64* groups, i64 count, i64 group_count, i64* starts) {
    for (i64 group = grid_thread(); group <= group_count; group += grid_threads()) {
        starts[group] = lower_bound(groups, i64(0), count, group);
    }
}

KERNEL find_windows(Order left, Order right, i64 group_count, Edge low, Edge high, i64 count, i64* firsts,
                    i64* counts) {
    for (i64 position = grid_thread(); position < count; position += grid_threads()) {
        const i64 group = list_holding(left.starts, 0, group_count, position), end = right.starts[group + 1];
        const i64 first = low.find(right.codes, right.starts[group], end, left.codes[position]);
        firsts[position] = first;
        counts[position] = high.find(right.codes, first, end, left.codes[position]) - first;
    }
}
