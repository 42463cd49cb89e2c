"""torch tensors. GPU work uses their raw pointers and torch's own pool: DLPack costs more than a launch."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache, lru_cache, partial, reduce
from typing import Any

import numpy as np
import torch
from torch.autograd import forward_ad
from torch.utils import _python_dispatch

from warpwood.arrays.libraries.base import REPLAYABLE, Autograd, GpuMemory, Library, Replayable, Traced, row_span
from warpwood.arrays.memory import Array, DType, GpuArray, HostArray, Shape
from warpwood.arrays.order import NUMPY_NUMBERS, bfloat16, is_bfloat16

FROM_TORCH = {getattr(torch, dtype.name): dtype for dtype in NUMPY_NUMBERS}


def _private(path: str) -> Any:
    """One of torch's private names, or None if it has gone."""
    return reduce(lambda owner, name: getattr(owner, name, None), path.split("."), torch)


def _public_stream(device: int) -> int:
    return int(torch.cuda.current_stream(device).cuda_stream)


# torch's own compiler uses these. Each of the public calls, which stand in for them, costs as much as a launch.
_TensorGuards = _private("_C._dynamo.guards.TensorGuards")
_empty_on_current_gpu = _private("_C._dynamo.guards._empty_strided_cuda")
_current_stream: Callable[[int], int] = _private("_C._cuda_getCurrentRawStream") or _public_stream
_current_gpu = _private("_C._cuda_getDevice") or torch.cuda.current_device

_is_in_a_mode = _python_dispatch.is_in_torch_dispatch_mode
_is_jit_tracing = _private("_C._is_tracing") or torch.jit.is_tracing
_is_transformed = _private("_C._functorch.is_functorch_wrapped_tensor") or (lambda _: False)
_is_in_a_transform = _private("_C._are_functorch_transforms_active") or (lambda: False)
# In torch 2.11 the public call is false while torch.compile traces a call, which would cost every `topk` a gather.
_is_compiling = _private("_guards.CompileContext.try_get") or torch.compiler.is_compiling


@lru_cache(maxsize=256)
def _layout_for(shape: Shape, dtype: DType) -> tuple[Shape, Shape, Any]:
    """The sizes, strides and dtype of a new tensor."""
    sizes = tuple(map(int, shape))
    strides = tuple(math.prod(sizes[axis + 1 :]) or 1 for axis in range(len(sizes)))
    return sizes, strides, getattr(torch, dtype.name)


@cache
def _has_one_gpu() -> bool:
    return bool(torch.cuda.device_count() == 1)


def dtype_of(tensor: Any, name: str) -> DType:
    if tensor.dtype in FROM_TORCH:
        return FROM_TORCH[tensor.dtype]
    if tensor.dtype == torch.bfloat16:
        FROM_TORCH[torch.bfloat16] = bfloat16()
        return bfloat16()
    raise TypeError(f"{name} must hold real numbers, not {tensor.dtype}")


def is_stand_in(tensor: Any) -> bool:
    """Whether the tensor is one that torch traces or transforms with, and so has no memory."""
    return bool(tensor.is_meta or _is_transformed(tensor) or type(tensor).__module__.startswith("torch._subclasses."))


def is_differentiated(tensor: Any) -> bool:
    """Whether a traced tensor may need a gradient. vmap hides that, and a recorded graph may later be trained."""
    if not tensor.is_floating_point():
        return False
    is_kept = _is_recording() and (torch.compiler.is_exporting() or not _is_for_this_input_only(tensor))
    return bool(is_kept or _is_transformed(tensor) or _has_gradient(tensor))


def is_exporting() -> bool:
    """torch's own flag is set for every thread."""
    return bool(torch.compiler.is_exporting()) and _is_recording()


def _is_for_this_input_only(tensor: Any) -> bool:
    """torch.compile's AOTAutograd traces again for an input that needs a gradient. Other tracers may not."""
    return bool(_is_compiling()) and type(tensor).__name__ == "FunctionalTensor"


