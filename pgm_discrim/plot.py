"""Plots, with matplotlib from the ``plot`` extra. Each draws on ``ax``, or on a new figure, and returns it.

Every distinction shows in a line, mark or number as well as in colour. Names are drawn as they are written.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Sequence
from itertools import product
from typing import TYPE_CHECKING, Any

import networkx as nx
import numpy as np
import pandas as pd

from pgm_discrim.adapters.pgmpy_tables import is_network
from pgm_discrim.core.arrays import Floats, require_count
from pgm_discrim.core.fit_report import FitReport
from pgm_discrim.core.function import DiscriminationFunction, require_binary
from pgm_discrim.core.graphs import as_graph
from pgm_discrim.errors import InputError, InputTypeError, TooLargeError, import_extra, listing, suggestion
from pgm_discrim.model import function_of, model_of
from pgm_discrim.report.analyze import Report, read_subject, structure_of
from pgm_discrim.report.drawing import (
    BLUE,
    GREY,
    INK,
    MEANINGS,
    ORANGE,
    STROKES,
    Drawing,
    arrange,
    label_lines,
)
from pgm_discrim.report.findings import Edge, Structure

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = ["convergence", "explanation", "graph", "terms"]

_WHOLE_GRAPH = 100
_MOST_CELLS = 2500
_DASHED = (0, (3.5, 2))


def _figure(width: float, height: float, rows: int = 1, columns: int = 1) -> Any:
    pyplot = import_extra("matplotlib.pyplot", "plot")
    return pyplot.subplots(rows, columns, figsize=(width, height), layout="constrained")[1]


def graph(
    subject: Any,
    target: Hashable | None = None,
    *,
    nodes: Iterable[Hashable] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The moral graph: added edges are dashed, unused ones crossed, and those that cannot affect the class thin.

    ``subject`` is a report, anything that ``analyze`` takes, or a networkx graph. The Markov blanket is
    shaded. Past 100 predictors only the blanket is drawn, unless ``nodes`` says which to draw.
    """
    structure = _structure(subject, target)
    whole = len(structure.predictors) <= _WHOLE_GRAPH
    chosen = list((structure.predictors if whole else structure.blanket) if nodes is None else nodes)
    for node in chosen:
        if node not in structure.predictors:
            raise InputError(f"{node!r} is not a predictor. {suggestion(node, structure.predictors)}")
    drawing = arrange(structure, chosen)
    if ax is None:
        ax = _figure(max(5.5, 1.3 * drawing.columns), 0.7 * drawing.rows + 1.2)
    inches = ax.get_position().width * ax.figure.bbox.width / ax.figure.dpi
    longest = max((len(line) for node in chosen for line in label_lines(node)), default=1)
    size = float(np.clip(150 * inches / drawing.columns / (longest + 2), 4, 9))
    _draw_edges(ax, drawing, legend=structure.target is not None)
    for node, place in drawing.places.items():
        face, line = ("#dcecf7", BLUE) if node in structure.blanket else ("white", GREY)
        box = {"boxstyle": "round,pad=0.3", "fc": face, "ec": line, "lw": 1.4 if line == BLUE else 0.6}
        ax.text(
            *place,
            "\n".join(label_lines(node)),
            ha="center",
            va="center",
            size=size,
            bbox=box,
            parse_math=False,
        )
    ax.set(xlim=(0, drawing.columns), ylim=(drawing.rows, 0))
    ax.set_axis_off()
    if structure.target is not None:
        ax.set_title(f"Moral graph for {structure.target} (blanket shaded)", size=11, parse_math=False)
    return ax


def _structure(subject: Any, target: Hashable | None) -> Structure:
    if isinstance(subject, Report):
        return subject.findings.structure
    if isinstance(subject, nx.Graph | list) and not is_network(subject):
        plain = as_graph(subject)
        added = nx.get_edge_attributes(subject, "moral") if isinstance(subject, nx.Graph) else {}
        edges = tuple(Edge((a, b), bool(added.get((a, b)) or added.get((b, a))), "allowed") for a, b in plain.edges)
        return Structure(None, tuple(plain), tuple(plain), edges)
    return structure_of(*read_subject(subject, target))[0]


