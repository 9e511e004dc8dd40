"""Where the nodes of a moral graph go and how its edges look, for the plot and the HTML alike."""

from __future__ import annotations

import math
import textwrap
import unicodedata
from collections.abc import Hashable, Iterable, Mapping, Sequence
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
INK = "#1a1a1a"
GREY = "#9a9a9a"
BLUE = "#0072b2"  # Okabe and Ito's blue.
ORANGE = "#d55e00"  # Okabe and Ito's vermilion.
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
"""What a legend says of each status of an edge."""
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
_LINE_HEIGHT = 1.2
"""The height of a line of a label, in units of the font's size."""
_PADDING = 0.45
"""The space between a label and each side of its box, in units of the font's size."""
_WIDE_LETTER = 1.0
_CAPITAL_LETTER = 0.78
_USUAL_LETTER = 0.65
_NARROW_LETTER = 0.42
"""Generous guesses at the widths of a sans-serif font's letters, since the reader's font is not known."""
_FLAT_EXTENT = 1e-9
"""A layout's width or height counts as at least this, so that nodes on one line cause no division by zero."""
_LONGEST_WORD = 32
"""A longer word is cut short, with an ellipsis."""
_THINNEST = 0.7
_THICKEST = 5.0
"""The line widths of the least and the most important edge."""
_SMALLEST = 0.9
_LARGEST = 1.5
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
        """The edges in the order to draw them: those that cannot affect the class, the class's own, then the rest."""
        return sorted(self.paths, key=lambda edge: (edge.status != "inert", edge.status != "class"))

    def middle(self, edge: Edge) -> Floats:
        """A point halfway along the edge, where a mark can go."""
        return np.asarray(self.paths[edge][len(self.paths[edge]) // 2])


def label_lines(name: Hashable) -> list[str]:
    """A node's name on at most two lines, broken only at a space, and cut short if it needs more."""
    first, *rest = textwrap.wrap(str(name), _LABEL_WIDTH, break_long_words=False, break_on_hyphens=False) or [""]
    lines = [first, " ".join(rest)] if rest else [first]
    return [line if len(line) <= _LONGEST_WORD else line[: _LONGEST_WORD - 1] + "…" for line in lines]


def _letter_width(letter: str) -> float:
    if letter in "MWmw@%" or unicodedata.east_asian_width(letter) in "WF":
        return _WIDE_LETTER
    if letter in "fijlrtI.,:;!|' ()-":
        return _NARROW_LETTER
    return _CAPITAL_LETTER if letter.isupper() else _USUAL_LETTER


def _box(name: Hashable, scale: float) -> tuple[float, float]:
    """Half the width and half the height of the box around a node's label."""
    lines = label_lines(name)
    width = max(sum(map(_letter_width, line)) for line in lines)
    height = len(lines) * _LINE_HEIGHT
    return scale * (width / 2 + _PADDING), scale * (height / 2 + _PADDING)


def arrange(
    structure: AnnotatedGraph, nodes: Sequence[Hashable], emphasis: Emphasis, layout: Graph | None = None
) -> Drawing:
    """Draw these nodes, the class and their edges. Their places depend only on ``layout``, if that is given."""
    chosen = set(nodes)
    target = structure.target
    is_shared = layout is not None
    edges = [edge for edge in structure.edges if chosen.issuperset(edge.variables)]
    if layout is None:
        layout = nx.empty_graph(nodes)
        layout.add_edges_from(edge.variables for edge in edges)
    if len(layout) > MAX_NODES:
        raise TooLargeError(f"A drawing of {len(layout):,} nodes cannot be read. Choose up to {MAX_NODES} with nodes=.")
    if target is not None:
        blanket = [node for node in structure.blanket if node in chosen]
        edges += [Edge((target, node), node in structure.married, "class") for node in blanket]

    node_shares = _shares(emphasis.predictors)
    edge_shares = _shares((frozenset(edge), nats) for edge, nats in emphasis.edges)
    scales = _font_scales(layout, target, node_shares)
    boxes = {node: _box(node, scale) for node, scale in scales.items()}

    # Drawings that share a layout need slots of one size, whichever nodes each of them makes large.
    boxes_to_fit = [_box(node, _LARGEST) for node in layout] if is_shared else boxes.values()
    slot_size = 2 * np.max([(0.0, 0.0), *boxes_to_fit], axis=0) + _ROOM
    grid = _grid(layout, float(slot_size[0] / slot_size[1]), keeps_centre=target is not None or is_shared)
    places = {node: _point(slot * slot_size) for node, slot in zip(layout, grid.slots, strict=True) if node in chosen}
    if target is not None:
        places[target] = _point(grid.centre * slot_size)

    edge_layout = EdgeLayout(places, boxes, slot_size)
    return Drawing(
        places,
        boxes,
        scales,
        target,
        paths={edge: edge_layout.path(*edge.variables) for edge in edges},
        widths={edge: _line_width(edge, node_shares, edge_shares) for edge in edges},
        is_weighted=bool(node_shares or edge_shares),
        width=grid.width * float(slot_size[0]),
        height=grid.height * float(slot_size[1]),
    )


def _point(coordinates: Floats) -> tuple[float, float]:
    return float(coordinates[0]), float(coordinates[1])


def _shares(importances: Iterable[tuple[Hashable, float]]) -> dict[Hashable, float]:
    """The square root of each importance over the largest; or nothing if all are zero."""
    nats_of = dict(importances)
    largest = max(nats_of.values(), default=0.0)
    return {key: math.sqrt(max(nats, 0.0) / largest) for key, nats in nats_of.items() if largest > 0}


def _font_scales(layout: Graph, target: Hashable | None, shares: Mapping[Hashable, float]) -> dict[Hashable, float]:
    """Each node's font size over the usual one. The class is largest, and a predictor grows with its share."""
    scales = dict.fromkeys(layout, 1.0)
    if target is not None:
        scales[target] = _LARGEST
    if shares:
        for node in layout:
            scales[node] = _SMALLEST + shares.get(node, 0.0) * (_LARGEST - _SMALLEST)
    return scales


def _line_width(edge: Edge, node_shares: Mapping[Hashable, float], edge_shares: Mapping[Hashable, float]) -> float:
    """An edge's width by its importance, or else by its status. An edge of the class goes by its predictor."""
    if edge.status == "class":
        shares = node_shares
        key = edge.variables[1]
    else:
        shares = edge_shares
        key = frozenset(edge.variables)
    if not shares:
        return STROKES[edge.status][1]
    return _THINNEST + shares.get(key, 0.0) * (_THICKEST - _THINNEST)


@dataclass(frozen=True)
class _Grid:
    """The slot of each node, the middle slot, and the size of the whole. All are measured in slots."""

    slots: Floats
    centre: Floats
    width: float
    height: int


def _grid(layout: Graph, aspect: float, keeps_centre: bool) -> _Grid:
    """Give each node a slot, whose width is ``aspect`` times its height. ``keeps_centre`` leaves one for the class.

    It is Kamada and Kawai's layout, with each node moved to a free slot nearby.
    """
    from scipy.optimize import linear_sum_assignment

    has_edges = layout.number_of_edges() > 0
    n_slots = math.ceil(len(layout) * _SLOTS_PER_NODE) if has_edges else len(layout)
    if keeps_centre:
        n_slots += 1
    n_columns = max(1, math.ceil(math.sqrt(n_slots * _PICTURE_ASPECT / aspect)))
    n_rows = max(1, math.ceil(n_slots / n_columns))
    stagger = 0.5 if has_edges else 0.0  # Every other row is shifted by half a slot.
    slots = np.array(
        [(column + 0.5 + stagger * (row % 2), row + 0.5) for row in range(n_rows) for column in range(n_columns)]
    )
    central_first = np.argsort(_squared_lengths(slots - slots.mean(axis=0), aspect), kind="stable")
    centre = slots[central_first[0]]
    if keeps_centre:
        slots = slots[central_first[1:]]
    chosen = np.arange(len(layout))
    if has_edges:
        ideal_places = 0.5 + _kamada_kawai(layout) * (n_columns - 0.5, n_rows - 1)
        _, chosen = linear_sum_assignment(_squared_lengths(ideal_places[:, None] - slots, aspect))
    return _Grid(slots[chosen], centre, n_columns + stagger, n_rows)


def _squared_lengths(offsets: Floats, aspect: float) -> Floats:
    """The squared lengths on the page of (x, y) offsets that are measured in slots."""
    return np.asarray(((offsets * (aspect, 1)) ** 2).sum(axis=-1))


def _kamada_kawai(layout: Graph) -> Floats:
    """Each node's place in Kamada and Kawai's layout, stretched over the unit square."""
    graph = nx.convert_node_labels_to_integers(layout)
    path_lengths = dict(nx.shortest_path_length(graph))
    longest = max(max(lengths.values()) for lengths in path_lengths.values())
    unconnected = 1 + _COMPONENT_GAP * longest
    distances = {i: {j: path_lengths[i].get(j, unconnected) for j in graph} for i in graph}
    places = nx.kamada_kawai_layout(graph, dist=distances)
    points = np.array([places[i] for i in graph])
    return np.asarray((points - points.min(axis=0)) / np.maximum(np.ptp(points, axis=0), _FLAT_EXTENT))
