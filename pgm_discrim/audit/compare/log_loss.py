"""Which of two classifiers gives the true classes more probability, on the same rows."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from pgm_discrim.fitting.population import log_posteriors
from pgm_discrim.support.arrays import Codes, Floats
from pgm_discrim.support.wording import counted

_TAIL = 0.025  # The probability beyond each end of a 95% interval.
_ROUNDING = 1e-12  # Losses that differ by no more than this are the same.


def compared_log_loss(first_scores: Floats, second_scores: Floats, labels: Codes) -> dict[str, Any] | None:
    """``Comparison.log_loss``, with Student's interval for paired differences; or None if no row has a label."""
    from scipy.stats import t

    labelled = np.flatnonzero(labels >= 0)
    if not len(labelled):
        return None
    first_losses = 0.0 - log_posteriors(first_scores)[labels[labelled], labelled]  # A bare minus would give −0.
    second_losses = 0.0 - log_posteriors(second_scores)[labels[labelled], labelled]
    first = float(first_losses.mean())
    second = float(second_losses.mean())

    difference = 0.0 if abs(second - first) <= _ROUNDING else second - first
    half_width = math.nan
    if math.isfinite(difference) and len(labelled) > 1:
        differences = second_losses - first_losses
        differences[np.abs(differences) <= _ROUNDING] = 0.0
        half_width = float(t.isf(_TAIL, len(labelled) - 1) * differences.std(ddof=1) / math.sqrt(len(labelled)))
    return {
        "rows": len(labelled),
        "first": first,
        "second": second,
        "difference": difference,
        "low": difference - half_width,
        "high": difference + half_width,
    }


def log_loss_sentence(log_loss: dict[str, Any], names: tuple[str, str]) -> str:
    """The summary's words for ``Comparison.log_loss``."""
    first, second = names
    losses = (
        f"On the {counted(log_loss['rows'], 'labelled row')}, the log-loss is {log_loss['first']:.4f} for {first} and "
        f"{log_loss['second']:.4f} for {second}."
    )
    if not math.isfinite(log_loss["difference"]):
        return f"{losses} It is infinite where a model rules out a row's true class."
    if math.isnan(log_loss["low"]):
        return losses

    if log_loss["low"] <= 0 <= log_loss["high"]:
        verdict = "these rows do not show that either is better"
    else:
        verdict = f"{second if log_loss['high'] < 0 else first} is better, unless it was fitted on these rows"
    interval = f"{log_loss['low']:+.4f} to {log_loss['high']:+.4f}"
    return f"{losses} The difference is {log_loss['difference']:+.4f} (95% interval {interval}), so {verdict}."
