"""The options that several commands share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

import click

from pgm_discrim.errors import InputError
from pgm_discrim.io.tables.reader import TableFormat
from pgm_discrim.support.arguments import warn_unused

Command = Callable[..., None]

target_option = click.option("--target", metavar="NAME", help="The class variable. A network file needs it.")
model_encoding_option = click.option(
    "--model-encoding", metavar="NAME", help="The encoding of a network file that is not Unicode, such as gbk."
)
on_unknown_option = click.option(
    "--on-unknown",
    type=click.Choice(["error", "missing"]),
    default="error",
    show_default=True,
    help="For a value that is none of the states. A model from fit always counts an unseen category as missing.",
)
threshold_option = click.option(
    "--threshold",
    type=click.FloatRange(0, 1),
    metavar="P",
    help="Choose the class of --positive where its probability is above P. [default: the most probable]",
)
positive_option = click.option(
    "--positive", metavar="CLASS", help="The class that --threshold is about. [default: of yes and no or the like, yes]"
)
smoothing_option = click.option(
    "--smoothing",
    type=click.FloatRange(0, 1),
    default=0.0,
    help="Mix this share of its mean into each table of a network.",
)


_REPORT_OPTIONS = (
    click.option("--json", "as_json", is_flag=True, help="Print JSON instead of text."),
    click.option("--html", metavar="FILE", help="Also write the report as a web page."),
    click.option("--seed", type=click.IntRange(0), default=0, show_default=True, help="For what is sampled."),
)
_TABLE_OPTIONS = (
    click.option("--sep", metavar="CHAR", help="The separator in DATA, or 'tab'. These four are usually worked out."),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark in DATA."),
    click.option("--encoding", metavar="NAME", help="The encoding of DATA."),
    click.option("--header-line", type=click.IntRange(1), help="The header's line number in DATA."),
    click.option("--sheet", metavar="NAME", help="The sheet to read, if DATA is a workbook with several."),
    click.option(
        "--missing-values",
        metavar="TEXT",
        multiple=True,
        help="Text that marks a missing cell, such as -999; repeat for more. A fit then takes only these.",
    ),
    click.option("--ignore", metavar="COLUMN", multiple=True, help="Leave out this column of DATA; repeat for more."),
)


def _with_options(function: Command, options: Sequence[Callable[[Command], Command]]) -> Command:
    """The function with these options, which ``--help`` lists in this order. Decorators apply from the last up."""
    for add_option in reversed(options):
        function = add_option(function)
    return function


def report_options(function: Command) -> Command:
    """Add the options of a command that ends in a report."""
    return _with_options(function, _REPORT_OPTIONS)


def time_limit_option(usual_seconds: int, help_text: str) -> Callable[[Command], Command]:
    """The option ``--time-limit``, for a command whose counted work takes about so long without it."""
    default = f"By default a fixed amount of work, about {usual_seconds} seconds, which gives the same result anywhere."
    return click.option("--time-limit", type=click.FloatRange(0), help=f"{help_text} {default}")


def table_options(function: Command) -> Command:
    """Add the options that say how to read DATA. The command gets one ``TableFormat``, ``form``, and ``ignore``."""

    @wraps(function)
    def run(
        sep: str | None,
        decimal: str | None,
        encoding: str | None,
        header_line: int | None,
        sheet: str | None,
        missing_values: tuple[str, ...],
        **options: Any,
    ) -> None:
        if sep in ("tab", "\\t"):
            sep = "\t"
        try:
            form = TableFormat(sep, decimal, encoding, header_line, sheet, missing_values or None)
        except InputError as error:
            raise click.UsageError(str(error)) from error
        if options["data"] is None:
            is_set = {name: value is not None for name, value in vars(form).items()}
            is_set["ignore"] = bool(options["ignore"])
            is_set["on_unknown"] = options["on_unknown"] != "error"
            warn_unused("there is no --data", **is_set)
        function(form=form, **options)

    return _with_options(run, _TABLE_OPTIONS)
