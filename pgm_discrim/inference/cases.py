"""How more or less evidence moves the class: what the questions about a case need of a model.

Those questions look only at the tables that a row's missing values link to the class. The other tables cannot affect
the class.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

import numpy as np

from pgm_discrim.core.lookup import grid
from pgm_discrim.core.pruning import linked
from pgm_discrim.core.table import Table
from pgm_discrim.errors import TooLargeError
from pgm_discrim.inference.choice import sampled_rows
from pgm_discrim.inference.distribution import Distribution
from pgm_discrim.inference.potentials import row_tables
from pgm_discrim.inference.protocol import DRAW, DROP_ROUNDED, MARGINALS, SCORE, Query
from pgm_discrim.inference.summation import reaching_class, summed_to
from pgm_discrim.rows.evidence import Evidence
from pgm_discrim.support import limits
from pgm_discrim.support.arrays import Codes, Floats, Scope, logsumexp, softmax

SLOW_MARGINALS = 2e6  # Cells past which a row's marginals may be found one by one, so that barren nodes are dropped.
_SLOW_CHECK_NANOSECONDS = 3e8  # The time past which a row is not checked for having probability zero.
# The most memory that summing down to a few missing values may take, before sampling is the quicker way.
_TABLE_BYTES = 2**24


class CaseInference:
    """What the questions about a case need of one distribution.

    A hidden variable is missing in every row, and is left out of the answers.

    Attributes
    ----------
    linked
        The predictors that can affect the class in some row.
    has_zeros
        Whether some row rules a class out.
    """

    def __init__(self, model: Distribution) -> None:
        self._model = model
        self._whole_domain = model.whole.domain
        self.domain = model.domain
        self.linked = {i for i in model.class_methods.variables if i < self.domain.n_predictors}
        self.has_zeros = model.has_zeros_with_class

    def _linked_tables(self, row: Evidence) -> list[Table]:
        """The tables that hold the class, or that one row's missing values link to it."""
        codes = self._whole_domain.predictor_codes(self._model.widened(row).codes)
        gaps = np.flatnonzero(codes < 0).tolist()
        tables, _ = reaching_class(self._model.class_methods.tables, gaps)
        return tables

    def linked_in(self, row: Evidence) -> set[int]:
        """One row's missing values that are linked to the class, and the observed cells that border on them.

        The observed cells that share a table with the class itself are among the latter.
        """
        return {i for table in self._linked_tables(row) for i in table.scope} & self.linked

    def rules_out(self, row: Evidence) -> bool:
        """Whether tables without the class give one row probability zero. A check that would be slow gives False."""
        model = self._model
        if not model.has_zeros_without_class:
            return False
        query = Query(SCORE, dropping=DROP_ROUNDED)
        if model.methods.nanoseconds(query, model.widened(row)) > _SLOW_CHECK_NANOSECONDS:
            return False
        return bool(model.answer(query, row).scores[0, 0] == -np.inf)

    def log_probabilities(self, evidence: Evidence, nanoseconds: float) -> Floats | None:
        """ln p(row), up to a constant and to six digits; or None if all the rows would take over ``nanoseconds``."""
        model = self._model
        query = Query(SCORE, dropping=DROP_ROUNDED, one_off=True)
        time_per_row = model.methods.nanoseconds(query, model.widened(sampled_rows(evidence)))
        if len(evidence) * time_per_row > nanoseconds:
            return None
        return np.asarray(model.answer(query, evidence).scores[0])

    def subset_scores(self, evidence: Evidence, one_off: bool = False) -> Floats:
        """The class scores of rows with few findings. A CPD whose columns sum to 1 within 1e-6 may count as exact."""
        return self._model.answer(self._class_query(one_off), evidence).scores

    def nanoseconds(self, evidence: Evidence) -> float:
        """A repeatable guess at the time that ``subset_scores`` takes on each of these rows."""
        return self._model.class_methods.nanoseconds(self._class_query(), self._model.widened(evidence))

    def _class_query(self, one_off: bool = False) -> Query:
        target = self._whole_domain.target
        return Query(SCORE, seed=target, keep=target, dropping=DROP_ROUNDED, one_off=one_off)

    def gap_marginals(self, evidence: Evidence) -> Floats:
        """For rows with a class, p(state | row) for all states of all variables in order, shaped (states, rows).

        It is right for each missing value that is linked to the class. For any other variable it does not depend on the
        class.
        """
        model = self._model
        query = Query(MARGINALS, seed=self._whole_domain.target)
        first_states = np.cumsum([0, *self._whole_domain.sizes])
        if model.is_mixture or model.class_methods.small:
            costs = np.zeros(len(evidence))
        else:
            costs = model.methods.by_row.cost(query, model.widened(evidence))

        marginals = np.zeros((first_states[-1], len(evidence)))
        in_one_pass = np.ones(len(evidence), dtype=bool)
        for r in np.flatnonzero(costs > SLOW_MARGINALS):
            row = evidence.row(r)
            gaps = [i for i in self.linked_in(row) if row.codes[i, 0] < 0]
            gap_queries = [Query(SCORE, seed=i, keep=i, dropping=DROP_ROUNDED) for i in gaps]
            gap_costs = [model.methods.by_row.cost(gap_query, model.widened(row))[0] for gap_query in gap_queries]
            if sum(gap_costs) > costs[r]:
                continue
            in_one_pass[r] = False
            for i, gap_query in zip(gaps, gap_queries, strict=True):
                scores = model.answer(gap_query, row).scores[:, 0]
                marginals[first_states[i] : first_states[i + 1], r] = softmax(scores)

        one_pass_marginals = model.answer(query, evidence.where(in_one_pass)).marginals
        if in_one_pass.all():
            marginals = one_pass_marginals
        else:
            marginals[:, in_one_pass] = one_pass_marginals

        if model.hidden is None:
            return marginals
        hidden_states = np.s_[first_states[self.domain.n_predictors] : first_states[-2]]
        return np.delete(marginals, hidden_states, axis=0)

    def gap_table(self, row: Evidence, scope: Scope) -> Floats | None:
        """ln p(the missing values in ``scope`` | row) as a flat table, up to a constant, or None if that is costly."""
        codes = self.domain.predictor_codes(row.codes)[:, 0]
        observed = {i: code for i, code in enumerate(codes.tolist()) if code >= 0}
        tables = [*self._linked_tables(row), *row_tables(row)]
        try:
            with limits.set_limits(memory=min(_TABLE_BYTES, limits.current.memory)):
                return summed_to(tables, scope, observed, self._whole_domain, "").ravel()
        except TooLargeError:
            return None

    def draw_linked(self, row: Evidence, n: int, rng: np.random.Generator) -> Codes:
        """``n`` copies of a row without a class, with the missing values that are linked to the class drawn jointly."""
        query = Query(DRAW, seed=self._whole_domain.target, dropping=DROP_ROUNDED)
        return self._model.answer(query, row.repeated(n), rng).filled


