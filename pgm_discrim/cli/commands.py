"""The commands that make models and tables, and the program's entry point."""

from __future__ import annotations

import sys
from typing import Any

import click

import pgm_discrim as pgd
from pgm_discrim.cli import diagnose, export, network_commands, report_commands
from pgm_discrim.cli.console import about, guard_files, solver_silenced, writing
from pgm_discrim.cli.model_files import named, read_scorer
from pgm_discrim.cli.predictions import write_predictions
from pgm_discrim.cli.program import POSITIVE, command, main
from pgm_discrim.cli.row_files import without_ignored
from pgm_discrim.cli.shared_options import (
    model_encoding_option,
    on_unknown_option,
    positive_option,
    smoothing_option,
    table_options,
    target_option,
    threshold_option,
)
from pgm_discrim.core.decisions import DecisionRule
from pgm_discrim.io.models.saving import saved_text
from pgm_discrim.io.tables.reader import TableFormat
from pgm_discrim.support.wording import counted

# Importing a module of commands registers them with ``main``.
__all__ = ["diagnose", "export", "main", "network_commands", "report_commands"]


@command
def demo() -> None:
    """Take a short tour: a network, a table, and the paper."""
    from pgm_discrim.cli.demo import run

    run(click.echo)


@command
@click.argument("data")
@click.option("--target", metavar="NAME", required=True, help="The column that holds the class.")
@click.option("--output", "-o", metavar="MODEL.json", required=True, help="Where to save the model.")
@click.option("--boosted", is_flag=True, help="Learn the bins, the graph and a boosted f: slower, and more accurate.")
@click.option("--max-cells", type=click.IntRange(1), help="The size of a --boosted model. [default: 4194304]")
@click.option(
    "--components",
    "n_components",
    type=click.IntRange(1),
    help="States of a --boosted model's hidden variable. [default: by validation]",
)
@click.option("--balanced", is_flag=True, help="Weigh the rows so that all classes count alike.")
@click.option(
    "--estimator",
    type=click.Choice(["logistic", "hinge", "weighted", "error", "generative"]),
    help="How to get the log-odds f. [default: logistic]",
)
@click.option(
    "--structure", type=click.Choice(["naive", "tan", "kdb", "aode", "learned"]), help="The terms of f. [default: tan]"
)
@click.option("--k", type=click.IntRange(0), help="The most parents with kdb. [default: 2]")
@click.option("--penalty", type=POSITIVE, help="The ridge penalty on f. [default: by validation]")
@click.option(
    "--shrinkage",
    type=click.FloatRange(0),
    help="The multiple of the generative log-odds that f is drawn to. [default: by validation]",
)
@click.option(
    "--equivalent-sample-size",
    type=click.FloatRange(0),
    help="Pseudo-counts that smooth g, in rows. [default: by validation]",
)
@click.option("--widen/--no-widen", default=None, help="Give g more edges than f. [default: with tan and kdb]")
@click.option("--bins", "n_bins", type=click.IntRange(2), help="Give each number so many steps, in place of a curve.")
@click.option(
    "--increasing", metavar="COLUMN", multiple=True, help="The risk never falls as it rises; repeat for more."
)
@click.option(
    "--decreasing", metavar="COLUMN", multiple=True, help="The risk never rises as it rises; repeat for more."
)
@click.option(
    "--informative-gaps",
    metavar="COLUMN",
    multiple=True,
    help='A column in which "missing" is a state of its own; repeat for more.',
)
@click.option(
    "--time-limit",
    type=click.FloatRange(0),
    help="Seconds for error minimisation, or a search for edges. [default: 10]",
)
@click.option("--max-iter", type=click.IntRange(1), help="Iterations for the fit of g. [default: 1000]")
@click.option(
    "--seed",
    "random_state",
    type=click.IntRange(0, 2**32 - 1),
    default=0,
    show_default=True,
    help="For the folds and imputations.",
)
@table_options
def fit(
    data: str,
    target: str,
    output: str,
    form: TableFormat,
    ignore: tuple[str, ...],
    informative_gaps: tuple[str, ...],
    increasing: tuple[str, ...],
    decreasing: tuple[str, ...],
    boosted: bool,
    balanced: bool,
    **options: Any,
) -> None:
    """Fit a classifier to a table, which may have missing values. The same data gives the same model.

    \b
    Examples:
      pgm-discrim fit titanic.csv --target Survived --output titanic.json
      pgm-discrim fit votes.csv --target Class --structure naive -o votes.json
      pgm-discrim fit heart.csv --target disease --increasing age -o heart.json
      pgm-discrim fit credit.csv --target Class --boosted -o credit.json
    """
    estimator_class = pgd.BoostedDiscriminationClassifier if boosted else pgd.FixedDiscriminationClassifier
    parameters = {name: value for name, value in options.items() if value is not None}
    misplaced = [_flag_of(name) for name in parameters if name not in estimator_class().get_params()]
    if boosted:
        misplaced += ["--increasing"] * bool(increasing) + ["--decreasing"] * bool(decreasing)
    if misplaced:
        with_or_without = "without" if boosted else "with"
        raise click.UsageError(f"{' and '.join(misplaced)} can be used only {with_or_without} --boosted.")
    guard_files([data], output)

    with about(data), solver_silenced():
        table = without_ignored(pgd.read_table(data, **vars(form)), ignore)
        class_column = named(target, table.columns.tolist(), "a column")
        if sys.stderr.isatty():
            click.echo(f"Fitting {counted(len(table), 'row')}...", err=True)
        predictors = table.columns.drop([class_column]).tolist()
        parameters |= {
            "class_weight": "balanced" if balanced else None,
            "missing_values": list(form.missing_values) if form.missing_values else None,
            "informative_gaps": tuple(
                named(name, predictors, "a predictor", "--informative-gaps") for name in informative_gaps
            ),
        }
        if increasing or decreasing:
            parameters["monotone"] = _directions(increasing, decreasing, predictors)
        fitted = estimator_class(**parameters).fit(table.drop(columns=[class_column]), table[class_column])

    with writing(output) as stream:
        stream.write(saved_text(fitted))
    if output != "-":
        _announce_saved(fitted.models_[0], output)


