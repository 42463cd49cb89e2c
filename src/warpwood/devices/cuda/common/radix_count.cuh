// What the radix sort learns before it moves anything: which bits need a pass, and in each pass where the items of each
// digit go. See radix.cuh.

#include "radix_tile.cuh"
#include "team.cuh"

// The global memory of a team of several blocks, all zeros at first. Three tables follow it, with DIGITS numbers a row.
struct alignas(64) Workspace {
    u64 varying_bits, unsorted_bytes;  // see `bits_to_sort`
    u32 barrier;
    u32 tiles_taken[8];  // in each pass

    static DEVICE u32 groups(Team team) { return (team.size + GROUP_BLOCKS - 1) / GROUP_BLOCKS; }
    DEVICE u32* table_row(u32 row) { return reinterpret_cast<u32*>(this + 1) + row * DIGITS; }

    DEVICE u32* block_histogram(u32 block) { return table_row(block); }
    // The sum of the histograms of each GROUP_BLOCKS blocks, so that a block need not read them all.
    DEVICE u32* group_histograms(Team team, u32 pass) { return table_row(team.size + pass * groups(team)); }
    // For the first tile of a share, where its items go. For any other, the histogram of the share's tiles before it.
    DEVICE u32* tile_offsets(Team team) { return table_row(team.size + sizeof(Bits) * groups(team)); }
};
static_assert(sizeof(Workspace) == HEADER_WORDS * sizeof(u32), "");

// The mask of the bits that need a pass: all but those that never vary, and low bytes that are in order already.
template <class Load>
DEVICE u64 bits_to_sort(Team team, Workspace* workspace, Share own, Load load) {
    struct Found {
        u64 varying_bits, unsorted_bytes;
    };
    __shared__ Found found;
    if (threadIdx.x == 0) found = {};
    __syncthreads();

    Code varying_bits = 0;
    u32 unsorted_bytes = 0;  // bit b: the lowest b + 1 bytes are not in order
#pragma unroll 4
    for (u32 index = greater(own.begin, 1u) + threadIdx.x; index < own.end; index += THREADS) {
        const Code before = load(index - 1).code, code = load(index).code;
        varying_bits |= before ^ code;
#pragma unroll
        for (u32 byte = 0; byte < sizeof(Bits); ++byte) {
            const Code low = GREATEST_CODE >> 8 * (sizeof(Bits) - 1 - byte);
            if ((before & low) > (code & low)) unsorted_bytes |= 1 << byte;
        }
    }

    // Combine them over the warp, the block and the team.
    varying_bits = warp_or(varying_bits);
    unsorted_bytes = warp_or(unsorted_bytes);
    if (lane_id() == 0) {
        atomicOr(&found.varying_bits, u64(varying_bits));
        atomicOr(&found.unsorted_bytes, u64(unsorted_bytes));
    }
    __syncthreads();
    if (team.size > 1) {
        if (threadIdx.x == 0) {
            atomicOr(&workspace->varying_bits, found.varying_bits);
            atomicOr(&workspace->unsorted_bytes, found.unsorted_bytes);
        }
        team.sync(&workspace->barrier);
        if (threadIdx.x == 0) {
            found.varying_bits = load_fresh(&workspace->varying_bits);
            found.unsorted_bytes = load_fresh(&workspace->unsorted_bytes);
        }
        __syncthreads();
    }
    const u32 sorted_bytes = bit_length(~u32(found.unsorted_bytes) & ((1u << sizeof(Bits)) - 1));
    return sorted_bytes == sizeof(Bits) ? 0 : found.varying_bits >> 8 * sorted_bytes << 8 * sorted_bytes;
}

// What the steps of a pass share. Tile t of block b's share has the number b * tiles_per_share() + t.
struct Pass {
    Team team;
    Workspace* workspace;
    u32 count, number;
    Digit digit;