class AverageInference(CaseInference):
    """The ``CaseInference`` of an average of distributions, in each of which every predictor is linked to the class."""

    def __init__(self, models: Sequence[Distribution]) -> None:
        super().__init__(models[0])
        self._models = models
        self._members = [CaseInference(model) for model in models]
        self.linked = set(range(self.domain.n_predictors))
        self.has_zeros = all(member.has_zeros for member in self._members)

    def linked_in(self, row: Evidence) -> set[int]:
        return set(self.linked)

    def rules_out(self, row: Evidence) -> bool:
        return all(member.rules_out(row) for member in self._members)

    def subset_scores(self, evidence: Evidence, one_off: bool = False) -> Floats:
        return np.asarray(reduce(np.logaddexp, (model.log_joint(evidence) for model in self._models)))

    def nanoseconds(self, evidence: Evidence) -> float:
        return sum(member.nanoseconds(evidence) for member in self._members)

    def _shares(self, evidence: Evidence) -> Floats:
        """Each member's probability given each row, shaped (members, rows)."""
        return softmax(np.array([model.log_probability(evidence) for model in self._models]))

    def gap_marginals(self, evidence: Evidence) -> Floats:
        pairs = zip(self._members, self._shares(evidence), strict=True)
        return np.asarray(sum(share * member.gap_marginals(evidence) for member, share in pairs))

    def gap_table(self, row: Evidence, scope: Scope) -> Floats | None:
        filled = row.repeated(self.domain.cells(scope))
        filled.codes[list(scope)] = grid(self.domain.shape(scope))
        return logsumexp(self.subset_scores(filled), axis=0)

    def draw_linked(self, row: Evidence, n: int, rng: np.random.Generator) -> Codes:
        counts = rng.multinomial(n, self._shares(row)[:, 0])
        draws = [member.draw_linked(row, count, rng) for member, count in zip(self._members, counts, strict=True)]
        return np.hstack(draws)


def linked_to(model: Distribution, variables: Sequence[int], row: Codes) -> set[int]:
    """The row's missing values that tables join to one of the variables, through missing values alone."""
    codes = model.widened(Evidence(row[:, None])).codes[:, 0]
    unobserved = set(np.flatnonzero(codes < 0).tolist())
    starts = {model.whole_position(i) for i in variables} & unobserved
    first_tables = {t for i in starts for t in model.holders.get(i, ())}
    reached = starts | linked(model.joint_scopes, model.holders, first_tables, unobserved).variables

    predictors = {i for i in reached if i < model.domain.n_predictors}
    if model.whole.domain.target in reached:
        return predictors | {model.domain.target}
    return predictors


def case_inference_of(models: Sequence[Distribution]) -> CaseInference:
    """The ``CaseInference`` of one distribution, or of the average of several."""
    return AverageInference(models) if len(models) > 1 else CaseInference(models[0])
