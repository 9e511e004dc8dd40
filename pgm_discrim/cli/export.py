"""The command ``export``."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import click

import pgm_discrim as pgd
from pgm_discrim.cli.console import about, guard_files
from pgm_discrim.cli.diagnose import costs_option, diagnosis_of, error_cost_option, normal_option
from pgm_discrim.cli.model_files import as_classifier, read_model_file
from pgm_discrim.cli.program import command
from pgm_discrim.cli.shared_options import model_encoding_option, smoothing_option
from pgm_discrim.diagnosis.diagnosis import coded_diagnosis
from pgm_discrim.errors import FileError
from pgm_discrim.exports.page import page_text
from pgm_discrim.exports.writer import SUFFIXES
from pgm_discrim.io.files import replacing
from pgm_discrim.io.networks.writer import FORMATS
from pgm_discrim.model.network import Network
from pgm_discrim.support.arguments import warn_unused
from pgm_discrim.support.wording import options_as_flags

_DEFAULT_TABLE = "cases"  # The table that an SQL query reads, unless ``--table`` names another.


@command
@click.argument("model")
@click.argument("file", required=False)
@click.option("--output", "-o", metavar="FILE", help="The file to write, if it does not follow MODEL.")
@click.option(
    "--target", metavar="NAME", multiple=True, help="The class of a network. For a page, repeat it for several faults."
)
@costs_option
@error_cost_option
@normal_option
@click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark in --costs. It is usually worked out.")
@click.option("--title", metavar="TEXT", help="The page's heading.")
@click.option(
    "--table", metavar="NAME", default=_DEFAULT_TABLE, show_default=True, help="The table that the query reads."
)
@click.option("--lower-case", is_flag=True, help="Spell its names in lower case, as PostgreSQL stores unquoted ones.")
@smoothing_option
@model_encoding_option
def export(
    model: str,
    file: str | None,
    output: str | None,
    target: Sequence[str],
    costs: str | None,
    errors: Sequence[str],
    normal: Sequence[str],
    decimal: str | None,
    title: str | None,
    table: str,
    lower_case: bool,
    smoothing: float,
    model_encoding: str | None,
) -> None:
    """Write a model as a page to click on, an ONNX graph, an SQL query or a network file.

    The end of FILE's name sets the format: .html, .onnx or .sql; or .bif, .net, .xdsl or .xmlbif, to which you may add
    .gz. With --costs or --error-cost, a page shows prices and says when to stop.

    \b
    Examples:
      pgm-discrim export hepar2.bif --target PBC --output pbc.html
      pgm-discrim export printer.xdsl --costs prices.csv --error-cost 500 -o help.html
      pgm-discrim export votes.json --output votes.sql --table members
      pgm-discrim export asia.xdsl --output asia.net
    """
    path = file or output
    if path is None or (file and output):
        raise click.UsageError("Name one file to write, with --output.")
    guard_files([source for source in (model, costs) if source], path)

    suffix = Path(path).suffix.lower()
    is_page = suffix.startswith(".htm")
    is_network_file = suffix not in SUFFIXES
    if is_network_file:
        _require_network_suffix(path)
    if not is_page:
        warn_unused("only a page has costs", costs=bool(costs), errors=bool(errors))
        warn_unused("only a page ranks faults", normal=bool(normal))
    warn_unused("there is no --costs", decimal=bool(decimal) and not costs)
    if len(target) > 1 and not is_page:
        raise click.UsageError("Only a page takes several targets. Give --target once.")

    with about(model):
        loaded = read_model_file(model, model_encoding)
        is_diagnosis_page = is_page and (isinstance(loaded, Network) or costs or errors or len(target) > 1)
        if is_network_file:
            warn_unused(
                "a network file has the whole network",
                target=bool(target),
                smoothing=bool(smoothing),
                title=bool(title),
                table=table != _DEFAULT_TABLE,
                lower_case=lower_case,
            )
            pgd.write_network(loaded, path)
        elif is_diagnosis_page:
            with options_as_flags({"faults": "--target"}):
                diagnosis = diagnosis_of(loaded, model, target, costs, errors, normal, smoothing, decimal)
            warn_unused("it is for .sql", table=table != _DEFAULT_TABLE, lower_case=lower_case)
            _write_diagnosis_page(diagnosis, path, title, priced=bool(costs or errors))
        else:
            classifier = as_classifier(loaded, model, target[0] if target else None, smoothing)
            pgd.export(classifier, path, table=table, lower_case=lower_case, title=title)


def _require_network_suffix(path: str) -> None:
    """Raise an error that lists every format, unless the name ends as a network file's does."""
    if Path(path.lower().removesuffix(".gz")).suffix not in FORMATS:
        raise FileError(
            f"{path} must end in .bif, .net, .xdsl, .xmlbif, .bifxml or .xml for a network file, or in .html, .onnx "
            "or .sql."
        )


def _write_diagnosis_page(diagnosis: pgd.Diagnosis, path: str, title: str | None, *, priced: bool) -> None:
    """Write a page to click on. If it is ``priced``, it shows the costs and says when to stop."""
    with options_as_flags({"tests": "--costs"}):
        text = page_text(coded_diagnosis(diagnosis), title, priced=priced)
    with replacing(path) as stream:
        stream.write(text)
