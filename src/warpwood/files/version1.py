"""Turns the content of a version 1 file into today's. It uses NumPy and its own constants, and no structure's layout.

Version 1 held each structure's arrays as they lay in memory. Its tensors are numbered, flat and unsigned, and its
description is a tree of *fields*. A field is null, a bool, an integer, a string, a list, or an object with one key:

- `array`: a tensor's number, a dtype and a shape. A `record` is three 64-bit words: code, arrival and item.
- `dtype`, `float`, `fraction`, `dict`, `set`: a NumPy name, a float in hex, two integers, pairs, and strings.
- the name of a part, such as `TreeLayout`: its own fields.

Nothing here is trusted: NumPy checks each index, and a structure then checks the content as it would any file's.
"""

from __future__ import annotations

from collections.abc import Callable
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np

from warpwood.arrays.limits import require_memory
from warpwood.arrays.memory import INT64, UINT8, UINT32, DType, HostArray
from warpwood.arrays.numbers import read_dtype
from warpwood.files.content import Content, lists_as_tensors

Fields: TypeAlias = dict[str, Any]

RECORD = np.dtype([("code", "u8"), ("arrival", "i8"), ("item", "i8")])
LIBRARIES = {None: None, "Torch": "torch", "CuPy": "cupy", "Jax": "jax"}
# A trie was a hash table of parent << 32 | symbol, and a node's number was the slot of the edge into it.
ROOT, NO_NODE, NO_EDGE, KEY_FLAG, SYMBOL_BITS = 0, 2**32 - 1, 2**64 - 1, 2**31, 2**31 - 1


def migrate(old: Content) -> Content:
    description, kind = old.settings, old.settings["type"]
    fields = {name: _decode(value, old.tensors) for name, value in description["fields"].items()}
    heading = {"type": kind, "library": LIBRARIES[description["library"]], "on_gpu": description["on_gpu"]}
    return Content(heading) | MIGRATIONS[kind](fields)


def _decode(value: Any, tensors: dict[str, HostArray]) -> Any:
    if isinstance(value, list):
        return [_decode(part, tensors) for part in value]
    if not isinstance(value, dict):
        return value
    ((tag, content),) = value.items()
    if tag == "array":
        number, dtype, shape = content
        return tensors[str(number)].view(RECORD if dtype == "record" else read_dtype(str(dtype))).reshape(shape)
    if tag == "float":
        return float.fromhex(content)
    if tag in ("dtype", "fraction", "dict", "set"):
        return _decode(content, tensors)
    return {name: _decode(part, tensors) for name, part in content.items()}


def _settings(fields: Fields, *names: str) -> Content:
    return Content({name: fields[name] for name in names})


def _keys(codes: HostArray, dtype: DType) -> HostArray:
    """Decodes keys, which were kept as codes: unsigned integers of their width that sorted as they did."""
    codes = codes.astype(f"u{dtype.itemsize}")
    sign = codes.dtype.type(1 << (8 * dtype.itemsize - 1))
    if dtype.kind in "bu":
        return codes.view(dtype)
    if dtype.kind in "imM":
        codes -= sign if dtype.kind == "i" else sign - 1
    else:
        codes = np.where(codes < sign, sign | (sign - codes), codes - sign)
    return codes.view(dtype)


def _tree_keys(codes: HostArray, layout: Fields, fields: Fields) -> HostArray:
    """Decodes a tree's keys, which it had widened to 32 bits or more."""
    with np.errstate(all="ignore"):
        return _keys(codes, read_dtype(str(layout["dtype"]))).astype(read_dtype(str(fields["dtype"])), copy=False)


