// Walks down an automaton, with one thread per walk: by the symbols of a query, or by a rank.

#include "edges.cuh"
#include "keys.cuh"

// A query on its way: the node that it has reached, and the ranks under that.
struct Walk {
    Node node;
    Span rest;
    u32 low, high, last_key;

    DEVICE bool has_arrived() const { return rest.at == rest.end; }
};

template <bool COUNTS>
DEVICE Walk follow(const Automaton& automaton, const Keys& queries, i64 query) {
    Walk walk = {automaton.node_at(automaton.root), queries.span_of(query), 0, automaton.entry_count, NO_ROW};
    if (queries.is_null(query)) return walk.rest.end = walk.rest.at + 1, walk;  // it never arrives
    if (walk.node.is_key) walk.last_key = 0;
    for (; walk.rest.at < walk.rest.end; ++walk.rest.at) {
        const u32 end = walk.node.end;
        if (!automaton.advance(walk.node, queries.symbols[walk.rest.at])) break;
        if (COUNTS) walk.high = walk.low + automaton.skip_or(walk.node.edge + 1, end, walk.high - walk.low);
        walk.low += walk.node.skip;
        if (walk.node.is_key) walk.last_key = walk.low;
    }
    return walk;
}

KERNEL find_states(Automaton automaton, Keys prefixes, i64 first_state, i64* states) {
    for (i64 query = grid_thread(); query < prefixes.count; query += grid_threads()) {
        u32 edge = automaton.root;
        bool is_on_trie = !prefixes.is_null(query);
        for (Span rest = prefixes.span_of(query); is_on_trie && rest.at < rest.end; ++rest.at)
            is_on_trie = edge = automaton.next_edge(edge, prefixes.symbols[rest.at]);
        states[query] = is_on_trie ? first_state + edge : -1;
    }
}

// For every `WalkMode` but STATE, COUNT and FIRST_RANK.
KERNEL walk(Automaton automaton, const u32* rows, Keys queries, u32 mode, i64* answers) {
    for (i64 query = grid_thread(); query < queries.count; query += grid_threads()) {
        const Walk walk = follow<false>(automaton, queries, query);
        if (mode == END) {
            answers[query] = walk.rest.at;
            continue;
        }
        const u32 rank = mode == LONGEST_ROW || (walk.has_arrived() && walk.node.is_key) ? walk.last_key : NO_ROW;
        answers[query] = rank == NO_ROW ? -1 : i64(mode == KEY_RANK ? rank : rows[rank]);
    }
}

KERNEL find_spans(Automaton automaton, Keys prefixes, i64* first_ranks, i64* counts) {
    for (i64 query = grid_thread(); query < prefixes.count; query += grid_threads()) {
        const Walk walk = follow<true>(automaton, prefixes, query);
        if (first_ranks) first_ranks[query] = walk.has_arrived() ? walk.low : 0;
        counts[query] = walk.has_arrived() ? walk.high - walk.low : 0;
    }
}

// Writes the next states, or without symbols the states' rows.
KERNEL step(Automaton automaton, i64 first_state, const i64* states, const i64* symbols, i64 count, i64* answers) {
    for (i64 query = grid_thread(); query < count; query += grid_threads()) {
        const u64 edge = u64(states[query]) - first_state;
        i64 answer = -1;
        if (edge < automaton.size && symbols) {
            const u32 next = automaton.next_edge(edge, symbols[query]);
            if (next) answer = first_state + next;
        } else if (edge < automaton.size && automaton.node_at(edge).is_key) {
            answer = automaton.key_rows[edge];
        }
        answers[query] = answer;
    }
}

KERNEL measure(Automaton automaton, const i64* ranks, i64 count, i64 most, i64* lengths, i64* repeats) {
    for (i64 key = grid_thread(); key < count; key += grid_threads()) {
        Descent descent(automaton, ranks[key]);
        i64 depth = 0;
        for (; ranks[key] >= 0 && depth < most && !descent.has_arrived(automaton); ++depth) descent.go_down(automaton);
        lengths[key] = depth;
        repeats[key] = ranks[key] < 0 ? 0 : descent.own(automaton);
    }
}

KERNEL spell(Automaton automaton, const i64* ranks, i64 count, const i64* offsets, Symbol* symbols) {
    for (i64 key = grid_thread(); key < count; key += grid_threads()) {
        Descent descent(automaton, ranks[key]);
        for (i64 at = offsets[key]; at < offsets[key + 1]; ++at) {
            descent.go_down(automaton);
            symbols[at] = automaton.symbol_at(descent.node.edge);
        }
    }
}
