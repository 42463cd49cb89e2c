// The binary tree, built like a quicksort. Each group of keys picks a pivot, which becomes a node, and is partitioned
// round it into the groups of that node's children. That leaves the keys in order, each with the depth of its node.
//
// Partitions are stable, so a group's keys stay in row order, and positions break ties. The whole card splits the
// groups that are larger than a tile, a level at a time. Then a block finishes each small one in shared memory.

#include "devices/cuda/common/order.cuh"
#include "devices/cuda/common/partition.cuh"

struct Keys {
    Bits* codes;
    u32* rows;
};

struct InOrder {
    Bits* codes;
    u32* rows;
    u8* depths;
};

// One tile of a large group.
struct alignas(16) Tile {
    u32 start, end, first_tile;  // of the group
    u32 pivot;                   // its position
};

struct Subtree {
    u32 start, end, depth;
};

struct Progress {
    u32 levels;  // if that is above the most allowed, the build has stopped
    u32 subtrees, barrier;
    u32 tiles[MOST_LEVELS + 1];  // by depth
};

// The even depths use the first of each pair, and the odd ones the second.
struct Build {
    Keys even, odd;
    InOrder in_order;
    Tile* tiles;
    Subtree* subtrees;
    Progress* progress;  // zero at first
    u32 most_tiles, most_levels, seed;

    DEVICE Keys keys_at(u32 depth) const { return depth % 2 ? odd : even; }
    DEVICE Tile* tiles_at(u32 depth) const { return tiles + depth % 2 * most_tiles; }

    // The pivot is the median of one sample from each of PIVOT_SAMPLES equal parts of a group, or of all of a small
    // one.
    DEVICE u32 sample_count(u32 size) const { return lesser(size, seed ? PIVOT_SAMPLES : 1); }
    DEVICE u32 sample_offset(u32 start, u32 size, u32 sample) const {
        const u32 stride = size / PIVOT_SAMPLES;
        if (!seed || stride < 2) return sample;
        return sample * stride + ((mix(u64(seed) << 32 | (start + sample)) >> 32) * stride >> 32);
    }
};

DEVICE bool is_below(Code code, u32 position, Code other_code, u32 other_position) {
    return code < other_code || (code == other_code && position < other_position);
}

DEVICE u32 tiles_for(u32 size) { return (size + TILE - 1) / TILE; }

// Lists a group among the tiles of its depth, or among the subtrees. A warp calls it.
DEVICE void add_group(const Build& build, u32 start, u32 end, u32 depth) {
    const u32 tiles = tiles_for(end - start);
    u32 first = 0;
    if (lane_id() == 0 && tiles == 1) build.subtrees[atomicAdd(&build.progress->subtrees, 1)] = {start, end, depth};
    if (tiles < 2) return;
    if (lane_id() == 0) {
        atomicMax(&build.progress->levels, depth + 1);
        first = atomicAdd(build.progress->tiles + depth, tiles);
    }
    first = from_lane(first, 0);
    for (u32 tile = lane_id(); tile < tiles; tile += WARP) build.tiles_at(depth)[first + tile] = {start, end, first, 0};
}

// Returns the position of a large group's pivot. A warp calls it.
DEVICE u32 choose_pivot(const Build& build, const Bits* codes, u32 start, u32 size) {
    const u32 count = build.sample_count(size);
    const u32 position = start + build.sample_offset(start, size, lesser(lane_id(), count - 1));
    const Code code = codes[position];
    u32 rank = 0;
    for (u32 other = 0; other < count; ++other) rank += is_below(from_lane(code, other), other, code, lane_id());
    return from_lane(position, lowest_lane(lanes_where(rank == count / 2)));
}

template <class Stored, class Item>
DEVICE void load_tile(const Stored* from, u32 first, u32 end, Item (&items)[ITEMS]) {
#pragma unroll
    for (u32 item = 0; item < ITEMS; ++item) items[item] = from[lesser(first + index_in_tile(item), end - 1)];
}

// Flags the keys of a tile that go left of the pivot, and returns their number.
DEVICE u32 compare(const Code (&codes)[ITEMS], u32 first, u32 end, u32 pivot, Code pivot_code, TileFlags& lefts) {
#pragma unroll
    for (u32 item = 0; item < ITEMS; ++item) {
        const u32 position = first + index_in_tile(item);
        lefts.set(item, position < end && is_below(codes[item], position, pivot_code, pivot));
    }
    return lefts.add_up();
}

// Where a key moves, given how many of its group go left, in all and before it. The pivot lands between the two sides.
DEVICE u32 target_of(u32 position, u32 start, bool goes_left, bool is_after_pivot, u32 lefts, u32 lefts_before) {
    return goes_left ? start + lefts_before : position + (lefts - lefts_before) + !is_after_pivot;
}

