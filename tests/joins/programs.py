"""The programs that tests/devices/test_compile.py compiles."""

from warpwood.joins.cuda import windows

PROGRAMS = [windows.program()]
