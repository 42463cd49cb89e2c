// A sum tree's ref, in which one thread reads all the children of a node.

class SumTreeRef : Stamped<Sums, 'S'> {
   public:
    DEVICE f64 total() const { return open().header->is_stopped ? reinterpret<f64>(0x7ff8ull << 48) : open().sums[0]; }

    DEVICE i64 sample(f64 uniform) const {
        static_assert(FAN == 32, "a node is two fours of fours");
        const Sums& tree = open();
        if (!(0 <= uniform && uniform <= 1 && total() > 0)) return -1;
        f64 mass = mass_for(uniform, total());
        i64 node = 0, below = 0;
        for (u32 level = tree.depth; level > 0; --level) {
            below += FAN * tree.nodes_in(level + 1);
            const Four* fours = reinterpret_cast<const Four*>(tree.sums + below + node * FAN);
            const Four left = {fours[0].sum(), fours[1].sum(), fours[2].sum(), fours[3].sum()};
            const Four right = {fours[4].sum(), fours[5].sum(), fours[6].sum(), fours[7].sum()};
            const bool is_right = goes_right(mass, left.sum(), right.sum());
            const u32 four = 4 * is_right + (is_right ? right : left).choose(mass);
            node = node * FAN + 4 * four + fours[four].choose(mass);
        }
        return node;
    }
};
