// Writes texts with their matches replaced. layout.py says what the edits hold.

#include "keys.cuh"

struct Edits {
    const i64 *starts, *ends, *shifts, *sources;
    const u8* replacements;

    // Where an edit's replacement starts and ends in the answer.
    DEVICE i64 new_start(i64 edit) const { return starts[edit] + shifts[edit]; }
    DEVICE i64 new_end(i64 edit) const { return ends[edit] + shifts[edit + 1]; }
};

// A thread writes RUN bytes of the answer, so its work is the same however long the texts and the replacements are.
KERNEL apply_edits(Keys texts, Edits edits, i64 count, i64 size, u8* written, i64* offsets) {
    for (i64 first = grid_thread() * RUN; first < size; first += grid_threads() * RUN) {
        i64 edit = 0;
        for (i64 at = first; at < lesser<i64>(first + RUN, size); ++at) {
            if (edit < count && edits.new_end(edit) <= at) {  // mostly the next will do, but many may be empty
                ++edit;
                if (edit < count && edits.new_end(edit) <= at)
                    edit = partition_point(edit, count, [&](i64 other) { return edits.new_end(other) <= at; });
            }
            const i64 within = edit < count ? at - edits.new_start(edit) : -1;
            written[at] =
                within < 0 ? texts.symbols[at - edits.shifts[edit]] : edits.replacements[edits.sources[edit] + within];
        }
    }
    for (i64 text = grid_thread(); text <= texts.count; text += grid_threads()) {
        const i64 start = texts.start_of(text);
        offsets[text] = start + edits.shifts[lower_bound(edits.starts, i64(0), count, start)];
    }
}
