"""What an evaluation comes to, in plain words. A flaw is named only if it is beyond chance, and large."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd

from pgm_discrim.evaluation.predictions import Predictions
from pgm_discrim.learning.learners.softmax_regression import ridge, softmax_regression
from pgm_discrim.render.one_row import percent
from pgm_discrim.render.sections import names
from pgm_discrim.support.arrays import Floats, Ints
from pgm_discrim.support.wording import counted, option

_FEWEST_ROWS = 20  # With fewer, no verdict is given.
_TEST_LEVEL = 0.01  # The significance level of each test for a flaw.
_SKILL_Z = 1.96  # The standard errors by which the model must differ from the baseline: a two-sided test at 5%.
_LARGE_ODDS_RATIO = 1.25  # The ratio of odds from which two class shares differ enough to matter.
_LEAST_GOOD_SLOPE = 0.85  # A calibration slope between this and the next is near enough to 1.
_MOST_GOOD_SLOPE = 1.2
_LARGE_ERROR = 0.03  # A calibration error that matters.
_EXTRA_BIN_VARIANCE = 0.25  # One coin toss's variance, added to each bin's so that a nearly certain bin cannot decide.
_LEAST_LOG = -30.0  # Where log-probabilities are cut off in the tests, so that one row cannot decide them.
_MOST_CELLS = 2**20  # Rows times classes, past which evenly spaced rows give the slope.


def verdict(predictions: Predictions, calibration: pd.DataFrame, calibration_error: float) -> list[str]:
    """The verdict's sentences: whether the model has skill, and then what is wrong with its probabilities."""
    labels = predictions.labels
    if len(labels) < _FEWEST_ROWS:
        return [f"With {counted(len(labels), 'labelled row')}, there are too few to judge the model."]
    if len(np.unique(labels)) == 1:
        only_class = predictions.domain.classes[labels[0]]
        return [
            f"Every row is of the class {only_class}, so these rows cannot show how well the model tells classes apart."
        ]

    flaws = [flaw for flaw in (_class_share_flaw(predictions), _confidence_flaw(predictions.logs, labels)) if flaw]
    if not flaws and calibration_error > _LARGE_ERROR and _fails_hosmer_lemeshow(calibration):
        flaws.append(
            f"It is miscalibrated: its probabilities are off by {100 * calibration_error:.1f} points on average."
        )
    skill = _skill_sentence(predictions.logs, labels)
    if not flaws:
        return [skill, "It is well calibrated, as far as these rows can show."]
    return [skill, *flaws]


def cautions(predictions: Predictions) -> Iterator[str]:
    """Sentences on what the scores leave unsaid."""
    findings = predictions.findings
    if findings.passed_over:
        yield (
            f"Not used, as no tests for {predictions.domain.target_name}: {names(findings.passed_over)}. To use such "
            f"a column, name it with {option('variables')}."
        )
    if findings.assumed:
        states = names(f"{name} = {state}" for name, state in findings.assumed.items())
        yield f"Where a case does not say, the file's default states were assumed: {states}."
    if predictions.contradicts.any():
        rows = predictions.index[predictions.contradicts]
        yield (
            f"The model gives probability zero to the findings of {counted(len(rows), 'scored row')}, such as "
            f"{rows.name or 'row'} {rows[0]}. Correct them, or its zeros."
        )


def _skill_sentence(logs: Floats, labels: Ints) -> str:
    """Whether the log-probabilities, shaped (classes, rows), beat always answering the class shares.

    It goes by the Brier score as well as by the log-loss, since a few confident errors can decide the latter.
    """
    shares = np.bincount(labels, minlength=len(logs)) / len(labels)
    is_true_class = labels == np.arange(len(logs))[:, None]

    true_class_logs = np.maximum(logs[labels, np.arange(len(labels))], _LEAST_LOG)
    by_log_loss = _comparison(true_class_logs - np.log(shares[labels]))
    baseline_squares = (shares[:, None] - is_true_class) ** 2
    model_squares = (np.exp(logs) - is_true_class) ** 2
    by_brier = _comparison((baseline_squares - model_squares).sum(axis=0))

    sentence = f"The model's probabilities are {by_brier} than always answering the class shares"
    if by_log_loss == by_brier:
        return f"{sentence}."
    return (
        f"{sentence}, by the Brier score. By the log-loss, which weighs confident errors more, they are "
        f"{by_log_loss.rstrip(',')}."
    )


def _comparison(gains: Floats) -> str:
    """The words for how the model compares with the baseline, by a z-test on each row's gain over it."""
    if abs(gains.mean()) <= _SKILL_Z * gains.std(ddof=1) / math.sqrt(len(gains)):
        return "no better, beyond chance,"
    return "better" if gains.mean() > 0 else "worse"


