// Top-k of short rows, by a tournament among the LANES lanes that take a row.
//
// Each lane owns a strip of the row, every LANES-th vector, and knows its *head*: the best entry not yet taken. k
// times, the lanes take the best of their heads, and then together look through that one strip for the best entry that
// it beats, which is the strip's next head. Padding has the worst key and an index outside the row, so it loses to
// every item.

#include "topk.cuh"

constexpr u32 STRIP = VECTORS * VECTOR;             // items
constexpr u32 LOOKS = (STRIP + LANES - 1) / LANES;  // items of a strip that each lane looks at

// A lane's strip, as flipped codes in shared memory. The odd size makes strips start in different banks.
using Strip = Vector[VECTORS | 1];

DEVICE u32 member_id() { return threadIdx.x % LANES; }

// The index in the row of an item of a member's strip.
DEVICE u32 index_of(const Row& row, u32 member, u32 item) {
    return row.first_index(item / VECTOR * LANES + member) + item % VECTOR;
}

DEVICE Entry best_of_lanes(Entry entry) {
    const Code code = warp_max(entry.code, LANES);
    return {code, ~warp_max(entry.code == code ? ~entry.index : 0, LANES)};
}

// Fills this lane's strip, and returns its first head.
DEVICE Entry load_strip(const Row& row, Code flip, Strip& strip) {
    const u32 member = member_id();
    Vector loaded[VECTORS];
    if (row.holds(0, VECTORS * LANES)) {
#pragma unroll
        for (u32 load = 0; load < VECTORS; ++load) loaded[load] = row.load_whole(member, load * LANES);
    } else {
#pragma unroll
        for (u32 load = 0; load < VECTORS; ++load) loaded[load] = row.load(load * LANES + member, flip);
    }
    // Going backward, an equal code wins. Only the first vector can start with padding, which must not.
    Code head_code = 0;
    u32 head_item = STRIP - 1;
#pragma unroll
    for (u32 load = VECTORS; load-- > 0;) {
#pragma unroll
        for (u32 item = VECTOR; item-- > 0;) {
            loaded[load].items[item] = encode(loaded[load].items[item]) ^ flip;
            const Code code = loaded[load].items[item];
            const bool is_padding = load == 0 && member == 0 && item < row.skew;
            if (code >= head_code && !is_padding) {
                head_code = code;
                head_item = load * VECTOR + item;
            }
        }
        strip[load] = loaded[load];
    }
    return {head_code, index_of(row, member, head_item)};
}

// The best entry of the owner's strip that `taken` beats. All the row's lanes call it.
DEVICE Entry next_head(const Row& row, const Strip& strip, u32 owner, Entry taken) {
    Entry next = worst_entry();
#pragma unroll
    for (u32 look = 0; look < LOOKS; ++look) {
        const u32 item = member_id() * LOOKS % STRIP + look;
        const Entry entry = {strip[item / VECTOR].items[item % VECTOR], index_of(row, owner, item)};
        if (taken.beats(entry) && entry.beats(next)) next = entry;
    }
    return best_of_lanes(next);
}

KERNEL short_rows(Rows rows, i64 row_count, Key* values, i64* indices) {
    __shared__ Strip strips[THREADS];
    const i64 row_index = grid_thread() / LANES;
    if ((grid_thread() - lane_id()) / LANES >= row_count) return;  // only whole warps may leave
    const Job job = rows.job(lesser(row_index, row_count - 1));
    const u32 k = rows.k;
    const Row row(rows.items + job.first, job.length);
    const u32 member = member_id();
    const Code flip = flip_for(rows.largest);
    Entry head = load_strip(row, flip, strips[threadIdx.x]);
    if (row_index < row_count) rows.pad(job, member, LANES, values, indices);
    __syncwarp();

    // Each lane keeps one of LANES consecutive winners, so that they are written together.
    for (u32 first = 0; first < k; first += LANES) {
        Entry kept = head;
        for (u32 rank = 0; rank < lesser(k - first, LANES); ++rank) {
            const Entry winner = best_of_lanes(head);
            if (member == rank) kept = winner;
            if (first + rank + 1 == k) break;
            const u32 owner = (winner.index + row.skew) / VECTOR % LANES;
            const Entry next = next_head(row, strips[threadIdx.x - member + owner], owner, winner);
            if (member == owner) head = next;
        }
        if (row_index < row_count && first + member < job.k) {
            values[job.answer + first + member] = key_of(kept, flip, rows.items + job.first);
            indices[job.answer + first + member] = kept.index;
        }
    }
}
