"""The `warpwood` command. Results go to stdout as CSV or JSON Lines; progress and errors go to stderr."""

from __future__ import annotations

from typing import Annotated

import typer

from warpwood.cli.terminal import protect_inputs, report_errors
from warpwood.files.tables.options import TableOptions

app = typer.Typer(no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)

Device = Annotated[str, typer.Option(help="auto, cpu or cuda. auto takes a GPU if one can be used.")]
Save = Annotated[str | None, typer.Option(metavar="FILE", help="Keep what was built, to give as the input next time.")]
Json = Annotated[bool, typer.Option("--json", help="Write JSON Lines, with text exactly as it is.")]
Header = Annotated[
    bool | None, typer.Option("--header/--no-header", help="Whether the table has a header, if that is ambiguous.")
]
Delimiter = Annotated[str | None, typer.Option(metavar="CHARACTER", help="What separates the fields. \\t is a tab.")]
KeyColumns = Annotated[str | None, typer.Option(metavar="KEY[,WEIGHT]", help="By name, or by position from 0.")]
Fold = Annotated[str | None, typer.Option(metavar="case|accents", help="Ignore case, or case and accents.")]
Lines = Annotated[bool, typer.Option("--lines", help="Each line is a key, exactly as written.")]


def _options(columns: str | None, header: bool | None, delimiter: str | None) -> TableOptions:
    names = None if columns is None else [int(name) if name.isdecimal() else name for name in columns.split(",")]
    return TableOptions(names, header, "\t" if delimiter == "\\t" else delimiter)


@app.callback()
def main() -> None:
    """Search trees, tries, top-k and shortest paths over whole arrays. Any input may be -, for stdin."""


@app.command()
def complete(
    words: Annotated[str, typer.Argument(help="A key on each line, perhaps with a weight after a tab; or a table.")],
    prefixes: Annotated[list[str], typer.Argument(help="- reads them from stdin, one on each line.")],
    k: Annotated[int, typer.Option("-k", min=0, help="Completions for each prefix.")] = 10,
    typos: Annotated[int, typer.Option(metavar="N", min=0, max=3, help="Edits that a prefix may be off by.")] = 0,
    fold: Fold = None,
    columns: KeyColumns = None,
    header: Header = None,
    delimiter: Delimiter = None,
    lines: Lines = False,
    as_json: Json = False,
    save: Save = None,
    device: Device = "auto",
) -> None:
    """Print the heaviest keys under each prefix."""
    with report_errors():
        from warpwood.cli.text import open_trie, run_complete

        protect_inputs(save, words)
        trie = open_trie(words, _options(columns, header, delimiter), lines, fold, save, device)
        run_complete(trie, prefixes, k, typos, as_json)


@app.command()
def scan(
    patterns: Annotated[str, typer.Argument(help="A pattern on each line, or a table.")],
    files: list[str],
    longest: Annotated[bool, typer.Option("--longest", help="Only the leftmost-longest matches.")] = False,
    words: Annotated[bool, typer.Option("--words", help="Only whole words.")] = False,
    count: Annotated[bool, typer.Option("--count", help="Only the number of matches in each file.")] = False,
    fold: Fold = None,
    columns: KeyColumns = None,
    header: Header = None,
    delimiter: Delimiter = None,
    lines: Lines = False,
    as_json: Json = False,
    save: Save = None,
    device: Device = "auto",
) -> None:
    """Print where the patterns occur in UTF-8 files of any size. Offsets count characters."""
    with report_errors():
        from warpwood.cli.text import open_trie, run_scan, total_size

        protect_inputs(save, patterns, *files)
        size = total_size(files)
        trie = open_trie(patterns, _options(columns, header, delimiter), lines, fold, save, device)
        run_scan(trie, files, size, longest, words, count, as_json)


@app.command()
def paths(
    graph: Annotated[str, typer.Argument(help="DIMACS, Matrix Market, an edge list, or a saved graph or router.")],
    sources: Annotated[
        list[str], typer.Option("--from", help="A vertex, or a file with one on each line. It may repeat.")
    ],
    targets: Annotated[list[str] | None, typer.Option("--to", help="As --from.")] = None,
    limit: Annotated[
        float | None, typer.Option(help="Print inf for anything further. Without --to, list what is within it.")
    ] = None,
    route: Annotated[bool, typer.Option("--route", help="Add each route, as a JSON list.")] = False,
    prepare: Annotated[
        bool, typer.Option("--prepare", help="Add shortcuts to a road network first. --save keeps them.")
    ] = False,
    columns: Annotated[
        str | None, typer.Option(metavar="TAIL,HEAD[,WEIGHT]", help="By name, or by position from 0.")
    ] = None,
    header: Header = None,
    delimiter: Delimiter = None,
    directed: Annotated[
        bool | None, typer.Option("--directed/--undirected", help="Whether edges go one way, or both.")
    ] = None,
    as_json: Json = False,
    save: Save = None,
    device: Device = "auto",
) -> None:
    """Print the distance from each source to each target, or to all that is within the limit."""
    with report_errors():
        from warpwood.cli.paths import open_graph, run_paths

        if not targets and limit is None:
            raise ValueError("give --to, or --limit to list what is within reach")
        protect_inputs(save, graph, *sources, *targets or [])
        built = open_graph(graph, _options(columns, header, delimiter), directed, prepare, save, device)
        run_paths(built, sources, targets or [], limit, route, as_json)


@app.command()
def info(as_json: Json = False) -> None:
    """Print versions, threads and GPUs, or why no GPU can be used."""
    with report_errors():
        from warpwood.cli.info import run_info

        run_info(as_json)


@app.command("compile")
def compile_kernels(
    families: Annotated[
        list[str] | None, typer.Argument(help="Some of joins, trees, tries, queues, points and graphs; by default all.")
    ] = None,
    as_json: Json = False,
    device: Device = "auto",
) -> None:
    """Compile the kernels of the common calls into the caches now, as when building a container image."""
    with report_errors():
        from warpwood.cli.compile import run_compile

        run_compile(families or [], device, as_json)


@app.command()
def demo(device: Device = "auto") -> None:
    """Build each structure from Python's standard library, check its answers against the usual tool, and time both."""
    with report_errors():
        from warpwood.cli.demo import run_demo

        agreed = run_demo(device)
    raise typer.Exit(0 if agreed else 1)
