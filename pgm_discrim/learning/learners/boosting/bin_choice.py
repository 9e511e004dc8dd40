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
_USE_EXPONENT = 0.6  # A column's number of bins grows as this power of its usefulness.
_MIN_TREE_BINS = 3
_MAX_TREE_BINS = 32
_MAX_LINEAR_BINS = 48
# The coarser choice divides the trees' number of bins by this, and multiplies the weight of the gains by it.
_COARSE = 2.5
_TRUSTED_ROWS = 1000  # With fewer rows the gains are mostly luck, and bins that follow them overfit.
_ROUNDING = 0.05  # The share of a linear f's log-loss that rounding the numbers to bins may add.

_TINY = 1e-12  # Prevents a division by zero.


def bin_widths(
    folds: FoldedRows, pilot: PilotModel, n_observed: dict[int, float], rng: np.random.Generator
) -> list[dict[int, Floats]]:
    """One or two choices of bins, the second of them coarser. Each has the *widths* of every numeric column.

    A width says how many of the model's bins the step from one fine bin to the next deserves. ``n_observed`` has, for
    each numeric column, the weight of the rows in which it was not missing.
    """
    linear_widths: dict[int, Floats] = {}
    if n_observed and folds.held.any():
        linear_widths = _widths_for_linear_f(folds, list(n_observed), pilot.loss, rng)

    def column_widths(i: int, coarseness: float) -> Floats:
        widths = _widths_for_trees(folds, pilot, i, n_observed[i], coarseness)
        if linear_widths:
            widths = np.maximum(widths, _capped(linear_widths[i], _MAX_LINEAR_BINS))
        if folds.rows.domain.informative[i]:  # The last step leads to the state for a missing value, which is no bin.
            return widths[:-1]
        return widths

    coarsenesses = (1.0, _COARSE) if linear_widths else (1.0,)
    return [{i: column_widths(i, coarseness) for i in n_observed} for coarseness in coarsenesses]


def n_bins(widths: Floats) -> int:
    """The bins that a column deserves in all, and at most its fine ones."""
    return int(np.clip(round(widths.sum()), 1, len(widths) + 1))


def merged_states(widths: Floats, max_bins: int) -> Ints:
    """For each fine bin, its place among at most ``max_bins`` bins with equal shares of the widths."""
    fine_bins = np.arange(len(widths) + 1)
    if len(fine_bins) <= max_bins:
        return fine_bins
    cumulative_shares = np.cumsum(widths) / widths.sum()
    last_before_cut = np.unique(np.searchsorted(cumulative_shares, np.arange(1, max_bins) / max_bins))
    return np.searchsorted(last_before_cut, fine_bins)


def _capped(widths: Floats, max_bins: int) -> Floats:
    """The widths, each at most what it would be if every fine bin were kept, and at most ``max_bins`` in all."""
    widths = widths.clip(max=1 + 1 / max(1, len(widths)))
    return np.asarray(widths * min(1.0, max_bins / (widths.sum() + _TINY)))


def _widths_for_trees(folds: FoldedRows, pilot: PilotModel, i: int, n_rows: float, coarseness: float) -> Floats:
    """Widths that follow both the rows and the pilot model's gains, so that bins are narrow where f is steep."""
    rows = folds.rows
    n_wanted = _BINS_PER_CUBE_ROOT * n_rows ** (1 / 3) * pilot.usefulness[i] ** _USE_EXPONENT
    n_wanted = round(min(n_wanted, _MAX_TREE_BINS) / coarseness)
    n_allowed = min(max(n_wanted, _MIN_TREE_BINS), rows.domain.sizes[i])

    shares = np.minimum(rows.shares(i), 1 / n_allowed)  # A heavy value needs no more than one bin.
    step_shares = shares[1:] + shares[:-1]
    step_gains = pilot.cut_gains[i].copy()
    if rows.domain.informative[i] and len(step_gains) > 1:  # The step to the state for a missing value is always cut.
        step_shares[-1] = 0.0
        step_gains[-1] = 0.0

    trust = 1 / (1 + (_TRUSTED_ROWS / rows.weights.sum()) ** 2)
    mix = step_shares / step_shares.sum() + coarseness * trust * step_gains / (step_gains.sum() + _TINY)
    return np.asarray(n_allowed * mix / mix.sum())


def _widths_for_linear_f(
    folds: FoldedRows, columns: Sequence[int], trees_loss: float, rng: np.random.Generator
) -> dict[int, Floats]:
    """The fewest bins that cost a linear f little of its held-out log-loss, or little beside how far it trails trees.

    Rows of weight m, spread over a step d of f and put in n bins, add m · dᵀCd / (24 n²) to the loss, where C is the
    loss's mean curvature. For a given sum of those, the bins are fewest if each n follows the cube root of m · dᵀCd.
    """
    rows = folds.rows
    layout = Layout([(i,) for i in range(rows.n_predictors)], rows.domain.sizes)
    terms_by_fold = smooth_terms(folds, layout, None, rng).by_fold
    scores_by_fold = [layout.gather(terms, rows.codes) + folds.prior()[:, None] for terms in terms_by_fold]

    curvature = np.zeros((rows.n_classes, rows.n_classes))
    for scores, held_weights in zip(scores_by_fold, folds.held * rows.weights, strict=True):
        posteriors = softmax(scores)
        curvature += np.diag(posteriors @ held_weights) - (posteriors * held_weights) @ posteriors.T

    mean_terms = terms_by_fold.mean(axis=0)
    places = layout.slices()
    cube_roots = {}
    for i in columns:
        steps = np.diff(mean_terms[:, places[i]])
        step_costs = ((curvature @ steps) * steps).sum(axis=0).clip(0)
        shares = rows.shares(i)
        cube_roots[i] = np.cbrt(np.minimum(shares[1:], shares[:-1]) * step_costs)

    loss = folds.loss(scores_by_fold)
    allowed_loss = _ROUNDING * loss + max(0.0, loss - trees_loss)
    factor = np.sqrt(sum(roots.sum() for roots in cube_roots.values()) / (24 * allowed_loss + _TINY))
    return {i: factor * roots for i, roots in cube_roots.items()}
