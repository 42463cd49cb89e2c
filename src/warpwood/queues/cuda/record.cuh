// An entry of a queue, as in layout.py.

#include "devices/cuda/common/warp.cuh"

struct Record {
    u64 code;
    i64 arrival, item;

    DEVICE bool beats(const Record& other) const {
        return (code < other.code) | ((code == other.code) & (arrival < other.arrival));
    }
};

// It beats no record.
DEVICE Record last_record() { return {~0ull, 0x7fffffffffffffff, -1}; }
