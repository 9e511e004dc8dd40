"""What several plots share: a new figure when the caller gives no axes, and a heat map."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from pgm_discrim.render.drawing import INK
from pgm_discrim.support.arrays import Floats
from pgm_discrim.support.libraries import import_extra

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def new_axes(width: float, height: float, rows: int = 1, columns: int = 1) -> Any:
    """The axes of a new figure of this size in inches, or an array of them if there are several rows or columns."""
    pyplot = import_extra("matplotlib.pyplot", "plot")
    return pyplot.subplots(rows, columns, figsize=(width, height), layout="constrained")[1]


def heat_map(ax: Axes, states: Mapping[Hashable, Sequence[Hashable]], values: Floats, limit: float) -> None:
    """Draw one term, with a column per state of its last variable. Colours are scaled to values of ±``limit``."""
    *leading, last = states
    values = values.reshape(-1, len(states[last]))
    ax.imshow(np.clip(values, -limit, limit), cmap="PuOr", vmin=-1.25 * limit, vmax=1.25 * limit, aspect="auto")
    for (row, column), value in np.ndenumerate(values):
        label = "none" if np.isnan(value) else f"{value:+.2f}".replace("inf", "∞").replace("-", "−")
        ax.text(
            column, row, label, ha="center", va="center", size=9, color="white" if abs(value) > 0.7 * limit else INK
        )
    names = list(map(str, states[last]))
    slant: dict[str, Any] = {"rotation": 35, "ha": "right"} if max(map(len, names)) > 8 else {}
    ax.set_xticks(range(len(names)), names, size=9, parse_math=False, **slant)
    rows = [", ".join(map(str, cell)) for cell in product(*(states[name] for name in leading))]
    ax.set_yticks(range(len(rows) * bool(leading)), rows * bool(leading), size=9, parse_math=False)
    ax.set_xlabel(str(last), parse_math=False)
    ax.set_ylabel(", ".join(map(str, leading)), parse_math=False)
