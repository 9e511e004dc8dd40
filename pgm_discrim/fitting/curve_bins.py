"""Bins for a number that has a curve, and what the curve comes to over each of them.

The model is p(x, c) ∝ exp(g(bins)) · Π q(x_j | its bin) · exp(f_c(x)). Integrating a missing number out leaves
ln E_q[exp(curve) | bin] in each bin, which is a table like any other.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pgm_discrim.core.coded_function import CodedFunction
from pgm_discrim.core.curve_terms import has_steps, with_bins, with_curves, without_curves
from pgm_discrim.errors import InputError
from pgm_discrim.fitting.weighted_rows import WeightedRows
from pgm_discrim.rows.bins import bin_medians, quantile_cuts, round_cut
from pgm_discrim.rows.curves import Curve
from pgm_discrim.rows.domain import bin_states
from pgm_discrim.rows.intervals import number_inside
from pgm_discrim.rows.measurements import TrainingRange
from pgm_discrim.rows.spelling import MISSING
from pgm_discrim.support.arrays import Codes, Floats, Ints, log, softmax

USUAL_BINS = 20
"""Quantile bins for a curve. They are fine, since g is smoothed across them, and its steps should be small."""

_RISE_PER_BIN = 1.0  # A bin is cut where the log-odds have moved this far, so that no outlier rules its mean.
_SCALING_ROUNDS = 20  # Of iterative scaling within the bins, where the curve varies little and it settles fast.
_LEAST_SHARE = 1e-9  # Of a class in a bin, so that a class that f all but rules out there still gets a mean.


class Sample(NamedTuple):
    """One column's different finite numbers in order, their weights, and each row's place among them, or -1."""

    values: Floats
    weights: Floats
    places: Ints

    @staticmethod
    def of(numbers: Floats, weights: Floats) -> Sample:
        is_usable = np.isfinite(numbers) & (weights > 0)
        values, usable_places = np.unique(numbers[is_usable], return_inverse=True)
        places = np.full(len(numbers), -1)
        places[is_usable] = usable_places
        return Sample(values, np.bincount(usable_places, weights[is_usable]).astype(np.float64), places)


def binned_for(
    f: CodedFunction, rows: WeightedRows, samples: Mapping[Hashable, Sample], n_bins: int = USUAL_BINS
) -> tuple[CodedFunction, WeightedRows]:
    """The same f, with bins for its curves that suit the rows; and the rows in those bins.

    ``samples`` has the raw numbers of each curve. A number on which f also has steps keeps their cuts too.
    """
    steps, curves = without_curves(f)
    for name, sample in samples.items():
        if not len(sample.values):
            raise InputError(f"The data has no number for {name!r}, so it cannot say how they are spread. Add some.")
    posteriors = _rough_posteriors(steps, curves, rows, samples)

    cuts = {}
    states = {}
    for name, curve in curves.items():
        old_states = steps.domain.states[steps.domain.positions[name]]
        old_bins = list(steps.domain.matchers[steps.domain.positions[name]].intervals.values())
        step_cuts = [interval.left for interval in old_bins[1:]] if has_steps(steps, name) else []
        if not step_cuts or old_bins == bin_states(step_cuts):  # Bins of another form cannot be cut further.
            cuts[name] = _cuts(curve, samples[name], n_bins, step_cuts)
            states[name] = [*bin_states(cuts[name]), *old_states[len(old_bins) :]]
    steps = with_bins(steps, states)
    reading = steps.domain.reading
    medians = {name: bin_medians(samples[name].values, samples[name].weights, cuts[name]) for name in cuts}
    extents = {name: TrainingRange.of(sample.values) for name, sample in samples.items()}
    ranges = {name: tuple(extent) for name, extent in extents.items() if extent}
    domain = steps.domain.knowing(medians={**reading.medians, **medians}, ranges={**reading.ranges, **ranges})

    codes = rows.codes.copy()
    bin_logs = {}
    for name, sample in samples.items():
        i = domain.positions[name]
        bins = domain.matchers[i].bin(sample.values)
        if name in cuts:
            codes[i] = np.append(bins, domain.missing_codes[i])[sample.places]
        typical = np.array([number_inside(interval) for interval in domain.matchers[i].intervals.values()])
        bin_logs[name] = _bin_logs(curves[name], sample, bins, posteriors * rows.weights, typical)

    binned = with_curves(replace(steps, domain=domain), curves, bin_logs)
    return binned, WeightedRows(binned.domain, codes, rows.weights)


def _rough_posteriors(
    steps: CodedFunction, curves: Mapping[Hashable, Curve], rows: WeightedRows, samples: Mapping[Hashable, Sample]
) -> Floats:
    """f's probabilities, shaped (classes, rows), with missing values at typical ones. They only weigh classes."""
    codes = rows.codes.copy()
    for i in range(rows.n_predictors):
        commonest = np.bincount(codes[i] + 1, rows.weights, 2)[1:].argmax()
        codes[i, codes[i] == MISSING] = commonest
    scores = steps.scores(codes)
    for name, sample in samples.items():
        values = curves[name](sample.values)
        mean = sample.weights @ values / sample.weights.sum()
        scores += np.vstack([values, mean])[sample.places].T
    return softmax(scores)


