// Strings or sequences, as core/strings/sequences.py has them.

#include "devices/cuda/common/warp.cuh"

struct Span {
    i64 at, end;
};

struct Keys {
    const Symbol* symbols;
    const Offset* offsets;
    const bool* nulls;
    i64 width, count;

    DEVICE i64 start_of(i64 row) const { return offsets ? i64(offsets[row]) : row * width; }
    DEVICE Span span_of(i64 row) const { return {start_of(row), start_of(row + 1)}; }
    DEVICE bool is_null(i64 row) const { return nulls && nulls[row]; }
};

DEVICE bool continues_character(u32 byte) { return (byte & 0xc0) == 0x80; }
