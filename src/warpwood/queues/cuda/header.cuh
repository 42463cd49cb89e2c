// How the blocks of a launch share the header of a structure that lives on the card.
//
// Every thread reads the header as the launch starts. So it is written back only after a barrier.

#include "devices/cuda/common/team.cuh"
#include "state.cuh"

// Integers or real numbers of 4 or 8 bytes, which spares a launch to widen them.
struct Numbers {
    void* values;
    u32 bytes;

    DEVICE i64 integer(i64 index) const {
        return bytes == 8 ? static_cast<const i64*>(values)[index] : static_cast<const i32*>(values)[index];
    }
    DEVICE f64 real(i64 index) const {
        return bytes == 8 ? static_cast<const f64*>(values)[index] : static_cast<const f32*>(values)[index];
    }
    DEVICE void set_real(i64 index, f64 value) const {
        if (bytes == 8) static_cast<f64*>(values)[index] = value;
        if (bytes == 4) static_cast<f32*>(values)[index] = value;
    }
};

constexpr u64 LAST_PLACE = (1ull << PLACE_BITS) - 1;

DEVICE u64 fault_word(u32 kind, i64 place) { return u64(kind) << PLACE_BITS | (LAST_PLACE - place); }
DEVICE void report(Header* header, u64 fault) {
    if (fault) atomicMax(&header->fault, fault);
}
DEVICE u32 kind_of(u64 fault) { return fault >> PLACE_BITS; }
DEVICE i64 place_of(u64 fault) { return ~fault & LAST_PLACE; }

DEVICE void stop(Header* header, Bell bell, u64 culprit = 0) {
    header->culprit = culprit;
    header->is_stopped = 1;
    bell.ring(bell.number);
}

// All the blocks of a launch, which run at once.
struct Grid {
    Header* header;
    u32 turn;
    bool has_met = false;

    DEVICE explicit Grid(Header* own) : header(own), turn(own->turn) {}

    // Neighbouring warps lie in different blocks, so that a little work is spread over many multiprocessors.
    DEVICE static i64 thread() { return (i64(warp_id()) * gridDim.x + blockIdx.x) * WARP + lane_id(); }
    DEVICE bool is_leader() const { return blockIdx.x == 0 && threadIdx.x == 0; }

    DEVICE void sync() {
        Team{gridDim.x, blockIdx.x}.sync(&header->barrier);
        has_met = true;
    }

    // A word that all may add to. Three take turns, so that one can be cleared while the last is still being read.
    DEVICE u64* tally() const { return header->tallies + turn; }

    // Waits for all, and returns the tally.
    DEVICE u64 count() {
        const u64* total = tally();
        turn = (turn + 1) % 3;
        if (is_leader()) *tally() = 0;
        sync();
        return load_fresh(total);
    }
};
