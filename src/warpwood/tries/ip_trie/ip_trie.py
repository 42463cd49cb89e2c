"""Longest-prefix matching of IP addresses."""

from __future__ import annotations

import ipaddress
from typing import Any, Literal, TypeAlias, overload

import numpy as np

from warpwood.arrays.hints import Answer, Device, Integer, Ints, Series, T
from warpwood.arrays.limits import check_length
from warpwood.arrays.memory import UINT8, UINT32, A, GpuArray, Shape, device_of, position
from warpwood.arrays.numbers import read_numbers
from warpwood.core.answers import to_caller, with_index
from warpwood.core.hints import AnySequences, HostSequences, TensorSequences
from warpwood.core.strings.keys import put_keys, quote_key
from warpwood.core.strings.read import holds_strings, read_keys
from warpwood.core.strings.sequences import Keys, Sequences
from warpwood.core.strings.strings import Strings
from warpwood.core.structure import Structure, map_arrays
from warpwood.devices import choose_device, open_backend, open_for
from warpwood.devices.protocols import Backend
from warpwood.devices.steps import without_nulls
from warpwood.files.content import Content
from warpwood.tracing.forms import Form, Given, spec_of
from warpwood.tracing.guards import traceable
from warpwood.tries.ip_trie import saved
from warpwood.tries.ip_trie.kernels import ip_kernels
from warpwood.tries.ip_trie.layout import AddressRanges
from warpwood.tries.ip_trie.ranges import flatten

Errors: TypeAlias = Literal["raise", "ignore"]
OneAddress: TypeAlias = str | Integer | ipaddress.IPv4Address | ipaddress.IPv6Address | None

MAX_NETWORKS = 2**30
IP_OBJECTS = (ipaddress.IPv4Address, ipaddress.IPv6Address, ipaddress.IPv4Network, ipaddress.IPv6Network)


def _find_form(given: Given) -> Form:
    addresses = spec_of(given.addresses, "addresses")
    return Form({"addresses": 1 if addresses.dtype == UINT8 and addresses.shape else 0})


