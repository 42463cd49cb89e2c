"""The programs that tests/devices/test_compile.py compiles."""

from tests.oracles import dtypes
from warpwood.tries.ip_trie.cuda import ip
from warpwood.tries.trie.cuda import complete, decode, entries, merge, programs, replace, scan

PROGRAMS = [
    *(
        programs.program(name, *dtypes(*codes))
        for name in ("small_build", "large_build", "walk", "fuzzy", "text")
        for codes in (("u2", "u1", "i4"), ("u8", "i8", "i8"))
    ),
    *map(merge.merge_program, dtypes("u2", "u8")),
    programs.program("shortcuts", *dtypes("u8")),
    complete.ranking_program(),
    *map(entries.entries_program, dtypes("i8", "f8")),
    *(decode.decoding_program(*dtypes(code, "u8")) for code in ("f2", "f4")),
    scan.scan_program(*dtypes("i4")),
    replace.replace_program(*dtypes("i4")),
    ip.program(),
]
