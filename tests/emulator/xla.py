"""Has XLA on the CPU run the handler that it would on a GPU. Its buffers are host memory, as the emulator's are."""

import ctypes
from contextlib import contextmanager
from functools import cache

import jax
import numpy as np
from jax.interpreters import mlir

from tests import emulator
from warpwood.devices.replay import xla
from warpwood.tracing import jax as tracing
from warpwood.tracing import jax_state

STREAM, FRAME_WORDS, API_WORDS = 77, 22, 24
C_FUNCTION = ctypes.CFUNCTYPE(ctypes.c_uint64, ctypes.c_uint64)
scratch = {}  # by address


def words_at(address, count):
    return (ctypes.c_uint64 * count).from_address(address)


def allocate(fields):
    block = emulator.guarded((fields[3],), np.dtype("u1"))
    scratch[block.ctypes.data], fields[5] = block, block.ctypes.data


def as_api_function(work):
    return C_FUNCTION(lambda address: work(words_at(address, 6)) or 0)


# What only XLA's GPU back end provides.
API = {
    xla.GET_STREAM: as_api_function(lambda fields: fields.__setitem__(3, STREAM)),
    xla.GET_DEVICE: as_api_function(lambda fields: fields.__setitem__(3, emulator.INDEX)),
    xla.ALLOCATE: as_api_function(allocate),
    xla.FREE: as_api_function(lambda fields: scratch.__delitem__(fields[4])),
}


@C_FUNCTION
def handler(address):
    frame = (ctypes.c_uint64 * FRAME_WORDS)(*words_at(address, FRAME_WORDS))
    if not frame[xla.EXTENSION]:
        api = (ctypes.c_uint64 * API_WORDS)(*words_at(frame[xla.API], API_WORDS))
        for index, function in API.items():
            api[index] = ctypes.cast(function, ctypes.c_void_p).value
        frame[xla.API] = ctypes.addressof(api)
    return C_FUNCTION(xla.handler())(ctypes.addressof(frame))


@cache
def register_handler(_):
    xla.handler()  # which must not be compiled within a callback
    jax.ffi.register_ffi_target("emulated_replay", jax.ffi.pycapsule(handler), "cpu")
    return "emulated_replay"


def lower_on_cpu(make_call):
    for primitive in (tracing._primitive, jax_state._primitive):
        mlir.register_lowering(primitive, tracing._lower(make_call), "cpu")
    jax_state._call.clear_cache()


@contextmanager
def replaying():
    """Within this, jitted calls on JAX's CPU run on the emulator."""
    real, tracing.register_handler = tracing.register_handler, register_handler
    lower_on_cpu(tracing._as_replay)
    try:
        with jax.default_device(jax.devices("cpu")[0]):
            yield
    finally:
        tracing.register_handler = real
        lower_on_cpu(tracing._as_callback)
