"""The commands that change a network."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import click
import pandas as pd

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
from pgm_discrim.io.files import name_of
from pgm_discrim.io.networks.reader import as_pgmpy_reads_it
from pgm_discrim.io.networks.writer import network_format
from pgm_discrim.io.tables.reader import TableFormat
from pgm_discrim.model.adapters.pgmpy.network_tables import is_network, network_of
from pgm_discrim.model.network import Network
from pgm_discrim.render.sections import names
from pgm_discrim.rows.domain import StateSpace
from pgm_discrim.support.arguments import warn_unused
from pgm_discrim.support.wording import counted

_node_option = click.option(
    "--node", "nodes", metavar="NAME", multiple=True, help="Change only this node's table; repeat for more."
)


def _guard_network_output(inputs: list[str], output: str) -> None:
    """Before any work, refuse an output that is no network file, or that cannot safely be written."""
    if output == "-":
        raise click.UsageError("--output needs a file, whose name sets the format. The report goes to standard output.")
    network_format(output)
    guard_files(inputs, output)


def _named_nodes(network: Any, typed: tuple[str, ...]) -> list[Any] | None:
    """The nodes that ``--node`` names, or None if it was not given."""
    return [named(name, list(network), "a node of the network", "--node") for name in typed] or None


def _weights_column(table: pd.DataFrame, typed: str | None) -> Hashable | None:
    """The column that ``--weights`` names, if it was given."""
    if not typed:
        return typed
    return named(typed, table.columns.tolist(), "a column", "--weights")


def _saved_model_error(path: str) -> click.UsageError:
    return click.UsageError(f"{name_of(path)} is a saved model. Write it as a network with export first.")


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
    _guard_network_output([network, data], output)
    guard_reports([network, data], as_json, html, output)
    with about(network):
        model, class_variable = read_model(network, target, 0.0, model_encoding)
    if not is_network(model):
        raise _saved_model_error(network)

    estimator_class = pgd.ConditionalLikelihoodEstimator if discriminative else pgd.FixedDiscriminationEstimator
    options["nodes"] = _named_nodes(model, options["nodes"])
    parameters = {name: value for name, value in options.items() if value is not None}
    estimator = estimator_class(class_variable, **parameters)
    with about(data):
        table = read_rows(StateSpace.of(model.states), data, form, ignore, sample_weight)
        estimator.fit(model, table, _weights_column(table, sample_weight))
        model.cpds = estimator.parameters_

    pgd.write_network(model, output)
    show(estimator.report_, as_json, html, [network], data)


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
    update, the old tables stay as they are. It prints what changed, as compare does.

    \b
    Examples:
      pgm-discrim update hepar2.bif january.csv --sample-size 700 -o january.xdsl
      pgm-discrim update january.xdsl february.csv --fading 0.9 -o february.xdsl
      pgm-discrim update hepar2.bif study.csv --add marker -o wider.xdsl
    """
    _guard_network_output([network, data], output)
    with about(network):
        parsed = read_model_file(network, model_encoding)
        if not isinstance(parsed, Network):
            raise _saved_model_error(network)
        old_network = as_pgmpy_reads_it(parsed)
        options["nodes"] = _named_nodes(old_network, options["nodes"])
        if options["keep"]:
            options["keep"] = named(options["keep"], list(old_network), "a node of the network", "--keep")

    update_options = {name: value for name, value in options.items() if value}
    updates_old_tables = not add or bool(update_options.keys() - {"max_iter"})
    if not updates_old_tables:
        warn_unused("only --add is asked for", max_iter="max_iter" in update_options)

    with about(data):
        if add:  # The network's states cannot say which of the new columns hold numbers.
            table = without_ignored(pgd.read_table(data, **vars(form)), ignore)
        else:
            table = read_rows(parsed.space, data, form, ignore, sample_weight)
        new_nodes = [named(name, table.columns.tolist(), "a column", "--add") for name in add]
        row_options: dict[str, Any] = {
            "sample_weight": _weights_column(table, sample_weight),
            "smoothing": smoothing,
            "on_unknown": on_unknown,
        }
        new_network = old_network
        if updates_old_tables:
            new_network = pgd.update(new_network, table.drop(columns=new_nodes), **row_options, **update_options)
        if add:
            new_network = pgd.add_nodes(
                new_network, table, new_nodes, missing_values=form.missing_values, **row_options
            )

    pgd.write_network(new_network, output)
    click.echo(f"Saved {output}: {counted(len(table), 'row')} taken in.")
    for node in new_nodes:
        click.echo(_added_node_sentence(new_network, node))
    click.echo(pgd.compare(network_of(old_network), new_network, names=(name_of(network), output)))


def _added_node_sentence(network: Any, node: Hashable) -> str:
    states = counted(network.get_cardinality(node), "state")
    parent_names = names(network.get_parents(node))
    parents = f"the parents {parent_names}" if parent_names else "no parents"
    return f"Added {node}, with {states} and {parents}."
