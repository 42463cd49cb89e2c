// A push or a pop of a priority queue is one launch, and needs nothing from the host.

#include "front_and_pool.cuh"

// As in layout.py.
struct Bound {
    u64 code;
    bool is_below_all;
    const Key* key;
    const u8* fit;
};

KERNEL push(FrontAndPool memory, Scratch scratch, Batch batch, const bool* where) {
    Header* const header = memory.header;
    Queue queue(memory, scratch);
    const i64 arrivals = header->arrivals;
    if (header->is_stopped) return;
    u64 greatest = 0;
    for (i64 first = queue.grid.thread() - lane_id(); first < batch.size; first += grid_threads()) {
        const i64 index = lesser(first + lane_id(), batch.size - 1);
        const Record record = batch.entry(index, arrivals);
        const bool is_taken = index == first + lane_id() && (!where || where[index]);
        if (is_taken) {
            report(header, batch.fault_of(index, record));
            greatest = greater(greatest, record.code);
        }
        queue.stage(record, is_taken);
    }
    raise_ceiling(header, greatest);
    const u64 staged = queue.grid.count();
    if (!queue.admit(batch, (staged >> 32) + u32(staged), arrivals, memory.bell)) return;
    if (queue.grid.is_leader()) memory.bell.ring(memory.bell.all_clear);
    queue.absorb(staged);
    if (queue.grid.is_leader()) queue.commit();
}

KERNEL pop(FrontAndPool memory, Scratch scratch, i64 k, i64 target, Bound bound, Answer answer, bool is_peek) {
    Queue queue(memory, scratch);
    if (memory.header->is_stopped) return pad_all(answer);
    u64 last_code = bound.code;
    if (bound.is_below_all) k = 0;
    if (const u8 fit = bound.fit ? *bound.fit : 0; bound.key && fit != BEYOND) {
        last_code = encode(reinterpret<Bits>(*bound.key));
        if (fit == ROUNDED_UP && last_code-- == 0) k = 0;
    }
    queue.longest_front = 3 * target;
    if (!queue.front || queue.last.code <= last_code) queue.refill(k, target);
    queue.take(k, [=](u64 code) { return code <= last_code; }, answer, is_peek);
}

KERNEL export_records(FrontAndPool memory, i64 popped, Record* records) { export_queue(memory, popped, records); }

KERNEL adopt(FrontAndPool memory, const Record* records, i64 size) {
    for (i64 index = grid_thread(); index < size; index += grid_threads()) memory.records[index] = records[index];
    if (grid_thread() == 0) memory.header->size = memory.header->pool = size;
}
