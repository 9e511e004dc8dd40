"""Two line plots: a fit's error after each iteration, and the decisions that a graph with so many edges keeps."""

from __future__ import annotations

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

import numpy as np

from pgm_discrim.audit.analyze.report import findings_of
from pgm_discrim.audit.analyze.row_prose import KEPT_SHARE
from pgm_discrim.core.fit_report import FitReport
from pgm_discrim.errors import InputError
from pgm_discrim.plot.figures import new_axes
from pgm_discrim.render.drawing import BLUE, GREY, INK, ORANGE
from pgm_discrim.support.signals import interruptible

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_ERROR_FLOOR = 1e-17
"""Smaller errors are drawn at this height, since a logarithmic axis cannot show zero."""
_MARKERS = 25
"""About how many markers a long line gets."""


@interruptible
def convergence(model: Any, *, label: str | None = None, ax: Axes | None = None) -> Axes:
    """Plot a fit's largest error in a clique marginal after each iteration.

    Parameters
    ----------
    model
        A fitted model, a fitted estimator or a ``FitReport``.
    label
        The line's name in the legend. By default, the fit's method.
    ax
        The axes to draw on; by default, a new figure's. Further calls on the same axes add lines with other
        markers.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.
    """
    report = model if isinstance(model, FitReport) else getattr(getattr(model, "model_", model), "report", None)
    if not isinstance(report, FitReport):
        raise InputError("There is no fit to plot. Pass a model from fit_fixed_discrimination, or its report.")
    if ax is None:
        ax = new_axes(6, 3.4)
    from matplotlib.ticker import MaxNLocator

    turn = len(ax.lines)
    ax.semilogy(
        range(1, report.n_iter + 1),
        np.maximum(report.marginal_errors, _ERROR_FLOOR),
        marker="os^D"[turn % 4],
        markevery=max(1, report.n_iter // _MARKERS),
        markersize=4,
        color=(BLUE, ORANGE, INK)[turn % 3],
        label=(label or report.method) + ("" if report.converged else " (not converged)"),
    )
    ax.set(xlabel="Iteration", ylabel="Largest error of a clique marginal")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.spines[["top", "right"]].set_visible(False)
    for entry in ax.legend(frameon=False).get_texts():
        entry.set_parse_math(False)
    return ax


if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TITLE = "Simpler graphs for "


@interruptible
def simplification(
    subject: Any, target: Hashable | None = None, *, label: str | None = None, ax: Axes | None = None
) -> Axes:
    """Plot the agreement of a report's simpler graphs against their number of edges. No edges is naive Bayes.

    Parameters
    ----------
    subject, target
        A ``Report``, or a model, fitted estimator or network to analyse. A network needs its class variable too.
    label
        The line's name in a legend.
    ax
        The axes to draw on; by default, a new figure's. Further calls on the same axes add lines with other markers.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.
    """
    findings = findings_of(subject, target)
    if findings.weighted is None:
        raise InputError(f"There are no simpler graphs to plot. {' '.join(findings.notes[-2:])}")
    if ax is None:
        ax = new_axes(6, 3.4)
    from matplotlib.ticker import MaxNLocator, PercentFormatter

    points = [(len(edges), 1 - loss.changed) for edges, loss in findings.weighted.graphs]
    turn = sum(line.get_marker() != "None" for line in ax.lines)
    colour = (BLUE, ORANGE, INK)[turn % 3]
    ax.plot(*zip(*points, strict=True), marker="os^D"[turn % 4], markersize=4, color=colour, label=label)
    if not turn:
        ax.axhline(KEPT_SHARE, color=GREY, lw=0.8, ls="--")
    ax.set(xlabel="Edges (none is naive Bayes)", ylabel="Decisions kept, on likely rows")
    title, name = ax.get_title() if turn else "", str(findings.structure.target)
    named = title.removeprefix(_TITLE).split(", ") if title else []
    ax.set_title(_TITLE + ", ".join(dict.fromkeys([*named, name])), size=11, parse_math=False)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=1))
    ax.spines[["top", "right"]].set_visible(False)
    for entry in ax.legend(frameon=False).get_texts() if label is not None else ():
        entry.set_parse_math(False)
    return ax
