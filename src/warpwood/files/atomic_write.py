"""Replaces a file atomically, without making it readable to anyone who could not read the old one."""

from __future__ import annotations

import contextlib
import os
import stat
import sys
from collections.abc import Iterable

ACCESS_LIST = "system.posix_acl_access"
LONGEST_STEM = 50  # characters of the file's name that are kept in the draft's, so that it stays within 255 bytes


def replace_file(path: str, pieces: Iterable[bytes | memoryview]) -> None:
    """Writes a file. The old one stays until the new one is on the disk, and after the rename nothing is raised."""
    path = os.path.realpath(path)
    folder, name = os.path.split(path)
    old = os.stat(path) if os.path.exists(path) else None
    if old is not None and not stat.S_ISREG(old.st_mode):
        raise OSError(f"{path} is not a regular file, so it cannot be replaced")
    draft = os.path.join(folder, f"{name[:LONGEST_STEM]}.{os.urandom(4).hex()}.partial")
    mode = 0o666 if old is None else 0o600  # the umask narrows it
    try:
        unnamed = _open_unnamed(folder, mode)
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)
        with open(os.open(draft, flags, mode) if unnamed is None else unnamed, "wb") as file:
            file.writelines(pieces)
            file.flush()
            if old is not None and os.name == "posix":
                _copy_permissions(path, old, file.fileno())
            _flush_to_disk(file.fileno())
            if unnamed is not None:
                # Python follows the link only if it is given a folder too, which an absolute path then overrides.
                os.link(f"/proc/self/fd/{unnamed}", draft, src_dir_fd=unnamed)
        os.replace(draft, path)
    except BaseException as error:
        with contextlib.suppress(OSError):
            os.unlink(draft)
        if isinstance(error, OSError) and error.errno:
            raise OSError(error.errno, error.strerror, path) from None
        raise
    _sync_folder(folder)


def _open_unnamed(folder: str, mode: int) -> int | None:
    """Opens a file that vanishes if the process is killed. Returns None where the system has no such files."""
    if hasattr(os, "O_TMPFILE") and os.path.isdir("/proc/self/fd"):
        with contextlib.suppress(OSError):
            return os.open(folder, os.O_TMPFILE | os.O_WRONLY, mode)
    return None


def _copy_permissions(path: str, old: os.stat_result, new: int) -> None:
    # Anyone may change the group to one of their own; only root may change the owner.
    for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
        with contextlib.suppress(OSError):
            os.fchown(new, owner, group)
    mode = stat.S_IMODE(old.st_mode)
    if os.fstat(new).st_gid != old.st_gid:  # the new group gets no more than everyone did
        mode &= ~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3
    if hasattr(os, "getxattr"):
        with contextlib.suppress(OSError):  # the new file may have inherited an ACL that the old one did not have
            os.removexattr(new, ACCESS_LIST)
        with contextlib.suppress(OSError):
            os.setxattr(new, ACCESS_LIST, os.getxattr(path, ACCESS_LIST))
    with contextlib.suppress(OSError):  # some file systems have no modes
        os.fchmod(new, mode)


def _flush_to_disk(descriptor: int) -> None:
    """Flushes a file. On macOS fsync leaves the data in the drive's cache, so F_FULLFSYNC is tried first."""
    if sys.platform == "darwin":
        import fcntl

        with contextlib.suppress(OSError):
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
    os.fsync(descriptor)


def _sync_folder(folder: str) -> None:
    """Flushes the rename to the disk, if the folder can be opened and its file system supports that."""
    with contextlib.suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            _flush_to_disk(descriptor)
        finally:
            os.close(descriptor)