def _draw_edges(ax: Axes, drawing: Drawing, legend: bool) -> None:
    from matplotlib.lines import Line2D
    from matplotlib.patches import PathPatch
    from matplotlib.path import Path

    for edge in sorted(drawing.edges, key=lambda edge: edge.status != "inert"):
        colour, width = STROKES[edge.status]
        path = Path(drawing.curve(edge), [Path.MOVETO, Path.CURVE3, Path.CURVE3])
        ax.add_patch(PathPatch(path, fill=False, ec=colour, lw=0.8 * width, ls=_DASHED if edge.moral else "-"))
        if edge.status == "unused":
            ax.plot(*drawing.middle(edge), marker="x", color=colour, markersize=8, markeredgewidth=2)
    present = {edge.status for edge in drawing.edges if legend}
    handles = [
        Line2D(
            [],
            [],
            color=colour,
            lw=0.8 * width,
            marker="x" * (status == "unused"),
            mew=2,
            label=MEANINGS[status],
        )
        for status, (colour, width) in STROKES.items()
        if status in present
    ]
    if any(edge.moral for edge in drawing.edges):
        handles.append(Line2D([], [], color=INK, ls=_DASHED, label="added by moralising"))
    if handles:
        columns = 4 if drawing.columns > 6 else 2
        ax.legend(
            handles=handles,
            loc="upper center",
            bbox_to_anchor=(0.5, 0),
            ncols=columns,
            frameon=False,
            fontsize=9,
        )


