"""The curves of an estimator whose score is a sum of one function of each raw number, read from that score."""

from __future__ import annotations

import warnings
from collections.abc import Collection, Hashable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from pgm_discrim.errors import InputError
from pgm_discrim.model.adapters.sklearn.requested_bins import value_counts
from pgm_discrim.model.adapters.sklearn.scoring import EstimatorScorer
from pgm_discrim.rows.curve_fitting import curve_of, polynomial_of
from pgm_discrim.rows.curves import Curve
from pgm_discrim.support.arrays import Floats
from pgm_discrim.support.wording import KEEP_ANY, listing

if TYPE_CHECKING:
    from pgm_discrim.model.adapters.sklearn.tracing import Trace

_TOLERANCE = 1e-11  # Of one curve's log-odds, so that the errors of a hundred curves stay under 1e-9.
_ROUNDING = 1e-14  # The share of a score that its own rounding may come to.
_UNKNOWN_RANGE = (-100.0, 100.0)  # Without data or knots. Only a polynomial is then taken, and any range shows that.


class Extent(NamedTuple):
    """Where an input's numbers lie, and the one at which it is held while the other inputs vary."""

    low: float
    high: float
    reference: float
    is_known: bool = True


def additive_numbers(trace: Trace, numeric: Sequence[int], names: Sequence[Hashable]) -> list[int]:
    """The ``numeric`` inputs, if each can have a curve; or none if the estimator's terms are unknown."""
    if trace.obstacle or trace.boosted is not None:
        return []
    for scope in sorted(trace.scopes, key=sorted):
        if len(scope) > 1 and not scope.isdisjoint(numeric):
            raise InputError(
                f"The score has a term that joins {listing(names[j] for j in sorted(scope))}, and a curve is of one "
                f"number alone. Leave the products out, or accept an approximate f with bins=16 and data=. {KEEP_ANY}."
            )
    return list(numeric)


def extent_of(j: int, trace: Trace, frame: pd.DataFrame | None) -> Extent:
    """The range of an input in the user's rows, or else of its knots."""
    if frame is not None:
        values, _ = value_counts(frame, j)
    elif j in trace.knots:
        values = np.array(sorted(trace.knots[j]))
    else:
        return Extent(*_UNKNOWN_RANGE, reference=1.0, is_known=False)
    low = float(values[0])
    high = float(values[-1]) if len(values) > 1 else low + 1 + abs(low)
    return Extent(low, high, reference=float(values[len(values) // 2]))


def curves_by_name(scorer: EstimatorScorer, extents: Mapping[int, Extent], trace: Trace) -> dict[Hashable, Curve]:
    """Each input's effect on the score, against its reference number."""
    curves = {}
    for j, extent in extents.items():
        variable = scorer.inputs.index(j)
        curves[scorer.domain.variables[variable]] = _curve(scorer, variable, extent, trace.knots.get(j, ()))
    return curves


def _curve(scorer: EstimatorScorer, variable: int, extent: Extent, knots: Collection[float]) -> Curve:
    name = scorer.domain.variables[variable]
    at_reference = scorer.potentials(np.zeros((len(scorer.domain), 1), dtype=np.int16))[:, 0]
    effect = partial(_effect, scorer, variable, at_reference - at_reference[0])
    at_ends = np.nan_to_num(effect(np.array([extent.low, extent.high])))
    tolerance = max(_TOLERANCE, _ROUNDING * float(np.abs(at_reference).max() + np.abs(at_ends).max()))

    curve = None if knots else polynomial_of(effect, extent.low, extent.high, tolerance)
    if curve is None and not extent.is_known:
        raise InputError(
            f"The score is no polynomial in {name!r}, so its range is needed. Pass the training rows as data=."
        )
    curve = curve or curve_of(effect, extent.low, extent.high, tolerance, knots)
    if curve is None:
        raise InputError(
            f"The score is not finite, or is too rough to follow, for {name!r} from {extent.low:g} to {extent.high:g}. "
            f"Pass the rows that the estimator was fitted on as data=, or list that column's states. {KEEP_ANY}."
        )
    return curve


def _effect(scorer: EstimatorScorer, variable: int, reference_log_odds: Floats, numbers: Floats) -> Floats:
    """How far these numbers move the log-odds, shaped (numbers, classes); all NaN if the estimator refuses any."""
    codes = np.zeros((len(scorer.domain), len(numbers)), dtype=np.int16)
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # These numbers are ours, and a logarithm may well warn of them.
            scores = scorer.potentials(codes, {variable: numbers})
            return np.asarray((scores - scores[0]).T - reference_log_odds)
    except InputError:
        return np.full((len(numbers), len(reference_log_odds)), np.nan)