def _directions(increasing: tuple[str, ...], decreasing: tuple[str, ...], predictors: list[Any]) -> dict[Any, str]:
    """The estimator's ``monotone``, from the columns as they were typed."""
    directions: dict[Any, str] = {}
    for direction, typed_names in (("increasing", increasing), ("decreasing", decreasing)):
        for typed_name in typed_names:
            column = named(typed_name, predictors, "a predictor", f"--{direction}")
            if directions.setdefault(column, direction) != direction:
                raise click.UsageError(f"{column!r} is named by both --increasing and --decreasing. Choose one.")
    return directions


def _flag_of(name: str) -> str:
    """How the running command spells one of its options, such as ``--bins`` or ``--widen/--no-widen``."""
    param = next(param for param in click.get_current_context().command.params if param.name == name)
    return "/".join([param.opts[0], *param.secondary_opts])


def _announce_saved(model: pgd.MarkovClassifier, output: str) -> None:
    """Say what was saved, and what it was fitted on."""
    f = model.discrimination
    report = model.report
    if report is not None:
        click.echo(
            f"Saved {output}: {f.target} from {counted(len(f.variables), 'predictor')}, fitted on "
            f"{counted(report.n_rows, 'row')} ({report.n_incomplete:,} with missing values, "
            f"{report.n_labelled:,} labelled)."
        )


@command
@click.argument("model")
@click.argument("data")
@target_option
@model_encoding_option
@click.option("--output", "-o", metavar="FILE", help="Write here instead of to standard output.")
@smoothing_option
@on_unknown_option
@click.option(
    "--keep", metavar="COLUMN", multiple=True, help="Copy this column of DATA to the output; repeat for more."
)
@threshold_option
@positive_option
@table_options
def predict(
    model: str,
    data: str,
    target: str | None,
    model_encoding: str | None,
    output: str | None,
    smoothing: float,
    on_unknown: Any,
    keep: tuple[str, ...],
    threshold: float | None,
    positive: str | None,
    form: TableFormat,
    ignore: tuple[str, ...],
) -> None:
    """Write CSV with a line per row of DATA: the prediction, then one probability per class.

    Missing cells and absent columns are summed out. Columns named by --keep come first.

    \b
    Examples:
      pgm-discrim predict votes.json new.csv --output scored.csv
      pgm-discrim predict votes.json new.xlsx --keep id --threshold 0.8 --positive democrat
      cat patients.csv | pgm-discrim predict asia.bif - --target lung
    """
    guard_files([model, data], output)
    with about(model):
        scorer = read_scorer(model, target, smoothing, model_encoding)
        rule = DecisionRule.of(scorer.domain, threshold, positive)
    with about(data), writing(output) as stream:
        write_predictions(scorer, data, form, on_unknown, stream, rule, keep, ignore)
    if threshold is not None:
        label = f"{scorer.domain.target_name} = {rule.attrs['threshold_class']}"
        hint = " Name another class with --positive." if positive is None else ""
        click.echo(f"Predicted {label} where its probability is above {threshold:g}.{hint}", err=True)
