"""Heat maps of a function's terms."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from pgm_discrim.core.function import require_binary
from pgm_discrim.errors import InputError, TooLargeError
from pgm_discrim.model.arguments import subject_of
from pgm_discrim.plot.figures import (
    heat_map,
    new_panels,
    panels_of,
)
from pgm_discrim.support.arguments import require_count, warn_unused
from pgm_discrim.support.arrays import Floats
from pgm_discrim.support.signals import interruptible
from pgm_discrim.support.wording import listing

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_CELLS = 2500
"""The most cells in one heat map. Each is labelled with its value, and more could not be read."""
_LEAST_LIMIT = 1e-12
"""Gives the colour scale some width even if every finite value is zero."""

# A new panel's size in inches is made of these. Larger values are easier to read, and make a larger figure.
_COLUMN_WIDTH = 0.6
_WIDTH_PER_VARIABLE = 0.5
_AXIS_WIDTH = 1.4
_ROW_HEIGHT = 0.3
_TITLE_AND_AXIS_HEIGHT = 1.5


@interruptible
def terms(
    f: Any,
    scope: Any = None,
    *,
    target: Hashable | None = None,
    top: int = 1,
    positive: Hashable | None = None,
    negative: Hashable | None = None,
    ax: Axes | Sequence[Axes] | None = None,
) -> Any:
    """Draw terms of the log-odds as heat maps, labelled with their states and values.

    These are the tables as f stores them, and two of them can cancel. ``effects`` draws what is left after that, and
    ``curves`` draws the curves, which are not among them.

    Parameters
    ----------
    f, target
        A ``MarkovClassifier``, a fitted estimator, a network and its class variable, or a ``DiscriminationFunction``.
    scope
        The variables of the one term to draw. By default, the terms with the widest range of values are drawn.
    top
        How many terms to draw, if there is neither ``scope`` nor ``ax``.
    positive, negative
        The two classes to contrast. With more than two classes, name both.
    ax
        The axes to draw on, or a sequence of them to draw that many terms. By default, a new figure's.

    Returns
    -------
    matplotlib.axes.Axes or array of them
        ``ax`` if it was given. Otherwise the new axes, in an array if there are several terms.
    """
    function = subject_of(f, target).function
    binary = require_binary(function, positive, negative)
    all_terms = binary.terms
    warn_unused("scope= or ax= sets the number of terms", top=top != 1 and (scope is not None or ax is not None))
    if scope is None:
        count = require_count("top", top, 1) if ax is None else len(panels_of(ax))
        chosen = sorted(all_terms, key=lambda variables: -_range(all_terms[variables]))[:count]
    else:
        predictors = binary.coded.predictors
        wanted = set(predictors.names(predictors.scope(scope)))
        chosen = [variables for variables in all_terms if set(variables) == wanted]
    if not chosen:
        advice = " For its curves, use plot.curves." if binary.curves else ""
        raise InputError(f"f has no such term to draw. Its terms are over {listing(all_terms) or 'nothing'}.{advice}")
    tables = [all_terms[variables] for variables in chosen]
    n_cells = max(table.size for table in tables)
    if n_cells > _MOST_CELLS:
        raise TooLargeError(f"A heat map of {n_cells:,} cells cannot be read. Choose a smaller term, or factorize f.")

    if ax is None:
        ax = new_panels(len(chosen), *_panel_size(tables))
    panels = panels_of(ax)
    limit = max(float(np.abs(table[np.isfinite(table)]).max(initial=_LEAST_LIMIT)) for table in tables)
    title = f"Log-odds for {binary.target} = {binary.classes[1]}"
    if len(function.classes) > 2:
        title += f" against {binary.classes[0]}"
    for panel, variables in zip(panels, chosen, strict=False):
        states = {name: binary.state_names[name] for name in variables}
        heat_map(panel, states, all_terms[variables], limit)
        panel.set_title(title, size=10, parse_math=False)
    for spare in panels[len(chosen) :]:
        spare.set_axis_off()
    return ax


def _panel_size(tables: Sequence[Floats]) -> tuple[float, float]:
    """The width and height in inches of a panel that can hold the heat map of any of these tables."""
    n_rows = max(table.size // table.shape[-1] for table in tables)
    width = max(_COLUMN_WIDTH * table.shape[-1] + _WIDTH_PER_VARIABLE * table.ndim for table in tables)
    return width + _AXIS_WIDTH, _ROW_HEIGHT * n_rows + _TITLE_AND_AXIS_HEIGHT


def _range(values: Floats) -> float:
    """The largest value less the smallest. A table with any infinite value has an infinite range."""
    return float(np.ptp(values)) if np.isfinite(values).all() else math.inf
