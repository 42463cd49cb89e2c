// A stable radix sort of codes with their tags, by a team of blocks, from the least significant digit up.
//
// A pass is a stable counting sort by one digit, so after it the items are in order by that digit and all below it.
// Each block makes the histogram of its share of the array, and a prefix sum of the team's histograms says where its
// items go (radix_count.cuh). They then move a tile at a time (radix_tile.cuh). Where the shares are long, the blocks
// take all the tiles in order from one counter, so that runs which share a sector of memory are written at about the
// same time. Bits that never vary, and low bytes that are in order already, get no pass.

#include "radix_count.cuh"

struct Columns {
    Bits* codes;
    u32* tags;

    DEVICE Tagged load(u32 index) const { return {__ldcg(codes + index), __ldcg(tags + index)}; }
    DEVICE void store(u32 index, Tagged item) const {
        codes[index] = item.code;
        tags[index] = item.tag;
    }
};

// The two buffers that the passes alternate between. The last pass reads `last` and never `other`, which may therefore
// be the sink's own memory.
struct DoubleBuffer {
    Columns last, other;
};

// Moves this block's tiles, reading each while the one before it is written. `cursor` comes from `find_offsets`.
template <class Read, class Write>
DEVICE void move_tiles(const Pass& pass, Stage& stage, u32 cursor, Read read, Write write) {
    const Team team = pass.team;
    const bool is_dynamic = pass.is_dynamic();
    const u32 share_size = pass.share_size(), tiles = pass.tiles_per_share();
    const u32 end = (is_dynamic ? team.size : team.rank + 1) * tiles;
    Tile tile = {};
    u32 share_offset = 0, offset_in_share = 0;  // in a dynamic pass, of the tile's items with this thread's digit
    const auto fetch = [&](u32 number) {
        const u32 step = number % tiles;
        const u64 first = u64(number / tiles) * share_size + step * TILE;
        const bool exists = number < end && first < pass.count;
        read(tile, first, exists ? lesser(lesser(TILE, share_size - step * TILE), pass.count - u32(first)) : 0);
        if (!is_dynamic || !exists || threadIdx.x >= DIGITS) return;
        share_offset = __ldcg(pass.tile_offsets(number - step) + threadIdx.x);
        offset_in_share = step ? __ldcg(pass.tile_offsets(number) + threadIdx.x) : 0;
    };

    u32 number = is_dynamic ? team.rank : team.rank * tiles;
    if (number < end) fetch(number);
    while (number < end) {
        const bool is_leader = threadIdx.x == THREADS - 1;
        const u32 next_tile =
            is_dynamic && is_leader ? team.size + atomicAdd(pass.workspace->tiles_taken + pass.number, 1) : number + 1;
        const u32 size = tile.size;
        if (is_dynamic) cursor = share_offset + offset_in_share;
        tile.sort_into(stage, pass.digit, cursor);
        if (is_leader) stage.next_tile = next_tile;
        __syncthreads();
        number = stage.next_tile;
        fetch(number);
        write(size);
    }
}

// A pass takes DIGIT_BITS bits, from the lowest that is still to be sorted. With no such bits, it is a copy.
DEVICE Digit lowest_digit(u64 bits) { return bits ? Digit{bit_length(bits & -bits) - 1, DIGITS - 1} : Digit{0, 0}; }
DEVICE u64 without_lowest_digit(u64 bits) { return bits & ~((bits & -bits) * (DIGITS - 1)); }

// The first pass reads source(index), and the last calls sink(position, item). A team of one block has no workspace.
template <class Source, class Sink>
DEVICE void radix_sort(Team team, Workspace* workspace, u32 count, Source source, Sink sink, DoubleBuffer buffers) {
    LARGE_SHARED(shared);
    Stage& stage = *reinterpret_cast<Stage*>(shared);
    u64 bits = bits_to_sort(team, workspace, team.share(count, team.rank), source);
    u32 passes = 1;
    for (u64 left = without_lowest_digit(bits); left; left = without_lowest_digit(left)) ++passes;

    for (u32 number = 0; number < passes; ++number, bits = without_lowest_digit(bits)) {
        const Digit digit = lowest_digit(bits);
        const Pass pass = {team, workspace, count, number, digit};
        const bool is_first = number == 0, is_last = number == passes - 1, odd = (passes - number) % 2;
        const Columns from = odd ? buffers.last : buffers.other, to = odd ? buffers.other : buffers.last;
        const auto read = [&](Tile& tile, u32 first, u32 size) {
            if (is_first) return tile.read(first, size, source);
            tile.read(first, size, [&](u32 index) { return from.load(index); });
        };
        const auto write = [&](u32 size) {
            if (is_last) return write_stage(stage, size, digit, sink);
            write_stage(stage, size, digit, [&](u32 position, Tagged item) { to.store(position, item); });
        };

        if (!is_first) team.sync(workspace ? &workspace->barrier : nullptr);
        const u32 cursor = is_first ? find_offsets(pass, stage, [&](u32 index) { return source(index).code; })
                                    : find_offsets(pass, stage, [&](u32 index) { return __ldcg(from.codes + index); });
        move_tiles(pass, stage, cursor, read, write);
    }
}

// A team for each of several rows, as in radix.py.
struct Teams {
    u32* workspaces;
    i64 workspace_words;
    u32 size;

    DEVICE Team own() const { return {size, blockIdx.x % size}; }
    DEVICE i64 row() const { return blockIdx.x / size; }

    // Sorts this block's row, which has twice `capacity` slots in `spare`.
    template <class Source, class Sink>
    DEVICE void sort(u32 count, Source source, Sink sink, Columns spare, u32 capacity) const {
        const i64 first = 2 * row() * capacity, second = first + capacity;
        const DoubleBuffer buffers = {{spare.codes + first, spare.tags + first},
                                      {spare.codes + second, spare.tags + second}};
        radix_sort(own(), reinterpret_cast<Workspace*>(workspaces + row() * workspace_words), count, source, sink,
                   buffers);
    }
};
