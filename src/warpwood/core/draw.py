"""Pictures of trees, as Graphviz source."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

MOST_NODES = 63
WIDEST = 6  # characters of a key, past which a tree is drawn from left to right
DEEPEST = 16  # symbols of a key that are drawn

Prefix: TypeAlias = tuple[Any, ...]


class Drawable:
    def to_dot(self, most_nodes: int = MOST_NODES) -> str:
        raise NotImplementedError

    def _repr_svg_(self) -> str | None:
        """Returns the picture that a notebook shows, or None without Graphviz, so that it shows the repr."""
        try:
            import graphviz
        except ImportError:
            return None
        try:
            return str(graphviz.Source(self.to_dot()).pipe(format="svg", encoding="utf-8"))
        except graphviz.ExecutableNotFound:
            return None


class Drawing:
    def __init__(self) -> None:
        self._lines = [
            "ordering=out",
            "nodesep=0.15",
            "ranksep=0.3",
            'node [fontname="sans-serif" margin=0.04 width=0.35 height=0.3]',
            'edge [fontname="sans-serif" arrowsize=0.5]',
        ]

    def source(self) -> str:
        return "digraph {\n" + "".join(f"  {line}\n" for line in self._lines) + "}\n"

    def add_ellipsis(self, parent: str | None) -> None:
        """Adds a node that stands for the parts that are left out."""
        self._add(f"cut{len(self._lines)}", parent, 'label="…" shape=plain', "style=dashed")

    def add_binary_tree(self, prefix: str, keys: Any, children: list[list[int]]) -> None:
        """Adds a tree whose root is node 0. A child of -1 is missing, and one past the keys is left out."""
        if any(len(str(key)) > WIDEST for key in keys):
            self._lines.append("rankdir=LR")
        self._lines += [f"{prefix}{node} [label={_quote(key)}]" for node, key in enumerate(keys)]
        for node, pair in enumerate(children):
            self._add_children(prefix, node, pair, len(keys))

    def add_trie(
        self, keys: Sequence[Sequence[Any]], rows: list[int], most_nodes: int, count: Callable[[list[Any]], Any]
    ) -> None:
        """Adds a trie of its first few keys, in order. `count` returns the number of keys under each given prefix."""
        paths = [tuple(key) for key in keys]
        ends = dict(zip(paths, rows, strict=True))
        self._lines.append("rankdir=LR")
        names = self._add_paths(paths or [()], ends, most_nodes)
        if paths:
            self._mark_cuts(names, ends, dict(zip(names, count(list(names)), strict=True)))

    def _add_children(self, prefix: str, node: int, pair: list[int], drawn: int) -> None:
        parent, present = f"{prefix}{node}", [child for child in pair if child >= 0]
        if not present:
            return
        if min(present) >= drawn:
            self.add_ellipsis(parent)
            return
        for child in pair:
            if child < 0:  # an invisible node, so that the other child is drawn on its own side
                self._add(f"gap{len(self._lines)}", parent, 'label="" style=invis', "style=invis")
            elif child < drawn:
                self._lines.append(f"{parent} -> {prefix}{child}")
            else:
                self.add_ellipsis(parent)

    def _add_paths(self, paths: list[Prefix], ends: dict[Prefix, int], most_nodes: int) -> dict[Prefix, str]:
        """Draws the paths, and returns the name of each node. `ends` has the row of each key."""
        names: dict[Prefix, str] = {}
        for path in paths:
            for depth in range(len(path) + 1):
                if (prefix := path[:depth]) in names:
                    continue
                parent = names[prefix[:-1]] if depth else None
                if parent is not None and (len(names) >= most_nodes or depth > DEEPEST):
                    break
                names[prefix] = f"n{len(names)}"
                style = f'label="{ends[prefix]}" style=filled' if prefix in ends else 'label="" width=0.15 height=0.15'
                self._add(names[prefix], parent, style, f"label={_quote(prefix[-1])}" if depth else "")
        return names

    def _mark_cuts(self, names: dict[Prefix, str], ends: dict[Prefix, int], below: dict[Prefix, int]) -> None:
        """Adds an ellipsis to each node with more keys below it than its own and those of its children."""
        shown = Counter(ends.keys())
        for prefix, total in below.items():
            if prefix:
                shown[prefix[:-1]] += total
        for prefix, total in below.items():
            if total > shown[prefix]:
                self.add_ellipsis(names[prefix])

    def _add(self, name: str, parent: str | None, node_style: str, edge_style: str) -> None:
        self._lines.append(f"{name} [{node_style}]")
        if parent is not None:
            self._lines.append(f"{parent} -> {name} [{edge_style}]")


def _quote(label: object) -> str:
    """Quotes a label. Graphviz interprets backslashes, quotes and entities even inside quotes."""
    text = label.decode("ascii", "backslashreplace") if isinstance(label, bytes) else str(label)
    text = "".join(one if one.isprintable() else one.encode("unicode_escape").decode() for one in text)
    return '"' + ("␣" if text == " " else text).replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") + '"'
