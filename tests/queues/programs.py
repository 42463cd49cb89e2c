"""The programs that tests/devices/test_compile.py compiles."""

import numpy as np

from tests.oracles import BFLOAT16, dtypes
from warpwood.devices.cuda.common import radix
from warpwood.queues.bucket_queue.cuda import bucket_queue
from warpwood.queues.cuda import records, topk, topk_plan, topk_ragged
from warpwood.queues.heap.cuda import heap
from warpwood.queues.priority_queue.cuda import priority_queue
from warpwood.queues.sum_tree.cuda import sum_tree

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
    *(records.unpack_program(dtype) for dtype in dtypes("u1", "f8")),
    topk_plan.merge_program(*dtypes("f4")),
    topk.transpose_program(*dtypes("u2")),
    topk_ragged.program(),
    records.program(),
    sum_tree.program(),
    *(module.program(dtype) for module in (heap, priority_queue, bucket_queue) for dtype in dtypes("u1", "f8")),
    *(heap.build_program(dtype) for dtype in dtypes("u1", "f8")),
    topk_plan.select_program(np.dtype("f4"), topk_plan.WIDE._replace(cluster=8)),
    topk_plan.unsorted_program(np.dtype("f2"), 1),
    topk_plan.unsorted_program(np.dtype("i8"), 8),
]
