// Reads and changes the rows and weights of a trie's entries. An update writes new arrays in one pass, in which each
// value moves by the number of changed positions up to its own.

#include "devices/cuda/common/warp.cuh"

KERNEL find_ranks(const u32* stored, const i64* rows, i64 count, i64 missing, i64* ranks) {
    for (i64 item = grid_thread(); item < count; item += grid_threads())
        ranks[item] = rows[item] < 0 ? -1 : stored[rows[item]] == NO_ROW ? missing : i64(stored[rows[item]]);
}

KERNEL flag_known(const i64* ranks, const bool* nulls, i64 count, bool* flags) {
    for (i64 row = grid_thread(); row < count; row += grid_threads())
        flags[row] = ranks[row] >= 0 || (nulls && nulls[row]);
}

// Adds to a total, and returns whether that overflowed or made it NaN.
DEVICE bool add_fails(i64& total, i64 weight) {
    const i64 before = total;
    total = u64(total) + u64(weight);
    return weight > 0 ? total < before : total > before;
}

DEVICE bool add_fails(f64& total, f64 weight) {
    total += weight;
    return total != total;
}

// The thread at the head of each run of equal ranks takes the whole run, in order. `fault` starts as all ones.
KERNEL total_runs(const i64* ranks, const i64* order, const Weight* weights, const Weight* before, i64 count,
                  i64* distinct, Weight* totals, u64* fault) {
    for (i64 head = grid_thread(); head < count; head += grid_threads()) {
        const i64 rank = ranks[order[head]];
        const bool is_head = rank >= 0 && (head == 0 || ranks[order[head - 1]] != rank);
        Weight total = before ? before[order[head]] : 0;
        for (i64 place = head; is_head && place < count && ranks[order[place]] == rank; ++place) {
            if (!before) {
                total = weights[order[place]];
            } else if (add_fails(total, weights[order[place]])) {
                atomicMin(fault, u64(order[place]));
            }
        }
        distinct[head] = is_head ? rank : -1;
        totals[head] = total;
    }
}

struct Splice {
    const i64* positions;  // in order
    i64 count;
    i32 sign;  // 1 to insert before them, -1 to delete them

    // Returns where the entry at `rank` goes, or -1 if it is deleted.
    DEVICE i64 moved(i64 rank) const {
        const i64 passed = lower_bound(positions, i64(0), count, rank + 1);
        return sign < 0 && passed > 0 && positions[passed - 1] == rank ? -1 : rank + sign * passed;
    }
};

struct Entries {
    u32* rows;
    u64* codes;
    u32* ranks;
    i64 count, row_count;
};

// layout.py describes the fields.
struct NewEntries {
    const i64* positions;
    const u32* rows;
    const u32* ranks;
    const u64* codes;
    const i64* known;
};

// Without `added.ranks`, it only deletes. `found` gets the row of each new row's entry.
KERNEL splice_entries(Splice splice, Entries old, NewEntries added, Entries spliced, i64* found) {
    for (i64 rank = grid_thread(); rank < old.count; rank += grid_threads()) {
        const i64 target = splice.moved(rank);
        if (target >= 0) spliced.rows[target] = old.rows[rank];
        if (target >= 0 && old.codes) spliced.codes[target] = old.codes[rank];
    }
    for (i64 row = grid_thread(); row < old.row_count; row += grid_threads())  // -1 becomes NO_ROW
        spliced.ranks[row] = old.ranks[row] == NO_ROW ? NO_ROW : u32(splice.moved(old.ranks[row]));
    if (!added.ranks) return;

    for (i64 own = grid_thread(); own < splice.count; own += grid_threads()) {
        spliced.rows[added.positions[own] + own] = old.row_count + added.rows[own];
        if (added.codes) spliced.codes[added.positions[own] + own] = added.codes[own];
    }
    for (i64 row = grid_thread(); row < spliced.row_count - old.row_count; row += grid_threads()) {
        const u32 own = added.ranks[row];
        const i64 known = added.known ? added.known[row] : -1;
        const i64 rank = own != NO_ROW ? added.positions[own] + own : known >= 0 ? splice.moved(known) : -1;
        spliced.ranks[old.row_count + row] = rank;
        found[row] = own != NO_ROW ? old.row_count + added.rows[own] : known >= 0 ? i64(old.rows[known]) : -1;
    }
}
