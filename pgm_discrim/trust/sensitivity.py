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
from pgm_discrim.support.arrays import Floats, Ints, Mask, largest_first, softmax
from pgm_discrim.support.frames import frame_of_blocks
from pgm_discrim.support.limits import require_memory
from pgm_discrim.support.signals import interruptible
from pgm_discrim.support.wording import smoothing_advice
from pgm_discrim.trust.entries import NetworkEntries

_NEGLIGIBLE = 1e-120  # A weight this far under the row's comes from the stand-in for zeros.
_ROUNDING = 1e-14  # A posterior that moves by no more does not move.
_MOST_DISTORTION = 1e-5  # How far the stand-in for zeros may move a posterior before the derivatives are refused.
# An amount dominates its group if it has more than this share of the total. That is well over half, so that rounding
# never lets two amounts pass it.
_DOMINANT_SHARE = 0.75
_BYTES_PER_CELL = 64  # The memory that is asked for, for each entry and class.


class EntryEffects(NamedTuple):
    """How a posterior depends on each entry that matters, the largest derivative in size first.

    ``cells`` are the entries' places in ``NetworkEntries.values``. The other fields are columns of ``sensitivity``.
    """

    cells: Ints
    derivative: Floats
    low: Floats
    high: Floats
    flips_at: Floats

    def take(self, places: Ints) -> EntryEffects:
        return EntryEffects._make(column[places] for column in self)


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
    equally. The posterior is then a ratio of two linear functions of the entry, so every figure is exact. For a
    number with distributions, the entries are its bins' masses, and its shape within each bin stays.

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
    >>> table = pgd.sensitivity(pgd.example_network("asia"), {"smoke": "yes", "xray": "yes"}, target="lung")
    >>> table.query("node == 'lung' and state == 'yes'").round(3).to_dict("records")
    [{'node': 'lung', 'state': 'yes', 'given': {'smoke': 'yes'}, 'value': 0.1, 'derivative': 2.541, 'low': 0.0,
      'high': 1.0, 'flips_at': 0.057}]
    """
    subject = subject_of(network, target)
    if not isinstance(network, Refittable):
        subject.require_network("sensitivity")
    threshold_class = None if threshold is None else positive
    query = CaseQuery("sensitivity", subject, row, on_unknown, threshold, threshold_class)
    domain = query.domain
    evidence = query.one_row()
    entries = subject.remembered(NetworkEntries)

    scores = query.scorer.class_scores(evidence)
    decision = int(query.rule(scores)[0])
    if decision < 0:
        raise InputError(f"The network gives this row probability zero, so it has no posterior. {smoothing_advice()}")
    if positive is not None:
        followed = domain.code(domain.target, positive)
    elif threshold is not None:
        followed = query.rule.positive
    else:
        followed = decision

    posterior = softmax(scores)[:, 0]
    effects = entry_effects(entries, query, evidence, posterior, decision, followed)
    table = effects_table(entries, effects)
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


def effects_table(entries: NetworkEntries, effects: EntryEffects) -> pd.DataFrame:
    """The table that ``sensitivity`` returns."""
    names = entries.names
    cells = effects.cells
    columns = entries.cpds.column[cells].tolist()
    parent_states = np.fromiter([names.parent_states[column].copy() for column in columns], dtype=object)
    labels = np.array([names.nodes[cells], names.states[cells], parent_states])
    figures = np.array([entries.values[cells], effects.derivative, effects.low, effects.high, effects.flips_at])
    return frame_of_blocks([labels, figures], pd.RangeIndex(len(cells)), _columns().view())


def entry_effects(
    entries: NetworkEntries, query: CaseQuery, evidence: Evidence, posterior: Floats, decision: int, followed: int
) -> EntryEffects:
    """How the probability of the ``followed`` class depends on each entry.

    ``evidence`` is one possible row of the query, and has this ``posterior`` and ``decision``.
    """
    cells, joint_at_ends = _joint_at_ends(entries, query, evidence, posterior)
    followed_at_ends = joint_at_ends[:, followed]
    rest_at_ends = np.delete(joint_at_ends, followed, axis=1).sum(axis=1)

    # The quotient rule. Both parts are linear in the entry, and add up to 1 at its present value.
    followed_slope = followed_at_ends[1] - followed_at_ends[0]
    rest_slope = rest_at_ends[1] - rest_at_ends[0]
    derivative = np.delete(posterior, followed).sum() * followed_slope - posterior[followed] * rest_slope

    with np.errstate(invalid="ignore"):  # An end at which the row is impossible is NaN. The posterior is then constant.
        at_zero, at_one = followed_at_ends / (followed_at_ends + rest_at_ends)
    low = np.fmin(at_zero, at_one)
    high = np.fmax(at_zero, at_one)
    flips_at = _nearest_flips(joint_at_ends, entries.values[cells], query.rule, decision)

    mattering = np.flatnonzero((high - low > _ROUNDING) | ~np.isnan(flips_at))
    ranked = mattering[largest_first(np.abs(derivative[mattering]))]
    # Sizes that differed only by rounding become equal where they would rise, so that the table stays sorted.
    sizes = np.minimum.accumulate(np.abs(derivative[ranked]))
    derivative[ranked] = np.copysign(sizes, derivative[ranked])
    return EntryEffects(cells, derivative, low, high, flips_at).take(ranked)


def _joint_at_ends(
    entries: NetworkEntries, query: CaseQuery, evidence: Evidence, posterior: Floats
) -> tuple[Ints, Floats]:
    """The cells that the row uses; and p(class, row) with each at 0 and at 1, shaped (2, classes, cells).

    Those probabilities are divided by p(row) as it is now. Each has two parts: the fillings of the row that use another
    column of the cell's CPD, which stay as they are, and the fillings that use the cell's own column, which are
    rescaled.
    """
    cpds = entries.cpds
    row = entries.rows(query.domain, evidence)
    counts = _cell_counts(entries, query, row, posterior)
    column_counts = np.add.reduceat(counts, cpds.starts, axis=1)
    first_columns = cpds.column[cpds.layout.offsets[:-1]]  # Of each CPD.
    is_used = _used_columns(entries, row, column_counts, first_columns)
    cells = np.flatnonzero(is_used[cpds.column])

    values = entries.positive_values
    in_other_columns = _sums_of_others(column_counts, first_columns)[:, cpds.column[cells]]
    at_zero = _sums_of_others(counts, cpds.starts)[:, cells] / _sums_of_others(values, cpds.starts)[cells]
    at_one = counts[:, cells] / values[cells]
    joint_at_ends = in_other_columns + np.array([at_zero, at_one])
    return cells, np.where(joint_at_ends > _NEGLIGIBLE, joint_at_ends, 0.0)


def _cell_counts(entries: NetworkEntries, query: CaseQuery, row: Evidence, posterior: Floats) -> Floats:
    """p(class, the cell's states | row) for each cell of each CPD, shaped (classes, cells)."""
    n_classes = entries.domain.n_classes
    n_cells = len(entries.values)
    require_memory(_BYTES_PER_CELL * n_classes * n_cells, "The derivatives of every class", "Use a smaller network")
    scores = np.empty(n_classes)
    counts = np.empty((n_classes, n_cells))
    for k in range(n_classes):
        labelled = row.take([0])
        labelled.codes[entries.domain.target] = k
        scores[k], counts[k] = entries.counts(labelled)

    posterior_without_zeros = softmax(scores + query.class_evidence[:, 0])
    if np.abs(posterior_without_zeros - posterior).max() > _MOST_DISTORTION:
        raise NonPositiveError(
            "But for a zero, the findings would favour another class by a factor over 1e140, so the derivatives "
            f"are too large to work out. {smoothing_advice()}"
        )
    counts *= posterior_without_zeros[:, None]
    return counts


def _used_columns(entries: NetworkEntries, row: Evidence, column_counts: Floats, first_columns: Ints) -> Mask:
    """Which columns can matter: those of requisite CPDs that the row can reach, and that have several entries."""
    column_starts = entries.cpds.starts
    columns_per_cpd = np.diff([*first_columns, len(column_starts)])
    is_requisite = np.repeat(entries.requisite(row), columns_per_cpd)
    is_reached = column_counts.sum(axis=0) > 0
    can_vary = np.diff([*column_starts, len(entries.values)]) > 1
    return np.asarray(is_requisite & is_reached & can_vary)


def _sums_of_others(amounts: Floats, starts: Ints) -> Floats:
    """For each amount along the last axis, the sum of the others in its group. The groups begin at ``starts``.

    Taking an amount off its group's total would lose the others' digits if it is most of that total.
    """
    lengths = np.diff(starts, append=amounts.shape[-1])
    totals = np.add.reduceat(amounts, starts, axis=-1).repeat(lengths, axis=-1)
    dominates = amounts > _DOMINANT_SHARE * totals
    without_dominant = np.add.reduceat(amounts * ~dominates, starts, axis=-1).repeat(lengths, axis=-1)
    return np.where(dominates, without_dominant, totals - amounts)


def _nearest_flips(joint_at_ends: Floats, values: Floats, rule: DecisionRule, decision: int) -> Floats:
    """For each entry, the value between 0 and 1, nearest to its present one, at which the decision changes; or NaN.

    Each margin of the decision is linear in an entry, so its root follows from its values at the two ends.
    """
    margins = _margin_weights(joint_at_ends.shape[1], rule, decision) @ joint_at_ends  # Shaped (2, margins, cells).
    is_lost = margins < -_ROUNDING * joint_at_ends.sum(axis=1, keepdims=True)
    crosses = is_lost.any(axis=0) & (margins >= 0).any(axis=0)
    at_zero, at_one = margins
    roots = np.divide(at_zero, at_zero - at_one, out=np.full(crosses.shape, np.inf), where=crosses)
    nearest = roots[np.abs(roots - values).argmin(axis=0), np.arange(len(values))]
    return np.where(np.isfinite(nearest), nearest + 0.0, np.nan)  # Adding 0.0 turns -0.0 into 0.0.


def _margin_weights(n_classes: int, rule: DecisionRule, decision: int) -> Floats:
    """The decision stands while these weighted sums of p(class, row) are not negative. Shaped (margins, classes)."""
    indicators = np.eye(n_classes)
    rivals = [k for k in range(n_classes) if k != decision]
    if rule.threshold is None:
        return np.asarray(indicators[decision] - indicators[rivals])
    above_threshold = indicators[rule.positive] - rule.threshold
    if decision == rule.positive:
        return np.asarray(above_threshold[None])
    rivals.remove(rule.positive)
    return np.vstack([indicators[decision] - indicators[rivals], -above_threshold])
