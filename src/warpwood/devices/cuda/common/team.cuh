// A team is a run of consecutive blocks that work on one job and meet at barriers: a grid group of CUDA's cooperative
// groups, except that one launch may hold many. A team of more than one block needs a cooperative launch, in which all
// blocks run at once.

#include "warp.cuh"

// The emulator lets other blocks run here.
#ifndef WHILE_WAITING
#define WHILE_WAITING
#endif

// Reads what another block may have written, bypassing this multiprocessor's cache.
template <class T>
DEVICE T load_fresh(const T* address) {
    return *static_cast<const volatile T*>(address);
}

// The consecutive items that one block of a team takes.
struct Share {
    u32 begin, end;
};

struct Team {
    u32 size;  // in blocks
    u32 rank;  // of this block

    DEVICE u32 thread() const { return rank * THREADS + threadIdx.x; }
    DEVICE u32 threads() const { return size * THREADS; }

    // A block's even share of `count` items. It starts on a multiple of WARP.
    DEVICE Share share(u32 count, u32 block) const {
        const u64 each = size == 1 ? count : (count / size / WARP + 1) * WARP;
        return {u32(lesser<u64>(block * each, count)), u32(lesser<u64>((block + 1) * each, count))};
    }

    // Waits for the team, and makes its writes visible. `barrier` is the team's own word, zero at first. The blocks'
    // additions total 2^31, so its top bit flips exactly when the last one arrives, and it needs no reset.
    DEVICE void sync(u32* barrier) const {
        __syncthreads();
        if (size == 1) return;
        if (threadIdx.x == 0) {
            constexpr u32 TOP_BIT = 1u << 31;
            __threadfence();
            const u32 before = atomicAdd(barrier, rank == 0 ? TOP_BIT - (size - 1) : 1);
            while (!((before ^ load_fresh(barrier)) & TOP_BIT)) {
                WHILE_WAITING;
            }
            __threadfence();
        }
        __syncthreads();
    }
};
