// Inserts into and deletes from the arrays by rank. Each value moves by the number of positions up to its own.

#include "devices/cuda/common/warp.cuh"

struct Splice {
    const i64* positions;  // at least one, in order
    i64 count;
    i32 sign;

    // Returns where the value at `position` goes, or -1 if it is deleted.
    DEVICE i64 moved(i64 position) const {
        const i64 last = list_holding(positions, 0, count - 1, position);
        if (positions[last] > position) return position;
        return sign < 0 && positions[last] == position ? -1 : position + sign * (last + 1);
    }
};

KERNEL splice_values(Splice splice, const Value* values, i64 count, const Value* inserted, Value* spliced) {
    for (i64 position = grid_thread(); position < count; position += grid_threads()) {
        const i64 target = splice.moved(position);
        if (target >= 0) spliced[target] = values[position];
    }
    for (i64 index = grid_thread(); inserted && index < splice.count; index += grid_threads()) {
        spliced[splice.positions[index] + index] = inserted[index];
    }
}

KERNEL move_ranks(Splice splice, const u32* ranks, i64 count, u32* moved) {
    for (i64 row = grid_thread(); row < count; row += grid_threads()) {
        moved[row] = ranks[row] == NO_ROW ? NO_ROW : u32(splice.moved(ranks[row]));  // -1 becomes NO_ROW
    }
}
