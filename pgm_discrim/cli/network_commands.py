"""The commands that change a network."""

from __future__ import annotations

from typing import Any

import click

import pgm_discrim as pgd
from pgm_discrim.cli.console import about, guard_files, guard_reports
from pgm_discrim.cli.model_files import named, read_model, read_model_file
from pgm_discrim.cli.program import POSITIVE, command, show
from pgm_discrim.cli.row_files import read_rows, without_ignored
from pgm_discrim.cli.shared_options import (
    model_encoding_option,
    on_unknown_option,
    report_options,
    smoothing_option,
    table_options,
)
from pgm_discrim.errors import warn
from pgm_discrim.io.files import name_of
from pgm_discrim.io.networks.reader import as_pgmpy_reads_it
from pgm_discrim.io.networks.writer import network_format
from pgm_discrim.io.tables.reader import TableFormat
from pgm_discrim.model.adapters.pgmpy.network_tables import is_network
from pgm_discrim.model.network import Network
from pgm_discrim.render.sections import names
from pgm_discrim.rows.domain import StateSpace
from pgm_discrim.support.arguments import warn_unused
from pgm_discrim.support.wording import counted, option

_node_option = click.option(
    "--node", "nodes", metavar="NAME", multiple=True, help="Change only this node's table; repeat for more."
)


def _guard(inputs: list[str], output: str) -> None:
    if output == "-":
        raise click.UsageError("--output needs a file, whose name sets the format. The report goes to standard output.")
    network_format(output)
    guard_files(inputs, output)


def _nodes(network: Any, typed: tuple[str, ...]) -> list[Any] | None:
    return [named(name, list(network), "a node of the network", "--node") for name in typed] or None


@command
@click.argument("network")
@click.argument("data")
@click.option("--target", metavar="NAME", required=True, help="The class variable.")
@click.option("--output", "-o", metavar="FILE", required=True, help="The network file to write.")
@click.option("--discriminative", is_flag=True, help="Train for better decisions, in place of keeping them.")
@click.option(
    "--equivalent-sample-size",
    type=click.FloatRange(0),
    help="The weight of NETWORK as a prior, in rows. [default: 10, or by validation with --discriminative]",
)
@click.option("--weights", "sample_weight", metavar="COLUMN", help="The column that counts each row's observations.")
@_node_option
@click.option("--max-iter", type=click.IntRange(1), help="Rounds of EM, or iterations of training. [default: 1000]")
@model_encoding_option
@smoothing_option
@on_unknown_option
@report_options
@table_options
def refit(
    network: str,
    data: str,
    target: str,
    output: str,
    discriminative: bool,
    sample_weight: str | None,
    model_encoding: str | None,
    as_json: bool,
    html: str | None,
    form: TableFormat,
    ignore: tuple[str, ...],
    **options: Any,
) -> None:
    """Refit a network's tables to DATA, on its own DAG, and report what moved.

    Its decisions on complete rows stay as they are, unless --discriminative is given. The end of FILE's name sets the
    format, as in export.

    \b
    Examples:
      pgm-discrim refit hepar2.bif clinic.csv --target PBC --output clinic.bif
      pgm-discrim refit votes.bif votes.csv --target Class -o sharper.xdsl --discriminative
    """
    _guard([network, data], output)
    guard_reports([network, data], as_json, html, output)
    with about(network):
        given, variable = read_model(network, target, 0.0, model_encoding)
    if not is_network(given):
        raise click.UsageError(f"{name_of(network)} is a saved model. Write it as a network with export first.")
    kind = pgd.ConditionalLikelihoodEstimator if discriminative else pgd.FixedDiscriminationEstimator
    options["nodes"] = _nodes(given, options["nodes"])
    estimator = kind(variable, **{name: value for name, value in options.items() if value is not None})
    with about(data):
        table = read_rows(StateSpace.of(given.states), data, form, ignore, sample_weight)
        weights = sample_weight and named(sample_weight, table.columns.tolist(), "a column", option("sample_weight"))
        given.cpds = estimator.fit(given, table, weights).parameters_
    pgd.write_network(given, output)
    show(estimator.report_, as_json, html)


