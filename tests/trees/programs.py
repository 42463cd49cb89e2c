"""The programs that tests/devices/test_compile.py compiles."""

import numpy as np

from tests.oracles import dtypes
from warpwood.trees.binary_tree.cuda import binary_tree
from warpwood.trees.interval_tree.cuda import intervals
from warpwood.trees.search_tree.cuda import search_tree, windows

PROGRAMS = [
    *(search_tree.program(dtype, 32 << 10) for dtype in dtypes("i4", "f4", "f8", "M8[s]")),
    search_tree.levels_program(*dtypes("u8")),
    *(search_tree.segments_program(dtype) for dtype in dtypes("f4", "i8")),
    search_tree.asof_program(),
    *(binary_tree.partition_program(dtype) for dtype in dtypes("f4", "i8")),
    binary_tree.number_program(*dtypes("u8")),
    binary_tree.find_program(*dtypes("f4")),
    windows.program(),
    *(intervals.program(np.dtype(code)) for code in ("i8", "f8")),
]
