"""How far to trust a case report: the findings' conflict, the interval, and the entries that matter most."""

from __future__ import annotations

import math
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
from pgm_discrim.trust.sensitivity import Entries, described, entries_of

_SHARE_OF_TIME = 0.1  # Of the report's time limit, for each part. One that would take longer is left out.
_ENTRIES, _LEAST_DERIVATIVE = 3, 0.01
_LEVEL, _DRAWS = 0.95, 500  # Those of ``credible_interval``.
_CELL_NANOSECONDS = 30.0  # The derivatives' own work on one cell for one class.


def conflict(query: CaseQuery, row: Evidence, seconds: float) -> dict[str, Any] | None:
    found = conflict_of(query.inference, row, 1e9 * _SHARE_OF_TIME * seconds)
    return found and found._asdict() | {
        "variable": None if found.variable is None else query.domain.variables[found.variable]
    }


@dataclass(frozen=True)
class NetworkParts:
    """The parts that need a Bayesian network's own CPDs."""

    subject: Subject

    def cpds(self) -> NetworkEntries:
        return self.subject.remembered(NetworkEntries)

    def interval(
        self, query: CaseQuery, row: Evidence, decision: int, seconds: float, seed: int
    ) -> dict[str, Any] | None:
        """For the decision's probability, if the network has counts."""
        if not self.subject.require_network("An interval").has_counts:
            return None
        try:
            drawn = DrawnNetworks(cpds := self.cpds(), None, _DRAWS, seed)
        except InputError:  # Some node has none.
            return None
        scores = drawn.scores(cpds.rows(query.domain, row), 5e9 * _SHARE_OF_TIME * seconds)
        if not (draws := [softmax(own + query.class_evidence)[decision, 0] for own in scores]):
            return None
        low, high = bounds_of(np.array(draws), _LEVEL).tolist()
        return {"low": low, "high": high, "level": _LEVEL}

    def entries(
        self, query: CaseQuery, row: Evidence, posterior: Floats, decision: int, seconds: float
    ) -> list[dict[str, Any]] | None:
        """The first lines of ``sensitivity``, one for each column of a CPD."""
        cpds, ration = self.cpds(), 1e9 * _SHARE_OF_TIME * seconds / query.domain.n_classes
        if (
            _CELL_NANOSECONDS * len(cpds.values) > ration
            or cpds.counts.nanoseconds(cpds.rows(query.domain, row)) > ration
        ):
            return None
        try:
            found = entries_of(cpds, query, row, posterior, decision, decision)
        except NonPositiveError:
            return None
        firsts = np.sort(np.unique(cpds.cpds.column[found.cells], return_index=True)[1])[:_ENTRIES]
        firsts = firsts[np.abs(found.derivative[firsts]) >= _LEAST_DERIVATIVE]
        table = described(cpds, Entries._make(part[firsts] for part in found))
        lines = [{str(key): cell for key, cell in line.items()} for line in table.to_dict("records")]
        return [
            line
            | {
                "given": list(line["given"].items()),
                "flips_at": None if math.isnan(line["flips_at"]) else line["flips_at"],
            }
            for line in lines
        ]
