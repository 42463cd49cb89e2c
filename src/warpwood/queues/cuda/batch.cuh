// The entries that a push brings, and those that a pop returns.

#include "devices/cuda/common/order.cuh"
#include "header.cuh"
#include "record.cuh"

// The `Arrivals` of layout.py; or else `records`, which have arrived before.
struct Batch {
    const Key* priorities;
    const u8* fits;
    Numbers items;
    const Record* records;
    i64 size;
    u64 most_item;

    // `first` is the arrival number of the batch's first entry.
    DEVICE Record entry(i64 index, i64 first) const {
        if (records) return records[index];
        const i64 item = items.values ? items.integer(index) : first + index;
        return {encode(reinterpret<Bits>(priorities[index])), first + index, item};
    }

    DEVICE u64 fault_of(i64 index, const Record& record) const {
        if (fits && fits[index]) return fault_word(INEXACT_FAULT, index);
        return u64(record.item) > most_item ? fault_word(ITEM_FAULT, index) : 0;
    }

    DEVICE u64 culprit(u64 fault, i64 first) const {
        if (kind_of(fault) == FULL_FAULT) return 0;
        const Record record = entry(place_of(fault), first);
        return kind_of(fault) == ITEM_FAULT ? record.item : record.code;
    }
};

struct Answer {
    Key* priorities;
    i64* items;
    i64 size;

    DEVICE void set(i64 index, u64 code, i64 item) const {
        priorities[index] = reinterpret<Key>(decode(code));
        items[index] = item;
    }
    DEVICE void pad(i64 index) const { set(index, PADDING_CODE, -1); }
};
