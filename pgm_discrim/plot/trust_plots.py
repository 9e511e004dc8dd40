"""Plots of how far a model can be trusted: its calibration, its ROC curve, and a tornado of its entries."""

from __future__ import annotations

import textwrap
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pgm_discrim.errors import InputError, InputTypeError
from pgm_discrim.evaluation.report import Evaluation
from pgm_discrim.evaluation.scores import tied_levels
from pgm_discrim.plot.figures import (
    hide_top_and_right,
    list_downward,
    new_axes,
)
from pgm_discrim.render.drawing import BLUE, INK, ORANGE
from pgm_discrim.render.one_row import entry_in_words
from pgm_discrim.support.arguments import require_count, require_number
from pgm_discrim.support.arrays import largest_first
from pgm_discrim.support.signals import interruptible
from pgm_discrim.support.wording import listing

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LEAST_CHANGE = 1e-9  # A change must be positive, or a bar would have no length.
_NOISE = 1e-12  # What rounding may leave in a bar's width.
_LABEL_WIDTH = 60  # An entry's label wraps at so many characters, to leave the bars room.
_TINY = 1e-300  # Stands in for a divisor of zero.

# The sizes of new figures, in inches. Larger values are easier to read, and take more of a page.
_SQUARE_INCHES = (4.8, 4.6)
_TORNADO_WIDTH = 9
_BAR_HEIGHT = 0.42
_LEGEND_AND_AXIS_HEIGHT = 1.7


def _require_evaluation(evaluation: Any) -> None:
    if not isinstance(evaluation, Evaluation):
        raise InputTypeError(
            f"Expected the result of evaluate; got {type(evaluation).__name__}. Pass evaluate(model, data)."
        )


def _unit_square(ax: Axes | None) -> Axes:
    """The given axes or new ones, running from 0 to 1 both ways, with their diagonal drawn."""
    if ax is None:
        ax = new_axes(*_SQUARE_INCHES)
    ax.plot([0, 1], [0, 1], color=INK, lw=0.8, ls=":")
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), aspect="equal")
    hide_top_and_right(ax)
    return ax


@interruptible
def calibration(evaluation: Evaluation, *, ax: Axes | None = None) -> Axes:
    """Plot how often a class was true against the probability that it got: a reliability diagram.

    Parameters
    ----------
    evaluation
        The result of ``evaluate``.
    ax
        The axes to draw on. By default, a new figure's.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on. Each point has its 95% interval; on the dotted line it is calibrated.
    """
    _require_evaluation(evaluation)
    ax = _unit_square(ax)
    table = evaluation.calibration
    errors = [table["observed"] - table["low"], table["high"] - table["observed"]]
    ax.errorbar(table["predicted"], table["observed"], errors, marker="o", capsize=2, elinewidth=0.8)
    event = "the most probable class" if evaluation.positive is None else f"{evaluation.target} = {evaluation.positive}"
    ax.set_xlabel(f"Probability given to {event}", parse_math=False)
    ax.set_ylabel("Share of cases in which it was true")
    ax.set_title(f"Calibration error {evaluation.scores['value']['calibration_error']:.3f}", size=11)
    return ax


@interruptible
def roc(evaluation: Evaluation, *, positive: Hashable | None = None, ax: Axes | None = None) -> Axes:
    """Plot sensitivity against the false-alarm rate at every threshold, with a mark at the evaluation's own decisions.

    Parameters
    ----------
    evaluation
        The result of ``evaluate``.
    positive
        The class to set against the rest. By default the evaluation's.
    ax
        The axes to draw on. By default, a new figure's.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.
    """
    from sklearn.metrics import auc, roc_curve

    _require_evaluation(evaluation)
    classes = evaluation.confusion.index.tolist()
    label = evaluation.positive if positive is None else positive
    if label not in classes:
        raise InputError(f"Name one of {listing(classes)} with positive=.")
    k = classes.index(label)
    confusion = evaluation.confusion.to_numpy()
    n_positive = confusion[k].sum()
    if n_positive in (0, confusion.sum()):
        raise InputError(f"A ROC curve needs cases of {label!r} and of another class. Evaluate on rows with both.")

    ax = _unit_square(ax)
    levels = tied_levels(evaluation.probabilities.iloc[:, k].to_numpy())
    alarm_rates, hit_rates, _ = roc_curve(evaluation.labels.to_numpy() == label, levels)
    (line,) = ax.plot(alarm_rates, hit_rates, label=f"AUC {auc(alarm_rates, hit_rates):.3f}")
    n_hits = confusion[k, k]
    n_false_alarms = confusion[:, k].sum() - n_hits
    n_negative = confusion.sum() - n_positive
    ax.plot(n_false_alarms / n_negative, n_hits / n_positive, "o", color=line.get_color(), label="Its decisions")
    ax.set(xlabel="False alarms: 1 − specificity", ylabel="Sensitivity")
    ax.set_title(f"{evaluation.target} = {label}", size=11, parse_math=False)
    ax.legend(loc="lower right", frameon=False)
    return ax


