"""Checks of a converted function against the scikit-learn estimator that it came from.

The terms are read from one number in each bin, and from one of the estimator's methods. So f can still differ from
the estimator elsewhere in a bin, or from its other methods.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pgm_discrim.core.function import DiscriminationFunction
from pgm_discrim.errors import InputError, warn
from pgm_discrim.model.adapters.callables import random_rows
from pgm_discrim.model.adapters.sklearn.scoring import EstimatorScorer, last_step, stand_in_number
from pgm_discrim.rows.domain import StateSpace
from pgm_discrim.rows.evidence import Evidence
from pgm_discrim.support.arrays import Codes, Floats, softmax

_RANDOM_ROWS = 2048
"""How many random rows a check scores. A difference on 0.3% of all rows is then missed once in 500 times."""
_FAR = 1000.0
"""An unbounded bin is also probed this many times the size of its finite end away from that end."""
_POINTS_PER_BIN = 6
"""How many evenly spaced numbers probe a bounded bin, its ends included: a round figure."""
_MAX_USER_ROWS = 20_000
"""The most rows of the user's that are compared too."""
_LEAST_GAP = 1e-6
"""A smaller difference in a probability, or margin of one class over another, is put down to rounding."""


class _Sample(NamedTuple):
    """Random rows that f allows.

    Attributes
    ----------
    scores
        f's scores, shaped (classes, rows).
    X
        The rows as the estimator takes them.
    tolerance
        How much rounding may change a score or a probability.
    """

    scores: Floats
    X: Any
    tolerance: float


def require_agreement(
    f: DiscriminationFunction, scorer: EstimatorScorer, landmarks: Mapping[int, Iterable[float]]
) -> None:
    """Raise unless f is the estimator's score on rows that hold every state, and numbers at and beside every cut.

    ``landmarks`` has, for the position of each variable that the estimator bins, the numbers at which the score is
    known to be able to jump: the discretisers' cuts and the imputers' markers of a missing value.
    """
    domain = scorer.domain
    rng = np.random.default_rng(0)
    probe_points = {}
    for i, marks in landmarks.items():
        points = _probe_points(domain, i, marks)
        if len(points):
            probe_points[i] = points

    # There are enough rows for each state and each probe point to occur twice.
    value_counts = [*map(len, probe_points.values()), *domain.sizes]
    n_rows = max(_RANDOM_ROWS, 2 * max(value_counts, default=0))
    codes = np.zeros((len(domain), n_rows), dtype=np.int16)
    for i, size in enumerate(domain.sizes):
        codes[i] = rng.permutation(np.resize(np.arange(size), n_rows))
    error = _errors(f, Evidence(codes), scorer.potentials(codes)).max()
    if error > 0:
        raise InputError(
            f"The model, as read, misses its own scores by up to {error:.2g}. It may use an option that cannot be "
            "converted: pass its score to from_callable."
        )

    numbers = {i: rng.permutation(np.resize(points, n_rows)) for i, points in probe_points.items()}
    for i, column in numbers.items():
        codes[i] = domain.matchers[i].bin(column)
    _require_constant_in_bins(f, scorer, codes, numbers)


def _require_constant_in_bins(
    f: DiscriminationFunction, scorer: EstimatorScorer, codes: Codes, numbers: Mapping[int, Floats]
) -> None:
    """Raise, naming a bin, unless the estimator gives f's scores when some variables take these ``numbers``.

    ``codes`` has the rows, with each of those numbers as its bin.
    """
    variables = list(numbers)

    def differing_rows(n_probed: int) -> Any:
        """The rows whose scores are not f's when the first ``n_probed`` variables take their numbers."""
        probed = {i: numbers[i] for i in variables[:n_probed]}
        return np.flatnonzero(_errors(f, Evidence(codes), scorer.potentials(codes, probed)))

    if not variables or not len(differing_rows(len(variables))):
        return

    # Bisect for a variable that changes a score when it joins those before it.
    n_agreeing = 0
    n_differing = len(variables)
    while n_differing - n_agreeing > 1:
        middle = (n_agreeing + n_differing) // 2
        if len(differing_rows(middle)):
            n_differing = middle
        else:
            n_agreeing = middle
    variable = variables[n_agreeing]
    row = differing_rows(n_differing)[0]
    state = scorer.domain.states[variable][codes[variable, row]]
    raise InputError(
        f"The estimator's score changes within the bin {state} of {scorer.domain.variables[variable]!r}, "
        "so no table over these bins can hold it. Let that column reach the classifier through KBinsDiscretizer "
        "alone and keep its bins, or list the column's exact values in state_names."
    )


