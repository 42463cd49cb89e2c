"""The caps on memory and CPU time that Linux's control groups put on this process.

A container sees its own group at the top of the hierarchy. Slurm and systemd put a process several groups down, and may
set the cap on any of them, so every group from the process's own up to the top counts. Both versions are read.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

PROCESS = Path("/proc/self")


class MemoryFiles(NamedTuple):
    """The names of the memory files in one version of cgroups."""

    caps: tuple[str, ...]
    usage: str
    reclaimable: tuple[str, ...]  # in memory.stat: caches that count as used, but that the kernel frees first


VERSION_1 = MemoryFiles(
    ("memory.limit_in_bytes",), "memory.usage_in_bytes", ("total_inactive_file", "total_active_file")
)
# Past memory.high a process is not killed, but it is slowed almost to a halt.
VERSION_2 = MemoryFiles(
    ("memory.max", "memory.high"), "memory.current", ("inactive_file", "active_file", "slab_reclaimable")
)


def free_memory(own_usage: int) -> float:
    """Returns the bytes left under the tightest cap, or inf. A group uses at least `own_usage`, this process's."""
    free = math.inf
    for group in _groups("memory"):
        for files in (VERSION_1, VERSION_2):
            caps = [cap for name in files.caps for cap in _numbers(group / name)]
            if caps:
                free = min(free, min(caps) - max(_usage(group, files), own_usage))
    return free


def core_quota() -> float:
    """Returns how many cores the tightest quota of CPU time keeps busy, or inf."""
    cores = math.inf
    for group in _groups("cpu"):
        version_1 = _numbers(group / "cpu.cfs_quota_us") + _numbers(group / "cpu.cfs_period_us")
        for numbers in (version_1, _numbers(group / "cpu.max")):
            if len(numbers) == 2:  # with no quota there is only the period
                quota, period = numbers
                cores = min(cores, quota / period)
    return cores


def _usage(group: Path, files: MemoryFiles) -> int:
    figures = (line.partition(" ") for line in _read(group / "memory.stat").splitlines())
    reclaimable = sum(int(value) for name, _, value in figures if name in files.reclaimable)
    return sum(_numbers(group / files.usage)) - reclaimable


def _groups(controller: str) -> Iterator[Path]:
    """Yields the folders of the process's group and those above it, in each hierarchy with the controller."""
    for membership in _read(PROCESS / "cgroup").splitlines():
        _, controllers, name = membership.split(":", 2)
        if controllers and controller not in controllers.split(","):
            continue
        group = PurePosixPath(name)
        for top, folder in _mounts(controller if controllers else None):
            inner = group.relative_to(top) if group.is_relative_to(top) else PurePosixPath()
            yield from (folder / part for part in (inner, *inner.parents))


def _mounts(controller: str | None) -> Iterator[tuple[str, Path]]:
    """Yields the top group and the folder of each mount of a version 1 controller, or for None of version 2."""
    for line in _read(PROCESS / "mountinfo").splitlines():
        mount, _, source = line.partition(" - ")
        kind, *_, options = source.split(" ")
        is_version_1 = kind == "cgroup" and controller in options.split(",")
        if is_version_1 or (kind == "cgroup2" and controller is None):
            top, folder = map(_unescape, mount.split(" ")[3:5])
            yield top, Path(folder)


def _unescape(path: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), path)


def _numbers(path: Path) -> list[int]:
    """Returns the numbers in a file, skipping "max" and -1, which mean no cap."""
    return [int(word) for word in _read(path).split() if word.isdecimal()]


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="surrogateescape")
    except OSError:
        return ""
