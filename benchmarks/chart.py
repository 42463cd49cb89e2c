"""Draws the README's chart: a card against tools on the same card, and one CPU thread against tools on one thread."""

from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

ON_GPU = {
    "searchsorted-2^24-int32": "searchsorted, 2^24 keys",
    "tree-build": "build a tree of 2^26 keys",
    "queue-eager-fixed": "priority queue, 4,096 of 2^20",
    "queue-looped": "the same, in a JAX loop",
    "queue-heaps-4096x1024": "a step of 4,096 heaps",
    "queue-sums-2^24-4096": "sum tree, 4,096 of 2^24",
    "topk-1x268435456-k100": "topk, 100 of 2^28",
    "topk-256x131072-k50": "topk, 256 x 131,072, k = 50",
    "kdtree-build": "build a k-d tree of 10 M",
    "kdtree-nearest-16": "16 neighbours of 10 M points",
    "knn-32x1024": "knn, 32 clouds of 1,024",
}
ON_CPU = {
    "join-sorted-strings": "as-of join, sorted",
    "join-shuffled-strings": "as-of join, shuffled",
    "join-window-features": "12 rolling features",
    "topk": "topk, 100 of 2^26",
    "priority-queue": "priority queue",
    "trie-build-words": "build a trie of 4.3 M words",
    "trie-find-words": "find 4.3 M words",
    "trie-scan": "scan prose for 100,000 words",
    "kdtree-nearest-16": "16 neighbours of 1 M points",
    "distances-new-york-1": "road distances, one source",
    "router-table-1000": "road distances, 1,000 x 1,000",
}


def draw(gpu_run: dict[str, Any], cpu_run: dict[str, Any], out: Path) -> None:
    figure = Figure(figsize=(9, 8.5), layout="constrained")
    panels = figure.subplots(2, sharex=True, height_ratios=[len(ON_GPU), len(ON_CPU)])
    _draw_panel(panels[0], gpu_run, ON_GPU, f"Both on an {gpu_run['machine']['gpu']}", "#2b7a4b")
    _draw_panel(panels[1], cpu_run, ON_CPU, "Both on one CPU thread", "#46689b")
    panels[1].set_xlabel("times as fast as the peer in brackets")
    figure.savefig(out, dpi=100)


def _draw_panel(axes: Any, run: dict[str, Any], titles: dict[str, str], heading: str, colour: str) -> None:
    rows = {row["name"]: row for row in run["rows"]}
    labels = [f"{title} ({rows[name]['peer']})" for name, title in titles.items()]
    ratios = [rows[name]["peer_seconds"] / rows[name]["seconds"] for name in titles]
    bars = axes.barh(labels, [ratio - 1 for ratio in ratios], left=1, color=colour)
    axes.bar_label(bars, [f"{ratio:.1f}x" if ratio < 20 else f"{ratio:.0f}x" for ratio in ratios], padding=3)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(xscale="log", xlim=(0.4, 300), title=heading)
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
