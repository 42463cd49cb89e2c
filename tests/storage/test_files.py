import contextlib
import dataclasses
import hashlib
import json
import os
import pickle
import shutil
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import save_file

import warpwood as ww
from tests import emulator
from tests.places import everywhere
from tests.storage.larger_specimens import LARGER, digest
from tests.storage.specimens import IN_VERSION_1, IN_VERSION_2, IN_VERSION_3, SPECIMENS, answers
from warpwood.files import container
from warpwood.files.content import Content

VERSION_1, VERSION_2, VERSION_3 = (Path(__file__).parent / f"version{version}" for version in (1, 2, 3))
FROZEN = {VERSION_3: IN_VERSION_3, VERSION_2: IN_VERSION_2, VERSION_1: IN_VERSION_1}
EXPECTED = {
    name: answer
    for folder in FROZEN
    for name, answer in json.loads((folder / "answers.json").read_text(encoding="utf-8")).items()
}


@everywhere
@pytest.mark.parametrize("name", SPECIMENS)
def test_files_move_between_devices_and_versions(place, name, tmp_path):
    structure, path = SPECIMENS[name][0](place.device), tmp_path / "saved"
    structure.check()
    structure.save(path)
    frozen = [folder / f"{name}.ww" for folder, names in FROZEN.items() if name in names]
    for loaded in (ww.load(path), *(ww.load(file, place.device) for file in (path, *frozen)), structure):
        assert (type(loaded), len(loaded)) == (type(structure), len(ww.load(path)))
        assert answers(name, loaded) == EXPECTED[name]
        loaded.check()
    assert (ww.load(path).device, ww.load(path, place.device).device) == ("cpu", place.device)
    with safe_open(path, "np") as file:
        assert file.metadata()["warpwood"] == ("3" if name in IN_VERSION_3 else "2")


EMPTY = {
    "SearchTree": lambda: ww.SearchTree([], by=[]),
    "BinaryTree": lambda: ww.BinaryTree([]),
    "IntervalTree": lambda: ww.IntervalTree([], [], by=[]),
    "KDTree": lambda: ww.KDTree(np.empty((0, 2))),
    "Router": lambda: ww.Graph([], []).prepare(),
    "Trie": lambda: ww.Trie([]),
    "IPTrie": lambda: ww.IPTrie([]),
    "Heap": lambda: ww.Heap([]),
    "PriorityQueue": ww.PriorityQueue,
    "BucketQueue": ww.BucketQueue,
    "SumTree": lambda: ww.SumTree([]),
    "TopK": lambda: ww.TopK(1),
    "Graph": lambda: ww.Graph.from_labels([], []),
}


@pytest.mark.parametrize("name", EMPTY)
def test_empty_structures(name, tmp_path):
    empty = EMPTY[name]()
    empty.save(tmp_path / "saved")
    assert repr(ww.load(tmp_path / "saved")) == repr(empty)


def test_a_queue_keeps_its_library_and_cursor(tmp_path):
    torch, buckets = pytest.importorskip("torch"), ww.BucketQueue()
    buckets.push(torch.tensor([3, 5], dtype=torch.bfloat16))
    buckets.pop()
    buckets.save(tmp_path / "saved")
    with pytest.raises(ValueError, match="below bucket 3"):
        ww.load(tmp_path / "saved").push([2])
    assert ww.load(tmp_path / "saved").pop()[0].dtype == torch.bfloat16


@everywhere
@pytest.mark.parametrize("name", LARGER)
def test_larger_files_of_version_1_open_whole(place, name, tmp_path):
    expected = json.loads((VERSION_1 / "larger" / "digests.json").read_text())[name]
    migrated = ww.load(VERSION_1 / "larger" / f"{name}.ww", place.device)
    migrated.check()
    migrated.save(tmp_path / "again")
    LARGER[name][0]().save(tmp_path / "new")
    rebuilt = [] if name == "binary_tree" else [ww.load(tmp_path / "new")]  # a balanced build may pick other pivots
    for structure in (migrated, ww.load(tmp_path / "again"), *rebuilt):
        assert digest(name, structure) == expected


