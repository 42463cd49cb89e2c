"""The package as users install it, away from the checkout."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
pytest.importorskip("hatchling")


def pip(command, *arguments):
    subprocess.run(
        [sys.executable, "-m", "pip", command, "-q", "--no-deps", "--no-build-isolation", *arguments], check=True
    )


def start(site, cache, *arguments):
    """Its kernels run once and have their own cache, so they are not optimised."""
    environment = os.environ | {"PYTHONPATH": str(site), "XDG_CACHE_HOME": str(cache)}
    environment |= {"NUMBA_OPT": "0", "NUMBA_CACHE_DIR": ""}
    return subprocess.Popen(
        [sys.executable, *arguments], cwd=site.parent, env=environment, stdout=subprocess.PIPE, text=True
    )


def test_a_read_only_wheel_runs_in_several_processes_at_once(tmp_path):
    pip("wheel", "-w", tmp_path, ROOT)
    (wheel,), site = tmp_path.glob("*.whl"), tmp_path / "site"
    needed = {
        str(path.relative_to(ROOT / "src"))
        for pattern in ("*.cu*", "py.typed")
        for path in (ROOT / "src").rglob(pattern)
    }
    assert needed <= set(zipfile.ZipFile(wheel).namelist())
    pip("install", "--no-compile", "--target", site, wheel)
    for package in (site / "warpwood").rglob("__init__.py"):
        package.with_name("__pycache__").touch()  # a file in the folder's place stops even root from writing there
    command = "-c", "import warpwood as ww; print(ww.SearchTree([5, 2]).find([2]))"
    for process in [start(site, tmp_path / "cache", *command) for _ in range(2)]:
        assert (process.communicate()[0], process.returncode) == ("[1]\n", 0)
    assert list((tmp_path / "cache").rglob("*.bin"))
    nowhere = start(site, wheel / "cache", "-c", "import warpwood as ww; print(ww.__file__, ww.topk([1, 2], 1)[1])")
    assert nowhere.communicate()[0] == f"{site / 'warpwood' / '__init__.py'} [1]\n"


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs a clone")
def test_installing_from_a_git_url(tmp_path):
    pip("install", "--target", tmp_path / "site", f"git+{ROOT.as_uri()}")
    process = start(tmp_path / "site", tmp_path / "cache", tmp_path / "site" / "bin" / "warpwood", "info")
    assert process.communicate()[0].startswith("name,value\n")