def require_agreement_on(f: DiscriminationFunction, scorer: EstimatorScorer, frame: pd.DataFrame, X: Any) -> None:
    """Raise unless f is the estimator's score on the user's complete rows.

    ``X`` is ``frame`` as the estimator takes it.
    """
    frame = frame[:_MAX_USER_ROWS]
    evidence = f.coded.encoder.rows(frame, on_unknown="missing", quiet=True).evidence(None, "refuse")
    is_complete = ~f.coded.domain.has_gaps(evidence.codes) & frame.notna().all(axis=1).to_numpy()
    if not is_complete.any():
        return
    expected = scorer.potentials_of(X[:_MAX_USER_ROWS][is_complete])
    errors = _errors(f, evidence.where(is_complete), expected)
    if errors.any():
        raise InputError(
            f"f would miss the model's score on {np.count_nonzero(errors):,} of {len(errors):,} complete rows of data, "
            f"by up to {errors.max():.2g}. The pipeline may round those rows in another precision: fit it on float64."
        )


def _errors(f: DiscriminationFunction, rows: Evidence, expected: Floats) -> Floats:
    """How far f's log-probabilities are from those of the ``expected`` scores in each row, or 0 within rounding."""
    magnitude = np.abs(expected).max(where=np.isfinite(expected), initial=1.0)
    tolerance = f.coded.precision * (1 + magnitude) * max(1, len(f.coded.tables)) ** 0.5
    with np.errstate(invalid="ignore"):
        actual = f.coded.class_scores(rows)
        actual = actual - actual.max(axis=0)
        expected = expected - expected.max(axis=0)
        is_same = (actual == expected) | (np.isnan(actual) & np.isnan(expected))
        errors = np.where(is_same, 0.0, np.abs(actual - expected))
    errors = np.nan_to_num(errors, nan=np.inf).max(axis=0)
    return np.where(errors > tolerance, errors, 0.0)


def _probe_points(domain: StateSpace, position: int, landmarks: Iterable[float]) -> Floats:
    """Numbers in a variable's bins: several across each, and those at and beside every end and landmark."""
    states = domain.states[position]
    bins: list[Any] = [state for state in states if isinstance(state, pd.Interval)]
    ends = np.array([*landmarks, *(end for state in bins for end in (state.left, state.right))], dtype=np.float64)
    ends = ends[np.isfinite(ends)]

    beside_ends = [np.nextafter(ends, np.inf), np.nextafter(ends, -np.inf)]
    within_bins = [np.array([*map(stand_in_number, bins)])]
    within_bins += [
        np.linspace(state.left, state.right, _POINTS_PER_BIN) for state in bins if math.isfinite(state.length)
    ]
    far_from_ends = [ends + sign * _FAR * (1 + np.abs(ends)) for sign in (-1, 1)]
    candidates = np.concatenate([ends, *beside_ends, *within_bins, *far_from_ends])

    number_states = [state for state in states if isinstance(state, int | float)]
    points = np.setdiff1d(candidates, number_states)  # A number that is a state belongs to no bin.
    return np.asarray(points[domain.matchers[position].bin(points) >= 0])


