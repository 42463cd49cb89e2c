// A query in registers, and its sums to points and boxes.
//
// The sum to a box takes the same steps as the sum to a point, and each step rounds monotonically. So it bounds the
// sums of the points in the box as they are computed, and not just as they would be in exact arithmetic.
// It is a part of refs.cuh too, so it includes nothing and takes no type from a program's settings.

template <class Coordinate, class Number, u32 AXIS_COUNT, bool PERIODIC>
struct ProbeOf {
    using Real = Number;
    using Tree = KDTreeOf<Coordinate>;

    struct Extent {
        Coordinate low, high;
    };

    // Each is as aligned as its size allows, so that it comes in the widest loads.
    struct alignas(AXIS_COUNT * sizeof(Extent) % 16 ? 8 : 16) Box {
        Extent ends[AXIS_COUNT];
    };
    struct alignas(16) Children {
        Box left, right;
    };

    // What one instruction loads of a leaf.
    static constexpr u32 PACKED = 16 / sizeof(Coordinate);
    struct alignas(16) Packet {
        Coordinate values[PACKED];
    };

    Real point[AXIS_COUNT], walls[AXIS_COUNT];  // a periodic axis runs from minus its wall to plus it
    Range range;
    u32 low, high;  // the nodes of the range's first and last leaf

    DEVICE ProbeOf(const Tree& tree, const Real* query, Range searched)
        : range(searched), low(tree.leaf_at(range.first)), high(tree.leaf_at(greater(range.last, 1u) - 1)) {
#pragma unroll
        for (u32 axis = 0; axis < AXIS_COUNT; ++axis) {
            point[axis] = query[axis];
            walls[axis] = PERIODIC ? tree.space.periods[axis] / 2 : 0;
        }
    }

    DEVICE static Box box_of(const Tree& tree, u32 node) { return reinterpret_cast<const Box*>(tree.boxes)[node]; }
    DEVICE static Children children_of(const Tree& tree, u32 node) {
        return reinterpret_cast<const Children*>(tree.boxes)[node];
    }

    DEVICE bool is_empty() const { return range.first >= range.last; }
    // The height of the lowest node above the whole range.
    DEVICE u32 top() const { return bit_length(low ^ high); }
    DEVICE bool meets(u32 node, u32 height) const { return node >= low >> height && node <= high >> height; }

    // A bit for each of the leaf's points that lies in the range. The leaf must overlap the range.
    DEVICE u32 flags_in_range(u32 begin) const {
        return (1u << lesser(range.last - begin, LEAF)) - (1u << (greater(range.first, begin) - begin));
    }

    DEVICE static Real plus_square(Real sum, u32 axis, Real side) {
        return axis ? sum + times(side, side) : times(side, side);
    }

    // The way round leads from the query to one wall of the box, and from the other wall to the point.
    DEVICE Real shorter_way(u32 axis, Real direct, Real magnitude) const {
        return PERIODIC ? fmin(direct, (walls[axis] - fabs(point[axis])) + (walls[axis] - magnitude)) : direct;
    }

    DEVICE Real plus_axis(Real sum, u32 axis, Real value) const {
        return plus_square(sum, axis, shorter_way(axis, fabs(value - point[axis]), fabs(value)));
    }

    DEVICE Real sum_to(const Tree& tree, u32 position) const {
        const Coordinate* values = tree.point_at(position, AXIS_COUNT);
        Real sum = 0;
#pragma unroll
        for (u32 axis = 0; axis < AXIS_COUNT; ++axis) sum = plus_axis(sum, axis, values[axis * LEAF]);
        return sum;
    }

    DEVICE void leaf_sums(const Tree& tree, u32 begin, Real (&sums)[LEAF]) const {
        const Packet* packets = reinterpret_cast<const Packet*>(tree.points + u64(begin) * AXIS_COUNT);
#pragma unroll
        for (u32 first = 0; first < LEAF; first += PACKED) {
#pragma unroll
            for (u32 axis = 0; axis < AXIS_COUNT; ++axis) {
                const Packet packet = packets[(axis * LEAF + first) / PACKED];
#pragma unroll
                for (u32 index = 0; index < PACKED; ++index) {
                    sums[first + index] = plus_axis(axis ? sums[first + index] : 0, axis, packet.values[index]);
                }
            }
        }
    }

    // The least sum to a box, or the greatest.
    template <bool GREATEST = false>
    DEVICE Real box_sum(const Box& box) const {
        Real sum = 0;
#pragma unroll
        for (u32 axis = 0; axis < AXIS_COUNT; ++axis) {
            const Extent ends = box.ends[axis];
            const Real below = ends.low - point[axis], above = point[axis] - ends.high;
            const Real near = most(most(below, above), 0), far = most(-below, -above);
            const Real innermost = most(most(ends.low, -ends.high), 0), outermost = most(-ends.low, ends.high);
            sum = plus_square(sum, axis, shorter_way(axis, GREATEST ? far : near, GREATEST ? innermost : outermost));
        }
        return sum;
    }

    // Only float32 has an instruction for this; in float64, fmax's handling of NaN would cost extra.
    DEVICE static Real most(Real first, Real second) {
        return SAME_TYPE<Real, f32> ? fmaxf(first, second) : greater(first, second);
    }
};

template <class Real>
DEVICE u32 flags_up_to(const Real (&sums)[LEAF], Real bound) {
    u32 flags = 0;
#pragma unroll
    for (u32 index = 0; index < LEAF; ++index) flags |= u32(sums[index] <= bound) << index;
    return flags;
}
