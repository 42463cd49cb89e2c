// The codes of arrays/order.py, for keys of any type. INFINITE is the bits of a float's infinity, and 0 for an integer.
// It is a part of refs.cuh too, so it includes nothing and takes no type from a program's settings.

template <class Bits>
using CodeOf = Word<sizeof(Bits) == 8>;  // a whole register, for narrow keys too

template <u64 INFINITE, class Bits>
DEVICE CodeOf<Bits> code_for(Bits bits, CodeOf<Bits> offset) {
    constexpr CodeOf<Bits> greatest = Bits(~Bits(0));
    if constexpr (!INFINITE) return Bits(bits + offset);
    if constexpr (INFINITE == 0x7f800000) {  // the same for float32, in fewer instructions
        const u32 sign = i32(bits) >> 31;
        const f32 key = reinterpret<f32>(u32(bits));
        return key != key ? greatest : (bits ^ (sign | offset)) - sign;
    }
    const CodeOf<Bits> magnitude = bits & (offset - 1);
    return magnitude > INFINITE ? greatest : bits & offset ? offset - magnitude : offset + magnitude;
}

// Returns a key with this code. Codes below that of -inf return -inf.
template <u64 INFINITE, class Bits>
DEVICE Bits bits_for(CodeOf<Bits> code, CodeOf<Bits> offset) {
    if (!INFINITE || code >= offset) return Bits(code - offset);
    return Bits(offset | lesser<CodeOf<Bits>>(offset - code, INFINITE));
}
