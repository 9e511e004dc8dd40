"""The options that several commands share."""

from __future__ import annotations

from collections.abc import Callable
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


def report_options(function: Command) -> Command:
    """Add the options of a command that ends in a report."""
    for add in (
        click.option("--seed", type=click.IntRange(0), default=0, show_default=True, help="For what is sampled."),
        click.option("--html", metavar="FILE", help="Also write the report as a web page."),
        click.option("--json", "as_json", is_flag=True, help="Print JSON instead of text."),
    ):
        add(function)
    return function


def time_limit_option(seconds: float, text: str) -> Callable[[Command], Command]:
    return click.option("--time-limit", type=click.FloatRange(0), default=seconds, show_default=True, help=text)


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
        try:
            sep = "\t" if sep in ("tab", "\\t") else sep
            form = TableFormat(sep, decimal, encoding, header_line, sheet, missing_values or None)
        except InputError as error:
            raise click.UsageError(str(error)) from error
        if options["data"] is None:
            given = {name: value is not None for name, value in vars(form).items()}
            warn_unused(
                "there is no --data",
                **given,
                ignore=bool(options["ignore"]),
                on_unknown=options["on_unknown"] != "error",
            )
        function(form=form, **options)

    for add in (
        click.option(
            "--ignore", metavar="COLUMN", multiple=True, help="Leave out this column of DATA; repeat for more."
        ),
        click.option(
            "--missing-values",
            metavar="TEXT",
            multiple=True,
            help="Text that marks a missing cell, such as -999; repeat for more. A fit then takes only these.",
        ),
        click.option("--sheet", metavar="NAME", help="The sheet to read, if DATA is a workbook with several."),
        click.option("--header-line", type=click.IntRange(1), help="The header's line number in DATA."),
        click.option("--encoding", metavar="NAME", help="The encoding of DATA."),
        click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark in DATA."),
        click.option(
            "--sep", metavar="CHAR", help="The separator in DATA, or 'tab'. These four are usually worked out."
        ),
    ):
        add(run)
    return run
