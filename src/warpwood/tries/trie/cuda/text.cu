// Folds UTF-8, and counts its characters.
//
// The bytes of all the strings are cut into chunks, one per thread, and a character belongs to the chunk of its first
// byte. Running sums over the chunks then map any position to its folded position or its number of characters, and
// back.

#include "keys.cuh"

struct Character {
    u64 folded;  // the first byte lowest
    u32 length;  // of that
    i64 next;    // where the next character starts
};

// Bytes, with the table that folds them.
struct TextView {
    const u8* bytes;
    const u8* pages;
    const u64* entries;
    i64 size;

    DEVICE i64 first_character(i64 at) const {
        while (at < size && continues_character(bytes[at])) ++at;
        return at;
    }

    DEVICE Character fold_at(i64 at) const {
        const u32 lead = bytes[at];
        u32 length = 1, word = lead, tail = 0;
        for (; length < 4 && at + length < size && continues_character(bytes[at + length]); ++length) {
            word |= u32(bytes[at + length]) << 8 * length;
            tail = tail << 6 | (bytes[at + length] & 0x3f);
        }
        const u32 point = length == 1 ? lead : (lead & 0x7f >> length) << 6 * (length - 1) | tail;
        const bool is_valid =
            length == 1 + (lead >= 0x80) + (lead >= 0xe0) + (lead >= 0xf0) && (length == 1 || point >= 0x80);
        const u64 entry =
            is_valid && point < FOLDED_POINTS ? entries[pages[point / FOLD_PAGE] * FOLD_PAGE + point % FOLD_PAGE] : 0;
        const i64 next = length == 4 ? first_character(at + length) : at + length;
        return entry ? Character{entry, u32(entry >> 56) - 1, next} : Character{word, length, next};
    }

    // Returns the folded length of the characters that start in a range.
    DEVICE u32 folded_length(i64 start, i64 stop) const {
        u32 total = 0;
        for (i64 at = first_character(start); at < stop;) {
            const Character character = fold_at(at);
            total += character.length;
            at = character.next;
        }
        return total;
    }

    // Returns how many characters start in a range that lies within one chunk.
    DEVICE u32 count_characters(i64 start, i64 stop) const {
        u32 count = stop - start;
        for (; start + 8 <= stop && u64(bytes + start) % 8 == 0; start += 8) {
            const u64 word = *reinterpret_cast<const u64*>(bytes + start);
            count -= (word >> 7 & ~word >> 6 & 0x0101010101010101) * 0x0101010101010101 >> 56;
        }
        for (; start < stop; ++start) count -= continues_character(bytes[start]);
        return count;
    }

    DEVICE i64 chunk_count() const { return size / CHUNK + 1; }
    DEVICE i64 chunk_end(i64 chunk) const { return lesser((chunk + 1) * CHUNK, size); }
};

KERNEL measure_chunks(TextView text, u8* lengths) {
    for (i64 chunk = grid_thread(); chunk < text.chunk_count(); chunk += grid_threads()) {
        lengths[chunk] = text.folded_length(chunk * CHUNK, text.chunk_end(chunk));
    }
}

// `inner`, if it is wanted, starts as zeros. No key starts or ends within a character, so those bytes are not marked.
KERNEL fold_chunks(TextView text, const i64* chunk_starts, u8* folded, u32* inner) {
    for (i64 chunk = grid_thread(); chunk < text.chunk_count(); chunk += grid_threads()) {
        i64 target = chunk_starts[chunk];
        for (i64 at = text.first_character(chunk * CHUNK); at < text.chunk_end(chunk);) {
            const Character character = text.fold_at(at);
            for (u32 step = 0; step < character.length; ++step, ++target) {
                const u8 byte = character.folded >> 8 * step;
                folded[target] = byte;
                if (inner && step && !continues_character(byte)) atomicOr(inner + target / 32, 1u << target % 32);
            }
            at = character.next;
        }
    }
}

KERNEL fold_offsets(TextView text, const i64* chunk_starts, Keys strings, i64* offsets) {
    for (i64 row = grid_thread(); row <= strings.count; row += grid_threads()) {
        const i64 at = strings.start_of(row), chunk = at / CHUNK;
        offsets[row] = chunk_starts[chunk] + text.folded_length(chunk * CHUNK, at);
    }
}

// Positions, each with the string that it lies in. Without owners, there is one for each string.
struct Positions {
    i64* positions;
    const i64* owners;
    i64 count;

    DEVICE i64 owner(i64 index) const { return owners ? owners[index] : index; }
};

KERNEL unfold(TextView text, const i64* chunk_starts, Keys strings, Positions given) {
    for (i64 index = grid_thread(); index < given.count; index += grid_threads()) {
        const i64 goal = given.positions[index], chunk = list_holding(chunk_starts, 0, text.chunk_count() - 1, goal);
        i64 at = text.first_character(chunk * CHUNK);
        for (i64 reached = chunk_starts[chunk]; at < text.size;) {
            const Character character = text.fold_at(at);
            reached += character.length;
            if (reached > goal) break;
            at = character.next;
        }
        given.positions[index] = lesser(at, strings.start_of(given.owner(index) + 1));
    }
}

KERNEL count_characters(TextView text, u8* counts) {
    for (i64 chunk = grid_thread(); chunk < text.chunk_count(); chunk += grid_threads()) {
        counts[chunk] = text.count_characters(chunk * CHUNK, text.chunk_end(chunk));
    }
}

// Without `chunk_starts`, the running sums of the characters, offsets count symbols, and the text is not read.
KERNEL to_string_offsets(TextView text, const i64* chunk_starts, Keys strings, Positions given) {
    const auto characters_before = [&](i64 at) {
        return chunk_starts[at / CHUNK] + text.count_characters(at / CHUNK * CHUNK, at);
    };
    for (i64 index = grid_thread(); index < given.count; index += grid_threads()) {
        const Span string = strings.span_of(given.owner(index));
        const i64 at = given.positions[index];
        if (!chunk_starts) {
            given.positions[index] = at - string.at;
            continue;
        }
        const bool is_within_character = string.at < at && at < string.end && continues_character(text.bytes[at]);
        given.positions[index] = characters_before(at) - characters_before(string.at) - is_within_character;
    }
}
