"""Runs benchmark rows beside their peers, after checking the answers, and keeps the figures as JSON."""

import argparse
import dataclasses
import fnmatch
import importlib
import json
import os
import platform
import re
import sys
from importlib import metadata
from pathlib import Path
from typing import Any

from benchmarks.harness import ROWS, Row
from benchmarks.report import HEADING, as_line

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
# Those whose versions a run records.
PACKAGES = (
    r"bioframe|cpprb|cupy.*|dask|jax|marisa.trie|numba|numba.kdtree|numpy|pandas|polars|polars.bio|pyarrow|pykdtree"
    r"|pyroutingkit|ruranges|scikit.learn|scipy|symscan|torch|xtructure"
)


def describe_machine(device: str) -> dict[str, object]:
    cpu_info = Path("/proc/cpuinfo")
    lines = cpu_info.read_text().splitlines() if cpu_info.exists() else []
    cpu = next((line.partition(":")[2].strip() for line in lines if line.startswith("model name")), platform.machine())
    installed = {package.name: package.version for package in metadata.distributions()}
    versions = {name: version for name, version in sorted(installed.items()) if re.fullmatch(PACKAGES, name)}
    machine = {"cpu": cpu, "cores": os.cpu_count(), "python": platform.python_version(), "packages": versions}
    if device == "cuda":
        import torch

        machine["gpu"] = torch.cuda.get_device_name()
    return machine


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
    print(machine, HEADING, sep="\n")
    for row in rows:
        try:
            records.append(measure(row))
        except Exception as error:
            print(f"{row.name} failed: {error!r}", file=sys.stderr, flush=True)
            continue
        print(as_line(records[-1], row.kind), flush=True)
        path.write_text(json.dumps({"machine": machine, "rows": records}, indent=1) + "\n")
    return int(len(records) < len(rows))


if __name__ == "__main__":
    sys.exit(main())
