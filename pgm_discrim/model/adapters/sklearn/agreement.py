"""Checks of a converted function against the scikit-learn estimator that it came from.

The terms are read from one number in each bin, and from one of the estimator's methods. So f can still differ from
the estimator elsewhere in a bin, or from its other methods.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pgm_discrim.core.function import DiscriminationFunction
from pgm_discrim.errors import InputError, warn
from pgm_discrim.model.adapters.sklearn.scoring import EstimatorInputs, inside, last_step
from pgm_discrim.rows.domain import StateSpace
from pgm_discrim.support.arrays import Codes, Floats, softmax

_ROWS = 2048
"""How many random rows a check scores. A difference on 0.3% of all rows is then missed once in 500 times."""
_FAR = 1000.0
"""An unbounded bin is also probed this many times the size of its finite end away from that end."""
_CHECKED_ROWS = 20_000
"""The most rows of the user's that are compared too."""
_LEAST_GAP = 1e-6
"""A smaller difference in a probability, or margin of one class over another, is put down to rounding."""


def random_rows(domain: StateSpace, n_rows: int, rng: np.random.Generator) -> Codes:
    """Rows of codes, with all states equally likely."""
    return rng.integers(np.array(domain.sizes, dtype=int)[:, None], size=(len(domain), n_rows)).astype(np.int16)


def require_agreement(
    f: DiscriminationFunction, inputs: EstimatorInputs, landmarks: Mapping[int, Iterable[float]]
) -> None:
    """Raise unless f is the estimator's score on rows that hold every state, and numbers at and beside every cut.

    ``landmarks`` has, for the position of each variable that the estimator bins, the numbers at which the score is
    known to be able to jump: the discretisers' cuts and the imputers' markers of a missing value.
    """
    domain, rng = inputs.domain, np.random.default_rng(0)
    points = {i: own for i, marks in landmarks.items() if len(own := _probe_points(domain, i, marks))}
    n_rows = max([_ROWS, *(2 * size for size in (*map(len, points.values()), *domain.sizes))])
    codes = np.zeros((len(domain), n_rows), dtype=np.int16)
    for i, size in enumerate(domain.sizes):
        codes[i] = rng.permutation(np.resize(np.arange(size), n_rows))
    if (error := _errors(f, codes, inputs.potentials(codes)).max()) > 0:
        raise InputError(
            f"The model, as read, misses its own scores by up to {error:.2g}. It may use an option that cannot be "
            "converted: pass its score to from_callable."
        )
    numbers = {i: rng.permutation(np.resize(own, n_rows)) for i, own in points.items()}
    for i, column in numbers.items():
        codes[i] = domain.matchers[i].bin(column)

    def differing(moved: Sequence[int]) -> Any:
        """The rows whose scores are not f's when these variables take their probe points."""
        return np.flatnonzero(_errors(f, codes, inputs.potentials(codes, {i: numbers[i] for i in moved})))

    order = list(numbers)
    if not order or not len(differing(order)):
        return
    # Bisect for a variable that changes a score when it joins those before it.
    low, high = 0, len(order)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if len(differing(order[:middle])) else (middle, high)
    i, row = order[low], differing(order[:high])[0]
    raise InputError(
        f"The estimator's score changes within the bin {domain.states[i][codes[i, row]]} of {domain.variables[i]!r}, "
        "so no table over these bins can hold it. Let that column reach the classifier through KBinsDiscretizer "
        "alone and keep its bins, or list the column's exact values in state_names."
    )


def require_agreement_on(f: DiscriminationFunction, inputs: EstimatorInputs, frame: pd.DataFrame, table: Any) -> None:
    """The same on the user's complete rows. ``table`` is ``frame`` as the estimator takes it."""
    codes = f.coded.encoder.rows(frame[:_CHECKED_ROWS], on_unknown="missing", quiet=True).codes()
    if not (complete := ~f.coded.domain.has_gaps(codes) & frame[:_CHECKED_ROWS].notna().all(axis=1).to_numpy()).any():
        return
    errors = _errors(f, codes[:, complete], inputs.potentials_of(table[:_CHECKED_ROWS][complete]))
    if errors.any():
        raise InputError(
            f"f would miss the model's score on {np.count_nonzero(errors):,} of {len(errors):,} complete rows of data, "
            f"by up to {errors.max():.2g}. The pipeline may round those rows in another precision: fit it on float64."
        )


