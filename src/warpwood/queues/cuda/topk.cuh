// What the top-k kernels share: rows read 16 bytes at a time, the order of entries, and what a launch asks for.
//
// To select the smallest keys, every code is flipped, so that "best" always means the greatest code and then the
// lowest index. No two entries of a row are equal in that order.

#include "devices/cuda/common/order.cuh"
#include "devices/cuda/common/warp.cuh"

DEVICE Code flip_for(bool largest) { return largest ? 0 : GREATEST_CODE; }

// A row may start anywhere, so its vectors are counted from the aligned address `skew` items before it.
struct Row {
    const Bits* items;
    u32 size;
    u32 skew;

    DEVICE Row(const Key* first, u32 size)
        : items(reinterpret_cast<const Bits*>(first)), size(size), skew(u64(first) / sizeof(Bits) % VECTOR) {}

    DEVICE u32 vectors() const { return (size + skew + VECTOR - 1) / VECTOR; }
    DEVICE u32 first_index(u32 vector) const { return vector * VECTOR - skew; }  // wraps, for items before the row
    // Whether `count` vectors from this one on lie wholly in the row.
    DEVICE bool holds(u32 vector, u32 count) const {
        return (vector > 0 || skew == 0) && vector + count <= (size + skew) / VECTOR;
    }
    DEVICE Vector load_whole(u32 vector, u32 further = 0) const {
        return reinterpret<Vector>(reinterpret_cast<const uint4*>(items + first_index(vector))[further]);
    }

    // Items outside the row read as the worst key.
    DEVICE Vector load(u32 vector, Code flip) const {
        if (holds(vector, 1)) return load_whole(vector);
        Vector padded;
#pragma unroll
        for (u32 item = 0; item < VECTOR; ++item) {
            const u32 index = first_index(vector) + item;
            padded.items[item] = index < size ? items[index] : decode(flip);
        }
        return padded;
    }
};

#if __CUDA_ARCH__ >= 800
// The better of two floats, or of two pairs of 16-bit floats. NaN wins a maximum and loses a minimum, as it should.
DEVICE u32 better_floats(u32 a, u32 b, bool largest) {
    u32 better;
#define BETTER(type)                                                         \
    if (largest) {                                                           \
        asm("max.NaN." type " %0, %1, %2;" : "=r"(better) : "r"(a), "r"(b)); \
    } else {                                                                 \
        asm("min." type " %0, %1, %2;" : "=r"(better) : "r"(a), "r"(b));     \
    }
    if constexpr (sizeof(Bits) == 4) {
        BETTER("f32")
    } else if constexpr (INFINITY_BITS == 0x7c00) {
        BETTER("f16x2")
    } else {
        BETTER("bf16x2")
    }
#undef BETTER
    return better;
}
#endif

// The greatest of the vector's codes, each flipped.
DEVICE Code best_code(Vector vector, Code flip) {
#if __CUDA_ARCH__ >= 800
    // Encoding every float would take longer than reading it from memory.
    if constexpr (FLOAT_KEYS && sizeof(Bits) <= 4) {
        const uint4 words = reinterpret<uint4>(vector);
        const bool largest = flip == 0;
        u32 best =
            better_floats(better_floats(words.x, words.y, largest), better_floats(words.z, words.w, largest), largest);
        if constexpr (sizeof(Bits) == 2) best = better_floats(best, best >> 16, largest);
        return encode(Bits(best)) ^ flip;
    }
#endif
    Code best = 0;
#pragma unroll
    for (u32 item = 0; item < VECTOR; ++item) best = greater(best, encode(vector.items[item]) ^ flip);
    return best;
}

constexpr u32 NO_INDEX = 0xffffffff;

// An item, or a group of items, as its flipped code and its index in its row.
struct alignas(2 * sizeof(Code)) Entry {
    Code code;
    u32 index;

    DEVICE bool beats(Entry other) const {
        if constexpr (sizeof(Code) == 4) return (u64(code) << 32 | other.index) > (u64(other.code) << 32 | index);
        return code > other.code || (code == other.code && index < other.index);
    }
};

// It beats no entry.
DEVICE Entry worst_entry() { return {0, NO_INDEX}; }

// Where one row starts among the items and its answer among the answers, and the size of each.
struct Job {
    i64 first, answer;
    u32 length, k;
};

// How many of each row's first items count, if not all do, and the bits of the key that fills a short answer.
struct Lengths {
    const void* numbers;
    u64 filler;
    bool are_wide;  // i64, or else i32

    DEVICE i64 of(i64 row) const {
        return are_wide ? static_cast<const i64*>(numbers)[row] : static_cast<const i32*>(numbers)[row];
    }
    DEVICE u32 cut(i64 row, u32 length) const {
        return numbers ? lesser<i64>(greater<i64>(of(row), 0), length) : length;
    }
};

// The rows of a launch. Unequal ones come with a table of four numbers each, in the order of a Job's fields.
struct Rows {
    const Key* items;
    const i64* jobs;
    Lengths lengths;
    i64 stride;  // from the start of one row to the next, if there are no jobs
    u32 length, k;
    bool largest;

    DEVICE Job job(i64 row) const {
        if (jobs) {
            const i64* numbers = jobs + 4 * row;
            return {numbers[0], numbers[1], u32(numbers[2]), u32(numbers[3])};
        }
        const u32 counted = lengths.cut(row, length);
        return {row * stride, row * k, counted, lesser(k, counted)};
    }

    // Pads the answer of a row that `lengths` left with fewer than k items. `threads` threads share the work.
    DEVICE void pad(const Job& job, u32 thread, u32 threads, Key* values, i64* indices) const {
        if (!lengths.numbers) return;
        for (u32 slot = job.k + thread; slot < k; slot += threads) {
            values[job.answer + slot] = reinterpret<Key>(Bits(lengths.filler));
            indices[job.answer + slot] = -1;
        }
    }
};

// For a large k, the lists that topk.cu keeps in global memory and topk_sort.cu sorts. Each row has `capacity` slots.
struct GlobalLists {
    Entry* entries;
    u32* groups;  // only if there is a pyramid
    u32* counts;  // of each row's entries
};

// The key that an entry stands for. Only a zero or a NaN has to be read again, for its exact bits.
DEVICE Key key_of(Entry entry, Code flip, const Key* items) {
    const Code code = entry.code ^ flip;
    if (FLOAT_KEYS && (code == OFFSET || code == GREATEST_CODE)) return items[entry.index];
    return reinterpret<Key>(decode(code));
}
