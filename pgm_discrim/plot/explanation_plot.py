"""A bar chart of one prediction's Shapley values."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pgm_discrim.errors import InputError, InputTypeError
from pgm_discrim.plot.figures import (
    hide_top_and_right,
    list_downward,
    new_axes,
    sign_colours,
)
from pgm_discrim.render.drawing import INK
from pgm_discrim.rows.encoding import require_frame
from pgm_discrim.support.arguments import require_count, warn_unused
from pgm_discrim.support.arrays import largest_first
from pgm_discrim.support.signals import interruptible

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# A new figure's size in inches is made of these. Larger values are easier to read, and take more of a page.
_WIDTH = 6.5
_BAR_HEIGHT = 0.3
_TITLE_AND_AXIS_HEIGHT = 1.3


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
    if data is not None:
        data = require_frame(data)
    shares = values.iloc[row] if isinstance(values, pd.DataFrame) else values
    if data is not None:
        row = _position_in_data(values, data, row)
    warn_unused("values is one row, and there is no data", row=bool(row) and data is None and shares is values)
    if shares.isna().any():
        raise InputError("That row is impossible under the model, so it has no values to plot. Choose another row.")

    from_prior = values.attrs.get("base") == "prior"  # Then missing values have a share of 0, and need no bar.
    named_shares = [(name, float(share)) for name, share in shares.items() if share or not from_prior]
    labels, lengths = _largest_shares(named_shares, require_count("top", top, 1), data, row)
    if ax is None:
        ax = new_axes(_WIDTH, _BAR_HEIGHT * len(lengths) + _TITLE_AND_AXIS_HEIGHT)
    _draw_bars(ax, labels, lengths)
    _write_captions(ax, values.attrs, sum(lengths), from_prior)
    return ax


def _position_in_data(values: pd.DataFrame | pd.Series[float], data: pd.DataFrame, row: int) -> int:
    """Where the explained row stands in ``data``. A single row of values is found by its label, unless row= says."""
    if isinstance(values, pd.Series) and len(data) > 1 and not row:
        places = np.flatnonzero(data.index == values.name)
        if len(places) != 1:
            raise InputError(f"data has no single row labelled {values.name!r}. Give that row's position as row=.")
        return int(places[0])
    if not -len(data) <= row < len(data):
        raise InputError(f"row must be a position among the {len(data):,} rows of data; got {row}.")
    return row


def _largest_shares(
    named_shares: list[tuple[Hashable, float]], top: int, data: pd.DataFrame | None, row: int
) -> tuple[list[str], list[float]]:
    """The label and the length of each bar: one for each of the ``top`` largest shares, and one for all the rest."""
    ranked = [named_shares[k] for k in largest_first([abs(share) for _, share in named_shares])]
    labels = []
    lengths = []
    for name, share in ranked[:top]:
        labels.append(f"{name} = {data[name].iloc[row]}" if data is not None and name in data else str(name))
        lengths.append(share)
    rest = ranked[top:]
    if rest:
        labels.append(f"{len(rest):,} more, together")
        lengths.append(sum(share for _, share in rest))
    return labels, lengths


def _draw_bars(ax: Axes, labels: list[str], lengths: list[float]) -> None:
    bars = ax.barh(range(len(lengths)), lengths, color=sign_colours(lengths))
    ax.bar_label(bars, [f"{length:+.2f}".replace("-", "−") for length in lengths], padding=3, size=9)
    ax.set_yticks(range(len(labels)), labels, parse_math=False)
    ax.axvline(0, color=INK, lw=0.8)
    ax.use_sticky_edges = False
    ax.margins(x=0.15)  # Room for the bars' labels.
    list_downward(ax, len(lengths))
    hide_top_and_right(ax)


def _write_captions(ax: Axes, attrs: Mapping[Hashable, Any], total_share: float, from_prior: bool) -> None:
    """Label the axis and give the title, from the ``attrs`` that ``explain`` left on its result."""
    negative, positive = attrs.get("classes", ("the negative class", "the positive class"))
    scale = "probability" if attrs.get("scale") == "probability" else "log-odds"
    ax.set_xlabel(f"Share of the {scale}  (← {negative}, {positive} →)", parse_math=False)
    base = attrs.get("base_value")
    if base is None:
        return
    form = ".2f" if scale == "probability" else "+.2f"
    prediction = round(base + total_share, 2) + 0.0  # Adding zero turns -0.0 into 0.0.
    start = "a prior" if from_prior else "a background mean"
    title = f"{scale.capitalize()} {prediction:{form}}, from {start} of {base:{form}}"
    if attrs.get("standard_error"):
        title += f"; standard error ≤ {attrs['standard_error']:.2g}"
    if "target" in attrs:
        title += f"\nfor {attrs['target']} = {positive}"
    ax.set_title(title, size=11, parse_math=False)