def test_version_1_keeps_nan_weights_and_ids_from_one(tmp_path):
    ww.load(VERSION_1 / "larger" / "nan_weights.ww").save(tmp_path / "again")
    trie = ww.load(tmp_path / "again")
    trie.insert(["ae"], [3])
    assert trie.complete("a", 9).tolist() == [1, 3, 2, 4, 0]
    assert ww.load(VERSION_1 / "larger" / "dimacs_graph.ww").paths(1, 3).routes.tolist() == [1, 2, 3]


def test_a_stranger_can_read_a_file_from_the_docs(tmp_path):
    ww.SearchTree([2.5, -1, 7], by=["é", "b", "é"]).save(tmp_path / "saved")
    with safe_open(tmp_path / "saved", "np") as file:
        metadata, names = file.metadata(), sorted(file.keys())
        tensors, dtypes = (
            [file.get_tensor(name) for name in names],
            [file.get_slice(name).get_dtype() for name in names],
        )
    assert json.loads(metadata["structure"])["type"] == "SearchTree"
    assert {name: tensor.tolist() for name, tensor in zip(names, tensors, strict=True)} == {
        "keys": [-1, 2.5, 7],
        "rows": [1, 0, 2],
        "by.0.codes": [1, 0, 0],
        "by.0.labels.values": list("éb".encode()),
        "by.0.labels.offsets": [0, 2, 3],
    }
    forms = "".join(
        f"\n{name} {dtype} {list(part.shape)}" for name, dtype, part in zip(names, dtypes, tensors, strict=True)
    )
    sums = b"".join(zlib.crc32(tensor.tobytes()).to_bytes(4, "little") for tensor in tensors)
    assert hashlib.sha256((metadata["structure"] + forms).encode() + sums).hexdigest() == metadata["checksum"]


RETUNED = {
    "trees/search_tree/layout.py": ("NODE_BYTES = 64", "NODE_BYTES = 32"),
    "devices/protocols.py": ("0x9E3779B97F4A7C15", "0xA24BAED4963EE407"),
    "core/labels/labels.py": ("SLOTS_PER_LABEL = 2", "SLOTS_PER_LABEL = 5"),
    "tries/trie/layout.py": ("TOURNAMENT_BLOCK = 8", "TOURNAMENT_BLOCK = 4"),
    "tries/ip_trie/ranges.py": ("MOST_INDEX_BITS = 20", "MOST_INDEX_BITS = 1"),
    "queues/bucket_queue/layout.py": ("BUCKETS = 512", "BUCKETS = 16"),
}
ASK_ALL = """
import gc, json, sys, warpwood as ww
gc.disable()
from tests.storage.specimens import answers
assert ww.__file__.startswith(sys.argv[1])
print(json.dumps({path: answers(path.rsplit("/")[-1][:-3], ww.load(path)) for path in sys.argv[2:]}))
"""


def test_files_open_after_the_tuning_constants_change(tmp_path):
    shutil.copytree(Path(ww.__file__).parent, tmp_path / "warpwood")
    for file, (old, new) in RETUNED.items():
        source = (tmp_path / "warpwood" / file).read_text(encoding="utf-8")
        assert old in source
        (tmp_path / "warpwood" / file).write_text(source.replace(old, new), encoding="utf-8")
    names = ("search_tree", "text_trie", "ip_trie", "bucket_queue")
    for name in names:
        SPECIMENS[name][0]("cpu").save(tmp_path / f"{name}.ww")
    expected = {
        (folder / f"{name}.ww").as_posix(): EXPECTED[name] for folder in (tmp_path, VERSION_1) for name in names
    }
    # Its kernels run once, so optimising them would be wasted. They must then stay out of any shared cache.
    environment = os.environ | {"NUMBA_OPT": "0", "NUMBA_CACHE_DIR": ""}
    environment["PYTHONPATH"] = f"{tmp_path}{os.pathsep}{VERSION_1.parents[2]}"
    printed = subprocess.check_output([sys.executable, "-c", ASK_ALL, tmp_path, *expected], env=environment)
    assert json.loads(printed) == expected


