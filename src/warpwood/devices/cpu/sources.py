"""Tells when the code behind a compiled kernel has changed."""

from __future__ import annotations

import hashlib
import re
import sys
from functools import cache
from pathlib import Path

OWN_IMPORT = re.compile(r"^from (warpwood[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


@cache
def source_digest(module: str) -> str:
    """Returns a hash of the module and of the warpwood modules that it imports, whose code is inlined in kernels."""
    try:
        source = Path(sys.modules[module].__file__ or "").read_text(encoding="utf-8")
    except OSError as error:
        raise LookupError(f"{module} has no source") from error
    imported = set()
    for parent, names in OWN_IMPORT.findall(source):
        inner = {f"{parent}.{name}" for name in re.findall(r"\w+", names)} & sys.modules.keys()
        imported |= inner or {parent}
    return hashlib.sha256(repr([source, *map(source_digest, sorted(imported))]).encode()).hexdigest()
