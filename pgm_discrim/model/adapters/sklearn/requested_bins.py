"""Binning raw numbers on request, for a score that changes with every number, and saying how far off that is."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pgm_discrim.core.function import DiscriminationFunction
from pgm_discrim.errors import InputError, warn
from pgm_discrim.model.adapters.sklearn.scoring import EstimatorScorer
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
        cuts_by_input = {names.index(name): cuts for name, cuts in checked_cuts(bins, names).items()}
    elif frame is None:
        raise InputError("A number of bins needs rows to take quantiles from. Pass data=, or bins={column: cuts}.")
    else:
        n_bins = require_count("bins", bins, 2)
        cuts_by_input = {j: quantile_cuts(*value_counts(frame, j), n_bins) for j in numeric}

    if frame is not None:
        return {j: RequestedBins(cuts, bin_medians(*value_counts(frame, j), cuts)) for j, cuts in cuts_by_input.items()}
    too_few = [names[j] for j, cuts in cuts_by_input.items() if len(cuts) < 2]
    if too_few:
        raise InputError(f"One cut does not say how wide the bins of {listing(too_few)} are. Pass data=, or more cuts.")
    return {j: RequestedBins(cuts, _midpoints(cuts)) for j, cuts in cuts_by_input.items()}


def medians_in(frame: Any, j: int, states: Sequence[Any]) -> tuple[float, ...]:
    """The median of column j in each of these states, if they are bins that cover all numbers; or else nothing."""
    if not all(isinstance(state, pd.Interval) for state in states) or frame.iloc[:, j].isna().all():
        return ()
    if (states[0].left, states[-1].right) != (-np.inf, np.inf):
        return ()
    cuts = [state.left if state.closed_left else np.nextafter(state.left, np.inf) for state in states[1:]]
    return bin_medians(*value_counts(frame, j), cuts)


def _numbers(frame: pd.DataFrame, j: int) -> Floats:
    """Column j as floats, with NaN for a missing value."""
    try:
        return frame.iloc[:, j].to_numpy(dtype=np.float64, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{frame.columns[j]!r} is no column of numbers: {error}. List its states in state_names."
        ) from error


def value_counts(frame: pd.DataFrame, j: int) -> tuple[Floats, Floats]:
    """The different finite numbers in column j, in order, and how often each occurs."""
    numbers = _numbers(frame, j)
    values, counts = np.unique(numbers[np.isfinite(numbers)], return_counts=True)
    if not len(values):
        raise InputError(f"data has no number in {frame.columns[j]!r}. Pass the training rows.")
    return values, counts.astype(np.float64)


def _spans(cuts: list[float]) -> Floats:
    """Each bin's least and greatest number, shaped (2, bins). An outer bin is taken to be as wide as its neighbour."""
    ends = np.array([2 * cuts[0] - cuts[1], *cuts, 2 * cuts[-1] - cuts[-2]])
    return np.array([ends[:-1], np.nextafter(ends[1:], -np.inf)])


def _midpoints(cuts: list[float]) -> tuple[float, ...]:
    return tuple(_spans(cuts).mean(axis=0).tolist())


def warn_of_binning_error(
    f: DiscriminationFunction,
    scorer: EstimatorScorer,
    requested: Mapping[int, RequestedBins],
    frame: pd.DataFrame | None,
) -> None:
    """Warn of the largest difference between f and the estimator: on the user's rows, or else anywhere in the bins."""
    input_by_variable = {scorer.inputs.index(j): j for j in requested}
    if frame is None:
        spans = {i: _spans(requested[j].cuts) for i, j in input_by_variable.items()}
        bound = _error_bound(f, scorer, spans)
        error = f"{bound:.3g} in log-odds, for numbers within one bin's width of the outer cuts"
    else:
        error = _measured_error(f, scorer, input_by_variable, frame)
    binned = listing(f.variables[i] for i in input_by_variable)
    warn(f"f is approximate, since it bins {binned}. The largest error is {error}.")


def _measured_error(
    f: DiscriminationFunction, scorer: EstimatorScorer, input_by_variable: Mapping[int, int], frame: pd.DataFrame
) -> str:
    """The largest error on the user's complete rows, in words. ``input_by_variable`` has the binned variables."""
    rows = f.coded.encoder.rows(frame, on_unknown="missing", quiet=True)
    evidence = rows.evidence(None, "refuse")
    codes = evidence.codes
    is_complete = ~f.coded.domain.has_gaps(codes)
    if not is_complete.any():
        raise InputError("data has no complete row on which to measure the error of the bins. Pass some.")
    codes = codes[:, is_complete]
    binned_scores = f.coded.class_scores(evidence.where(is_complete))
    numbers = {i: rows.numbers(i)[is_complete] for i in (*input_by_variable, *f.coded.encoder.number_terms)}
    exact_scores = scorer.potentials(codes, numbers)

    in_log_odds = ""
    if np.isfinite(binned_scores).all() and np.isfinite(exact_scores).all():  # A probability of zero has no log-odds.
        log_odds_error = np.ptp(binned_scores - exact_scores, axis=0).max()
        in_log_odds = f"{log_odds_error:.3g} in log-odds and "
    probability_error = np.abs(softmax(binned_scores) - softmax(exact_scores)).max()
    return f"{in_log_odds}{probability_error:.2g} in probability, on data's {counted(codes.shape[1], 'complete row')}"


def _error_bound(f: DiscriminationFunction, scorer: EstimatorScorer, spans: Mapping[int, Floats]) -> float:
    """The largest error of an additive score: each column's worst, at an end of one of its bins, added up."""
    if any(len(table.scope) > 1 and not spans.keys().isdisjoint(table.scope) for table in f.coded.tables):
        raise InputError("The binned columns interact with others, so their error can only be measured. Pass data=.")
    worst_by_class_pair = np.zeros((len(f.classes), len(f.classes)))
    for i, span in spans.items():
        # One row for the lower end of each bin, and then one for each upper end.
        codes = np.zeros((len(f.variables), span.size), dtype=np.int16)
        codes[i] = np.tile(np.arange(span.shape[1]), 2)
        binned_scores = f.coded.scores(codes)
        exact_scores = scorer.potentials(codes, {i: span.ravel()})
        if not (np.isfinite(binned_scores).all() and np.isfinite(exact_scores).all()):
            raise InputError("The estimator gives zeros, so the error can only be measured. Pass data=.")
        errors = exact_scores - binned_scores
        worst_by_class_pair += (errors[:, None] - errors[None, :]).max(axis=2)
    return float(worst_by_class_pair.max())
