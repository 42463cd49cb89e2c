"""What the commands share: errors, progress, the device, and saved files."""

from __future__ import annotations

import os
import shlex
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import typer

import warpwood as ww
from warpwood.cli.output import escaped
from warpwood.devices import choose_device, open_backend
from warpwood.files.container import is_saved_file, starts_as_saved
from warpwood.files.tables.options import AmbiguousFileError, OptionValue
from warpwood.files.tables.streams import STDIN, errors_with_path, standard_input

S = TypeVar("S")

SWITCHES = {"header": ("--no-header", "--header"), "lines": ("", "--lines")}


@contextmanager
def report_errors() -> Iterator[None]:
    """Prints an error as one line on stderr, and exits with status 1."""
    try:
        yield
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes once more as it exits
        raise typer.Exit(141) from None
    except (ValueError, TypeError, OSError, RuntimeError, MemoryError, OverflowError) as error:
        typer.echo(f"warpwood: {escaped(' '.join(_cause(error).splitlines()))}", err=True)
        raise typer.Exit(1) from None


def _cause(error: Exception) -> str:
    if isinstance(error, AmbiguousFileError):
        return error.message(_as_flag)
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error) or type(error).__name__


def _as_flag(option: str, value: OptionValue) -> str:
    if isinstance(value, bool):
        return SWITCHES[option][value]
    word = value if isinstance(value, str) else ",".join(map(str, value))
    return f"--{option} {shlex.quote(word)}"


def pick_device(device: str) -> tuple[str, str | None]:
    """The device, and the reason if "auto" could not use a GPU."""
    try:
        chosen = choose_device("cuda" if device == "auto" else device, "cpu")
        open_backend(chosen)  # a card may be there, and still be too old
    except RuntimeError as error:
        if device != "auto":
            raise
        return "cpu", str(error)
    return chosen, None


@contextmanager
def progress(title: str, total: float | None = None) -> Iterator[Callable[[float], None]]:
    """A bar, if stderr is a terminal; but not while rows are going to that terminal too."""
    if not sys.stderr.isatty() or (total is not None and sys.stdout.isatty()):
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(title, total=total)
        yield lambda done: bar.advance(task, done)


def protect_inputs(save: str | None, *inputs: str) -> None:
    if save is None or not os.path.exists(save):
        return
    for path in inputs:
        file = "/dev/stdin" if path == STDIN else path
        if os.path.exists(file) and os.path.samefile(save, file) and not is_saved_file(save):
            raise ValueError(f"--save would overwrite the input, {path}")


def load_or_build(
    path: str, kinds: tuple[type[S], ...], build: Callable[[str], S], has_options: bool, device: str
) -> S:
    """Loads a saved structure, or builds one from a table. `has_options` says that table options were given."""
    if has_options and _is_saved(path):
        raise ValueError(f"{path} is already built, so the options for reading it do not apply")
    device = pick_device(device)[0]
    with progress("Reading"):
        structure = _load(path, device) if _is_saved(path) else build(device)
    if not isinstance(structure, kinds):
        wanted = " or a ".join(kind.__name__ for kind in kinds)
        raise ValueError(f"{path} holds a {type(structure).__name__}, not a {wanted}")
    return structure


def _is_saved(path: str) -> bool:
    if path != STDIN:
        return is_saved_file(path)
    with errors_with_path(path):
        return starts_as_saved(standard_input())


def _load(path: str, device: str) -> object:
    if path != STDIN:
        return ww.load(path, device)
    with standard_input() as stream, tempfile.NamedTemporaryFile(prefix="stdin-") as copy:  # load needs to seek
        shutil.copyfileobj(stream, copy)
        copy.flush()
        return ww.load(copy.name, device)
