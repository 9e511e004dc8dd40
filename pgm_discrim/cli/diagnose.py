"""The command ``diagnose``, and the costs that it reads."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import click

import pgm_discrim as pgd
from pgm_discrim.cli.console import about, guard_reports
from pgm_discrim.cli.model_files import domain_of, named, read_model_file
from pgm_discrim.cli.program import command, show
from pgm_discrim.cli.row_files import at_row, read_row
from pgm_discrim.cli.shared_options import (
    model_encoding_option,
    on_unknown_option,
    report_options,
    smoothing_option,
    table_options,
    time_limit_option,
)
from pgm_discrim.diagnosis.costs import read_prices
from pgm_discrim.diagnosis.diagnosis import coded_diagnosis
from pgm_discrim.errors import InputError, warn
from pgm_discrim.io.tables.extra_rows import is_summary_label
from pgm_discrim.io.tables.reader import TableFormat
from pgm_discrim.model.arguments import subject_of
from pgm_discrim.model.network import Network
from pgm_discrim.rows.columns import match_columns
from pgm_discrim.rows.domain import StateSpace
from pgm_discrim.rows.quantities import name_and_unit, quantity_of, split_quantity
from pgm_discrim.rows.spelling import is_missing, spelling
from pgm_discrim.support.wording import listing, option, options_as_flags

costs_option = click.option(
    "--costs",
    metavar="FILE",
    help="A table with the columns test and cost. [default: the file's observations, or all nodes, at its prices]",
)
error_cost_option = click.option(
    "--error-cost",
    "errors",
    metavar="[FAULT[:STATE]=]COST",
    multiple=True,
    help="What a wrong decision costs: on any fault, on one, or in one true state; repeat for more.",
)
normal_option = click.option(
    "--normal",
    metavar="FAULT=STATE",
    multiple=True,
    help="A fault's normal state; repeat for more. [default: by the file, its name, or the highest prior]",
)


@command
@click.argument("model", metavar="NETWORK")
@click.argument("data")
@click.option(
    "--fault",
    "faults",
    metavar="NAME",
    multiple=True,
    help="A node to decide on; repeat for more. [default: the file's targets]",
)
@costs_option
@error_cost_option
@normal_option
@click.option("--row", type=click.IntRange(1), metavar="N", help="The row of DATA; 1 is the first below the header.")
@report_options
@model_encoding_option
@smoothing_option
@on_unknown_option
@time_limit_option(10, "Seconds for the plan.")
@table_options
def diagnose(
    model: str,
    data: str,
    faults: Sequence[str],
    costs: str | None,
    errors: Sequence[str],
    normal: Sequence[str],
    row: int | None,
    as_json: bool,
    html: str | None,
    model_encoding: str | None,
    smoothing: float,
    form: TableFormat,
    ignore: tuple[str, ...],
    **options: Any,
) -> None:
    """Rank the faults in one row of DATA, and say what to test next or that it is time to decide.

    \b
    Examples:
      pgm-discrim diagnose printer.xdsl tickets.csv --row 3 --html ticket.html
      pgm-discrim diagnose hepar2.bif ward.csv --fault PBC --costs prices.csv \\
          --error-cost 500 --error-cost PBC:present=3000
    """
    guard_reports([path for path in (model, data, costs) if path], as_json, html)
    with about(model):
        loaded = read_model_file(model, model_encoding)
    diagnosis = diagnosis_of(loaded, model, faults, costs, errors, normal, smoothing, form.decimal)
    with about(data), options_as_flags({"tests": "--costs"}):
        case = read_row(coded_diagnosis(diagnosis).domain, data, form, ignore, row, diagnosis.faults)
        report = diagnosis.report(case, **options)
    show(at_row(report, row), as_json, html, [model], data)


def diagnosis_of(
    model: Any,
    path: str,
    typed_faults: Sequence[str],
    costs_path: str | None,
    typed_errors: Sequence[str],
    typed_normal: Sequence[str],
    smoothing: float,
    decimal: str | None,
) -> pgd.Diagnosis:
    """The diagnosis that the flags describe, for the network or saved model that was read from ``path``."""
    space = model.space if isinstance(model, Network) else domain_of(model)
    nodes = _nodes_by_name(model, space)
    comma_lists = [text for text in typed_faults if "," in text and text not in nodes]
    if comma_lists:
        raise click.UsageError(f"{option('faults')} takes one name; got {comma_lists[0]!r}. Repeat the flag for each.")

    with about(path):
        faults = [nodes[named(text, list(nodes), "a variable of the model", option("faults"))] for text in typed_faults]
        # A diagnosis without tests checks the faults, or takes them from the file if none were typed.
        faults = pgd.Diagnosis(model, faults or None, tests=(), smoothing=smoothing).faults
    with about(costs_path or path):
        tests = None if costs_path is None else _read_costs(costs_path, nodes, decimal)
    error_costs = _error_costs(typed_errors, faults, space) if typed_errors else None
    normal_states = _normal_states(typed_normal, faults)
    return pgd.Diagnosis(model, faults, tests=tests, errors=error_costs, normal=normal_states, smoothing=smoothing)


def _nodes_by_name(model: Any, space: StateSpace) -> dict[Hashable, Hashable]:
    """The node that each name which may be typed stands for. A network's nodes may also go by their labels."""
    if not isinstance(model, Network):
        return {node: node for node in (*space.variables, *subject_of(model).dropped)}
    nodes: dict[Hashable, Hashable] = {label: node for node, label in model.annotations.get("labels", {}).items()}
    return nodes | {node: node for node in space.variables}


