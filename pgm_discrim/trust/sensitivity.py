"""How one row's posterior depends on each entry of a network's CPDs."""

from __future__ import annotations

from collections.abc import Hashable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pgm_discrim.core.decisions import DecisionRule
from pgm_discrim.errors import InputError, NonPositiveError
from pgm_discrim.model.arguments import subject_of
from pgm_discrim.model.case_query import CaseQuery
from pgm_discrim.model.subject import Refittable
from pgm_discrim.rows.encoding import OnUnknown
from pgm_discrim.rows.evidence import Evidence
from pgm_discrim.support.arrays import Floats, Ints, softmax
from pgm_discrim.support.frames import frame_of_blocks
from pgm_discrim.support.limits import require_memory
from pgm_discrim.support.signals import interruptible
from pgm_discrim.support.wording import smoothing_advice
from pgm_discrim.trust.entries import NetworkEntries

_NEGLIGIBLE = 1e-120  # A weight this far under the row's comes from the stand-in for zeros.
_ROUNDING = 1e-14  # A posterior that moves by no more does not move.


class Entries(NamedTuple):
    """The entries that matter, the largest derivative first: their places in the vector, and their figures."""

    cells: Ints
    derivative: Floats
    low: Floats
    high: Floats
    flips_at: Floats


@interruptible
def sensitivity(
    network: Any,
    row: Any,
    target: Hashable | None = None,
    *,
    positive: Hashable | None = None,
    threshold: float | None = None,
    on_unknown: OnUnknown = "error",
) -> pd.DataFrame:
    """How far one row's posterior hangs on each entry of the network's CPDs, zeros included.

    Each entry is varied alone, and the rest of its column moves in proportion. If the rest are all zero, they share
    equally. The posterior is then a ratio of two linear functions of the entry, so every figure is exact.

    Parameters
    ----------
    network, target
        A Bayesian network of pgmpy or pyAgrum, and its class variable. Or a fitted estimator, whose entries are those
        of its ``model_.to_bayesian_network()``.
    row
        A dict, a Series or a DataFrame of one row, with any missing values.
    positive
        The class whose probability is followed. By default the row's decision, or with a threshold that one's class.
    threshold
        The decision rule, as in ``MarkovClassifier.predict``.
    on_unknown
        As in ``MarkovClassifier.predict_proba``.

    Returns
    -------
    pandas.DataFrame
        A line for each entry that can matter, the largest derivative in size first. It has the entry's ``node``,
        ``state``, parents' states ``given``, and ``value``; the ``derivative`` of the probability; its ``low`` and
        ``high`` as the entry runs from 0 to 1; and ``flips_at``, the nearest value at which the decision changes, or
        NaN. ``.attrs`` has the ``target``, ``positive``, ``probability``, ``decision`` and any ``threshold``.

    References
    ----------
    Coupé and van der Gaag, *Properties of Sensitivity Analysis of Bayesian Belief Networks* (2002).

    Examples
    --------
    >>> table = pgd.sensitivity(pgd.example_network("asia"), {"smoke": "yes", "xray": "yes"}, "lung")
    >>> table.query("node == 'lung' and state == 'yes'").round(3).to_dict("records")
    [{'node': 'lung', 'state': 'yes', 'given': {'smoke': 'yes'}, 'value': 0.1, 'derivative': 2.541, 'low': 0.0,
      'high': 1.0, 'flips_at': 0.057}]
    """
    subject = subject_of(network, target)
    if not isinstance(network, Refittable):
        subject.require_network("sensitivity")
    query = CaseQuery("sensitivity", subject, row, on_unknown, threshold, None if threshold is None else positive)
    evidence, domain, cpds = query.one_row(), query.domain, subject.remembered(NetworkEntries)
    scores = query.scorer.class_scores(evidence)
    if (decision := int(query.rule(scores)[0])) < 0:
        raise InputError(f"The network gives this row probability zero, so it has no posterior. {smoothing_advice()}")
    followed = decision if threshold is None else query.rule.positive
    followed = followed if positive is None else domain.code(domain.target, positive)
    posterior = softmax(scores)[:, 0]
    found = entries_of(cpds, query, evidence, posterior, decision, followed)
    table = described(cpds, found)
    table.attrs = query.rule.attrs | {
        "target": domain.target_name,
        "positive": domain.classes[followed],
        "probability": float(posterior[followed]),
        "decision": domain.classes[decision],
    }
    return table


@cache
def _columns() -> pd.Index:
    return pd.Index(["node", "state", "given", "value", "derivative", "low", "high", "flips_at"])


def described(cpds: NetworkEntries, found: Entries) -> pd.DataFrame:
    """The lines of ``sensitivity``'s result."""
    (nodes, states, given), cells = cpds.names, found.cells
    parents = np.fromiter([given[column].copy() for column in cpds.cpds.column[cells].tolist()], dtype=object)
    return frame_of_blocks(
        [np.array([nodes[cells], states[cells], parents]), np.array([cpds.values[cells], *found[1:]])],
        pd.RangeIndex(len(cells)),
        _columns().view(),
    )


