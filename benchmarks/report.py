"""Makes the tables of docs/performance.md and the chart from benchmarks/results: python -m benchmarks.report

In the page, `<!-- table RUN: PATTERNS -->` starts a table of the rows of RUN.json that match and have not been shown
yet. `<!-- machines: RUNS -->` says where they ran, and `<!-- sweep: RUNS -->` sets those sweeps side by side.
"""

import fnmatch
import json
import re
from pathlib import Path
from typing import Any

from benchmarks.jobs import job_of

Record = dict[str, Any]

RESULTS, DOCS = Path(__file__).parent / "results", Path(__file__).parent.parent / "docs"
TIMES = "\N{MULTIPLICATION SIGN}"
COLUMNS = ["Benchmark", "Job", "Time", "Compared with", "Result"]
MADE = re.compile(r"(<!-- (table|machines|sweep) ?(\S*): (.*?) -->\n).*?(<!-- end -->)", re.DOTALL)


def read_run(name: str) -> dict[str, Any]:
    return json.loads((RESULTS / f"{name}.json").read_text(encoding="utf-8"))


def show_number(number: float) -> str:
    return f"{number:.3g}" if number < 999.5 else f"{float(f'{number:.3g}'):,.0f}"


def show_time(seconds: float | None) -> str:
    if seconds is None:
        return ""
    unit, scale = ("s", 1) if seconds >= 0.9995 else ("ms", 1e3) if seconds >= 0.9995e-3 else ("µs", 1e6)
    return f"{show_number(seconds * scale)} {unit}"


def show_ratio(speedup: float) -> str:
    return f"{show_number(speedup)}{TIMES} faster" if speedup >= 1 else f"**{show_number(1 / speedup)}{TIMES} slower**"


def show_peer(record: Record) -> str:
    return f"{record['peer']}: {show_time(record['peer_seconds'])}" if record["peer"] else ""


def speedup_of(record: Record) -> float:
    return record["peer_seconds"] / record["seconds"]


def show_result(record: Record) -> str:
    figure, unit = record["figure"], record["unit"]
    if unit.startswith("x "):
        return show_ratio(figure if unit == "x faster" else 1 / figure)
    if unit in ("s", "ms", "us"):
        return show_ratio(speedup_of(record)) if record["peer"] else ""
    return f"{show_number(figure)} {unit.replace('us ', 'µs ')}"


def line(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def heading(*columns: str) -> str:
    return f"{line(*columns)}\n{'|---' * len(columns)}|"


def cells_of(record: Record, device: str) -> list[str]:
    name = record["name"]
    return [name, job_of(name, device), show_time(record["seconds"]), show_peer(record), show_result(record)]


def sweep_line(record: Record) -> str:
    where = record["name"], record["interface"], f"{record['size']:,}"
    return line(*where, show_time(record["seconds"]), show_peer(record), show_ratio(speedup_of(record)))


def describe(name: str) -> str:
    machine = read_run(name)["machine"]
    card = f"{machine['gpu']}, with " if "gpu" in machine else ""
    versions = ", ".join(f"{package} {version}" for package, version in machine["packages"].items())
    return f"- `{name}`: {card}{machine['cores']} cores of {machine['cpu']}. Python {machine['python']}, {versions}."


def as_table(name: str, patterns: list[str], shown: set[tuple[str, str]]) -> list[str]:
    run, lines = read_run(name), [heading(*COLUMNS)]
    for pattern in patterns:
        for record in run["rows"]:
            if fnmatch.fnmatchcase(record["name"], pattern) and (name, record["name"]) not in shown:
                shown.add((name, record["name"]))
                lines.append(line(*cells_of(record, "cuda" if "gpu" in run["machine"] else "cpu")))
    return lines


def sweep_table(names: list[str]) -> list[str]:
    """A cell has the speedup at each size, through whichever interface did worst."""
    calls: dict[str, dict[str, dict[int, float]]] = {}
    plain_ways = {}
    for name in names:
        for record in read_run(name)["sweep"]:
            by_size = calls.setdefault(record["name"], {}).setdefault(name, {})
            by_size[record["size"]] = min(speedup_of(record), by_size.get(record["size"], float("inf")))
            plain_ways[record["name"]] = record["peer"]

    def cell(by_size: dict[int, float]) -> str:
        return ", ".join(f"**{one:.2g}**" if one < 1 else show_number(round(one, 1)) for one in by_size.values())

    rows = (line(call, plain_ways[call], *(cell(runs.get(name, {})) for name in names)) for call, runs in calls.items())
    devices = ("GPU" if "gpu" in read_run(name)["machine"] else "One CPU thread" for name in names)
    return [heading("Call", "Plain way", *devices), *rows]


def with_tables(page: str) -> str:
    shown: set[tuple[str, str]] = set()

    def remake(old: re.Match[str]) -> str:
        start, kind, run, words, end = old.groups()
        if kind == "table":
            lines = as_table(run, words.split(), shown)
        else:
            lines = sweep_table(words.split()) if kind == "sweep" else [*map(describe, words.split())]
        return "\n".join([start, *lines, "", end])

    return MADE.sub(remake, page)


if __name__ == "__main__":
    from benchmarks.chart import draw

    path = DOCS / "performance.md"
    path.write_text(with_tables(path.read_text(encoding="utf-8")), encoding="utf-8")
    draw(read_run("gpu"), read_run("one-thread"), DOCS / "speed.png")
