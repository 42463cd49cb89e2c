// The header of a structure that lives on the card, its bell and its entries, as in layout.py.
// It is a part of refs.cuh too, so it includes nothing and takes no type from a program's settings.

struct Header {
    i64 size, arrivals;
    u64 fault;
    i64 is_stopped;
    u64 culprit;
    i64 found;
    u64 cursor, last_cursor;
    i64 pops;
    u64 ceiling;
    i64 pool, front, levels;
    u64 base;
    i64 longest_front;  // a push that would pass it moves the front to the pool
    u64 turn;           // which tally is next; that one is zero
    u64 tallies[3];     // these start a line of the cache
    u32 barrier;
};

struct Bell {
    u64 address, number, all_clear;

    DEVICE void ring(u64 word) const {
        if (address && word) *reinterpret_cast<volatile u64*>(address) = word;
    }
};

struct Record {
    u64 code;
    i64 arrival, item;

    DEVICE bool beats(const Record& other) const {
        return (code < other.code) | ((code == other.code) & (arrival < other.arrival));
    }
};
