"""The programs that tests/devices/test_compile.py compiles."""

import numpy as np

from tests.oracles import BFLOAT16, dtypes
from warpwood.devices.cuda.common import radix
from warpwood.queues.cuda import records, topk, topk_plan
from warpwood.queues.heap.cuda import heap

TOPK_DTYPES = dtypes("u1", "f2", BFLOAT16, "f4", "i8")
PROGRAMS = [
    *(topk_plan.short_program(dtype, 8, 2) for dtype in TOPK_DTYPES),
    *(topk_plan.maxima_program(dtype) for dtype in TOPK_DTYPES),
    *(
        topk_plan.select_program(dtype, kind)
        for dtype in TOPK_DTYPES[2:]
        for kind in (topk_plan.NARROW, topk_plan.WIDE, topk_plan.LARGE)
    ),
    *(topk_plan.sort_program(dtype, radix.SMALL) for dtype in dtypes("f4", "f8")),
    *(records.pack_program(dtype) for dtype in dtypes("u1", "f8")),
    topk_plan.merge_program(*dtypes("f4")),
    topk.transpose_program(*dtypes("u2")),
    records.program(),
    heap.program(),
    *(heap.build_program(dtype) for dtype in dtypes("u1", "f8")),
    topk_plan.select_program(np.dtype("f4"), topk_plan.WIDE._replace(cluster=8)),
    topk_plan.unsorted_program(np.dtype("f2"), 1),
    topk_plan.unsorted_program(np.dtype("i8"), 8),
]