def _search_tree(fields: Fields) -> Content:
    """Migrates a `SearchTree`, which was saved as one segment with nothing removed."""
    segments, groups = fields["layout"]
    (segment,) = segments["parts"]
    if segment["dead"] is not None:
        raise ValueError("it holds removed keys")
    tree = segment["keys"]
    tensors = {"keys": _tree_keys(tree["levels"][: tree["count"]], tree, fields), "rows": tree["rows"]}
    content = _settings(fields, "dtype", "kind", "row_count") | Content({"by": groups and groups["names"]}, tensors)
    if groups is None:
        return content
    # The number of the first i columns was paired with that of the next, and numbered again.
    numbers, later = segment["groups"], []
    for pairing in reversed(groups["pairs"]):
        pairs = _integer_labels(pairing)[numbers]
        numbers = pairs >> 32
        later.append(pairs & 0xFFFFFFFF)
    for index, (labels, codes) in enumerate(zip(groups["columns"], [numbers, *reversed(later)], strict=True)):
        content |= _labels(labels, f"by.{index}.labels") | Content({}, {f"by.{index}.codes": codes.astype(UINT32)})
    return content


def _label_parts(labels: Fields) -> list[Fields]:
    return [part for part in (labels["older"], labels) if part is not None and part["index"] is not None]


def _integer_labels(labels: Fields) -> HostArray:
    return np.concatenate([part["integers"] for part in _label_parts(labels)] or [np.empty(0, INT64)])


def _labels(labels: Fields, name: str) -> Content:
    kind = labels["kind"]
    settings = {f"{name}.kind": kind}
    if kind in (None, "integers"):
        return Content(settings, {name: _integer_labels(labels)})
    parts = [_spell(part["index"], part["index"]["nodes"], UINT8) for part in _label_parts(labels)]
    symbols, lengths = (np.concatenate(side) for side in zip(*parts, strict=True))
    return Content(settings, lists_as_tensors(name, symbols, _offsets(lengths)))


def _binary_tree(fields: Fields) -> Content:
    tree = fields["layout"]
    tensors = {name: tree[name] for name in ("rows", "left", "right", "inorder")}
    tensors["keys"] = _tree_keys(tree["codes"], tree, fields)
    return _settings(fields, "dtype", "kind", "row_count") | Content({"levels": tree["levels"]}, tensors)


def _trie(fields: Fields) -> Content:
    """Migrates a `Trie`. Its nodes are numbered from the deepest up to the root, and none is shared."""
    trie, ranking = fields["layout"]
    edges, has_integers = trie["edges"], fields["kind"] == "integer sequences"
    slots = np.flatnonzero(edges != NO_EDGE)
    slots = slots[np.argsort(-_depths(edges)[slots], kind="stable")]
    numbers = np.full(edges.size, NO_NODE, UINT32)
    numbers[slots] = np.arange(slots.size)
    into = edges[slots[:-1]]  # each node but the root
    parents, symbols = numbers[into >> 32], into & SYMBOL_BITS
    children = np.argsort(parents.astype("u8") << 32 | symbols)
    is_key = trie["nodes"] != NO_NODE
    ranks = np.full(is_key.size, NO_NODE, UINT32)
    ranks[is_key] = trie["spans"][trie["nodes"][is_key], 0]
    tensors = {
        "nodes.offsets": np.searchsorted(parents[children], np.arange(slots.size + 1)).astype(UINT32),
        "nodes.symbols": symbols[children].astype(UINT32 if has_integers else UINT8),
        "nodes.children": children.astype(UINT32),
        "nodes.key_counts": (edges[slots] & KEY_FLAG != 0).astype(UINT32),
        "ranks": ranks,
    }
    if ranking["weights"] is not None:
        tensors["weights"] = ranking["weights"][trie["rows"]]
    settings = {"kind": fields["kind"], "fold": None, "repeats": "merge", "minimal": False, "states_used": edges.size}
    return Content(settings, tensors)


def _spell(trie: Fields, nodes: HostArray, dtype: DType) -> tuple[HostArray, HostArray]:
    """Returns the symbols of the keys that end at these nodes, and their lengths. All climb to the root together."""
    edges = trie["edges"]
    lengths = _depths(edges)[nodes]
    total = int(lengths.sum())
    with require_memory("the keys of the trie", "load it on a machine with more", "cpu", total * dtype.itemsize):
        symbols = np.empty(total, dtype)
    positions = np.cumsum(lengths)
    while (is_below_root := nodes != ROOT).any():
        above, positions = edges[nodes[is_below_root]], positions[is_below_root] - 1
        symbols[positions] = above & SYMBOL_BITS
        nodes = above >> 32
    return symbols, lengths


