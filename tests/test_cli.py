import csv
import gzip
import io
import subprocess
import sys

import numpy as np
import pytest
from typer.testing import CliRunner

import warpwood as ww
from tests.places import has_gpu, on_hardware
from warpwood.cli import app, text
from warpwood.cli.terminal import pick_device


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, **files):
        for name, content in files.items():
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        return list(csv.reader(io.StringIO(result.stdout))) if result.exit_code == 0 else result.stderr

    return run


@on_hardware
def test_complete(run, place):
    words = gzip.compress('\ufeffWords\r\nword\tcount\r\ntea\t5\r\n\r\nte,"x\t9\r\nten\r\n[b]\t2\r\n'.encode())
    expected = [["prefix", "key"], ["te", 'te,"x'], ["te", "tea"], ["[", "[b]"]]
    options = "te", "x", "[", "-k", "2", "--device", place.device
    assert (
        run("complete", "words", *options, "--save", "kept", words=words)
        == run("complete", "kept", *options)
        == expected
    )
    assert run("complete", "plain", "", plain="b\n,\na\na\n")[1:] == [["", "a"], ["", "b"], ["", ","]]


@on_hardware
@pytest.mark.parametrize("flags", [[], ["--longest"], ["--words"], ["--longest", "--words"]], ids=str)
def test_scan_loses_nothing_at_the_edges_of_chunks(run, place, flags, monkeypatch):
    monkeypatch.setattr(text, "CHUNK", 1001)
    keys, content = ["a", "aé", "éa a", "a a a", "aa"], "".join(np.random.default_rng(0).choice(list("aaé "), 30_000))
    matches = ww.Trie(keys).scan(content, "--longest" not in flags, "--words" in flags)
    files = {"keys": "\n".join(keys), "text": gzip.compress(content.encode()), "none": ""}
    rows = run("scan", "keys", "text", *flags, "--device", place.device, "--save", "kept", **files)
    assert rows[1:] == [["text", str(start), str(end), keys[row]] for _, start, end, row in zip(*matches, strict=True)]
    assert run("scan", "kept", "text", "none", "--count", *flags) == [
        ["file", "count"],
        ["text", str(len(rows) - 1)],
        ["none", "0"],
    ]


@on_hardware
def test_paths(run, place):
    files = {"roads": "from;to;length\n1;2;0,5\n2;3;1,5\n", "ids": "id\n3\n\n1\n"}
    rows = run(
        "paths",
        "roads",
        "--from",
        "1",
        "--from",
        "2",
        "--to",
        "ids",
        "--route",
        "--save",
        "kept",
        "--device",
        place.device,
        **files,
    )
    assert rows[:3] == [["source", "target", "distance", "route"], ["1", "3", "2", "[1, 2, 3]"], ["1", "1", "0", "[1]"]]
    assert rows[3:] == [["2", "3", "1.5", "[2, 3]"], ["2", "1", "inf", "[]"]]
    assert run("paths", "kept", "--from", "1", "--to", "3", "--limit", "1")[1] == ["1", "3", "inf"]
    named = run(
        "paths",
        "towns",
        "--from",
        "007",
        "--to",
        "Å",
        "--undirected",
        "--columns",
        "a,b",
        "--route",
        towns="a,b,c\nÅ,007,5\n",
    )
    assert named[1] == ["007", "Å", "1", '["007", "Å"]']


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["complete", "missing", "a"], "missing: No such file"),
        (["complete", "bad", "a"], "bad: line 2: the weight 'x' is not a number"),
        (["complete", "edges", "a", "--save", "edges"], "overwrite the input"),
        (["complete", "edges", "a", "--device", "tpu"], "device must be"),
        (["scan", "edges", "binary"], "binary: line 1 is not UTF-8"),
        (["paths", "edges", "--from", "9", "--to", "1"], "--from '9' is neither a vertex nor a file"),
        (["paths", "edges", "--from", "1", "--to", "1", "--limit", "-1"], "limit is -1"),
        (["paths", "trie", "--from", "1", "--to", "1"], "holds a Trie, not a Graph"),
        (["demo", "--device", "cuda:64"], "warpwood: "),
    ],
)
def test_errors_take_one_line(run, arguments, message):
    ww.Trie(["a"]).save("trie")
    error = run(*arguments, bad="a\t1\nb\tx\n", edges="1 2\n", binary=b"\xff")
    assert (message in error, error.count("\n")) == (True, 1)


def test_info(run):
    rows = dict(run("info"))
    assert int(rows["threads"]) >= 1
    assert ("compute capability" if has_gpu() else "install") in rows["cuda:0"]


