// The sort order of keys, as arrays/order.py defines it. Keys are loaded as their Bits and compared as their Codes.

using Code = Word<sizeof(Bits) == 8>;  // a whole register, for narrow keys too

constexpr Code GREATEST_CODE = Bits(~Bits(0));
constexpr Code OFFSET = CODE_OFFSET;
constexpr bool FLOAT_KEYS = INFINITY_BITS != 0;

DEVICE Code encode(Bits bits) {
    if constexpr (!FLOAT_KEYS) return Bits(bits + OFFSET);
    if constexpr (SAME_TYPE<Key, f32>) {  // the same, in fewer instructions
        const u32 sign = i32(bits) >> 31;
        const f32 key = reinterpret<f32>(u32(bits));
        return key != key ? GREATEST_CODE : (bits ^ (sign | OFFSET)) - sign;
    }
    const Code magnitude = bits & (OFFSET - 1);
    return magnitude > INFINITY_BITS ? GREATEST_CODE : bits & OFFSET ? OFFSET - magnitude : OFFSET + magnitude;
}

// Returns a key with this code. Codes below that of -inf return -inf.
DEVICE Bits decode(Code code) {
    if (!FLOAT_KEYS || code >= OFFSET) return Bits(code - OFFSET);
    return Bits(OFFSET | lesser<Code>(OFFSET - code, INFINITY_BITS));
}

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
