// A router's arrays, as layout.py describes them. Length is u32 or f64.

#include "devices/cuda/common/warp.cuh"

constexpr bool IS_NARROW = SAME_TYPE<Length, u32>;
using LengthBits = Word<!IS_NARROW>;  // lengths are never negative, so their bits sort as they do

DEVICE f64 infinity() { return reinterpret<f64>(0x7ffull << 52); }
DEVICE f64 not_a_number() { return reinterpret<f64>(0xfffull << 51); }

// The sum of two of these does not wrap, and every sum is compared with a length that is no greater than one.
DEVICE Length no_route() { return IS_NARROW ? Length(NO_ROUTE) : Length(infinity()); }

struct Hierarchy {
    const u32* order;
    const u32* depths;
    const u32* sizes;
    const u32* offsets;
    const u32* lows;
    const u32* highs;
    const u16* high_depths;
    const u32* by_level;
    u32 height;
};

// The fields of layout.py's `RouterJob` that turn a length into an answer.
struct RouterJob {
    f64 cutoff, too_far;

    DEVICE f64 as_answer(Length length) const {
        return f64(length) > cutoff ? infinity() : f64(length) >= too_far ? not_a_number() : f64(length);
    }
};

// The labels of some vertices, each `height` entries by depth. Past a vertex's own depth there is no route.
struct DistanceLabels {
    Length* lengths;
    u32* ancestors;
    u32* links;  // the last on the route to each ancestor; null unless routes are wanted
    const u32* vertices;
    i64 count;
};
