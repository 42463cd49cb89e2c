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

// `offsets` are the running sums of flags.
KERNEL list_flagged(const i64* offsets, i64 count, i64* positions) {
    for (i64 index = grid_thread(); index < count; index += grid_threads()) {
        if (offsets[index + 1] > offsets[index]) positions[offsets[index]] = index;
    }
}

// Running sums take two passes. Each warp adds up its own span of the counts; then each adds up the totals of the spans
// before its own, which are few, and goes through its span again.
DEVICE i64 count_at(const void* counts, bool narrow, i64 index) {
    return narrow ? static_cast<const u8*>(counts)[index] : static_cast<const i64*>(counts)[index];
}

KERNEL sum_spans(const void* counts, bool narrow, i64 count, i64 span, i64* totals) {
    const i64 warp = grid_thread() / WARP, end = lesser(count, (warp + 1) * span);
    i64 total = 0;
#pragma unroll 4
    for (i64 index = warp * span + lane_id(); index < end; index += WARP) total += count_at(counts, narrow, index);
    total = warp_sum(total);
    if (lane_id() == 0) totals[warp] = total;
}

KERNEL running_sums(const void* counts, bool narrow, i64 count, i64 span, const i64* totals, i64* offsets) {
    constexpr u32 LOADS = 4;
    const i64 warp = grid_thread() / WARP, end = lesser(count, (warp + 1) * span);
    i64 before = 0;
    for (i64 earlier = lane_id(); earlier < warp; earlier += WARP) before += totals[earlier];
    before = warp_sum(before);
    if (grid_thread() == 0) offsets[0] = 0;
    for (i64 first = warp * span + lane_id(); first - lane_id() < end; first += LOADS * WARP) {
        i64 loaded[LOADS];
#pragma unroll
        for (u32 load = 0; load < LOADS; ++load) {
            loaded[load] = first + load * WARP < end ? count_at(counts, narrow, first + load * WARP) : 0;
        }
#pragma unroll
        for (u32 load = 0; load < LOADS; ++load) {
            const i64 through = before + warp_running_sum(loaded[load]);
            if (first + load * WARP < end) offsets[first + load * WARP + 1] = through;
            before = from_lane(through, WARP - 1);
        }
    }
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