    DEVICE u32 share_size() const { return team.share(count, 0).end; }
    DEVICE u32 tiles_per_share() const { return (share_size() + TILE - 1) / TILE; }
    // Whether blocks take the next of all the tiles from a counter, instead of each moving its own share.
    DEVICE bool is_dynamic() const { return team.size > 1 && tiles_per_share() > MOST_OWN_TILES; }
    DEVICE u32* tile_offsets(u32 tile) const { return workspace->tile_offsets(team) + i64(tile) * DIGITS; }
};

// Adds the share's digits to `by_digit`. If there are `tile_offsets`, they get the counts before each tile.
template <class LoadCode>
DEVICE void histogram_of_share(Stage& stage, Share own, Digit digit, u32* tile_offsets, LoadCode load) {
    for (u32 first = own.begin + threadIdx.x; first - threadIdx.x < own.end; first += TILE) {
        Code codes[PER_THREAD];
#pragma unroll
        for (u32 item = 0; item < PER_THREAD; ++item) codes[item] = load(lesser(first + item * THREADS, own.end - 1));
        if (tile_offsets) {
            __syncthreads();
            if (threadIdx.x < DIGITS) tile_offsets[threadIdx.x] = stage.by_digit[threadIdx.x];
            tile_offsets += DIGITS;
            __syncthreads();
        }
#pragma unroll
        for (u32 item = 0; item < PER_THREAD; ++item) {
            if (first + item * THREADS < own.end) atomicAdd(stage.by_digit + digit.of(codes[item]), 1);
        }
    }
}

// Where the block's first item with this thread's digit goes, given that it has `count` of them: after all the items
// of lower digits, and after the earlier blocks' items of this one.
DEVICE u32 scan_histograms(Team team, Workspace* workspace, u32 pass, u32 count) {
    const u32 digit = threadIdx.x;
    u32 total = count, in_earlier_blocks = 0;
    if (team.size > 1) {
        const u32 groups = Workspace::groups(team), own_group = team.rank / GROUP_BLOCKS;
        u32* group_histograms = workspace->group_histograms(team, pass);
        if (digit < DIGITS) {
            workspace->block_histogram(team.rank)[digit] = count;
            atomicAdd(group_histograms + own_group * DIGITS + digit, count);
        }
        team.sync(&workspace->barrier);
        if (digit < DIGITS) {
            total = 0;
#pragma unroll 8
            for (u32 group = 0; group < groups; ++group) {
                const u32 in_group = __ldcg(group_histograms + group * DIGITS + digit);
                total += in_group;
                in_earlier_blocks += group < own_group ? in_group : 0;
            }
#pragma unroll
            for (u32 member = 0; member < GROUP_BLOCKS; ++member) {
                if (member < team.rank % GROUP_BLOCKS) {
                    in_earlier_blocks += __ldcg(workspace->block_histogram(own_group * GROUP_BLOCKS + member) + digit);
                }
            }
        }
    }
    return block_sum_before(total) + in_earlier_blocks;
}

// Returns where the block's first item with this thread's digit goes. A dynamic pass also writes all tiles' offsets.
template <class LoadCode>
DEVICE u32 find_offsets(const Pass& pass, Stage& stage, LoadCode load) {
    const Team team = pass.team;
    u32* tile_offsets = pass.is_dynamic() ? pass.tile_offsets(team.rank * pass.tiles_per_share()) : nullptr;
    if (threadIdx.x < DIGITS) stage.by_digit[threadIdx.x] = 0;
    __syncthreads();
    histogram_of_share(stage, team.share(pass.count, team.rank), pass.digit, tile_offsets, load);
    __syncthreads();
    const u32 count = threadIdx.x < DIGITS ? stage.by_digit[threadIdx.x] : 0;
    const u32 position = scan_histograms(team, pass.workspace, pass.number, count);
    if (tile_offsets) {
        if (threadIdx.x < DIGITS) tile_offsets[threadIdx.x] = position;
        team.sync(&pass.workspace->barrier);
    }
    return position;
}
