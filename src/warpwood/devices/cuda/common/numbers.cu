// Work on numbers of any dtype: exact conversion, as in arrays/convert.py, and the check of a range.
//
// The source's format is an argument rather than a type, so that one binary serves them all. Every number is first
// widened, without loss, to a double or to an integer of 64 bits and a sign.

#include "warp.cuh"

struct Number {
    bool is_float;
    bool negative;  // of an integer
    u64 bits;       // of an integer, in two's complement
    f64 value;      // the nearest double
};

constexpr f64 TWO_TO_64 = 0x1p64;

// Of float16: how far its exponent's bias is below that of float32, the inverse of its least subnormal, and some bits.
constexpr u32 HALF_BIAS_GAP = 127 - 15;
constexpr f32 HALF_SUBNORMAL_SCALE = 0x1p24f;
constexpr u32 HALF_SIGN = 0x8000, HALF_LARGEST = 0x7bff, HALF_INFINITY = 0x7c00, HALF_NAN = 0x7fff;

DEVICE f64 widen_half(u32 bits) {
    const u32 exponent = bits >> 10 & 31, fraction = bits & 1023;
    const u32 widened = (exponent == 31 ? 255 : exponent + HALF_BIAS_GAP) << 23 | fraction << 13;
    const f32 magnitude = exponent == 0 ? fraction / HALF_SUBNORMAL_SCALE : reinterpret<f32>(widened);
    return bits & HALF_SIGN ? -magnitude : magnitude;
}

DEVICE Number from_float(f64 value) { return {true, false, 0, value}; }

DEVICE Number load_number(const void* values, i64 index, u32 format, u32 bytes) {
    const u64 bits = bytes == 8   ? static_cast<const u64*>(values)[index]
                     : bytes == 4 ? static_cast<const u32*>(values)[index]
                     : bytes == 2 ? static_cast<const u16*>(values)[index]
                                  : static_cast<const u8*>(values)[index];
    if (format == UNSIGNED) return {false, false, bits, f64(bits)};
    if (format == SIGNED) {
        const i64 extended = i64(bits << (64 - 8 * bytes)) >> (64 - 8 * bytes);
        return {false, extended < 0, u64(extended), f64(extended)};
    }
    if (format == BRAIN_FLOAT) return from_float(reinterpret<f32>(u32(bits) << 16));
    return from_float(bytes == 8   ? reinterpret<f64>(bits)
                      : bytes == 4 ? reinterpret<f32>(u32(bits))
                                   : widen_half(bits));
}

// Each `round_up` sets `result` to the least value of its type that is not below the number, and returns its fit.
template <class Integer>
DEVICE u8 round_up_to_integer(Number number, Integer& result) {
    constexpr bool HAS_SIGN = Integer(-1) < 0;
    constexpr Integer MOST = Integer(~0ull >> (64 - 8 * sizeof(Integer) + HAS_SIGN));
    constexpr Integer LEAST = HAS_SIGN ? -MOST - 1 : 0;
    const f64 whole = ceil(number.value);
    const bool beyond =
        number.is_float ? !(whole < 2 * f64(u64(MOST) / 2 + 1)) : !number.negative && number.bits > u64(MOST);
    const bool below = number.is_float ? whole < f64(LEAST) : number.negative && i64(number.bits) < i64(LEAST);
    result = beyond || below ? LEAST : number.is_float ? Integer(whole) : Integer(number.bits);
    return beyond ? BEYOND : below || whole != number.value ? ROUNDED_UP : EXACT;
}

// The next float above a finite one, or above -inf.
template <class Float>
DEVICE Float next_up(Float value) {
    if constexpr (sizeof(Float) == 4) {
        return nextafterf(value, reinterpret<f32>(0x7f800000u));
    } else {
        return nextafter(value, reinterpret<f64>(0x7ffull << 52));
    }
}

