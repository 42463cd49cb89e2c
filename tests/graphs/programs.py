"""The programs that tests/devices/test_compile.py compiles."""

from tests.oracles import dtypes
from warpwood.arrays.memory import FLOAT64, UINT32
from warpwood.graphs.cuda import distances, graph
from warpwood.graphs.cuda.router import labels_program, matrices_program, metric_program

PROGRAMS = [
    *(graph.out_program(dtype) for dtype in dtypes("u4", "f8")),
    *(
        distances.program(dtype, distances.FEW_SOURCES, mode)
        for dtype in dtypes("u4", "f8")
        for mode in list(distances.Mode)[1:]
    ),
    *(graph.program(dtype) for dtype in dtypes("u4", "f8")),
    *(
        distances.program(dtype, shape)
        for dtype in dtypes("u4", "u8", "f8")
        for shape in (distances.FEW_SOURCES, distances.MANY_SOURCES)
    ),
    *(make(dtype) for make in (metric_program, labels_program, matrices_program) for dtype in (UINT32, FLOAT64)),
]
