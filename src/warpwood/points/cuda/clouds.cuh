// The kernels' view of `Clouds` in layout.py.

#include "layout.cuh"

struct Clouds {
    Real* points;
    const i64* lengths;
    i64 count, size;

    DEVICE u32 length(u32 cloud) const { return lengths ? lesser(greater(lengths[cloud], 0ll), size) : size; }
};
