"""Each number's effect on the log-odds, as a line over its range."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pgm_discrim.core.coded_function import CodedFunction
from pgm_discrim.core.curve_terms import curves_of
from pgm_discrim.core.function import choose_contrast
from pgm_discrim.errors import InputError
from pgm_discrim.fitting.row_numbers import typical_numbers
from pgm_discrim.model.arguments import subject_of
from pgm_discrim.plot.figures import hide_top_and_right, new_panels, panels_of
from pgm_discrim.render.drawing import BLUE, GREY, INK, ORANGE
from pgm_discrim.render.sections import names
from pgm_discrim.rows.domain import Domain
from pgm_discrim.rows.measurements import unit_of
from pgm_discrim.rows.quantities import name_and_unit
from pgm_discrim.support.arrays import Floats
from pgm_discrim.support.signals import interruptible
from pgm_discrim.support.wording import listing
from pgm_discrim.theory.number_points import UNIT_SPAN, cuts_of, in_bins, knowing_ranges, number_families, span_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_POINTS = 300  # Evenly spread along a line, besides its cuts and knots: about one for each dot of a panel.
_MOST_PANELS = 12  # More would make a figure too tall for a page.
_MOST_NAMED = 3  # Of the variables that a number interacts with, in its panel's title.
_PANEL_INCHES = (3.6, 2.8)
_MARGIN = 0.1  # Where only cuts and knots tell the range, the line goes on past them by this share of their span.
_DASHES = ("-", "--", ":", "-.")
_COLOURS = (BLUE, ORANGE, INK)  # With four kinds of dashes, three colours tell twelve classes apart.


class _Line(NamedTuple):
    """One variable's numbers, and the log-odds of each class but the first: shaped (numbers, those classes)."""

    position: int
    numbers: Floats
    log_odds: Floats


@interruptible
def curves(
    model: Any,
    variables: Any = None,
    *,
    data: Any = None,
    target: Hashable | None = None,
    positive: Hashable | None = None,
    negative: Hashable | None = None,
    ax: Axes | Sequence[Axes] | None = None,
) -> Any:
    """Draw each number's effect on the log-odds over its range: its curve, plus any steps of its own.

    A line is zero at the number's median, or else in the middle of its range. If the number interacts with other
    variables, the line is the mean over their states, and its panel names them. A number with densities is not drawn.

    Parameters
    ----------
    model, target
        A ``MarkovClassifier``, a fitted estimator, a network and its class variable, or a ``DiscriminationFunction``.
    variables
        The numbers to draw, in order. By default, those that move the log-odds most: up to twelve, or one for each of
        ``ax``.
    data
        Rows that give the range of a number, if the model has none from training. Without either, a line covers its
        points, and a plain slope runs from 0 to 1.
    positive, negative
        The two classes to contrast. By default each class has a line, against the first.
    ax
        The axes to draw on, or a sequence of them. By default, a new figure's.

    Returns
    -------
    matplotlib.axes.Axes or array of them
        ``ax`` if it was given. Otherwise the new axes, in an array if there are several numbers.
    """
    function = choose_contrast(subject_of(model, target).function, positive, negative)
    if data is not None:
        rows = function.coded.encoder.rows(data)
        function = knowing_ranges(function, {i: rows.numbers(i) for i in _drawable(function.coded)})
    f = function.coded

    lines = [_line_of(f, i) for i in _chosen(f, variables)]
    if variables is None:
        lines.sort(key=lambda line: -float(np.ptp(line.log_odds, axis=0).max()))
        lines = lines[: _MOST_PANELS if ax is None else len(panels_of(ax))]
    is_new_figure = ax is None
    if ax is None:
        ax = new_panels(len(lines), *_PANEL_INCHES)
    panels = panels_of(ax)
    if len(panels) < len(lines):
        raise InputError(f"There are {len(lines)} numbers to draw, but ax= has {len(panels)} axes. Give one for each.")

    for panel, line in zip(panels, lines, strict=False):
        if is_new_figure and panel is not panels[0]:
            panel.sharey(panels[0])
        _draw_line(panel, f, line)
    for spare in panels[len(lines) :]:
        spare.set_axis_off()
    return ax