@interruptible
def sensitivity(values: pd.DataFrame, *, top: int = 10, change: float = 0.1, ax: Axes | None = None) -> Axes:
    """Plot a tornado: how far the probability moves when each entry is lowered or raised a little.

    Of each column of a CPD, only the entry with the widest bar is drawn.

    Parameters
    ----------
    values
        The result of ``sensitivity``, or some of its lines.
    top
        How many entries to draw.
    change
        What is added to each entry and taken from it, within 0 and 1. With 1, a bar is the whole range.
    ax
        The axes to draw on. By default, a new figure's.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.
    """
    if not isinstance(values, pd.DataFrame) or "probability" not in values.attrs or "derivative" not in values:
        raise InputTypeError(
            f"Expected the result of sensitivity; got {type(values).__name__}. Pass sensitivity(network, row, target)."
        )
    if values.empty:
        raise InputError("No entry can move this row's probability, so there is nothing to plot.")
    now = values.attrs["probability"]
    change = require_number("change", change, _LEAST_CHANGE, 1.0)
    lowered = _moved_probabilities(values, now, -change)
    raised = _moved_probabilities(values, now, change)
    shown = _widest_entries(values, np.abs(raised - lowered), require_count("top", top, 1))

    if ax is None:
        ax = new_axes(_TORNADO_WIDTH, _BAR_HEIGHT * len(shown) + _LEGEND_AND_AXIS_HEIGHT)
    places = range(len(shown))
    bar_style: dict[str, Any] = {"left": now, "ec": "white", "lw": 0}
    ax.barh(places, lowered[shown] - now, color=ORANGE, hatch="//", label=f"Entry lowered by {change:g}", **bar_style)
    ax.barh(places, raised[shown] - now, color=BLUE, label=f"Entry raised by {change:g}", **bar_style)
    names = [f"{entry_in_words(entry, {})} = {entry['value']:.3g}" for _, entry in values.iloc[shown].iterrows()]
    ax.set_yticks(places, [textwrap.fill(name, _LABEL_WIDTH) for name in names], size=9, parse_math=False)
    ax.axvline(now, color=INK, lw=0.8)
    ax.use_sticky_edges = False
    list_downward(ax, len(shown))
    ax.set_xlabel(f"P({values.attrs['target']} = {values.attrs['positive']}), now {now:.3f}", parse_math=False)
    hide_top_and_right(ax)
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False, fontsize=9)
    return ax


def _widest_entries(values: pd.DataFrame, widths: Any, top: int) -> list[int]:
    """The positions of the ``top`` entries with the widest bars, with at most one from each column of a CPD."""
    widest_in_column: dict[str, int] = {}
    for k in largest_first(widths, _NOISE).tolist():
        column = repr((values["node"].iloc[k], values["given"].iloc[k]))
        widest_in_column.setdefault(column, k)
        if len(widest_in_column) == top:
            break
    return list(widest_in_column.values())


def _moved_probabilities(values: pd.DataFrame, now: float, step: float) -> Any:
    """The probability once each entry alone is moved by ``step``, within 0 and 1.

    The probability is a ratio of linear functions of the entry, so it follows from its slope now and its value at the
    end of the entry's range.
    """
    value, slope, low, high = values[["value", "derivative", "low", "high"]].to_numpy().T
    room = value if step < 0 else 1 - value
    rises = (slope > 0) == (step > 0)
    change_at_end = np.asarray(np.where(rises, high, low)) - now
    change_if_linear = np.abs(slope) * room
    share_of_room = np.minimum(abs(step), room) / np.maximum(room, _TINY)
    denominator = change_if_linear * share_of_room + np.abs(change_at_end) * (1 - share_of_room)
    return now + change_at_end * change_if_linear * share_of_room / np.maximum(denominator, _TINY)
