"""The effects that a report ranks, a panel each."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from pgm_discrim.audit.analyze.report import Report, findings_of
from pgm_discrim.audit.effects import Effect, effect_of, strongest_effects
from pgm_discrim.core.function import choose_contrast
from pgm_discrim.errors import InputError
from pgm_discrim.model.arguments import subject_of
from pgm_discrim.plot.figures import heat_map, new_axes
from pgm_discrim.render.drawing import BLUE, INK, ORANGE
from pgm_discrim.support.arguments import require_count, warn_unused
from pgm_discrim.support.signals import interruptible

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_CELLS = 400  # A larger effect could not be read, and its panel only says so.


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
    class's mean probability on likely rows, with the predictor set to each state.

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
    count = require_count("top", top, 1) if ax is None else int(np.size(np.array(ax, dtype=object)))
    warn_unused("ax= sets the number of effects", top=top not in (6, count))
    name, chosen = _effects(subject, target, positive, negative, count)
    if not chosen:
        raise InputError("There is no effect to draw: there are no CPDs, f is constant, or it has zeros and no model.")
    shown = [effect for effect in chosen if effect.values.size <= _MOST_CELLS]
    if ax is None:
        columns = 2 if len(chosen) == 4 else min(3, len(chosen))
        rows = math.ceil(len(chosen) / columns)
        tall = max((e.values.size // (e.values.shape[-1] if e.values.ndim > 1 else 1) for e in shown), default=1)
        wide = max([4.2, *(0.6 * e.values.shape[-1] + 1.1 * e.values.ndim for e in shown if e.values.ndim > 1)])
        ax = new_axes(columns * wide, rows * (0.26 * tall + 1.4), rows, columns)
    axes: list[Any] = np.ravel(np.array(ax, dtype=object)).tolist()
    limit = max((float(np.nanmax(np.abs(effect.values))) for effect in shown), default=1.0)
    for each, effect in zip(axes, chosen, strict=False):
        if effect not in shown:
            each.text(
                0.5, 0.5, f"{effect.values.size:,} cells: too many to draw", ha="center", transform=each.transAxes
            )
            each.set_axis_off()
        elif effect.values.ndim > 1:
            heat_map(each, effect.states, effect.values, limit)
        else:
            _bars(each, effect, limit)
        what = "log-odds" if effect.prior is None else "probability"
        title = f"{' × '.join(map(str, effect.states))}\n{what} of {name} = {effect.positive}"
        each.set_title(title, size=10, parse_math=False)
    for spare in axes[len(chosen) :]:
        spare.set_axis_off()
    return ax


def _effects(subject: Any, target: Any, positive: Any, negative: Any, count: int) -> tuple[Hashable, Sequence[Effect]]:
    if not isinstance(subject, Report):
        f = choose_contrast(subject_of(subject, target).function, positive, negative)
        if all(table.values.min() > -np.inf for table in f.coded.tables):
            return f.target, [effect_of(f, scope) for scope, _ in strongest_effects(f, count)]
    elif positive is not None or negative is not None:
        raise InputError("A report has its classes already. Give positive= and negative= to analyze.")
    findings = findings_of(subject, target, positive=positive, negative=negative, time_limit=10.0)
    return findings.structure.target, findings.effects[:count]


def _bars(ax: Axes, effect: Effect, limit: float) -> None:
    """One bar per state: from zero for log-odds, and from the class's prior for probabilities."""
    (states,), base, values = effect.states.values(), effect.prior or 0.0, effect.values
    lengths = np.nan_to_num(values - base)
    bars = ax.barh(range(len(states)), lengths, 0.7, base, color=[BLUE if n > 0 else ORANGE for n in lengths])
    form = "+.2f" if effect.prior is None else ".1%"
    labels = ["impossible" if np.isnan(value) else format(value, form).replace("-", "−") for value in values]
    ax.bar_label(bars, labels, padding=3, size=9)
    ax.set_yticks(range(len(states)), list(map(str, states)), size=9, parse_math=False)
    ax.axvline(base, color=INK, lw=0.8)
    reach = 1.5 * (limit if effect.prior is None else max(float(np.abs(lengths).max()), 1e-3))
    ax.set(xlim=(base - reach, base + reach), ylim=(len(states) - 0.4, -0.6))
    if effect.prior is not None:
        ax.set_xticks([base], [f"{base:.1%} as they are"])
    ax.spines[["top", "right"]].set_visible(False)
