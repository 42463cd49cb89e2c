// The steps of the queues' rarer calls, on flat arrays of records.

#include "record_sort.cuh"

// `header` is a blank one, for its barrier.
KERNEL sort(Header* header, const Record* records, i64 size, Record* sorted, Record* spare) {
    Grid grid(header);
    sort_into(grid, [=](i64 index) { return records[index]; }, size, sorted, spare);
}

KERNEL keeps(const Record* records, i64 size, u64 last_code, i64 arrivals, const i64* items, i64 count, bool* flags) {
    for (i64 index = grid_thread(); index < size; index += grid_threads()) {
        const Record record = records[index];
        const i64 place = lower_bound<i64>(items, 0, count, record.item);
        const bool is_listed = place < count && items[place] == record.item;
        flags[index] = record.code <= last_code && record.arrival < arrivals && !is_listed;
    }
}

// A `Shard` of heap.cuh is four words, of which the third is its size.
KERNEL sizes(const Header* header, const void* shards, i64 count, i64* answers) {
    for (i64 index = grid_thread(); index < count; index += grid_threads()) {
        const i64 size = shards ? static_cast<const u32*>(shards)[4 * index + 2] : header->size;
        answers[index] = header->is_stopped ? -1 : size;
    }
}
