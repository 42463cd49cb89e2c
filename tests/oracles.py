"""Plain, exact statements of the order of keys, and awkward keys of every dtype."""

import ml_dtypes
import numpy as np
from hypothesis import strategies as st

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
FLOATS = [np.dtype(code) for code in ("f2", BFLOAT16, "f4", "f8")]
NUMBERS = [np.dtype(code) for code in ("?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8")] + FLOATS
EDGES = [0, 1, 2, 127, 255, 2**15, 2**16, 2**24, 2**31, 2**32, 2**53, 2**63, 2**64]


def dtypes(*codes):
    return [np.dtype(code) for code in codes]


def rank_key(value):
    """Python compares its ints and floats exactly; NaN goes on top."""
    return (1, 0) if value != value else (0, value)


def exact(array):
    return (array.astype("f8") if array.dtype in FLOATS else array).tolist()


def awkward(dtype):
    """The values of a dtype around every boundary of every other one."""
    near = sorted({sign * edge + step for edge in EDGES for sign in (1, -1) for step in (-2, -1, 0, 1, 2)})
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype not in FLOATS:
        return np.array([value for value in near if np.iinfo(dtype).min <= value <= np.iinfo(dtype).max], dtype)
    extra = [0.1, 0.5, -0.5, -1.5, -0.0, np.inf, -np.inf, np.nan, 1e300, -1e300, 1e-300, -1e-300, 1e-45, 6e-8, 3.4e38]
    with np.errstate(over="ignore"):
        bits = np.array([float(value) for value in near] + extra).astype(dtype).view(f"u{dtype.itemsize}")
    # The neighbours of each value bring in subnormals, the largest finite floats and NaNs of both signs.
    bits = np.unique(np.concatenate([bits, bits + 1, bits - 1]))
    return bits.view(dtype)


def arrays_of(dtype, **sizes):
    pool = awkward(dtype)
    return st.lists(st.integers(0, pool.size - 1), **sizes).map(lambda picks: pool[np.array(picks, int)])


def stable_topk(x, k, largest=True):
    """The indices along the last axis, by one stable sort of dense ranks."""
    with np.errstate(invalid="ignore"):
        ranks = np.unique(x.astype("f8") if x.dtype in FLOATS else x, return_inverse=True)[1].reshape(x.shape)
    return np.argsort(-ranks if largest else ranks, axis=-1, kind="stable")[..., :k]


CLOSED = ["left", "right", "both", "neither"]


def is_inside(key, low, high, closed):
    return (low <= key if closed in ("left", "both") else low < key) and (
        key <= high if closed in ("right", "both") else key < high
    )
