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

_BLENDS = (0.0, 0.2, 0.4, 0.6, 0.8, 1.0)  # Shares of the generative log-odds in f, tried while the score improves.
_PRIOR_SHARES = (1.0, 10.0, 0.1)  # The prior's weight per row. The first is used when there are no folds.
_SPARSE_SHARE = 10.0  # For large, nearly empty tables. On four such, validation did no better, to 0.1% of the loss.

BLANKED_SHARES = (0.3, 0.6)  # The shares of held-out cells that are blanked: those of the benchmarks.
_BLANKED_ROWS = 3000  # Blanked rows at each share, over all folds.
_MANY_CELLS, _CELLS_PER_ROW = 2**17, 16  # Twice the cells that a widened g may have, and few of them with a row.
_EXCESS_PENALTY = (
    5.0  # Extra weight on a loss above the generative model's, so that no share of missing values is sacrificed.
)
_LOSS_FLOOR = 1e-3  # Nats added to each loss, which keeps the ratio of two tiny losses from deciding.


def choose_smoothing(
    whole: TrainingSet,
    folds: Sequence[Fold],
    tuned: Tuned,
    fitters: Iterable[GFitter],
    prior: float | None,
    rng: np.random.Generator,
) -> tuple[float, float]:
    """The share of the generative log-odds in f, and g's equivalent sample size, which is ``prior`` if that is given.

    It takes the best size with no blend, then more blend for as long as that helps. ``fitters`` has one per fold.
    """
    rows, total = whole.rows, float(whole.rows.weights.sum())
    shares = _PRIOR_SHARES if prior is None else (max(prior / total, 1e-6),)
    blend, share = 0.0, shares[0]
    if rows.n_classes * sum(map(rows.domain.cells, whole.structure.scopes)) > max(
        _MANY_CELLS, _CELLS_PER_ROW * len(rows)
    ):
        share = _SPARSE_SHARE
    elif folds and (tuned.may_blend or prior is None):
        score = _scorer(folds, tuned.fold_functions, list(fitters), rng)
        share = min(shares, key=lambda share: score(0.0, share))
        for trial in _BLENDS[1:] if tuned.may_blend else ():
            if score(trial, share) >= score(blend, share):
                break
            blend = trial
    return blend, share * total if prior is None else prior


def _scorer(
    folds: Sequence[Fold], functions: Sequence[DiscriminationFunction], fitters: list[GFitter], rng: np.random.Generator
) -> Callable[[float, float], float]:
    """The loss of a blend and a prior's share, relative to the generative model's, on held-out and blanked rows."""
    size = _BLANKED_ROWS // len(folds)
    tests = [[fold.held_out, *(blanked(fold.held_out, q, size, rng) for q in BLANKED_SHARES)] for fold in folds]

    def losses(scorers: Sequence[Callable[[Codes], Floats]]) -> Floats:
        """The mean log-loss over the folds, at each share of blanked cells."""
        each = [
            [log_loss(log_joint(rows.codes), rows) / rows.weights.sum() for rows in own]
            for log_joint, own in zip(scorers, tests, strict=True)
        ]
        return np.asarray(np.mean(each, axis=0) + _LOSS_FLOOR)

    baseline, fits = (
        losses([partial(_log_joint, fold.training.generative_model) for fold in folds]),
        dict[int, Member](),
    )

    @cache
    def score(blend: float, share: float) -> float:
        for k, (training, _) in enumerate(folds):  # Each fit starts from the fold's last.
            report_step("tuning g")
            f = blended(functions[k], training, blend)
            fits[k] = fitters[k].rough(f, share * training.rows.weights.sum(), fits.get(k))
        ratios = np.log(losses([fit.distribution.log_joint for fit in fits.values()]) / baseline)
        return float(ratios.sum() + _EXCESS_PENALTY * np.maximum(ratios, 0).sum())

    return score


def blanked(rows: WeightedRows, share: float, size: int, rng: np.random.Generator) -> WeightedRows:
    """``size`` rows, spread evenly over the weight, with cells blanked at random."""
    codes = rows.codes.take(rows.spread(size, 0.5), axis=1)
    cells = rows.domain.predictor_codes(codes)
    cells[rng.random(cells.shape) < share] = MISSING
    return WeightedRows(rows.domain, codes, np.ones(size))


def blended(f: DiscriminationFunction, training: TrainingSet, blend: float) -> DiscriminationFunction:
    """f moved part of the way to the generative log-odds."""
    if not blend:
        return f
    return (1 - blend) * f + blend * training.rows.function(training.generative(USUAL_BACK_OFF))


def _log_joint(model: Distribution, codes: Codes) -> Floats:
    return model.log_joint(Evidence(codes))
