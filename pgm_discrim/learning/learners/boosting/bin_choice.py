"""Each number's bins: enough for the pilot model's trees, and for a linear f where that does well."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pgm_discrim.core.lookup import Layout
from pgm_discrim.learning.learners.boosting.pilot import PilotModel
from pgm_discrim.learning.learners.boosting.smooth_terms import smooth_terms
from pgm_discrim.learning.learners.folds import FoldedRows
from pgm_discrim.support.arrays import Floats, Ints, softmax

# These were chosen by held-out log-loss on public tables. Fewer bins lose on smooth classes, and more leave no room
# for interactions.
_BINS_PER_CUBE_ROOT = 1.6  # A column of average use gets this many bins per cube root of the number of rows.
_USE_EXPONENT = 0.6  # How that grows with the column's use.
_FEWEST_BINS, _MOST_BINS = 3, 32  # For trees.
_MOST_LINEAR_BINS = 48
_COARSE = 2.5  # The coarser choice has so many times fewer bins for trees, and follows the gains so much more.
_TRUSTED_ROWS = 1000  # With fewer rows the gains are mostly luck, and bins that follow them overfit.
_ROUNDING = 0.05  # The share of a linear f's log-loss that rounding the numbers to bins may add.


def bin_widths(
    folds: FoldedRows, pilot: PilotModel, n_seen: dict[int, float], rng: np.random.Generator
) -> list[dict[int, Floats]]:
    """For each numeric column, how many bins the step from each fine bin to the next deserves; and a coarser choice.

    ``n_seen`` has the weight of the rows in which each was no missing value.
    """
    linear = _for_linear_f(folds, list(n_seen), pilot.loss, rng) if n_seen and folds.held.any() else {}

    def widths(i: int, coarseness: float) -> Floats:
        own = _for_trees(folds, pilot, i, n_seen[i], coarseness)
        own = np.maximum(own, _at_most(linear[i], _MOST_LINEAR_BINS)) if linear else own
        return own[: len(own) - folds.rows.domain.informative[i]]

    return [{i: widths(i, coarseness) for i in n_seen} for coarseness in (1.0, _COARSE)[: 1 + bool(linear)]]


def _at_most(widths: Floats, most: int) -> Floats:
    """No step deserves more than it would get if every fine bin were kept, and all together no more than ``most``."""
    widths = widths.clip(max=1 + 1 / max(1, len(widths)))
    return np.asarray(widths * min(1.0, most / (widths.sum() + 1e-12)))


def n_bins(widths: Floats) -> int:
    """The bins that a column deserves in all, and at most its fine ones."""
    return int(np.clip(round(widths.sum()), 1, len(widths) + 1))


def merged_states(widths: Floats, most: int) -> Ints:
    """For each fine bin, its place among at most ``most`` bins with equal shares of the widths."""
    if len(widths) < most:
        return np.arange(len(widths) + 1)
    lasts = np.unique(np.searchsorted(np.cumsum(widths) / widths.sum(), np.arange(1, most) / most))
    return np.searchsorted(lasts, np.arange(len(widths) + 1))


def _for_trees(folds: FoldedRows, pilot: PilotModel, i: int, n_rows: float, coarseness: float) -> Floats:
    """A mix of the rows and the pilot model's gains, so bins are narrow where f is steep."""
    wanted = _BINS_PER_CUBE_ROOT * n_rows ** (1 / 3) * pilot.usefulness[i] ** _USE_EXPONENT
    count = min(max(round(min(wanted, _MOST_BINS) / coarseness), _FEWEST_BINS), folds.rows.domain.sizes[i])
    shares = np.minimum(folds.rows.shares(i), 1 / count)  # A heavy value needs no more than one bin.
    beside, gains = shares[1:] + shares[:-1], pilot.cuts[i].copy()
    if folds.rows.domain.informative[i] and len(gains) > 1:  # The step to the state for a missing value is always cut.
        beside[-1] = gains[-1] = 0.0
    trust = 1 / (1 + (_TRUSTED_ROWS / folds.rows.weights.sum()) ** 2)
    mix = beside / beside.sum() + coarseness * trust * gains / (gains.sum() + 1e-12)
    return np.asarray(count * mix / mix.sum())


def _for_linear_f(
    folds: FoldedRows, columns: Sequence[int], trees_loss: float, rng: np.random.Generator
) -> dict[int, Floats]:
    """The fewest bins that cost a linear f little of its held-out log-loss, or little beside how far it trails trees.

    Rows of weight m, spread over a step d of f and put in n bins, add m · dᵀCd / (24 n²) to the loss, where C is the
    loss's mean curvature. For a given sum of those, the bins are fewest if each n follows the cube root of m · dᵀCd.
    """
    rows = folds.rows
    layout = Layout([(i,) for i in range(rows.n_predictors)], rows.domain.sizes)
    terms = smooth_terms(folds, layout, None, rng)
    scores = [layout.gather(own, rows.codes) + folds.prior()[:, None] for own in terms]
    curvature = np.zeros((rows.n_classes, rows.n_classes))
    for own, held in zip(map(softmax, scores), folds.held * rows.weights, strict=True):
        curvature += np.diag(own @ held) - (own * held) @ own.T
    mean, places, roots = terms.mean(axis=0), layout.slices(), {}
    for i in columns:
        steps, shares = np.diff(mean[:, places[i]]), rows.shares(i)
        curvatures = ((curvature @ steps) * steps).sum(axis=0).clip(0)
        roots[i] = np.cbrt(np.minimum(shares[1:], shares[:-1]) * curvatures)
    loss = folds.loss(scores)
    allowed = _ROUNDING * loss + max(0.0, loss - trees_loss)
    factor = np.sqrt(sum(own.sum() for own in roots.values()) / (24 * allowed + 1e-12))
    return {i: factor * own for i, own in roots.items()}