def _has_gradient(tensor: Any) -> bool:
    if tensor.requires_grad and torch.is_grad_enabled():
        return True
    if getattr(forward_ad, "_current_level", 0) < 0:
        return False
    # An operator that is being recorded runs below autograd, where asking for a tangent is an error.
    is_below = torch._C._dispatch_tls_is_dispatch_key_excluded(torch._C.DispatchKey.AutogradFunctionality)
    return not is_below and forward_ad.unpack_dual(tensor).tangent is not None


def _is_recording() -> bool:
    """Whether this thread is in make_fx or a FakeTensorMode, where even real tensors must go through operators."""
    if not _is_in_a_mode():
        return False
    modes = torch._C._TorchDispatchModeKey
    if any(torch._C._get_dispatch_mode(key) is not None for key in (modes.PROXY, modes.FAKE)):
        return True
    # All threads share the modes that come before dispatch, as torch.export's does. They act only through the Python
    # dispatcher, which each thread turns on for itself.
    is_own = torch._C._dispatch_tls_is_dispatch_key_included(torch._C.DispatchKey.PythonDispatcher)
    return is_own and torch._ops._get_dispatch_mode_pre_dispatch(modes.PROXY) is not None


def _traced(name: str) -> Traced:
    return Traced(
        f"{name} is being traced or transformed by torch, or is a meta tensor, and this call needs its values; "
        "make the call outside, or under torch.compile without fullgraph",
        "torch",
    )


def _pointer_of(tensor: Any, name: str) -> int:
    """A FakeTensor, a DTensor or a tensor under `vmap` looks dense, but has no memory of its own to point to."""
    kind, pointer = type(tensor), 0
    if kind is torch.Tensor or kind.__torch_dispatch__ is torch.Tensor.__torch_dispatch__:
        try:  # noqa: SIM105 (suppress would cost more than the rest of this function)
            pointer = tensor.data_ptr()
        except RuntimeError:
            pass
    if not pointer and is_stand_in(tensor):
        raise _traced(name)
    if not pointer and tensor.numel():
        raise TypeError(f"{name} is a {kind.__name__} with no memory of its own to read; pass a plain tensor")
    return pointer


class _HostMemory:
    """Shows NumPy a tensor's memory. `Tensor.numpy()` would make its storage unresizable for good."""

    __slots__ = ("__array_interface__", "_tensor")

    def __init__(self, tensor: Any, pointer: int, dtype: DType, writable: bool) -> None:
        self._tensor = tensor
        data = pointer, not writable
        self.__array_interface__ = {"version": 3, "shape": tuple(tensor.shape), "typestr": dtype.str, "data": data}


