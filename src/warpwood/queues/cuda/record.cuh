// An entry of a queue, as in layout.py.

#include "devices/cuda/common/warp.cuh"
#include "state.cuh"

// It beats no record.
DEVICE Record last_record() { return {~0ull, 0x7fffffffffffffff, -1}; }
