"""Lets the Python code that Inductor generates call an operator's function without torch's dispatcher.

The dispatcher converts every argument to C++ and back, which takes as long as a replay. The hook is private to torch.
Where it is missing, Inductor calls the operator in the usual way.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


def call_directly(operator: Any, function: Callable[..., Any]) -> None:
    operator.direct = function  # code in Inductor's disk cache finds it under this name
    try:
        from torch._inductor.codegen.custom_extern_kernel_codegen import CUSTOM_EXTERN_KERNEL_CODEGEN, CustomCodegen
    except ImportError:
        return
    CUSTOM_EXTERN_KERNEL_CODEGEN[f"torch.ops.{operator}"] = CustomCodegen(python=_write_call)


def _write_call(node: Any, write_line: Callable[[Any], None]) -> None:
    from torch._inductor.codegen.wrapper import ExternKernelAllocLine
    from torch._inductor.virtualized import V

    if V.graph.cpp_wrapper or V.graph.fx_wrapper:  # which make no Python code
        write_line(ExternKernelAllocLine(V.graph.wrapper_code, node))
    else:
        arguments = ", ".join([*node.codegen_args(), *node.codegen_kwargs()])
        write_line(f"{node.get_name()} = {node.python_kernel_name}.direct({arguments})")
