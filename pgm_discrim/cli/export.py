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
@click.option("--table", metavar="NAME", default="cases", show_default=True, help="The table that the query reads.")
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
    if (path := file or output) is None or (file and output):
        raise click.UsageError("Name one file to write, with --output.")
    guard_files([own for own in (model, costs) if own], path)
    suffix = Path(path).suffix.lower()
    if suffix not in SUFFIXES and Path(path.lower().removesuffix(".gz")).suffix not in FORMATS:
        raise FileError(
            f"{path} must end in .bif, .net, .xdsl, .xmlbif, .bifxml or .xml for a network file, or in .html, .onnx "
            f"or .sql."
        )
    is_page = suffix.startswith(".htm")
    warn_unused("only a page has costs", costs=bool(costs) and not is_page, errors=bool(errors) and not is_page)
    warn_unused("only a page ranks faults", normal=bool(normal) and not is_page)
    warn_unused("there is no --costs", decimal=bool(decimal) and not costs)
    if len(target) > 1 and not is_page:
        raise click.UsageError("Only a page takes several targets. Give --target once.")
    with about(model):
        found = read_model_file(model, model_encoding)
        if suffix not in SUFFIXES:
            warn_unused(
                "a network file has the whole network",
                target=bool(target),
                smoothing=bool(smoothing),
                title=bool(title),
                table=table != "cases",
                lower_case=lower_case,
            )
            pgd.write_network(found, path)
        elif not is_page or not (isinstance(found, Network) or costs or errors or len(target) > 1):
            classifier = as_classifier(found, model, target[0] if target else None, smoothing)
            pgd.export(classifier, path, table=table, lower_case=lower_case, title=title)
        else:
            with options_as_flags({"faults": "--target"}):
                diagnosis = diagnosis_of(found, model, target, costs, errors, normal, smoothing, decimal)
            warn_unused("it is for .sql", table=table != "cases", lower_case=lower_case)
            with options_as_flags({"tests": "--costs"}):
                text = page_text(coded_diagnosis(diagnosis), title, priced=bool(costs or errors))
            with replacing(path) as stream:
                stream.write(text)
