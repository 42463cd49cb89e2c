"""Tells whether torch.compile is at work, without importing torch if the program has not."""

from __future__ import annotations

import sys


def has_compiler() -> bool:
    """torch.compile runs this without reading it. It would go through `sys.modules`, and fail if a thread imported."""
    return "torch._dynamo" in sys.modules


has_compiler._dynamo_marked_constant = True  # type: ignore[attr-defined]  # torch.compiler.assume_constant_result


def is_being_read() -> bool:
    """Whether torch.compile is reading this code. It checks in Python, at every call, that the ways by which a function
    reaches a module lead to the same one. So all the code that it reads asks here."""
    import torch

    return bool(torch.compiler.is_dynamo_compiling())


def is_compiling() -> bool:
    """Whether torch.compile is reading this code, or is running it and would read the functions that it calls."""
    import torch

    if torch.compiler.is_dynamo_compiling():
        return True
    try:
        return bool(torch._C._dynamo.eval_frame.get_eval_frame_callback())
    except AttributeError:  # the name is private
        return False
