// Does the job of radix.cu for up to FEW keys, in one block's shared memory.

#include "order.cuh"
#include "sort.cuh"

KERNEL sort_few(const Key* keys, const u32* tags, u32 count, bool reverse, Bits* sorted_codes, u32* sorted_tags) {
    __shared__ Numbered entries[FEW];
    for (u32 index = threadIdx.x; index < count; index += THREADS) {
        entries[index] = {index, encode(reinterpret<Bits>(keys[index])) ^ (reverse ? GREATEST_CODE : 0)};
    }
    __syncthreads();
    sort_in_block(entries, count);
    for (u32 index = threadIdx.x; index < count; index += THREADS) {
        sorted_codes[index] = entries[index].code;
        sorted_tags[index] = tags ? tags[entries[index].number] : entries[index].number;
    }
}
