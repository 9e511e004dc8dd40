"""Scores of probabilities against true classes, each with a 95% interval."""

from __future__ import annotations

import math

import numpy as np
import pandas as pd

from pgm_discrim.evaluation import confidence
from pgm_discrim.evaluation.confidence import UNDEFINED, Score, proportion
from pgm_discrim.support.arrays import Floats, Ints, Mask

_BINS = 10  # Of equal width, for calibration.
_DIGITS = 12  # Probabilities that agree in so many digits differ by rounding alone. Inference keeps about 14.


def score_table(logs: Floats, chances: Floats, labels: Ints, picks: Ints, positive: int | None) -> pd.DataFrame:
    """The ``scores`` of an ``Evaluation``. ``logs`` and ``chances`` are shaped (classes, rows)."""
    n_rows = len(labels)
    confusion = confusion_of(labels, picks, len(logs))
    recalls = [proportion(line[k], line.sum()) for k, line in enumerate(confusion) if line.any()]
    scores = {
        "accuracy": proportion(np.trace(confusion), n_rows),
        "balanced_accuracy": confidence.mean_of(recalls),
        "log_loss": _mean_loss(-logs, chances, labels),
        "brier": _mean_loss(_brier_losses(chances), chances, labels),
        "auc": _auc(chances, labels, positive),
        "calibration_error": _calibration_error(*calibrated_events(chances, labels, positive)),
    }
    if positive is not None:
        hits = confusion[positive, positive]
        n_positive = confusion[positive].sum()
        n_called = confusion[:, positive].sum()
        scores["sensitivity"] = proportion(hits, n_positive)
        scores["specificity"] = proportion(n_rows - n_positive - n_called + hits, n_rows - n_positive)
        scores["precision"] = proportion(hits, n_called)
    return pd.DataFrame(list(scores.values()), index=list(scores), dtype=float)


def _brier_losses(chances: Floats) -> Floats:
    """Each row's Brier score under each true class. It is halved for two classes, as in scikit-learn."""
    squares = ((chances**2).sum(axis=0) - 2 * chances + 1).clip(0)
    return np.asarray(squares / 2 if len(chances) == 2 else squares)


def _mean_loss(losses_by_class: Floats, chances: Floats, labels: Ints) -> Score:
    """The mean of each row's loss under its true class."""
    losses = losses_by_class[labels, np.arange(len(labels))] + 0.0
    if np.isinf(losses).any():
        return Score(math.inf, math.inf, math.inf)
    # The size of the losses that make up most of what the model itself expects: their size-biased mean.
    possible = np.where(chances > 0, losses_by_class, 0.0)
    expected = float((chances * possible).sum())
    large_loss = float((chances * possible**2).sum()) / expected if expected else 0.0
    return confidence.mean_loss(losses, large_loss)


def _auc(chances: Floats, labels: Ints, positive: int | None) -> Score:
    """The mean, over the classes that occur, of each one's area against the rest.

    Newcombe's interval holds with few rows, and DeLong's variance with scores of any shape. The wider end is taken.
    """
    from scipy.stats import rankdata

    present = np.flatnonzero(np.bincount(labels))
    if len(present) < 2:
        return UNDEFINED
    areas = []
    influence = np.zeros(len(labels))
    for k in [positive] if len(chances) == 2 else present:
        is_class = labels == k
        n_class = int(is_class.sum())
        n_rest = len(labels) - n_class
        levels = tied_levels(chances[k])
        ranks = rankdata(levels)
        share_beaten = (ranks[is_class] - rankdata(levels[is_class])) / n_rest
        share_beating = 1 - (ranks[~is_class] - rankdata(levels[~is_class])) / n_class
        area = float(share_beaten.mean())
        influence[is_class] += (share_beaten - area) / n_class
        influence[~is_class] += (share_beating - area) / n_rest
        areas.append(confidence.area_under_curve(area, n_class, n_rest))

    newcombe = confidence.mean_of(areas)
    area = newcombe.value
    variance = float(influence @ influence) / len(areas) ** 2
    if not variance:
        return newcombe
    n_equivalent = area * (1 - area) / variance  # The rows in which a share would have that variance.
    delong = proportion(area * n_equivalent, n_equivalent)
    return Score(area, min(newcombe.low, delong.low), max(newcombe.high, delong.high))


def tied_levels(probabilities: Floats) -> Ints:
    """Whole numbers in the order of some probabilities, equal where those differ by rounding alone."""
    values, places = np.unique(probabilities, return_inverse=True)
    # Near 1, a probability is only as exact as its last bit.
    noise = 10.0**-_DIGITS * np.minimum(values, 1 - values) + 4 * np.spacing(values)
    return np.asarray(np.cumsum(np.diff(values, prepend=-1.0) > noise)[places])


def _calibration_error(forecasts: Floats, events: Mask) -> Score:
    """The mean distance of predicted from observed, over the bins."""
    bins = _bins(forecasts)
    errors = forecasts - events
    gaps = np.bincount(bins, errors).astype(np.float64)
    # A bin with no event shows no variance of its own, so it gets at least that of its forecasts.
    seen = np.bincount(bins, errors**2) - gaps**2 / len(errors)
    foreseen = np.bincount(bins, forecasts * (1 - forecasts))
    return confidence.sum_of_distances(gaps, np.maximum(seen, foreseen), len(errors))


def calibrated_events(chances: Floats, labels: Ints, positive: int | None) -> tuple[Floats, Mask]:
    """Each row's probability of ``positive``, or else of its most probable class; and whether that is its class."""
    picks = chances.argmax(axis=0) if positive is None else np.full(len(labels), positive)
    return chances[picks, np.arange(len(labels))], picks == labels


def _bins(forecasts: Floats) -> Ints:
    """As in scikit-learn's ``calibration_curve``: a forecast at an edge is in the lower bin, whatever its last bit."""
    return np.searchsorted(np.arange(1, _BINS) / _BINS, forecasts.round(_DIGITS))


def calibration_table(forecasts: Floats, events: Mask) -> pd.DataFrame:
    """For each bin that has rows: their number, their mean forecast, and the share of events with its interval."""
    bins = _bins(forecasts)
    used = np.unique(bins)
    lines = [
        ((bins == b).sum(), forecasts[bins == b].mean(), *proportion(events[bins == b].sum(), (bins == b).sum()))
        for b in used
    ]
    index = pd.IntervalIndex.from_arrays(used / _BINS, (used + 1) / _BINS, name="bin")
    return pd.DataFrame(lines, index, ["rows", "predicted", "observed", "low", "high"])


def confusion_of(labels: Ints, picks: Ints, n_classes: int) -> Ints:
    """The number of rows with each true class and each decision."""
    return np.bincount(labels * n_classes + picks, minlength=n_classes**2).reshape(n_classes, n_classes)
