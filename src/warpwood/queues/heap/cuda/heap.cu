// Pushes and pops of one heap depend on each other, so a thread takes a whole shard.

#include "heap.cuh"

// Every lane of the warp calls it.
DEVICE void add_to_size(Header* header, i64 count) {
    count = warp_sum(count);
    if (lane_id() == 0 && count) atomicAdd(reinterpret_cast<u64*>(&header->size), u64(count));
}

// The entries of a batch for one shard. They are neighbours in the batch, or in `order` if there is one.
struct Part {
    i64 shard, first, count;
};

// With `into`, `order` sorts it, and a part starts wherever the shard changes.
DEVICE Part part_at(i64 task, i64 width, Numbers into, const i64* order, i64 size) {
    if (!order) return {task, task * width, width};
    const i64 shard = into.integer(order[task]);
    if (task > 0 && into.integer(order[task - 1]) == shard) return {shard, task, 0};
    i64 end = task + 1;
    while (end < size && into.integer(order[end]) == shard) ++end;
    return {shard, task, end - task};
}

// All is checked before anything changes. A thread then takes its shards last to first: it still has the last one open,
// and the next are still cached.
KERNEL push(Heaps heaps, Batch batch, i64 width, const bool* where, Numbers into, const i64* order, i64* trail) {
    Header* const header = heaps.header;
    Grid grid(header);
    const i64 arrivals = heaps.next_arrival(), tasks = order ? batch.size : heaps.count;
    const bool is_stopped = header->is_stopped;
    u64 own_fault = 0;
    i64 task = grid.thread();
    Part part = {};
    BinaryHeap heap = {};
    for (; task < tasks; task += grid_threads()) {
        part = part_at(task, width, into, order, batch.size);
        if (!part.count) continue;
        if (u64(part.shard) >= u64(heaps.count)) {
            own_fault = greater(own_fault, fault_word(SHARD_FAULT, order[part.first]));
        } else if (!where || where[part.shard]) {
            heap = heaps.open(part.shard);
            const bool is_full = heap.size + part.count > heaps.room(part.shard);
            for (i64 next = part.first; next < part.first + part.count; ++next) {
                const i64 index = order ? order[next] : next;
                own_fault = greater(own_fault, batch.fault_of(index, batch.entry(index, arrivals)));
            }
            if (is_full) own_fault = greater(own_fault, fault_word(FULL_FAULT, part.shard));
        }
    }
    if (is_stopped) return;
    report(header, own_fault);
    grid.sync();
    if (const u64 fault = load_fresh(&header->fault)) {
        const bool is_shard = kind_of(fault) == SHARD_FAULT;
        if (grid.is_leader())
            stop(header, heaps.bell, is_shard ? into.integer(place_of(fault)) : batch.culprit(fault, arrivals));
        return;
    }
    if (grid.is_leader()) header->arrivals = arrivals + batch.size;
    i64 pushed = 0;
    for (bool is_open = true; (task -= grid_threads()) >= 0; is_open = false) {
        if (!is_open) part = part_at(task, width, into, order, batch.size);
        if (!part.count || (where && !where[part.shard])) continue;
        if (!is_open) heap = heaps.open(part.shard);
        for (i64 next = part.first; next < part.first + part.count; ++next) {
            const i64 index = order ? order[next] : next;
            const u32 node = heap.push(batch.entry(index, arrivals));
            if (trail) trail[index] = heap.nodes - heaps.nodes + node;
        }
        heaps.close(part.shard, heap);
        pushed += part.count;
    }
    add_to_size(header, pushed);
}

// Each shard has `width` places in the answer and the trail; or else, with no answer, those that `offsets` give it.
KERNEL pop(Heaps heaps, i64 width, const i64* offsets, const bool* where, Answer answer, i64* trail) {
    const bool is_stopped = heaps.header->is_stopped;
    i64 popped = 0;
    for (i64 shard = Grid::thread(); shard < heaps.count; shard += grid_threads()) {
        BinaryHeap heap = heaps.open(shard);
        const i64 first = offsets ? offsets[shard] : shard * width, end = offsets ? offsets[shard + 1] : first + width;
        const i64 count = is_stopped || (where && !where[shard]) ? 0 : lesser<i64>(heap.size, end - first);
        for (i64 index = first; index < first + count; ++index) {
            const Record record = heap.at(0);
            const u32 node = heap.pop();
            if (answer.size) answer.set(index, record.code, record.item);
            if (trail) trail[index] = heap.nodes - heaps.nodes + node;
        }
        for (i64 index = first + count; index < end && answer.size; ++index) answer.pad(index);
        if (count) heaps.close(shard, heap);
        popped += count;
    }
    add_to_size(heaps.header, -popped);
}

KERNEL export_records(Heaps heaps, const i64* offsets, i64 size, Record* records) {
    for (i64 index = grid_thread(); index < size; index += grid_threads()) {
        const i64 shard = list_holding(offsets, 0, heaps.count - 1, index);
        records[index] = heaps.open(shard).at(index - offsets[shard]);
    }
}

KERNEL list_priorities(Heaps heaps, i64 width, Key* rows) {
    for (i64 index = grid_thread(); index < heaps.count * width; index += grid_threads()) {
        const BinaryHeap heap = heaps.open(index / width);
        const i64 node = index % width;
        rows[index] = reinterpret<Key>(decode(node < heap.size ? heap.nodes[node].code : PADDING_CODE));
    }
}

// Best first: the next smallest is always a child of one already taken. Those children, the frontier, wait in a small
// heap of their own, which holds at most n before the n-th is taken.
KERNEL peek(Heaps heaps, const i64* offsets, Node* nodes, Payload* payloads, Record* peeked) {
    for (i64 shard = Grid::thread(); shard < heaps.count; shard += grid_threads()) {
        const BinaryHeap heap = heaps.open(shard);
        const i64 start = heap.nodes - heaps.nodes;
        BinaryHeap frontier = {nodes + offsets[shard], payloads + offsets[shard], 0, 0};
        i64 first = 0, last = 0;  // the nodes that join it next
        for (i64 index = offsets[shard]; index < offsets[shard + 1]; ++index) {
            for (i64 node = first; node <= lesser<i64>(last, heap.size - 1); ++node) {
                const Record record = heap.at(node);
                frontier.push({record.code, record.arrival, start + node});
            }
            peeked[index] = frontier.at(0);
            frontier.pop();
            first = 2 * (peeked[index].item - start) + 1;
            last = first + 1;
        }
    }
}

KERNEL look_up(Heaps heaps, Record* peeked, i64 size) {
    for (i64 index = grid_thread(); index < size; index += grid_threads()) {
        const i64 node = peeked[index].item;
        const i64 shard =
            partition_point<i64>(0, heaps.count - 1, [&](i64 own) { return heaps.start(own + 1) <= node; });
        peeked[index].item = heaps.open(shard).at(node - heaps.start(shard)).item;
    }
}
