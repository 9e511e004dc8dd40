"""Where the nodes of a moral graph go and how its edges look, for the plot and the HTML alike."""

from __future__ import annotations

import math
import textwrap
import unicodedata
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

import networkx as nx
import numpy as np

from pgm_discrim.core.graphs import Graph
from pgm_discrim.errors import TooLargeError
from pgm_discrim.render.edge_paths import EdgeLayout
from pgm_discrim.render.graphs import AnnotatedGraph, Edge, Emphasis
from pgm_discrim.support.arrays import Floats

MAX_NODES = 250
"""The most nodes in one drawing. More could not be read."""
INK, GREY, BLUE, ORANGE = "#1a1a1a", "#9a9a9a", "#0072b2", "#d55e00"  # Okabe and Ito's blue and vermilion.
PALE = "#dcecf7"
STROKES = {
    "class": ("#8fc1e3", 1.0),
    "used": (INK, 1.8),
    "allowed": (INK, 1.8),
    "unused": (ORANGE, 1.8),
    "inert": (GREY, 0.7),
}
"""The colour and line width for each status of an edge."""
MEANINGS = {
    "class": "edge of the class",
    "used": "interaction used",
    "allowed": "interaction allowed",
    "unused": "allowed, but unused",
    "inert": "cannot affect the class",
}
_LABEL_WIDTH = 18
"""A label with more characters than this is broken at a space."""
_SLOTS_PER_NODE = 1.7
"""Slots for each node of a graph with edges. The spare ones let nodes stay near their ideal places."""
_PICTURE_ASPECT = 1.3
"""The whole drawing's intended width over its height."""
_COMPONENT_GAP = 0.6
"""Nodes with no path between them are laid out as if 1 + this share of the longest distance apart."""
_ROOM = (2.4, 2.6)
"""The space between neighbouring slots' widest and tallest labels, across and down."""
_LINE_HEIGHT, _PADDING = 1.2, 0.45
_LONGEST_WORD = 32
"""A longer word is cut short, with an ellipsis."""
_THINNEST, _THICKEST = 0.7, 5.0
"""The line widths of the least and the most important edge."""
_SMALLEST, _LARGEST = 0.9, 1.5
"""The font sizes of the least and the most important predictor, over the usual one."""


