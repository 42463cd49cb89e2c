// IP addresses, one per thread: strict parsing by the rules of Python's ipaddress, and the search of flattened ranges.

#include "devices/cuda/common/warp.cuh"

struct alignas(16) Address {
    u64 high, low;

    DEVICE void shift_in(u32 bits, u64 value) { high = high << bits | low >> (64 - bits), low = low << bits | value; }
};

// Parses up to three digits, and moves `index` past them.
DEVICE u32 read_decimal(const u8* text, i64& index, i64 stop) {
    u32 value = 0;
    for (stop = lesser(stop, index + 3); index < stop && u32(text[index] - '0') <= 9; ++index)
        value = 10 * value + text[index] - '0';
    return value;
}

// Returns the address, or -1.
DEVICE i64 parse4(const u8* text, i64 index, i64 stop) {
    i64 address = 0;
    for (u32 octet = 0; octet < 4; ++octet, ++index) {
        const i64 first = index;
        const u32 value = read_decimal(text, index, stop);
        const bool ends_well = octet == 3 ? index == stop : index < stop && text[index] == '.';
        if (index == first || value > 255 || !ends_well || (text[first] == '0' && index > first + 1)) return -1;
        address = address << 8 | value;
    }
    return address;
}

// Parses IPv6. Groups shift in from the right. At "::" those so far move to the top, and the rest start anew.
DEVICE bool parse6(const u8* text, i64 index, i64 stop, Address& address) {
    Address top = {0, 0};
    u32 groups = 0;
    bool gap = false;
    while (index < stop) {
        if (text[index] == ':' && index + 1 < stop && text[index + 1] == ':' && !gap && groups < 8) {
            for (u32 group = groups; group < 8; ++group) address.shift_in(16, 0);
            top = address, address = {0, 0}, gap = true, index += 2;
            if (index == stop) break;
        } else if (text[index] == ':' && groups > 0) {
            ++index;
        }
        i64 value = 0, after = index;
        for (; after < lesser(stop, index + 4); ++after) {
            const u32 digit = text[after] - '0', letter = (text[after] | 32) - 'a';
            if (digit > 9 && letter > 5) break;
            value = 16 * value + (digit <= 9 ? digit : letter + 10);
        }
        const bool dotted = after < stop && text[after] == '.';
        if (dotted) value = parse4(text, index, stop), after = stop;
        groups += 1 + dotted;
        if (after == index || value < 0 || groups > 8 || (after < stop && text[after] != ':')) return false;
        address.shift_in(dotted ? 32 : 16, value), index = after;
    }
    address = {top.high | address.high, top.low | address.low};
    return gap ? groups < 8 : groups == 8;
}

KERNEL parse(const u8* text, const Offset* offsets, const bool* nulls, i64 count, bool networks, u64* halves,
             i8* families, u8* lengths) {
    for (i64 row = grid_thread(); row < count; row += grid_threads()) {
        const i64 first = offsets[row], end = offsets[row + 1];
        i64 last = first;
        bool colon = false;
        for (; last < end && text[last] != '/'; ++last) colon |= text[last] == ':';
        Address address = {0, colon ? 0 : u64(parse4(text, first, last))};
        bool is_valid = colon ? parse6(text, first, last, address) : i64(address.low) >= 0;
        const i32 width = colon ? 128 : 32;
        i32 length = width;
        if (last < end) {
            i64 index = last + 1;
            length = read_decimal(text, index, end);
            const i32 free = width - length;
            is_valid = is_valid && networks && index > last + 1 && index == end && free >= 0;
            is_valid = is_valid && (free == 0 || address.low << greater(64 - free, 0) == 0);
            is_valid = is_valid && (free <= 64 || address.high << (128 - free) == 0);
        }
        reinterpret_cast<Address*>(halves)[row] = address, lengths[row] = length;
        families[row] = nulls && nulls[row] ? 0 : !is_valid ? -1 : colon ? 6 : 4;
    }
}

DEVICE i64 as_answer(u32 row) { return row == NO_ROW ? -1 : i64(row); }

// layout.py describes the fields.
struct AddressRanges {
    const u32 *index, *starts4, *rows4;
    const u64* starts6;
    const u32* rows6;
    u32 bits, count6;

    DEVICE i64 row4(u32 address) const {
        const u32 top = address >> (32 - bits);
        return as_answer(rows4[list_holding(starts4, index[top], index[top + 1], address)]);
    }

    // The IPv6 form of an IPv4 address, ::ffff:a.b.c.d, is tried as IPv4 first.
    DEVICE i64 row6(Address address) const {
        const i64 as_ipv4 = address.high == 0 && address.low >> 32 == 0xffff ? row4(u32(address.low)) : -1;
        if (as_ipv4 >= 0) return as_ipv4;
        const u32 low = partition_point<u32>(0, count6 - 1, [&](u32 range) {
            const Address next = reinterpret_cast<const Address*>(starts6)[range + 1];
            return next.high < address.high || (next.high == address.high && next.low <= address.low);
        });
        return as_answer(rows6[low]);
    }
};

KERNEL find4(AddressRanges ranges, const u32* addresses, const u8* fits, i64 count, i64* found) {
    for (i64 query = grid_thread(); query < count; query += grid_threads()) {
        __stcs(found + query, fits && fits[query] ? -1 : ranges.row4(__ldcs(addresses + query)));
    }
}

KERNEL find6(AddressRanges ranges, const u8* bytes, i64 count, i64* found) {
    for (i64 query = grid_thread(); query < count; query += grid_threads()) {
        Address address = {0, 0};
        for (u32 byte = 0; byte < 16; ++byte) address.shift_in(8, bytes[16 * query + byte]);
        found[query] = ranges.row6(address);
    }
}

KERNEL find(AddressRanges ranges, const u64* halves, const i8* families, i64 count, i64* found) {
    for (i64 query = grid_thread(); query < count; query += grid_threads()) {
        const Address address = reinterpret_cast<const Address*>(halves)[query];
        found[query] = families[query] == 4   ? ranges.row4(address.low)
                       : families[query] == 6 ? ranges.row6(address)
                                              : -1;
    }
}
