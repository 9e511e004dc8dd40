"""``analyze``'s check of monotonicity, for the predictors whose states are numbers or intervals."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from pgm_discrim.audit.analyze.findings import Trend
from pgm_discrim.core.coded_function import CodedFunction
from pgm_discrim.errors import TooLargeError
from pgm_discrim.render.one_row import in_words
from pgm_discrim.render.sections import Section, names
from pgm_discrim.support import clock
from pgm_discrim.trust.falls import Falls, numeric_order


def trends_of(function: CodedFunction, deadline: float) -> tuple[Trend, ...]:
    """For each such predictor and each class against the first. Those that the deadline cuts off are undecided."""
    return tuple(_trends(function, deadline))


def _trends(function: CodedFunction, deadline: float) -> Iterator[Trend]:
    domain = function.domain
    orders = {i: own for i in function.layout.variables if len(own := numeric_order(domain, i) or ()) > 1}
    for k in range(1, domain.n_classes if orders else 1):
        falls = Falls(function, k, [0])
        for i, order in orders.items():
            name, label = domain.variables[i], domain.classes[k]
            try:
                clock.check_deadline(deadline)
                down, up = falls.largest(i, order), falls.largest(i, order[::-1])
            except (TimeoutError, TooLargeError):
                yield Trend(name, label, "undecided")
                continue
            if down is None or up is None:
                yield Trend(name, label, "decreasing" if down else "increasing" if up else "constant")
                continue
            lesser = down if down.drop <= up.drop else up._replace(drop=-up.drop, start=up.end, end=up.start)
            yield Trend(
                name, label, "not monotone", -lesser.drop, domain.states[i][lesser.start], domain.states[i][lesser.end]
            )


def trend_sentences(trends: Sequence[Trend]) -> list[str]:
    broken = dict.fromkeys(own.variable for own in trends if own.direction == "not monotone")
    if broken:
        return [
            f"The log-odds are not monotone in {names(broken)}: a higher value raises them in some rows, and lowers "
            f"them in others."
        ]
    decided = bool(trends) and all(own.direction != "undecided" for own in trends)
    return ["The log-odds are monotone in every predictor whose states are numbers or intervals."] * decided


def trend_section(trends: Sequence[Trend], several: bool) -> Section:
    rows = [
        (
            *[str(own.positive)] * several,
            str(own.variable),
            own.direction,
            f"{own.change:+.3g}, from {in_words(own.from_state)} to {in_words(own.to_state)}" if own.change else "",
        )
        for own in sorted(trends, key=lambda own: -abs(own.change))
    ]
    sentence = (
        "How the log-odds follow each number, proved over all complete rows. check_monotone gives a row that breaks "
        "a trend."
    )
    return Section(
        "Monotonicity", [sentence], (*["Class"] * several, "Variable", "Trend", "Largest step against it"), rows
    )
