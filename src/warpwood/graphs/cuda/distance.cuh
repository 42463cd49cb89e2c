// How kernels represent distances, and what a search minimizes in each mode.
//
// SETTLE and LIST find distances; LIST also notes each vertex that it reaches. The other two run after SETTLE, along
// the *tight* edges, those that lie on a shortest route. Their results therefore do not depend on any race.
// FIRST_SOURCE minimizes the index of the source, and FEWEST_EDGES (edges so far) << 32 | predecessor.

constexpr bool ON_TIGHT_EDGES = MODE == FIRST_SOURCE || MODE == FEWEST_EDGES;
using Length = Word<sizeof(Weight) == 8>;  // a sum of weights; a double as its bits, which sort as it does
using Distance = Word<sizeof(Weight) == 8 || ON_TIGHT_EDGES>;  // whatever the mode minimizes
constexpr Distance UNREACHED = ~Distance(0);

constexpr u64 LARGEST_DOUBLE = 0x7fefffffffffffff, INFINITE_DOUBLE = 0x7ffull << 52, NAN_DOUBLE = 0xfffull << 51;
// Sums saturate here, so that one too large to be exact can be detected.
constexpr u64 INEXACT = SAME_TYPE<Weight, f64> ? LARGEST_DOUBLE : TOO_FAR;

// Weights have 32 bits only if no sum of them can overflow.
DEVICE Length add(Length length, Weight weight) {
    if constexpr (SAME_TYPE<Weight, u32>) {
        return length + weight;
    } else if constexpr (SAME_TYPE<Weight, u64>) {
        return lesser<u64>(length + lesser<u64>(weight, INEXACT), INEXACT);
    } else {
        const u64 sum = reinterpret<u64>(reinterpret<f64>(u64(length)) + weight);
        return weight <= reinterpret<f64>(INEXACT) ? lesser(sum, INEXACT) : sum;
    }
}

DEVICE f64 as_answer(Length length) {
    if (length == Length(UNREACHED)) return reinterpret<f64>(INFINITE_DOUBLE);
    return length == INEXACT ? reinterpret<f64>(NAN_DOUBLE) : f64(reinterpret<Weight>(length));
}
