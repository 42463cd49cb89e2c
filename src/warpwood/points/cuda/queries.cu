// What comes before a search: checking and wrapping the points, and finding the leaf in which each query falls.

#include "layout.cuh"

DEVICE Real wrap(Real value, Real period) {
    if (2 * fabs(value) <= period) return value;
    value = fmod(value, period);
    return 2 * fabs(value) <= period ? value : value - (value < 0 ? -period : period);
}

DEVICE void put_on_sphere(const Real* given, Real* point) {
    const SineCosine north = sine_cosine(given[0]), east = sine_cosine(fmod(f64(given[1]), 360.0));
    point[0] = times(north.cosine, east.cosine);
    point[1] = times(north.cosine, east.sine);
    point[2] = north.sine;
}

KERNEL prepare(const Real* values, i64 count, Space space, f64 largest, Real* points, u8* faults) {
    const u32 columns = space.spherical ? 2 : space.dims;
    for (i64 index = grid_thread(); index < count; index += grid_threads()) {
        const Real* given = values + index * columns;
        Real* point = points + index * space.dims;
        u32 fault = 0;
        for (u32 axis = 0; axis < columns; ++axis) {
            const Real size = fabs(given[axis]);
            if (!(size <= largest)) fault = greater(fault, size < infinity() ? TOO_LARGE : MISSING);
        }
        if (!fault && space.spherical && fabs(given[0]) > 90) fault = PAST_POLE;
        faults[index] = fault;
        if (fault) {
            for (u32 axis = 0; axis < space.dims; ++axis) point[axis] = not_a_number();
        } else if (SAME_TYPE<Real, f64> && space.spherical) {
            put_on_sphere(given, point);
        } else {
            for (u32 axis = 0; axis < columns; ++axis) {
                point[axis] = space.periods ? wrap(given[axis], space.periods[axis]) : given[axis];
            }
        }
    }
}

KERNEL locate(KDTreeView tree, QueriesView queries, u32* homes) {
    for (i64 query = grid_thread(); query < queries.count; query += grid_threads()) {
        const Range range = queries.range(tree, query);
        const Real* point = queries.points + query * tree.space.dims;
        homes[query] = range.first == range.last ? tree.leaves() : tree.home_of(point, range);
    }
}
