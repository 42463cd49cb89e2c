"""What a saved file holds: a few settings, and named tensors. Whatever is read from it is checked as it is read."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from warpwood.arrays.memory import INT64, UINT8, DType, HostArray, plain
from warpwood.arrays.numbers import read_dtype
from warpwood.arrays.order import kind_of


@dataclass(frozen=True)
class Content:
    settings: dict[str, Any] = field(default_factory=dict)  # of JSON's types
    tensors: dict[str, HostArray] = field(default_factory=dict)
    version: int = 2  # the oldest format that can hold it, which is the one that is written

    def __or__(self, other: Content) -> Content:
        return Content(self.settings | other.settings, self.tensors | other.tensors, max(self.version, other.version))

    def count(self, name: str, most: float = 2**63 - 1) -> int:
        value = self._setting(name)
        if type(value) is not int or not 0 <= value <= most:
            raise ValueError(f"{name} is {value!r:.60}, which is not a valid count")
        return value

    def flag(self, name: str) -> bool:
        return bool(self.choice(name, False, True))

    def choice(self, name: str, *options: Any) -> Any:
        value = self._setting(name)
        if not any(type(value) is type(option) and value == option for option in options):
            raise ValueError(f"{name} is {value!r:.60}, which is none of {', '.join(map(repr, options))}")
        return value

    def dtype_and_kind(self, prefix: str = "") -> tuple[DType, str | None]:
        """Returns the dtype and kind of keys, priorities or labels. The kind is None if there have been none yet."""
        name = self._setting(f"{prefix}dtype")
        if not isinstance(name, str):
            raise ValueError(f"{prefix}dtype is {name!r:.60}, which is not a name")
        dtype = read_dtype(name)
        return dtype, self.choice(f"{prefix}kind", None, kind_of(dtype), kind_of(dtype, zoned=True))

    def tensor(self, name: str, *dtypes: DType, shape: tuple[int | None, ...] | None = (None,)) -> HostArray:
        """Returns a tensor that has one of the dtypes. None allows any length in `shape`, or as `shape` any shape."""
        if name not in self.tensors:
            raise ValueError(f"the tensor {name} is missing")
        tensor = self.tensors[name]
        if dtypes[0].kind in "mM" and tensor.dtype == INT64:  # safetensors has no times
            tensor = tensor.view(dtypes[0])
        if tensor.dtype not in dtypes:
            raise ValueError(f"the tensor {name} holds {tensor.dtype}, not {' or '.join(map(str, dtypes))}")
        if shape is not None and not (
            tensor.ndim == len(shape)
            and all(size in (None, own) for size, own in zip(shape, tensor.shape, strict=True))
        ):
            raise ValueError(f"the tensor {name} has the wrong shape, {tensor.shape}")
        return plain(tensor)

    def offsets(self, name: str, dtype: DType, total: int) -> HostArray:
        """Returns the offsets of lists that lie end to end in `total` items."""
        offsets = self.tensor(name, dtype)
        if not offsets.size or offsets[0] != 0 or offsets[-1] != total or (offsets[:-1] > offsets[1:]).any():
            raise ValueError(f"the tensor {name} does not rise from 0 to {total}")
        return offsets

    def lists(self, name: str, dtype: DType = UINT8) -> tuple[HostArray, HostArray]:
        """Returns the values and offsets of strings, or of other lists."""
        values = self.tensor(f"{name}.values", dtype)
        return values, self.offsets(f"{name}.offsets", INT64, values.size)

    def _setting(self, name: str) -> Any:
        if name not in self.settings:
            raise ValueError(f"the setting {name} is missing")
        return self.settings[name]


def lists_as_tensors(name: str, values: HostArray, offsets: Any) -> dict[str, HostArray]:
    return {f"{name}.values": values, f"{name}.offsets": offsets.astype(INT64, copy=False)}
