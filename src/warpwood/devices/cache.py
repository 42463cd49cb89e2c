"""The disk cache of compiled kernels. A file that is missing, damaged or for another key is a miss, not an error.

Each file is named by a hash of its key, which holds all that the kernel depends on, and is created by an atomic rename.
So processes can fill a cache at the same time. A file starts with a digest of its key and content.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
from collections.abc import Sequence
from pathlib import Path

import platformdirs

DIGEST_BYTES = hashlib.sha256().digest_size


def user_folder() -> Path:
    return Path(platformdirs.user_cache_dir("warpwood"))


class CacheEntry:
    """One kernel's file. It is read from any of the folders, and written to the first that allows it."""

    def __init__(self, folders: Sequence[Path], name: str, key: object) -> None:
        self._key = hashlib.sha256(repr((name, key)).encode()).digest()
        self._paths = [folder / f"{name}-{self._key.hex()[:32]}.bin" for folder in folders]

    def read(self) -> bytes | None:
        for path in self._paths:
            with contextlib.suppress(OSError):
                stored = path.read_bytes()
                if stored[:DIGEST_BYTES] == self._digest(stored[DIGEST_BYTES:]):
                    return stored[DIGEST_BYTES:]
        return None

    def write(self, content: bytes) -> None:
        """Stores the content. If no folder is writable it does nothing, and every process compiles for itself."""
        for path in self._paths:
            draft = path.with_suffix(f".{os.urandom(8).hex()}.partial")
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                draft.write_bytes(self._digest(content) + content)
                draft.replace(path)
                return
            except OSError:
                with contextlib.suppress(OSError):
                    draft.unlink()

    def _digest(self, content: bytes) -> bytes:
        return hashlib.sha256(self._key + content).digest()
