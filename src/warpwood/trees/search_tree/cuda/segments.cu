// Maps positions in a segment to its live entries, with one thread per query.

#include "segment.cuh"

constexpr u64 SIGN_BIT = 1ull << 63;

// A step of 0 broadcasts one position to all queries.
KERNEL count_live(Tombstones removed, const i64* starts, i64 start_step, const i64* stops, i64 stop_step,
                  const i64* earlier, i64 count, i64* counts) {
    for (i64 query = grid_thread(); query < count; query += grid_threads()) {
        const i64 low = starts ? starts[query * start_step] : 0, high = greater(stops[query * stop_step], low);
        const i64 live = high - removed.count_before(high) - (low - removed.count_before(low));
        counts[query] = live + (earlier ? earlier[query] : 0);
    }
}

KERNEL locate(Tombstones removed, const i64* ranks, i64 count, i64* positions) {
    for (i64 query = grid_thread(); query < count; query += grid_threads()) {
        positions[query] = removed.position_of(ranks[query]);
    }
}

// Returns the key index of the last live entry before the position, or of the first from it on; -1 if the group has
// none.
DEVICE i64 entry_beside(const Segment& segment, i64 position, i64 group, bool before) {
    position -= before;
    if (position >= 0 && segment.removed.holds(position)) {
        const i64 rank = position - segment.removed.count_before(position) - before;
        position = rank < 0 ? -1 : segment.removed.position_of(rank);
    }
    if (position < 0 || position >= segment.keys.count) return -1;
    if (!segment.pairs.levels) return position;
    const i64 pair = segment.pairs.levels[position] ^ SIGN_BIT;
    return pair >> 32 == group ? i64(u32(pair)) : -1;
}

struct Queries {
    const Key* values;
    const u8* fits;
    const i64* groups;
};

KERNEL find_in_group(Segment segment, const i64* positions, Queries queries, const i64* earlier, i64 count, i64* rows) {
    for (i64 query = grid_thread(); query < count; query += grid_threads()) {
        i64 row = earlier ? earlier[query] : -1;
        if (row < 0 && !(queries.fits && queries.fits[query])) {
            const i64 index = entry_beside(segment, positions[query], queries.groups[query], false);
            const Code code = encode(reinterpret<Bits>(queries.values[query]));
            if (index >= 0 && segment.keys.levels[index] == code) row = segment.keys.rows[index];
        }
        rows[query] = row;
    }
}

KERNEL neighbours(Segment segment, const i64* positions, const i64* groups, i64 count, bool before, bool is_first,
                  Key* best_keys, i64* best_rows) {
    for (i64 query = grid_thread(); query < count; query += grid_threads()) {
        const i64 index = entry_beside(segment, positions[query], groups ? groups[query] : 0, before);
        bool found = index >= 0;
        if (found && !is_first && best_rows[query] >= 0) {
            found = (segment.keys.levels[index] >= encode(reinterpret<Bits>(best_keys[query]))) == before;
        }
        if (!found && !is_first) continue;
        if (best_keys) best_keys[query] = reinterpret<Key>(decode(found ? segment.keys.levels[index] : OFFSET));
        best_rows[query] = found ? i64(segment.keys.rows[index]) : -1;
    }
}
