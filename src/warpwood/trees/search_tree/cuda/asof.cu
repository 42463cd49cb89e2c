// The last step of an as-of join: the exact choice between the entries beside each query.
//
// Which neighbour is nearer, and whether it is within the tolerance, is the sign of a sum of three scaled numbers. Each
// number is the sum of two doubles, and each of their products is the sum of two more. Where plain arithmetic leaves
// the sign in doubt, those twelve doubles are added with no rounding at all, as an expansion (Shewchuk, 1997).

#include "devices/cuda/common/warp.cuh"

constexpr u64 TOP_BIT = 1ull << 63, LOW_HALF = 0xffffffff;

struct TwoDoubles {
    f64 high, low;

    DEVICE bool is_nan() const { return high != high; }
    DEVICE bool is_infinite() const { return fabs(high) > 1.7976931348623157e308; }
    // Returns whether the distance is infinite. An infinity is at distance 0 from itself only.
    DEVICE bool is_far_from(TwoDoubles other) const {
        return high != other.high && (is_infinite() || other.is_infinite());
    }
};

DEVICE TwoDoubles split(const void* values, i64 index, u32 form) {
    const u64 bits = static_cast<const u64*>(values)[index];
    if (form == REAL) return {reinterpret<f64>(bits), 0};
    if (form == TIME && bits == TOP_BIT) return {reinterpret<f64>(~0ull), 0};
    return {form == UNSIGNED ? f64(bits & ~LOW_HALF) : f64(i64(bits & ~LOW_HALF)), f64(bits & LOW_HALF)};
}

// Returns whether the three finite numbers, each times its scale, add up to less than zero.
DEVICE bool is_negative(const TwoDoubles (&numbers)[3], const f64 (&scales)[3]) {
    f64 total = 0, size = 0, largest = 0;
#pragma unroll
    for (u32 term = 0; term < 3; ++term) {
        const f64 rough = (numbers[term].high + numbers[term].low) * scales[term];
        total += rough, size += fabs(rough), largest = greater(largest, fabs(numbers[term].high));
    }
    if (fabs(total) > size * 0x1p-48) return total < 0;
    f64 parts[12];
#pragma unroll
    for (u32 count = 0; count < 12; ++count) {
        f64 value = count & 2 ? numbers[count / 4].low : numbers[count / 4].high;
        // Beside a number near overflow, a tiny one matters only if the rest cancel, and then only by its sign.
        if (largest > 0x1p1000 && fabs(value) > 0x1p-1000) value /= 16;
        const f64 product = __dmul_rn(value, scales[count / 4]);  // never fused into the sums below
        f64 carry = count & 1 ? product : fma(value, scales[count / 4], -product);
#pragma unroll
        for (u32 index = 0; index < count; ++index) {
            const f64 rounded = carry + parts[index], kept = rounded - carry;
            parts[index] = (carry - (rounded - kept)) + (parts[index] - kept), carry = rounded;
        }
        parts[count] = carry;
    }
#pragma unroll
    for (u32 index = 0; index < 12; ++index) total = index == 0 || parts[index] != 0 ? parts[index] : total;
    return total < 0;
}

// The entries on one side of the queries; all zeros if the join does not look there.
struct Candidates {
    const void* keys;
    const i64* rows;
};

struct DistanceRule {
    f64 key_scale, query_scale, tolerance_scale, tolerance_high, tolerance_low;

    DEVICE bool is_nearer(TwoDoubles after, TwoDoubles before, TwoDoubles query) const {
        if (after.is_far_from(query)) return false;
        return before.is_far_from(query) ||
               is_negative({before, after, query}, {key_scale, key_scale, -2 * query_scale});
    }

    DEVICE bool is_too_far(TwoDoubles key, TwoDoubles query, bool forward) const {
        const TwoDoubles tolerance = {tolerance_high, tolerance_low};
        if (tolerance.is_infinite()) return false;
        if (key.is_far_from(query)) return true;
        const f64 sign = forward ? 1 : -1;
        return !query.is_infinite() &&
               is_negative({tolerance, key, query}, {tolerance_scale, -sign * key_scale, sign * query_scale});
    }
};

KERNEL choose(const void* queries, u32 query_form, Candidates before, Candidates after, u32 key_form, DistanceRule rule,
              i64 count, i64* rows) {
    for (i64 index = grid_thread(); index < count; index += grid_threads()) {
        const TwoDoubles query = split(queries, index, query_form);
        const TwoDoubles earlier = before.rows ? split(before.keys, index, key_form) : query;
        const TwoDoubles later = after.rows ? split(after.keys, index, key_form) : query;
        const i64 earlier_row = before.rows ? before.rows[index] : -1;
        const bool has_later = after.rows && after.rows[index] >= 0 && !later.is_nan();
        const bool forward = has_later && (earlier_row < 0 || rule.is_nearer(later, earlier, query));
        const i64 row = forward ? after.rows[index] : earlier_row;
        const bool misses = row < 0 || query.is_nan() || rule.is_too_far(forward ? later : earlier, query, forward);
        rows[index] = misses ? -1 : row;
    }
}
