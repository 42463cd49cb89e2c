// Builds the levels of a search tree: the lowest by a merge, unless a sort made it, and then the rest. See layout.py.

#include "devices/cuda/common/warp.cuh"

// Returns how many of the sorted `codes`, from `low` to `high` of them, come before `code`.
DEVICE u32 count_before(const Bits* codes, u32 low, u32 high, Bits code, bool ties_too) {
    return partition_point(low, high, [=](u32 at) { return codes[at] < code || (ties_too && codes[at] == code); });
}

// Sorted codes with their rows.
struct Run {
    const Bits* codes;
    const u32* rows;
    u32 size;
};

// Each entry moves up by the number of entries of the other run that come before it; the older run wins ties. A block
// takes TILE entries of one run, whose first and last narrow the search for all.
KERNEL merge(Run older, Run newer, Bits* levels, u32* rows) {
    __shared__ u32 bounds[2];
    const u32 older_tiles = (older.size + TILE - 1) / TILE;
    const bool is_newer = blockIdx.x >= older_tiles;
    const Run own = is_newer ? newer : older, other = is_newer ? older : newer;
    const u32 first = (blockIdx.x - is_newer * older_tiles) * TILE;
    const u32 end = lesser(first + TILE, own.size);
    if (threadIdx.x < 2) {
        const Bits code = own.codes[threadIdx.x ? end - 1 : first];
        bounds[threadIdx.x] = count_before(other.codes, 0, other.size, code, is_newer);
    }
    __syncthreads();
    for (u32 entry = first + threadIdx.x; entry < end; entry += THREADS) {
        const Bits code = own.codes[entry];
        const u32 row = own.rows[entry];
        const u32 index = entry + count_before(other.codes, bounds[0], bounds[1], code, is_newer);
        levels[index] = code;
        rows[index] = row;
    }
}

DEVICE i64 nodes_for(i64 entries) { return (entries + FANOUT - 1) / FANOUT; }

// Fills the entries from `count` to `end`. An entry of level n is the last of FANOUT^n codes, or padding if the codes
// end before that. So every level is read straight from the lowest, and none waits for another.
KERNEL fill_levels(Bits* levels, i64 count, i64 end) {
    for (i64 index = count + grid_thread(); index < end; index += grid_threads()) {
        i64 entry = index;  // within its level, once those below are taken off
        i64 covered = 1;    // codes under an entry of that level
        for (i64 nodes = greater(nodes_for(count), 1ll); entry >= nodes * FANOUT; nodes = nodes_for(nodes)) {
            entry -= nodes * FANOUT;
            covered *= FANOUT;
        }
        const i64 last = (entry + 1) * covered - 1;
        levels[index] = last < count ? levels[last] : ~Bits(0);
    }
}
