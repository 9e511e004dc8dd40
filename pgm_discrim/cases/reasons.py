"""The findings that settle a decision, whatever the rest are."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pgm_discrim.cases.threshold_search import ThresholdProof
from pgm_discrim.core.coded_function import CodedFunction
from pgm_discrim.core.lookup import select
from pgm_discrim.core.table import Table
from pgm_discrim.errors import warn
from pgm_discrim.inference import MarginTree
from pgm_discrim.model.arguments import subject_of
from pgm_discrim.model.case_query import CaseQuery
from pgm_discrim.rows.domain import Domain, StateSpace
from pgm_discrim.rows.encoding import OnUnknown
from pgm_discrim.rows.evidence import Evidence
from pgm_discrim.support.arrays import Codes, Ints, Mask
from pgm_discrim.support.public import public
from pgm_discrim.support.signals import interruptible
from pgm_discrim.support.wording import counted

UNPROVED = (
    "the search over the missing values reached its limit. A decision that is called unsettled may be settled, and a "
    "reason may have a finding to spare. Without a threshold, every answer is proved."
)


@public
@dataclass(frozen=True, eq=False)
class Reasons:
    """The answer of ``sufficient_reason``. Each part has the data's index.

    Attributes
    ----------
    decision
        Each row's class, or None where it rules every class out.
    settled
        Whether no way to fill the row's missing values changes the decision.
    cells
        A boolean column per predictor. The true cells settle the decision alone, and none of them can be spared. All
        are false where the row is not settled, or where no observation could change the decision.
    """

    decision: pd.Series[Any]
    settled: pd.Series[bool]
    cells: pd.DataFrame


@interruptible
def sufficient_reason(
    model: Any,
    data: Any,
    *,
    target: Hashable | None = None,
    threshold: float | None = None,
    positive: Hashable | None = None,
    on_unknown: OnUnknown = "error",
    show_progress: bool | None = None,
) -> Reasons:
    """For each row, observed cells that settle its decision whatever the other cells are, with none to spare.

    Every answer is proved, by maximising the other classes' margins over all fillings. A filling that the class's own
    tables rule out for every class is no counter-example, but one that only other tables rule out is. A row may have
    several such reasons: this one is short, but not always the shortest. A threshold among more than two classes
    needs branch and bound, which warns if it gives up. Of an uncertain finding, only the zeros count.

    Parameters
    ----------
    model, target
        A ``MarkovClassifier``, a fitted estimator, or a network and its class variable; or for complete rows, a
        function.
    data
        The rows, with any missing values: a DataFrame, or a dict for one row.
    threshold, positive
        The decision rule, as in ``MarkovClassifier.predict``.
    on_unknown, show_progress
        As in ``MarkovClassifier.predict_proba``.

    Returns
    -------
    Reasons
        The decisions, whether they are settled, and the cells.

    References
    ----------
    *Markov Property in Generative Classifiers*, Theorem 1, which makes the maximum one pass on a small tree. Shih,
    Choi and Darwiche, *A symbolic approach to explaining Bayesian network classifiers* (2018), define these reasons as
    prime implicants.

    Examples
    --------
    >>> row = {"smoke": "yes", "tub": "no", "either": "yes", "xray": "yes"}
    >>> reason = pgd.sufficient_reason(pgd.example_network("asia"), row, target="lung")
    >>> reason.decision.item(), reason.cells.columns[reason.cells.iloc[0]].tolist()
    ('yes', ['tub', 'either'])
    """
    query = CaseQuery("sufficient_reason", subject_of(model, target), data, on_unknown, threshold, positive)
    finder, n = ReasonFinder(query), query.domain.n_predictors

    def task(evidence: Evidence) -> Codes:
        """The cells, then whether the row is settled, then its decision."""
        picks = query.rule(query.scores(evidence))
        settled, cells = finder.reasons(evidence, picks)
        return np.vstack([cells, settled, picks]).astype(np.int16)

    found = query.map(task, "They have no decision and no reason", show_progress)
    if finder.n_unproved:
        warn(f"For {counted(finder.n_unproved, 'row')}, {UNPROVED}")
    decisions, settled = query.decisions(found[n + 1].astype(np.intp)), query.series(found[n] > 0, "settled")
    return Reasons(decisions, settled, query.frame(found[:n] > 0))


class ReasonFinder:
    """Finds sufficient reasons for encoded rows. ``n_unproved`` counts the rows for which a search gave up."""

    def __init__(self, query: CaseQuery) -> None:
        self._query, self._tree, self.n_unproved = query, query.margin_tree, 0

    def reasons(self, evidence: Evidence, picks: Ints) -> tuple[Mask, Mask]:
        """Whether each row's decision in ``picks`` is settled, and its reason's cells, shaped (predictors, rows)."""
        function = self._query.function
        codes = evidence.codes
        n = self._query.domain.n_predictors
        uncertain = [i for i in function.layout.variables if i in evidence.potentials]
        if uncertain:
            function, codes = _with_supports(function, evidence, uncertain)
        settled, cells = self._reasons(function, MarginTree(function) if uncertain else self._tree, codes, picks)
        cells[uncertain] |= cells[n:-1]
        return settled, cells[:n]

    def _reasons(self, function: CodedFunction, tree: MarginTree, codes: Codes, picks: Ints) -> tuple[Mask, Mask]:
        rule, layout = self._query.rule, function.layout
        settled, cells = np.zeros(len(picks), dtype=bool), np.zeros(codes.shape, dtype=bool)
        for decision in np.unique(picks[picks >= 0]).tolist():
            rows = picks == decision
            own = select(codes, rows)
            stands, needed = tree.against(decision, rule).reasons(own)
            if not rule.is_pairwise:
                search = ThresholdProof(tree, function, rule, decision)
                stands, needed = search.reasons(own, stands, needed)
                self.n_unproved += search.n_unproved
            close = ~stands & layout.complete(own)  # Decided by a margin no larger than rounding.
            needed[np.ix_(np.array(layout.variables, dtype=np.intp), close)] = True
            settled[rows], cells[:, rows] = stands | close, needed
        return settled, cells


def _with_supports(function: CodedFunction, evidence: Evidence, uncertain: list[int]) -> tuple[CodedFunction, Codes]:
    """f and the rows, with one more predictor for each uncertain one, which says what states its finding allows.

    Its table rules the other states out for every class, so that they are no counter-examples.
    """
    domain, n = function.domain, function.domain.n_predictors
    tables, sizes, added = list(function.tables), list(domain.predictors.sizes), []
    for place, i in enumerate(uncertain, n):
        potential = evidence.potentials[i]
        allowed = -np.inf < potential.by_state[np.append(potential.choices, 0)].T  # The last row allows every state.
        supports, picks = np.unique(allowed, axis=1, return_inverse=True)
        tables.append(Table((i, place), np.where(supports, 0.0, -np.inf)[..., None].repeat(domain.n_classes, axis=2)))
        sizes.append(supports.shape[1])
        added.append(picks.ravel()[:-1])
    wide = Domain.join(StateSpace.of(dict(enumerate(map(range, sizes)))), None, domain.classes)
    return replace(function, domain=wide, tables=tuple(tables)), np.vstack(
        [evidence.codes[:n], *added, evidence.codes[n:]]
    ).astype(np.int16)
