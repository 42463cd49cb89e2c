"""A GPU made of NumPy and a host compiler, on which the real CUDA host code and kernels run. See cuda.h."""

import ctypes
import hashlib
import mmap
import os
import subprocess
import threading
import traceback
import uuid
import weakref
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from warpwood.arrays import libraries
from warpwood.arrays.libraries.base import NUMPY, REPLAYABLE, Library, Replayable, row_span
from warpwood.arrays.memory import GpuArray
from warpwood.devices.cuda.runtime import card, cards
from warpwood.devices.cuda.runtime.program import Kernel

INDEX = 99
DEVICE = f"cuda:{INDEX}"
HERE = Path(__file__).parent
BUILD = HERE.parent.parent / ".emulator_cache"
# Undefined behaviour, such as a misaligned load, an index outside a shared array or a shift by 32, stops the process.
CHECKS = ["-fsanitize=undefined,float-cast-overflow", "-fno-sanitize-recover=all", "-fno-sanitize=pointer-overflow"]
COMPILER = [os.environ.get("CXX", "c++"), "-std=c++17", "-w", "-Wno-psabi", "-fPIC", "-pthread"]
COMPILER += ["-fno-strict-aliasing", "-ffp-contract=off"]
# Hidden, since programs define the same names as each other, and as the C library.
PROGRAM_FLAGS = ["-Og", "-fvisibility=hidden", *CHECKS]
GCC_LIBRARIES = ["-nodefaultlibs", "-lubsan", "-lgcc", "-lm", "-lc"]
ENTRY = 'extern "C" [[gnu::visibility("default")]] void run_{name}(void** table) {{ call_with({name}, table); }}\n'
LIBC = ctypes.CDLL(None)
FUNCTIONS = {}
BLOCKS = weakref.WeakSet()  # all the emulated memory that is in use