def _class_share_flaw(predictions: Predictions) -> str | None:
    """A sentence if some class is more or less common than predicted, and than in the model's own population."""
    from scipy.stats import norm

    domain = predictions.domain
    probabilities = predictions.probabilities
    n = len(predictions.labels)
    seen = np.bincount(predictions.labels, minlength=len(probabilities)) / n
    predicted = probabilities.mean(axis=1)
    in_model = predicted if predictions.prior is None else predictions.prior

    # The added 1 and the added halves keep a class with no rows from dividing by zero.
    z_from_predicted = n * np.abs(seen - predicted) / np.sqrt((probabilities * (1 - probabilities)).sum(axis=1) + 1)
    z_from_model = n * np.abs(seen - in_model) / np.sqrt(n * in_model * (1 - in_model) + 1)
    z = np.minimum(z_from_predicted, z_from_model)
    seen_odds = (n * seen + 0.5) / (n * (1 - seen) + 0.5)
    odds_ratios = seen_odds * (n * (1 - in_model) + 0.5) / (n * in_model + 0.5)

    is_beyond_chance = z > norm.isf(_TEST_LEVEL / 2 / len(z))  # Two-sided, with Bonferroni's correction.
    differs = is_beyond_chance & (np.abs(np.log(odds_ratios)) > math.log(_LARGE_ODDS_RATIO))
    if not differs.any():
        return None

    k = int(np.where(differs, z, -1).argmax()) if domain.positive is None else domain.positive
    opening = f"The class shares differ: {domain.classes[k]} is {percent(seen[k])} of these rows"
    if predictions.prior is None:
        return f"{opening}, where the model expects {percent(predicted[k])}."
    return f"{opening}, and {percent(predictions.prior[k])} in the model. See with_prevalence."


def _confidence_flaw(logs: Floats, labels: Ints) -> str | None:
    """A sentence if Cox's calibration slope is far from 1, and a likelihood-ratio test rules 1 out."""
    from scipy.stats import chi2

    stride = math.ceil(logs.size / _MOST_CELLS)
    logs = np.maximum(logs[:, ::stride], _LEAST_LOG)
    labels = labels[::stride]
    _, loss_at_slope_one = _recalibrated(logs, labels, slope_bounds=(1, 1))
    slope, least_loss = _recalibrated(logs, labels, slope_bounds=(None, None))
    p_value = chi2.sf(2 * (loss_at_slope_one - least_loss), 1)
    if p_value > _TEST_LEVEL or _LEAST_GOOD_SLOPE < slope < _MOST_GOOD_SLOPE:
        return None

    if slope < 0 and least_loss < _baseline_loss(labels) - chi2.isf(_TEST_LEVEL, 1) / 2:
        return (
            f"Its probabilities point the wrong way: the calibration slope is {slope:.2f}, where 1 is right. Check "
            "whether the labels are swapped."
        )
    flaw = "overconfident" if slope < 1 else "underconfident"
    more_or_less = "more" if slope < 1 else "less"
    return (
        f"It is {flaw}: its probabilities are {more_or_less} extreme than these rows bear out. The calibration slope "
        f"is {slope:.2f}, where 1 is right."
    )


def _recalibrated(logs: Floats, labels: Ints, slope_bounds: tuple[float | None, float | None]) -> tuple[float, float]:
    """The slope and the summed log-loss of a softmax regression of the labels on the log-probabilities.

    Its coefficients are one slope for all the classes, and then a free intercept for each.
    """
    n_classes, n_rows = logs.shape
    is_true_class = labels == np.arange(n_classes)[:, None]
    coefficients, loss = softmax_regression(
        design=lambda coefficients: coefficients[0] * logs + coefficients[1:, None],
        transpose=lambda residuals: np.append((residuals * logs).sum(), residuals.sum(axis=1)),
        offset=np.zeros(1),
        labels=is_true_class.astype(np.float64),
        weights=np.ones(n_rows),
        penalty=ridge(0.0),
        start=np.append(1.0, np.zeros(n_classes)),
        bounds=[slope_bounds] + [(None, None)] * n_classes,
    )
    return float(coefficients[0]), loss


def _baseline_loss(labels: Ints) -> float:
    """The summed log-loss of always answering the class shares."""
    return -float(np.log(np.bincount(labels)[labels] / len(labels)).sum())


def _fails_hosmer_lemeshow(calibration: pd.DataFrame) -> bool:
    """Whether Hosmer and Lemeshow's test on the bins of a calibration table finds a misfit."""
    from scipy.stats import chi2

    n_rows, predicted, observed = calibration[["rows", "predicted", "observed"]].to_numpy().T
    excess_events = n_rows * (observed - predicted)
    variances = n_rows * predicted * (1 - predicted) + _EXTRA_BIN_VARIANCE
    statistic = (excess_events**2 / variances).sum()
    return bool(chi2.sf(statistic, len(n_rows)) < _TEST_LEVEL)
