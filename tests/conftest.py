import gc
import os
import signal

import pytest
from hypothesis import HealthCheck, settings

import warpwood as ww
from benchmarks import data

# JAX would otherwise take most of a GPU for itself, in every test process.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
# Inductor would spend seconds compiling probes of the CPU's vector instructions, for a few tiny kernels.
os.environ.setdefault("TORCHINDUCTOR_VEC_ISA_OK", "0")

# Compilers make many objects that last. At Python's own threshold, looking for cycles takes over a minute in all.
gc.set_threshold(100_000)

# A shell starts a job in the background with Ctrl-C ignored, and some tests press it.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "quick", derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


@pytest.fixture(scope="module", autouse=True)
def _small_collections():
    """torch, JAX and Numba leave millions of objects, and each full collection would take seconds to look at them."""
    gc.collect()
    gc.freeze()


@pytest.fixture
def real_data():
    if not data.available():
        pytest.skip("WARPWOOD_DATA is not set")
    return data


@pytest.fixture
def many_threads():
    """More threads than most test machines have cores, so that work is cut up and races can happen."""
    ww.set_threads(8)
    yield
    ww.set_threads(None)
