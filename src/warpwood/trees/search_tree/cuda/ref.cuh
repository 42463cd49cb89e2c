// A search tree's ref. Ranks count the live entries of both segments.

template <class Bits>
struct TreeRefData {
    TreeOf<Bits> large, recent;
    Tombstones large_removed, recent_removed;
    u64 offset;
};

// A tree keeps narrow integers as int32.
template <bool IS_NARROW, class Key>
struct StoredKey {
    using type = Key;
};
template <class Key>
struct StoredKey<true, Key> {
    using type = i32;
};

template <class Key, class Stored = typename StoredKey<(sizeof(Key) < 4), Key>::type>
class TreeRef : Stamped<TreeRefData<typename KeyOrder<Stored>::Bits>, 'T', TYPE_STAMP<Stored>> {
    DEVICE i64 rank_of(Key key, bool to_the_right) const {
        const auto& tree = this->open();
        const auto code = KeyOrder<Stored>::encode(key, tree.offset);
        const u32 large = tree.large.position_of(code, to_the_right),
                  recent = tree.recent.position_of(code, to_the_right);
        return i64(large - tree.large_removed.count_before(large)) +
               (recent - tree.recent_removed.count_before(recent));
    }

   public:
    DEVICE i64 lower_bound(Key key) const { return rank_of(key, false); }
    DEVICE i64 upper_bound(Key key) const { return rank_of(key, true); }

    DEVICE i64 find(Key key) const {
        const auto& tree = this->open();
        const auto code = KeyOrder<Stored>::encode(key, tree.offset);
        const i64 row = tree.large.find(code, tree.large_removed);
        return row >= 0 ? row : tree.recent.find(code, tree.recent_removed);
    }
};
