"""Makes the tables of docs/performance.md and the chart from benchmarks/results: python -m benchmarks.report"""

import json
import re
from pathlib import Path
from typing import Any

from benchmarks.jobs import job_of

RESULTS, DOCS = Path(__file__).parent / "results", Path(__file__).parent.parent / "docs"
TIMES = "\N{MULTIPLICATION SIGN}"
COLUMNS = ["Row", "Job", "Time", "Peer", "Figure", "Must; aim", "Meets"]
HEADING = f"| {' | '.join(COLUMNS)} |\n" + "|---" * len(COLUMNS) + "|"
TABLE = re.compile(r"(<!-- from benchmarks/results/(\S+)\.json -->\n).*?(<!-- end -->)", re.DOTALL)


def read_run(name: str) -> dict[str, Any]:
    return json.loads((RESULTS / f"{name}.json").read_text(encoding="utf-8"))


def show_number(number: float) -> str:
    return f"{number:.3g}" if number < 999.5 else f"{float(f'{number:.3g}'):,.0f}"


def show_time(seconds: float | None) -> str:
    if seconds is None:
        return ""
    unit, scale = ("s", 1) if seconds >= 0.9995 else ("ms", 1e3) if seconds >= 0.9995e-3 else ("µs", 1e6)
    return f"{show_number(seconds * scale)} {unit}"


def as_line(record: dict[str, Any], device: str) -> str:
    unit = record["unit"].replace("x ", "\N{MULTIPLICATION SIGN} ").replace("us", "µs")
    figure = show_number(record["figure"]) + (unit if record["unit"].startswith("x ") else f" {unit}")
    peer = f"{record['peer']}: {show_time(record['peer_seconds'])}" if record["peer"] else ""
    cells = [record["name"], job_of(record["name"], device), show_time(record["seconds"]), peer, figure]
    return f"| {' | '.join([*cells, '{must:g}; {aim:g}'.format(**record), record['meets']])} |"


def show_ratio(record: dict[str, Any]) -> str:
    ratio = record["peer_seconds"] / record["seconds"]
    return show_number(ratio if ratio >= 1 else 1 / ratio) + f"{TIMES} {'faster' if ratio >= 1 else 'slower'}"


def sweep_line(record: dict[str, Any]) -> str:
    cells = [record["name"], record["interface"], f"{record['size']:,}", show_time(record["seconds"])]
    return f"| {' | '.join(cells)} | {record['peer']}: {show_time(record['peer_seconds'])} | {show_ratio(record)} |"


def as_table(name: str) -> str:
    run = read_run(name)
    machine, device = run["machine"], "cuda" if "gpu" in run["machine"] else "cpu"
    hardware = f"{machine['gpu']}, with " if device == "cuda" else ""
    versions = ", ".join(f"{package} {version}" for package, version in machine["packages"].items())
    caption = f"{hardware}{machine['cores']} cores of {machine['cpu']}. Python {machine['python']}, {versions}."
    return "\n".join([caption, "", HEADING, *(as_line(record, device) for record in run["rows"])])


def with_tables(page: str) -> str:
    return TABLE.sub(lambda old: f"{old[1]}{as_table(old[2])}\n\n{old[3]}", page)


if __name__ == "__main__":
    from benchmarks.chart import draw

    path = DOCS / "performance.md"
    path.write_text(with_tables(path.read_text(encoding="utf-8")), encoding="utf-8")
    draw(read_run("gpu"), read_run("one-thread"), DOCS / "speed.png")