def _depths(edges: HostArray) -> HostArray:
    """Returns the depth of each slot, by pointer jumping, so that a cycle of edges raises and does not hang."""
    ancestors = np.where(edges == NO_EDGE, ROOT, edges >> 32).astype(UINT32)
    depths = np.ones(edges.size, UINT32)
    ancestors[ROOT] = depths[ROOT] = 0
    rising = np.flatnonzero(ancestors)
    for _ in range(edges.size.bit_length() + 1):
        depths[rising] += depths[ancestors[rising]]
        ancestors[rising] = ancestors[ancestors[rising]]
        rising = rising[ancestors[rising] != ROOT]
    if rising.size:
        raise ValueError("the edges of the trie form a cycle")
    return depths.astype(INT64)


def _offsets(lengths: HostArray) -> HostArray:
    return np.concatenate([np.zeros(1, INT64), np.cumsum(lengths, dtype=INT64)])


def _ip_trie(fields: Fields) -> Content:
    ranges = fields["layout"]
    tensors = {f"ipv{family}.{name}": ranges[f"{name}{family}"] for family in (4, 6) for name in ("starts", "rows")}
    return _settings(fields, "row_count", "count") | Content({}, tensors)


def _entries(fields: Fields, records: HostArray) -> Content:
    priorities = _keys(records["code"], read_dtype(str(fields["dtype"] or "float64")))
    tensors = {"priorities": priorities, "items": records["item"], "arrivals": records["arrival"]}
    return _settings(fields, "dtype", "kind", "arrivals") | Content({}, tensors)


def _in_order(runs: list[Fields]) -> HostArray:
    records = np.concatenate([np.empty(0, RECORD), *(run["memory"][run["start"] : run["stop"]] for run in runs)])
    return records[np.lexsort((records["arrival"], records["code"]))]


def _heap(fields: Fields) -> Content:
    """Migrates a `Heap`, which was saved with no spare room."""
    offsets = _offsets(fields["shards"]["sizes"])
    return _entries(fields, fields["layout"]) | _settings(fields, "sharded") | Content({}, {"offsets": offsets})


def _priority_queue(fields: Fields) -> Content:
    return _entries(fields, _in_order(fields["layout"]["runs"]))


def _bucket_queue(fields: Fields) -> Content:
    buckets, cursor = fields["layout"], fields["cursor"]
    records = _in_order([*(run for _, run in buckets["near"]), *buckets["far"]["runs"]])
    settings = {"width": str(Fraction(*fields["width"])), "cursor": None if cursor is None else str(cursor)}
    return _entries(fields, records) | Content(settings)


def _top_k(fields: Fields) -> Content:
    """Migrates a `TopK`, which was saved as one run of values and indices, or none."""
    numbering = {way: way in fields["numbering"] for way in ("positions", "given")}
    tensors = dict(zip(("values", "indices"), fields["layout"], strict=True)) if fields["layout"] else {}
    return _settings(fields, "dtype", "kind", "arrivals", "k", "largest") | Content(numbering, tensors)


def _graph(fields: Fields) -> Content:
    """Migrates a `Graph`. It gets no `rows`: version 1 did not keep the order in which the edges were given."""
    graph, vertices = fields["layout"]
    tensors = {name: graph[name] for name in ("offsets", "heads", "weights")}
    content = _settings(fields, "directed") | Content({}, tensors)
    if vertices["labels"] is None:
        return content | Content({"first_id": vertices["first"]})
    return content | Content({"first_id": None}) | _labels(vertices["labels"], "ids")


MIGRATIONS: dict[str, Callable[[Fields], Content]] = {
    "SearchTree": _search_tree,
    "BinaryTree": _binary_tree,
    "Trie": _trie,
    "IPTrie": _ip_trie,
    "Heap": _heap,
    "PriorityQueue": _priority_queue,
    "BucketQueue": _bucket_queue,
    "TopK": _top_k,
    "Graph": _graph,
}
