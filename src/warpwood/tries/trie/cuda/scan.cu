// Scanning: a thread walks down the automaton from each byte of the texts at which a key might start.
//
// A key's *gram* is its first bytes, as many as the shortest key has, up to GRAM. A Bloom filter of the grams rules out
// most walks, and a hash table from each gram to its node saves the rest their first and slowest steps. Few walks find
// anything, so the one full pass only notes which do, a bit for each byte. Those are listed, and walked again: once to
// count their matches, or find the longest, and once to write them.

#include "edges.cuh"
#include "keys.cuh"

// Returns whether a word character starts at `at`. Bytes that are not UTF-8 are not word characters.
DEVICE bool is_word_at(const u8* bytes, i64 at, i64 end, const u32* word_bits) {
    if (at >= end) return false;
    u32 point = bytes[at];
    const u32 size = point < 0x80 ? 1 : point < 0xc2 ? 0 : point < 0xe0 ? 2 : point < 0xf0 ? 3 : 4;
    if (size == 0 || at + size > end) return false;
    point &= 0xff >> (size + (size > 1));
    for (u32 step = 1; step < size; ++step) {
        if (!continues_character(bytes[at + step])) return false;
        point = point << 6 | (bytes[at + step] & 0x3f);
    }
    return point < 0x110000 && word_bits[point / 32] >> point % 32 & 1;
}

// It starts as zeros. A gram has two bits, in one word.
struct Filter {
    u32 unused_bytes;  // of GRAM
    u32 words[1 << (FILTER_BITS - 5)];

    DEVICE u32 width() const { return GRAM - unused_bytes; }
    static DEVICE u32 word_of(u64 hash) { return hash >> (64 - FILTER_BITS + 5); }
    static DEVICE u32 bits_of(u64 hash) {
        return 1u << (hash >> (64 - FILTER_BITS) & 31) | 1u << (hash >> (64 - FILTER_BITS - 5) & 31);
    }
    DEVICE bool may_hold(u64 hash) const { return !(bits_of(hash) & ~__ldg(words + word_of(hash))); }
};

// The first byte is the lowest of `window`. The factor is odd, so no two grams have the same hash.
DEVICE u64 hash_of_gram(u64 window, u32 width) { return (window & ~u64(0) >> (64 - 8 * width)) * 0x9e3779b97f4a7c15; }

DEVICE u64 hash_of_gram(const u8* bytes, u32 width) {
    u64 window = 0;
#pragma unroll
    for (u32 byte = 0; byte < GRAM; ++byte) window |= byte < width ? u64(bytes[byte]) << 8 * byte : 0;
    return hash_of_gram(window, width);
}

// Where a gram leads. In a vacant slot, `edge` is 0.
struct alignas(16) Shortcut {
    u64 hash;
    u32 edge, rank;
};

// Both pointers are null if the text is too short to pay for building them.
struct Grams {
    Filter* filter;
    Shortcut* shortcuts;
    u32 slots;

    DEVICE Shortcut look_up(u64 hash) const {
        for (u32 slot = first_slot(hash, slots);; slot = next_slot(slot, slots)) {
            const Shortcut held = reinterpret<Shortcut>(__ldg(reinterpret_cast<const uint4*>(shortcuts + slot)));
            if (held.edge == 0 || held.hash == hash) return held;
        }
    }

    // No other thread may add the same gram.
    DEVICE void add(Shortcut shortcut) const {
        atomicOr(filter->words + Filter::word_of(shortcut.hash), Filter::bits_of(shortcut.hash));
        u32 slot = first_slot(shortcut.hash, slots);
        while (atomicCAS(&shortcuts[slot].edge, 0u, shortcut.edge) != 0) slot = next_slot(slot, slots);
        shortcuts[slot].hash = shortcut.hash, shortcuts[slot].rank = shortcut.rank;
    }
};

struct Scan {
    Automaton automaton;
    Keys texts;
    Grams grams;
    const u32* word_bits;
    const u32* inner;

    DEVICE bool is_inner(i64 at) const { return inner && inner[at / 32] >> at % 32 & 1; }
    DEVICE i64 text_holding(i64 at) const { return list_holding(texts.offsets, 0, texts.count - 1, at); }

    DEVICE bool follows_word(i64 begin, i64 start) const {
        i64 before = start - 1;
        while (before > begin && before > start - 4 && continues_character(texts.symbols[before])) --before;
        return start > begin && is_word_at(texts.symbols, before, start, word_bits);
    }

    // Calls `at_match` with the first rank and the end of each key that starts at `start`, shortest first, for as long
    // as it returns true.
    template <class AtMatch>
    DEVICE void from(i64 text, i64 start, AtMatch at_match) const {
        const Span whole = texts.span_of(text);
        if (texts.is_null(text) || is_inner(start) || (word_bits && follows_word(whole.at, start))) return;
        Shortcut first = {0, automaton.root, 0};
        i64 at = start;
        if (grams.filter) {
            at += grams.filter->width();
            if (at > whole.end) return;
            first = grams.look_up(hash_of_gram(texts.symbols + start, at - start));
            if (first.edge == 0) return;
        }
        Node node = automaton.node_at(first.edge);
        for (u32 rank = first.rank;; rank += node.skip) {
            const bool is_match =
                node.is_key && !is_inner(at) && !(word_bits && is_word_at(texts.symbols, at, whole.end, word_bits));
            if (is_match && !at_match(rank, at)) return;
            if (at == whole.end || !automaton.advance(node, texts.symbols[at++])) return;
        }
    }
};

KERNEL find_shortest(const i64* offsets, i64 count, Filter* filter) {
    for (i64 key = grid_thread(); key < count; key += grid_threads()) {
        const u32 unused = GRAM - (offsets[key + 1] - offsets[key]);
        if (unused > __ldcg(&filter->unused_bytes)) atomicMax(&filter->unused_bytes, unused);
    }
}