def entries_of(
    cpds: NetworkEntries,
    query: CaseQuery,
    evidence: Evidence,
    posterior: Floats,
    decision: int,
    followed: int,
) -> Entries:
    """For one possible row of the query, whose ``posterior`` and ``decision`` are known."""
    cells, ends = _ends(cpds, query, evidence, posterior)
    own, rest = ends[:, followed], np.delete(ends, followed, axis=1).sum(axis=1)
    derivative = np.delete(posterior, followed).sum() * (own[1] - own[0]) - posterior[followed] * (rest[1] - rest[0])
    with np.errstate(invalid="ignore"):
        limits = own / (own + rest)  # Where the row becomes impossible it is NaN, and the posterior is constant.
    low, high = np.fmin(*limits), np.fmax(*limits)
    flips = _nearest_flips(ends, cpds.values[cells], query.rule, decision)
    kept = np.flatnonzero((high - low > _ROUNDING) | ~np.isnan(flips))
    kept = kept[np.argsort(-np.abs(derivative[kept]), kind="stable")]
    return Entries(cells[kept], derivative[kept], low[kept], high[kept], flips[kept])


def _ends(cpds: NetworkEntries, query: CaseQuery, evidence: Evidence, posterior: Floats) -> tuple[Ints, Floats]:
    """The cells in use; and p(class, row) with each at 0 and at 1, over p(row) now, shaped (2, classes, cells)."""
    evidence = cpds.rows(query.domain, evidence)
    layout, domain = cpds.cpds, cpds.domain
    require_memory(64 * domain.n_classes * len(cpds.values), "The derivatives of every class", "Use a smaller network")
    logs, counts = np.empty(domain.n_classes), np.empty((domain.n_classes, len(cpds.values)))
    for k in range(domain.n_classes):
        labelled = evidence.take([0])
        labelled.codes[domain.target] = k
        logs[k], counts[k] = cpds.counts(labelled)
    if np.abs((shares := softmax(logs + query.class_evidence[:, 0])) - posterior).max() > 1e-5:
        raise NonPositiveError(
            "But for a zero, the findings would favour another class by a factor over 1e140, so the derivatives "
            "are too "
            f"large to work out. {smoothing_advice()}"
        )
    counts *= shares[:, None]
    in_column = np.add.reduceat(counts, layout.starts, axis=1)
    firsts = layout.column[layout.layout.offsets[:-1]]
    tables = np.repeat(np.arange(len(firsts)), np.diff([*firsts, len(layout.starts)]))
    used = (
        cpds.requisite(evidence)[tables]
        & (in_column.sum(axis=0) > 0)
        & (np.diff([*layout.starts, len(cpds.values)]) > 1)
    )
    cells = np.flatnonzero(used[layout.column])
    columns, values = layout.column[cells], cpds.positive_values
    elsewhere = _sums_of_others(in_column, firsts)[:, columns]
    at_zero = _sums_of_others(counts, layout.starts)[:, cells] / _sums_of_others(values, layout.starts)[cells]
    at_one = counts[:, cells] / values[cells]
    ends = elsewhere + np.array([at_zero, at_one])
    return cells, np.where(ends > _NEGLIGIBLE, ends, 0.0)


def _sums_of_others(amounts: Floats, starts: Ints) -> Floats:
    """For each amount along the last axis, the sum of the others in its group. The groups begin at ``starts``.

    Taking an amount off its group's total would lose the others' digits if it is most of that total.
    """
    lengths = np.diff(starts, append=amounts.shape[-1])
    totals = np.add.reduceat(amounts, starts, axis=-1).repeat(lengths, axis=-1)
    dominates = amounts > 0.75 * totals  # Well over half, so that rounding never lets two pass.
    without_dominant = np.add.reduceat(amounts * ~dominates, starts, axis=-1).repeat(lengths, axis=-1)
    return np.where(dominates, without_dominant, totals - amounts)


def _nearest_flips(ends: Floats, values: Floats, rule: DecisionRule, decision: int) -> Floats:
    """Each margin of the decision is linear in an entry. This is its nearest root between 0 and 1, or NaN."""
    classes = np.eye(ends.shape[1])
    rivals = [k for k in range(len(classes)) if k != decision and (rule.threshold is None or k != rule.positive)]
    weights = classes[decision] - classes[rivals]
    if rule.threshold is not None:
        above = classes[rule.positive] - rule.threshold
        weights = above[None] if decision == rule.positive else np.vstack([weights, -above])
    margins = weights @ ends
    crosses = (margins < -_ROUNDING * ends.sum(axis=1, keepdims=True)).any(axis=0) & (margins >= 0).any(axis=0)
    roots = np.divide(margins[0], margins[0] - margins[1], out=np.full(crosses.shape, np.inf), where=crosses)
    nearest = roots[np.abs(roots - values).argmin(axis=0), np.arange(len(values))]
    return np.where(np.isfinite(nearest), nearest + 0.0, np.nan)