template <class Float>
DEVICE u8 round_up_to_float(Number number, Float& result) {
    result = Float(number.value);
    const f64 nearest = result;
    bool under, over;
    if (number.is_float) {
        under = nearest < number.value;
        over = nearest > number.value;
    } else if (number.negative) {
        under = i64(nearest) < i64(number.bits);
        over = i64(nearest) > i64(number.bits);
    } else {
        over = nearest >= TWO_TO_64 || u64(nearest) > number.bits;
        under = !over && u64(nearest) < number.bits;
    }
    if (under) result = next_up(result);
    return under || over ? ROUNDED_UP : EXACT;
}

// Returns the float16 or bfloat16 bits of a float's magnitude, rounded toward zero.
DEVICE u32 truncate_to_half(u32 magnitude) {
    if (TARGET_FORMAT != FLOAT) return magnitude >> 16;
    constexpr u32 LEAST_NORMAL = (HALF_BIAS_GAP + 1) << 23, INFINITE = 255 << 23;
    if (magnitude == INFINITE) return HALF_INFINITY;
    if (magnitude < LEAST_NORMAL) return u32(reinterpret<f32>(magnitude) * HALF_SUBNORMAL_SCALE);
    return lesser((magnitude - (HALF_BIAS_GAP << 23)) >> 13, HALF_LARGEST);
}

// Rounds up to a float first. That is truncated toward zero and then, if that lowered it, raised by one step.
DEVICE u8 round_up_to_half(Number number, u16& result) {
    f32 single;
    const u8 fit = round_up_to_float(number, single);
    if (single != single) {
        result = HALF_NAN;
        return EXACT;
    }
    const u32 bits = reinterpret<u32>(single);
    const u32 magnitude = bits & 0x7fffffff;
    const u32 cut = truncate_to_half(magnitude);
    const bool changed =
        (TARGET_FORMAT == FLOAT ? widen_half(cut) : reinterpret<f32>(cut << 16)) != reinterpret<f32>(magnitude);
    result = (bits >> 16 & HALF_SIGN) | (cut + (changed && single > 0));
    return changed ? ROUNDED_UP : fit;
}

template <class T>
DEVICE u8 round_up(Number number, T& result) {
    if constexpr (TARGET_FORMAT >= FLOAT && sizeof(T) == 2) {
        return round_up_to_half(number, result);
    } else if constexpr (TARGET_FORMAT >= FLOAT) {
        return round_up_to_float(number, result);
    } else {
        return round_up_to_integer(number, result);
    }
}

KERNEL convert(const void* values, u32 format, u32 bytes, i64 count, Target* converted, u8* fits) {
    for (i64 index = grid_thread(); index < count; index += grid_threads()) {
        Target result;
        const u8 fit = round_up(load_number(values, index, format, bytes), result);
        converted[index] = result;
        if (fits) fits[index] = fit;
    }
}

// What `check_range` finds. It starts as zeros.
struct RangeCheck {
    u64 outlier_from_end;  // the count minus the first position outside [least, most]
    u64 largest_bits;      // which sort as non-negative doubles do
    f64 total;
};

KERNEL check_range(const void* values, u32 format, u32 bytes, i64 count, f64 least, f64 most, u64* words) {
    u64 outlier_from_end = 0;
    f64 largest = 0, total = 0;
    for (i64 index = grid_thread(); index < count; index += grid_threads()) {
        const f64 value = load_number(values, index, format, bytes).value;
        if (!(value >= least && value <= most)) outlier_from_end = greater(outlier_from_end, u64(count - index));
        largest = greater(largest, value);
        total += value;
    }
    outlier_from_end = warp_max(outlier_from_end);
    largest = warp_max(largest);
    total = warp_sum(total);
    if (lane_id() != 0) return;
    RangeCheck* found = reinterpret_cast<RangeCheck*>(words);
    if (outlier_from_end) atomicMax(&found->outlier_from_end, outlier_from_end);
    atomicMax(&found->largest_bits, reinterpret<u64>(largest));
    atomicAdd(&found->total, total);
}