def guarded(shape, dtype):
    """Poisoned memory that starts on a multiple of 32 bytes, and ends within 32 of a page that faults."""
    count = int(np.prod(shape))
    used = -(-(count * dtype.itemsize) // 32) * 32
    usable = -(-used // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = mmap.mmap(-1, usable + mmap.PAGESIZE)
    BLOCKS.add(memory)
    block = np.frombuffer(memory, np.uint8)
    block[:usable] = 0xA5
    assert LIBC.mprotect(ctypes.c_void_p(block.ctypes.data + usable), ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    return np.ndarray(shape, dtype, block, usable - used)


class EmulatedArray:
    """What a CuPy array is to a real GPU."""

    def __init__(self, content):
        self.content = content
        self.dtype, self.shape, self.ndim = content.dtype, content.shape, content.ndim

    @classmethod
    def of(cls, host):
        content = guarded(host.shape, host.dtype)
        content[...] = host
        return cls(content)

    def __len__(self):
        return len(self.content)

    def __getitem__(self, part):
        return EmulatedArray(self.content[part])

    def copy(self):
        return EmulatedArray.of(self.get())

    def __sub__(self, other):
        return EmulatedArray.of(self.get() - (other.get() if isinstance(other, EmulatedArray) else other))

    def get(self):
        CARD.catch_up()
        return self.content.copy()


class EmulatedLibrary(Library, Replayable):
    stream = 0
    largest_allocation = None

    def read(self, array, name):
        array = array if array.content.flags.c_contiguous else array.copy()
        return GpuArray(array.content.ctypes.data, array.shape, array.dtype, INDEX, self.stream, array)

    def rows_apart(self, array):
        found = NUMPY.rows_apart(array.content)
        return found and (EmulatedArray(found[0]), found[1])

    def writable(self, array):
        read = self.read(array, "out")
        return read if isinstance(read, GpuArray) and read.owner is array else None

    def wrap(self, answer, like):
        return answer.owner

    def on_host(self):
        return NUMPY

    def gpu_memory(self):
        return self

    def current_stream(self, device):
        return self.stream

    def keep_stream(self, device):
        return None

    def allocate(self, shape, dtype, device, stream):
        if self.largest_allocation is not None and np.prod(shape) * dtype.itemsize > self.largest_allocation:
            raise MemoryError("the emulated GPU is full")
        return self.read(EmulatedArray(guarded(shape, dtype)), "")

    def describe(self, array):
        content = array.content
        span = () if content.flags.c_contiguous else row_span(content.shape, content.strides, content.itemsize)
        return None if span is None else (self.stream, INDEX, array.shape, array.dtype, span)

    def address_of(self, array):
        return array.content.ctypes.data

    def allocator(self, shape, dtype):
        return lambda: self.allocate(shape, dtype, INDEX, self.stream).owner

    def owners(self, offsets, size):
        return EmulatedArray.of(NUMPY.owners(offsets.get(), size))

    def to_numpy(self, array):
        return array.get()


def compiled(name, arguments, source=None):
    """The path of the file that the compiler makes, cached by content. `source` is its standard input."""
    command = [*COMPILER, *arguments, f"-I{HERE}"]
    key = repr((source, command, (HERE / "cuda.h").read_text()))
    path = BUILD / hashlib.sha256(key.encode()).hexdigest()[:24] / name
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(f".{uuid.uuid4().hex}")
        subprocess.run([*command, "-o", draft], input=source, text=True, check=True)
        draft.replace(path)
    return path


@cache
def link_flags():
    is_gcc = "Free Software Foundation" in subprocess.check_output([COMPILER[0], "--version"], text=True)
    return GCC_LIBRARIES if is_gcc else []


def library_of(source):
    """A program is small, so parsing cuda.h and linking the C++ library would take as long as compiling it."""
    header = compiled("cuda.h.gch", [*PROGRAM_FLAGS, "-x", "c++-header", HERE / "cuda.h"])
    arguments = [*PROGRAM_FLAGS, f"-I{header.parent}", "-shared", "-x", "c++", "-", *link_flags()]
    return ctypes.CDLL(compiled("program.so", arguments, f'#include "cuda.h"\n{source}'))


@cache
def scheduler():
    path = compiled("scheduler.so", ["-O2", "-shared", "-x", "c++", "-"], (HERE / "scheduler.cpp").read_text())
    library = ctypes.CDLL(path, ctypes.RTLD_GLOBAL)
    library.launch.argtypes = [ctypes.c_void_p, ctypes.c_uint, ctypes.c_uint, ctypes.c_void_p, ctypes.c_bool]
    return library


def copy_arguments(signature, address):
    """A table of pointers to a copy of the arguments, as the driver makes at a launch."""
    memory = (ctypes.c_uint64 * (signature.size // 8))()
    ctypes.memmove(memory, ctypes.c_void_p.from_address(address).value, signature.size)
    table = (ctypes.c_void_p * len(signature.offsets))(*(ctypes.addressof(memory) + at for at in signature.offsets))
    table.memory = memory
    return table


class Function(NamedTuple):
    """A kernel. `int()` gives a handle, by which FUNCTIONS finds it again."""

    address: ctypes.c_void_p
    kernel: Kernel

    def __int__(self):
        FUNCTIONS[id(self)] = self
        return id(self)


def driver_functions(card):
    """What native code calls in place of the driver: C functions, in the order of DRIVER_FUNCTIONS."""

    def launch(handle, blocks, _y, _z, threads, _ty, _tz, shared, stream, parameters, extra=None):
        function = FUNCTIONS[handle]
        assert (threads, shared) == (function.kernel.program.threads, function.kernel.program.shared_bytes)
        card.replayed_launches += 1
        card.launch(function, function.kernel.program, blocks, stream, parameters, together=extra is None)

    def is_capturing(stream, result):
        ctypes.c_int.from_address(result).value = card.is_capturing(stream)

    def get_context(result):
        ctypes.c_uint64.from_address(result).value = 0

    def as_c_function(function, count):
        def call(*arguments):
            try:
                function(*arguments)
            except BaseException:
                traceback.print_exc()
                return 999
            return 0

        return ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_uint64] * count)(call)

    functions = [(launch, 11), (launch, 10), (card.fill, 4), (card.copy, 4), (lambda *_: None, 2), (is_capturing, 2)]
    return [as_c_function(*pair) for pair in (*functions, (get_context, 1), (int, 1), (int, 1))]


class EmulatedCard(card.Card):
    """Work is done by the time a call returns, except that a copy from pinned memory is put off, with all that follows
    it, until the host waits. `waits` counts the calls that would have waited for a real GPU."""

    index = INDEX
    context = 1
    multiprocessors = 3
    cache_bytes = 20_000
    shared_bytes = 64 << 10

    def __init__(self):
        super().__init__()
        self.library = EmulatedLibrary()
        self.waits = 0
        self.busy = False
        self.orders = []  # pairs of streams, of which the second was made to wait for the first
        self.launches = self.replayed_launches = self.fetches = 0
        self._c_functions = driver_functions(self)
        self.driver_functions = [ctypes.cast(function, ctypes.c_void_p).value for function in self._c_functions]
        self.graph = None  # an object that stands for the CUDA graph being captured
        self._pinned = weakref.WeakValueDictionary()  # by address
        self._put_off = []
        self._catching_up = threading.RLock()

    def catch_up(self):
        with self._catching_up:
            while self._put_off:
                work, _blocks = self._put_off.pop(0)
                work()

    def _submit(self, work, put_off=False):
        with self._catching_up:
            if put_off or self._put_off:
                self._put_off.append((work, list(BLOCKS)))  # a real pool frees memory in the order of the stream
                return
        work()

    def enter(self):
        pass

    def leave(self):
        pass

    def load(self, program):
        scheduler()
        entries = "".join(ENTRY.format(name=name) for name in program.kernels)
        library = library_of(program.source + entries)
        return {
            name: Function(ctypes.cast(getattr(library, f"run_{name}"), ctypes.c_void_p), kernel)
            for name, kernel in program.kernels.items()
        }

    def resident_blocks(self, function, program):
        return self.multiprocessors

    def launch(self, function, program, blocks, stream, arguments, together):
        assert 0 < blocks < (self.multiprocessors + 1 if together else 2**31)
        self.launches += 1
        address, table = function.address, copy_arguments(function.kernel.signature, arguments)
        self._submit(lambda: scheduler().launch(address, blocks, program.threads, table, together))

    def fill(self, pointer, byte, nbytes, stream):
        self._submit(lambda: ctypes.memset(pointer, byte, nbytes))

    def upload(self, pointer, host, stream):
        self.waits += 1
        is_pinned = self.is_pinned(host)
        source = host if is_pinned else host.copy()
        self._submit(lambda: ctypes.memmove(pointer, source.ctypes.data, source.nbytes), put_off=is_pinned)

    def is_pinned(self, host):
        return any(0 <= host.ctypes.data - start < block.size for start, block in list(self._pinned.items()))

    def download(self, host, pointer, stream):
        self.fetches += 1
        self.catch_up()
        ctypes.memmove(host.ctypes.data, pointer, host.nbytes)

    def wait(self, stream):
        self.waits += 1
        self.catch_up()

    def wait_for_all(self):
        self.wait(0)

    def order(self, earlier, later):
        self.orders.append((earlier, later))

    def copy(self, target, source, nbytes, stream):
        self._submit(lambda: ctypes.memmove(target, source, nbytes))

    def pinned(self, nbytes):
        block = np.empty(nbytes, np.uint8)
        self._pinned[block.ctypes.data] = block
        return block

    def is_capturing(self, stream):
        return self.graph is not None

    def mark(self, stream, old=None):
        return 1

    def wait_for_mark(self, mark):
        self.catch_up()

    def drop(self, mark):
        pass

    def retire(self, mark):
        return not self.busy

    def mark_graph(self, stream):
        return weakref.ref(self.graph)

    def retire_graph(self, mark):
        return mark() is None


CARD = cards.CARDS[INDEX] = EmulatedCard()
libraries.BY_TYPE[EmulatedArray] = REPLAYABLE[EmulatedArray] = CARD.library
