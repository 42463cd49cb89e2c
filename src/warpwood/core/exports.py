"""Imports each family when it is first used, so that a program pays only for those that it needs."""

from __future__ import annotations

import importlib
import os
from typing import Any

from warpwood.system.forks import blocks_forks

MODULES: dict[str, str] = {}  # by public name; the package's __init__.py fills it


def export_later(module: str, *names: str) -> None:
    MODULES.update(dict.fromkeys(names, module))


@blocks_forks
def import_export(name: str) -> Any:
    return getattr(importlib.import_module(MODULES[name]), name)


def import_every_export() -> None:
    for name in MODULES:
        import_export(name)


# Unpickling imports a family outside any fork barrier, and a child forked meanwhile would wait for that import forever.
# So the first fork imports them all. Hooks run in reverse order, so this runs before the one that takes the barriers.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=import_every_export)
