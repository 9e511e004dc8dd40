"""The program's command group, and what it wraps around each command."""

from __future__ import annotations

import atexit
import gc
import json
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import wraps
from typing import Any

import click

import pgm_discrim as pgd
from pgm_discrim.cli.console import reporting, writing
from pgm_discrim.cli.shared_options import Command
from pgm_discrim.io.files import name_of
from pgm_discrim.support.wording import options_as_flags

POSITIVE = click.FloatRange(min=0, min_open=True)
"""The type of an option that takes a number above zero."""

_BYTES_PER_GIB = 2**30


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(pgd.__version__, prog_name="pgm-discrim")
def main() -> None:
    """Ask a Bayesian network why, what to test next and how far to trust it, or learn one from a table.

    \b
    Take a tour:
      pgm-discrim demo

    \b
    I have a network:
      pgm-discrim predict hepar2.bif ward.csv --target PBC --output scored.csv
      pgm-discrim explain hepar2.bif ward.csv --target PBC --row 3
      pgm-discrim diagnose hepar2.bif ward.csv --fault PBC --fault Cirrhosis
      pgm-discrim evaluate hepar2.bif ward.csv --target PBC
      pgm-discrim update hepar2.bif ward.csv --sample-size 500 --output ward.xdsl
      pgm-discrim export hepar2.bif --target PBC --output pbc.html

    \b
    I have a table:
      pgm-discrim fit votes.csv --target Class --output votes.json
      pgm-discrim predict votes.json new.csv

    \b
    Which findings and edges matter:
      pgm-discrim analyze hepar2.bif --target PBC

    MODEL is a network in BIF, XMLBIF, NET or XDSL, or a saved model. DATA is CSV, TSV, ARFF, a workbook, or a Parquet
    file or folder. Either may be compressed, or - for standard input. The exit status is 1 for bad data and 2 for
    misuse.
    """
    atexit.register(gc.freeze)  # Or Python's last collection walks all of numba's objects, for up to a second.


def _flags() -> dict[str, str]:
    """The flag of each option of every command, under the option's name in the library.

    Where two commands have different flags for one name, that of the running command is given.
    """
    flags = {"monotone": "--increasing or --decreasing"}
    for subcommand in [*main.commands.values(), click.get_current_context().command]:
        for param in subcommand.params:
            if isinstance(param, click.Option):
                flags[str(param.name)] = param.opts[0]
    return flags


class _Command(click.Command):
    """A command that warns when an option that takes one value is repeated. click keeps the last in silence."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        _, _, params_as_typed = self.make_parser(ctx).parse_args(list(args))
        remaining_args = super().parse_args(ctx, args)
        for param, count in Counter(params_as_typed).items():
            takes_one_value = isinstance(param, click.Option) and not (param.multiple or param.is_flag)
            if takes_one_value and count > 1:
                last = ctx.params[str(param.name)]
                click.echo(f"Warning: {param.opts[0]} takes one value, so only the last is used: {last}.", err=True)
        return remaining_args


def command(function: Command) -> click.Command:
    """Register a subcommand, with ``--memory-limit``, and with errors and warnings worded for the command line."""

    @wraps(function)
    def run(memory_limit: float, **options: Any) -> None:
        with reporting(), options_as_flags(_flags()), pgd.set_limits(memory=memory_limit * _BYTES_PER_GIB):
            function(**options)

    memory_limit_option = click.option(
        "--memory-limit", type=POSITIVE, default=1.0, metavar="GIB", help="For one table or junction tree. [default: 1]"
    )
    return main.command(cls=_Command)(memory_limit_option(run))


def _with_file(path: str, words: str | None) -> str:
    """Some words about a model or a table, after the name of its file. The folder is nothing to the recipient."""
    name = os.path.basename(name_of(path))
    return name if words is None else f"{name}, {words}"


def show(report: Any, as_json: bool, html: str | None, models: Sequence[str], data: str | None) -> None:
    """Print a report on these files as text or JSON, and write it as a web page if asked."""
    about = report.about
    model_words = tuple(_with_file(path, words) for path, words in zip(models, about.models, strict=True))
    data_words = None if data is None else _with_file(data, about.data)
    report = replace(report, about=replace(about, models=model_words, data=data_words))
    if html is not None:
        with writing(html) as stream:
            stream.write(report.to_html())
    if html != "-":
        click.echo(json.dumps(report.to_dict(), indent=2) if as_json else report)
