// The hash table of labels, a thread to each label. It hashes as cpu/table.py does, so that a table moves by copying.
//
// A thread claims a vacant slot by compare-and-swap. Slots never become vacant or change their label, so equal labels
// all stop at the same one, where an atomic minimum leaves the lowest position.

#include "devices/cuda/common/warp.cuh"

constexpr u64 LONG = 8;  // set in the digest of a string that is too long to be its own

DEVICE u64 fold(u64 first, u64 second) { return first * second ^ __umul64hi(first, second); }

// Integers have only words, and strings have none.
struct LabelsView {
    const u64* words;
    const u8* symbols;
    const i64* offsets;

    DEVICE u64 bytes_at(i64 place, u32 count = 8) const {
        u64 word = 0;
        for (u32 byte = 0; byte < count; ++byte) word |= u64(symbols[place + byte]) << 8 * byte;
        return word;
    }

    DEVICE u64 word_of(i64 label, u64 seed) const {
        if (!offsets) return words[label];
        const i64 start = offsets[label], end = offsets[label + 1];
        const u64 length = end - start;
        if (length < 8) return bytes_at(start, length) << 8 | length;
        u64 digest = (length ^ seed) * FIRST_MIX;
        for (i64 place = start; place + 16 < end; place += 16) {
            digest = fold(bytes_at(place) ^ seed, bytes_at(place + 8) ^ digest);
        }
        return fold(bytes_at(greater(start, end - 16)) ^ seed, bytes_at(end - 8) ^ digest) | LONG;
    }

    DEVICE u64 hash(i64 label, u64 seed) const { return mix(word_of(label, seed) ^ seed); }

    // Of strings: negative, zero or positive, as this label sorts before, with or after the other.
    DEVICE i64 compare(i64 label, const LabelsView& others, i64 other) const {
        const i64 start = offsets[label], length = offsets[label + 1] - start;
        const i64 other_start = others.offsets[other], other_length = others.offsets[other + 1] - other_start;
        for (i64 byte = 0; byte < lesser(length, other_length); ++byte) {
            const i32 difference = i32(symbols[start + byte]) - others.symbols[other_start + byte];
            if (difference) return difference;
        }
        return length - other_length;
    }

    DEVICE bool equals(i64 label, const LabelsView& others, i64 other) const {
        return offsets ? compare(label, others, other) == 0 : words[label] == others.words[other];
    }
};

struct HashTableView {
    u64* slots;
    u64 size, seed;
};

DEVICE bool has_tag(u64 entry, u64 hash) { return u32(entry >> 32) == u32(hash); }

// Whether the label found a slot within `most_probes`.
DEVICE bool claim(HashTableView table, LabelsView labels, i64 label, i64 most_probes) {
    const u64 hash = labels.hash(label, table.seed), entry = hash << 32 | label;
    u64 slot = first_slot(hash, table.size);
    for (i64 probe = 0; probe < most_probes; ++probe, slot = next_slot(slot, table.size)) {
        u64 held = __ldcg(table.slots + slot);
        if (held == VACANT) held = atomicCAS(table.slots + slot, VACANT, entry);
        if (held == VACANT) return true;
        if (has_tag(held, hash) && labels.equals(label, labels, u32(held))) {
            if (entry < held) atomicMin(table.slots + slot, entry);
            return true;
        }
    }
    return false;
}

KERNEL insert(HashTableView table, LabelsView labels, i64 count, i64 most_probes, u32* too_full) {
    for (i64 label = grid_thread(); label < count; label += grid_threads()) {
        if (too_full && __ldcg(too_full)) return;
        if (!claim(table, labels, label, most_probes)) atomicMax(too_full, 1u);
    }
}

KERNEL look_up(HashTableView table, LabelsView stored, LabelsView queries, i64 count, i64 first, const i64* known,
               i64* numbers) {
    for (i64 query = grid_thread(); query < count; query += grid_threads()) {
        const u64 hash = queries.hash(query, table.seed);
        u64 slot = first_slot(hash, table.size), held = table.slots[slot];
        while (held != VACANT && !(has_tag(held, hash) && queries.equals(query, stored, u32(held)))) {
            slot = next_slot(slot, table.size);
            held = table.slots[slot];
        }
        numbers[query] = held != VACANT ? first + u32(held) : known ? known[query] : -1;
    }
}

KERNEL flag_firsts(HashTableView table, bool* flags) {
    for (u64 slot = grid_thread(); slot < table.size; slot += grid_threads()) {
        if (table.slots[slot] != VACANT) flags[u32(table.slots[slot])] = true;
    }
}

// One level of a merge sort. A string moves up by the number that come before it in the run beside its own.
KERNEL merge_runs(LabelsView strings, const i64* order, i64 count, i64 run_length, i64* merged) {
    for (i64 place = grid_thread(); place < count; place += grid_threads()) {
        const i64 run = place / run_length, other_start = lesser((run ^ 1) * run_length, count);
        const auto is_before = [&](i64 other) { return strings.compare(order[other], strings, order[place]) < 0; };
        const i64 low = partition_point(other_start, lesser(other_start + run_length, count), is_before);
        merged[(run & ~1ll) * run_length + place % run_length + low - other_start] = order[place];
    }
}