// The keys come by rank, so those that share a gram are neighbours. The first of them adds it.
KERNEL add_grams(Automaton automaton, const u8* bytes, const i64* offsets, i64 count, Grams grams) {
    const u32 width = grams.filter->width();
    for (i64 rank = grid_thread(); rank < count; rank += grid_threads()) {
        const u64 hash = hash_of_gram(bytes + offsets[rank], width);
        if (rank > 0 && hash == hash_of_gram(bytes + offsets[rank - 1], width)) continue;
        Node node = automaton.node_at(automaton.root);
        for (u32 byte = 0; byte < width; ++byte) automaton.advance(node, bytes[offsets[rank] + byte]);
        grams.add({hash, node.edge, u32(rank)});
    }
}

// Writes, for each run of 32 bytes, which of them start a match, and how many do. A block takes TILE bytes, and queues
// the starts that pass the filter, if there is one, so that its warps walk with all their lanes.
KERNEL mark_starts(Scan scan, i64 size, u32* marks, u8* mark_counts) {
    __shared__ i64 bounds[2];
    __shared__ u32 staged[TILE / 4 + 2], tile_marks[TILE / WARP], queued;
    __shared__ u16 queue[TILE];
    const Filter* filter = scan.grams.filter;
    const i64 first = i64(blockIdx.x) * TILE;
    const u32 count = lesser<i64>(TILE, size - first), width = filter ? filter->width() : 0;
    if (threadIdx.x < 2) bounds[threadIdx.x] = scan.text_holding(first + threadIdx.x * (count - 1));
    if (threadIdx.x == 0) queued = 0;
    for (u32 run = threadIdx.x; run < TILE / WARP; run += THREADS) tile_marks[run] = 0;
#pragma unroll 8
    for (u32 at = threadIdx.x; at < count + 8; at += THREADS) {
        reinterpret_cast<u8*>(staged)[at] = first + at < size ? scan.texts.symbols[first + at] : 0;
    }
    __syncthreads();

    for (u32 at = threadIdx.x; at < count; at += THREADS) {
        const u32* words = staged + at / 4;
        const u32 skip = at % 4 * 8;
        const u64 window = (u64(words[1]) << 32 | words[0]) >> skip | u64(words[2]) << 32 << (32 - skip);
        if (!filter || filter->may_hold(hash_of_gram(window, width))) queue[atomicAdd(&queued, 1)] = at;
    }
    __syncthreads();

    for (u32 entry = threadIdx.x; entry < queued; entry += THREADS) {
        const u32 at = queue[entry];
        const i64 text = list_holding(scan.texts.offsets, bounds[0], bounds[1], first + at);
        scan.from(text, first + at, [&](u32, i64) {
            atomicOr(tile_marks + at / WARP, 1u << at % WARP);
            return false;
        });
    }
    __syncthreads();
    for (u32 run = threadIdx.x; run * WARP < count; run += THREADS) {
        marks[first / WARP + run] = tile_marks[run];
        mark_counts[first / WARP + run] = __popc(tile_marks[run]);
    }
}

KERNEL list_starts(const u32* marks, const i64* mark_offsets, i64 runs, i64* starts) {
    for (i64 run = grid_thread(); run < runs; run += grid_threads()) {
        i64 at = mark_offsets[run];
        for (u32 left = marks[run]; left; left &= left - 1) starts[at++] = run * WARP + lowest_lane(left);
    }
}

// With `jumps`, a start counts only its longest match, and jumps to the first start after that match.
KERNEL measure(Scan scan, const i64* starts, i64 count, i64* counts, i64* jumps) {
    for (i64 index = grid_thread(); index < count; index += grid_threads()) {
        const i64 start = starts[index];
        i64 matches = 0, end = start;
        scan.from(scan.text_holding(start), start, [&](u32, i64 stop) {
            ++matches, end = stop;
            return true;
        });
        counts[index] = jumps ? index == 0 : matches;
        if (jumps) jumps[index] = list_holding(starts, index, lesser(index + end - start, count) - 1, end - 1) + 1;
    }
}

// The leftmost-longest matches are those that the first reaches by jumps. Each round doubles the jumps, and with them
// the number reached. A start that is seen chosen early only adds others that would be chosen anyway.
KERNEL double_jumps(const i64* jumps, i64 count, i64* chosen, i64* doubled) {
    for (i64 index = grid_thread(); index < count; index += grid_threads()) {
        const i64 next = jumps[index];
        if (next < count && chosen[index]) chosen[next] = 1;
        doubled[index] = next < count ? jumps[next] : count;
    }
}

struct MatchesView {
    i64 *text, *start, *end, *rank;
};

KERNEL write_matches(Scan scan, const i64* starts, i64 count, const i64* match_offsets, MatchesView found) {
    for (i64 index = grid_thread(); index < count; index += grid_threads()) {
        i64 at = match_offsets[index];
        const i64 last = match_offsets[index + 1] - 1;
        if (at > last) continue;
        const i64 start = starts[index], text = scan.text_holding(start);
        scan.from(text, start, [&](u32 rank, i64 stop) {
            found.text[at] = text, found.start[at] = start;
            found.end[at] = stop, found.rank[at] = rank;
            at = lesser(at + 1, last);  // a longer match replaces a shorter, if only one is wanted
            return true;
        });
    }
}

// Writes where each of `count` texts' matches start, and where the last end.
KERNEL find_lists(const i64* texts, i64 match_count, i64 count, i64* offsets) {
    for (i64 text = grid_thread(); text <= count; text += grid_threads())
        offsets[text] = lower_bound(texts, i64(0), match_count, text);
}
