"""The commands that answer a question with a report."""

from __future__ import annotations

from typing import Any

import click

import pgm_discrim as pgd
from pgm_discrim.cli.console import about, guard_files, guard_reports, solver_silenced
from pgm_discrim.cli.model_files import named, read_classifier, read_model
from pgm_discrim.cli.program import command, show
from pgm_discrim.cli.row_files import read_row
from pgm_discrim.cli.shared_options import (
    html_option,
    json_option,
    model_encoding_option,
    on_unknown_option,
    smoothing_option,
    table_options,
    target_option,
    threshold_option,
)
from pgm_discrim.io.tables import TableFormat
from pgm_discrim.support.wording import option


@command
@click.argument("model")
@target_option
@model_encoding_option
@click.option("--positive", metavar="STATE", help="The class whose log-odds are positive.")
@click.option("--negative", metavar="STATE", help="The class to contrast it with.")
@json_option
@html_option
@smoothing_option
@click.option(
    "--time-limit",
    type=click.FloatRange(0),
    default=20.0,
    show_default=True,
    help="Seconds to search for XORs.",
)
def analyze(model: str, target: str | None, as_json: bool, html: str | None, smoothing: float, **options: Any) -> None:
    """Report what a classifier can decide, and what its parameters use.

    \b
    Examples:
      pgm-discrim analyze hepar2.bif.gz --target PBC --html pbc.html
      pgm-discrim analyze votes.json --json
    """
    guard_files([model], html)
    with about(model), solver_silenced():
        subject = read_model(model, target, smoothing, options.pop("model_encoding"))
        report = pgd.analyze(*subject, smoothing=smoothing, **options)
    show(report, as_json, html)


@command
@click.argument("model")
@click.argument("data")
@target_option
@model_encoding_option
@click.option("--row", type=click.IntRange(1), metavar="N", help="The row of DATA; 1 is the first below the header.")
@json_option
@html_option
@click.option(
    "--testable",
    "variables",
    metavar="NAME",
    multiple=True,
    help="A variable that can be observed next; repeat for more. [default: all]",
)
@click.option("--fixed", metavar="NAME", multiple=True, help="A variable that cannot change; repeat for more.")
@threshold_option
@smoothing_option
@on_unknown_option
@click.option(
    "--time-limit", type=click.FloatRange(0), default=2.0, show_default=True, help="Seconds to sample and to search."
)
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True, help="For the sampled figures.")
@table_options
def explain(
    model: str,
    data: str,
    target: str | None,
    model_encoding: str | None,
    row: int | None,
    as_json: bool,
    html: str | None,
    smoothing: float,
    form: TableFormat,
    **options: Any,
) -> None:
    """Report on one row of DATA: its decision, why, what to test next, and what would change it.

    \b
    Examples:
      pgm-discrim explain hepar2.bif.gz patients.csv --target PBC --row 3
      pgm-discrim explain titanic.json new.csv --fixed Sex --html case.html
    """
    guard_reports([model, data], as_json, html)
    with about(model):
        subject = read_classifier(model, target, smoothing, model_encoding, whole=True)
        domain = getattr(subject, "coded", subject).domain
        known = [*domain.predictors.variables, *getattr(subject, "dropped_", ())]
        for key in ("variables", "fixed"):
            options[key] = [named(name, known, "a predictor", option(key)) for name in options[key]] or None
    with about(data):
        case = read_row(domain, data, form, row)
    with solver_silenced():
        report = pgd.case_report(subject, case, **options)
    show(report, as_json, html)
