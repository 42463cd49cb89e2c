import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks import report
from benchmarks.sweep import entries
from benchmarks.sweep.calls import public_calls

ROOT = Path(__file__).parent.parent


def test_benchmarks_print_a_table_and_write_json(tmp_path):
    command = [sys.executable, "-m", "benchmarks", "import", "--out", tmp_path / "run.json"]
    assert b"| import |" in subprocess.check_output(command, cwd=ROOT)
    assert [row["name"] for row in json.loads((tmp_path / "run.json").read_text())["rows"]] == ["import"]


def test_the_tables_of_the_manual_are_those_of_the_kept_runs():
    page = (ROOT / "docs" / "performance.md").read_text(encoding="utf-8")
    for path in report.RESULTS.glob("*.json"):
        assert [
            row["name"] for row in report.read_run(path.stem).get("rows", []) if f"| {row['name']} |" not in page
        ] == []
    assert report.with_tables(page) == page


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.stem)
def test_examples_run_and_check_themselves(example, tmp_path):
    if "from_pretrained" in example.read_text(encoding="utf-8") and not os.environ.get("CI"):
        pytest.skip("downloads a model; set CI=true")
    result = subprocess.run([sys.executable, example], cwd=tmp_path, capture_output=True, text=True, timeout=600)
    assert (result.returncode, bool(result.stdout)) == (0, True), result.stderr


def test_the_sweep_has_an_entry_for_each_public_call():
    listed = " ".join([entries.NO_WORK, entries.DRAWINGS, *entries.ROWS_OF_THEIR_OWN.values()]).split()
    assert {*listed, *(call for entry in entries.all_entries() for call in entry.calls)} == set(public_calls())


def test_the_sweep_checks_and_times_a_call(tmp_path):
    options = ["SearchTree.find", "--sizes", "5", "--held", "99", "--out", tmp_path / "run.json"]
    assert b"| SearchTree.find |" in subprocess.check_output(
        [sys.executable, "-m", "benchmarks.sweep", *options], cwd=ROOT
    )
    rows = json.loads((tmp_path / "run.json").read_text())["sweep"]
    assert [row["interface"] for row in rows] == ["numpy", "torch", "pandas"]
