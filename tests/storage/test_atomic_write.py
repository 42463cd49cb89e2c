"""What a save does to the file that it replaces, and what it leaves if it fails."""

import errno
import os
import struct
import subprocess
import sys

import pytest

import warpwood as ww
from warpwood.files.atomic_write import ACCESS_LIST

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs modes, resource limits and signals")

SAVE = (
    "import os, resource, signal, sys, warpwood as ww; tree = ww.SearchTree(range(10**5)); {}; tree.save(sys.argv[1])"
)
KILL = "os.fsync = lambda _: os.kill(os.getpid(), signal.SIGKILL)"


@pytest.fixture
def old(tmp_path):
    ww.SearchTree([7]).save(tmp_path / "saved")
    return tmp_path / "saved"


def save_with(mishap, path):
    return subprocess.run([sys.executable, "-c", SAVE.format(mishap), path], capture_output=True, text=True)


def test_a_full_disk_leaves_the_old_file_alone(old):
    assert "OSError" in save_with("resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))", old).stderr
    assert (os.listdir(old.parent), ww.load(old).keys.tolist()) == (["saved"], [7])


def test_a_killed_save_leaves_nothing_where_files_can_be_unnamed(old):
    try:
        os.close(os.open(old.parent, os.O_TMPFILE | os.O_WRONLY))
    except (OSError, AttributeError):
        pytest.skip("needs a file system with unnamed files")
    assert save_with(KILL, old).returncode == -9
    assert (os.listdir(old.parent), ww.load(old).keys.tolist()) == (["saved"], [7])


def test_elsewhere_it_leaves_a_private_draft_that_says_what_it_is(old):
    old.chmod(0o600)
    assert save_with(f"vars(os).pop('O_TMPFILE', None); {KILL}", old).returncode == -9
    (draft,) = old.parent.glob("saved.*.partial")
    assert (draft.stat().st_mode & 0o777, ww.load(old).keys.tolist()) == (0o600, [7])


def test_a_new_file_follows_the_umask(tmp_path):
    before = os.umask(0o027)
    try:
        ww.Trie(["a"]).save(tmp_path / ("é" * 120))
    finally:
        os.umask(before)
    assert (tmp_path / ("é" * 120)).stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize("mode", [0o600, 0o444, 0o666])
def test_the_mode_stays_also_through_a_link(old, mode):
    old.chmod(mode)
    (old.parent / "link").symlink_to(old)
    ww.SearchTree([8]).save(old.parent / "link")
    assert (old.stat().st_mode & 0o777, ww.load(old).keys.tolist()) == (mode, [8])


def test_the_owner_stays_where_that_is_allowed(old, monkeypatch):
    if os.geteuid():
        pytest.skip("only root gives files away")
    os.chown(old, 1234, 5678)
    old.chmod(0o640)
    ww.SearchTree([8]).save(old)
    assert (old.stat().st_uid, old.stat().st_gid, old.stat().st_mode & 0o777) == (1234, 5678, 0o640)

    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(os, "fchown", refuse)
    ww.SearchTree([9]).save(old)
    assert old.stat().st_mode & 0o777 == 0o600, "another group must not inherit the right to read"


def test_an_access_list_stays(old):
    owner, user, group, mask, other, anyone = 1, 2, 4, 16, 32, 2**32 - 1
    entries = [(owner, 6, anyone), (user, 4, 1234), (group, 0, anyone), (mask, 4, anyone), (other, 0, anyone)]
    access = struct.pack("<I", 2) + b"".join(struct.pack("<HHI", *entry) for entry in entries)
    try:
        os.setxattr(old, ACCESS_LIST, access)
    except (OSError, AttributeError):
        pytest.skip("needs a file system with access lists")
    ww.SearchTree([8]).save(old)
    assert os.getxattr(old, ACCESS_LIST) == access


def test_a_save_that_has_replaced_the_file_does_not_raise(old, monkeypatch):
    def sync_only_files(descriptor):
        if os.path.isdir(descriptor):
            raise OSError(errno.EINVAL, "this file system cannot sync a folder")

    monkeypatch.setattr(os, "fsync", sync_only_files)
    ww.SearchTree([8]).save(old)
    assert ww.load(old).keys.tolist() == [8]


@pytest.mark.skipif(os.name != "posix", reason="needs fcntl")
def test_macos_is_asked_to_empty_the_drives_cache(tmp_path, monkeypatch):
    import fcntl

    tree, commands = ww.SearchTree([1]), []
    monkeypatch.setattr("sys.platform", "darwin")
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", lambda _, command: commands.append(command))
    tree.save(tmp_path / "tree.ww")
    assert commands == [51, 51]  # the file, and its folder
