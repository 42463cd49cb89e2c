// The step of `TopK`: merges the best so far of each row of a stream with the best of its next chunk, which lose ties.
//
// Both lists are sorted, so an entry's rank is its index in its own list plus the number that beat it in the other. A
// thread takes one entry.

#include "topk.cuh"

// An answer of top-k, with `width` entries for each row.
struct Best {
    const Key* values;
    const i64* indices;
    i64 width;
};

// Maps an index into the chunk to the reported index: the label there, or without labels the index plus `shift`.
struct Naming {
    const i64* labels;
    i64 label_stride, shift;

    DEVICE i64 name_of(i64 row, i64 index) const { return labels ? labels[row * label_stride + index] : index + shift; }
};

DEVICE i64 count_ahead(const Key* sorted, i64 size, Key key, Code flip, bool ties_too) {
    const auto code_of = [=](Key key) { return encode(reinterpret<Bits>(key)) ^ flip; };
    return partition_point<i64>(0, size, [=](i64 index) {
        const Code other = code_of(sorted[index]), own = code_of(key);
        return other > own || (other == own && ties_too);
    });
}

KERNEL merge_best(Best so_far, Best chunk, Naming naming, i64 rows, i64 k, bool largest, Key* values, i64* indices) {
    const i64 width = so_far.width + chunk.width;
    for (i64 entry = grid_thread(); entry < rows * width; entry += grid_threads()) {
        const i64 row = entry / width, column = entry % width;
        const bool is_old = column < so_far.width;
        const Best own = is_old ? so_far : chunk, other = is_old ? chunk : so_far;
        const i64 slot = is_old ? column : column - so_far.width;
        const Key value = own.values[row * own.width + slot];
        const i64 ahead = count_ahead(other.values + row * other.width, other.width, value, flip_for(largest), !is_old);
        const i64 rank = slot + ahead;
        if (rank >= k) continue;
        values[row * k + rank] = value;
        const i64 index = own.indices[row * own.width + slot];
        indices[row * k + rank] = is_old ? index : naming.name_of(row, index);
    }
}