@everywhere
def test_what_was_removed_is_neither_saved_nor_pickled(place, tmp_path):
    keys, secret, device = np.arange(100, dtype="u8"), 0x0123456789ABCDEF, place.device
    tree, grouped = (
        ww.SearchTree(np.append(keys, np.uint64(secret)), device=device),
        ww.SearchTree(keys, keys % 3, device),
    )
    named = ww.SearchTree([1, 2, 3, 4, 5, 6], {"name": [*"aabbb", "classified"], "id": [1] * 5 + [secret]}, device)
    trie = ww.Trie(["a", "b", "classified"], [1, 2, secret], device)
    heap, queue = ww.Heap(keys + 1, device=device), ww.PriorityQueue(device=device)
    queue.push(keys + 1)
    grouped.insert(1, by=secret)
    assert tree.remove(secret) == grouped.remove(1, by=secret) == trie.remove(["classified"]) == 1
    assert named.remove(6, by={"name": "classified", "id": secret}) == 1
    for holder in (heap, queue):
        holder.push([0], [secret])
        holder.pop(1)
    for structure in (tree, grouped, named, trie, heap, queue):
        structure.save(tmp_path / "saved")
        for copy in ((tmp_path / "saved").read_bytes(), pickle.dumps(structure)):
            assert secret.to_bytes(8, "little")[:7] not in copy
            assert b"classified" not in copy


def test_bad_files_say_what_they_are(tmp_path):
    whole, path = (VERSION_1 / "graph.ww").read_bytes(), tmp_path / "bad"
    save_file({"weights": np.zeros(2)}, path)
    for content, message in [
        (path.read_bytes(), "foreign"),
        (b"source,target\n1,2\n", "foreign"),
        *((whole[:size], "truncated") for size in (0, 8, 100, len(whole) - 1)),
        (whole + b"\0", "damaged"),
        (whole[:-1] + bytes([whole[-1] ^ 1]), "damaged: its checksum"),
        (whole.replace(b"false", b"true "), "damaged: its checksum"),
        (whole.replace(b'"warpwood":"1"', b'"warpwood":"4"'), "newer"),
    ]:
        path.write_bytes(content)
        with pytest.raises(ValueError, match=f"bad is {message}"):
            ww.load(path)


def damaged_settings(settings):
    """Copies with one value, however deep, replaced."""
    for key, value in settings.items() if isinstance(settings, dict) else enumerate(settings):
        inner = damaged_settings(value) if isinstance(value, dict | list) else ()
        for other in (None, -1, 3, 2**70, "os.system", [], *inner):
            changed = settings.copy()
            changed[key] = other
            yield changed


def damaged_tensors(tensors):
    random = np.random.default_rng(0)
    for name, tensor in tensors.items():
        yield {key: part for key, part in tensors.items() if key != name}
        yield from (tensors | {name: other} for other in (tensor[1:], tensor[None], tensor.astype("f4")))
        for _ in range(6 if tensor.size else 0):
            changed = tensor.copy()
            changed.reshape(-1).view("u1")[random.integers(tensor.nbytes)] ^= 1 << int(random.integers(8))
            yield tensors | {name: changed}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("name", "version"),
    [*((name, 1) for name in IN_VERSION_1), *((name, 2 + (name in IN_VERSION_3)) for name in SPECIMENS)],
)
def test_unsound_content_never_reaches_a_kernel(name, version, tmp_path, monkeypatch):
    """With a sound checksum. Whatever is let through is then used on the emulator, which faults on a stray access."""
    SPECIMENS[name][0]("cpu").save(tmp_path / "saved")
    _, sound = container.read_file(VERSION_1 / f"{name}.ww" if version == 1 else tmp_path / "saved")
    variants = [Content(settings, sound.tensors) for settings in damaged_settings(sound.settings)]
    variants = variants[:: len(variants) // 100 + 1] + [
        Content(sound.settings, part) for part in damaged_tensors(sound.tensors)
    ]
    monkeypatch.setattr(os, "fsync", lambda _: None)
    refusals = []
    for content in variants:
        container.write_file(str(tmp_path / "bad"), dataclasses.replace(content, version=version))
        try:
            loaded = ww.load(tmp_path / "bad", emulator.DEVICE)
        except ValueError as error:
            refusals.append(str(error))
            continue
        with contextlib.suppress(ValueError, TypeError, OverflowError):
            answers(name, loaded)
    assert len(refusals) > len(variants) // 4
    assert all("bad is damaged: it does not hold a valid" in refusal for refusal in refusals)
