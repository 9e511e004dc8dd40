"""The effects that a report ranks, a panel each."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from pgm_discrim.audit.analyze.report import Report, findings_of
from pgm_discrim.audit.effects import Effect, effect_of, strongest_effects, with_curves_in_tables
from pgm_discrim.core.function import choose_contrast
from pgm_discrim.errors import InputError
from pgm_discrim.model.arguments import subject_of
from pgm_discrim.plot.figures import (
    heat_map,
    hide_top_and_right,
    list_downward,
    new_panels,
    panels_of,
    sign_colours,
)
from pgm_discrim.render.drawing import INK
from pgm_discrim.support.arguments import require_count, warn_unused
from pgm_discrim.support.signals import interruptible

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_CELLS = 400  # A larger effect could not be read, and its panel only says so.
_DEFAULT_TOP = 6  # The default of top=, which is not warned of when ax= is given too.
_LABEL_ROOM = 1.5  # The axis reaches so many times as far as the longest bar, which leaves room for its label.
_SHORTEST_REACH = 1e-3  # Gives the axis some width even if no probability moves.

# A new panel's size in inches is made of these. Larger values are easier to read, and make a larger figure.
_LEAST_WIDTH = 4.2
_COLUMN_WIDTH = 0.6
_WIDTH_PER_VARIABLE = 1.1
_ROW_HEIGHT = 0.26
_TITLE_AND_AXIS_HEIGHT = 1.4


@interruptible
def effects(
    subject: Any,
    target: Hashable | None = None,
    *,
    top: int = 6,
    positive: Hashable | None = None,
    negative: Hashable | None = None,
    ax: Axes | Sequence[Axes] | None = None,
) -> Any:
    """Draw the strongest terms of a report, in its order: bars for one variable, and a heat map for several.

    Each is what its variables add to the log-odds beyond the terms of fewer variables, so it averages to zero and no
    other term cancels it. Zeros leave those undefined. The panels then show the predictors that matter most: the
    class's mean probability on likely rows, with the predictor set to each state. A variable with a curve is shown
    at some of its numbers, and one with densities on its bins.

    Parameters
    ----------
    subject, target
        A ``Report``, which holds twelve effects, or anything that ``analyze`` takes. A network needs its class variable
        too.
    top
        How many to draw, if there is no ``ax``.
    positive, negative
        The two classes to contrast, unless the subject is a report. By default each panel takes the class that it moves
        most.
    ax
        The axes to draw on, or a sequence of them to draw that many effects. By default, a new figure's.

    Returns
    -------
    matplotlib.axes.Axes or array of them
        ``ax`` if it was given. Otherwise the new axes, in an array if there are several effects.
    """
    count = require_count("top", top, 1) if ax is None else len(panels_of(ax))
    warn_unused("ax= sets the number of effects", top=top not in (_DEFAULT_TOP, count))
    target_name, chosen = _strongest(subject, target, positive, negative, count)
    if not chosen:
        raise InputError("There is no effect to draw: there are no CPDs, f is constant, or it has zeros and no model.")
    readable = [effect for effect in chosen if effect.values.size <= _MOST_CELLS]
    if ax is None:
        ax = new_panels(len(chosen), *_panel_size(readable))
    panels = panels_of(ax)
    limit = max((float(np.nanmax(np.abs(effect.values))) for effect in readable), default=1.0)
    for panel, effect in zip(panels, chosen, strict=False):
        _draw_effect(panel, effect, target_name, limit)
    for spare in panels[len(chosen) :]:
        spare.set_axis_off()
    return ax


def _strongest(
    subject: Any, target: Any, positive: Any, negative: Any, count: int
) -> tuple[Hashable, Sequence[Effect]]:
    """The name of the class variable, and its strongest effects. A function without zeros needs no analysis."""
    if not isinstance(subject, Report):
        f = choose_contrast(subject_of(subject, target).function, positive, negative)
        if all(table.values.min() > -np.inf for table in f.coded.tables):
            f = with_curves_in_tables(f)
            return f.target, [effect_of(f, scope) for scope, _ in strongest_effects(f, count)]
    elif positive is not None or negative is not None:
        raise InputError("A report has its classes already. Give positive= and negative= to analyze.")
    findings = findings_of(subject, target, positive=positive, negative=negative)
    return findings.structure.target, findings.effects[:count]


def _panel_size(drawn: Sequence[Effect]) -> tuple[float, float]:
    """The width and height in inches of a panel that can hold any of these effects."""
    width = _LEAST_WIDTH
    n_rows = 1
    for effect in drawn:
        values = effect.values
        if values.ndim > 1:
            width = max(width, _COLUMN_WIDTH * values.shape[-1] + _WIDTH_PER_VARIABLE * values.ndim)
            n_rows = max(n_rows, values.size // values.shape[-1])
        else:
            n_rows = max(n_rows, values.size)
    return width, _ROW_HEIGHT * n_rows + _TITLE_AND_AXIS_HEIGHT


def _draw_effect(ax: Axes, effect: Effect, target_name: Hashable, limit: float) -> None:
    """Fill one panel. ``limit`` is the largest value of any panel, so that all share a scale."""
    if effect.values.size > _MOST_CELLS:
        ax.text(0.5, 0.5, f"{effect.values.size:,} cells: too many to draw", ha="center", transform=ax.transAxes)
        ax.set_axis_off()
    elif effect.values.ndim > 1:
        heat_map(ax, effect.states, effect.values, limit)
    else:
        _draw_bars(ax, effect, limit)
    variables = " × ".join(map(str, effect.states))
    scale = "log-odds" if effect.prior is None else "probability"
    ax.set_title(f"{variables}\n{scale} of {target_name} = {effect.positive}", size=10, parse_math=False)


def _draw_bars(ax: Axes, effect: Effect, limit: float) -> None:
    """Draw one bar per state: from zero for log-odds, and from the class's prior for probabilities."""
    (states,) = effect.states.values()
    base = effect.prior or 0.0
    lengths = np.nan_to_num(effect.values - base)
    bars = ax.barh(range(len(states)), lengths, height=0.7, left=base, color=sign_colours(lengths))
    form = "+.2f" if effect.prior is None else ".1%"
    labels = ["impossible" if np.isnan(value) else format(value, form).replace("-", "−") for value in effect.values]
    ax.bar_label(bars, labels, padding=3, size=9)
    ax.set_yticks(range(len(states)), list(map(str, states)), size=9, parse_math=False)
    ax.axvline(base, color=INK, lw=0.8)
    longest = limit if effect.prior is None else max(float(np.abs(lengths).max()), _SHORTEST_REACH)
    reach = _LABEL_ROOM * longest
    ax.set_xlim(base - reach, base + reach)
    list_downward(ax, len(states))
    if effect.prior is not None:
        ax.set_xticks([base], [f"{base:.1%} as they are"])
    hide_top_and_right(ax)
