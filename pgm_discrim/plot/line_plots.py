"""Two line plots: a fit's error after each iteration, and the decisions that a graph with so many edges keeps."""

from __future__ import annotations

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

import numpy as np

from pgm_discrim.audit.analyze.report import findings_of
from pgm_discrim.audit.analyze.row_prose import KEPT_SHARE
from pgm_discrim.core.fit_report import FitReport
from pgm_discrim.errors import InputError
from pgm_discrim.plot.figures import (
    hide_top_and_right,
    new_axes,
)
from pgm_discrim.render.drawing import BLUE, GREY, INK, ORANGE
from pgm_discrim.support.signals import interruptible

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_ERROR_FLOOR = 1e-17
"""Smaller errors are drawn at this height, since a logarithmic axis cannot show zero."""
_MARKERS = 25
"""About how many markers a long line gets."""
_SHAPES = "os^D"
_COLOURS = (BLUE, ORANGE, INK)
"""Lines on one axes take the shapes and the colours in turn. Four and three of them give twelve different styles."""
_FIGURE_INCHES = (6, 3.4)
_TITLE = "Simpler graphs for "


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
    fitted = getattr(model, "model_", model)  # An estimator keeps its model there.
    report = model if isinstance(model, FitReport) else getattr(fitted, "report", None)
    if not isinstance(report, FitReport):
        raise InputError("There is no fit to plot. Pass a model from fit_fixed_discrimination, or its report.")
    if ax is None:
        ax = new_axes(*_FIGURE_INCHES)
    from matplotlib.ticker import MaxNLocator

    label = label or report.method
    if not report.converged:
        label += " (not converged)"
    ax.semilogy(
        range(1, report.n_iter + 1),
        np.maximum(report.marginal_errors, _ERROR_FLOOR),
        markevery=max(1, report.n_iter // _MARKERS),
        label=label,
        **_line_style(len(ax.lines)),
    )
    ax.set(xlabel="Iteration", ylabel="Largest error of a clique marginal")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    hide_top_and_right(ax)
    _draw_legend(ax)
    return ax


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
        ax = new_axes(*_FIGURE_INCHES)
    from matplotlib.ticker import MaxNLocator, PercentFormatter

    points = [(len(edges), 1 - loss.changed) for edges, loss in findings.weighted.graphs]
    n_earlier = sum(line.get_marker() != "None" for line in ax.lines)  # The dashed guide has no marker.
    ax.plot(*zip(*points, strict=True), label=label, **_line_style(n_earlier))
    if not n_earlier:
        ax.axhline(KEPT_SHARE, color=GREY, lw=0.8, ls="--")
    ax.set(xlabel="Edges (none is naive Bayes)", ylabel="Decisions kept, on likely rows")
    earlier_title = ax.get_title() if n_earlier else ""
    ax.set_title(_title_with(str(findings.structure.target), earlier_title), size=11, parse_math=False)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=1))
    hide_top_and_right(ax)
    if label is not None:
        _draw_legend(ax)
    return ax


def _line_style(n_earlier: int) -> dict[str, Any]:
    """The marker and colour of a line that follows so many others on its axes."""
    return {"marker": _SHAPES[n_earlier % len(_SHAPES)], "markersize": 4, "color": _COLOURS[n_earlier % len(_COLOURS)]}


def _title_with(target_name: str, earlier_title: str) -> str:
    """A title that names this class variable and those of the earlier title, each once."""
    earlier_names = earlier_title.removeprefix(_TITLE).split(", ") if earlier_title else []
    return _TITLE + ", ".join(dict.fromkeys([*earlier_names, target_name]))


def _draw_legend(ax: Axes) -> None:
    """Draw a legend whose labels are shown as they are written, even with dollar signs."""
    for entry in ax.legend(frameon=False).get_texts():
        entry.set_parse_math(False)
