// Inserts into and deletes from the arrays by rank. Each value moves by the number of places up to its own.

#include "devices/cuda/common/warp.cuh"

struct Splice {
    const i64* places;  // at least one, in order
    i64 count;
    i32 sign;

    // Where the value at `place` goes, or -1 if it is deleted.
    DEVICE i64 moved(i64 place) const {
        const i64 last = list_holding(places, 0, count - 1, place);
        if (places[last] > place) return place;
        return sign < 0 && places[last] == place ? -1 : place + sign * (last + 1);
    }
};

KERNEL splice_values(Splice splice, const Value* values, i64 count, const Value* inserted, Value* spliced) {
    for (i64 place = grid_thread(); place < count; place += grid_threads()) {
        const i64 target = splice.moved(place);
        if (target >= 0) spliced[target] = values[place];
    }
    for (i64 index = grid_thread(); inserted && index < splice.count; index += grid_threads()) {
        spliced[splice.places[index] + index] = inserted[index];
    }
}

KERNEL move_ranks(Splice splice, const u32* ranks, i64 count, u32* moved) {
    for (i64 row = grid_thread(); row < count; row += grid_threads()) {
        moved[row] = ranks[row] == NO_ROW ? NO_ROW : u32(splice.moved(ranks[row]));  // -1 becomes NO_ROW
    }
}
