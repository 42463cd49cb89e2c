import numpy as np
import pytest

import warpwood as ww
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


@pytest.mark.parametrize("name", ["topk", "searchsorted"])
def test_a_call_between_packing_and_launch_has_its_own_arguments(name, monkeypatch):
    """As one from a signal handler may come."""
    tree = ww.SearchTree(np.arange(9.0), device=emulator.DEVICE)
    call = tree.searchsorted if name == "searchsorted" else lambda x: ww.topk(x, 2).indices
    outer, inner = (emulator.EmulatedArray.of(np.array(items)) for items in ([1.0, 5, 3], [7.0, 2, 8]))
    expected, launch, answers = [call(x).get().tolist() for x in (inner, outer)], emulator.CARD.launch, []

    def interrupted(*arguments):
        monkeypatch.undo()
        answers.append(call(inner))
        launch(*arguments)

    monkeypatch.setattr(emulator.CARD, "launch", interrupted)
    answers.append(call(outer))
    assert [answer.get().tolist() for answer in answers] == expected
