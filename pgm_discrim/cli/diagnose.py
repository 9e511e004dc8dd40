"""The command ``diagnose``, and the costs that it reads."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import click

import pgm_discrim as pgd
from pgm_discrim.cli.console import about, guard_reports
from pgm_discrim.cli.model_files import domain_of, named, read_model_file
from pgm_discrim.cli.program import command, show
from pgm_discrim.cli.row_files import read_row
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
@time_limit_option(10.0, "Seconds for the plan.")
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
        found = read_model_file(model, model_encoding)
    diagnosis = diagnosis_of(found, model, faults, costs, errors, normal, smoothing, form.decimal)
    with about(data), options_as_flags({"tests": "--costs"}):
        case = read_row(coded_diagnosis(diagnosis).domain, data, form, ignore, row, diagnosis.faults)
        report = diagnosis.report(case, **options)
    show(report, as_json, html)


def diagnosis_of(
    found: Any,
    path: str,
    faults: Sequence[str],
    costs: str | None,
    errors: Sequence[str],
    normal: Sequence[str],
    smoothing: float,
    decimal: str | None,
) -> pgd.Diagnosis:
    """The diagnosis that the flags describe, for what ``read_model_file`` gave. Nodes may go by their labels."""
    is_network = isinstance(found, Network)
    subject, space = (found, found.space if is_network else domain_of(found))
    names = {label: name for name, label in (found.annotations.get("labels", {}) if is_network else {}).items()}
    names |= {name: name for name in (*space.variables, *(() if is_network else subject_of(found).dropped))}
    if several := [name for name in faults if "," in name and name not in names]:
        raise click.UsageError(f"{option('faults')} takes one name; got {several[0]!r}. Repeat the flag for each.")
    with about(path):
        chosen = [names[named(name, list(names), "a variable of the model", option("faults"))] for name in faults]
        chosen = pgd.Diagnosis(subject, chosen or None, tests=(), smoothing=smoothing).faults
    with about(costs or path):
        tests = None if costs is None else read_costs(costs, names, decimal)
    error_costs = _error_costs(errors, chosen, space) if errors else None
    normal_states = _normal_states(normal, chosen)
    return pgd.Diagnosis(subject, chosen, tests=tests, errors=error_costs, normal=normal_states, smoothing=smoothing)


def _normal_states(typed: Sequence[str], faults: Sequence[Hashable]) -> dict[Hashable, str]:
    states = {}
    for text in typed:
        name, equals, state = text.partition("=")
        if not equals:
            raise click.UsageError(f"--normal takes FAULT=STATE; got {text!r}.")
        states[named(name, faults, "one of the faults", "--normal")] = state
    return states


def read_costs(path: str, names: Mapping[Hashable, Hashable], decimal: str | None) -> dict[Hashable, float]:
    """``{test: cost}`` from a table of two columns, or from its columns named test and cost. ``names`` maps
    what may be typed to the nodes.
    """
    table = pgd.read_table(path, decimal=decimal)
    headers = {spelling(name_and_unit(name)[0]): name for name in table}
    if {"test", "cost"} <= headers.keys():
        table = table[[headers["test"], headers["cost"]]]
    elif table.shape[1] != 2 or split_quantity(str(table.columns[1])):
        raise InputError(f"The first line must name the columns test and cost; it has {listing(table.columns)}.")
    prices: dict[Hashable, Any] = {}
    for typed, price in table.itertuples(index=False, name=None):
        if (spelling(typed), spelling(price)) == ("test", "cost"):  # The second row of a header.
            continue
        if is_missing(typed):
            raise InputError(f"The cost {price!r} has no test beside it. Name the test, or remove that line.")
        if is_summary_label(typed) and not match_columns([typed], list(names)):
            warn(f"Skipped the line {typed!r} among the prices, which is no test.")
            continue
        name = names[named(str(typed), list(names), "a variable of the model", "The test")]
        if name in prices:
            raise InputError(f"The test {name!r} is listed twice. Give it one cost.")
        prices[name] = price
    return read_prices(prices)


def _error_costs(
    typed: Sequence[str], faults: Sequence[Hashable], space: StateSpace
) -> dict[Hashable, dict[Hashable, float]]:
    """Each fault's error costs by true state. A cost for one fault outranks one for all, and one for a state both."""
    states = {fault: space.states[space.positions[fault]] for fault in faults}
    costs: dict[Hashable, dict[Hashable, float]] = {fault: {} for fault in faults}
    for text in sorted(typed, key=lambda text: ("=" in text, ":" in text)):
        what, _, number = text.rpartition("=")
        cost = quantity_of(number)
        if cost is None or cost.relation:
            raise click.UsageError(f"--error-cost takes COST, FAULT=COST or FAULT:STATE=COST; got {text!r}.")
        name, _, state = (what, "", "") if what in map(str, faults) else what.partition(":")
        for fault in [named(name, faults, "one of the faults", option("errors"))] if what else faults:
            own = [states[fault][space.code(space.positions[fault], state)]] if state else states[fault]
            costs[fault].update(dict.fromkeys(own, cost.number))
    return costs
