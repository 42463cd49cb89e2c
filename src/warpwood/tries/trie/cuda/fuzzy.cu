// The keys within a few edits of each query. fuzzy.py, in the folder above, explains the method.
//
// The states of a query are a byte for each number of edits. Bit b of a byte stands for having read depth + b -
// MOST_EDITS characters of the query. Each turn of the main loop tries one edge, so the lanes of a warp stay together.
// Queries differ greatly in their work, so each is cut into tasks by the root's edges, and a thread that has finished
// one takes the next from a counter.

#include "edges.cuh"
#include "keys.cuh"

constexpr u32 EACH_ROW = 0x01010101, BAND = 0x7f, MOST_FRAMES = 32;

struct Tolerance {
    i64 edits, early_edits;
    bool transpositions, of_prefixes, is_text, backward;
};

// Four rows of `room`: the query, the distance, the first rank and the count. With no `total`, hits are dropped.
struct Hits {
    i64* columns;
    u64* total;
    i64 room;

    DEVICE void report(i64 query, u32 distance, u32 rank, u32 count) const {
        if (!total) return;
        const i64 at = atomicAdd(total, u64(1));
        if (at >= room) return;
        columns[at] = query, columns[room + at] = distance;
        columns[2 * room + at] = rank, columns[3 * room + at] = count;
    }
};

// A node whose edges are being tried: from `next` to `end`, and then the `deferred` one.
struct Frame {
    u64 window;  // the first byte of each of the query's characters along the band
    u32 next, end, deferred;
    u32 low, high;    // its ranks
    u32 rows, swaps;  // the states, and those halfway through a transposition
    u32 allowed;      // the rows that still matter
    u32 partial;      // the first bytes of a character that is partly read
    i32 depth;        // in characters
};

DEVICE u32 character_size(const Symbol* symbols, Span rest, bool is_text) {
    u32 size = 1;
    while (is_text && size < 4 && rest.at + size < rest.end && continues_character(symbols[rest.at + size])) ++size;
    return size;
}

// Returns a bit for each byte of the window that is this one.
DEVICE u32 bytes_equal(u64 window, u32 byte) {
    constexpr u64 EACH_BYTE = 0x0101010101010101, LOW_BITS = EACH_BYTE * 0x7f;
    const u64 differences = window ^ byte * EACH_BYTE,
              zeros = ~(((differences & LOW_BITS) + LOW_BITS) | differences | LOW_BITS);
    return (zeros >> 7) * 0x0102040810204080 >> 56;
}

// Returns, in every row, the bits of the band whose position in the query is at most this.
DEVICE u32 diagonals_up_to(i64 position, i32 depth) {
    return (BAND >> lesser<i64>(greater<i64>(i64(MOST_EDITS) + depth - position, 0), 7)) * EACH_ROW;
}

struct Query {
    const u32* characters;  // each is its UTF-8, the first byte lowest
    i64 length, number;
    Tolerance tolerance;

    DEVICE u32 at(i64 position) const { return characters[tolerance.backward ? length - 1 - position : position]; }
    DEVICE u64 first_byte(i64 position) const { return position < length ? at(position) & 0xff : 0; }

    // Adds the states that skip characters of the query, and removes those that are not allowed.
    DEVICE u32 closure(u32 rows, i32 depth, u32 allowed) const {
        const i64 half = tolerance.backward ? (length - 1) >> 1 : length / 2;
        const u32 too_early = u64(diagonals_up_to(half, depth)) << 8 * (tolerance.early_edits + 1);
        rows &= ~too_early;
        rows = (rows | rows << 9) & ~too_early;
        return (rows | rows << 18) & diagonals_up_to(length, depth) & allowed & ~too_early;
    }

    // Returns a bit for each diagonal of the band where the query has this character.
    DEVICE u32 diagonals_of(u32 character, const Frame& frame) const {
        u32 equal = bytes_equal(frame.window, character & 0xff);
        if (sizeof(Label) == 2 && character < (tolerance.is_text ? 0x80 : 0x100)) return equal;
        for (u32 left = equal; left; left &= left - 1) {
            const i64 position = i64(frame.depth) + lowest_lane(left) - MOST_EDITS;
            if (position < 0 || position >= length || at(position) != character) equal ^= left & (0 - left);
        }
        return equal;
    }

