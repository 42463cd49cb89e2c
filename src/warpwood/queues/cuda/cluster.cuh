// A cluster is a run of CLUSTER blocks that can use each other's shared memory, and meet at a barrier in hardware.
// Cards before sm_90 have none. There the first block of each run does all the work, and the others leave at once.
// A file that defines IN_CLUSTERS has its kernels launched in clusters.

#if __CUDA_ARCH__ >= 900 && defined(IN_CLUSTERS)
#undef KERNEL_FITTING
#define KERNEL_FITTING(blocks) \
    extern "C" __global__ void __cluster_dims__(CLUSTER, 1, 1) __launch_bounds__(THREADS, blocks)

constexpr u32 WORKING_BLOCKS = CLUSTER;

// Waits for all the threads of the cluster, and makes their writes visible.
DEVICE void cluster_sync() {
    if constexpr (CLUSTER == 1) {
        __syncthreads();
    } else {
        asm volatile("barrier.cluster.arrive;\nbarrier.cluster.wait;" ::: "memory");
    }
}

// The same address in another block's shared memory. That block must have started, and not end while this is in use.
template <class T>
DEVICE T* in_block(u32 rank, T* shared) {
    if constexpr (CLUSTER > 1) asm("mapa.u64 %0, %1, %2;" : "=l"(shared) : "l"(shared), "r"(rank));
    return shared;
}
#else
constexpr u32 WORKING_BLOCKS = 1;

DEVICE void cluster_sync() { __syncthreads(); }

template <class T>
DEVICE T* in_block(u32, T* shared) {
    return shared;
}
#endif

DEVICE u32 cluster_rank() { return blockIdx.x % CLUSTER; }
