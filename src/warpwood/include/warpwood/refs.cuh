// Refs: warpwood's structures as arguments of your own CUDA kernels, for NVRTC and nvcc, from C++17.
//
// `structure.ref()` in Python gives the value of a parameter that is declared with one of the types at the end of this
// file. Each call is one thread's work, with no barrier and no shared memory, so it may stand in divergent code. The
// manual's page "In your own kernels" says what each returns. All in `warpwood::detail` is private.

#pragma once

#ifdef DEVICE
#error "include <warpwood/refs.cuh> before you define DEVICE"
#endif

#ifndef __CUDACC_RTC__
#include <math.h>
#include <stdio.h>
#include <string.h>
#endif

namespace warpwood {
namespace detail {

// clang-format off
#include "../../devices/cuda/common/types.cuh"

// A hash of this header and all that it includes, which a test keeps current. A ref of another version is refused.
constexpr u32 REFS_VERSION = 0xec73573e;
// These are settings of the batch kernels too. A test compares them.
constexpr u32 NO_ROW = 0xffffffff, LEAF = 16, KEY_FLAG = 0x80000000, SCANNED_EDGES = 8, FAN_BITS = 5;
constexpr u32 RESERVED_ARRIVALS = 1024, REF_WORDS = 24;

#include "../../devices/cuda/common/codes.cuh"
#include "../../devices/cuda/common/ref.cuh"
#include "../../points/cuda/tree.cuh"
#include "../../points/cuda/probe.cuh"
#include "../../points/cuda/walk.cuh"
#include "../../points/cuda/ref.cuh"
#include "../../queues/cuda/state.cuh"
#include "../../queues/heap/cuda/binary_heap.cuh"
#include "../../queues/heap/cuda/ref.cuh"
#include "../../queues/sum_tree/cuda/sums.cuh"
#include "../../queues/sum_tree/cuda/ref.cuh"
#include "../../trees/search_tree/cuda/tree.cuh"
#include "../../trees/search_tree/cuda/ref.cuh"
#include "../../tries/trie/cuda/automaton.cuh"
#include "../../tries/trie/cuda/ref.cuh"
// clang-format on

}  // namespace detail

using detail::HeapRef;     // <Priority>: push(shard, priority, item), pop(shard), size(shard)
using detail::PointsRef;   // <Real, dimensions>: nearest(point, rows, distances)
using detail::SumTreeRef;  // sample(u), total()
using detail::TreeRef;     // <Key>: lower_bound(key), upper_bound(key), find(key)
using detail::TrieRef;     // root(), step(state, symbol), row_at(state)

}  // namespace warpwood

#undef DEVICE