class Torch(Library, Replayable):
    name = "torch"

    def read(self, array: Any, name: str, writable: bool = False) -> Array:
        dtype = FROM_TORCH.get(array.dtype) or dtype_of(array, name)
        if array.layout is not torch.strided or array.is_nested:
            raise TypeError(f"{name} must be a dense tensor, not a sparse or nested one")
        if _is_jit_tracing() or (_is_in_a_mode() and _is_recording()):
            raise _traced(name)
        if array.is_neg() or not array.is_contiguous():
            array = array.resolve_neg().contiguous()
        if array.is_cuda:
            pointer, device = _pointer_of(array, name), array.get_device()
            return GpuArray(pointer, tuple(array.shape), dtype, device, _current_stream(device), array)
        if not array.is_cpu and not array.is_meta:
            raise TypeError(f"{name} is on {array.device}; warpwood runs on the CPU and on CUDA devices")
        pointer = _pointer_of(array, name)
        if not pointer:
            return np.empty(tuple(array.shape), dtype)
        view = np.asarray(_HostMemory(array, pointer, dtype, writable))
        view = view if view.flags.aligned else view.copy()
        return view if view.dtype == dtype else view.view(dtype)

    def writable(self, array: Any) -> Array | None:
        is_plain = array.is_contiguous() and not array.is_neg()
        if not is_plain or _pointer_of(array, "out") % array.element_size():
            return None
        return self.read(array, "out", writable=True)

    def rows_apart(self, array: Any) -> tuple[Any, int] | None:
        if array.layout is not torch.strided or array.is_nested or array.is_contiguous() or array.is_neg():
            return None
        if is_stand_in(array) or _is_jit_tracing() or _is_recording():
            return None
        found = row_span(tuple(array.shape), array.stride(), 1)
        return found and (array.detach().as_strided(found[:1], (1,)), found[1])

    def note_write(self, array: Any) -> None:
        torch.autograd.graph.increment_version(array)

    def wrap(self, answer: Array, like: Any) -> Any:
        if isinstance(answer, GpuArray):
            return answer.owner
        if is_bfloat16(answer.dtype):
            return torch.from_numpy(answer.view(np.int16)).view(torch.bfloat16)
        return torch.from_numpy(answer)

    def gpu_memory(self) -> GpuMemory:
        return self

    def current_stream(self, device: int) -> int:
        return _current_stream(device)

    def keep_stream(self, device: int) -> None:
        """torch never destroys its streams."""

    def allocate(self, shape: Shape, dtype: DType, device: int, stream: int) -> GpuArray:
        sizes, strides, theirs = _layout_for(shape, dtype)
        try:
            if _empty_on_current_gpu is not None and (_has_one_gpu() or _current_gpu() == device):
                tensor = _empty_on_current_gpu(sizes, strides, theirs)
            else:
                tensor = torch.empty(shape, dtype=theirs, device=device)
        except torch.cuda.OutOfMemoryError as error:
            raise MemoryError(str(error)) from None
        return GpuArray(tensor.data_ptr(), shape, dtype, device, stream, tensor)

    def describe(self, array: Any) -> tuple[Any, ...] | None:
        device = array.get_device()
        if device < 0 or _is_in_a_mode() or _is_jit_tracing() or getattr(forward_ad, "_current_level", 0) >= 0:
            return None
        if (array.requires_grad and torch.is_grad_enabled()) or not (_has_one_gpu() or _current_gpu() == device):
            return None
        try:
            if array.data_ptr() and not array.is_neg():
                span = () if array.is_contiguous() else row_span(array.shape, array.stride(), 1)
                return None if span is None else (_current_stream(device), device, array.shape, array.dtype, span)
        except RuntimeError:  # it is sparse or nested, or vmap has wrapped it
            pass
        return None

    def matcher(self, array: Any) -> Callable[[Any], bool]:
        """torch.compile's guard checks a tensor's form, and most modes that it may be under, in one call."""
        try:
            has_form = _TensorGuards(array, dynamic_dims_sizes=None, dynamic_dims_strides=None).check
            is_sound = has_form(array) and forward_ad._current_level < 0
        except (TypeError, AttributeError):
            is_sound = False
        if not is_sound or array.requires_grad:
            return super().matcher(array)
        device, has_one_gpu = array.get_device(), _has_one_gpu()
        stream = _current_stream(device)

        def matches(other: Any) -> Any:
            is_usual = (
                forward_ad._current_level < 0 and not _is_in_a_mode() and (has_one_gpu or _current_gpu() == device)
            )
            return is_usual and has_form(other) and _current_stream(device) == stream

        return matches

    def is_on_gpu(self, array: Any) -> bool:
        return array.is_cuda and not array.is_nested

    address_of = staticmethod(torch.Tensor.data_ptr)

    def allocator(self, shape: Shape, dtype: DType) -> Callable[[], Any]:
        sizes, strides, theirs = _layout_for(shape, dtype)
        if _empty_on_current_gpu is None:
            return partial(torch.empty, sizes, dtype=theirs, device="cuda")
        return partial(_empty_on_current_gpu, sizes, strides, theirs)

    def to_numpy(self, array: Any) -> HostArray:
        return np.asarray(self.read(array.detach().cpu(), "the tensor"))

    def copy(self, array: Any) -> Any:
        return array.clone()

    def differences(self, offsets: Any) -> Any:
        return offsets.long().diff()

    def owners(self, offsets: Any, size: int) -> Any:
        if offsets.is_cpu:
            return torch.from_numpy(super().owners(self.to_numpy(offsets), size))
        after = torch.searchsorted(offsets.long(), torch.arange(size, device=offsets.device), right=True)
        return torch.where(after < len(offsets), after - 1, -1)

    def is_tracing(self) -> bool:
        return bool(_is_jit_tracing() or _is_in_a_transform() or _is_recording())

    def autograd(self, *arrays: Any) -> Autograd | None:
        for array in arrays:
            if isinstance(array, torch.Tensor) and _has_gradient(array):
                return TorchAutograd()
        return None