DEVICE void move_tile(const Build& build, const TileSums& sums, u32 depth, u32 number, u32 tiles, TileFlags& flags) {
    const Keys from = build.keys_at(depth), to = build.keys_at(depth + 1);
    const Tile tile = build.tiles_at(depth)[number];
    const u32 first = tile.start + (number - tile.first_tile) * TILE;
    const Code pivot_code = from.codes[tile.pivot];
    Code codes[ITEMS];
    u32 rows[ITEMS];
    load_tile(from.codes, first, tile.end, codes);
    load_tile(from.rows, first, tile.end, rows);
    const u32 earlier = sums.before(tile.first_tile, tiles);
    const u32 lefts = sums.before(tile.first_tile + tiles_for(tile.end - tile.start), tiles) - earlier;
    const u32 before_tile = sums.before(number, tiles) - earlier, middle = tile.start + lefts;
    compare(codes, first, tile.end, tile.pivot, pivot_code, flags);
#pragma unroll
    for (u32 item = 0; item < ITEMS; ++item) {
        const u32 index = index_in_tile(item), position = first + index;
        const u32 target = target_of(position, tile.start, flags.holds(index), position > tile.pivot, lefts,
                                     before_tile + flags.before(index));
        if (position == tile.pivot) {
            build.in_order.codes[middle] = codes[item];
            build.in_order.rows[middle] = rows[item];
            build.in_order.depths[middle] = depth;
        } else if (position < tile.end) {
            to.codes[target] = codes[item];
            to.rows[target] = rows[item];
        }
    }
    if (number == tile.first_tile && warp_id() == 0) add_group(build, tile.start, middle, depth + 1);
    if (number == tile.first_tile && warp_id() == 1) add_group(build, middle + 1, tile.end, depth + 1);
    __syncthreads();
}

// Without `rows`, they are 0, 1, 2 and so on.
KERNEL_FITTING(BLOCKS) split_large(const Key* keys, const u32* rows, u32 count, Build build, TileSums sums) {
    __shared__ TileFlags flags;
    const Team team = {gridDim.x, blockIdx.x};
    for (u32 position = team.thread(); position < count; position += team.threads()) {
        build.even.codes[position] = encode(reinterpret<Bits>(keys[position]));
        build.even.rows[position] = rows ? rows[position] : position;
    }
    if (team.thread() < WARP) add_group(build, 0, count, 0);
    for (u32 depth = 0; depth < build.most_levels; ++depth) {
        team.sync(&build.progress->barrier);
        const u32 tiles = load_fresh(build.progress->tiles + depth);
        if (!tiles) return;
        const Bits* from = build.keys_at(depth).codes;
        u32 pivot = count;  // the last tile's, which serves its whole group
        Code pivot_code = 0;
        sums.count_tiles(tiles, [&](u32 number) {
            Tile* tile = build.tiles_at(depth) + number;
            const u32 start = tile->start, end = tile->end, first = start + (number - tile->first_tile) * TILE;
            Code codes[ITEMS];
            load_tile(from, first, end, codes);
            if (pivot < start || pivot >= end) pivot_code = from[pivot = choose_pivot(build, from, start, end - start)];
            if (threadIdx.x == 0) tile->pivot = pivot;
            return compare(codes, first, end, pivot, pivot_code, flags);
        });
        team.sync(&build.progress->barrier);
        sums.add_up();
        const Share share = sums.share(tiles);
        for (u32 number = share.begin; number < share.end; ++number)
            move_tile(build, sums, depth, number, tiles, flags);
    }
}

// A subtree in shared memory. The codes stay where they are, and only their indices move.
struct Stage {
    Bits codes[TILE];
    u16 order[TILE];
    u16 samples[TILE], pivots[TILE];  // each group's, from its start on
    TileFlags lefts;

    DEVICE bool is_key_below(u32 key, u32 other) const { return is_below(codes[key], key, codes[other], other); }
};

// The depth of a rank in a tree whose every pivot is a median.
DEVICE u32 depth_among_medians(u32 rank, u32 size) {
    u32 depth = 0;
    for (u32 low = 0, high = size, middle; (middle = (low + high) / 2) != rank; ++depth) {
        rank < middle ? high = middle : low = middle + 1;
    }
    return depth;
}

// The groups in which a thread's positions lie. A group is empty once its position has become a node.
struct Groups {
    u32 starts[ITEMS], ends[ITEMS];
    u32 ranks[ITEMS];  // of a sample among those of its group

