"""Scores of probabilities against true classes, each with a 95% interval."""

from __future__ import annotations

import math

import numpy as np
import pandas as pd

from pgm_discrim.evaluation import confidence
from pgm_discrim.evaluation.confidence import UNDEFINED, Score, proportion
from pgm_discrim.support.arrays import Floats, Ints, Mask
from pgm_discrim.support.limits import BYTES_PER_ENTRY, require_memory

_BINS = 10  # Calibration is measured in this many bins of equal width.
_DIGITS = 12  # Probabilities that agree in so many digits differ by rounding alone. Inference keeps about 14.
_NOISY_ULPS = 4  # So do those that are within this many units of the last place.


def score_table(
    logs: Floats, probabilities: Floats, labels: Ints, decisions: Ints, positive: int | None
) -> pd.DataFrame:
    """The ``scores`` of an ``Evaluation``. The probabilities and their ``logs`` are shaped (classes, rows)."""
    n_rows = len(labels)
    confusion = confusion_of(labels, decisions, len(logs))
    recalls = [proportion(line[k], line.sum()) for k, line in enumerate(confusion) if line.any()]
    scores = {
        "accuracy": proportion(np.trace(confusion), n_rows),
        "balanced_accuracy": confidence.mean_of(recalls),
        "log_loss": _mean_loss(-logs, probabilities, labels),
        "brier": _mean_loss(_brier_losses(probabilities), probabilities, labels),
        "auc": _auc(probabilities, labels, positive),
        "calibration_error": _calibration_error(*calibrated_events(probabilities, labels, positive)),
    }
    if positive is not None:
        n_true_positives = confusion[positive, positive]
        n_positives = confusion[positive].sum()
        n_called_positive = confusion[:, positive].sum()
        n_negatives = n_rows - n_positives
        n_true_negatives = n_negatives - n_called_positive + n_true_positives
        scores["sensitivity"] = proportion(n_true_positives, n_positives)
        scores["specificity"] = proportion(n_true_negatives, n_negatives)
        scores["precision"] = proportion(n_true_positives, n_called_positive)
    return pd.DataFrame(list(scores.values()), index=list(scores), dtype=float)


def _brier_losses(probabilities: Floats) -> Floats:
    """Each row's Brier score under each true class. It is halved for two classes, as in scikit-learn."""
    squares = ((probabilities**2).sum(axis=0) - 2 * probabilities + 1).clip(0)
    return np.asarray(squares / 2 if len(probabilities) == 2 else squares)


def _mean_loss(losses_by_class: Floats, probabilities: Floats, labels: Ints) -> Score:
    """The mean of each row's loss under its true class. ``losses_by_class`` is shaped (classes, rows)."""
    losses = losses_by_class[labels, np.arange(len(labels))] + 0.0  # The addition turns −0 into 0.
    if np.isinf(losses).any():
        return Score(math.inf, math.inf, math.inf)

    # The size of the losses that make up most of what the model itself expects: their size-biased mean.
    possible_losses = np.where(probabilities > 0, losses_by_class, 0.0)
    expected_loss = float((probabilities * possible_losses).sum())
    large_loss = float((probabilities * possible_losses**2).sum()) / expected_loss if expected_loss else 0.0
    return confidence.mean_loss(losses, large_loss)


def _auc(probabilities: Floats, labels: Ints, positive: int | None) -> Score:
    """The mean, over the classes that occur, of each one's area against the rest.

    Newcombe's interval holds with few rows, and DeLong's variance with scores of any shape. The wider end is taken.
    """
    from scipy.stats import rankdata

    present = np.flatnonzero(np.bincount(labels))
    if len(present) < 2:
        return UNDEFINED
    areas = []
    influence = np.zeros(len(labels))
    classes = [positive] if len(probabilities) == 2 else present
    for k in classes:
        is_class = labels == k
        n_class = int(is_class.sum())
        n_rest = len(labels) - n_class
        levels = tied_levels(probabilities[k])
        ranks = rankdata(levels)
        # DeLong's placement values: for each row, the share of the other side's rows that it is rightly ordered with.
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
    noise = 10.0**-_DIGITS * np.minimum(values, 1 - values) + _NOISY_ULPS * np.spacing(values)
    starts_level = np.diff(values, prepend=-1.0) > noise
    return np.asarray(np.cumsum(starts_level)[places])


def _calibration_error(forecasts: Floats, events: Mask) -> Score:
    """The expected calibration error: the mean distance of predicted from observed, over the bins."""
    bins = _bins(forecasts)
    errors = forecasts - events
    bin_errors = np.bincount(bins, errors).astype(np.float64)
    # A bin with no event shows no variance of its own, so it gets at least that of its forecasts.
    seen_variances = np.bincount(bins, errors**2) - bin_errors**2 / len(errors)
    forecast_variances = np.bincount(bins, forecasts * (1 - forecasts))
    return confidence.sum_of_distances(bin_errors, np.maximum(seen_variances, forecast_variances), len(errors))


def calibrated_events(probabilities: Floats, labels: Ints, positive: int | None) -> tuple[Floats, Mask]:
    """Each row's probability of ``positive``, or else of its most probable class; and whether that is its class."""
    classes = probabilities.argmax(axis=0) if positive is None else np.full(len(labels), positive)
    return probabilities[classes, np.arange(len(labels))], classes == labels


def _bins(forecasts: Floats) -> Ints:
    """Each forecast's bin. As in scikit-learn, one at an edge is in the lower bin, here whatever its last bit."""
    inner_edges = np.arange(1, _BINS) / _BINS
    return np.searchsorted(inner_edges, forecasts.round(_DIGITS))


def calibration_table(forecasts: Floats, events: Mask) -> pd.DataFrame:
    """For each bin that has rows: their number, their mean forecast, and the share of events with its interval."""
    bins = _bins(forecasts)
    used_bins = np.unique(bins)
    lines = []
    for k in used_bins:
        in_bin = bins == k
        n_rows = in_bin.sum()
        observed = proportion(events[in_bin].sum(), n_rows)
        lines.append((n_rows, forecasts[in_bin].mean(), *observed))
    index = pd.IntervalIndex.from_arrays(used_bins / _BINS, (used_bins + 1) / _BINS, name="bin")
    return pd.DataFrame(lines, index, ["rows", "predicted", "observed", "low", "high"])


def confusion_of(labels: Ints, decisions: Ints, n_classes: int) -> Ints:
    """The number of rows with each true class and each decision, shaped (true classes, decisions)."""
    require_memory(
        BYTES_PER_ENTRY * n_classes**2, f"The confusion matrix of {n_classes:,} classes", "Merge some of the classes"
    )
    return np.bincount(labels * n_classes + decisions, minlength=n_classes**2).reshape(n_classes, n_classes)