@dataclass(frozen=True)
class Drawing:
    """A graph laid out on a grid of slots, so that no two labels overlap. Lengths are in units of the font's size.

    Attributes
    ----------
    places, boxes
        Each node's (x, y), and half the width and height of its label's box.
    scales
        Each node's font size, over the usual one.
    target
        The node that is the class, or None.
    paths
        For each edge, the points of a line that passes through no other node.
    widths
        Each edge's line width.
    is_weighted
        Whether the widths and the scales show importance.
    """

    places: dict[Hashable, tuple[float, float]]
    boxes: dict[Hashable, tuple[float, float]]
    scales: dict[Hashable, float]
    target: Hashable | None
    paths: dict[Edge, Floats]
    widths: dict[Edge, float]
    is_weighted: bool
    width: float
    height: float

    @property
    def edges(self) -> list[Edge]:
        """In the order to draw them: those that cannot affect the class first, and then the class's own."""
        return sorted(self.paths, key=lambda edge: (edge.status != "inert", edge.status != "class"))

    def middle(self, edge: Edge) -> Floats:
        """A point halfway along the edge, where a mark can go."""
        return np.asarray(self.paths[edge][len(self.paths[edge]) // 2])


def label_lines(name: Hashable) -> list[str]:
    """A node's name on at most two lines, broken only at a space, and cut short if it needs more."""
    first, *rest = textwrap.wrap(str(name), _LABEL_WIDTH, break_long_words=False, break_on_hyphens=False) or [""]
    lines = [first, " ".join(rest)] if rest else [first]
    return [line if len(line) <= _LONGEST_WORD else line[: _LONGEST_WORD - 1] + "…" for line in lines]


def _box(name: Hashable, scale: float) -> tuple[float, float]:
    """Half a label's width and height, by a generous guess at the widths of a sans-serif font's letters."""

    def width(letter: str) -> float:
        if letter in "MWmw@%" or unicodedata.east_asian_width(letter) in "WF":
            return 1.0
        return 0.42 if letter in "fijlrtI.,:;!|' ()-" else 0.78 if letter.isupper() else 0.65

    lines = label_lines(name)
    across, down = max(sum(map(width, line)) for line in lines), len(lines) * _LINE_HEIGHT
    return scale * (across / 2 + _PADDING), scale * (down / 2 + _PADDING)


def arrange(
    structure: AnnotatedGraph, nodes: Sequence[Hashable], emphasis: Emphasis, layout: Graph | None = None
) -> Drawing:
    """Draw these nodes, the class and their edges. Their places depend only on ``layout``, if that is given."""
    chosen, target, is_shared = set(nodes), structure.target, layout is not None
    edges = [edge for edge in structure.edges if chosen.issuperset(edge.variables)]
    if layout is None:
        layout = nx.empty_graph(nodes)
        layout.add_edges_from(edge.variables for edge in edges)
    if len(layout) > MAX_NODES:
        raise TooLargeError(f"A drawing of {len(layout):,} nodes cannot be read. Choose up to {MAX_NODES} with nodes=.")
    hub = [] if target is None else [target]
    joined = [node for node in structure.blanket if node in chosen] if hub else []
    edges += [Edge((target, node), node in structure.married, "class") for node in joined]
    of_nodes = _shares(emphasis.predictors)
    of_edges = _shares((frozenset(edge), nats) for edge, nats in emphasis.edges)
    scales = dict.fromkeys(layout, 1.0) | dict.fromkeys(hub, _LARGEST)
    scales |= {node: _SMALLEST + of_nodes.get(node, 0.0) * (_LARGEST - _SMALLEST) for node in layout if of_nodes}
    boxes = {node: _box(node, scale) for node, scale in scales.items()}
    largest = [_box(node, _LARGEST) for node in layout] if is_shared else boxes.values()
    slot = 2 * np.max([(0.0, 0.0), *largest], axis=0) + _ROOM
    slots, centre, (columns, rows) = _slots(layout, float(slot[0] / slot[1]), bool(hub) or is_shared)
    places = {node: (float(x), float(y)) for node, (x, y) in zip(layout, slots * slot, strict=True) if node in chosen}
    places |= dict.fromkeys(hub, (float(centre[0] * slot[0]), float(centre[1] * slot[1])))
    edge_layout, widths = EdgeLayout(places, boxes, slot), {}
    for edge in edges:
        shares, key = (of_nodes, edge.variables[1]) if edge.status == "class" else (of_edges, frozenset(edge.variables))
        widths[edge] = _THINNEST + shares.get(key, 0.0) * (_THICKEST - _THINNEST) if shares else STROKES[edge.status][1]
    paths = {edge: edge_layout.path(*edge.variables) for edge in edges}
    size = (columns * float(slot[0]), rows * float(slot[1]))
    return Drawing(places, boxes, scales, target, paths, widths, bool(of_nodes or of_edges), *size)


def _shares(importances: Iterable[tuple[Hashable, float]]) -> dict[Hashable, float]:
    """The square root of each importance over the largest; or nothing if all are zero."""
    nats = dict(importances)
    most = max(nats.values(), default=0.0)
    return {key: math.sqrt(max(own, 0.0) / most) for key, own in nats.items() if most > 0}


def _slots(layout: Graph, aspect: float, keeps_centre: bool) -> tuple[Floats, Floats, tuple[float, int]]:
    """Each node's slot, the middle slot, and the grid's size. ``keeps_centre`` leaves the middle one for the class.

    It is Kamada and Kawai's layout, with each node moved to a free slot nearby.
    """
    from scipy.optimize import linear_sum_assignment

    has_edges = layout.number_of_edges() > 0
    n_slots = math.ceil(len(layout) * (_SLOTS_PER_NODE if has_edges else 1)) + keeps_centre
    columns = max(1, math.ceil(math.sqrt(n_slots * _PICTURE_ASPECT / aspect)))
    rows, stagger = max(1, math.ceil(n_slots / columns)), 0.5 * has_edges
    slots = np.array([(c + 0.5 + stagger * (r % 2), r + 0.5) for r in range(rows) for c in range(columns)])
    by_distance = np.argsort((((slots - slots.mean(axis=0)) * (aspect, 1)) ** 2).sum(axis=1), kind="stable")
    centre = slots[by_distance[0]]
    slots, chosen = slots[by_distance[1:]] if keeps_centre else slots, np.arange(len(layout))
    if has_edges:
        graph = nx.convert_node_labels_to_integers(layout)
        near = dict(nx.shortest_path_length(graph))
        apart = 1 + _COMPONENT_GAP * max(max(row.values()) for row in near.values())
        found = nx.kamada_kawai_layout(graph, dist={i: {j: near[i].get(j, apart) for j in graph} for i in graph})
        points = np.array([found[i] for i in graph])
        points = (points - points.min(axis=0)) / np.maximum(np.ptp(points, axis=0), 1e-9)
        points = 0.5 + points * (columns - 0.5, rows - 1)
        chosen = linear_sum_assignment((((points[:, None] - slots) * (aspect, 1)) ** 2).sum(axis=-1))[1]
    return slots[chosen], centre, (columns + stagger, rows)
