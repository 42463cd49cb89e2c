// The kernels' view of `KDArrays` in layout.py, and arithmetic that gives the same bits as the CPU's.
// It is a part of refs.cuh too, so it includes nothing and takes no type from a program's settings.

template <class Real>
constexpr Word<sizeof(Real) == 8> INFINITE_BITS_OF = sizeof(Real) == 8 ? 0x7ff0000000000000 : 0x7f800000;

template <class Real>
DEVICE Real infinity_of() {
    return reinterpret<Real>(INFINITE_BITS_OF<Real>);
}

// A product that is rounded by itself, and never fused with the addition that follows.
DEVICE f64 times(f64 first, f64 second) { return __dmul_rn(first, second); }
#ifdef __CUDACC__
DEVICE f32 times(f32 first, f32 second) { return __fmul_rn(first, second); }
#else
DEVICE f32 times(f32 first, f32 second) { return first * second; }
#endif

// Rounded to the nearest, whatever the compiler's options are.
DEVICE f32 square_root(f32 sum) { return __fsqrt_rn(sum); }
DEVICE f64 square_root(f64 sum) { return sqrt(sum); }

struct Space {
    const f64* periods;
    u32 dims;
    bool spherical;
};

struct Range {
    u32 first, last;  // positions; `last` is past the end
};

template <class Coordinate>
struct KDTreeOf {
    Space space;
    const i64* starts;
    Coordinate* points;
    u32* rows;
    Coordinate* boxes;
    u32* least_rows;
    u8* axes;
    Coordinate* planes;
    i64 count, group_count;
    u32 height;

    // The number of leaves, which is also the node of the first leaf.
    DEVICE u32 leaves() const { return 1u << height; }
    DEVICE u32 leaf_at(u32 position) const { return leaves() + position / LEAF; }
    DEVICE u64 first_under(u32 node, u32 node_height) const { return u64((node << node_height) - leaves()) * LEAF; }
    // Where a point's first coordinate lies. The others follow LEAF apart.
    DEVICE Coordinate* point_at(u32 position, u32 dims) const {
        return points + u64(position / LEAF) * dims * LEAF + position % LEAF;
    }

    // Returns the leaf in which a point falls. It goes down by the planes, but never leaves the range, which has
    // points.
    template <class Real>
    DEVICE u32 home_of(const Real* point, Range range) const {
        const u32 low = leaf_at(range.first), high = leaf_at(range.last - 1);
        u32 above = bit_length(low ^ high), node = low >> above;
        while (above--) {
            const u32 child = 2 * node + (point[axes[node]] > planes[node]);
            node = lesser(greater(child, low >> above), high >> above);
        }
        return node;
    }
};
