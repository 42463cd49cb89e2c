// Enough of CUDA to run the kernels, unchanged, under a host compiler.
//
// The threads of a block are fibers on one host thread. They run in a shuffled order, each until its next barrier or
// warp collective, so a missing barrier gives a wrong answer and a divergent one aborts. Blocks run one after another,
// or on a host thread each when they must wait for each other. It shows nothing about memory ordering or speed.

#undef _FORTIFY_SOURCE  // it would forbid jumping between stacks
#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#define __CUDA_ARCH__ 750
#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __shared__ static thread_local
#define LARGE_SHARED(name) __shared__ uint4 name[SHARED_BYTES / sizeof(uint4)]
#define WHILE_WAITING sched_yield()

struct alignas(16) uint4 {
    unsigned x, y, z, w;
};
struct alignas(16) ulonglong2 {
    unsigned long long x, y;
};
struct Dimension {
    unsigned x;
};

// Defined in scheduler.cpp.
extern __thread Dimension threadIdx, blockIdx, gridDim;
void __syncthreads();
int __syncthreads_count(bool vote);
inline bool __syncthreads_or(bool vote) { return __syncthreads_count(vote); }
// Gives the values that the 32 lanes of this warp passed. `site` tells collectives apart.
const unsigned long long* exchange(unsigned long long value, int site);

template <class T>
T from_any_lane(T value, unsigned lane, int site) {
    unsigned long long word = 0;
    memcpy(&word, &value, sizeof(T));
    memcpy(&value, exchange(word, site) + lane % 32, sizeof(T));
    return value;
}
template <class T>
T __shfl_sync(unsigned, T value, unsigned lane) {
    return from_any_lane(value, lane, 1);
}
template <class T>
T __shfl_xor_sync(unsigned, T value, unsigned distance) {
    return from_any_lane(value, threadIdx.x ^ distance, 2);
}
template <class T>
T __shfl_up_sync(unsigned, T value, unsigned distance) {
    return from_any_lane(value, threadIdx.x % 32 < distance ? threadIdx.x : threadIdx.x - distance, 3);
}
inline unsigned __ballot_sync(unsigned, bool vote) {
    const unsigned long long* votes = exchange(vote, 4);
    unsigned lanes = 0;
    for (unsigned lane = 0; lane < 32; ++lane) lanes |= unsigned(votes[lane]) << lane;
    return lanes;
}
inline unsigned __match_any_sync(unsigned, unsigned value) {
    const unsigned long long* values = exchange(value, 6);
    unsigned lanes = 0;
    for (unsigned lane = 0; lane < 32; ++lane) lanes |= unsigned(values[lane] == value) << lane;
    return lanes;
}
inline void __syncwarp() { exchange(0, 5); }
inline void __threadfence() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }

inline void __trap() { fflush(stdout), abort(); }
inline float __fsqrt_rn(float value) { return sqrtf(value); }
inline double __dmul_rn(double first, double second) { return first * second; }
inline unsigned long long __umul64hi(unsigned long long first, unsigned long long second) {
    return static_cast<unsigned __int128>(first) * second >> 64;
}
inline int __popc(unsigned value) { return __builtin_popcount(value); }
inline int __ffs(unsigned value) { return __builtin_ffs(value); }
inline int __clz(unsigned value) { return value ? __builtin_clz(value) : 32; }
inline int __clzll(unsigned long long value) { return value ? __builtin_clzll(value) : 64; }

template <class T>
T __ldg(const T* address) {
    return *address;
}
#define __ldcg __ldg
#define __ldcs __ldg
template <class T>
void __stcs(T* address, T value) {
    *address = value;
}

template <class T, class Change>
T update_atomically(T* address, Change change) {
    T old = *address, changed;
    do {
        changed = change(old);
    } while (!__atomic_compare_exchange(address, &old, &changed, true, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST));
    return old;
}
template <class T, class U>
T atomicAdd(T* address, U value) {
    return update_atomically(address, [=](T old) { return T(old + value); });
}
template <class T>
T atomicMin(T* address, T value) {
    return update_atomically(address, [=](T old) { return value < old ? value : old; });
}
template <class T>
T atomicMax(T* address, T value) {
    return update_atomically(address, [=](T old) { return value > old ? value : old; });
}
template <class T>
T atomicOr(T* address, T value) {
    return update_atomically(address, [=](T old) { return old | value; });
}
template <class T>
T atomicCAS(T* address, T expected, T value) {
    return update_atomically(address, [=](T old) { return old == expected ? value : old; });
}

// Calls a kernel with the arguments that a table of pointers leads to, as the driver does.
template <class... Parameters>
void call_with(void (*kernel)(Parameters...), void** table) {
    struct Call {
        Call(void (*kernel)(Parameters...), Parameters... arguments) { kernel(arguments...); }
    };
    Call{kernel, *static_cast<Parameters*>(*table++)...};  // braces evaluate left to right
}
