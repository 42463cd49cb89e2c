"""Runs benchmark rows beside their peers, after checking the answers, and keeps the figures as JSON.

A row's must is the least that we accept, and its aim is where tuning heads.
"""

import argparse
import dataclasses
import fnmatch
import importlib
import json
import sys
from pathlib import Path
from typing import Any

from benchmarks.harness import ROWS, Row, describe_machine
from benchmarks.report import COLUMNS, cells_of, heading, line, show_number

# The modules that add the rows, in the order of the tables.
TOPICS = [
    "joins",
    "on_cpu",
    "on_gpu",
    "trees",
    "tries",
    "words",
    "live_tries",
    "text_columns",
    "queues",
    "queue_loops",
    "models",
    "small_calls",
    "points",
    "builds",
    "refs",
    "routes",
    "start_up",
    "clusters",
]


def measure(row: Row) -> dict[str, Any]:
    result = row.measure()
    targets = {"unit": row.unit, "must": row.must, "aim": row.aim, "meets": row.verdict(result.figure)}
    return {"name": row.name, **dataclasses.asdict(result), **targets}


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", default=["*"], help="rows to run, with wildcards; all by default")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--skip", action="append", default=[], help="rows to leave out, with wildcards")
    parser.add_argument("--list", action="store_true", help="print the names of the rows and stop")
    parser.add_argument("--out", type=Path, help="the JSON file; benchmark-results/DEVICE.json by default")
    options = parser.parse_args()
    for topic in TOPICS:
        importlib.import_module(f"benchmarks.{topic}")
    known = {row.name: row for row in ROWS if row.kind == options.device}
    for pattern in options.names:
        if not fnmatch.filter(known, pattern):
            parser.error(f"no {options.device} row is named {pattern}; see --list")
    wanted, skipped = (
        {name for one in patterns for name in fnmatch.filter(known, one)} for patterns in (options.names, options.skip)
    )
    rows = [row for name, row in known.items() if name in wanted - skipped]
    if options.list:
        print("\n".join(row.name for row in rows))
        return 0

    machine, records = describe_machine(options.device), []
    path = options.out or Path("benchmark-results", f"{options.device}.json")
    path.parent.mkdir(parents=True, exist_ok=True)
    print(machine, heading(*COLUMNS, "Figure; must; aim", "Meets"), sep="\n")
    for row in rows:
        try:
            records.append(measure(row))
        except Exception as error:
            print(f"{row.name} failed: {error!r}", file=sys.stderr, flush=True)
            continue
        targets = "; ".join(map(show_number, (records[-1]["figure"], row.must, row.aim)))
        print(line(*cells_of(records[-1], row.kind), f"{targets} {row.unit}", records[-1]["meets"]), flush=True)
        path.write_text(json.dumps({"machine": machine, "rows": records}, indent=1) + "\n")
    return int(len(records) < len(rows))


if __name__ == "__main__":
    sys.exit(main())
