"""A discrimination function as the package works with it: tables over positions, applied to codes."""

from __future__ import annotations

from collections.abc import Collection, Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pgm_discrim.core import mobius
from pgm_discrim.core.lookup import Layout
from pgm_discrim.core.table import Table, require_positive
from pgm_discrim.errors import InputError
from pgm_discrim.rows.domain import Domain, StateSpace
from pgm_discrim.rows.encoding import Encoder, OnUnknown, Rows
from pgm_discrim.rows.evidence import Evidence
from pgm_discrim.support.arguments import require_number
from pgm_discrim.support.arrays import Codes, Floats, Scope
from pgm_discrim.support.wording import listing

DOUBLE_TOLERANCE = 1e-9
"""An interaction up to this size counts as zero. It is far above float64's rounding of sums of logarithms."""

SINGLE_TOLERANCE = 1e-5
"""In tables that came in float32, which keeps about seven digits, an interaction up to this size counts as zero."""

ROUNDING = 1e-13
"""The share of a table's largest entry that differencing it may leave as noise."""


@dataclass(frozen=True, eq=False)
class CodedFunction:
    """The internal side of a ``DiscriminationFunction``, which holds it as ``f.coded``.

    Attributes
    ----------
    domain
        The predictors and the class.
    tables
        Their sum is each class's log-potential. Every one has a class axis.
    precision
        The size up to which an interaction counts as zero.
    """

    domain: Domain
    tables: tuple[Table, ...]
    precision: float = DOUBLE_TOLERANCE

    @property
    def predictors(self) -> StateSpace:
        return self.domain.predictors

    @cached_property
    def encoder(self) -> Encoder:
        return Encoder(self.domain)

    @cached_property
    def layout(self) -> Layout:
        return Layout((table.scope for table in self.tables), self.domain.sizes)

    @cached_property
    def flat(self) -> Floats:
        """The tables' cells in the order of ``layout``, shaped (classes, cells)."""
        return self.layout.pack(self.tables, self.domain.n_classes)

    @cached_property
    def finite_size(self) -> float:
        """A bound on any class's log-potential, leaving zeros aside: the sum of each table's largest magnitude."""
        magnitudes = (np.abs(table.values).max(where=table.values > -np.inf, initial=0.0) for table in self.tables)
        return sum(map(float, magnitudes))

    def rows(self, data: Any, on_unknown: OnUnknown = "error", ignored: Collection[Hashable] = ()) -> Rows:
        """The table's columns that have terms. Scoring refuses a missing value in them."""
        return self.encoder.rows(data, variables=self.layout.variables, on_unknown=on_unknown, ignored=ignored)

    def scores(self, codes: Codes) -> Floats:
        """The summed log-potentials, shaped (classes, rows), of rows that are known to be complete."""
        return self.layout.gather(self.flat, codes)

    def class_scores(self, evidence: Evidence, compiled: bool = True) -> Floats:
        """Each class's log-potential, shaped (classes, rows), for a user's rows. An incomplete row is refused.

        Without ``compiled``, plain NumPy adds the tables up.
        """
        codes = self.require_complete(evidence.codes)
        if compiled:
            scores = self.scores(codes)
        else:
            zeros = np.zeros((len(evidence), self.domain.n_classes))
            entries = (table.values[tuple(codes[list(table.scope)])] for table in self.tables)
            scores = np.asarray(sum(entries, zeros)).T
        if evidence.potentials:
            return scores + evidence.looked_up(len(scores))
        return scores

    def require_complete(self, codes: Codes) -> Codes:
        """The rows, if they have every cell that a term needs."""
        if not self.layout.complete(codes).all():
            gaps = self.domain.names(i for i in self.layout.variables if codes[i].min() < 0)
            raise InputError(
                f"f needs complete rows, but the data has missing cells or no column for {listing(gaps)}. "
                "A MarkovClassifier sums them out: use MarkovClassifier.from_pgmpy or "
                "fit_fixed_discrimination, then its predict_proba, or fill them with its impute. To explain such "
                "rows, give explain the model and no background."
            )
        return codes

    def require_positive(self, task: str) -> None:
        """Raise NonPositiveError if a table rules a class out. ``task`` names what needs that, for the message."""
        require_positive(self.tables, self.domain, self.domain.classes, task)

    def odds(self, task: str) -> list[Table]:
        """The tables as log-odds against the first class. They must be finite."""
        self.require_positive(task)
        return [table.holding(table.values - table.values[..., :1]) for table in self.tables]

    def centered(self, task: str) -> list[Table]:
        """The tables as f_c − mean_k f_k, which is c · f / 2 for two classes. They must be finite."""
        self.require_positive(task)
        return [table.holding(table.values - table.values.mean(axis=-1, keepdims=True)) for table in self.tables]

    def tolerance(self, tol: float | None) -> float:
        """The user's ``tol``, or else the size up to which an interaction may be rounding alone."""
        if tol is not None:
            return require_number("tol", tol)
        return max(self.precision, ROUNDING * float(np.abs(self.flat).max(initial=0.0)))

    def pairs(self, tol: float | None = None) -> list[Scope]:
        """The pairs of predictors that interact."""
        return mobius.interacting_pairs(self.odds("The interaction graph"), len(self.predictors), self.tolerance(tol))
