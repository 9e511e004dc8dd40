"""The moral graph, with each edge drawn to show whether it affects the decision."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

import networkx as nx
import numpy as np

from pgm_discrim.audit.analyze.findings import emphasis_of
from pgm_discrim.audit.analyze.report import Report, findings_of, structure_of
from pgm_discrim.audit.analyze.row_statistics import picture_weights
from pgm_discrim.audit.analyze.structural import moral_graph_of
from pgm_discrim.core.graphs import Graph, as_graph
from pgm_discrim.errors import InputError, InputTypeError
from pgm_discrim.model.adapters.pgmpy.network_tables import is_network
from pgm_discrim.model.arguments import subject_of
from pgm_discrim.render.drawing import BLUE, GREY, INK, MEANINGS, PALE, STROKES, Drawing, arrange, label_lines
from pgm_discrim.render.graphs import AnnotatedGraph, Edge
from pgm_discrim.support.arguments import warn_unused
from pgm_discrim.support.budget import Budget
from pgm_discrim.support.libraries import import_extra
from pgm_discrim.support.signals import interruptible
from pgm_discrim.support.wording import listing, suggestion

if TYPE_CHECKING:
    from matplotlib.axes import Axes


_WHOLE_GRAPH = 100
"""With more predictors than this, only the Markov blanket is drawn by default."""
_IMPORTANCE_SECONDS = 10.0
"""The time for measuring importance. More would make the sizes more exact, but delay the plot."""
_POINTS = 9.0
"""The font size in a new figure. Given axes get a smaller one if the labels need it."""
_MARGIN = 0.8
"""Inches above and below a new figure's graph, for its title and legend."""
_LEAST_WIDTH = 5.5
"""The least width of a new figure in inches, which leaves a small graph room for its title and legend."""
_WIDE_AXES = 10
"""Axes of more inches than this get a legend of five columns, and others one of two."""
_FONT_SLACK = 0.97
"""Labels are this share of the size that would just fit."""
_LINE_SCALE = 0.8
"""The points of line width for each unit of a drawing's widths."""
_POINTS_PER_INCH = 72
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
    structure = _structure(subject, target)
    weighted = None
    if importance and isinstance(subject, Report):
        weighted = subject.findings.weighted
    elif importance and structure.blanket and structure.target is not None:
        weighted = picture_weights(subject_of(subject, target), Budget.counted(_IMPORTANCE_SECONDS))
    chosen = _nodes_to_draw(structure, nodes)
    for node in chosen:
        if node not in structure.predictors:
            raise InputError(f"{node!r} is not a predictor. {suggestion(node, structure.predictors)}")
    shared_layout = None
    if layout is not None:
        shared_layout = _union_of_graphs(layout, target, None if nodes is None else chosen)
        absent = [node for node in chosen if node not in shared_layout]
        if absent:
            raise InputError(f"No graph in layout= has {listing(absent)}. List every graph that is to share it.")
    drawing = arrange(structure, chosen, emphasis_of(weighted), shared_layout)

    if ax is None:
        ax = _new_axes_for(drawing)
    font_size = _font_size(ax, drawing)
    _draw_edges(ax, drawing)
    _draw_legend(ax, drawing)
    _draw_nodes(ax, drawing, structure.blanket, font_size)
    ax.set(xlim=(0, drawing.width), ylim=(drawing.height, 0))
    ax.set_axis_off()
    if structure.target is not None:
        ax.set_title(f"Moral graph for {structure.target} (blanket shaded)", size=11, parse_math=False)
    return ax


def _nodes_to_draw(structure: AnnotatedGraph, nodes: Iterable[Hashable] | None) -> list[Hashable]:
    """The nodes that the user chose; or else all predictors, or only the Markov blanket of a large graph."""
    if nodes is not None:
        return list(nodes)
    return list(structure.predictors if len(structure.predictors) <= _WHOLE_GRAPH else structure.blanket)


def _union_of_graphs(subjects: Iterable[Any], target: Hashable | None, nodes: list[Hashable] | None) -> Graph:
    """The union of the graphs that would be drawn for one subject, a list of them or a mapping to them."""
    if isinstance(subjects, Mapping):
        subjects = subjects.values()
    elif isinstance(subjects, nx.Graph) or not isinstance(subjects, Iterable):
        subjects = [subjects]
    union: Graph = nx.Graph()
    for subject in subjects:
        structure = _structure(subject, target if is_network(subject) else None)
        drawn = _nodes_to_draw(structure, nodes)
        union.add_nodes_from(drawn)
        drawn_set = set(drawn)
        union.add_edges_from(edge.variables for edge in structure.edges if drawn_set.issuperset(edge.variables))
    return union


