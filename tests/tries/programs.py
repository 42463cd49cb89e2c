"""The programs that tests/devices/test_compile.py compiles."""

from tests.oracles import dtypes
from warpwood.tries.ip_trie.cuda import ip
from warpwood.tries.trie.cuda import build, complete, decode, entries, merge, programs, scan

PROGRAMS = [
    *(
        programs.program(name, *dtypes(*codes))
        for name in ("insert", "walk", "fuzzy", "text")
        for codes in (("u2", "u1", "i4"), ("u8", "i8", "i8"))
    ),
    *(make(label) for make in (build.order_program, merge.merge_program) for label in dtypes("u2", "u8")),
    programs.program("minimize"),
    complete.ranking_program(),
    *map(entries.entries_program, dtypes("i8", "f8")),
    *(decode.decoding_program(*dtypes(code, "u8")) for code in ("f2", "f4")),
    scan.scan_program(*dtypes("i4")),
    ip.program(),
]