def _normal_states(typed: Sequence[str], faults: Sequence[Hashable]) -> dict[Hashable, str]:
    """Each fault's normal state, from the values of ``--normal``."""
    states = {}
    for text in typed:
        name, equals, state = text.partition("=")
        if not equals:
            raise click.UsageError(f"--normal takes FAULT=STATE; got {text!r}.")
        states[named(name, faults, "one of the faults", "--normal")] = state
    return states


def _read_costs(path: str, nodes: Mapping[Hashable, Hashable], decimal: str | None) -> dict[Hashable, float]:
    """``{test: cost}`` from a table of two columns, or from its columns named test and cost.

    ``nodes`` has the node for each name that may be typed.
    """
    table = pgd.read_table(path, decimal=decimal)
    headers = {spelling(name_and_unit(name)[0]): name for name in table}
    if {"test", "cost"} <= headers.keys():
        table = table[[headers["test"], headers["cost"]]]
    elif table.shape[1] != 2 or split_quantity(str(table.columns[1])):  # A price there means that there is no header.
        raise InputError(f"The first line must name the columns test and cost; it has {listing(table.columns)}.")

    prices: dict[Hashable, Any] = {}
    for typed, price in table.itertuples(index=False, name=None):
        if spelling(typed) == "test" and spelling(price) == "cost":  # The second row of a header.
            continue
        if is_missing(typed):
            raise InputError(f"The cost {price!r} has no test beside it. Name the test, or remove that line.")
        if is_summary_label(typed) and not match_columns([typed], list(nodes)):
            warn(f"Skipped the line {typed!r} among the prices, which is no test.")
            continue
        test = nodes[named(str(typed), list(nodes), "a variable of the model", "The test")]
        if test in prices:
            raise InputError(f"The test {test!r} is listed twice. Give it one cost.")
        prices[test] = price
    return read_prices(prices)


def _error_costs(
    typed: Sequence[str], faults: Sequence[Hashable], space: StateSpace
) -> dict[Hashable, dict[Hashable, float]]:
    """Each fault's error costs by true state. A cost for one fault outranks one for all, and one for a state both."""
    costs: dict[Hashable, dict[Hashable, float]] = {fault: {} for fault in faults}
    general_first = sorted(typed, key=lambda text: ("=" in text, ":" in text))
    for text in general_first:
        fault_and_state, _, number = text.rpartition("=")
        cost = quantity_of(number)
        if cost is None or cost.relation:
            raise click.UsageError(f"--error-cost takes COST, FAULT=COST or FAULT:STATE=COST; got {text!r}.")

        if fault_and_state in map(str, faults):  # A fault's own name may have a colon in it.
            name = fault_and_state
            state = ""
        else:
            name, _, state = fault_and_state.partition(":")
        priced_faults = [named(name, faults, "one of the faults", option("errors"))] if fault_and_state else faults
        for fault in priced_faults:
            position = space.positions[fault]
            states = space.states[position]
            priced_states = [states[space.code(position, state)]] if state else states
            costs[fault].update(dict.fromkeys(priced_states, cost.number))
    return costs
