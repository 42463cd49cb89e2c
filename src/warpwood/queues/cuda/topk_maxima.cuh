// How a warp finds the best key of each group of consecutive items. See topk.cu.

#include "topk.cuh"

// Takes the maximum over each run of `lanes` lanes, of each of the COUNT codes that a lane holds for the loads from
// `load` on, and passes it to store(load, maximum). It is a butterfly reduction in which partners trade halves, so each
// step moves half as many codes as the one before.
template <u32 COUNT, u32 DISTANCE, class Store>
DEVICE void reduce_lanes(const Code (&codes)[COUNT], u32 lanes, u32 load, Store store) {
    if (lanes == DISTANCE) {
#pragma unroll
        for (u32 code = 0; code < COUNT; ++code) store(load + code, codes[code]);
    } else if constexpr (COUNT > 1) {
        const bool upper = lane_id() & DISTANCE;
        Code kept[COUNT / 2];
#pragma unroll
        for (u32 code = 0; code < COUNT / 2; ++code) {
            const Code low = codes[code], high = codes[code + COUNT / 2];
            kept[code] = greater(upper ? high : low, from_partner(upper ? low : high, DISTANCE));
        }
        reduce_lanes<COUNT / 2, 2 * DISTANCE>(kept, lanes, upper ? load + COUNT / 2 : load, store);
    } else {
        Code best = codes[0];
        for (u32 distance = DISTANCE; distance < lanes; distance *= 2) {
            best = greater(best, from_partner(best, distance));
        }
        if ((lane_id() & (lanes - 1)) < DISTANCE) store(load, best);
    }
}

// Writes the best key of each group in one tile of LOADS * WARP vectors, which one warp takes. A group is
// 2^group_shift vectors, one for each lane of a run of lanes.
template <u32 LOADS>
DEVICE void tile_maxima(const Row& row, u32 tile, u32 group_shift, Code flip, Bits* maxima, u32 groups) {
    const u32 first = tile * LOADS * WARP + lane_id();
    Code codes[LOADS] = {};
    if (row.holds(tile * LOADS * WARP, LOADS * WARP)) {
        Vector vectors[LOADS];
#pragma unroll
        for (u32 load = 0; load < LOADS; ++load) vectors[load] = row.load_whole(first, load * WARP);
#pragma unroll
        for (u32 load = 0; load < LOADS; ++load) codes[load] = best_code(vectors[load], flip);
    } else if (first < row.vectors()) {
#pragma unroll
        for (u32 load = 0; load < LOADS; ++load) codes[load] = best_code(row.load(first + load * WARP, flip), flip);
    }
    reduce_lanes<LOADS, 1>(codes, 1u << group_shift, 0, [&](u32 load, Code best) {
        const u32 group = (first + load * WARP) >> group_shift;
        if (group < groups) maxima[group] = decode(best ^ flip);
    });
}
