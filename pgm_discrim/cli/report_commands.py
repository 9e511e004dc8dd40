"""The commands that answer a question with a report."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import click

import pgm_discrim as pgd
from pgm_discrim.cli.console import about, guard_reports, solver_silenced
from pgm_discrim.cli.model_files import as_classifier, domain_of, named, read_model, read_model_file
from pgm_discrim.cli.program import command, show
from pgm_discrim.cli.row_files import at_row, read_row, read_rows, row_numbers
from pgm_discrim.cli.shared_options import (
    model_encoding_option,
    on_unknown_option,
    positive_option,
    report_options,
    smoothing_option,
    table_options,
    target_option,
    threshold_option,
    time_limit_option,
)
from pgm_discrim.io.tables.reader import TableFormat
from pgm_discrim.model.adapters.pgmpy.network_tables import is_network
from pgm_discrim.model.arguments import subject_of
from pgm_discrim.model.network import Network
from pgm_discrim.model.subject import Refittable
from pgm_discrim.rows.domain import StateSpace
from pgm_discrim.support.wording import option


@command
@click.argument("model")
@target_option
@model_encoding_option
@click.option("--positive", metavar="STATE", help="The class whose log-odds are positive.")
@click.option("--negative", metavar="STATE", help="The class to contrast it with.")
@report_options
@smoothing_option
@time_limit_option(5, "Seconds for all the searches.")
@click.option("--data", metavar="DATA", help="Labelled rows, on which each edge is tested.")
@on_unknown_option
@table_options
def analyze(
    model: str,
    target: str | None,
    data: str | None,
    as_json: bool,
    html: str | None,
    smoothing: float,
    form: TableFormat,
    ignore: tuple[str, ...],
    **options: Any,
) -> None:
    """Report which predictors and edges a classifier needs, and what its structure can decide.

    \b
    Examples:
      pgm-discrim analyze hepar2.bif.gz --target PBC --html pbc.html
      pgm-discrim analyze votes.json --data votes.csv --json
    """
    guard_reports([path for path in (model, data) if path], as_json, html)
    model_encoding = options.pop("model_encoding")
    with about(model):
        loaded, class_variable = read_model(model, target, smoothing, model_encoding)
    with about(data or model), solver_silenced():
        rows = None if data is None else read_rows(_space_of(loaded), data, form, ignore)
        report = pgd.analyze(loaded, class_variable, rows, smoothing=smoothing, **options)
    show(report, as_json, html, [model], data)


def _space_of(model: Any) -> StateSpace:
    """The variables of a pgmpy network or of a saved model."""
    return StateSpace.of(model.states) if is_network(model) else domain_of(model)


@command
@click.argument("first", metavar="MODEL")
@click.argument("second", metavar="MODEL")
@target_option
@model_encoding_option
@click.option("--data", metavar="DATA", help="The rows to compare on. [default: the models' own]")
@report_options
@on_unknown_option
@time_limit_option(10, "Seconds for the proof.")
@table_options
def compare(
    first: str,
    second: str,
    target: str | None,
    model_encoding: str | None,
    data: str | None,
    as_json: bool,
    html: str | None,
    form: TableFormat,
    ignore: tuple[str, ...],
    **options: Any,
) -> None:
    """Report how often and where two classifiers disagree, and whether they ever do.

    For two networks it also lists the nodes, arcs, states and CPDs that differ, which needs no --target.

    \b
    Examples:
      pgm-discrim compare hepar2.bif january.xdsl
      pgm-discrim compare hepar2.bif clinic.bif --target PBC
      pgm-discrim compare tan.json naive.json --data votes.csv --json
    """
    guard_reports([path for path in (first, second, data) if path], as_json, html)
    models = []
    for path in (first, second):
        with about(path):
            models.append(read_model_file(path, model_encoding))
    lists_changes_only = target is None and data is None and all(isinstance(model, Network) for model in models)
    classifiers = []
    for path, model in zip((first, second), models, strict=True):
        with about(path):
            classifiers.append(model if lists_changes_only else as_classifier(model, path, target, smoothing=0.0))
    rows = None
    if data is not None:
        first_domain, second_domain = map(domain_of, classifiers)
        both = StateSpace.of(second_domain.state_names() | first_domain.state_names(), first_domain.reading)
        with about(data):
            rows = read_rows(both, data, form, ignore)
    with solver_silenced():
        report = pgd.compare(classifiers[0], classifiers[1], rows, names=(first, second), **options)
    show(report, as_json, html, [first, second], data)


@command
@click.argument("model")
@click.argument("data")
@target_option
@model_encoding_option
@click.option("--row", type=click.IntRange(1), metavar="N", help="The row of DATA; 1 is the first below the header.")
@report_options
@click.option(
    "--testable",
    "variables",
    metavar="NAME",
    multiple=True,
    help="A variable that can be observed next; repeat for more. [default: the file's observations, or all]",
)
@click.option("--fixed", metavar="NAME", multiple=True, help="A variable that cannot change; repeat for more.")
@threshold_option
@positive_option
@smoothing_option
@on_unknown_option
@time_limit_option(2, "Seconds to sample and to search.")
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
    ignore: tuple[str, ...],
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
        loaded = read_model_file(model, model_encoding)
        classifier = as_classifier(loaded, model, target, smoothing)
        domain = domain_of(classifier)
        predictors = [*domain.predictors.variables, *subject_of(classifier).dropped]
        for option_name in ("variables", "fixed"):
            variables = [named(name, predictors, "a predictor", option(option_name)) for name in options[option_name]]
            options[option_name] = variables or None
    with about(data):
        case = read_row(domain, data, form, ignore, row)
    with solver_silenced():
        report = pgd.case_report(classifier, case, **options)
    show(at_row(report, row), as_json, html, [model], data)


@command
@click.argument("model")
@click.argument("data")
@click.option(
    "--target",
    metavar="NAME",
    help="The class variable, which a network file needs; or a saved estimator's column of labels.",
)
@model_encoding_option
@report_options
@threshold_option
@click.option(
    "--positive",
    metavar="CLASS",
    help="The class of the sensitivity and --threshold. [default: of yes and no or the like, yes]",
)
@click.option(
    "--variable",
    "variables",
    metavar="COLUMN",
    multiple=True,
    help="A column to use as a finding; repeat for more. [default: all that the class does not determine]",
)
@click.option(
    "--folds", type=click.IntRange(2), metavar="K", help="Cross-validate a saved estimator or a network's DAG."
)
@smoothing_option
@on_unknown_option
@table_options
def evaluate(
    model: str,
    data: str,
    target: str | None,
    model_encoding: str | None,
    as_json: bool,
    html: str | None,
    smoothing: float,
    form: TableFormat,
    ignore: tuple[str, ...],
    **options: Any,
) -> None:
    """Score MODEL on the labelled cases in DATA, and say how far it can be trusted.

    \b
    Examples:
      pgm-discrim evaluate hepar2.bif.gz patients.csv --target PBC --positive present
      pgm-discrim evaluate votes.json votes.csv --folds 5 --html scores.html
    """
    guard_reports([model, data], as_json, html)
    with about(model):
        loaded = read_model_file(model, model_encoding)
        # For an estimator, --target names the column of labels, which need not have the name of its class.
        label_column = target if isinstance(loaded, Refittable) else None
        class_variable = None if label_column else target
        classifier = as_classifier(loaded, model, class_variable, smoothing)
    with about(data):
        rows = read_rows(domain_of(classifier), data, form, ignore)
        options["variables"] = options["variables"] or None
        if isinstance(loaded, Network) and options["folds"]:  # The folds refit the network itself.
            report = pgd.evaluate(loaded, rows, target=domain_of(classifier).target_name, **options)
        else:
            report = pgd.evaluate(classifier, rows, target=label_column, **options)
    surprises = report.surprises.set_axis(row_numbers(rows, report.surprises.index))
    show(replace(report, surprises=surprises), as_json, html, [model], data)