if torch.version.cuda is not None:
    REPLAYABLE.update(dict.fromkeys((torch.Tensor, torch.nn.Parameter), Torch()))


@cache
def _raising_operator() -> Any:
    """As an operator, it raises when a compiled backward pass runs, and not while that is being compiled."""

    def raise_instead(gradient: Any, message: str) -> Any:
        raise TypeError(message)

    operator = torch.library.custom_op(
        "warpwood::refuse_gradient", raise_instead, mutates_args=(), schema="(Tensor gradient, str message) -> Tensor"
    )
    operator.register_fake(lambda gradient, _: torch.empty_like(gradient))
    operator.register_vmap(lambda _, __, gradient, message: raise_instead(gradient, message))
    return operator


class _RefusingGradient(torch.autograd.Function):  # type: ignore[misc]
    generate_vmap_rule = True

    @staticmethod
    def forward(array: Any, message: str) -> Any:
        return array.new_zeros(())

    @staticmethod
    def setup_context(context: Any, inputs: tuple[Any, str], output: Any) -> None:
        context.shape, context.message = inputs[0].shape, inputs[1]

    @staticmethod
    def backward(context: Any, gradient: Any) -> Any:
        return _raising_operator()(gradient, context.message).expand(context.shape), None

    @staticmethod
    def jvp(context: Any, *tangents: Any) -> Any:
        raise TypeError(context.message)


class TorchAutograd:
    xp = torch

    def constant(self, array: Any) -> Any:
        return array.detach()

    def refusal(self, array: Any, message: str) -> Any:
        return _RefusingGradient.apply(array, message)

    def cast(self, array: Any, dtype: Any) -> Any:
        return array.to(dtype)

    def gather(self, values: Any, axis: int, indices: Any) -> Any:
        return values.gather(axis, indices)

    def take(self, values: Any, rows: Any, fill: Any) -> Any:
        if fill is None:
            return values[rows]
        filler = torch.as_tensor(fill, dtype=values.dtype, device=values.device)
        if not len(values):
            return filler.expand(*rows.shape, *values.shape[1:]) + values.sum()
        misses = (rows < 0).reshape(rows.shape + (1,) * (values.ndim - 1))
        return torch.where(misses, filler, values[rows])

    def pick(self, values: Any, axis: int, indices: Any, fill: float) -> Any:
        if not values.shape[axis]:
            return values.sum(axis, keepdim=True).expand(indices.shape) + fill
        return values.gather(axis, indices.clamp(min=0)).masked_fill(indices < 0, fill)

    def mask(self, logits: Any, mask: Callable[[Any], Any], out: Any) -> Any:
        barred = mask(torch.zeros(logits.shape, dtype=logits.dtype, device=logits.device)).isinf()
        masked = logits.masked_fill(barred, -math.inf)
        return masked if out is None else out.copy_(masked)