def _cuts(curve: Curve, sample: Sample, n_bins: int, step_cuts: list[float]) -> list[float]:
    """The cuts of f's steps, quantile cuts, and one more wherever the log-odds have moved by ``_RISE_PER_BIN``."""
    cuts = sorted({*step_cuts, *quantile_cuts(sample.values, sample.weights, max(2, n_bins - len(step_cuts)))})
    rises = np.ptp(np.diff(curve(sample.values), axis=0), axis=1)  # Between the two classes that move apart the most.
    travelled = np.append(0.0, np.cumsum(rises))
    bins = np.searchsorted(cuts, sample.values, side="right")
    within_bin = travelled - travelled[np.searchsorted(bins, bins)]

    rise_per_bin = _RISE_PER_BIN
    while True:
        parts = np.floor(within_bin / rise_per_bin)
        places = np.flatnonzero((np.diff(parts) > 0) & (np.diff(bins) == 0))
        if len(places) <= n_bins // 2:  # A steep curve gets its cuts further apart, so that g stays small.
            break
        rise_per_bin *= math.sqrt(2)
    return sorted([*cuts, *(round_cut(sample.values[k], sample.values[k + 1]) for k in places)])


def _bin_logs(curve: Curve, sample: Sample, bins: Codes, class_weights: Floats, typical: Floats) -> Floats:
    """ln E_q[exp(curve) | bin], shaped (bins, classes), for the q under which the model's numbers are the sample's.

    f itself favours the numbers at which it is far from 0, so q is not the sample's own distribution. It is found by
    iterative scaling, as in Vardi's *Empirical Distributions in Selection Bias Models* (1985). ``class_weights`` is
    shaped (classes, rows). A bin without numbers gets the curve at its ``typical`` one.
    """
    n_bins = len(typical)
    bin_logs = curve(typical)
    has_number = sample.places >= 0
    row_bins = bins[sample.places[has_number]]
    by_class = np.column_stack([np.bincount(row_bins, weights[has_number], n_bins) for weights in class_weights])
    is_reached = by_class.sum(axis=1) > 0
    shares = np.maximum(by_class / np.where(is_reached, by_class.sum(axis=1), 1.0)[:, None], _LEAST_SHARE)

    # Only the curve's differences between classes count, so it is centred, as in Equation 5.
    values = curve(sample.values)
    values -= values.mean(axis=1, keepdims=True)
    starts = np.flatnonzero(np.diff(bins, prepend=-1))
    logs = np.zeros_like(bin_logs)
    logs[bins[starts]] = values[starts]
    for _ in range(_SCALING_ROUNDS):
        posteriors = softmax((values - logs[bins] + log(shares)[bins]).T).T
        expected = np.add.reduceat(sample.weights[:, None] * posteriors, starts)
        expected_shares = np.maximum(expected / expected.sum(axis=1, keepdims=True), _LEAST_SHARE)
        logs[bins[starts]] += log(expected_shares / shares[bins[starts]])
    return np.where(is_reached[:, None], logs, bin_logs)