def warn_of_disagreement(f: DiscriminationFunction, scorer: EstimatorScorer) -> None:
    """Warn, with the size of the gap, if f's labels or probabilities are not the estimator's on random rows."""
    sample = _possible_rows(f, scorer)
    if sample is None or _has_only_raw_scores(scorer.estimator):
        return
    n_rows = sample.scores.shape[1]
    differences = []
    advice = []

    labels = _answer(scorer.estimator, "predict", sample.X)
    if labels is not None and labels.size == n_rows:
        n_changed = _count_other_labels(f, sample, labels)
        if n_changed:
            differences.append(f"its predict gives another label for {n_changed:,} of them ({n_changed / n_rows:.1%})")
            advice.append("f picks the class with the highest score, so apply any other threshold yourself.")

    probabilities = _answer(scorer.estimator, "predict_proba", sample.X)
    if probabilities is not None:
        gap = _largest_gap(sample.scores, probabilities.T)
        if gap > sample.tolerance:
            differences.append(f"its predict_proba differs from f's probabilities by up to {gap:.2g}")
            advice.append(_way_to_match(sample.scores, probabilities.T, sample.tolerance))

    if differences:
        warn(
            f"f is the score of the {type(scorer.estimator).__name__}, but on {n_rows:,} random rows "
            f"{', and '.join(differences)}. {' '.join(advice)}"
        )


def _count_other_labels(f: DiscriminationFunction, sample: _Sample, labels: Any) -> int:
    """How many of the estimator's ``labels`` are not a class with f's highest score. A tie may go either way."""
    class_codes = f.coded.domain.class_index.get_indexer(pd.Index(labels.ravel()))
    shortfall = sample.scores.max(axis=0) - sample.scores[class_codes, np.arange(len(class_codes))]
    return int(((class_codes < 0) | (shortfall > sample.tolerance)).sum())


def _has_only_raw_scores(estimator: Any) -> bool:
    """Whether it is a booster with an objective of the user's own, which gives no labels or probabilities."""
    return callable(getattr(last_step(estimator), "objective", None))


def is_margin(f: DiscriminationFunction, scorer: EstimatorScorer) -> bool:
    """Whether f is a score of its own scale: the estimator has no probabilities, or others than f gives."""
    if _has_only_raw_scores(scorer.estimator):
        return False
    if not hasattr(scorer.estimator, "predict_proba"):
        return True
    sample = _possible_rows(f, scorer)
    if sample is None:
        return False
    probabilities = _answer(scorer.estimator, "predict_proba", sample.X)
    return probabilities is None or _largest_gap(sample.scores, probabilities.T) > sample.tolerance


def _possible_rows(f: DiscriminationFunction, scorer: EstimatorScorer) -> _Sample | None:
    """Draw random rows, and keep those that f allows. It gives None if there are none."""
    codes = random_rows(scorer.domain, _RANDOM_ROWS, np.random.default_rng(0))
    scores = f.coded.scores(codes)
    is_possible = np.isfinite(scores.max(axis=0))
    if not is_possible.any():
        return None
    scores = scores[:, is_possible]
    magnitude = float(np.abs(scores[np.isfinite(scores)]).max())
    tolerance = max(_LEAST_GAP, f.coded.precision * magnitude)
    return _Sample(scores, scorer.estimator_input(codes[:, is_possible]), tolerance)


def _answer(estimator: Any, method: str, X: Any) -> Any:
    """The result of one of the estimator's methods as an array, or None if it does not offer that method."""
    with contextlib.suppress(NotImplementedError), np.errstate(all="ignore"):
        return np.asarray(getattr(estimator, method)(X)) if hasattr(estimator, method) else None
    return None


def _largest_gap(scores: Floats, probabilities: Floats) -> float:
    """How far the probabilities are from those of the scores, where they are numbers. Both are (classes, rows)."""
    return float(np.nan_to_num(np.abs(softmax(scores) - probabilities)).max())


def _way_to_match(scores: Floats, probabilities: Floats, tolerance: float) -> str:
    """Advice on getting the estimator's probabilities: a factor on f if one does it, as for exponential loss."""
    with np.errstate(all="ignore"):
        ratios = np.log(probabilities[1:] / probabilities[0]) / (scores[1:] - scores[0])
    ratios = ratios[np.isfinite(ratios)]
    factor = float(np.median(ratios)) if len(ratios) else 0.0
    if factor > 0 and _largest_gap(factor * scores, probabilities) <= tolerance:
        return f"{factor:.6g} * f has its probabilities."
    return "For its probabilities, pass their logarithm to from_callable."
