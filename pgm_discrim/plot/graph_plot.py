"""The moral graph, with each edge drawn to show whether it affects the decision."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

import networkx as nx
import numpy as np

from pgm_discrim.audit.analyze.findings import emphasis_of
from pgm_discrim.audit.analyze.report import Report, findings_of, structure_of
from pgm_discrim.audit.analyze.row_statistics import picture_weights
from pgm_discrim.core.graphs import Graph, as_graph
from pgm_discrim.errors import InputError, InputTypeError
from pgm_discrim.model.adapters.pgmpy.network_tables import is_network
from pgm_discrim.model.arguments import subject_of
from pgm_discrim.render.drawing import BLUE, GREY, INK, MEANINGS, PALE, STROKES, Drawing, arrange, label_lines
from pgm_discrim.render.graphs import AnnotatedGraph, Edge
from pgm_discrim.support.arguments import warn_unused
from pgm_discrim.support.libraries import import_extra
from pgm_discrim.support.signals import interruptible
from pgm_discrim.support.wording import listing, suggestion

if TYPE_CHECKING:
    from matplotlib.axes import Axes


_WHOLE_GRAPH = 100
"""With more predictors than this, only the Markov blanket is drawn by default."""
_IMPORTANCE_SECONDS = 10.0
_POINTS = 9.0
"""The font size in a new figure. Given axes get a smaller one if the labels need it."""
_MARGIN = 0.8
"""Inches above and below a new figure's graph, for its title and legend."""
_DASHED = (0, (3.5, 2))


@interruptible
def graph(
    subject: Any,
    target: Hashable | None = None,
    *,
    nodes: Iterable[Hashable] | None = None,
    ax: Axes | None = None,
    layout: Iterable[Any] | None = None,
    importance: bool = True,
) -> Axes:
    """Draw a classifier's moral graph, with the class in the middle and its Markov blanket shaded.

    Edges added by moralising are dashed. Those that the parameters leave unused are crossed, and those that cannot
    affect the class of a complete row are grey. Larger nodes and thicker edges matter more on likely rows.

    Parameters
    ----------
    subject, target
        A ``Report``, anything that ``analyze`` takes, a networkx graph or a list of edges. A network needs its class
        variable too.
    nodes
        The predictors to draw. By default all of them, or only the Markov blanket if there are more than 100.
    ax
        The axes to draw on. By default, a new figure's.
    layout
        Several subjects, whose graphs together decide where the nodes go. Give each plot the same list to compare them.
    importance
        Whether sizes show importance. For a model or a network that takes up to ten seconds; a report has it already.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.
    """
    if isinstance(ax, np.ndarray | list) or isinstance(layout, str):
        raise InputTypeError(
            "ax takes one axes, and layout a list of the subjects that are to share their nodes' places."
        )
    structure, weighted = _structure(subject, target), None
    if isinstance(subject, Report):
        weighted = subject.findings.weighted
    elif importance and structure.blanket and structure.target is not None:
        weighted = picture_weights(subject_of(subject, target), _IMPORTANCE_SECONDS)
    chosen = _chosen(structure, nodes)
    for node in chosen:
        if node not in structure.predictors:
            raise InputError(f"{node!r} is not a predictor. {suggestion(node, structure.predictors)}")
    shared = None if layout is None else _shared(layout, target, None if nodes is None else chosen)
    if shared is not None and (absent := [node for node in chosen if node not in shared]):
        raise InputError(f"No graph in layout= has {listing(absent)}. List every graph that is to share it.")
    drawing = arrange(structure, chosen, emphasis_of(weighted if importance else None), shared)
    if ax is None:
        across, down = drawing.width * _POINTS / 72, drawing.height * _POINTS / 72
        width, height = max(across, 5.5), down + 2 * _MARGIN
        ax = (
            import_extra("matplotlib.pyplot", "plot")
            .figure(figsize=(width, height))
            .add_axes((0, _MARGIN / height, 1, down / height))
        )
    box = ax.get_position().transformed(ax.figure.transFigure)
    size = min(
        _POINTS, *(0.97 * 72 / ax.figure.dpi * own for own in (box.width / drawing.width, box.height / drawing.height))
    )
    _draw_edges(ax, drawing, legend=structure.target is not None)
    for node, place in drawing.places.items():
        face, line = (PALE, BLUE) if node in structure.blanket else ("white", GREY)
        face, line, ink = (BLUE, BLUE, "white") if node == drawing.target else (face, line, INK)
        frame = {"boxstyle": "round,pad=0.3", "fc": face, "ec": line, "lw": 1.4 if line == BLUE else 0.6}
        ax.text(
            *place,
            "\n".join(label_lines(node)),
            ha="center",
            va="center",
            size=size * drawing.scales[node],
            color=ink,
            bbox=frame,
            parse_math=False,
        )
    ax.set(xlim=(0, drawing.width), ylim=(drawing.height, 0))
    ax.set_axis_off()
    if structure.target is not None:
        ax.set_title(f"Moral graph for {structure.target} (blanket shaded)", size=11, parse_math=False)
    return ax


