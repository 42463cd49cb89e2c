// Between the caller's priorities and records. No other kernel of the queues knows a dtype.

#include "../common/order.cuh"
#include "record.cuh"

KERNEL pack(const Key* priorities, const i64* items, i64 count, i64 first_arrival, Record* records) {
    for (i64 index = grid_thread(); index < count; index += grid_threads()) {
        const i64 arrival = first_arrival + index;
        records[index] = {encode(reinterpret<Bits>(priorities[index])), arrival, items ? items[index] : arrival};
    }
}

KERNEL unpack(const Record* records, i64 count, Key* priorities, i64* items) {
    for (i64 index = grid_thread(); index < count; index += grid_threads()) {
        priorities[index] = reinterpret<Key>(decode(records[index].code));
        items[index] = records[index].item;
    }
}
