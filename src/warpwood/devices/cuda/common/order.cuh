// The sort order of keys, as arrays/order.py defines it. Keys are loaded as their Bits and compared as their Codes.

#include "codes.cuh"

using Code = CodeOf<Bits>;

constexpr Code GREATEST_CODE = Bits(~Bits(0));
constexpr Code OFFSET = CODE_OFFSET;
constexpr bool FLOAT_KEYS = INFINITY_BITS != 0;

DEVICE Code encode(Bits bits) { return code_for<INFINITY_BITS>(bits, OFFSET); }
DEVICE Bits decode(Code code) { return bits_for<INFINITY_BITS, Bits>(code, OFFSET); }

// A code with a number that breaks ties, such as its position. The least is the best.
struct alignas(2 * sizeof(Code)) Numbered {
    u32 number;
    Code code;

    DEVICE bool beats(const Numbered& other) const {
        if constexpr (sizeof(Code) == 4) return (u64(code) << 32 | number) < (u64(other.code) << 32 | other.number);
        return (code < other.code) | ((code == other.code) & (number < other.number));
    }
};

// 16 bytes of keys or codes, which one instruction loads.
constexpr u32 VECTOR = 16 / sizeof(Bits);
struct alignas(16) Vector {
    Bits items[VECTOR];
};