def _chosen(structure: AnnotatedGraph, nodes: Iterable[Hashable] | None) -> list[Hashable]:
    whole = len(structure.predictors) <= _WHOLE_GRAPH
    return list((structure.predictors if whole else structure.blanket) if nodes is None else nodes)


def _shared(subjects: Iterable[Any], target: Hashable | None, nodes: list[Hashable] | None) -> Graph:
    """The union of the subjects' graphs."""
    if isinstance(subjects, nx.Graph | Mapping) or not isinstance(subjects, Iterable):
        subjects = subjects.values() if isinstance(subjects, Mapping) else [subjects]
    union: Graph = nx.Graph()
    for subject in subjects:
        structure = _structure(subject, target if is_network(subject) else None)
        own = dict.fromkeys(_chosen(structure, nodes))
        union.add_nodes_from(own)
        union.add_edges_from(edge.variables for edge in structure.edges if all(node in own for node in edge.variables))
    return union


def _structure(subject: Any, target: Hashable | None) -> AnnotatedGraph:
    """The graph to draw. In a plain graph, which has no class or parameters, every edge is "allowed"."""
    if isinstance(subject, Report):
        return findings_of(subject, target).structure
    if isinstance(subject, nx.Graph | list) and not is_network(subject):
        plain = as_graph(subject)
        warn_unused("an undirected graph has no class", target=target is not None)
        added = nx.get_edge_attributes(subject, "moral") if isinstance(subject, nx.Graph) else {}
        edges = tuple(Edge((a, b), bool(added.get((a, b)) or added.get((b, a))), "allowed") for a, b in plain.edges)
        return AnnotatedGraph(None, tuple(plain), tuple(plain), edges)
    read = subject_of(subject, target)
    return structure_of(read.function, read.graph())[0]


def _draw_edges(ax: Axes, drawing: Drawing, legend: bool) -> None:
    from matplotlib.lines import Line2D
    from matplotlib.patches import PathPatch
    from matplotlib.path import Path

    for edge in drawing.edges:
        colour, width, path = STROKES[edge.status][0], 0.8 * drawing.widths[edge], Path(drawing.paths[edge])
        ax.add_patch(PathPatch(path, fill=False, ec=colour, lw=width, ls=_DASHED if edge.moral else "-"))
        if edge.status == "unused":
            ax.plot(*drawing.middle(edge), marker="x", color=colour, markersize=8, markeredgewidth=2)
    present = {edge.status for edge in drawing.edges if legend}
    handles = [
        Line2D([], [], color=colour, lw=0.8 * width, marker="x" * (status == "unused"), mew=2, label=MEANINGS[status])
        for status, (colour, width) in STROKES.items()
        if status in present
    ]
    if any(edge.moral for edge in drawing.edges):
        handles.append(Line2D([], [], color=INK, ls=_DASHED, label="added by moralising"))
    if drawing.is_weighted:
        handles.append(Line2D([], [], color=INK, lw=4, label="larger: matters more"))
    if handles:
        columns = 5 if ax.get_position().width * ax.figure.bbox.width > 10 * ax.figure.dpi else 2
        ax.legend(
            handles=handles, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=columns, frameon=False, fontsize=9
        )
