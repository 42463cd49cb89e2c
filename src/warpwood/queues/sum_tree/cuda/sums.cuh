// A sum tree, as layout.py describes it, and the steps of a path down it.
// It is a part of refs.cuh too, so it includes nothing and takes no type from a program's settings.

constexpr u32 FAN = 1 << FAN_BITS;

// One step down the binary tree. It never enters a side with no weight.
DEVICE bool goes_right(f64& mass, f64 left, f64 right) {
    const bool is_right = right > 0 && mass >= left;
    if (is_right) mass -= left;
    return is_right;
}

// Four neighbours of one level of the binary tree.
struct alignas(16) Four {
    f64 first, second, third, fourth;

    DEVICE f64 sum() const { return (first + second) + (third + fourth); }

    // Takes two steps down, and returns which of the four that leads to.
    DEVICE u32 choose(f64& mass) const {
        const bool is_upper = goes_right(mass, first + second, third + fourth);
        return 2 * is_upper + goes_right(mass, is_upper ? third : first, is_upper ? fourth : second);
    }
};

// The mass with which a path starts.
DEVICE f64 mass_for(f64 uniform, f64 total) {
    return uniform == 1 ? reinterpret<f64>(0x7ffull << 52) : __dmul_rn(uniform, total);
}

struct Sums {
    Header* header;
    f64 *sums, *leasts;
    u32* claims;
    i64 size, depth, first_weight;
    f64 most_weight;
    Bell bell;

    DEVICE i64 nodes_in(u32 level) const { return (greater(size - 1, 0ll) >> FAN_BITS * level) + 1; }
};
