// The `Primitives` of protocols.py on positions, which are int64. primitives_keys.cu has those that move keys.

#include "warp.cuh"

KERNEL take_rows(const u32* rows, u64 size, const i64* positions, i64 count, i64* taken) {
    for (i64 index = grid_thread(); index < count; index += grid_threads()) {
        const u32 row = u64(positions[index]) < size ? rows[positions[index]] : NO_ROW;
        taken[index] = row == NO_ROW ? -1 : i64(row);
    }
}

KERNEL arange(i64 first, i64 step, i64 count, i64* numbers) {
    for (i64 index = grid_thread(); index < count; index += grid_threads()) numbers[index] = first + index * step;
}

// The second argument of an elementwise step: an array, an array of one item that stands for all, or a constant.
struct Operand {
    const i64* items;
    i64 step, constant;

    DEVICE i64 operator[](i64 index) const { return items ? items[index * step] : constant; }
};

// Overflow wraps around, as in NumPy.
KERNEL add(const i64* numbers, Operand more, i64 count, i64* sums) {
    for (i64 index = grid_thread(); index < count; index += grid_threads())
        sums[index] = u64(numbers[index]) + more[index];
}

KERNEL subtract(const i64* numbers, Operand less, i64 count, i64* differences) {
    for (i64 index = grid_thread(); index < count; index += grid_threads()) {
        differences[index] = numbers[index] - less[index];
    }
}

KERNEL minimum(const i64* numbers, Operand most, i64 count, i64* least) {
    for (i64 index = grid_thread(); index < count; index += grid_threads()) {
        least[index] = lesser(numbers[index], most[index]);
    }
}

KERNEL is_below(const i64* numbers, Operand bound, i64 count, bool* flags) {
    for (i64 index = grid_thread(); index < count; index += grid_threads())
        flags[index] = numbers[index] < bound[index];
}

KERNEL pair(const i64* highs, Operand lows, i64 count, i64* pairs) {
    for (i64 index = grid_thread(); index < count; index += grid_threads()) {
        const i64 high = highs[index], low = lows[index];
        pairs[index] = (high | low) < 0 ? -1 : high << 32 | low;
    }
}

KERNEL blank(const i64* numbers, const u8* flags, i64 flag_step, i64 fill, i64 count, i64* blanked) {
    for (i64 index = grid_thread(); index < count; index += grid_threads()) {
        blanked[index] = flags[index * flag_step] ? fill : numbers[index];
    }
}

KERNEL run_starts(const i64* numbers, i64 count, bool* flags) {
    for (i64 index = grid_thread(); index < count; index += grid_threads()) {
        flags[index] = index == 0 || numbers[index] != numbers[index - 1];
    }
}

// Running sums take two passes. Each warp adds up its own span of the counts; then each adds up the totals of the spans
// before its own, which are few, and goes through its span again.
struct Spans {
    const void* counts;
    bool are_bytes;  // or else int64
    i64 size, length;
    i64* totals;

    DEVICE static i64 own() { return grid_thread() / WARP; }
    DEVICE i64 end() const { return lesser(size, (own() + 1) * length); }
    DEVICE i64 count(i64 index) const {
        return are_bytes ? static_cast<const u8*>(counts)[index] : static_cast<const i64*>(counts)[index];
    }

    // The second pass. It calls visit(index, count, sum), where the sum includes that count.
    template <class Visit>
    DEVICE void run_through(Visit visit) const {
        constexpr u32 LOADS = 4;
        const i64 stop = end();
        i64 before = 0;
        for (i64 earlier = lane_id(); earlier < own(); earlier += WARP) before += totals[earlier];
        before = warp_sum(before);
        for (i64 first = own() * length + lane_id(); first - lane_id() < stop; first += LOADS * WARP) {
            i64 loaded[LOADS];
#pragma unroll
            for (u32 load = 0; load < LOADS; ++load) {
                loaded[load] = first + load * WARP < stop ? count(first + load * WARP) : 0;
            }
#pragma unroll
            for (u32 load = 0; load < LOADS; ++load) {
                const i64 through = before + warp_running_sum(loaded[load]);
                if (first + load * WARP < stop) visit(first + load * WARP, loaded[load], through);
                before = from_lane(through, WARP - 1);
            }
        }
    }
};

KERNEL sum_spans(Spans spans) {
    const i64 end = spans.end();
    i64 total = 0;
#pragma unroll 4
    for (i64 index = spans.own() * spans.length + lane_id(); index < end; index += WARP) total += spans.count(index);
    total = warp_sum(total);
    if (lane_id() == 0) spans.totals[spans.own()] = total;
}

KERNEL running_sums(Spans spans, i64* offsets) {
    if (grid_thread() == 0) offsets[0] = 0;
    spans.run_through([=](i64 index, i64, i64 sum) { offsets[index + 1] = sum; });
}

KERNEL list_flagged(Spans flags, i64* positions) {
    flags.run_through([=](i64 index, i64 flag, i64 sum) {
        if (flag) positions[sum - flag] = index;
    });
}

KERNEL expand(const i64* offsets, i64 lists, const i64* starts, i64 total, i64* expanded) {
    for (i64 index = grid_thread(); index < total; index += grid_threads()) {
        const i64 owner = list_holding(offsets, 0, lists - 1, index);
        expanded[index] = starts ? starts[owner] + index - offsets[owner] : owner;
    }
}

// `order` sorts the groups stably. The thread at the head of a group adds it up alone, so the rounding is reproducible.
// `overflowed` starts as 0, and gets 1 + the last group whose sum overflowed.
KERNEL sum_groups(const void* weights, bool integers, const i64* groups, const i64* order, i64 count, void* sums,
                  u64* overflowed) {
    for (i64 head = grid_thread(); head < count; head += grid_threads()) {
        const i64 group = groups[order[head]];
        if (group < 0 || (head > 0 && groups[order[head - 1]] == group)) continue;
        u64 whole = 0;
        f64 real = 0;
        for (i64 index = head; index < count && groups[order[index]] == group; ++index) {
            const u64 weight = static_cast<const u64*>(weights)[order[index]], sum = whole + weight;
            if (integers && i64((whole ^ sum) & (weight ^ sum)) < 0) atomicMax(overflowed, u64(group + 1));
            whole = sum, real += reinterpret<f64>(weight);
        }
        static_cast<u64*>(sums)[group] = integers ? whole : reinterpret<u64>(real);
    }
}