def _structure(subject: Any, target: Hashable | None) -> AnnotatedGraph:
    """The graph to draw. In a plain graph, which has no class or parameters, every edge is "allowed"."""
    if isinstance(subject, Report):
        return findings_of(subject, target).structure
    if isinstance(subject, nx.Graph | list) and not is_network(subject):
        plain = as_graph(subject)
        warn_unused("an undirected graph has no class", target=target is not None)
        is_moral = nx.get_edge_attributes(subject, "moral") if isinstance(subject, nx.Graph) else {}
        edges = []
        for a, b in plain.edges:
            moral = bool(is_moral.get((a, b)) or is_moral.get((b, a)))
            edges.append(Edge((a, b), moral, "allowed"))
        return AnnotatedGraph(None, tuple(plain), tuple(plain), tuple(edges))
    classifier = subject_of(subject, target)
    return structure_of(classifier.function, moral_graph_of(classifier))[0]


def _new_axes_for(drawing: Drawing) -> Axes:
    """The axes of a new figure in which the drawing fits at the usual font size."""
    graph_width = drawing.width * _POINTS / _POINTS_PER_INCH
    graph_height = drawing.height * _POINTS / _POINTS_PER_INCH
    height = graph_height + 2 * _MARGIN
    pyplot = import_extra("matplotlib.pyplot", "plot")
    figure = pyplot.figure(figsize=(max(graph_width, _LEAST_WIDTH), height))
    ax: Axes = figure.add_axes((0, _MARGIN / height, 1, graph_height / height))
    return ax


def _font_size(ax: Axes, drawing: Drawing) -> float:
    """The usual font size in points, or a smaller one at which the drawing fits these axes."""
    pixels = ax.get_position().transformed(ax.figure.transFigure)
    pixels_per_unit = min(pixels.width / drawing.width, pixels.height / drawing.height)
    return min(_POINTS, _FONT_SLACK * _POINTS_PER_INCH / ax.figure.dpi * pixels_per_unit)


def _draw_nodes(ax: Axes, drawing: Drawing, blanket: tuple[Hashable, ...], font_size: float) -> None:
    """Draw each label in its box: filled for the class, shaded for its Markov blanket, and white for the rest."""
    for node, place in drawing.places.items():
        if node == drawing.target:
            colours = {"fc": BLUE, "ec": BLUE, "lw": 1.4}
        elif node in blanket:
            colours = {"fc": PALE, "ec": BLUE, "lw": 1.4}
        else:
            colours = {"fc": "white", "ec": GREY, "lw": 0.6}
        ax.text(
            *place,
            "\n".join(label_lines(node)),
            ha="center",
            va="center",
            size=font_size * drawing.scales[node],
            color="white" if node == drawing.target else INK,
            bbox={"boxstyle": "round,pad=0.3", **colours},
            parse_math=False,
        )


def _draw_edges(ax: Axes, drawing: Drawing) -> None:
    from matplotlib.patches import PathPatch
    from matplotlib.path import Path

    for edge in drawing.edges:
        colour, _ = STROKES[edge.status]
        width = _LINE_SCALE * drawing.widths[edge]
        path = Path(drawing.paths[edge])
        ax.add_patch(PathPatch(path, fill=False, ec=colour, lw=width, ls=_DASHED if edge.moral else "-"))
        if edge.status == "unused":
            ax.plot(*drawing.middle(edge), marker="x", color=colour, markersize=8, markeredgewidth=2)


def _draw_legend(ax: Axes, drawing: Drawing) -> None:
    """Explain each kind of line that was drawn. In a graph with no class, an edge's status means nothing."""
    from matplotlib.lines import Line2D

    statuses = set() if drawing.target is None else {edge.status for edge in drawing.edges}
    handles = []
    for status, (colour, width) in STROKES.items():
        if status in statuses:
            marker = "x" if status == "unused" else ""
            label = MEANINGS[status]
            handles.append(Line2D([], [], color=colour, lw=_LINE_SCALE * width, marker=marker, mew=2, label=label))
    if any(edge.moral for edge in drawing.edges):
        handles.append(Line2D([], [], color=INK, ls=_DASHED, label="added by moralising"))
    if drawing.is_weighted:
        handles.append(Line2D([], [], color=INK, lw=4, label="larger: matters more"))
    if handles:
        is_wide = ax.get_position().width * ax.figure.bbox.width > _WIDE_AXES * ax.figure.dpi
        columns = 5 if is_wide else 2
        ax.legend(
            handles=handles, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=columns, frameon=False, fontsize=9
        )
