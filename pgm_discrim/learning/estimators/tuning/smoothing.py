"""Choosing g's smoothing, and how far f moves toward the generative log-odds, on rows with blanked cells."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial

import numpy as np

from pgm_discrim.core.function import DiscriminationFunction
from pgm_discrim.fitting.family import Member
from pgm_discrim.fitting.weighted_rows import WeightedRows
from pgm_discrim.inference import Distribution
from pgm_discrim.learning.estimators.tuning.g_fitting import GFitter
from pgm_discrim.learning.learners.protocol import Tuned
from pgm_discrim.learning.learners.softmax_regression import log_loss
from pgm_discrim.learning.learners.training_set import USUAL_BACK_OFF, Fold, TrainingSet
from pgm_discrim.rows.evidence import Evidence
from pgm_discrim.rows.spelling import MISSING
from pgm_discrim.support.arrays import Codes, Floats
from pgm_discrim.support.progress import report_step

BLANKED_SHARES = (0.3, 0.6)
"""The shares of held-out cells that are blanked: those of the benchmarks."""
LOSS_FLOOR = 1e-3
"""Nats added to a mean loss, which keeps the ratio of two tiny losses from deciding."""

_BLENDS = (0.2, 0.4, 0.6, 0.8, 1.0)  # Shares of the generative log-odds in f, tried while the score improves.
_PRIOR_SHARES = (1.0, 10.0, 0.1)  # g's pseudo-counts per row. The first is used when there are no folds.
_LEAST_PRIOR_SHARE = 1e-6  # Validation smooths by this much even if the user asked for less.
_SPARSE_SHARE = 10.0  # For large, nearly empty tables. On four such, validation did no better, to 0.1% of the loss.
_MANY_CELLS = 2**17  # Tables are large past this, which is twice the cells that a widened g may have.
_CELLS_PER_ROW = 16  # They are nearly empty with more cells than this for each row.
_BLANKED_ROWS = 3000  # Blanked rows at each share, over all folds.
_EXCESS_PENALTY = 5.0  # Extra weight on a loss above the generative model's, so that no blanked share is sacrificed.


def choose_smoothing(
    all_rows: TrainingSet,
    folds: Sequence[Fold],
    tuned: Tuned,
    fitters: Iterable[GFitter],
    sample_size: float | None,
    rng: np.random.Generator,
) -> tuple[float, float]:
    """The share of the generative log-odds in f; and g's equivalent sample size, unless ``sample_size`` fixes that.

    It takes the best size with no blend, then more blend for as long as that helps. ``fitters`` has one per fold.
    """
    n_rows = float(all_rows.rows.weights.sum())
    prior_shares = _PRIOR_SHARES if sample_size is None else (max(sample_size / n_rows, _LEAST_PRIOR_SHARE),)
    prior_share = prior_shares[0]
    blend = 0.0

    if _has_sparse_tables(all_rows):
        prior_share = _SPARSE_SHARE
    elif folds and (tuned.may_blend or sample_size is None):
        score = _scorer(folds, tuned.fold_functions, list(fitters), rng)
        prior_share = min(prior_shares, key=lambda share: score(0.0, share))
        if tuned.may_blend:
            for trial in _BLENDS:
                if score(trial, prior_share) >= score(blend, prior_share):
                    break
                blend = trial

    if sample_size is None:
        sample_size = prior_share * n_rows
    return blend, sample_size


def _has_sparse_tables(training: TrainingSet) -> bool:
    """Whether the structure's tables are large and nearly empty, so that validation is not worth its time."""
    rows = training.rows
    n_cells = rows.n_classes * sum(map(rows.domain.cells, training.structure.scopes))
    return n_cells > max(_MANY_CELLS, _CELLS_PER_ROW * len(rows))


def _scorer(
    folds: Sequence[Fold], functions: Sequence[DiscriminationFunction], fitters: list[GFitter], rng: np.random.Generator
) -> Callable[[float, float], float]:
    """The function that scores a blend and a prior's share, on the held-out rows and on blanked copies of them.

    The score sums the logarithms of the losses' ratios to the generative model's. Lower is better.
    """
    n_blanked = _BLANKED_ROWS // len(folds)
    test_sets_by_fold = []
    for fold in folds:
        blanked_sets = [blanked(fold.held_out, share, n_blanked, rng) for share in BLANKED_SHARES]
        test_sets_by_fold.append([fold.held_out, *blanked_sets])

    def losses(log_joints: Sequence[Callable[[Codes], Floats]]) -> Floats:
        """The mean log-loss over the folds, at each share of blanked cells, given each fold's ln p(class, row)."""
        losses_by_fold = []
        for log_joint, test_sets in zip(log_joints, test_sets_by_fold, strict=True):
            losses_by_fold.append([log_loss(log_joint(rows.codes), rows) / rows.weights.sum() for rows in test_sets])
        return np.asarray(np.mean(losses_by_fold, axis=0) + LOSS_FLOOR)

    generative_losses = losses([partial(_log_joint, fold.training.generative_model) for fold in folds])
    latest_fits: dict[int, Member] = {}  # Each fit starts from its fold's last one.

    @cache
    def score(blend: float, prior_share: float) -> float:
        for k, fold in enumerate(folds):
            report_step("tuning g")
            f = blended(functions[k], fold.training, blend)
            sample_size = prior_share * fold.training.rows.weights.sum()
            latest_fits[k] = fitters[k].rough(f, sample_size, latest_fits.get(k))
        trial_losses = losses([fit.distribution.log_joint for fit in latest_fits.values()])
        log_ratios = np.log(trial_losses / generative_losses)
        return float(log_ratios.sum() + _EXCESS_PENALTY * np.maximum(log_ratios, 0).sum())

    return score


def blanked(rows: WeightedRows, share: float, n_rows: int, rng: np.random.Generator) -> WeightedRows:
    """``n_rows`` of the rows, spread evenly over the weight, with this share of their cells blanked at random."""
    codes = rows.codes.take(rows.spread(n_rows, 0.5), axis=1)
    predictor_codes = rows.domain.predictor_codes(codes)  # A view, so the labels stay.
    predictor_codes[rng.random(predictor_codes.shape) < share] = MISSING
    return WeightedRows(rows.domain, codes, np.ones(n_rows))


def blended(f: DiscriminationFunction, training: TrainingSet, blend: float) -> DiscriminationFunction:
    """f moved part of the way to the generative log-odds."""
    if not blend:
        return f
    return (1 - blend) * f + blend * training.rows.function(training.generative(USUAL_BACK_OFF))


def _log_joint(model: Distribution, codes: Codes) -> Floats:
    return model.log_joint(Evidence(codes))
