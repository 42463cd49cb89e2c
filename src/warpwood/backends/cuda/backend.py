"""A GPU's `Backend`."""

from __future__ import annotations

from warpwood.arrays.convert import convert
from warpwood.arrays.memory import Array, DType, GpuArray
from warpwood.backends.cuda.common import numbers
from warpwood.backends.cuda.common.primitives import CudaPrimitives
from warpwood.backends.cuda.graphs.graph import CudaGraphs
from warpwood.backends.cuda.queues.heap import CudaHeaps
from warpwood.backends.cuda.queues.records import CudaRecords
from warpwood.backends.cuda.queues.topk import CudaSelection
from warpwood.backends.cuda.runtime.stream import Stream
from warpwood.backends.cuda.trees.binary_tree import CudaBinaryTrees
from warpwood.backends.cuda.trees.search_tree import CudaTrees
from warpwood.backends.cuda.tries.decoding import CudaDecoding
from warpwood.backends.cuda.tries.routes import CudaRoutes
from warpwood.backends.cuda.tries.scan import CudaScanning
from warpwood.backends.cuda.tries.trie import CudaTries
from warpwood.backends.layouts import Survey


class CudaBackend(Stream):
    __slots__ = ()

    @property
    def trees(self) -> CudaTrees:
        return CudaTrees(self)

    @property
    def tries(self) -> CudaTries:
        return CudaTries(self)

    @property
    def selection(self) -> CudaSelection:
        return CudaSelection(self)

    @property
    def records(self) -> CudaRecords:
        return CudaRecords(self)

    @property
    def heaps(self) -> CudaHeaps:
        return CudaHeaps(self)

    @property
    def primitives(self) -> CudaPrimitives:
        return CudaPrimitives(self)

    @property
    def decoding(self) -> CudaDecoding:
        return CudaDecoding(self)

    @property
    def scanning(self) -> CudaScanning:
        return CudaScanning(self)

    @property
    def routes(self) -> CudaRoutes:
        return CudaRoutes(self)

    @property
    def binary_trees(self) -> CudaBinaryTrees:
        return CudaBinaryTrees(self)

    @property
    def graphs(self) -> CudaGraphs:
        return CudaGraphs(self)

    def convert(self, values: Array, dtype: DType) -> tuple[GpuArray, GpuArray | None]:
        if values.dtype is dtype or values.dtype == dtype:
            return self.put(values), None
        if values.dtype.kind not in "mM":
            return numbers.convert(self, self.put(values), dtype)
        assert not isinstance(values, GpuArray)  # no GPU array library has times
        converted, fits = convert(values, dtype)
        return self.put(converted), None if fits is None else self.put(fits)

    def survey(self, values: GpuArray, most: float) -> Survey:
        return numbers.survey(self, values, most)