@command
@click.argument("network")
@click.argument("data")
@click.option("--output", "-o", metavar="FILE", required=True, help="The network file to write.")
@click.option("--sample-size", type=POSITIVE, help="How many rows NETWORK's numbers are worth. [default: its counts]")
@_node_option
@click.option("--keep", metavar="NAME", help="A class whose log-odds must not change.")
@click.option("--fading", type=click.FloatRange(0, 1, min_open=True), help="Multiply the old counts by this first.")
@click.option("--add", metavar="COLUMN", multiple=True, help="Make this column a new node; repeat for more.")
@click.option("--weights", "sample_weight", metavar="COLUMN", help="The column that counts each row's cases.")
@click.option("--max-iter", type=click.IntRange(1), help="Rounds of EM. [default: 1000]")
@model_encoding_option
@smoothing_option
@on_unknown_option
@table_options
def update(
    network: str,
    data: str,
    output: str,
    add: tuple[str, ...],
    sample_weight: str | None,
    model_encoding: str | None,
    smoothing: float,
    on_unknown: Any,
    form: TableFormat,
    ignore: tuple[str, ...],
    **options: Any,
) -> None:
    """Take the cases of DATA into a network's tables, or add columns of DATA to it as nodes.

    FILE keeps the counts unless it is BIF, so the next update needs no --sample-size. With --add and no option of an
    update, the old tables stay as they are.

    \b
    Examples:
      pgm-discrim update hepar2.bif january.csv --sample-size 700 -o january.xdsl
      pgm-discrim update january.xdsl february.csv --fading 0.9 -o february.xdsl
      pgm-discrim update hepar2.bif study.csv --add marker -o wider.xdsl
    """
    _guard([network, data], output)
    with about(network):
        plain = read_model_file(network, model_encoding)
        if not isinstance(plain, Network):
            raise click.UsageError(f"{name_of(network)} is a saved model. Write it as a network with export first.")
        new = given = as_pgmpy_reads_it(plain)
        options["nodes"] = _nodes(given, options["nodes"])
        options["keep"] = options["keep"] and named(options["keep"], list(given), "a node of the network", "--keep")
    options = {name: value for name, value in options.items() if value}
    updates = not add or bool(options.keys() - {"max_iter"})
    warn_unused("only --add is asked for", max_iter=not updates and bool(options))
    if "sample_size" in options and all(cpd.counts is not None for cpd in plain.cpds.values()):
        warn(f"--sample-size replaces the counts that {name_of(network)} remembers. Leave it out to go on from them.")
    with about(data):
        table = (
            without_ignored(pgd.read_table(data, **vars(form)), ignore)
            if add
            else read_rows(plain.space, data, form, ignore, sample_weight)
        )
        columns = [named(name, table.columns.tolist(), "a column", "--add") for name in add]
        weights = sample_weight and named(sample_weight, table.columns.tolist(), "a column", "--weights")
        reading: dict[str, Any] = {"sample_weight": weights, "smoothing": smoothing, "on_unknown": on_unknown}
        if updates:
            new = pgd.update(new, table.drop(columns=columns), **reading, **options)
        if add:
            new = pgd.add_nodes(new, table, columns, missing_values=form.missing_values, **reading)
    pgd.write_network(new, output)
    moves = {name: float(abs(new.get_cpds(name).values - given.get_cpds(name).values).max()) for name in given}
    moved = sorted((name for name in moves if moves[name] > 1e-12), key=lambda name: -moves[name])
    most = f", most of all {names(moved[:3])}" if moved else ""
    click.echo(
        f"Saved {output}: {counted(len(table), 'row')} changed {len(moved):,} of {counted(len(moves), 'table')}{most}."
    )
    for name in columns:
        size, parents = counted(new.get_cardinality(name), "state"), names(new.get_parents(name))
        click.echo(f"Added {name}, with {size} and {f'the parents {parents}' if parents else 'no parents'}.")