    // Returns the edit distance from the whole query, or -1 if that is too far.
    DEVICE i32 distance(const Frame& frame) const {
        const u64 bit = length - frame.depth + MOST_EDITS;
        const u32 accepting = bit <= 2 * MOST_EDITS && !frame.partial ? frame.rows >> bit & EACH_ROW : 0;
        return accepting ? i32(lowest_lane(accepting) / 8) : -1;
    }

    // Takes the states of a frame past one more symbol. `edited` has those that any character would lead to.
    DEVICE void read(u32 symbol, u32 edited, Frame& frame) const {
        const u32 have = (bit_length(frame.partial) + 7) / 8, character = frame.partial | symbol << 8 * have,
                  lead = character & 0xff;
        frame.partial = tolerance.is_text && lead >= 0xc0 && have < 1 + (lead >= 0xe0) + (lead >= 0xf0) ? character : 0;
        if (frame.partial) return;
        const u32 equal = diagonals_of(character, frame);
        const u32 matched = (frame.rows & (equal & BAND) * EACH_ROW) | (frame.swaps & (equal << 1 & BAND) * EACH_ROW);
        frame.swaps = tolerance.transpositions ? frame.rows << 8 & (equal >> 1) * EACH_ROW & frame.allowed : 0;
        frame.rows = edited | closure(matched, frame.depth + 1, frame.allowed);
        frame.window = frame.window >> 8 | first_byte(i64(frame.depth) + 8 - MOST_EDITS) << 56;
        ++frame.depth;
    }

    // Reports a frame's node if it is a match, and returns whether anything under it can be one.
    DEVICE bool arrive(const Automaton& automaton, Node node, Frame& frame, const Hits& hits) const {
        frame.next = node.first, frame.end = node.end, frame.deferred = 0;
        const i32 edits = distance(frame);
        const u32 count = frame.high - frame.low;
        if (edits >= 0 && tolerance.of_prefixes) {
            hits.report(number, edits, frame.low, count);
            frame.allowed = (1u << 8 * edits) - 1;  // only a nearer prefix matters from here on
            frame.rows &= frame.allowed;
            frame.swaps &= frame.allowed;
        } else if (edits >= 0 && node.is_key) {
            hits.report(number, edits, frame.low, automaton.skip_or(node.first, node.end, count));
        }
        return node.degree() != 0 && (frame.rows | frame.swaps) != 0;
    }

    DEVICE Frame start(u32 entry_count) const {
        Frame frame = {};
        frame.high = entry_count;
        frame.allowed = (u64(1) << 8 * (tolerance.edits + 1)) - 1;
        frame.rows = closure(1u << MOST_EDITS, 0, frame.allowed);
        for (u32 position = 0; position < 8 - MOST_EDITS; ++position)
            frame.window |= first_byte(position) << 8 * (MOST_EDITS + position);
        return frame;
    }
};

// With no edit to spare, only the query's own characters lead anywhere. Their first bytes are kept in a word, by their
// low bits, so an edge that stays may still prove useless.
DEVICE void pass_useless_edges(const Automaton& automaton, Frame& frame) {
    constexpr u32 AT_ONCE = sizeof(uint4) / sizeof(Label);
    struct Labels {
        Label of[AT_ONCE];
    };
    u32 useful = frame.rows | frame.swaps >> 1 | (frame.rows & frame.allowed >> 8) << 1, wanted = 0;
    useful |= useful >> 8 | useful >> 16 | useful >> 24;
#pragma unroll
    for (u32 at = 0; at < 8; ++at) wanted |= (useful >> at & 1) << (frame.window >> 8 * at) % 32;
    for (u32 found = 0; !found && frame.next < frame.end;) {
        const uint4* vectors = reinterpret_cast<const uint4*>(automaton.labels);
        const Labels labels = reinterpret<Labels>(__ldg(vectors + frame.next / AT_ONCE));
#pragma unroll
        for (u32 lane = 0; lane < AT_ONCE; ++lane) found |= (wanted >> labels.of[lane] % 32 & 1) << lane;
        const u32 before = frame.next % AT_ONCE;
        found >>= before;
        frame.next = lesser(frame.next + (found ? lowest_lane(found) : AT_ONCE - before), frame.end);
    }
}

// Each query's characters, which start where its symbols do.
struct QueryCharacters {
    u32* characters;
    i64* starts;
    i64* lengths;  // -1 for a null
    i64 count;
};

// Task t is share t / count of the root's edges, for query t % count.
struct Tasks {
    u64* next;  // it starts as zero
    u32 most_shares;
};

// One thread's search: the node that it is at, and those above that have edges left.
struct Search {
    const Automaton& automaton;
    const Hits& hits;
    Query query;
    Frame frame;
    Frame* stack;
    u32 height;

