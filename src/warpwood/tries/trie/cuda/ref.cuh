// A trie's ref. The state of an integer trie is that of the batch calls. Text shares its edges among prefixes, so there
// a state is rank << 32 | edge, with the rank of the first entry under the prefix.

struct TrieRefData {
    AutomatonOf<u64> integers;  // whichever of the two has a size
    AutomatonOf<u16> bytes;
    const u32* rows;
    i64 first_state;
};

class TrieRef : Stamped<TrieRefData, 'R'> {
    template <class Label>
    DEVICE static bool advance(const AutomatonOf<Label>& automaton, u64 edge, u64 symbol, Node& node) {
        if (edge >= automaton.size || symbol >> 4 * sizeof(Label)) return false;
        node = automaton.node_at(edge);
        return automaton.advance(node, symbol);
    }

   public:
    DEVICE i64 root() const {
        return open().bytes.size ? open().bytes.root : open().first_state + open().integers.root;
    }

    DEVICE i64 step(i64 state, i64 symbol) const {
        const TrieRefData& trie = open();
        Node node;
        if (trie.integers.size) {
            return advance(trie.integers, u64(state) - trie.first_state, symbol, node) ? trie.first_state + node.edge
                                                                                       : -1;
        }
        const u64 rank = u64(state) >> 32;
        if (rank >= trie.bytes.entry_count || !advance(trie.bytes, u32(state), symbol, node)) return -1;
        return rank + node.skip < trie.bytes.entry_count ? i64((rank + node.skip) << 32 | node.edge) : -1;
    }

    DEVICE i64 row_at(i64 state) const {
        const TrieRefData& trie = open();
        if (trie.integers.size) {
            const u64 edge = u64(state) - trie.first_state;
            return edge < trie.integers.size && trie.integers.node_at(edge).is_key ? i64(trie.integers.key_rows[edge])
                                                                                   : -1;
        }
        const u64 rank = u64(state) >> 32;
        const bool is_state = rank < trie.bytes.entry_count && u32(state) < trie.bytes.size;
        return is_state && trie.bytes.node_at(u32(state)).is_key ? i64(trie.rows[rank]) : -1;
    }
};
