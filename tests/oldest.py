"""Prints pip constraints that hold each dependency at its lower bound in pyproject.toml. `make test-oldest` uses it."""

import re
import tomllib
from pathlib import Path

if __name__ == "__main__":
    project = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    requirements = [
        *project["dependencies"],
        *(one for extra in project["optional-dependencies"].values() for one in extra),
    ]
    bounds = (re.fullmatch(r"([\w-]+)(?:\[.*\])?>=([^;]+)(?:;.*)?", requirement) for requirement in requirements)
    print("\n".join(sorted({f"{bound[1]}=={bound[2]}" for bound in bounds if bound})))