def test_a_closed_pipe_is_quiet(tmp_path):
    (tmp_path / "a").write_text("a\n" * 10**5)
    command = [sys.executable, "-c", "from warpwood.cli import app; app()", "scan", "a", "a", "--device", "cpu"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"file,start,end,pattern\n"
        process.stdout.close()
        assert process.stderr.read() == b""


@on_hardware
def test_demo(place):
    result = CliRunner().invoke(app, ["demo", "--device", place.device])
    assert result.exit_code == 0, result.output
    assert f"Running on {place.device}" in result.output
    assert result.output.count(" yes ") == 5


def test_save_spares_every_input(run, tmp_path):
    assert "overwrite" in run("scan", "w", "t", "--save", "t", w="a\n", t="banana")
    assert "overwrite" in run("paths", "g", "--from", "ids", "--to", "2", "--save", "ids", g="1,2\n", ids="1\n")
    assert [(tmp_path / name).read_text() for name in ("t", "ids")] == ["banana", "1\n"]


def test_scan_takes_a_weighted_list(run):
    assert run("scan", "w", "t", "--count", w="apple\t3\napp\t5\n", t="an apple")[1] == ["t", "2"]


@pytest.mark.parametrize("heading", ["", "word\tfreq2020\n", "Words of 2020\n\nword\tcount (m)\n"])
def test_a_header_changes_nothing(run, heading):
    assert run("complete", "w", "a", w=heading + "ab\t-3\nac\t-2\n")[1:] == [["a", "ac"], ["a", "ab"]]


@pytest.mark.parametrize("content", ["a\nab\tNA\nac\t3\n", "ab\tNaN\nac\t3\n", "a\tfruit\n", "a\nab\tx\nac\n"])
def test_a_key_is_not_taken_for_a_header(run, content):
    assert "is not a number" in run("complete", "w", "a", w=content)


def test_utf_16_is_refused(run):
    assert "UTF-16" in run("complete", "w", "a", w="ab\n".encode("utf-16-le"))


@pytest.mark.parametrize("ids", ["1.0\n2.0\n", "# depots\n1\n\n2", '"Node ID"\n"1"\n"2"\n', "id\r\n1\r\n2\r\n"])
def test_files_of_ids(run, ids):
    assert run("paths", "g", "--from", "i", "--to", "2", g="1,2,5\n", i=ids)[1:] == [["1", "2", "5"], ["2", "2", "0"]]


@pytest.mark.parametrize("first", ["NA", "nan", "one", "v1", "0_1", "#N/A"])
def test_a_bad_first_id_is_no_header(run, first):
    assert f"line 1: {first!r} is not" in run("paths", "g", "--from", "i", "--to", "2", g="1,2\n", i=first + "\n1\n")


def test_auto_passes_over_a_card_that_is_too_old(monkeypatch):
    def too_old(index):
        raise RuntimeError(f"cuda:{index} has compute capability 6.1")

    monkeypatch.setattr("warpwood.devices.current_index", lambda: 5)
    monkeypatch.setattr("warpwood.devices.open_card", too_old)
    assert pick_device("auto") == ("cpu", "cuda:5 has compute capability 6.1")
    with pytest.raises(RuntimeError, match="capability"):
        pick_device("cuda")


def test_fold_and_typos(run):
    places = "São Paulo\t12\nSantiago\t6\nSeoul\t9\n"
    assert run("complete", "p", "SAO P", "--fold", "accents", "--save", "kept", p=places)[1:] == [
        ["SAO P", "São Paulo"]
    ]
    assert run("complete", "kept", "snat", "--typos", "1")[1:] == [["snat", "Santiago"]]
    assert run("complete", "p", "sao p", "--fold", "case")[1:] == []
    assert "without --fold case" in run("complete", "kept", "s", "--fold", "case")
    assert "--fold must be" in run("complete", "p", "s", "--fold", "all")


@pytest.mark.parametrize("fold", ["case", "accents"])
@pytest.mark.parametrize("flags", [[], ["--longest", "--words"]])
def test_a_folded_scan_loses_nothing_at_the_edges_of_chunks(run, fold, flags, monkeypatch):
    monkeypatch.setattr(text, "CHUNK", 1001)
    pieces = np.random.default_rng(0).choice(["a", "B", "ß", "É", "\u0301", " "], 9000)
    content, keys = "".join(pieces) + " a" + "\u0301" * 9000 + "b " + "".join(pieces), ["ab", "ss", "e", "bé"]
    matches = ww.Trie(keys, fold=fold).scan(content, not flags, bool(flags))
    rows = run("scan", "keys", "text", "--fold", fold, *flags, "--device", "cpu", keys="\n".join(keys), text=content)
    assert [(int(start), int(end)) for _, start, end, _ in rows[1:]] == list(
        zip(matches.start, matches.end, strict=True)
    )


@on_hardware
def test_compile_leaves_nothing_for_a_first_join_to_compile(run, place):
    assert run("compile", "--device", place.device)[-1][:2] == ["graphs", place.device]
    assert "no family" in run("compile", "hedges")
    program = """
import sys, pandas as pd, warpwood as ww
from warpwood.devices.notice import notice
notice.began = lambda: sys.exit("it compiles")
frame = pd.DataFrame({"time": pd.to_datetime(range(99_000, 0, -1), utc=True), "symbol": "a", "bid": 1.5})
assert ww.join_asof(frame, frame, "time", by="symbol", tolerance="1h").bid_right.notna().all()
"""
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize("chunk", [7, 1 << 20])
@pytest.mark.parametrize("bad", [b"caf\xe9\nmore\n", b"\xff", b"cut \xe2\x82"])
def test_scan_names_the_line_of_a_bad_byte(run, bad, chunk, monkeypatch):
    monkeypatch.setattr(text, "CHUNK", chunk)
    content = ("\ufeff" + "café\r\n" * 20).encode() + bad
    assert "t: line 21 is not UTF-8" in run("scan", "w", "t", w="a\n", t=content)
