"""Opens a file or stdin, gzipped or not, and puts its name in errors."""

from __future__ import annotations

import gzip
import io
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache

from warpwood.files.tables.options import AmbiguousFileError

STDIN = "-"
GZIP = b"\x1f\x8b"
UNSUPPORTED = {  # by the first bytes
    "a workbook; save the sheet as CSV": rb"\xd0\xcf\x11\xe0|PK\x03\x04.*(xl/|\[Content_Types\]|\.spreadsheet)",
    "a zip archive; unpack it": rb"PK\x03\x04",
    "a tar, bzip2, xz or zstd file; unpack it": rb".{257}ustar[\0 ].?\0|BZh[1-9]1AY&SY|\xfd7zXZ|\x28\xb5\x2f\xfd",
    "not UTF-8 text but UTF-16; save it as UTF-8": rb"\xff\xfe|\xfe\xff",
}

# A second buffer round stdin fills up before `peek` returns, however slowly a pipe delivers.
_buffered = lru_cache(maxsize=1)(io.BufferedReader)


@contextmanager
def open_input(path: str) -> Iterator[io.BufferedReader | gzip.GzipFile]:
    """A stream of the file's bytes, decompressed if it is gzipped."""
    with standard_input() if path == STDIN else open(path, "rb") as file:
        stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(GZIP) else file
        start = stream.peek(io.DEFAULT_BUFFER_SIZE)
        for kind, signature in UNSUPPORTED.items():
            if re.match(signature, start, re.DOTALL):
                raise ValueError(f"it is {kind}")
        yield stream


def not_utf8(error: UnicodeDecodeError, first_line: int = 1) -> ValueError:
    """The error to raise for a bad byte. `first_line` is the line on which the decoded bytes began."""
    line = first_line + error.object.count(b"\n", 0, error.start)
    return ValueError(f"line {line} is not UTF-8 text")


def standard_input() -> io.BufferedReader:
    if sys.stdin is None or sys.stdin.closed:
        raise ValueError("it can be read only once")
    return _buffered(sys.stdin.buffer)


@contextmanager
def errors_with_path(path: str) -> Iterator[None]:
    """Turns any error in the file's content into a ValueError that starts with its path."""
    name = "stdin" if path == STDIN else path
    try:
        yield
    except AmbiguousFileError as error:
        raise AmbiguousFileError(f"{name}: {error.problem}", error.readings) from None
    except (ValueError, TypeError, EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"{name}: {error}") from None
