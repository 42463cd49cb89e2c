// How a program declares its kernels.

#define KERNEL extern "C" __global__ void __launch_bounds__(THREADS)
// A kernel whose registers are capped so that this many blocks fit on a multiprocessor.
#define KERNEL_FITTING(blocks) extern "C" __global__ void __launch_bounds__(THREADS, blocks)
// The block's SHARED_BYTES, which unlike __shared__ variables may pass 48 KB.
#ifndef LARGE_SHARED
#define LARGE_SHARED(name) extern __shared__ uint4 name[]
#endif
