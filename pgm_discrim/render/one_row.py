"""One row's findings, and figures, as the reports on a case show them."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

import pandas as pd

from pgm_discrim.rows.encoding import Rows
from pgm_discrim.rows.evidence import Evidence
from pgm_discrim.rows.measurements import far_outside
from pgm_discrim.rows.quantities import quantity_of
from pgm_discrim.rows.spelling import UNKNOWN, plain
from pgm_discrim.support.wording import listing

_SMALLEST_SHOWN = 0.001  # The smallest share that a percentage with one decimal can show.


def findings_of(rows: Rows, row: Evidence) -> dict[Hashable, Any]:
    """The cells that are not missing: each one's state, or the user's own value where that is binned or uncertain."""
    domain = rows.domain
    is_uncertain = row.has_potential[:, 0]
    findings = {}
    for i, (code, matcher) in enumerate(zip(row.codes[:, 0].tolist(), domain.matchers, strict=True)):
        is_measured = matcher.binned and code != matcher.missing and i not in rows.were_assumed
        if is_uncertain[i] or is_measured:
            findings[domain.variables[i]] = plain(rows.frame.iloc[0, rows.places[i]])
        elif code >= 0:
            findings[domain.variables[i]] = domain.states[i][code]
    return findings


def substitutions(rows: Rows, evidence: Evidence) -> Iterator[str]:
    """A sentence for each assumed state, each extreme number, and each cell that was read as another value."""
    domain = rows.domain
    row = evidence.codes[:, 0]
    is_uncertain = evidence.has_potential[:, 0]
    for i in rows.were_assumed:
        yield f"{domain.variables[i]} = {domain.states[i][row[i]]} is assumed: it is the file's default state."
    for i, j in rows.places.items():
        cell = rows.frame.iloc[0, j]
        quantity = quantity_of(cell) if is_uncertain[i] or row[i] != domain.matchers[i].missing else None
        remark = None if quantity is None else far_outside(domain, i, quantity.number)
        if remark:
            yield remark
        if domain.matchers[i].code(cell) == UNKNOWN and not len(rows.uncertain_cells.get(i, ())):
            taken = domain.states[i][row[i]] if row[i] >= 0 else "missing"
            yield f"{domain.variables[i]} = {cell!s} is not among the model's values, and counts as {taken}."


def valued_on_bins(tests: Sequence[Hashable]) -> list[str]:
    """The note for a report in which these tests, which are not yet done, have curves or densities; if any have."""
    if not tests:
        return []
    return [
        f"What is said of testing {listing(tests)} assumes that a result is read only as its bin. The number itself "
        "can tell a little more."
    ]


def with_name(name: Hashable, labels: Mapping[Hashable, str]) -> str:
    """A node's label, followed by the name that the user must type if the label does not show it."""
    label = labels.get(name, str(name))
    return label if str(name) in label else f"{label} ({name})"


def percent(share: float) -> str:
    """A share as a percentage with one decimal. Only exactly 0 and 1 are shown as 0.0% and 100%."""
    if 0 < share < _SMALLEST_SHOWN:
        return "under 0.1%"
    if 1 - _SMALLEST_SHOWN < share < 1:
        return "over 99.9%"
    return f"{share:.1%}".replace("100.0", "100")


def in_words(value: Any) -> str:
    """A state or a cell as text. A bin is put in words, such as "over 3 and at most 5"."""
    if isinstance(value, float):
        return str(value).removesuffix(".0")
    if not isinstance(value, pd.Interval):
        return str(value)
    bounds = []
    if math.isfinite(value.left):
        bounds.append(f"{'at least' if value.closed_left else 'over'} {in_words(value.left)}")
    if math.isfinite(value.right):
        bounds.append(f"{'at most' if value.closed_right else 'under'} {in_words(value.right)}")
    return " and ".join(bounds) or "any number"


def entry_in_words(entry: Any, labels: Mapping[Hashable, str]) -> str:
    """A line of ``sensitivity`` as P(node = state | parent = state, ...)."""

    def assignment(name: Hashable, state: Any) -> str:
        return f"{labels.get(name, name)} = {in_words(state)}"

    event = assignment(entry["node"], entry["state"])
    conditions = [assignment(parent, state) for parent, state in dict(entry["given"]).items()]
    return f"P({event} | {', '.join(conditions)})" if conditions else f"P({event})"
