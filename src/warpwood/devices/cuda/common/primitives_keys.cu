// The `Primitives` of protocols.py that move or encode items of any dtype.

#include "order.cuh"
#include "warp.cuh"

KERNEL encode_keys(const Key* keys, i64 count, bool reverse, Bits* codes) {
    for (i64 index = grid_thread(); index < count; index += grid_threads()) {
        codes[index] = encode(reinterpret<Bits>(keys[index])) ^ (reverse ? GREATEST_CODE : 0);
    }
}

KERNEL decode_keys(const Bits* codes, i64 count, Key* keys) {
    for (i64 index = grid_thread(); index < count; index += grid_threads()) {
        keys[index] = reinterpret<Key>(decode(codes[index]));
    }
}

KERNEL is_nan(const Key* keys, i64 count, bool* flags) {
    for (i64 index = grid_thread(); index < count; index += grid_threads()) {
        flags[index] = encode(reinterpret<Bits>(keys[index])) == GREATEST_CODE;
    }
}

KERNEL fill(u64 value, i64 count, Bits* items) {
    for (i64 index = grid_thread(); index < count; index += grid_threads()) items[index] = Bits(value);
}

KERNEL take(const Bits* values, i64 width, const i64* positions, i64 count, u64 fill, Bits* taken) {
    for (i64 index = grid_thread(); index < count; index += grid_threads()) {
        const i64 row = width == 1 ? index : index / width, position = positions[row];
        taken[index] = position < 0 ? Bits(fill) : values[(position - row) * width + index];
    }
}

KERNEL scatter(const Bits* values, const i64* positions, i64 count, Bits* target) {
    for (i64 index = grid_thread(); index < count; index += grid_threads()) {
        if (positions[index] >= 0) target[positions[index]] = values[index];
    }
}
