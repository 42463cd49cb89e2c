import numpy as np
import pytest

from tests import emulator
from warpwood.arrays.memory import UINT32, UINT64
from warpwood.devices import open_backend
from warpwood.graphs.cuda import graph


def test_launches_are_checked_against_the_kernels_own_declaration():
    kernel = graph.program(UINT32)["find_offsets"]
    with open_backend(emulator.DEVICE) as stream:
        tails, offsets = stream.put(np.array([0, 0, 1], UINT32)), stream.empty(3, UINT32)
        for arguments, message in [
            ((tails, 3, 2), "missing 1 required"),
            ((tails, 3, 2, stream.empty(3, UINT64)), "uint32 as offsets"),
            ((np.zeros(3, UINT32), 3, 2, offsets), "GPU array of uint32 as sorted_tails"),
            ((tails, 2**32, 2, offsets), "does not fit"),
            ((tails, 3.0, 2, offsets), "does not fit"),
            ((tails, tails, 2, offsets), "does not fit"),
        ]:
            with pytest.raises(TypeError, match=message):
                stream.launch(kernel, 1, *arguments)
        stream.launch(kernel, 1, tails, 3, 2, offsets)
        assert stream.fetch(offsets).tolist() == [0, 2, 3]
