"""A bar chart of one prediction's Shapley values."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pgm_discrim.errors import InputError, InputTypeError
from pgm_discrim.plot.figures import new_axes
from pgm_discrim.render.drawing import BLUE, INK, ORANGE
from pgm_discrim.rows.encoding import require_frame
from pgm_discrim.support.arguments import require_count, warn_unused
from pgm_discrim.support.signals import interruptible

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@interruptible
def explanation(
    values: pd.DataFrame | pd.Series[float],
    data: pd.DataFrame | None = None,
    *,
    row: int = 0,
    top: int = 12,
    ax: Axes | None = None,
) -> Axes:
    """Plot one prediction's largest Shapley values as bars.

    Parameters
    ----------
    values
        The result of ``explain``, or one row of it.
    data
        The rows that were explained. If given, the labels show each variable's state.
    row
        The position of the row to plot, counted from 0.
    top
        How many variables get a bar of their own. The rest share one.
    ax
        The axes to draw on. By default, a new figure's.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.
    """
    if not isinstance(values, pd.DataFrame | pd.Series):
        raise InputTypeError(f"Expected the result of explain, or one row of it; got {type(values).__name__}.")
    if isinstance(values, pd.DataFrame) and not -len(values) <= row < len(values):
        raise InputError(f"row must be a position among the {len(values):,} rows explained; got {row}.")
    data = None if data is None else require_frame(data)
    shares = values.iloc[row] if isinstance(values, pd.DataFrame) else values
    if isinstance(values, pd.Series) and data is not None and len(data) > 1 and not row:
        places = np.flatnonzero(data.index == values.name)
        if len(places) != 1:
            raise InputError(f"data has no single row labelled {values.name!r}. Give that row's position as row=.")
        row = int(places[0])
    if data is not None and not -len(data) <= row < len(data):
        raise InputError(f"row must be a position among the {len(data):,} rows of data; got {row}.")
    warn_unused("values is one row, and there is no data", row=bool(row) and data is None and shares is values)
    if shares.isna().any():
        raise InputError("That row is impossible under the model, so it has no values to plot. Choose another row.")
    from_prior = values.attrs.get("base") == "prior"  # Then missing values have a share of 0, and need no bar.
    kept = [(name, float(share)) for name, share in shares.items() if share or not from_prior]
    ranked = sorted(kept, key=lambda item: -abs(item[1]))
    shown, rest = ranked[: require_count("top", top, 1)], ranked[top:]
    labels = [
        f"{name} = {data[name].iloc[row]}" if data is not None and name in data else str(name) for name, _ in shown
    ]
    widths = [share for _, share in shown]
    if rest:
        labels.append(f"{len(rest):,} more, together")
        widths.append(sum(share for _, share in rest))
    if ax is None:
        ax = new_axes(6.5, 0.3 * len(widths) + 1.3)
    bars = ax.barh(range(len(widths)), widths, color=[BLUE if width > 0 else ORANGE for width in widths])
    ax.bar_label(bars, [f"{width:+.2f}".replace("-", "−") for width in widths], padding=3, size=9)
    ax.set_yticks(range(len(labels)), labels, parse_math=False)
    ax.axvline(0, color=INK, lw=0.8)
    ax.use_sticky_edges = False
    ax.margins(x=0.15)
    ax.set_ylim(len(widths) - 0.4, -0.6)
    ax.spines[["top", "right"]].set_visible(False)
    negative, positive = values.attrs.get("classes", ("the negative class", "the positive class"))
    what, digits = ("probability", ".2f") if values.attrs.get("scale") == "probability" else ("log-odds", "+.2f")
    ax.set_xlabel(f"Share of the {what}  (← {negative}, {positive} →)", parse_math=False)
    if (base := values.attrs.get("base_value")) is not None:
        start = "a prior" if from_prior else "a background mean"
        title = f"{what.capitalize()} {round(base + sum(widths), 2) + 0.0:{digits}}, from {start} of {base:{digits}}"
        error = values.attrs.get("standard_error")
        title += f"; standard error ≤ {error:.2g}" if error else ""
        title += f"\nfor {values.attrs['target']} = {positive}" if "target" in values.attrs else ""
        ax.set_title(title, size=11, parse_math=False)
    return ax
