// Fills the levels of a search tree above its sorted codes, and pads them all. See layouts.py.

#include "warp.cuh"

// An entry of level n is the last of FANOUT^n codes, or padding if the codes end before that.
KERNEL fill_levels(Bits* levels, i64 count, i64 end) {
    for (i64 place = count + grid_thread(); place < end; place += grid_threads()) {
        i64 entry = place, covered = 1;
        for (i64 nodes = greater((count + FANOUT - 1) / FANOUT, 1ll); entry >= nodes * FANOUT;
             nodes = (nodes + FANOUT - 1) / FANOUT) {
            entry -= nodes * FANOUT, covered *= FANOUT;
        }
        const i64 last = (entry + 1) * covered - 1;
        levels[place] = last < count ? levels[last] : ~Bits(0);
    }
}
