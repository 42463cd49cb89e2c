// Binary min-heaps of records, one for each shard.
// Pushes and pops of one heap depend on each other, so a thread takes a whole shard.

#include "heap.cuh"

// Puts the record into the hole, or above it, and says where.
DEVICE i64 sift_up(Record* heap, i64 hole, Record record) {
    for (; hole > 0 && record.beats(heap[(hole - 1) / 2]); hole = (hole - 1) / 2) heap[hole] = heap[(hole - 1) / 2];
    heap[hole] = record;
    return hole;
}

// Moves the root to the slot that this frees, and says where the record from that slot went.
DEVICE i64 pop_root(Record* heap, i64 size) {
    const Record root = heap[0];
    const i64 node = sift_down(heap, size - 1, 0ll, heap[size - 1]);
    heap[size - 1] = root;
    return node;
}

DEVICE void swap(Record& first, Record& second) {
    const Record record = first;
    first = second;
    second = record;
}

// A thread to each slot of the copy, which finds its shard by binary search.
KERNEL relocate(const Record* heaps, ShardTable shards, u64 filler, i64 slots, Record* moved) {
    for (i64 slot = grid_thread(); slot < slots; slot += grid_threads()) {
        const auto is_past = [&](i64 shard) { return shards[shard + 1].other_start <= slot; };
        const i64 low = partition_point<i64>(0, shards.size - 1, is_past);
        const Shard shard = shards[low];
        const i64 node = slot - shard.other_start;
        moved[slot] = node < shard.size ? heaps[shard.start + node] : Record{filler, -1, -1};
    }
}

// In these three, `other_start` is where a shard's part of the trail starts. See Sifts in layout.py.
KERNEL push(Record* heaps, ShardTable shards, i64* trail, const Record* batch, i64 width, const i64* order) {
    for (i64 index = grid_thread(); index < shards.size; index += grid_threads()) {
        const Shard shard = shards[index];
        for (i64 done = 0; done < shard.count; ++done) {
            const Record record = batch[order ? order[shard.other_start + done] : index * width + done];
            trail[shard.other_start + done] = sift_up(heaps + shard.start, shard.size + done, record);
        }
    }
}

KERNEL pop(Record* heaps, ShardTable shards, i64* trail, i64 width, u64 filler, Record* popped) {
    for (i64 index = grid_thread(); index < shards.size; index += grid_threads()) {
        const Shard shard = shards[index];
        Record* heap = heaps + shard.start;
        for (i64 done = 0; done < greater(shard.count, width); ++done) {
            if (done < width) popped[index * width + done] = done < shard.count ? heap[0] : Record{filler, -1, -1};
            if (done < shard.count) trail[shard.other_start + done] = pop_root(heap, shard.size - done);
        }
    }
}

// A sift turned the records of a path round by one place. Swaps turn them back.
KERNEL undo(Record* heaps, ShardTable shards, i64* trail, bool are_pushes) {
    for (i64 index = grid_thread(); index < shards.size; index += grid_threads()) {
        const Shard shard = shards[index];
        Record* heap = heaps + shard.start;
        for (i64 done = shard.count - 1; done >= 0; --done) {
            i64 node = trail[shard.other_start + done];
            if (node < 0) continue;
            trail[shard.other_start + done] = -1;
            if (are_pushes) {
                const i64 slot = shard.size + done;
                for (i64 below = slot; below != node; below = (below - 1) / 2) swap(heap[slot], heap[(below - 1) / 2]);
            } else {
                for (; node > 0; node = (node - 1) / 2) swap(heap[node], heap[(node - 1) / 2]);
                swap(heap[0], heap[shard.size - done - 1]);
            }
        }
    }
}

// Best first: the next smallest is always a child of one already taken. Those children, the frontier, wait in a small
// heap of their own, which after n records holds at most n + 1.
KERNEL peek(const Record* heaps, ShardTable shards, Record* frontiers, Record* peeked) {
    for (i64 index = grid_thread(); index < shards.size; index += grid_threads()) {
        const Shard shard = shards[index];
        Record* frontier = frontiers + shard.other_start;
        i64 frontier_size = 0;
        i64 first = 0, last = 0;  // the nodes that join it next
        for (i64 done = 0; done < shard.count; ++done) {
            for (i64 node = first; node <= lesser(last, shard.size - 1); ++node) {
                const Record record = heaps[shard.start + node];
                sift_up(frontier, frontier_size++, {record.code, record.arrival, shard.start + node});
            }
            const Record next = frontier[0];
            peeked[shard.other_start + done] = next;
            pop_root(frontier, frontier_size--);
            first = 2 * (next.item - shard.start) + 1;
            last = first + 1;
        }
    }
}

KERNEL gather(const Record* heaps, const Record* peeked, i64 count, Record* records) {
    for (i64 index = grid_thread(); index < count; index += grid_threads()) records[index] = heaps[peeked[index].item];
}
