"""Heat maps of a function's terms."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from pgm_discrim.core.function import require_binary
from pgm_discrim.errors import InputError, TooLargeError
from pgm_discrim.model.arguments import subject_of
from pgm_discrim.plot.figures import heat_map, new_axes
from pgm_discrim.support.arguments import require_count, warn_unused
from pgm_discrim.support.arrays import Floats
from pgm_discrim.support.signals import interruptible
from pgm_discrim.support.wording import listing

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_CELLS = 2500
"""The most cells in one heat map. Each is labelled with its value, and more could not be read."""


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

    These are the tables as f stores them, and two of them can cancel. ``effects`` draws what is left after that.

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
    whole = subject_of(f, target).function
    binary = require_binary(whole, positive, negative)
    against = f" against {binary.classes[0]}" * (len(whole.classes) > 2)
    available = binary.terms
    warn_unused("scope= or ax= sets the number of terms", top=top != 1 and (scope is not None or ax is not None))
    if scope is None:
        count = require_count("top", top, 1) if ax is None else np.size(np.array(ax, dtype=object))
        chosen = sorted(available, key=lambda key: -_range(available[key]))[:count]
    else:
        wanted = set(binary.coded.predictors.names(binary.coded.predictors.scope(scope)))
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
        ax = new_axes(columns * (wide + 1.4), rows * (0.3 * tall + 1.5), rows, columns)
    axes: list[Any] = np.ravel(np.array(ax, dtype=object)).tolist()
    limit = max(float(np.abs(available[key][np.isfinite(available[key])]).max(initial=1e-12)) for key in chosen)
    for each, key in zip(axes, chosen, strict=False):
        heat_map(each, {name: binary.state_names[name] for name in key}, available[key], limit)
        each.set_title(f"Log-odds for {binary.target} = {binary.classes[1]}{against}", size=10, parse_math=False)
    for spare in axes[len(chosen) :]:
        spare.set_axis_off()
    return ax


def _range(values: Floats) -> float:
    return float(np.ptp(values)) if np.isfinite(values).all() else math.inf