def _drawable(f: CodedFunction) -> list[int]:
    """The variables of f that are numbers with a curve, or with bins alone."""
    domain = f.domain
    with_densities = set(domain.reading.numbers) - set(curves_of(domain))
    return [i for i in f.layout.variables if domain.matchers[i].binned and domain.variables[i] not in with_densities]


def _chosen(f: CodedFunction, variables: Any) -> Sequence[int]:
    """The positions of the user's ``variables``, or by default of all that can be drawn."""
    drawable = _drawable(f)
    if not drawable:
        raise InputError("No number has a curve or bins in f, so there is no line to draw. Use plot.effects.")
    chosen = drawable if variables is None else f.predictors.scope(variables)
    others = [i for i in chosen if i not in drawable]
    if others or not chosen:
        raise InputError(
            f"Only {listing(f.domain.names(drawable))} can be drawn, as numbers with a curve or bins in f; got "
            f"{listing(f.domain.names(others)) or 'none'}. Use plot.effects for the others."
        )
    return chosen


def _numbers_along(domain: Domain, i: int) -> Floats:
    """Rising numbers across a variable's range, with one on each side of every cut and knot."""
    name = domain.variables[i]
    term = curves_of(domain).get(name)
    breaks = cuts_of(domain, i) if term is None else np.union1d(cuts_of(domain, i), term.curve.knots[1:-1])
    span = span_of(domain, i)
    if span is None:
        span = (breaks[0] - 1, breaks[0] + 1) if len(breaks) else UNIT_SPAN
    elif name not in domain.reading.ranges:
        margin = _MARGIN * (span[1] - span[0])
        span = (span[0] - margin, span[1] + margin)
    breaks = breaks[(breaks > span[0]) & (breaks < span[1])]
    beside_breaks = [np.nextafter(breaks, -np.inf), np.nextafter(breaks, np.inf)]
    return in_bins(domain, i, np.unique(np.concatenate([np.linspace(*span, _POINTS), *beside_breaks])))


def _line_of(f: CodedFunction, i: int) -> _Line:
    domain = f.domain
    name = domain.variables[i]
    numbers = _numbers_along(domain, i)
    bins = domain.matchers[i].bin(numbers).astype(np.intp)

    logs = np.zeros((len(numbers), domain.n_classes))
    own_tables = tuple(table for table in f.tables if i in table.scope)
    for table in CodedFunction(domain, own_tables).odds("Drawing a number's effect"):
        other_axes = tuple(axis for axis, j in enumerate(table.scope) if j != i)
        logs += table.values.mean(axis=other_axes)[bins]
    term = curves_of(domain).get(name)
    if term is not None:
        logs += term.log_factors(numbers, bins)

    middle = (numbers[0] + numbers[-1]) / 2
    if name in domain.reading.medians:
        middle = np.nanmedian(typical_numbers(domain, i))
    log_odds = logs[:, 1:] - logs[:, :1]
    return _Line(i, numbers, log_odds - log_odds[np.abs(numbers - middle).argmin()])


def _draw_line(ax: Axes, f: CodedFunction, line: _Line) -> None:
    domain = f.domain
    first, *others = domain.classes
    ax.axhline(0, color=GREY, lw=0.8)
    for k, label in enumerate(others):
        style: dict[str, Any] = {"color": _COLOURS[k % len(_COLOURS)], "ls": _DASHES[k % len(_DASHES)]}
        ax.plot(line.numbers, line.log_odds[:, k], label=str(label), **style)
    if len(others) > 1:
        for entry in ax.legend(frameon=False, fontsize=9).get_texts():
            entry.set_parse_math(False)

    i = line.position
    name = str(domain.variables[i])
    unit = unit_of(domain, i)
    _, unit_in_name = name_and_unit(name)
    ax.set_xlabel(f"{name} ({unit})" if unit and not unit_in_name else name, parse_math=False)
    meaning = f"against {first}" if len(others) > 1 else f"of {domain.target_name} = {others[0]}"
    ax.set_ylabel(f"Log-odds {meaning}", parse_math=False)

    scopes = [*f.layout.scopes, *number_families(f).values()]
    partners = sorted({j for scope in scopes if i in scope for j in scope} - {i})
    if partners:
        ax.set_title(f"Mean over {names(domain.names(partners), _MOST_NAMED)}", size=9, parse_math=False)
    elif span_of(domain, i) is None:
        ax.set_title("Its range is unknown: pass data=", size=9)
    hide_top_and_right(ax)
