// Top-k where k is too large for shared memory: a team sorts the entries that topk.cu listed for a row, or without
// lists the whole row, and writes the first k. They come in the order of their indices, which the sort keeps for ties.
// The sort puts the least code first, so codes are flipped once more on the way in and out.

#include "devices/cuda/common/radix.cuh"
#include "topk.cuh"

// A row has `capacity` slots in the lists, and twice as many in `spare`.
KERNEL_FITTING(BLOCKS)
sort_best(Rows rows, GlobalLists lists, u32 capacity, Teams teams, Columns spare, Key* values, i64* indices) {
    const Team team = teams.own();
    const i64 row = teams.row();
    const Job job = rows.job(row);
    const Code flip = flip_for(rows.largest);
    const Key* items = rows.items + job.first;
    const Entry* entries = lists.entries;

    rows.pad(job, team.thread(), team.threads(), values, indices);

    const auto source = [=](u32 slot) {
        if (!entries) return Tagged{encode(reinterpret<Bits>(items[slot])) ^ flip ^ GREATEST_CODE, slot};
        const Entry entry = entries[row * capacity + slot];
        return Tagged{entry.code ^ GREATEST_CODE, entry.index};
    };
    const auto sink = [=](u32 rank, Tagged item) {
        if (rank >= job.k) return;
        values[job.answer + rank] = key_of({item.code ^ GREATEST_CODE, item.tag}, flip, items);
        indices[job.answer + rank] = item.tag;
    };
    teams.sort(entries ? lists.counts[row] : job.length, source, sink, spare, capacity);
}