def _errors(f: DiscriminationFunction, codes: Codes, expected: Floats) -> Floats:
    """How far f's log-probabilities are from those of the ``expected`` scores in each row, or 0 within rounding."""
    size = np.abs(expected).max(where=np.isfinite(expected), initial=1.0)
    with np.errstate(invalid="ignore"):
        ours, theirs = (scores - scores.max(axis=0) for scores in (f.coded.scores(codes), expected))
        errors = np.where((ours == theirs) | (np.isnan(ours) & np.isnan(theirs)), 0.0, np.abs(ours - theirs))
    errors = np.nan_to_num(errors, nan=np.inf).max(axis=0)
    return np.where(errors > f.coded.precision * (1 + size) * max(1, len(f.coded.tables)) ** 0.5, errors, 0.0)


def _probe_points(domain: StateSpace, position: int, landmarks: Iterable[float]) -> Floats:
    """Numbers in a variable's bins: several across each, and those at and beside every end and landmark."""
    bins: list[Any] = [state for state in domain.states[position] if isinstance(state, pd.Interval)]
    ends = np.array([*landmarks, *(end for state in bins for end in (state.left, state.right))], dtype=np.float64)
    ends = ends[np.isfinite(ends)]
    spread = [ends, np.nextafter(ends, np.inf), np.nextafter(ends, -np.inf), np.array([*map(inside, bins)])]
    spread += [np.linspace(state.left, state.right, 6) for state in bins if math.isfinite(state.length)]
    spread += [ends + sign * _FAR * (1 + np.abs(ends)) for sign in (-1, 1)]
    singles = [state for state in domain.states[position] if isinstance(state, int | float)]
    points = np.setdiff1d(np.concatenate(spread), singles)  # A number that is a state belongs to no bin.
    return np.asarray(points[domain.matchers[position].bin(points) >= 0])


def warn_of_disagreement(f: DiscriminationFunction, inputs: EstimatorInputs) -> None:
    """Warn, with the size of the gap, if f's labels or probabilities are not the estimator's on random rows."""
    if (sample := _possible_rows(f, inputs)) is None:
        return
    scores, table, tolerance = sample
    gaps, advice = [], []
    if callable(getattr(last_step(inputs.estimator), "objective", None)):  # It then has raw scores alone.
        return
    if (labels := _answer(inputs.estimator, "predict", table)) is not None and labels.size == scores.shape[1]:
        picks = f.coded.domain.class_index.get_indexer(pd.Index(labels.ravel()))
        behind = scores.max(axis=0) - scores[picks, np.arange(len(picks))]  # A tie may go either way.
        if changed := int(((picks < 0) | (behind > tolerance)).sum()):
            gaps.append(f"its predict gives another label for {changed:,} of them ({changed / len(picks):.1%})")
            advice.append("f picks the class with the highest score, so apply any other threshold yourself.")
    if (probabilities := _answer(inputs.estimator, "predict_proba", table)) is not None:
        gap = _largest_gap(scores, probabilities.T)
        if gap > tolerance:
            gaps.append(f"its predict_proba differs from f's probabilities by up to {gap:.2g}")
            advice.append(_way_to_match(scores, probabilities.T, tolerance))
    if gaps:
        warn(
            f"f is the score of the {type(inputs.estimator).__name__}, but on {scores.shape[1]:,} random rows "
            f"{', and '.join(gaps)}. {' '.join(advice)}"
        )


def is_margin(f: DiscriminationFunction, inputs: EstimatorInputs) -> bool:
    """Whether f is a score of its own scale: the estimator has no probabilities, or others than f gives."""
    if callable(getattr(last_step(inputs.estimator), "objective", None)):  # Its raw scores are all that it has.
        return False
    if not hasattr(inputs.estimator, "predict_proba"):
        return True
    if (sample := _possible_rows(f, inputs)) is None:
        return False
    scores, table, tolerance = sample
    probabilities = _answer(inputs.estimator, "predict_proba", table)
    return probabilities is None or _largest_gap(scores, probabilities.T) > tolerance


def _possible_rows(f: DiscriminationFunction, inputs: EstimatorInputs) -> tuple[Floats, Any, float] | None:
    """f's scores of random rows that it allows, the estimator's input for them, and what rounding may change."""
    codes = random_rows(inputs.domain, _ROWS, np.random.default_rng(0))
    scores = f.coded.scores(codes)
    possible = np.isfinite(scores.max(axis=0))
    if not possible.any():
        return None
    scores = scores[:, possible]
    tolerance = max(_LEAST_GAP, f.coded.precision * float(np.abs(scores[np.isfinite(scores)]).max()))
    return scores, inputs.table(codes[:, possible]), tolerance


def _answer(estimator: Any, method: str, table: Any) -> Any:
    """The result of one of the estimator's methods as an array, or None if it does not offer that method."""
    with contextlib.suppress(NotImplementedError), np.errstate(all="ignore"):
        return np.asarray(getattr(estimator, method)(table)) if hasattr(estimator, method) else None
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