    // Goes back up if this node is done, and returns whether there is an edge left to try.
    DEVICE bool resume() {
        if (frame.next < frame.end || frame.deferred) return true;
        if (height == 0) return false;
        frame = stack[--height];
        return true;
    }

    // Takes the next task, and returns whether there was one. It may have no edges.
    DEVICE bool take_task(const QueryCharacters& queries, const Tasks& tasks) {
        const Node root = automaton.node_at(automaton.root);
        const u64 task = atomicAdd(tasks.next, u64(1)), share = task / queries.count;
        const u32 shares = greater(lesser(root.degree(), tasks.most_shares), 1u);
        if (share >= shares) return false;
        query.number = task - share * queries.count;
        query.characters = queries.characters + queries.starts[query.number];
        query.length = queries.lengths[query.number];
        frame = query.start(automaton.entry_count);
        if (query.length >= 0 && query.arrive(automaton, root, frame, share == 0 ? hits : Hits{})) {
            frame.next = root.first + root.degree() * share / shares;
            frame.end = root.first + root.degree() * (share + 1) / shares;
            frame.high = automaton.skip_or(frame.end, root.end, frame.high);
        } else {
            frame = {};
        }
        return true;
    }

    // Moves a frame to its next edge that is worth trying, and returns the states that any character would lead to.
    DEVICE u32 look_ahead(Frame& at) const {
        const u32 edited = query.closure(at.rows << 8 | at.rows << 7, at.depth + 1, at.allowed);
        if (!edited && !at.partial) pass_useless_edges(automaton, at);
        return edited;
    }

    // Most children have no edge worth trying, and are never entered.
    DEVICE void try_next_edge(u32 edited) {
        const u32 edge = frame.next < frame.end ? frame.next++ : frame.deferred;
        if (!edge) return;
        if (edge == frame.deferred) frame.deferred = 0;

        const Node node = automaton.node_at(edge);
        Frame child = frame;
        child.low = frame.low + node.skip;
        child.high = frame.low + automaton.skip_or(edge + 1, frame.end, frame.high - frame.low);
        if (frame.next < frame.end && child.high - child.low > (frame.high - frame.low) / 2) {
            frame.deferred = edge;
            return;
        }
        query.read(automaton.symbol_at(edge), edited, child);
        if (!query.arrive(automaton, node, child, hits)) return;
        look_ahead(child);
        if (child.next == child.end) return;
        if (frame.next < frame.end || frame.deferred) stack[height++] = frame;
        frame = child;
    }
};

KERNEL search_all(Automaton automaton, QueryCharacters queries, Tasks tasks, Tolerance tolerance, Hits hits) {
    Frame stack[MOST_FRAMES];
    Search search = {automaton, hits, {nullptr, 0, 0, tolerance}, {}, stack, 0};
    for (bool is_busy = true; lanes_where(is_busy);) {
        is_busy = is_busy && (search.resume() || search.take_task(queries, tasks));
        __syncwarp();
        const u32 edited = search.look_ahead(search.frame);
        __syncwarp();
        search.try_next_edge(edited);
    }
}

// Decodes the queries from `first` on. A symbol that no key can have becomes KEY_FLAG.
KERNEL read_characters(Keys queries, i64 first, bool is_text, QueryCharacters decoded) {
    for (i64 number = grid_thread(); number < decoded.count; number += grid_threads()) {
        Span rest = queries.span_of(first + number);
        const i64 start = rest.at;
        i64 length = 0;
        while (rest.at < rest.end) {
            const u32 size = character_size(queries.symbols, rest, is_text);
            u32 character = 0;
            for (u32 byte = 0; byte < size; ++byte)
                character |= u32(lesser<u64>(queries.symbols[rest.at++], KEY_FLAG)) << 8 * byte;
            decoded.characters[start + length++] = character;
        }
        decoded.starts[number] = start;
        decoded.lengths[number] = queries.is_null(first + number) ? -1 : length;
    }
}

KERNEL reverse(Keys keys, bool is_text, Symbol* turned) {
    for (i64 key = grid_thread(); key < keys.count; key += grid_threads()) {
        Span rest = keys.span_of(key);
        for (i64 target = rest.end; rest.at < rest.end;) {
            const u32 size = character_size(keys.symbols, rest, is_text);
            target -= size;
            for (u32 byte = 0; byte < size; ++byte) turned[target + byte] = keys.symbols[rest.at++];
        }
    }
}
