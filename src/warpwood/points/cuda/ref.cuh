// A k-d tree's ref. The caller's two arrays are the list of the best entries, with sums until the search ends.

template <class Coordinate>
struct PointsRefData {
    KDTreeOf<Coordinate> tree;
    f64 largest;
};

template <class Real, u32 AXIS_COUNT>
class PointsRef : Stamped<PointsRefData<Real>, 'P', TYPE_STAMP<Real>, AXIS_COUNT> {
    using Probe = ProbeOf<Real, Real, AXIS_COUNT, false>;
    using Entry = EntryOf<Real>;

    // Returns the worst entry of the list after this one has gone in. A row of -1 stands for NO_ROW.
    DEVICE static Entry insert(Entry entry, i64* rows, Real* sums, u32 size) {
        u32 slot = size - 1;
        for (; slot > 0 && entry.beats({u32(rows[slot - 1]), sums[slot - 1]}); --slot) {
            rows[slot] = rows[slot - 1];
            sums[slot] = sums[slot - 1];
        }
        rows[slot] = entry.row;
        sums[slot] = entry.sum;
        return {u32(rows[size - 1]), sums[size - 1]};
    }

   public:
    // Fills the first `k` of `rows` and `distances`, and returns how many points it found.
    DEVICE i64 nearest(const Real* point, i64* rows, Real* distances, i64 k) const {
        const KDTreeOf<Real>& tree = this->open().tree;
        for (i64 slot = 0; slot < k; ++slot) rows[slot] = -1, distances[slot] = infinity_of<Real>();
        u32 size = lesser<i64>(greater<i64>(k, 0), tree.count);
        for (u32 axis = 0; axis < AXIS_COUNT; ++axis) size = fabs(point[axis]) <= this->open().largest ? size : 0;
        if (!size) return 0;

        const Probe probe(tree, point, {0, u32(tree.count)});
        Walk<Probe, 0, false> walk(tree.home_of(point, probe.range), probe.top());
        Entry worst = {NO_ROW, reinterpret<Real>(INFINITE_BITS_OF<Real> - 1)};
        do {
            const u32 begin = walk.first_position(tree);
            Real sums[LEAF];
            probe.leaf_sums(tree, begin, sums);
            for (u32 flags = flags_up_to(sums, worst.sum) & probe.flags_in_range(begin); flags; flags &= flags - 1) {
                const u32 position = begin + __ffs(flags) - 1;
                const Entry entry = {tree.rows[position], probe.sum_to(tree, position)};
                if (!entry.beats(worst)) continue;
                const Entry last = insert(entry, rows, distances, size);
                if (last.row != NO_ROW) worst = last;
            }
        } while (walk.advance(tree, probe, worst));
        for (u32 slot = 0; slot < size; ++slot) distances[slot] = square_root(distances[slot]);
        return size;
    }

    template <u32 ROW_COUNT>
    DEVICE i64 nearest(const Real* point, i64 (&rows)[ROW_COUNT], Real (&distances)[ROW_COUNT]) const {
        return nearest(point, rows, distances, ROW_COUNT);
    }
};
