"""Stdin, and text that stays text on stdout."""

import csv
import gzip
import io
import os
import subprocess
import sys
from importlib import import_module

import pandas as pd
import pytest
from typer.testing import CliRunner

import warpwood as ww
from warpwood.cli import app

KEYS = ["=1+1", "@SUM(A1)", "+a", "-a", "\t=1", "a\r=1", "-5", "+1.5e3", "a=b", "\x1b[31m\x9b", "é\u2028"]


@pytest.fixture
def saved_keys(tmp_path):
    ww.Trie(KEYS).save(tmp_path / "keys")
    return str(tmp_path / "keys")


def csv_rows(*words):
    output = CliRunner().invoke(app, [*words, "--device", "cpu"], catch_exceptions=False).stdout_bytes.decode()
    return list(csv.reader(io.StringIO(output, newline="")))[1:]


def test_a_formula_is_led_by_an_apostrophe_and_a_number_is_not(saved_keys, write):
    assert [key for _, key in csv_rows("complete", saved_keys, "", "-k", "99")] == [
        f"'{key}" for key in KEYS[:5]
    ] + KEYS[5:]
    assert csv_rows("complete", saved_keys, "=") == [["'=", "'=1+1"]]
    assert csv_rows("scan", saved_keys, write("=1+1"))[0][1:] == ["0", "4", "'=1+1"]
    assert csv_rows("paths", write("=a,-1,2\n"), "--from", "=a", "--to", "-1", "--route") == [
        ["'=a", "-1", "2", '["=a", "-1"]']
    ]


def test_json_is_exact(command, saved_keys, write):
    assert [key for _, key in command("complete", saved_keys, "", "-k", "99")] == KEYS
    rows = command("paths", write("1 2 0.5\n"), "--from", "1", "--from", "2", "--to", "1", "--route")
    assert rows == [[1, 1, 0, [1]], [2, 1, None, []]]


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="needs a terminal")
def test_a_terminal_is_shown_control_characters_escaped(saved_keys):
    screen, terminal = os.openpty()
    words = ["complete", saved_keys, "\x1b", "--device", "cpu"]
    subprocess.run([sys.executable, "-c", "from warpwood.cli import app; app()", *words], stdout=terminal, check=True)
    os.close(terminal)
    with open(screen, "rb", buffering=0) as shown:
        assert shown.read(1000).splitlines()[:2] == [b"prefix,key", rb"\x1b,\x1b[31m\x9b"]


def test_errors_escape_control_characters(command):
    with pytest.raises(ValueError, match=r"\\x1b\[2J: No such file"):
        command("complete", "\x1b[2J", "a")


def test_any_input_may_be_stdin(command, write, saved_keys):
    for words in ("tea\n", gzip.compress(b"tea\n"), pd.DataFrame({"drink": ["tea"]}).to_parquet()):
        assert command("complete", "-", "t", stdin=words) == [["t", "tea"]]
    with open(saved_keys, "rb") as saved:
        assert command("complete", "-", "@", stdin=saved.read()) == [["@", "@SUM(A1)"]]
    assert command("paths", "-", "--from", "1", "--to", "2", stdin="1 2 4\n") == [[1, 2, 4]]
    assert command("paths", write("1 2 4\n"), "--from", "-", "--to", "2", stdin="1\n") == [[1, 2, 4]]
    with pytest.raises(ValueError, match="stdin: it can be read only once"):
        command("paths", "-", "--from", "-", "--to", "2", stdin="1 2 4\n")


def test_messages_name_flags(command, write):
    with pytest.raises(ValueError, match="pass --header; if it is not, pass --no-header"):
        command("paths", write("parent,child\na,b\n"), "--from", "a", "--to", "b")
    with pytest.raises(ValueError, match="pass --columns u,v,length; for 'cost', pass --columns u,v,cost"):
        command("paths", write("u,v,length,cost\n1,2,3,4\n"), "--from", "1", "--to", "2")


def test_paths_passes_on_its_options(command, write):
    question = "--from", "b", "--to", "a"
    assert command("paths", write("x:y\na:b\n"), *question, "--header", "--delimiter", ":", "--undirected") == [
        ["b", "a", 1]
    ]
    assert command("paths", write("# Undirected\na b 2\n"), *question) == [["b", "a", 2]]
    assert command("paths", write("# Undirected\na b 2\n"), *question, "--directed") == [["b", "a", None]]


def test_a_limit_alone_lists_what_is_within_reach(command, write, monkeypatch):
    monkeypatch.setattr(import_module("warpwood.cli.paths"), "PAIRS", 4)
    line = write("".join(f"v{vertex} v{vertex + 1} 2\n" for vertex in range(20)))
    rows = command(
        "paths", line, "--from", write("".join(f"v{vertex}\n" for vertex in range(18)), "ids"), "--limit", "4"
    )
    assert rows == [[f"v{vertex}", f"v{vertex + hops}", 2 * hops] for vertex in range(18) for hops in range(3)]
    assert command("paths", line, "--from", "v0", "--limit", "2", "--route")[1] == ["v0", "v1", 2, ["v0", "v1"]]
    with pytest.raises(ValueError, match="give --to, or --limit"):
        command("paths", line, "--from", "v0")


def test_prefixes_may_come_from_stdin(command, write):
    words = write("tea\nten\nnew york\n-ish\n")
    rows = command("complete", words, "ten", "-", "-k", "1", stdin="te\r\n\nnew \n-\n")
    assert rows == [["ten", "ten"], ["te", "tea"], ["new ", "new york"], ["-", "-ish"]]
    assert command("complete", words, "-", stdin="") == []
    with pytest.raises(ValueError, match="stdin: it can be read only once"):
        command("complete", "-", "-", stdin="tea\n")


def test_a_dash_is_stdin_even_if_it_is_a_vertex(command, write):
    assert command("paths", write("from,to\n-,a\na,b\n"), "--from", "-", "--to", "b", stdin="a\n") == [["a", "b", 1]]
