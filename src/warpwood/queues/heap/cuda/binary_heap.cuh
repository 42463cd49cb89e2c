// One binary min-heap, as layout.py describes it, for one thread.
// It is a part of refs.cuh too, so it includes nothing and takes no type from a program's settings.

template <class Code>
struct alignas(2 * sizeof(Code)) NodeOf {
    Code code, slot;
};

struct alignas(16) Payload {
    i64 arrival, item;
};

struct alignas(16) Shard {
    i64 start;
    u32 size, used;
};

// Puts the node into the hole, or below it, and says where. Each turn reads LEVELS levels at once: with two, a sift
// waits half as often, and the four grandchildren cost no more traffic than two of them would.
template <u32 LEVELS, class Node, class Beats>
DEVICE u32 sift_down(Node* nodes, u32 size, u32 hole, Node node, Beats beats) {
    bool is_placed = false;
    const auto descend = [&](Node left, Node right) {
        const bool goes_right = 2 * hole + 2 < size && beats(right, left);
        const Node better = goes_right ? right : left;
        is_placed = !beats(better, node);
        if (!is_placed) {
            nodes[hole] = better;
            hole = 2 * hole + 1 + goes_right;
        }
        return goes_right;
    };
    while (!is_placed && hole < size / 2) {
        const Node left = nodes[2 * hole + 1], right = nodes[lesser(2 * hole + 2, size - 1)];
        Node below[4] = {};
#pragma unroll
        for (u32 next = 0; next < 4; ++next) {
            if (LEVELS > 1 && 4ull * hole + 3 + next < size) below[next] = nodes[4 * hole + 3 + next];
        }
        const bool went_right = descend(left, right);
        if (LEVELS > 1 && !is_placed && hole < size / 2) {
            descend(went_right ? below[2] : below[0], went_right ? below[3] : below[1]);
        }
    }
    nodes[hole] = node;
    return hole;
}

template <class Node>
struct BinaryHeapOf {
    Node* nodes;
    Payload* payloads;
    u32 size, used;

    DEVICE bool operator()(Node first, Node second) const {
        if (first.code != second.code) return first.code < second.code;
        return payloads[first.slot].arrival < payloads[second.slot].arrival;
    }

    DEVICE Record at(u32 index) const {
        const Payload payload = payloads[nodes[index].slot];
        return {nodes[index].code, payload.arrival, payload.item};
    }

    // Returns where the entry's node ends up. So does `pop`, of the node that it moves.
    DEVICE u32 push(const Record& record) {
        const Node node = {decltype(Node::code)(record.code), size == used ? used++ : nodes[size].slot};
        payloads[node.slot] = {record.arrival, record.item};
        u32 hole = size++;
        if (rise<1>(node, hole)) {  // most go no further
            while (rise<4>(node, hole)) continue;
        }
        nodes[hole] = node;
        return hole;
    }

    // Moves the hole up past those of its next LEVELS ancestors that the node beats, which it reads all at once.
    // Returns whether it beats them all.
    template <u32 LEVELS>
    DEVICE bool rise(Node node, u32& hole) {
        Node above[LEVELS] = {};
#pragma unroll
        for (u32 level = 0; level < LEVELS; ++level) {
            if (const u32 place = (hole + 1) >> (level + 1)) above[level] = nodes[place - 1];
        }
#pragma unroll
        for (u32 level = 0; level < LEVELS; ++level) {
            if (hole == 0 || !(*this)(node, above[level])) return false;
            nodes[hole] = above[level];
            hole = (hole - 1) / 2;
        }
        return true;
    }

    DEVICE u32 pop() {
        const Node root = nodes[0], last = nodes[--size];
        const u32 hole = sift_down<2>(nodes, size, 0, last, *this);
        nodes[size] = root;
        return hole;
    }
};

template <class Node>
struct HeapsOf {
    Header* header;
    Shard* shards;
    Node* nodes;
    Payload* payloads;
    i64 count, stride, most;
    Bell bell;

    // The next arrival number of a batch, which comes after those that refs have reserved.
    DEVICE i64 next_arrival() const { return greater<i64>(header->arrivals, header->ceiling); }
    DEVICE i64 start(i64 shard) const { return 1 + shard * stride + shards[shard].start; }
    DEVICE i64 room(i64 shard) const { return lesser(start(shard + 1) - start(shard), most); }

    DEVICE BinaryHeapOf<Node> open(i64 shard) const {
        const Shard own = shards[shard];
        const i64 first = 1 + shard * stride + own.start;
        return {nodes + first, payloads + first, own.size, own.used};
    }

    DEVICE void close(i64 shard, const BinaryHeapOf<Node>& heap) const {
        shards[shard] = {heap.nodes - nodes - 1 - shard * stride, heap.size, heap.used};
    }
};
