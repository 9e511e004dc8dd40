"""How far to trust a case report: the findings' conflict, the interval, and the entries that matter most."""

from __future__ import annotations

import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from pgm_discrim.errors import InputError, NonPositiveError
from pgm_discrim.model.case_query import CaseQuery
from pgm_discrim.model.subject import Subject
from pgm_discrim.rows.evidence import Evidence
from pgm_discrim.support.arrays import Floats, softmax
from pgm_discrim.trust.conflict import conflict_of
from pgm_discrim.trust.entries import NetworkEntries
from pgm_discrim.trust.intervals import DrawnNetworks, bounds_of
from pgm_discrim.trust.sensitivity import effects_table, entry_effects

# Shares of the report's time limit. A part that would take longer is left out.
_CONFLICT_SHARE = 0.1
_INTERVAL_SHARE = 0.5
_ENTRIES_SHARE = 0.1

_LEVEL = 0.95  # The default of ``credible_interval``.
_N_DRAWS = 500  # The default of ``credible_interval``.
_MOST_ENTRIES = 3  # The entries that a report lists.
_LEAST_DERIVATIVE = 0.01  # An entry whose derivative is smaller in size is not listed.
_CELL_NANOSECONDS = 30.0  # The derivatives' own work on one cell for one class.


def conflict(query: CaseQuery, row: Evidence, seconds: float) -> dict[str, Any] | None:
    """The row's ``Conflict`` as plain data, with its variable by name; or None if it has none."""
    measured = conflict_of(query.inference, row, 1e9 * _CONFLICT_SHARE * seconds)
    if measured is None:
        return None
    name = None if measured.variable is None else query.domain.variables[measured.variable]
    return measured._asdict() | {"variable": name}


@dataclass(frozen=True)
class NetworkParts:
    """The parts of a case report that need a Bayesian network's own CPDs. ``seconds`` is the report's time limit."""

    subject: Subject

    def interval(
        self, query: CaseQuery, row: Evidence, decision: int, seconds: float, seed: int
    ) -> dict[str, Any] | None:
        """The credible interval of the decision's probability; or None without counts, or if it would take too long."""
        if not self.subject.require_network("An interval").has_counts:
            return None
        try:
            entries = self.subject.remembered(NetworkEntries)
            networks = DrawnNetworks(entries, None, _N_DRAWS, seed)
        except InputError:  # Some node has no counts.
            return None
        drawn_scores = networks.scores(entries.rows(query.domain, row), 1e9 * _INTERVAL_SHARE * seconds)
        probabilities = [softmax(scores + query.class_evidence)[decision, 0] for scores in drawn_scores]
        if not probabilities:
            return None
        low, high = bounds_of(np.array(probabilities), _LEVEL).tolist()
        return {"low": low, "high": high, "level": _LEVEL}

    def entries(
        self, query: CaseQuery, row: Evidence, posterior: Floats, decision: int, seconds: float
    ) -> list[dict[str, Any]] | None:
        """The first rows of ``sensitivity``'s table, at most one for each column of a CPD.

        The result is None if they cannot be worked out.
        """
        entries = self.subject.remembered(NetworkEntries)
        nanoseconds_per_class = 1e9 * _ENTRIES_SHARE * seconds / query.domain.n_classes
        if _CELL_NANOSECONDS * len(entries.values) > nanoseconds_per_class:
            return None
        if entries.counts.nanoseconds(entries.rows(query.domain, row)) > nanoseconds_per_class:
            return None
        try:
            effects = entry_effects(entries, query, row, posterior, decision, followed=decision)
        except NonPositiveError:
            return None

        _, first_of_each_column = np.unique(entries.cpds.column[effects.cells], return_index=True)
        shown = np.sort(first_of_each_column)[:_MOST_ENTRIES]
        shown = shown[np.abs(effects.derivative[shown]) >= _LEAST_DERIVATIVE]
        table = effects_table(entries, effects.take(shown))
        return [_plain_record(record) for record in table.to_dict("records")]


def _plain_record(record: dict[Hashable, Any]) -> dict[str, Any]:
    """A row of ``sensitivity``'s table in a form that JSON can hold."""
    plain = {str(key): cell for key, cell in record.items()}
    plain["given"] = list(plain["given"].items())
    if math.isnan(plain["flips_at"]):
        plain["flips_at"] = None
    return plain
