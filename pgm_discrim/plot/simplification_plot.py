"""How many of a classifier's decisions a graph with so many edges keeps."""

from __future__ import annotations

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

from pgm_discrim.audit.analyze.report import findings_of
from pgm_discrim.audit.analyze.row_prose import KEPT_SHARE
from pgm_discrim.errors import InputError
from pgm_discrim.plot.figures import new_axes
from pgm_discrim.render.drawing import BLUE, GREY, INK, ORANGE
from pgm_discrim.support.signals import interruptible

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
