// The order in which a search for the nearest points visits the leaves.
//
// It starts in the query's own leaf and climbs. At each height it looks at the other child, and goes down into it,
// nearer child first, if its box could hold something better than the worst entry so far. A box that can only tie
// counts if it has a lower row. Pending subtrees are kept as one bit for each height, so there is no stack.
// It is a part of refs.cuh too, so it includes nothing and takes no type from a program's settings.

// No sum is negative here, so the bits of a float32 sum and a row compare as one integer.
template <class Real>
struct alignas(2 * sizeof(Real)) EntryOf {
    u32 row;
    Real sum;

    DEVICE bool beats(const EntryOf& other) const {
        if constexpr (SAME_TYPE<Real, f32>) return reinterpret<u64>(*this) < reinterpret<u64>(other);
        return (sum < other.sum) | ((sum == other.sum) & (row < other.row));
    }
};

// It stops at the nodes of height BOTTOM. With TOGETHER, the threads of a warp share one walk, which goes wherever any
// of them needs to.
template <class Probe, u32 BOTTOM, bool TOGETHER>
struct Walk {
    using Real = typename Probe::Real;
    using Tree = typename Probe::Tree;

    u32 node, waiting;

    // Walks from the leaf `home` through the whole subtree of its ancestor of height `top`.
    DEVICE Walk(u32 home, u32 top) : node(home >> BOTTOM), waiting(((1u << top) - 1) >> BOTTOM << BOTTOM) {}

    DEVICE u32 first_position(const Tree& tree) const { return tree.first_under(node, BOTTOM); }

    DEVICE static u32 any(bool vote) { return TOGETHER ? __ballot_sync(~0u, vote) : vote; }

    DEVICE static Real sum_to(const Probe& probe, const typename Probe::Box& box, u32 other, u32 height) {
        const Real sum = probe.box_sum(box);
        return probe.meets(other, height) ? sum : infinity_of<Real>();
    }

    // Drops the pending subtrees that are already too far. The threads of a warp do this together. Otherwise each would
    // finish its walk at a different time, and stall the others while it climbed to the root.
    DEVICE void prune(const Tree& tree, const Probe& probe, Real bound) {
        for (u32 heights = waiting; heights; heights &= heights - 1) {
            const u32 height = __ffs(heights) - 1, other = node >> (height - BOTTOM) ^ 1;
            if (sum_to(probe, probe.box_of(tree, other), other, height) > bound) waiting ^= 1u << height;
        }
    }

    // Moves to the next node to scan. Returns false if none is left.
    DEVICE bool advance(const Tree& tree, const Probe& probe, EntryOf<Real> worst) {
        const auto may_improve = [&](Real sum) {
            return any(sum < worst.sum || (sum == worst.sum && tree.least_rows[node] < worst.row)) != 0;
        };
        u32 height = BOTTOM;
        bool is_open = false;  // whether `node` is worth going into
        do {
            if (!is_open) {
                if (!waiting) return false;
                const u32 above = __ffs(waiting) - 1;
                waiting &= waiting - 1;
                node = node >> (above - height) ^ 1;
                height = above;
                is_open = may_improve(sum_to(probe, probe.box_of(tree, node), node, height));
            }
            if (is_open && height > BOTTOM) is_open = may_improve(descend(tree, probe, worst.sum, --height));
        } while (!is_open || height > BOTTOM);
        return true;
    }

    // Goes to the nearer child, whose height is given, and returns the sum to it. The other waits unless it is too far.
    DEVICE Real descend(const Tree& tree, const Probe& probe, Real bound, u32 height) {
        const auto boxes = probe.children_of(tree, node);
        node *= 2;
        const Real left = sum_to(probe, boxes.left, node, height), right = sum_to(probe, boxes.right, node + 1, height);
        bool goes_right = right == left ? tree.least_rows[node + 1] < tree.least_rows[node] : right < left;
        if constexpr (TOGETHER) {
            const u32 voters = any(lesser(left, right) <= bound);
            goes_right = 2 * __popc(any(goes_right) & voters) > __popc(voters);
        }
        node += goes_right;
        waiting |= u32(any((goes_right ? left : right) <= bound) != 0) << height;
        return goes_right ? right : left;
    }
};