def terms(
    f: Any,
    scope: Any = None,
    *,
    top: int = 1,
    positive: Hashable | None = None,
    negative: Hashable | None = None,
    ax: Axes | Sequence[Axes] | None = None,
) -> Any:
    """Heat maps of f's terms, with their states and values: the one over ``scope``, or the ``top`` by range.

    Several terms take several axes, and an array of them is returned. Passing several sets ``top``.
    With more than two classes, name ``positive`` and ``negative``.
    """
    binary = require_binary(function_of(f), positive, negative)
    available = binary.terms
    if scope is None:
        count = require_count("top", top, 1) if ax is None else np.size(np.array(ax, dtype=object))
        chosen = sorted(available, key=lambda key: -_range(available[key]))[:count]
    else:
        wanted = set(binary._domain.names(binary._domain.scope(scope)))
        chosen = [key for key in available if set(key) == wanted]
    if not chosen:
        raise InputError(f"f has no such term to draw. Its terms are over {listing(available) or 'nothing'}.")
    if (cells := max(available[key].size for key in chosen)) > _MOST_CELLS:
        raise TooLargeError(f"A heat map of {cells:,} cells cannot be read. Choose a smaller term, or factorize f.")
    if ax is None:
        columns = 2 if len(chosen) == 4 else min(3, len(chosen))
        rows = math.ceil(len(chosen) / columns)
        tall = max(available[key].size // available[key].shape[-1] for key in chosen)
        wide = max(0.6 * available[key].shape[-1] + 0.5 * len(key) for key in chosen)
        ax = _figure(columns * (wide + 1.4), rows * (0.3 * tall + 1.5), rows, columns)
    axes: list[Any] = np.ravel(np.array(ax, dtype=object)).tolist()
    limit = max(float(np.abs(available[key][np.isfinite(available[key])]).max(initial=1e-12)) for key in chosen)
    for each, key in zip(axes, chosen, strict=False):
        _heat_map(each, binary, key, limit)
    for spare in axes[len(chosen) :]:
        spare.set_axis_off()
    return ax


def _range(values: Floats) -> float:
    return float(np.ptp(values)) if np.isfinite(values).all() else math.inf


def _heat_map(ax: Axes, f: DiscriminationFunction, scope: tuple[Hashable, ...], limit: float) -> None:
    states = f.state_names
    *leading, last = scope
    values = f.terms[scope].reshape(-1, len(states[last]))
    ax.imshow(np.clip(values, -limit, limit), cmap="PuOr", vmin=-1.25 * limit, vmax=1.25 * limit, aspect="auto")
    for (row, column), value in np.ndenumerate(values):
        label = "none" if np.isnan(value) else f"{value:+.2f}".replace("inf", "∞").replace("-", "−")
        ax.text(
            column,
            row,
            label,
            ha="center",
            va="center",
            size=9,
            color="white" if abs(value) > 0.7 * limit else INK,
        )
    names = list(map(str, states[last]))
    slant: dict[str, Any] = {"rotation": 35, "ha": "right"} if max(map(len, names)) > 8 else {}
    ax.set_xticks(range(len(names)), names, size=9, parse_math=False, **slant)
    rows = [", ".join(map(str, cell)) for cell in product(*(states[name] for name in leading))]
    ax.set_yticks(range(len(rows) * bool(leading)), rows * bool(leading), size=9, parse_math=False)
    ax.set_xlabel(str(last), parse_math=False)
    ax.set_ylabel(", ".join(map(str, leading)), parse_math=False)
    ax.set_title(f"Log-odds for {f.classes[1]}", size=10, parse_math=False)


def explanation(
    values: pd.DataFrame | pd.Series[float],
    data: pd.DataFrame | None = None,
    *,
    row: int = 0,
    top: int = 12,
    ax: Axes | None = None,
) -> Axes:
    """One prediction's largest Shapley values as bars, from the result of ``explain``.

    ``row`` is a position in that result. With the ``data`` that was explained, the labels show its states.
    """
    if not isinstance(values, pd.DataFrame | pd.Series):
        raise InputTypeError(f"Expected the result of explain, or one row of it; got {type(values).__name__}.")
    if isinstance(values, pd.DataFrame) and not -len(values) <= row < len(values):
        raise InputError(f"row must be a position among the {len(values):,} rows explained; got {row}.")
    shares = values.iloc[row] if isinstance(values, pd.DataFrame) else values
    ranked = sorted(((name, float(share)) for name, share in shares.items()), key=lambda item: -abs(item[1]))
    shown, rest = ranked[: require_count("top", top, 1)], ranked[top:]
    labels = [
        f"{name} = {data[name].iloc[row]}" if data is not None and name in data else str(name) for name, _ in shown
    ]
    widths = [share for _, share in shown]
    if rest:
        labels.append(f"{len(rest):,} more, together")
        widths.append(sum(share for _, share in rest))
    if ax is None:
        ax = _figure(6.5, 0.3 * len(widths) + 1.3)
    bars = ax.barh(range(len(widths)), widths, color=[BLUE if width > 0 else ORANGE for width in widths])
    ax.bar_label(bars, [f"{width:+.2f}".replace("-", "−") for width in widths], padding=3, size=9)
    ax.set_yticks(range(len(labels)), labels, parse_math=False)
    ax.axvline(0, color=INK, lw=0.8)
    ax.use_sticky_edges = False
    ax.margins(x=0.15)
    ax.set_ylim(len(widths) - 0.4, -0.6)
    ax.spines[["top", "right"]].set_visible(False)
    negative, positive = values.attrs.get("classes", ("the negative class", "the positive class"))
    ax.set_xlabel(f"Share of the log-odds  (← {negative}, {positive} →)", parse_math=False)
    if (base := values.attrs.get("base_value")) is not None:
        ax.set_title(f"Log-odds {base + sum(widths):+.2f}, from a background mean of {base:+.2f}", size=11)
    return ax


def convergence(model: Any, *, label: str | None = None, ax: Axes | None = None) -> Axes:
    """A fit's largest marginal error after each iteration, from a fitted model, an estimator or a report.

    Further calls on the same axes add lines with other markers.
    """
    report = model if isinstance(model, FitReport) else getattr(model_of(model), "report", None)
    if not isinstance(report, FitReport):
        raise InputError("There is no fit to plot. Pass a model from fit_fixed_discrimination, or its report.")
    if ax is None:
        ax = _figure(6, 3.4)
    from matplotlib.ticker import MaxNLocator

    turn = len(ax.lines)
    ax.semilogy(
        range(1, report.n_iter + 1),
        np.maximum(report.marginal_errors, 1e-17),
        marker="os^D"[turn % 4],
        markevery=max(1, report.n_iter // 25),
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
