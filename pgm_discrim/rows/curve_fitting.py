"""A ``Curve`` that follows any function of one number, by adaptive interpolation at Chebyshev points."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from pgm_discrim.rows.curves import Curve
from pgm_discrim.support.arrays import Floats, Mask

Function = Callable[[Floats], Floats]
"""From numbers to values shaped (numbers, columns), which are NaN where the function has none."""

_DEGREE = 5  # Pipelines seldom have higher powers, and so are met exactly. A logarithm needs some dozens of pieces.
_NODES = (1 - np.cos(np.pi * np.arange(_DEGREE + 1) / _DEGREE)) / 2  # Chebyshev's points on [0, 1], with both ends.
_CHECKS = np.array([0.03, 0.21, 0.47, 0.53, 0.79, 0.97])  # Between those, where the error is near its peaks.
_MOST_HALVINGS = 48  # A piece is then a few floats wide, so a jump is placed as well as it can be.
_MOST_PIECES = 4096  # A function that needs more is noise, or swings too fast to be a risk.
_FAR_WIDTHS = np.array([3.0, 10.0, 100.0])  # How far out, in widths of the range, an outer piece is checked.
_MOST_STEPS = 24  # Attempts to go on beyond the range, for a function that is no polynomial there.
_WIDEST_STEP = 64  # In widths of the range. Beyond that the curve is flat.


class _Pieces(NamedTuple):
    """Polynomials on the spans from ``starts`` to ``stops``, with ``coefficients`` as a ``Curve`` has them."""

    starts: Floats
    stops: Floats
    coefficients: Floats

    def where(self, chosen: Mask) -> _Pieces:
        return _Pieces(self.starts[chosen], self.stops[chosen], self.coefficients[:, chosen])


def polynomial_of(function: Function, low: float, high: float, tolerance: float) -> Curve | None:
    """The function as one polynomial, if it is one from ``low`` to ``high`` and far beyond."""
    piece, errors = _interpolated(function, np.array([low]), np.array([high]), tolerance)
    curve = _joined([piece])
    width = high - low
    far_points = np.concatenate([low - width * _FAR_WIDTHS, high + width * _FAR_WIDTHS])
    return curve if errors[0] <= tolerance and _agree(function, curve, far_points, tolerance) else None


def curve_of(
    function: Function, low: float, high: float, tolerance: float, knots: Iterable[float] = ()
) -> Curve | None:
    """The function within ``tolerance`` from ``low`` to ``high``; or None if it cannot be followed there.

    ``knots`` are where its pieces are known to meet. Beyond the range, a function that goes on as a polynomial is still
    followed exactly. Any other is followed for as long as it has values, up to a limit, and is then flat.
    """
    ends = np.unique([low, high, *knots])
    inner = _refined(function, ends[:-1], ends[1:], tolerance)
    if inner is None:
        return None
    width = float(ends[-1] - ends[0])
    below = _beyond(function, float(ends[0]), -width, tolerance)
    above = _beyond(function, float(ends[-1]), width, tolerance)
    return _joined([*below, *inner, *above])


def _interpolated(function: Function, starts: Floats, stops: Floats, tolerance: float) -> tuple[_Pieces, Floats]:
    """One polynomial for each span, and its largest error there. A power that adds only rounding is left out."""
    widths = stops - starts
    shares = np.concatenate([_NODES, _CHECKS])
    points = starts + shares[:, None] * widths
    points[_DEGREE] = np.nextafter(stops, starts)  # The right end itself belongs to the next piece.
    values = function(points.ravel()).reshape(*points.shape, -1)

    at_nodes = values[: _DEGREE + 1].reshape(_DEGREE + 1, -1)
    unit_coefficients = np.linalg.solve(np.vander(_NODES), np.nan_to_num(at_nodes, nan=0.0, posinf=0.0, neginf=0.0))
    for degree in range(_DEGREE - 1, -1, -1):  # A lower degree is better conditioned, and so goes on further.
        lower, *_ = np.linalg.lstsq(np.vander(_NODES, degree + 1), np.nan_to_num(at_nodes), rcond=None)
        suffices = np.abs(np.vander(_NODES, degree + 1) @ lower - at_nodes).max(axis=0) <= tolerance / 10
        unit_coefficients[:, suffices] = np.vstack([np.zeros((_DEGREE - degree, lower.shape[1])), lower])[:, suffices]

    fitted = (np.vander(shares, _DEGREE + 1) @ unit_coefficients).reshape(values.shape)
    errors = np.abs(fitted - values).max(axis=(0, 2))
    powers = np.arange(_DEGREE, -1, -1)[:, None, None]
    coefficients = unit_coefficients.reshape(_DEGREE + 1, len(starts), -1) / widths[:, None] ** powers
    return _Pieces(starts, stops, coefficients), errors


def _refined(function: Function, starts: Floats, stops: Floats, tolerance: float) -> list[_Pieces] | None:
    """Pieces that cover the spans, each halved until it is within the tolerance; or None if values are lacking."""
    finished = []
    for n_halvings in range(_MOST_HALVINGS + 1):
        pieces, errors = _interpolated(function, starts, stops, tolerance)
        if not np.isfinite(errors).all() or len(starts) > _MOST_PIECES:
            return None
        middles = (starts + stops) / 2
        is_finished = (errors <= tolerance) | (middles == starts) | (middles == stops) | (n_halvings == _MOST_HALVINGS)
        finished.append(pieces.where(is_finished))
        if is_finished.all():
            break
        starts = np.concatenate([starts[~is_finished], middles[~is_finished]])
        stops = np.concatenate([middles[~is_finished], stops[~is_finished]])
    return finished


def _beyond(function: Function, end: float, width: float, tolerance: float) -> list[_Pieces]:
    """The pieces past one ``end`` of the range, in the direction of the sign of its ``width``."""
    outer, errors = _interpolated(function, *_span(end, width), tolerance)
    if errors[0] <= tolerance and _agree(function, _joined([outer]), end + width * _FAR_WIDTHS, tolerance):
        return [outer]

    pieces = []
    step = width
    for _ in range(_MOST_STEPS):
        further = _refined(function, *_span(end, step), tolerance)
        if further is None:  # The function ends within this step, as a logarithm does at zero.
            step /= 4
            continue
        pieces += further
        end += step
        step *= 2
        if abs(step) > _WIDEST_STEP * abs(width):
            break

    flat = np.zeros_like(outer.coefficients)
    flat[-1] = function(np.array([end]))
    return [*pieces, _Pieces(*_span(end, width), flat)]


def _span(end: float, step: float) -> tuple[Floats, Floats]:
    start, stop = sorted((end, end + step))
    return np.array([start]), np.array([stop])


def _agree(function: Function, curve: Curve, points: Floats, tolerance: float) -> bool:
    """Whether a curve has the function's values at points far out, where rounding grows with the values."""
    expected = function(points)
    allowed = _FAR_WIDTHS.max() * tolerance * (1 + np.abs(expected))
    return bool((np.abs(curve(points) - expected) <= allowed).all())


def _joined(all_pieces: list[_Pieces]) -> Curve:
    """The curve of pieces that adjoin each other, without the powers that none of them has."""
    starts = np.concatenate([pieces.starts for pieces in all_pieces])
    last_stop = np.concatenate([pieces.stops for pieces in all_pieces]).max()
    order = np.argsort(starts)
    coefficients = np.concatenate([pieces.coefficients for pieces in all_pieces], axis=1)[:, order]
    is_used = np.asarray(coefficients.any(axis=(1, 2)))
    is_used[-1] = True
    return Curve(np.append(starts[order], last_stop), coefficients[is_used.argmax() :])
