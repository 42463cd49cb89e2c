// The window of a bucket queue, as layout.py describes it. A block has a thread for each bucket.

#include "queues/priority_queue/cuda/front_and_pool.cuh"

static_assert(THREADS == BUCKETS, "");

// Its words are laid out as in width.py.
struct Reciprocals {
    u64 words[2 * MOST_LIMBS];
};

struct Divisor {
    i64 limbs, scale;
    Reciprocals reciprocals;
};

// The number of the bucket that a code lies in. See width.py.
DEVICE u64 bucket_of(u64 code, const Divisor& divisor) {
    if (!divisor.limbs) return code;
    const bool is_negative = greater<u64>(code, OFFSET) != code;
    u64 digits = is_negative ? OFFSET - code : code - OFFSET;
    i32 shift = -divisor.scale;  // of the product
    bool is_huge = false;
    if constexpr (FLOAT_KEYS) {
        constexpr u64 UNIT = FLOAT_KEYS ? u64(INFINITY_BITS) & (~u64(INFINITY_BITS) + 1) : 2;  // of the exponent
        const u64 exponent = digits / UNIT;
        is_huge = digits > INFINITY_BITS - 1ull;
        digits = exponent ? digits % UNIT + UNIT : digits;
        shift += greater<u64>(exponent, 1);
    }
    u64 carry = 0, quotient = 0;
    for (i32 limb = 0; limb <= divisor.limbs; ++limb, shift += 64) {
        const u64 word = limb < divisor.limbs ? divisor.reciprocals.words[is_negative * MOST_LIMBS + limb] : 0;
        const u64 product = digits * word + carry;
        carry = __umul64hi(digits, word) + (product < carry);
        if (shift > 0) is_huge |= (shift < 64 ? product >> (64 - shift) : product) != 0;
        if (-64 < shift && shift < 64) quotient |= shift > 0 ? product << shift : product >> -shift;
    }
    if (FLOAT_KEYS && (is_huge || quotient >> 62)) return is_negative ? 0 : ~0ull;
    const u64 zero = FLOAT_KEYS ? 1ull << 63 : OFFSET;
    return is_negative ? zero - quotient - 1 : zero + quotient;
}

// Whether the number stands for many buckets, each of one float.
DEVICE bool is_shared(u64 bucket) { return FLOAT_KEYS && (bucket == 0 || bucket == ~0ull); }

// A code, and the number of its bucket.
struct Member {
    u64 code, bucket;

    DEVICE bool shares_bucket(Member other) const {
        return code == other.code || (bucket == other.bucket && !is_shared(bucket));
    }
};

struct Window {
    i64* counts;
    u32* owners;
    Record* pages;
    i64 page_size, page_count;

    DEVICE u32 pages_for(u32 count) const { return count ? (count - 1) / u32(page_size) + 1 : 0; }
    DEVICE Record& at(u32 page, u32 position) const { return pages[page * page_size + position % u32(page_size)]; }
};

DEVICE u32 owner_of(u32 place, u32 index) { return index << OWNER_BITS | (place + 1); }
DEVICE u32 place_in_ring(u32 owner) { return owner % (1 << OWNER_BITS) - 1; }
DEVICE u32 index_in_bucket(u32 owner) { return owner >> OWNER_BITS; }

// A thread's part of the owners, which it reads as the launch starts.
struct Owners {
    static constexpr u32 EACH = MOST_PAGES / THREADS;
    u32 words[EACH];

    DEVICE explicit Owners(const Window& window) {
        for (u32 turn = 0; turn < EACH; ++turn)
            words[turn] = page(turn) < window.page_count ? window.owners[page(turn)] : ~0u;
    }
    DEVICE static u32 page(u32 turn) { return threadIdx.x * EACH + turn; }
    DEVICE bool is_used(u32 turn) const { return words[turn] && words[turn] != ~0u; }
};
