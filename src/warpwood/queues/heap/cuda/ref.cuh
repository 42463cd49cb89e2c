// The ref of heaps with a capacity. layout.py says how it numbers arrivals.

struct alignas(16) Reservation {
    i64 next, end;
};

template <class Node>
struct HeapRefData {
    HeapsOf<Node> heaps;
    Reservation* reservations;
    u64 offset, padding_code;
};

template <class Priority>
class HeapRef : Stamped<HeapRefData<NodeOf<Word<sizeof(Priority) == 8>>>, 'H', TYPE_STAMP<Priority>> {
    // No batch call runs at the same time, so these words of the header do not change.
    DEVICE bool is_open(i64 shard) const {
        const auto& heaps = this->open().heaps;
        return u64(shard) < u64(heaps.count) && !__ldg(&heaps.header->is_stopped);
    }

    DEVICE i64 next_arrival(i64 shard) const {
        const auto& ref = this->open();
        const i64 first = __ldg(&ref.heaps.header->arrivals) + shard, count = ref.heaps.count;
        Reservation own = ref.reservations[shard];
        if (own.next < first || own.next >= own.end) {
            own.next = greater(own.next, first);
            own.end = own.next + RESERVED_ARRIVALS * count;
            atomicMax(&ref.heaps.header->ceiling, u64(own.end));
        }
        ref.reservations[shard] = {own.next + count, own.end};
        return own.next;
    }

    DEVICE void add_to_size(i64 change) const {
        atomicAdd(reinterpret_cast<u64*>(&this->open().heaps.header->size), u64(change));
    }

   public:
    struct Entry {
        Priority priority;
        i64 item;
    };

    DEVICE i64 size(i64 shard) const { return is_open(shard) ? i64(this->open().heaps.shards[shard].size) : -1; }

    DEVICE bool push(i64 shard, Priority priority, i64 item) const {
        const auto& ref = this->open();
        if (!is_open(shard) || item < 0) return false;
        auto heap = ref.heaps.open(shard);
        if (heap.size >= ref.heaps.most) return false;
        heap.push({KeyOrder<Priority>::encode(priority, ref.offset), next_arrival(shard), item});
        ref.heaps.close(shard, heap);
        add_to_size(1);
        return true;
    }

    DEVICE Entry pop(i64 shard) const {
        const auto& ref = this->open();
        if (size(shard) <= 0) return {KeyOrder<Priority>::decode(ref.padding_code, ref.offset), -1};
        auto heap = ref.heaps.open(shard);
        const Record least = heap.at(0);
        heap.pop();
        ref.heaps.close(shard, heap);
        add_to_size(-1);
        return {KeyOrder<Priority>::decode(least.code, ref.offset), least.item};
    }
};
