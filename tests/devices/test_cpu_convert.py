"""The CPU's kernels for conversions, against the general ones in NumPy."""

import numpy as np
import pytest

from tests.oracles import awkward
from warpwood.arrays.convert import convert
from warpwood.devices.cpu import convert as cpu_convert


@pytest.mark.parametrize(("source", "target"), cpu_convert.METHODS, ids=str)
def test_conversions_match_the_general_ones(source, target):
    values = np.resize(awkward(source), (2, cpu_convert.GRAIN + 1))
    for given in (values, values.T, values[0, ::-1], values[0, :99]):
        for found, expected in zip(cpu_convert.convert(given, target), convert(given, target), strict=True):
            np.testing.assert_array_equal(found, expected, strict=True)
    converted, fits = cpu_convert.convert(np.arange(cpu_convert.GRAIN, dtype=source), target)
    assert fits is None
    assert np.array_equal(converted, np.arange(cpu_convert.GRAIN))


@pytest.mark.parametrize(
    ("source", "target"),
    [("M8[s]", "M8[ns]"), ("M8[ns]", "M8[D]"), ("m8[2h]", "m8[m]"), ("m8[60s]", "m8[m]"), ("m8[7h]", "m8[5h]")],
)
def test_conversions_of_times_match_the_general_ones(source, target):
    reach = (2**63 - 1) // 10**9 + np.arange(-1, 2)
    ticks = np.concatenate([awkward(np.dtype("i8")), reach, -reach, np.arange(-2, 3) * 86_400 * 10**9])
    values = np.resize(ticks, cpu_convert.GRAIN).view(source)
    (found, fits), (expected, expected_fits) = (way(values, np.dtype(target)) for way in (cpu_convert.convert, convert))
    assert np.array_equal(found.view("i8"), expected.view("i8"))
    assert np.array_equal(np.zeros(values.size) if fits is None else fits, expected_fits)
