"""Opens saved files. docs/files.md describes the format."""

from __future__ import annotations

import os
from typing import Any

from warpwood.arrays.hints import Device
from warpwood.arrays.libraries import library_named
from warpwood.arrays.libraries.base import NUMPY
from warpwood.core.answers import Origin
from warpwood.core.exports import import_every_export
from warpwood.core.structure import Structure
from warpwood.devices import choose_device, open_backend
from warpwood.files import version1
from warpwood.files.container import read_file
from warpwood.files.content import Content
from warpwood.tracing.guards import untraced

# The errors that malformed content may raise while it is restored.
MALFORMED = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError)


@untraced
def load(path: str | os.PathLike[str], device: Device | None = None) -> Structure[Any]:
    """Open a file that a structure's ``save`` wrote. No code in the file runs.

    Parameters
    ----------
    path : str or path-like
        The file.
    device : str or torch.device, optional
        "cpu", "cuda" or a numbered GPU such as "cuda:1". By default, the CPU.

    Returns
    -------
    Structure
        An instance of the class that was saved; use `isinstance` to tell a type checker. A queue resumes as it was.

    Raises
    ------
    OSError
        If the file cannot be read.
    ValueError
        If it is truncated, damaged, not warpwood's, or from a newer version.
    MemoryError
        If it does not fit in memory.
    RuntimeError
        If the GPU cannot be used.

    Notes
    -----
    It reads and checks the whole file on the host, and rebuilds the indexes that the file leaves out.

    Examples
    --------
    >>> import warpwood as ww
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     ww.SearchTree([50, 20]).save(f"{folder}/tree.ww")
    ...     tree = ww.load(f"{folder}/tree.ww")
    >>> assert isinstance(tree, ww.SearchTree)
    >>> tree.find(20)
    np.int64(1)
    """
    name, device = os.fspath(path), choose_device(device, "cpu")
    open_backend(device)  # a GPU that cannot be used is an error before the file is read
    import_every_export()  # a class is known to files once it is defined
    version, content = read_file(name)
    try:
        structure = _restore(version1.migrate(content) if version == 1 else content)
    except MALFORMED as error:
        raise ValueError(f"{name} is damaged: it does not hold a valid structure ({error})") from None
    return structure.to(device)


def _restore(content: Content) -> Structure[Any]:
    structure = object.__new__(Structure._saved_types[content.choice("type", *Structure._saved_types)])
    package = content.choice("library", None, "torch", "cupy", "jax")
    library = NUMPY if package is None else library_named(package)
    structure._device = "cpu"
    structure._origin = Origin(library, content.flag("on_gpu") and library is not NUMPY)
    structure._restore(content)
    structure._register()
    return structure
