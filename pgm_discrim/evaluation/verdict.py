"""What an evaluation comes to, in plain words. A flaw is named only if it is beyond chance, and large."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd

from pgm_discrim.evaluation.predictions import Predictions
from pgm_discrim.render.one_row import percent
from pgm_discrim.render.sections import names
from pgm_discrim.support.arrays import Floats, Ints, logsumexp
from pgm_discrim.support.wording import counted, option

_FEWEST_ROWS = 20  # With fewer, no verdict is given.
_LEVEL = 0.01  # Of each test.
_SHARE_ODDS = 1.25  # The ratio of odds from which two class shares differ enough to matter.
_SLOPES = (0.85, 1.2)  # A calibration slope between these is near enough to 1.
_LARGE_ERROR = 0.03  # A calibration error that matters.
_LEAST_LOG = -30.0  # Where log-probabilities are cut off for the slope, so that one row cannot decide it.
_MOST_CELLS = 2**20  # Rows times classes, past which evenly spaced rows give the slope.


def verdict(found: Predictions, calibration: pd.DataFrame, calibration_error: float) -> list[str]:
    """The verdict's sentences: whether the model has skill, and then what is wrong with its probabilities."""
    logs, labels, classes = found.logs, found.labels, found.domain.classes
    if len(labels) < _FEWEST_ROWS:
        return [f"With {counted(len(labels), 'labelled row')}, there are too few to judge the model."]
    if len(np.unique(labels)) == 1:
        return [
            f"Every row is of the class {classes[labels[0]]}, so these rows cannot show how well the model tells "
            f"classes apart."
        ]
    faults = [*_shares(found), *_confidence(logs, labels)]
    if not faults and calibration_error > _LARGE_ERROR and _misfits(calibration):
        faults.append(
            f"It is miscalibrated: its probabilities are off by {100 * calibration_error:.1f} points on average."
        )
    return [_skill(logs, labels), *(faults or ["It is well calibrated, as far as these rows can show."])]


def cautions(found: Predictions, fitted: bool) -> Iterator[str]:
    """What the scores leave unsaid. ``fitted`` is whether the model is an estimator that may have seen the rows."""
    if fitted:
        yield f"If it was fitted on these rows, the scores flatter it. Use other rows, or {option('folds', 5)}."
    if found.findings.passed_over:
        yield (
            f"Not used, as no tests for {found.domain.target_name}: {names(found.findings.passed_over)}. To use such "
            f"a column, name it with {option('variables')}."
        )
    if assumed := found.findings.assumed:
        states = names(f"{name} = {state}" for name, state in assumed.items())
        yield f"Where a case does not say, the file's default states were assumed: {states}."
    if found.contradicts.any():
        yield (
            f"The model gives probability zero to the findings of {counted(int(found.contradicts.sum()), 'scored row')}"
            f", such as {found.index.name or 'row'} {found.index[found.contradicts][0]}. Correct them, or its zeros."
        )


def _skill(logs: Floats, labels: Ints) -> str:
    """By the log-loss and by the Brier score, since a few confident errors can decide the first."""
    shares, truth = np.bincount(labels, minlength=len(logs)) / len(labels), labels == np.arange(len(logs))[:, None]

    def how(gains: Floats) -> str:
        if abs(gains.mean()) <= 1.96 * gains.std(ddof=1) / math.sqrt(len(gains)):
            return "no better, beyond chance,"
        return "better" if gains.mean() > 0 else "worse"

    by_log = how(np.maximum(logs[labels, np.arange(len(labels))], _LEAST_LOG) - np.log(shares[labels]))
    by_brier = how(((shares[:, None] - truth) ** 2 - (np.exp(logs) - truth) ** 2).sum(axis=0))
    sentence = f"The model's probabilities are {by_brier} than always answering the class shares"
    if by_log == by_brier:
        return f"{sentence}."
    return (
        f"{sentence}, by the Brier score. By the log-loss, which weighs confident errors more, they are "
        f"{by_log.rstrip(',')}."
    )


def _shares(found: Predictions) -> list[str]:
    """Whether some class is more or less common than predicted, and than in the model's own population."""
    from scipy.stats import norm

    chances, n = found.chances, len(found.labels)
    seen, expected = np.bincount(found.labels, minlength=len(chances)) / n, chances.mean(axis=1)
    z = n * np.abs(seen - expected) / np.sqrt((chances * (1 - chances)).sum(axis=1) + 1)
    shares = expected if found.prior is None else found.prior
    z = np.minimum(z, n * np.abs(seen - shares) / np.sqrt(n * shares * (1 - shares) + 1))
    odds = (n * seen + 0.5) / (n * (1 - seen) + 0.5) * (n * (1 - shares) + 0.5) / (n * shares + 0.5)
    differ = (z > norm.isf(_LEVEL / 2 / len(z))) & (np.abs(np.log(odds)) > math.log(_SHARE_ODDS))
    if not differ.any():
        return []
    k = int(np.where(differ, z, -1).argmax()) if found.domain.positive is None else found.domain.positive
    facts = f"{found.domain.classes[k]} is {percent(seen[k])} of these rows"
    if found.prior is None:
        return [f"The class shares differ: {facts}, where the model expects {percent(expected[k])}."]
    return [f"The class shares differ: {facts}, and {percent(found.prior[k])} in the model. See with_prevalence."]


def _confidence(logs: Floats, labels: Ints) -> list[str]:
    """Cox's calibration slope, with a free intercept for each class, and its likelihood-ratio test against 1."""
    from scipy.optimize import minimize
    from scipy.stats import chi2

    step = -(-logs.size // _MOST_CELLS)
    logs, labels = np.maximum(logs[:, ::step], _LEAST_LOG), labels[::step]
    truth = labels == np.arange(len(logs))[:, None]

    def loss(values: Floats) -> tuple[float, Floats]:
        scores = values[0] * logs + values[1:, None]
        scores -= logsumexp(scores, axis=0)
        residuals = np.exp(scores) - truth
        return -float(scores[truth].sum()), np.append((residuals * logs).sum(), residuals.sum(axis=1))

    start, free = np.append(1.0, np.zeros(len(logs))), [(None, None)] * len(logs)
    fixed, best = (
        minimize(loss, start, jac=True, method="L-BFGS-B", bounds=[own, *free]) for own in ((1, 1), (None, None))
    )
    if chi2.sf(2 * (fixed.fun - best.fun), 1) > _LEVEL or _SLOPES[0] < (slope := best.x[0]) < _SLOPES[1]:
        return []
    if slope < 0 and best.fun < _entropy(labels) - chi2.isf(_LEVEL, 1) / 2:
        return [
            f"Its probabilities point the wrong way: the calibration slope is {slope:.2f}, where 1 is right. Check "
            "whether the labels are swapped."
        ]
    how, extreme = ("overconfident", "more") if slope < 1 else ("underconfident", "less")
    return [
        f"It is {how}: its probabilities are {extreme} extreme than these rows bear out. The calibration slope is "
        f"{slope:.2f}, where 1 is right."
    ]


def _entropy(labels: Ints) -> float:
    """The summed log-loss of the class shares."""
    return -float(np.log(np.bincount(labels)[labels] / len(labels)).sum())


def _misfits(calibration: pd.DataFrame) -> bool:
    """Hosmer and Lemeshow's test on the bins."""
    from scipy.stats import chi2

    rows, predicted, observed = calibration[["rows", "predicted", "observed"]].to_numpy().T
    statistic = ((rows * (observed - predicted)) ** 2 / (rows * predicted * (1 - predicted) + 0.25)).sum()
    return bool(chi2.sf(statistic, len(rows)) < _LEVEL)
