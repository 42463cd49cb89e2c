// Sorts the lists with which split_large.cu starts: a team takes an axis, and sorts the numbers of the points along it.
// With groups, a second launch sorts each list again by group.

#include "devices/cuda/common/radix.cuh"

struct Grouping {
    const u32* lists;  // of the first launch; null in that launch itself
    const i64* starts;
    i64 group_count;
};

// The team's row is its axis, counted from the one at which `points` and `lists` start. Lists are `stride` apart.
KERNEL_FITTING(BLOCKS)
sort_axes(const Key* points, u32 count, u32 dims, Grouping groups, Teams teams, Columns spare, i64 stride, u32* lists) {
    const i64 axis = teams.row();
    const auto source = [=](u32 index) {
        if (!groups.lists) return Tagged{encode(reinterpret<Bits>(points[u64(index) * dims + axis])), index};
        const u32 point = groups.lists[axis * stride + index];
        return Tagged{Code(list_holding(groups.starts, 0, groups.group_count - 1, point)), point};
    };
    const auto sink = [=](u32 position, Tagged item) { lists[axis * stride + position] = item.tag; };
    teams.sort(count, source, sink, spare, count);
}