    u32 subtree_size;

    // Whether any lane of this warp has a position there.
    DEVICE bool has_item(u32 item) const { return index_in_tile(item) - lane_id() < subtree_size; }

    DEVICE bool pick_samples(const Build& build, u32 first, Stage& stage) const {
        bool has_any = false;
#pragma unroll
        for (u32 item = 0; item < ITEMS; ++item) {
            if (!has_item(item)) break;
            const u32 start = starts[item], size = ends[item] - start, sample = index_in_tile(item) - start;
            has_any |= size > 0;
            if (sample >= build.sample_count(size)) continue;
            stage.samples[start + sample] = stage.order[start + build.sample_offset(first + start, size, sample)];
        }
        return __syncthreads_or(has_any);
    }

    DEVICE void pick_pivots(const Build& build, Stage& stage) {
#pragma unroll
        for (u32 item = 0; item < ITEMS; ++item) {
            if (!has_item(item)) break;
            const u32 start = starts[item], count = build.sample_count(ends[item] - start);
            if (index_in_tile(item) - start >= count) continue;
            const u32 key = stage.samples[index_in_tile(item)];
            ranks[item] = 0;
            for (u32 other = 0; other < count; ++other)
                ranks[item] += stage.is_key_below(stage.samples[start + other], key);
            if (ranks[item] == count / 2) stage.pivots[start] = key;
        }
        __syncthreads();
    }

    // Splits every group, and calls place(position, depth below the group's) for each new node. A group whose keys
    // were all samples has their ranks, and so is finished at once.
    template <class Place>
    DEVICE void split(const Build& build, Stage& stage, Place place) {
        u32 keys[ITEMS];
#pragma unroll
        for (u32 item = 0; item < ITEMS; ++item) {
            if (!has_item(item)) break;
            keys[item] = stage.order[index_in_tile(item)];
            stage.lefts.set(item,
                            ends[item] > starts[item] && stage.is_key_below(keys[item], stage.pivots[starts[item]]));
        }
        stage.lefts.add_up();
#pragma unroll
        for (u32 item = 0; item < ITEMS; ++item) {
            if (!has_item(item)) break;
            const u32 position = index_in_tile(item), key = keys[item], start = starts[item], size = ends[item] - start;
            if (!size) continue;
            if (build.sample_count(size) == size) {
                stage.order[start + ranks[item]] = key;
                place(position, depth_among_medians(position - start, size));
                ends[item] = start;
                continue;
            }
            const u32 earlier = stage.lefts.before(start), lefts = stage.lefts.before(ends[item]) - earlier;
            const u32 pivot = stage.pivots[start], middle = start + lefts;
            const u32 target = target_of(position, start, stage.lefts.holds(position), key > pivot, lefts,
                                         stage.lefts.before(position) - earlier);
            stage.order[key == pivot ? middle : target] = key;
            if (position == middle) place(position, 0);
            if (position >= middle) starts[item] = position > middle ? middle + 1 : middle;
            if (position <= middle) ends[item] = middle;
        }
        __syncthreads();
    }
};

KERNEL_FITTING(BLOCKS) finish_subtrees(Build build) {
    __shared__ Stage stage;
    u32 levels = 0;
    for (u32 number = blockIdx.x; number < build.progress->subtrees; number += gridDim.x) {
        const Subtree subtree = build.subtrees[number];
        const Keys from = build.keys_at(subtree.depth);
        const u32 first = subtree.start, size = subtree.end - first;
        Groups groups;
        groups.subtree_size = size;
#pragma unroll
        for (u32 item = 0; item < ITEMS; ++item) {
            const u32 position = index_in_tile(item);
            if (position < size) stage.codes[position] = from.codes[first + position];
            stage.order[position] = position;
            groups.starts[item] = 0;
            groups.ends[item] = position < size ? size : 0;
        }
        __syncthreads();
        for (u32 depth = subtree.depth; groups.pick_samples(build, first, stage); ++depth) {
            levels = greater(levels, depth + 1);
            if (depth >= build.most_levels) break;
            groups.pick_pivots(build, stage);
            groups.split(build, stage, [&](u32 position, u32 below) {
                build.in_order.depths[first + position] = depth + below;
                levels = greater(levels, depth + below + 1);
            });
        }
        for (u32 position = threadIdx.x; position < size; position += THREADS) {
            build.in_order.codes[first + position] = stage.codes[stage.order[position]];
            build.in_order.rows[first + position] = from.rows[first + stage.order[position]];
        }
        __syncthreads();
    }
    levels = warp_max(levels);
    if (lane_id() == 0 && levels) atomicMax(&build.progress->levels, levels);
}
