"""Whatever is in the cache of CPU kernels, and whatever Numba renames, the answers are right."""

import os
import subprocess
import sys

import pytest

ASK = """
import numpy as np, sys, warpwood as ww
for dtype in sys.argv[1:]:
    assert ww.take(np.array([7, 300, 9], dtype), [1, 2] * 20_000).tolist() == [300, 9] * 20_000
from warpwood.devices.cpu.primitives import _take
print(sum(_take.stats.cache_hits.values()))
"""


def start(cache, *dtypes, first=""):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(cache)}
    return subprocess.Popen([sys.executable, "-c", first + ASK, *dtypes], env=environment, stdout=subprocess.PIPE)


def hits(process):
    output, _ = process.communicate()
    assert process.returncode == 0
    return int(output)


def test_files_that_are_crossed_empty_or_damaged_are_misses(tmp_path):
    assert [hits(process) for process in [start(tmp_path, dtype) for dtype in ("i2", "f8")]] == [0, 0]
    assert hits(start(tmp_path, "i2", "f8")) == 2
    files = sorted(tmp_path.rglob("*.bin"))
    first, second = (file.read_bytes() for file in files)
    for contents in ((second, first), (b"", second[:-9])):
        for file, content in zip(files, contents, strict=True):
            file.write_bytes(content)
        assert hits(start(tmp_path, "i2", "f8")) == 0
    assert hits(start(tmp_path, "i2", "f8")) == 2


def test_a_cache_that_cannot_be_written_is_no_error(tmp_path):
    (tmp_path / "file").touch()
    assert hits(start(tmp_path / "file" / "cache", "i2")) == 0


@pytest.mark.parametrize(
    "renaming",
    [
        "numba.njit(lambda: 0)(); del numba.core.caching.NullCache",
        "result = numba.core.compiler.CompileResult; del result._rebuild, result._reduce",
    ],
    ids=["on import", "on use"],
)
def test_numba_may_lose_its_private_names(renaming, tmp_path):
    assert hits(start(tmp_path, "i2")) == 0
    assert hits(start(tmp_path, "i2", "f8", first=f"import numba; {renaming}")) == 0


@pytest.mark.parametrize("is_terminal", [True, False])
def test_long_compiling_is_explained_once_and_only_on_a_terminal(is_terminal, monkeypatch, capsys):
    from warpwood.devices import notice
    from warpwood.devices.cpu import cache, jit, primitives  # noqa: F401 (ASK above counts as an import of it)

    monkeypatch.setattr(cache, "notice", notice.CompileNotice())
    monkeypatch.setattr(cache.CacheEntry, "write", lambda *_: None)
    monkeypatch.setattr(notice, "PATIENCE_SECONDS", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    double = jit.kernel(lambda number: 2 * number)
    assert (double(1), double(1.5)) == (2, 3)
    assert capsys.readouterr().err.count("warpwood compile") == is_terminal
