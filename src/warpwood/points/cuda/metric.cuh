// Converts sums to distances, and a radius to a sum. cpu/metric.py takes the same steps, and says why they are right.

#include "devices/cuda/common/warp.cuh"
#include "tree.cuh"

using RealBits = Word<sizeof(Real) == 8>;

constexpr f64 PI = 3.141592653589793;
constexpr f64 EARTH_RADIUS = EARTH_RADIUS_IN_MM / 1000.0;
constexpr RealBits INFINITE_BITS = INFINITE_BITS_OF<Real>;

DEVICE Real infinity() { return infinity_of<Real>(); }
DEVICE Real not_a_number() { return reinterpret<Real>(~RealBits(0)); }

// 1 + r(1) x (1 + r(2) x (1 + ...)), where x is `square` and r is `ratio`.
template <u32 TERMS, class Ratio>
DEVICE f64 series(f64 square, Ratio ratio) {
    f64 total = 1;
#pragma unroll
    for (u32 n = TERMS; n > 0; --n) total = 1 + times(times(ratio(2.0 * n), square), total);
    return total;
}

struct SineCosine {
    f64 sine, cosine;
};

// Returns the sine and cosine of an angle of at most 360 degrees either way.
DEVICE SineCosine sine_cosine(f64 degrees) {
    const i32 quarters = floor(degrees / 90 + 0.5);
    const f64 angle = times(degrees - 90 * quarters, PI / 180), square = -times(angle, angle);
    SineCosine turn = {times(angle, series<SINE_TERMS>(square, [](f64 even) { return 1 / (even * (even + 1)); })),
                       series<SINE_TERMS>(square, [](f64 even) { return 1 / (even * (even - 1)); })};
    if (quarters & 1) turn = {turn.cosine, -turn.sine};
    return quarters & 2 ? SineCosine{-turn.sine, -turn.cosine} : turn;
}

DEVICE f64 arc_of(f64 chord) {
    const f64 sine = lesser(times(chord, 0.5), 1.0), small = sine <= 0.5 ? sine : sqrt(times(1 - sine, 0.5));
    const auto ratio = [](f64 even) { return (even - 1) * (even - 1) / (even * (even + 1)); };
    const f64 angle = times(small, series<ARCSINE_TERMS>(times(small, small), ratio));
    return times(2 * EARTH_RADIUS, sine <= 0.5 ? lesser(angle, PI / 6) : greater(PI / 2 - times(2.0, angle), PI / 6));
}

DEVICE Real distance_of(Real sum, bool spherical) {
    if constexpr (SAME_TYPE<Real, f32>) return square_root(sum);
    return spherical ? arc_of(sqrt(f64(sum))) : sqrt(f64(sum));
}

// The greatest finite sum whose distance is within the radius; -1 if there is none.
DEVICE Real bound_of(f64 radius, bool spherical) {
    if (!(radius >= 0)) return -1;
    const auto is_within = [=](RealBits bits) { return distance_of(reinterpret<Real>(bits), spherical) <= radius; };
    if (radius == infinity()) return reinterpret<Real>(RealBits(INFINITE_BITS - 1));
    f64 chord = radius;
    if (SAME_TYPE<Real, f64> && spherical) {
        chord = 2 * sine_cosine(lesser(radius * (90 / PI / EARTH_RADIUS), 90.0)).sine;
    }
    RealBits low = lesser<RealBits>(reinterpret<RealBits>(Real(chord * chord)), INFINITE_BITS - 1);
    RealBits high = low + 1, step = 1;
    for (; !is_within(low); step *= 2) {
        high = low;
        low -= lesser(step, low);
    }
    for (; high < INFINITE_BITS && is_within(high); step *= 2) {
        low = high;
        high += lesser<RealBits>(step, INFINITE_BITS - high);
    }
    while (high - low > 1) {
        const RealBits middle = low + (high - low) / 2;
        is_within(middle) ? low = middle : high = middle;
    }
    return reinterpret<Real>(low);
}
