"""Refs: the values by which a user's compiled code reaches a structure."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn


class Ref:
    """A structure as an argument of your own compiled code. A structure's `ref` method makes one.

    On the CPU it is passed to a function under ``numba.njit``, and on a GPU by value to a CUDA kernel that includes the
    header from `get_include`.

    Notes
    -----
    It copies nothing, and keeps the structure's memory alive. It holds addresses, so it cannot be pickled.

    Examples
    --------
    >>> import numba, warpwood as ww
    >>> numba.njit(lambda tree: tree.find(20))(ww.SearchTree([30, 20]).ref())
    1
    """

    __slots__ = ()

    def __reduce_ex__(self, protocol: object) -> NoReturn:
        raise TypeError("a ref holds pointers and cannot be copied or pickled; pickle its structure, then call ref()")

    if TYPE_CHECKING:  # each kind has its own methods, which are for compiled code

        def __getattr__(self, name: str) -> Any: ...


def get_include() -> str:
    """Return the folder in which a CUDA compiler finds ``<warpwood/refs.cuh>``.

    Returns
    -------
    str
        The path, for the compiler's option ``-I``. The header includes files of the package that lie outside it.

    Notes
    -----
    It needs no GPU, and reads no file.

    Examples
    --------
    >>> import os, warpwood as ww
    >>> os.listdir(os.path.join(ww.get_include(), "warpwood"))
    ['refs.cuh']
    """
    return str(Path(__file__).parents[1] / "include")
