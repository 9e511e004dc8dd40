"""Binning raw numbers on request, for a score that changes with every number, and saying how far off that is."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pgm_discrim.core.function import DiscriminationFunction
from pgm_discrim.errors import InputError, warn
from pgm_discrim.model.adapters.sklearn.scoring import EstimatorInputs
from pgm_discrim.rows.bins import bin_medians, checked_cuts, quantile_cuts
from pgm_discrim.support.arguments import require_count
from pgm_discrim.support.arrays import Floats, softmax
from pgm_discrim.support.wording import counted, listing


@dataclass(frozen=True)
class RequestedBins:
    """One column's cuts, and the number at which each bin is scored."""

    cuts: list[float]
    centers: tuple[float, ...]


def requested_bins(
    bins: Any, names: Sequence[Hashable], numeric: Sequence[int], frame: pd.DataFrame | None
) -> dict[int, RequestedBins]:
    """The ``bins`` option by input. A number of bins applies to the ``numeric`` inputs."""
    if bins is None:
        return {}
    if isinstance(bins, Mapping):
        cuts = {names.index(name): own for name, own in checked_cuts(bins, names).items()}
    elif frame is None:
        raise InputError("A number of bins needs rows to take quantiles from. Pass data=, or bins={column: cuts}.")
    else:
        n_bins = require_count("bins", bins, 2)
        cuts = {j: quantile_cuts(*_tally(frame, j), n_bins) for j in numeric}
    if frame is None:
        if few := [names[j] for j, own in cuts.items() if len(own) < 2]:
            raise InputError(f"One cut does not say how wide the bins of {listing(few)} are. Pass data=, or more cuts.")
        return {j: RequestedBins(own, tuple(_spans(own).mean(axis=0).tolist())) for j, own in cuts.items()}
    return {j: RequestedBins(own, bin_medians(*_tally(frame, j), own)) for j, own in cuts.items()}


def medians_in(frame: Any, j: int, states: Sequence[Any]) -> tuple[float, ...]:
    """The median of column j in each of these states, if they are bins that cover the line; and else nothing."""
    if not all(isinstance(state, pd.Interval) for state in states) or frame.iloc[:, j].isna().all():
        return ()
    if (states[0].left, states[-1].right) != (-np.inf, np.inf):
        return ()
    cuts = [state.left if state.closed_left else np.nextafter(state.left, np.inf) for state in states[1:]]
    return bin_medians(*_tally(frame, j), cuts)


def _numbers(frame: pd.DataFrame, j: int) -> Floats:
    try:
        return frame.iloc[:, j].to_numpy(dtype=np.float64, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"{frame.columns[j]!r} cannot be binned: {error}. List its states in state_names.") from error


def _tally(frame: pd.DataFrame, j: int) -> tuple[Floats, Floats]:
    numbers = _numbers(frame, j)
    values, counts = np.unique(numbers[np.isfinite(numbers)], return_counts=True)
    if not len(values):
        raise InputError(f"data has no number in {frame.columns[j]!r}, so it cannot be binned. Pass the training rows.")
    return values, counts.astype(np.float64)


def _spans(cuts: list[float]) -> Floats:
    """Each bin's least and greatest number, shaped (2, bins). An outer bin is taken to be as wide as its neighbour."""
    ends = np.array([2 * cuts[0] - cuts[1], *cuts, 2 * cuts[-1] - cuts[-2]])
    return np.array([ends[:-1], np.nextafter(ends[1:], -np.inf)])


def report_error(
    f: DiscriminationFunction, scorer: EstimatorInputs, asked: Mapping[int, RequestedBins], frame: pd.DataFrame | None
) -> None:
    """Warn of the largest difference between f and the estimator: on the user's rows, or else anywhere in the bins."""
    binned = {scorer.inputs.index(j): j for j in asked}
    if frame is None:
        spans = {i: _spans(asked[j].cuts) for i, j in binned.items()}
        error = f"{_bound(f, scorer, spans):.3g} in log-odds, for numbers within one bin's width of the outer cuts"
    else:
        codes = f.coded.encoder.rows(frame, on_unknown="missing", quiet=True).codes()
        complete = ~f.coded.domain.has_gaps(codes)
        if not complete.any():
            raise InputError("data has no complete row on which to measure the error of the bins. Pass some.")
        codes = codes[:, complete]
        ours = f.coded.scores(codes)
        theirs = scorer.potentials(codes, {i: _numbers(frame, j)[complete] for i, j in binned.items()})
        finite = np.isfinite(ours).all() and np.isfinite(theirs).all()  # A probability of zero has no log-odds.
        error = f"{np.ptp(ours - theirs, axis=0).max():.3g} in log-odds and " if finite else ""
        error += (
            f"{np.abs(softmax(ours) - softmax(theirs)).max():.2g} in probability, on data's "
            f"{counted(codes.shape[1], 'complete row')}"
        )
    warn(f"f is approximate, since it bins {listing(f.variables[i] for i in binned)}. The largest error is {error}.")


def _bound(f: DiscriminationFunction, scorer: EstimatorInputs, spans: Mapping[int, Floats]) -> float:
    """The largest error of an additive score: each column's worst, at an end of one of its bins, added up."""
    if any(len(table.scope) > 1 and not spans.keys().isdisjoint(table.scope) for table in f.coded.tables):
        raise InputError("The binned columns interact with others, so their error can only be measured. Pass data=.")
    worst = np.zeros((len(f.classes), len(f.classes)))
    for i, span in spans.items():
        codes = np.zeros((len(f.variables), span.size), dtype=np.int16)
        codes[i] = np.tile(np.arange(span.shape[1]), 2)
        ours, theirs = f.coded.scores(codes), scorer.potentials(codes, {i: span.ravel()})
        if not (np.isfinite(ours).all() and np.isfinite(theirs).all()):
            raise InputError("The estimator gives zeros, so the error can only be measured. Pass data=.")
        errors = theirs - ours
        worst += (errors[:, None] - errors[None, :]).max(axis=2)
    return float(worst.max())
