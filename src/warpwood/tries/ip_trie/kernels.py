"""The kernels that each device provides. Their arguments are already checked, and on the device."""

from __future__ import annotations

from typing import Any, Protocol

from warpwood.arrays.memory import A, Shape
from warpwood.core.strings.sequences import Keys
from warpwood.devices import KernelSet
from warpwood.tries.ip_trie.layout import Addresses, AddressRanges


class AddressKernels(Protocol[A]):
    def parse(self, strings: Keys[A], networks: bool) -> Addresses[A]: ...

    def find4(self, ranges: AddressRanges[A], addresses: A, fits: A | None) -> A:
        """Returns the row of the longest network that holds each uint32 address, or -1."""

    def find6(self, ranges: AddressRanges[A], addresses: A) -> A:
        """Does the same for IPv6 addresses, each a row of 16 bytes."""

    def find(self, ranges: AddressRanges[A], strings: Keys[A], shape: Shape) -> tuple[A, A]:
        """Does the same for addresses as text. It also returns their `Addresses.families`."""


ip_kernels = KernelSet[AddressKernels[Any]](__package__, "cpu.ip", "cuda.ip.CudaAddressKernels")
