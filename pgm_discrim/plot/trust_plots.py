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
from pgm_discrim.plot.figures import new_axes
from pgm_discrim.render.drawing import BLUE, INK, ORANGE
from pgm_discrim.render.one_row import entry_in_words
from pgm_discrim.support.arguments import require_count, require_number
from pgm_discrim.support.signals import interruptible
from pgm_discrim.support.wording import listing

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def _unit_square(evaluation: Any, ax: Axes | None) -> Axes:
    """Axes from 0 to 1 with their diagonal."""
    if not isinstance(evaluation, Evaluation):
        raise InputTypeError(
            f"Expected the result of evaluate; got {type(evaluation).__name__}. Pass evaluate(model, data)."
        )
    own: Axes = new_axes(4.8, 4.6) if ax is None else ax
    own.plot([0, 1], [0, 1], color=INK, lw=0.8, ls=":")
    own.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), aspect="equal")
    own.spines[["top", "right"]].set_visible(False)
    return own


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
    ax, table = _unit_square(evaluation, ax), evaluation.calibration
    errors = [table["observed"] - table["low"], table["high"] - table["observed"]]
    ax.errorbar(table["predicted"], table["observed"], errors, marker="o", capsize=2, elinewidth=0.8)
    what = "the most probable class" if evaluation.positive is None else f"{evaluation.target} = {evaluation.positive}"
    ax.set_xlabel(f"Probability given to {what}", parse_math=False)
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

    if isinstance(evaluation, Evaluation):
        classes = evaluation.confusion.index.tolist()
        if (label := evaluation.positive if positive is None else positive) not in classes:
            raise InputError(f"Name one of {listing(classes)} with positive=.")
        k, counts = classes.index(label), evaluation.confusion.to_numpy()
        if counts[k].sum() in (0, counts.sum()):
            raise InputError(f"A ROC curve needs cases of {label!r} and of another class. Evaluate on rows with both.")
    ax = _unit_square(evaluation, ax)
    levels = tied_levels(evaluation.probabilities.iloc[:, k].to_numpy())
    alarms, hits, _ = roc_curve(evaluation.labels.to_numpy() == label, levels)
    (line,) = ax.plot(alarms, hits, label=f"AUC {auc(alarms, hits):.3f}")
    point = (counts[:, k].sum() - counts[k, k]) / (counts.sum() - counts[k].sum()), counts[k, k] / counts[k].sum()
    ax.plot(*point, "o", color=line.get_color(), label="Its decisions")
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
    now, change = values.attrs["probability"], require_number("change", change, 1e-9, 1.0)
    lowered, raised = (_moved(values, now, step) for step in (-change, change))
    shown: dict[str, int] = {}
    for k in np.argsort(-np.abs(raised - lowered).round(12), kind="stable").tolist():
        if len(shown) < require_count("top", top, 1):
            shown.setdefault(repr((values["node"].iloc[k], values["given"].iloc[k])), k)
    lines = list(shown.values())
    own: Axes = new_axes(9, 0.42 * len(lines) + 1.7) if ax is None else ax
    for ends, color, hatch, word in ((lowered, ORANGE, "//", "lowered"), (raised, BLUE, None, "raised")):
        own.barh(
            range(len(lines)),
            ends[lines] - now,
            left=now,
            color=color,
            hatch=hatch,
            ec="white",
            lw=0,
            label=f"Entry {word} by {change:g}",
        )
    names = (f"{entry_in_words(line, {})} = {line['value']:.3g}" for _, line in values.iloc[lines].iterrows())
    own.set_yticks(range(len(lines)), [textwrap.fill(name, 60) for name in names], size=9, parse_math=False)
    own.axvline(now, color=INK, lw=0.8)
    own.use_sticky_edges = False
    own.set_ylim(len(lines) - 0.4, -0.6)
    own.set_xlabel(f"P({values.attrs['target']} = {values.attrs['positive']}), now {now:.3f}", parse_math=False)
    own.spines[["top", "right"]].set_visible(False)
    own.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False, fontsize=9)
    return own


def _moved(values: pd.DataFrame, now: float, step: float) -> Any:
    """The probability with each entry moved by ``step``. A ratio of linear functions follows from its slope and end."""
    value, slope, low, high = values[["value", "derivative", "low", "high"]].to_numpy().T
    room = value if step < 0 else 1 - value
    whole = np.asarray(np.where((slope > 0) == (step > 0), high, low)) - now
    linear, part = np.abs(slope) * room, np.minimum(abs(step), room) / np.maximum(room, 1e-300)
    return now + whole * linear * part / np.maximum(linear * part + np.abs(whole) * (1 - part), 1e-300)
