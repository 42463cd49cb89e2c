// The names that every program starts with. NVRTC has no <cstdint>, and CUDA's own headers would multiply the time
// of a compile. program.py pastes the program's settings, THREADS among them, right after this file.

using i8 = signed char;
using u8 = unsigned char;
using i16 = short;
using u16 = unsigned short;
using i32 = int;
using u32 = unsigned;
using i64 = long long;
using u64 = unsigned long long;
using f32 = float;
using f64 = double;

#define DEVICE __device__ __forceinline__

template <class A, class B>
constexpr bool SAME_TYPE = false;
template <class A>
constexpr bool SAME_TYPE<A, A> = true;

template <bool WIDE>
struct WordOfWidth {
    using type = u32;
};
template <>
struct WordOfWidth<true> {
    using type = u64;
};
template <bool WIDE>
using Word = typename WordOfWidth<WIDE>::type;

template <class T>
DEVICE T lesser(T a, T b) {
    return b < a ? b : a;
}

template <class T>
DEVICE T greater(T a, T b) {
    return a < b ? b : a;
}

template <class To, class From>
DEVICE To reinterpret(From value) {
    static_assert(sizeof(To) == sizeof(From), "");
    To result;
    memcpy(&result, &value, sizeof(To));
    return result;
}

DEVICE u32 bit_length(u32 value) { return 32 - __clz(value); }
DEVICE u32 bit_length(u64 value) { return 64 - __clzll(value); }

// The hash of devices/protocols.py.
DEVICE u64 mix(u64 value) {
    value *= 0x9e3779b97f4a7c15;
    return (value ^ value >> 32) * 0xd6e8feb86659fd93;
}

// Linear probing from that hash, in a table of at most 2^32 slots.
template <class Size>
DEVICE Size first_slot(u64 hash, Size slots) {
    return (hash >> 32) * slots >> 32;
}

template <class Size>
DEVICE Size next_slot(Size slot, Size slots) {
    return slot + 1 < slots ? slot + 1 : 0;
}

// Binary search: the first index from `low` up to `high` for which `is_before` is false, or else `high`.
template <class Index, class Test>
DEVICE Index partition_point(Index low, Index high, Test is_before) {
    while (low < high) {
        const Index middle = low + (high - low) / 2;
        is_before(middle) ? low = middle + 1 : high = middle;
    }
    return low;
}

template <class Index, class T, class Target>
DEVICE Index lower_bound(const T* values, Index low, Index high, Target target) {
    return partition_point(low, high, [=](Index index) { return values[index] < target; });
}

// The list, from `low` to `high`, in which `index` lies: the last whose offset is not above it.
template <class Offset>
DEVICE i64 list_holding(const Offset* offsets, i64 low, i64 high, i64 index) {
    return partition_point(low, high, [=](i64 list) { return i64(offsets[list + 1]) <= index; });
}
