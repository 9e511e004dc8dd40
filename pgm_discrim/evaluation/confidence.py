"""95% confidence intervals for the scores of a classifier, which hold also where one class has only a few rows."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pgm_discrim.support.arrays import Floats

_Z = 1.959963984540054  # The normal quantile of a 95% interval.
_TAIL = 0.025  # The probability beyond each end of a 95% interval.
_EDGE = 1e-12  # The search for an AUC's interval starts this far inside 0 and 1, since an area there is itself a root.


class Score(NamedTuple):
    """A figure, and the ends of its interval."""

    value: float
    low: float
    high: float


UNDEFINED = Score(math.nan, math.nan, math.nan)


def proportion(hits: float, n: float) -> Score:
    """A share with Wilson's interval, or NaN out of no rows."""
    if not n:
        return UNDEFINED
    share = hits / n
    centre = (hits + _Z**2 / 2) / (n + _Z**2)
    half_width = _Z * math.sqrt(n * share * (1 - share) + _Z**2 / 4) / (n + _Z**2)
    low = max(0.0, centre - half_width)
    high = min(1.0, centre + half_width)
    return Score(share, min(share, low), max(share, high))


def mean_of(scores: Sequence[Score]) -> Score:
    """The mean of independent scores, by Zou and Donner's method of variance estimates recovery (MOVER)."""
    values, lows, highs = np.array(scores).T
    mean = float(values.mean())
    below = math.hypot(*(values - lows)) / len(scores)
    above = math.hypot(*(highs - values)) / len(scores)
    return Score(mean, mean - below, mean + above)


def area_under_curve(area: float, n_positives: int, n_negatives: int) -> Score:
    """An AUC with the score interval of Newcombe, *Confidence Intervals for an Effect Size Measure Based on the
    Mann–Whitney Statistic, Part 2* (2006), which takes the variance at each end and not at the estimate.
    """
    from scipy.optimize import brentq

    mean_class_size = (n_positives + n_negatives) / 2

    def excess(end: float) -> float:
        """How far an end's distance from the area exceeds z standard errors, in squares."""
        shape = (1 - end) / (2 - end) + end / (1 + end)
        variance = end * (1 - end) * (1 + (mean_class_size - 1) * shape) / (n_positives * n_negatives)
        return (area - end) ** 2 - _Z**2 * variance

    inside = min(max(area, _EDGE), 1 - _EDGE)
    low = brentq(excess, 0.0, inside) if area > 0 else 0.0
    high = brentq(excess, inside, 1.0) if area < 1 else 1.0
    return Score(area, low, high)


def mean_loss(losses: Floats, large_loss: float) -> Score:
    """A mean with the gamma interval of Fay and Feuer, *Confidence Intervals for Directly Standardized Rates* (1997).

    A few large losses make up much of a log-loss, and a sample may happen to lack them. So the upper end allows for one
    more: the largest seen, or ``large_loss``.
    """
    from scipy.stats import gamma

    def quantile(level: float, total: float, variance: float) -> float:
        """A quantile of the gamma distribution whose mean is ``total``, and which has this variance."""
        if total * variance == 0:
            return total
        return float(gamma.ppf(level, total**2 / variance, scale=variance / total))

    n = len(losses)
    mean = float(losses.mean())
    if n < 2:
        return Score(mean, math.nan, math.nan)
    variance = n * float(losses.var(ddof=1))
    one_more = max(float(losses.max()), large_loss, mean) - mean
    low = quantile(_TAIL, n * mean, variance) / n
    high = quantile(1 - _TAIL, n * mean + one_more, variance + one_more**2) / n
    return Score(mean, min(low, mean), max(high, mean))


def sum_of_distances(gaps: Floats, variances: Floats, n: int) -> Score:
    """Σ |gap| / n, for independent gaps with normal noise of these variances.

    Noise alone raises that sum, by at most the sum of its sizes, which sets the lower end. It lowers it by at most its
    signed sum, which sets the upper end.
    """
    total = float(np.abs(gaps).sum())
    spread = math.sqrt(variances.sum())
    mean_noise = math.sqrt(2 / math.pi) * float(np.sqrt(variances).sum())  # The moments are the half-normal's.
    most_noise = mean_noise + _Z * math.sqrt(1 - 2 / math.pi) * spread
    low = max(0.0, total - most_noise) / n
    high = min(1.0, (total + _Z * spread) / n)
    return Score(total / n, low, high)
