// What all the refs of refs.cuh share: the stamp by which a kernel tells that it got what it declared, and keys by
// type.

template <class T>
constexpr bool IS_FLOAT = SAME_TYPE<T, f32> || SAME_TYPE<T, f64>;

// As in ref.py.
template <class T>
constexpr u32 TYPE_STAMP = (IS_FLOAT<T>    ? 'f'
                            : T(-1) < T(0) ? 'i'
                                           : 'u')
                               << 8 |
                           sizeof(T);

// All refs have one size, so a launch never reads past the value of a wrong one.
template <class Data, char STRUCTURE, u32 TYPE = 0, u32 AXIS_COUNT = 0>
class Stamped {
    u32 version, stamp;
    union {
        Data data;
        u64 words[REF_WORDS - 1];
    };
    static_assert(sizeof(Data) <= sizeof(words), "");

   protected:
    DEVICE const Data& open() const {
        if (version != REFS_VERSION || stamp != (u32(STRUCTURE) << 24 | AXIS_COUNT << 16 | TYPE)) {
            printf(version == REFS_VERSION
                       ? "warpwood: this kernel declares another type than its ref has\n"
                       : "warpwood: this kernel got no GPU ref, or was compiled for another version\n");
            __trap();
        }
        return data;
    }
};

template <u32 BYTES>
struct UnsignedOfSize {
    using type = Word<BYTES == 8>;
};
template <>
struct UnsignedOfSize<1> {
    using type = u8;
};
template <>
struct UnsignedOfSize<2> {
    using type = u16;
};

// The order of one type of key. Its offset comes with the ref, since that of a time is not that of an int64.
template <class Key>
struct KeyOrder {
    using Bits = typename UnsignedOfSize<sizeof(Key)>::type;
    static constexpr u64 INFINITE = !IS_FLOAT<Key> ? 0 : sizeof(Key) == 8 ? 0x7ff0000000000000 : 0x7f800000;

    DEVICE static CodeOf<Bits> encode(Key key, u64 offset) {
        return code_for<INFINITE>(reinterpret<Bits>(key), offset);
    }
    DEVICE static Key decode(u64 code, u64 offset) { return reinterpret<Key>(bits_for<INFINITE, Bits>(code, offset)); }
};
