"""The findings that settle a decision, whatever the rest are."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pgm_discrim.cases.discrete_case import DiscreteCase
from pgm_discrim.cases.number_line import number_lines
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
from pgm_discrim.support.progress import counting_rows
from pgm_discrim.support.public import public
from pgm_discrim.support.signals import interruptible
from pgm_discrim.support.wording import counted

UNPROVED = (
    "the search over the missing values reached its limit. A decision that is called unsettled may be settled, and a "
    "reason may have a finding to spare. Without a threshold, every answer is proved."
)
"""The end of the warning, or of a report's note, about rows on which branch and bound gave up."""

_ONLY_BOUNDED = (
    "the effects of the numbers could only be bounded, as happens with a threshold among more than two classes, or "
    "with a number that is all but infinite. A decision that is called unsettled may be settled, and a reason may have "
    "a finding to spare."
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

    A number in the reason counts as itself. Any other number with a curve may be anywhere in its training range, or
    anywhere at all if no range is known. One with a density that depends on the class is taken to be able to favour any
    class without limit, so such a reason is true, but may have that number to spare.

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
    finder = ReasonFinder(query)

    def reasons_in_block(evidence: Evidence) -> Codes:
        """The block's three results stacked in one array, since ``map`` joins one array from each block."""
        decisions = query.rule(query.scores(evidence))
        settled, cells = finder.reasons(evidence, decisions)
        return np.vstack([cells, settled, decisions]).astype(np.int16)

    stacked = query.map(reasons_in_block, "They have no decision and no reason", show_progress)
    cells = stacked[:-2] > 0
    settled = stacked[-2] > 0
    decisions = stacked[-1].astype(np.intp)
    if finder.n_unproved:
        warn(f"For {counted(finder.n_unproved, 'row')}, {finder.why_unproved}")
    return Reasons(query.decisions(decisions), query.series(settled, "settled"), query.frame(cells))


class ReasonFinder:
    """Finds sufficient reasons for encoded rows.

    Attributes
    ----------
    n_unproved, why_unproved
        The number of rows whose answers may be too cautious, and the end of a sentence that says why.
    """

    def __init__(self, query: CaseQuery) -> None:
        self._query = query
        self._lines = {i: line for i, line in number_lines(query.domain).items() if line.bears_on_class}
        self._tree = None if self._lines else query.margin_tree
        self.n_unproved = 0
        self.why_unproved = _ONLY_BOUNDED if self._lines else UNPROVED

    def reasons(self, evidence: Evidence, decisions: Ints) -> tuple[Mask, Mask]:
        """Whether each row's decision is settled, and its reason's cells, shaped (predictors, rows)."""
        if not self._lines:
            return self._reasons_on_states(self._query.function, self._tree, evidence, decisions)

        settled = np.zeros(len(evidence), dtype=bool)
        cells = np.zeros((self._query.domain.n_predictors, len(evidence)), dtype=bool)
        with counting_rows() as advance:
            for r in np.flatnonzero(decisions >= 0):
                settled[[r]], cells[:, [r]] = self._reason_on_numbers(evidence.row(r), decisions[[r]])
                advance(1)
        return settled, cells

    def _reason_on_numbers(self, row: Evidence, decision: Ints) -> tuple[Mask, Mask]:
        """``reasons`` for one row, in which a number that is missing or freed may take any of its extremes."""
        query = self._query
        extremes = {i: line.extremes for i, line in self._lines.items()}
        case = DiscreteCase(query.scorer, query.function, row, self._lines, extremes)
        if case.has_vast_number or not query.rule.is_pairwise:
            self.n_unproved += 1
        if not case.has_vast_number:
            return self._reasons_on_states(case.function, None, case.row, decision)

        layout = case.function.layout
        is_complete = layout.complete(row.codes)
        is_in_f = np.isin(np.arange(query.domain.n_predictors), layout.variables)
        return is_complete, is_in_f[:, None] & is_complete

    def _reasons_on_states(
        self, function: CodedFunction, tree: MarginTree | None, evidence: Evidence, decisions: Ints
    ) -> tuple[Mask, Mask]:
        """``reasons`` for a function that is all in its tables. ``tree`` is that function's, if it is at hand."""
        codes = evidence.codes
        uncertain = [i for i in function.layout.variables if i in evidence.potentials]
        if uncertain:
            function, codes = _with_supports(function, evidence, uncertain)
        if uncertain or tree is None:
            tree = MarginTree(function)
        settled, cells = self._reasons_for_codes(function, tree, codes, decisions)

        # An uncertain finding is in the reason if the predictor that was added for it is. The class comes last.
        n_predictors = self._query.domain.n_predictors
        cells[uncertain] |= cells[n_predictors:-1]
        return settled, cells[:n_predictors]

    def _reasons_for_codes(
        self, function: CodedFunction, tree: MarginTree, codes: Codes, decisions: Ints
    ) -> tuple[Mask, Mask]:
        """Which rows of certain findings are settled, and their reasons' cells, shaped like ``codes``."""
        rule = self._query.rule
        variables = np.array(function.layout.variables, dtype=np.intp)
        settled = np.zeros(len(decisions), dtype=bool)
        cells = np.zeros(codes.shape, dtype=bool)
        for decision in np.unique(decisions[decisions >= 0]).tolist():
            has_decision = decisions == decision
            rows = select(codes, has_decision)
            stands, needed_cells = tree.against(decision, rule).reasons(rows)
            # The odds against several classes together may peak between a curve's extremes, where no search looks.
            if not rule.is_pairwise and not self._lines:
                proof = ThresholdProof(tree, function, rule, decision)
                stands, needed_cells = proof.reasons(rows, stands, needed_cells)
                self.n_unproved += proof.n_unproved

            # A complete row that is not proved was decided by a margin no larger than rounding. It needs every cell.
            is_near_tie = ~stands & function.layout.complete(rows)
            needed_cells[np.ix_(variables, is_near_tie)] = True
            settled[has_decision] = stands | is_near_tie
            cells[:, has_decision] = needed_cells
        return settled, cells


def _with_supports(function: CodedFunction, evidence: Evidence, uncertain: list[int]) -> tuple[CodedFunction, Codes]:
    """f and the rows, with one more predictor for each uncertain one, which says what states its finding allows.

    Each state of an added predictor stands for one *support*, a set of allowed states. Its table rules the other states
    out for every class, so that they are no counter-examples.
    """
    domain = function.domain
    n_predictors = domain.n_predictors
    tables = list(function.tables)
    sizes = list(domain.predictors.sizes)
    added_codes = []
    for added, variable in enumerate(uncertain, n_predictors):
        potential = evidence.potentials[variable]
        choices = np.append(potential.choices, 0)  # One more row, so that some support allows every state.
        allowed = -np.inf < potential.by_state[choices].T
        supports, support_of_row = np.unique(allowed, axis=1, return_inverse=True)
        logs = np.where(supports, 0.0, -np.inf)
        tables.append(Table((variable, added), logs[..., None].repeat(domain.n_classes, axis=2)))
        sizes.append(supports.shape[1])
        added_codes.append(support_of_row.ravel()[:-1])

    wider_space = StateSpace.of({i: range(size) for i, size in enumerate(sizes)})
    wider_function = replace(function, domain=Domain.join(wider_space, None, domain.classes), tables=tuple(tables))
    wider_codes = np.vstack([evidence.codes[:n_predictors], *added_codes, evidence.codes[n_predictors:]])
    return wider_function, wider_codes.astype(np.int16)
