"""The programs that tests/devices/test_compile.py compiles."""

from warpwood.arrays.memory import FLOAT64
from warpwood.devices.cuda.common import radix
from warpwood.points.cuda import programs
from warpwood.points.layout import FLOAT32

USUAL, MIXED = programs.Variant(FLOAT32, FLOAT32, 3, False), programs.Variant(FLOAT32, FLOAT64, 2, True)
PROGRAMS = [
    programs.queries_program(FLOAT64, FLOAT64),
    programs.build_program(FLOAT32),
    programs.build_program(FLOAT64),
    programs.sort_program(FLOAT32, radix.SMALL),
    programs.clouds_program(FLOAT32),
    programs.brute_force_program(USUAL, 20),
    programs.nearest_program(USUAL, 16, False),
    programs.nearest_program(MIXED, 1, True),
    programs.many_program(MIXED),
    programs.radius_program(USUAL),
    programs.lists_program(FLOAT64),
]
