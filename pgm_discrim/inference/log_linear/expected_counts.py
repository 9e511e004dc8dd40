"""Expected counts of the cells of tables whose values change from one call to the next, as in EM."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from pgm_discrim.core.lookup import Layout
from pgm_discrim.inference.choice import MethodChoice
from pgm_discrim.inference.protocol import COUNTS, DROP_ROUNDED, KEEP_ALL, Query
from pgm_discrim.inference.tree.method import TreeMethod
from pgm_discrim.rows.domain import Domain
from pgm_discrim.rows.evidence import Evidence, Key, Potential
from pgm_discrim.support.arrays import Codes, Floats, Scope


class TableCounter:
    """EM's expectation step, by whichever method is quicker for the first rows that it gets.

    Parameters
    ----------
    scopes
        The tables' variables, which must cover the domain. The class is a variable like the others.
    conditionals
        Whether the tables are a Bayesian network's CPDs. A row may then skip the CPDs of its barren missing values,
        which changes neither its probability nor the gradient of that.
    near_class
        Whether a row may also skip the tables that its observed cells separate from the class. Then only the
        differences between rows with the same predictors mean anything.
    by_row
        Whether to go row by row even on a small tree, so that those tables are sure to be skipped.

    Attributes
    ----------
    layout
        The order of the tables' cells.
    """

    def __init__(
        self,
        domain: Domain,
        scopes: Sequence[Scope],
        *,
        conditionals: bool = False,
        near_class: bool = False,
        by_row: bool = False,
    ) -> None:
        self.layout = Layout(scopes, domain.sizes)
        self._domain = domain
        seed = domain.target if near_class else -1
        self._query = Query(COUNTS, seed=seed, dropping=DROP_ROUNDED if conditionals else KEEP_ALL)
        self._tree: TreeMethod | None = None
        self._method_is_chosen = by_row
        self._last_estimate: tuple[Floats, MethodChoice] | None = None

    def count(
        self, logs: Floats, codes: Codes, weights: Floats, potentials: Mapping[Key, Potential] | None = None
    ) -> tuple[Floats, Floats]:
        """Per row, ln of the tables' product summed over its missing values; and per cell, Σ weight · p(cell | row).

        ``logs`` holds the logarithms of the tables' cells. An impossible row gets -inf, and adds to no cell.
        ``potentials`` are the rows' own, as ``Evidence`` has them.
        """
        if not len(weights):
            return np.zeros(0), np.zeros(self.layout.size)
        if potentials:
            evidence = Evidence(codes, potentials).with_numbers_folded()
            answer = self._choice(logs).answer(self._query, evidence, weights=weights)
        elif self._tree is not None:
            self._tree.set_cells(logs)
            answer = self._tree.answer(self._query, Evidence(codes), weights=weights)
        else:
            choice = self._choice(logs)
            answer = choice.answer(self._query, Evidence(codes), weights=weights)
            self._tree = choice.built
            self._method_is_chosen = True
        return answer.scores[0], answer.counts

    def nanoseconds(self, logs: Floats, row: Codes) -> float:
        """An estimate of the time to count one row, shaped (variables, 1)."""
        choice = self._choice(logs)
        self._last_estimate = (logs, choice)
        return choice.nanoseconds(self._query, Evidence(row))

    def _choice(self, logs: Floats) -> MethodChoice:
        """A choice for these values. One that has only estimated a time is used again, since it may have a tree."""
        if self._last_estimate is not None:
            estimated_logs, choice = self._last_estimate
            if estimated_logs is logs:
                self._last_estimate = None
                return choice
        tables = self.layout.unpack(logs[None])
        return MethodChoice(tables, self._domain, layout=self.layout, plan=not self._method_is_chosen)
