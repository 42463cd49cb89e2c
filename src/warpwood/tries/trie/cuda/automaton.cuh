// The edges of an automaton, as one thread reads them. layout.py says what they hold.
// It is a part of refs.cuh too, so it includes nothing and takes no type from a program's settings.

constexpr u32 SKIP = KEY_FLAG - 1;

template <class Label>
DEVICE u32 symbol_in(Label label) {
    return label & ((u64(1) << 4 * sizeof(Label)) - 1);
}

DEVICE u32 first_shortcut(u32 first, u32 symbol, u32 slots) {
    return first_slot(mix(u64(first) << 32 | symbol), slots);
}

// What an edge says of its child, whose own edges run from `first` to `end`.
struct Node {
    u32 edge, first, end, skip;
    bool is_key;

    DEVICE u32 degree() const { return end - first; }
};

template <class Label>
DEVICE Node node_from(u32 edge, Label label, u64 link) {
    const u32 first = link >> 32;
    return {edge, first, first ? first + u32(label >> 4 * sizeof(Label)) + 1 : 0, u32(link) & SKIP,
            (link & KEY_FLAG) != 0};
}

template <class Label>
struct AutomatonOf {
    const Label* labels;
    const u64* links;
    const u32* key_rows;
    const u32* shortcuts;
    u32 root, size, entry_count, shortcut_slots, shortcut_edges, full_degree;

    DEVICE u32 symbol_at(u32 edge) const { return symbol_in(__ldg(labels + edge)); }
    DEVICE u32 skip_at(u32 edge) const { return __ldg(links + edge) & SKIP; }
    DEVICE Node node_at(u32 edge) const { return node_from(edge, __ldg(labels + edge), __ldg(links + edge)); }

    // Returns a node's entries before one of its edges: all `count` of them if that is `end`, past its last edge.
    DEVICE u32 skip_or(u32 edge, u32 end, u32 count) const { return edge < end ? skip_at(edge) : count; }

    // Returns the first edge of a range whose symbol is not below this one, or `end`.
    DEVICE u32 lower_bound(u32 first, u32 end, u64 symbol) const {
        return partition_point(first, end, [&](u32 edge) { return symbol_at(edge) < symbol; });
    }

    // Returns the last of a node's edges that skips at most `rank` entries. Its first edge must qualify.
    DEVICE u32 edge_holding(Node node, u32 rank) const {
        u32 edge = node.first;
        for (u32 left = node.degree(); left > 1; left -= left / 2)
            edge += skip_at(edge + left / 2) <= rank ? left / 2 : 0;
        return edge;
    }

    // Takes `node` along its edge with this symbol, if it has one.
    DEVICE bool advance(Node& node, u64 symbol) const {
        constexpr bool BYTES = sizeof(Label) == 2;
        u32 first = node.first, left = node.degree();
        if (!BYTES && left > SCANNED_EDGES && first < shortcut_edges) return take_shortcut(node, symbol);
        if (!BYTES && left > SCANNED_EDGES && !narrow(first, left, symbol)) return false;
        for (; left > (BYTES ? SCANNED_EDGES : 1); left -= left / 2)
            first += symbol_at(first + left / 2) <= symbol ? left / 2 : 0;
        if (!left) return false;
        if constexpr (BYTES) {
            Label label;
            if (!find_byte(first, first + left, symbol, label)) return false;
            node = node_from(first, label, __ldg(links + first));
            return true;
        } else {
            return try_edge(node, first, symbol);
        }
    }

    // Takes `node` along this edge, if it has the symbol. Its label and its link are read together.
    DEVICE bool try_edge(Node& node, u32 edge, u64 symbol) const {
        const Label label = __ldg(labels + edge);
        const u64 link = __ldg(links + edge);
        if (symbol_in(label) != symbol) return false;
        node = node_from(edge, label, link);
        return true;
    }

    // The edges of other nodes lie outside this one's range, so the probes pass them without reading their labels. The
    // threads of a warp end their probes first, and then wait for their labels together.
    DEVICE bool take_shortcut(Node& node, u64 symbol) const {
        const u32 first = node.first, degree = node.degree();
        if (degree == full_degree) return symbol < degree && try_edge(node, first + symbol, symbol);
        for (u32 slot = first_shortcut(first, symbol, shortcut_slots);; slot = next_slot(slot, shortcut_slots)) {
            u32 edge = __ldg(shortcuts + slot);
            while (edge && edge - first >= degree) edge = __ldg(shortcuts + (slot = next_slot(slot, shortcut_slots)));
            if (edge == 0) return false;
            if (try_edge(node, edge, symbol)) return true;
        }
    }

    // Returns the edge that follows this one with a symbol, or 0. Most nodes have one edge, so it tries the first
    // before it reads how many there are.
    DEVICE u32 next_edge(u32 edge, u64 symbol) const {
        const u32 first = __ldg(links + edge) >> 32;
        if (!first || symbol_at(first) == symbol) return first;
        Node node = node_at(edge);
        return advance(node, symbol) ? node.edge : 0;
    }

    // Narrows the range. Symbols rise by at least 1 per edge, which bounds the index: exactly, if none is missing.
    DEVICE bool narrow(u32& first, u32& count, u64 symbol) const {
        const u32 last = first + count - 1, lowest = symbol_at(first), highest = symbol_at(last);
        if (symbol < lowest || symbol > highest) return false;
        const u32 end = first + lesser<u32>(symbol - lowest, count - 1) + 1;
        first = last - lesser<u32>(highest - symbol, count - 1);
        count = end - first;
        return true;
    }

    // Moves `edge` to the one with this byte, reading aligned words of four labels.
    DEVICE bool find_byte(u32& edge, u32 end, u64 byte, Label& label) const {
        constexpr u64 EACH = 0x0001000100010001, SYMBOLS = 0xff * EACH;
        u64 wanted = EACH << 8 << edge % 4 * 16;
        for (u32 word = edge / 4; 4 * word < end; ++word, wanted = EACH << 8) {
            const u64 four = __ldg(reinterpret_cast<const u64*>(labels) + word);
            const u64 equal = ~(((four ^ byte * EACH) & SYMBOLS) + SYMBOLS) & wanted;
            if (!equal) continue;
            const u32 lane = (bit_length(equal & (0 - equal)) - 1) / 16;
            edge = 4 * word + lane, label = four >> 16 * lane;
            return edge < end;
        }
        return false;
    }
};
