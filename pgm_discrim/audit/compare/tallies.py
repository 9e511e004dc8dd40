"""Counts of the rows on which two classifiers disagree: by row, by state, by pair of decisions, and by ties.

Throughout, ``decisions`` is shaped (2, rows). It holds each classifier's class, or -1 where it rules them all out.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from pgm_discrim.core.decisions import labels
from pgm_discrim.core.lookup import distinct, select
from pgm_discrim.fitting.population import Population
from pgm_discrim.fitting.row_numbers import frame_with_numbers
from pgm_discrim.rows.domain import Domain, StateSpace
from pgm_discrim.support.arrays import Codes, Floats, Ints

_LEAST_EXCESS = 0.02
"""In nats. A state that adds less is about as common among the disagreements as elsewhere."""
_TIE = 1e-9
"""Log-odds this near are equal but for rounding."""
_TINY = 1e-300
"""A floor under a share, so that its logarithm is finite."""
_RANKING_DECIMALS = 12
"""Figures are ranked to this many decimals, so that rounding errors do not order those that are equal."""


def disagreement_table(
    domain: Domain, variables: list[int], rows: Population, decisions: Ints, index: Any
) -> pd.DataFrame:
    """The different rows on which the decisions differ, the commonest first, for ``Comparison.disagreements``.

    Rows count as one if they differ only outside both functions, unless a missing value lets that matter. A raw
    number takes the place of its bin.
    """
    differs = decisions[0] != decisions[1]
    codes = select(rows.codes, differs)
    has_gaps = codes[variables].min(initial=0) < 0
    shown = list(range(domain.n_predictors)) if has_gaps else variables

    numbers = {shown.index(i): column[differs] for i, column in rows.numbers.items() if i in shown}
    _, copies = distinct(codes[shown])
    for column in numbers.values():
        _, ranks = np.unique(column, return_inverse=True)
        _, copies = np.unique(copies * len(column) + ranks, return_inverse=True)
    shares = np.bincount(copies, rows.shares[differs])
    commonest_first = np.argsort(-shares, kind="stable")
    _, first_copies = np.unique(copies, return_index=True)
    first_copies = first_copies[commonest_first]

    space = StateSpace(domain.names(shown), tuple(domain.states[i] for i in shown))
    first_numbers = {i: column[first_copies] for i, column in numbers.items()}
    table = frame_with_numbers(space, codes[shown][:, first_copies], first_numbers)
    added_columns = {
        "decision_a": labels(decisions[0][differs][first_copies], domain.classes),
        "decision_b": labels(decisions[1][differs][first_copies], domain.classes),
        "share": shares[commonest_first],
    }
    for name, values in added_columns.items():
        while domain.has(name):
            name += "_"
        table[name] = values
    return table if index is None else table.set_axis(index[differs][first_copies])


def overrepresented_states(
    domain: Domain, variables: list[int], rows: Population, decisions: Ints
) -> list[dict[str, Any]]:
    """Each variable's state that adds most to the divergence of the disagreements from all rows; the largest first."""
    differs = decisions[0] != decisions[1]
    total = float(rows.shares[differs].sum())
    if not total:
        return []

    disagreeing_shares = np.where(differs, rows.shares, 0.0)
    ranked = []
    for i in variables:
        overall = shares_by_code(rows.codes[i], rows.shares, domain.sizes[i])[1:]
        disagreeing = shares_by_code(rows.codes[i], disagreeing_shares, domain.sizes[i])[1:]
        among_disagreements = disagreeing / total
        lift = np.maximum(among_disagreements, _TINY) / np.maximum(overall, _TINY)
        excess = among_disagreements * np.log(lift)
        state = int(excess.argmax())
        if excess[state] > _LEAST_EXCESS:
            entry = {
                "variable": domain.variables[i],
                "state": domain.states[i][state],
                "rate": float(disagreeing[state] / overall[state]),
                "share": float(among_disagreements[state]),
            }
            ranked.append((round(excess[state], _RANKING_DECIMALS), entry))
    ranked.sort(key=lambda item: -item[0])
    return [entry for _, entry in ranked]


def shares_by_code(codes: Codes, shares: Floats, n_states: int) -> Floats:
    """The rows' shares, added up by their codes for one variable. Missing values come first, and then each state."""
    return np.asarray(np.bincount(codes + 1, shares, n_states + 1), dtype=np.float64)


def changes_of(domain: Domain, rows: Population, decisions: Ints) -> list[dict[str, Any]]:
    """Each pair of differing decisions with its share of the rows, the commonest first, for ``Comparison.changes``."""
    differs = decisions[0] != decisions[1]
    pairs, copies = np.unique(decisions[:, differs], axis=1, return_inverse=True)
    shares = np.bincount(copies.ravel(), rows.shares[differs], pairs.shape[1])
    classes = [*domain.classes, None]  # The decision -1 reads the None.
    return [
        {"first": classes[pairs[0, k]], "second": classes[pairs[1, k]], "share": float(shares[k])}
        for k in np.argsort(-shares, kind="stable")
    ]


def share_of_ties(first_scores: Floats, second_scores: Floats, rows: Population, decisions: Ints) -> float:
    """Among the disagreements, the share in which either classifier's scores of the two decisions are equal."""
    differs = decisions[0] != decisions[1]
    contested = np.flatnonzero(differs & (decisions[1] >= 0))
    if not len(contested):
        return 0.0

    first_class, second_class = decisions[:, contested]
    is_tied = np.zeros(len(contested), dtype=bool)
    for scores in (first_scores, second_scores):
        is_tied |= np.isclose(scores[first_class, contested], scores[second_class, contested], rtol=0, atol=_TIE)
    return float(rows.shares[contested] @ is_tied / rows.shares[differs].sum())
