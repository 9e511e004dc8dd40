"""What all commands share: showing errors and warnings, exit statuses, and checks on their files."""

from __future__ import annotations

import ctypes
import io
import os
import sys
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import click

from pgm_discrim.errors import FileError, PgmDiscrimError, PgmDiscrimWarning
from pgm_discrim.io.files import name_of, replacing

_STDIN = 0  # The file descriptor of standard input.
_STDOUT = 1  # The file descriptor of standard output, to which C code writes without going through ``sys.stdout``.


@contextmanager
def reporting() -> Iterator[None]:
    """Show each warning once and each error as one message, and end quietly on a closed pipe."""
    shown: set[str] = set()

    def show_once(message: Any, *_: Any, **__: Any) -> None:
        text = f"Warning: {message}"
        if text not in shown:
            shown.add(text)
            click.echo(text, err=True)

    if isinstance(sys.stdout, io.TextIOWrapper):
        encoding = None if sys.stdout.isatty() else "utf-8"  # A terminal keeps its own.
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
    with warnings.catch_warnings():
        warnings.simplefilter("default", PgmDiscrimWarning)
        warnings.showwarning = show_once
        try:
            yield
            sys.stdout.flush()
        except PgmDiscrimError as error:
            raise click.ClickException(str(error)) from error
        except MemoryError as error:
            raise click.ClickException(
                "The machine ran out of memory. Lower --memory-limit, or use fewer rows."
            ) from error
        except OSError as error:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes once more on exit.
            if not isinstance(error, BrokenPipeError):
                raise click.ClickException(f"The output cannot be written: {error.strerror}.") from error


@contextmanager
def solver_silenced() -> Iterator[None]:
    """Discard standard output inside the block. Some builds of HiGHS print a debugging line there, from C."""
    real_stdout = os.dup(_STDOUT)
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), _STDOUT)
    try:
        yield
    finally:
        if os.name == "posix":
            ctypes.CDLL(None).fflush(None)  # Or what C still buffers would reach the real output later.
        os.dup2(real_stdout, _STDOUT)
        os.close(real_stdout)


@contextmanager
def about(path: str) -> Iterator[None]:
    """Name the file in errors that come from its contents."""
    try:
        yield
    except PgmDiscrimError as error:
        if isinstance(error, FileError) or str(error).startswith(name_of(path)):
            raise
        raise FileError(f"{name_of(path)}: {error}") from error


def guard_files(inputs: list[str], output: str | None) -> None:
    """Before any work, refuse to overwrite an input, to read standard input twice, or to write to a bad path."""
    if inputs.count("-") > 1:
        raise click.UsageError("Only one file can come from standard input.")
    if output is None or output == "-":
        return
    if os.path.isfile(output):
        for path in inputs:
            if _is_same_file(path, output):
                raise click.UsageError(
                    f"The output {output} is the same file as the input {name_of(path)}. Choose another name."
                )
    _require_writable(output)


def _is_same_file(input_path: str, output: str) -> bool:
    """Whether an input, which may be standard input or may not exist, is the existing file ``output``."""
    if input_path == "-":
        return os.path.samestat(os.fstat(_STDIN), os.stat(output))
    return os.path.exists(input_path) and os.path.samefile(input_path, output)


def _require_writable(output: str) -> None:
    """Raise an error unless a file can be made at this path."""
    path = os.path.expanduser(output)
    if os.path.isdir(output) or not os.path.isdir(os.path.dirname(path) or "."):
        raise FileError(
            f"{output} cannot be written: it is a folder, or its folder does not exist. Choose another path."
        )
    is_device_or_pipe = os.path.exists(path) and not os.path.isfile(path)
    if is_device_or_pipe:
        return
    try:
        tempfile.TemporaryFile(dir=os.path.dirname(os.path.realpath(path))).close()
    except OSError as error:
        raise FileError(f"{output} cannot be written: {error.strerror}. Choose another folder.") from error


def guard_reports(inputs: list[str], as_json: bool, html: str | None, output: str | None = None) -> None:
    """Before any work, refuse a path for a report's web page that is bad, or is an input or another output."""
    if as_json and html == "-":
        raise click.UsageError("--json and --html cannot both go to standard output. Give --html a file name.")
    if html and output and os.path.realpath(html) == os.path.realpath(output):
        raise click.UsageError("--html and --output name the same file. Choose another name.")
    guard_files(inputs, html)


@contextmanager
def writing(path: str | None) -> Iterator[IO[str]]:
    """Standard output, or a file that is replaced only on success."""
    if path is None or path == "-":
        yield sys.stdout
    else:
        with replacing(path) as stream:
            yield stream
