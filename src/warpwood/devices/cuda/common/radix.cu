// Sorts keys into their codes, each with a tag: the given one, or else its position. radix.cuh has the method.

#include "radix.cuh"

KERNEL_FITTING(BLOCKS)
sort(const Key* keys, const u32* tags, u32 count, bool reverse, u32* workspace, Columns spare, Columns sorted) {
    const auto source = [=](u32 index) {
        const Code code = encode(__ldg(reinterpret_cast<const Bits*>(keys) + index)) ^ (reverse ? GREATEST_CODE : 0);
        return Tagged{code, tags ? __ldg(tags + index) : index};
    };
    const auto sink = [=](u32 position, Tagged item) { sorted.store(position, item); };
    const Team team = {gridDim.x, blockIdx.x};
    radix_sort(team, reinterpret_cast<Workspace*>(workspace), count, source, sink, {spare, sorted});
}
