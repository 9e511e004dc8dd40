"""What several plots share: a new figure when the caller gives no axes, a grid of panels, bars and heat maps."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from pgm_discrim.render.drawing import BLUE, INK, ORANGE
from pgm_discrim.support.arrays import Floats
from pgm_discrim.support.libraries import import_extra

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_COLUMNS = 3  # More panels side by side would make a figure too wide for a page.
_COLOUR_HEADROOM = 1.25  # The colour scale reaches this far past the limit, so that no cell gets its darkest shades.
_DARK_SHARE = 0.7  # A cell past this share of the limit is dark, and gets a white label.
_LONGEST_LEVEL_NAME = 8  # Longer names under a heat map are slanted, so that they do not run into each other.


def new_axes(width: float, height: float, rows: int = 1, columns: int = 1) -> Any:
    """The axes of a new figure of this size in inches, or an array of them if there are several rows or columns."""
    pyplot = import_extra("matplotlib.pyplot", "plot")
    return pyplot.subplots(rows, columns, figsize=(width, height), layout="constrained")[1]


def new_panels(count: int, width: float, height: float) -> Any:
    """The axes of a new figure with room for ``count`` panels, each of this size in inches. Four make a square."""
    columns = 2 if count == 4 else min(_MOST_COLUMNS, count)
    rows = math.ceil(count / columns)
    return new_axes(columns * width, rows * height, rows, columns)


def panels_of(ax: Any) -> list[Any]:
    """One axes, or any sequence or grid of them, as a flat list."""
    return list(np.ravel(np.array(ax, dtype=object)))


def hide_top_and_right(ax: Axes) -> None:
    """Remove the two sides of the frame that have no scale."""
    ax.spines[["top", "right"]].set_visible(False)


def list_downward(ax: Axes, n_bars: int) -> None:
    """Show horizontal bars from the top down, with a little room above the first and below the last."""
    ax.set_ylim(n_bars - 0.4, -0.6)


def sign_colours(lengths: Iterable[float]) -> list[str]:
    """Blue for each bar of positive length, and orange for each other."""
    return [BLUE if length > 0 else ORANGE for length in lengths]


def heat_map(ax: Axes, states: Mapping[Hashable, Sequence[Hashable]], values: Floats, limit: float) -> None:
    """Draw one term, with a column per state of its last variable. Colours are scaled to values of ±``limit``."""
    *row_variables, column_variable = states
    values = values.reshape(-1, len(states[column_variable]))
    scale_end = _COLOUR_HEADROOM * limit
    ax.imshow(np.clip(values, -limit, limit), cmap="PuOr", vmin=-scale_end, vmax=scale_end, aspect="auto")
    for (row, column), value in np.ndenumerate(values):
        label = "none" if np.isnan(value) else f"{value:+.2f}".replace("inf", "∞").replace("-", "−")
        colour = "white" if abs(value) > _DARK_SHARE * limit else INK
        ax.text(column, row, label, ha="center", va="center", size=9, color=colour)

    column_names = list(map(str, states[column_variable]))
    slant: dict[str, Any] = {}
    if max(map(len, column_names)) > _LONGEST_LEVEL_NAME:
        slant = {"rotation": 35, "ha": "right"}
    ax.set_xticks(range(len(column_names)), column_names, size=9, parse_math=False, **slant)
    row_names = []
    if row_variables:
        row_states = product(*(states[name] for name in row_variables))
        row_names = [", ".join(map(str, combination)) for combination in row_states]
    ax.set_yticks(range(len(row_names)), row_names, size=9, parse_math=False)
    ax.set_xlabel(str(column_variable), parse_math=False)
    ax.set_ylabel(", ".join(map(str, row_variables)), parse_math=False)