class IPTrie(Structure[AddressRanges[Any]], saved_as="IPTrie"):
    """A table of IPv4 and IPv6 networks, which finds the longest one that holds an address.

    Parameters
    ----------
    networks : array_like or Strings
        A flat batch of `ipaddress` objects or of CIDR strings, such as "192.0.2.0/24" or "2001:db8::/32". A bare
        address is a network of one address, and a null matches nothing. Leading zeros in IPv4, spaces, zones and
        netmasks raise `ValueError`.
    device : str or torch.device, optional
        "cpu", "cuda" or a numbered GPU such as "cuda:1". By default, where `networks` lives.

    Raises
    ------
    TypeError
        If `networks` is not text.
    ValueError
        If a string is not a network or has a bit set past its length, or the batch is not flat or has over 2^30
        entries.
    RuntimeError
        If the GPU cannot be used.

    Notes
    -----
    The strings are parsed on the device, and the table is laid out on the host, at the cost of a sort.

    Examples
    --------
    >>> import warpwood as ww
    >>> table = ww.IPTrie(["10.0.0.0/8", "10.1.0.0/16"])
    >>> ww.take(["company", "laboratory"], table.find(["10.1.2.3", "10.9.9.9", "192.0.2.1"]))
    ['laboratory', 'company', None]
    """

    def __init__(self, networks: HostSequences | Series[object], device: Device | None = None) -> None:
        rule = f"an IPTrie holds at most {MAX_NETWORKS:,}"
        check_length(networks, "networks", MAX_NETWORKS, rule)
        try:
            read = _read_strings(networks, "networks")
        except TypeError:
            if (texts := _as_text(networks, "network")) is None:
                raise
            read = _read_strings(texts, "networks")
        check_length(read, "networks", MAX_NETWORKS, rule)  # a stream has no length until it has been read
        if len(read.shape) != 1:
            raise ValueError(f"networks must be a flat list, but its shape is {read.shape}")
        self._device, self._row_count = choose_device(device, device_of(read.symbols)), read.count
        with open_for(self._device, read) as backend:
            strings = put_keys(backend, read)
            parsed = ip_kernels(backend).parse(strings, networks=True)
            _check_parsed(backend, parsed.families, strings, read.shape, "networks")
            layout, self._count = flatten(map_arrays(parsed, backend.fetch))
            self._layout = map_arrays(layout, backend.put)
            backend.wait()

    def __len__(self) -> int:
        """Return the number of distinct networks."""
        return self._count

    def __repr__(self) -> str:
        return f"IPTrie({len(self):,} networks, device={self._device!r})"

    @overload
    def find(self, addresses: OneAddress, *, errors: Errors = "raise") -> np.int64: ...
    @overload
    def find(self, addresses: TensorSequences[T] | Series[T], *, errors: Errors = "raise") -> T: ...
    @overload
    def find(self, addresses: HostSequences, *, errors: Errors = "raise") -> Ints: ...
    @traceable(_find_form)
    def find(self, addresses: OneAddress | AnySequences, *, errors: Errors = "raise") -> Answer:
        """Find the longest network that holds each address.

        An IPv4-mapped address, such as ``::ffff:192.0.2.9``, is looked up as IPv4 first, and as IPv6 if no IPv4 network
        holds it. Otherwise the two families never match each other.

        Parameters
        ----------
        addresses : str, int, address or array_like
            Strings or `ipaddress` objects of either family, integers for IPv4, or uint8 with a last axis of 16 for
            IPv6. A null finds nothing.
        errors : {"raise", "ignore"}, default "raise"
            With "ignore", a string or an integer that is not an address, such as the "-" of a log, returns -1.

        Returns
        -------
        int64 or array of int64
            The row of each network, which is its first position in `networks`, or -1. The answer is in the library and
            on the device of `addresses`, and a pandas Series returns a Series.

        Raises
        ------
        TypeError
            If the addresses are neither text nor integers.
        ValueError
            If a string is not an address, an integer is not from 0 to 2^32 - 1, or uint8 do not come in rows of 16. On
            a GPU, such an integer returns -1.

        Notes
        -----
        An IPv4 address costs a few reads of memory, and an IPv6 address a binary search.

        Examples
        --------
        >>> import warpwood as ww
        >>> table = ww.IPTrie(["10.0.0.0/8", "10.1.0.0/16", "2001:db8::/32"])
        >>> table.find(["10.1.2.3", "::ffff:10.9.9.9", "2001:db8::1", "::1"])
        array([ 1,  0,  2, -1])
        >>> table.find(["-", "10.1.2.3"], errors="ignore")
        array([-1,  1])
        """
        if errors not in ("raise", "ignore"):
            raise ValueError(f'errors must be "raise" or "ignore", not {errors!r}')
        try:
            rows = self._find(addresses, errors == "raise")
        except (TypeError, ValueError):
            if (texts := _as_text(addresses, "ip", replaces_surrogates=errors == "ignore")) is None:
                raise
            rows = self._find(texts, errors == "raise")
        return with_index(rows, addresses)

    def _find(self, addresses: Any, is_strict: bool) -> Any:
        if holds_strings(addresses) or isinstance(addresses, Strings):
            read = _read_strings(addresses, "addresses")
            with self._backend_of(self._layout, read, "addresses") as backend:
                strings = put_keys(backend, read)
                rows, families = ip_kernels(backend).find(self._layout, strings, read.shape)
                if is_strict:
                    _check_parsed(backend, families, strings, read.shape, "addresses")
                return to_caller(backend, rows, read)
        batch = read_numbers(addresses, "addresses")
        values = batch.values
        if batch.typed and values.dtype.kind not in "iu":
            raise TypeError(f"addresses must hold strings or integers, not {values.dtype}")
        with self._backend_of(self._layout, batch, "addresses") as backend:
            if values.dtype == UINT8 and values.ndim:
                if values.shape[-1] != 16:
                    raise ValueError(f"addresses of uint8 must be rows of 16, but its shape is {values.shape}")
                rows = ip_kernels(backend).find6(self._layout, backend.put(values))
                nulls = None if batch.nulls is None else np.asarray(batch.nulls.any(axis=-1))
            else:
                nulls = batch.nulls
                if is_strict and not isinstance(values, GpuArray):
                    values = values if nulls is None else np.where(nulls, 0, values)
                    if (index := open_backend("cpu").check_range(values, 2**32 - 1).first_outside) is not None:
                        where = position(index, values.shape)
                        raise ValueError(f"addresses{where} is {values.flat[index]}, not from 0 to 2^32 - 1")
                rows = ip_kernels(backend).find4(self._layout, *backend.convert(values, UINT32))
            return to_caller(backend, without_nulls(backend, rows, nulls), batch)

    def _content(self) -> Content:
        return Content({"row_count": self._row_count, "count": self._count}) | saved.ranges_content(self._layout)

    def _restore(self, content: Content) -> None:
        self._row_count = content.count("row_count", MAX_NETWORKS)
        self._count, self._layout = content.count("count", self._row_count), saved.restore_ranges(content)
        self._verify()

    def _verify(self) -> None:
        saved.verify_ranges(self._layout, self._row_count)


def _as_text(data: Any, part: str, replaces_surrogates: bool = False) -> Any:
    """Returns the data with each `ipaddress` object as a string, or None if there is nothing to convert.

    An interface becomes its attribute `part`. With `replaces_surrogates`, lone surrogates become question marks.
    """

    def needs_conversion(item: Any) -> bool:
        return isinstance(item, IP_OBJECTS) or (replaces_surrogates and isinstance(item, str) and not item.isascii())

    def convert(item: Any) -> Any:
        return str(getattr(item, part, item)).encode(errors="replace").decode() if needs_conversion(item) else item

    if needs_conversion(data):
        return convert(data)
    holds_objects = getattr(data, "dtype", None) == np.dtype(object)
    items = data if isinstance(data, list | tuple) else np.asarray(data).reshape(-1) if holds_objects else ()
    if not any(map(needs_conversion, items)):
        return None
    return np.fromiter(map(convert, items), object, len(items)).reshape(getattr(data, "shape", -1))


def _read_strings(data: Any, name: str) -> Sequences:
    read = read_keys(data, name)
    if read.kind not in (None, "text"):
        raise TypeError(f"{name} must be text, not {read.kind}")
    return read


def _check_parsed(backend: Backend[A], families: A, strings: Keys[A], shape: Shape, name: str) -> None:
    if (index := backend.check_range(families, 6).first_outside) is None:
        return
    text = quote_key(backend, strings, index)
    expected = "a network such as 192.0.2.0/24, with no bit set past its length" if name == "networks" else "an address"
    raise ValueError(f"{name}{position(index, shape)} is {text}, which is not {expected}")
