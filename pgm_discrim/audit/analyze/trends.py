"""``analyze``'s check of monotonicity, for the predictors whose states are numbers or intervals."""

from __future__ import annotations

from collections.abc import Sequence

from pgm_discrim.audit.analyze.findings import Trend
from pgm_discrim.core.coded_function import CodedFunction
from pgm_discrim.errors import TooLargeError, UndecidedError
from pgm_discrim.render.one_row import in_words
from pgm_discrim.render.sections import Section, names
from pgm_discrim.support.arrays import largest_first
from pgm_discrim.support.budget import Budget
from pgm_discrim.trust.falls import Falls
from pgm_discrim.trust.walks import has_curve, numeric_order, require_no_density, rising_walk

# The counted work of one trend, of each table of f, and of each cell of the tables that hold its variable.
_TREND_NANOSECONDS = 3e6
_TABLE_NANOSECONDS = 100_000.0
_CELL_NANOSECONDS = 50.0


def trends_of(function: CodedFunction, budget: Budget) -> tuple[Trend, ...]:
    """The trend in each predictor whose states are numbers or intervals, for each class against the first.

    A curve counts over all raw numbers. Those beyond the budget, or that depend on densities, are undecided.
    """
    domain = function.domain
    orders = {}
    for i in function.layout.variables:
        order = numeric_order(domain, i)
        if order is not None and (len(order) > 1 or has_curve(domain, i)):
            orders[i] = order
    if not orders:
        return ()

    trends = []
    for k in range(1, domain.n_classes):
        falls = Falls(function, k, [0])
        for i, order in orders.items():
            trends.append(_trend(falls, function, i, order, k, budget))
    return tuple(trends)


def _trend(falls: Falls, function: CodedFunction, i: int, order: list[int], k: int, budget: Budget) -> Trend:
    """How the log-odds of class k follow variable i, whose states grow along ``order``."""
    domain = function.domain
    name = domain.variables[i]
    positive = domain.classes[k]
    try:
        n_cells = sum(table.values.size for table in function.tables if i in table.scope)
        budget.spend(_TREND_NANOSECONDS + _TABLE_NANOSECONDS * len(function.tables) + _CELL_NANOSECONDS * n_cells)
        require_no_density(function, i)
        walk = rising_walk(function, i, order, k, [0])
        fall = falls.largest(i, walk)
        rise = falls.largest(i, walk.backward())  # A rise is a fall on the way back, so it starts at the higher state.
    except (TimeoutError, TooLargeError, UndecidedError):
        return Trend(name, positive, "undecided")

    if fall is None:
        return Trend(name, positive, "constant" if rise is None else "increasing")
    if rise is None:
        return Trend(name, positive, "decreasing")
    states = domain.states[i]
    if fall.drop <= rise.drop:
        return Trend(name, positive, "not monotone", -fall.drop, *fall.ends(states))
    return Trend(name, positive, "not monotone", rise.drop, *rise.ends(states)[::-1])


def trend_sentences(trends: Sequence[Trend]) -> list[str]:
    """The summary's sentence on monotonicity, or none if there is nothing certain to say."""
    not_monotone = dict.fromkeys(trend.variable for trend in trends if trend.direction == "not monotone")
    if not_monotone:
        return [
            f"The log-odds are not monotone in {names(not_monotone)}: a higher value raises them in some rows, and "
            "lowers them in others."
        ]
    if not trends or any(trend.direction == "undecided" for trend in trends):
        return []
    return ["The log-odds are monotone in every predictor whose states are numbers or intervals."]


def trend_section(trends: Sequence[Trend], shows_class: bool) -> Section:
    """The table of trends, with the largest step against a trend first."""
    header = ("Variable", "Trend", "Largest step against it")
    rows: list[tuple[str, ...]] = []
    for k in largest_first([abs(trend.change) for trend in trends]):
        trend = trends[k]
        step = ""
        if trend.change:
            step = f"{trend.change:+.3g}, from {in_words(trend.from_state)} to {in_words(trend.to_state)}"
        cells = (str(trend.variable), trend.direction, step)
        rows.append((str(trend.positive), *cells) if shows_class else cells)
    sentence = (
        "How the log-odds follow each number, proved over all complete rows. check_monotone gives a row that breaks "
        "a trend."
    )
    return Section("Monotonicity", [sentence], ("Class", *header) if shows_class else header, rows)
