"""Many draws of one row in NumPy. They are those that ``fill_gaps_back`` makes, one at a time, from the same seeds."""

from __future__ import annotations

from typing import Any

import numpy as np

from pgm_discrim.inference.by_row.workspace import Workspace
from pgm_discrim.support.arrays import Codes, Floats, Ints
from pgm_discrim.support.splitmix import uniform_of


def fill_copies(work: Workspace, seeds: Ints, filled: Codes) -> None:
    """Draw the missing values of the row that was last eliminated, in probabilities, into each row of ``filled``."""
    (progress,) = work.progress
    # Which of its live states each variable has in each draw.
    digits = np.zeros(filled.shape, dtype=np.int16)

    for i in work.order[: progress["n_order"]][::-1]:
        variable = work.variables[i]
        live_states = work.live[variable["first_state"] :][: variable["n_live"]]
        weights = work.weights[variable["first_state"] + live_states, None]
        f = variable["bucket"]
        while f >= 0:
            weights = weights * _bucket_cells(work, work.factors[f], i, digits)
            f = work.factors[f]["next"]
        digits[i] = _picked(weights, uniform_of(seeds + i))

    for i in work.gaps[: progress["n_gaps"]]:
        filled[i] = work.live[work.variables[i]["first_state"] + digits[i]]

    # Barren nodes were dropped children first, so in reverse each one's parents already have their states.
    for i in work.barren[: progress["n_barren"]][::-1]:
        variable = work.variables[i]
        factor = work.factors[variable["holder"]]
        places = factor["base"]
        for axis in work.axes[factor["first_axis"] : factor["stop_axis"]]:
            states = np.arange(variable["size"])[:, None] if axis["variable"] == i else filled[axis["variable"]]
            places = places + axis["stride"] * states.astype(np.intp)
        filled[i] = _picked(work.values[places], uniform_of(seeds + i))


def _bucket_cells(work: Workspace, factor: Any, i: int, digits: Codes) -> Floats:
    """A factor's cells for each live state of variable i, at each draw's digits. It is shaped (states, draws)."""
    places = factor["base"]
    for axis in work.axes[factor["first_axis"] : factor["stop_axis"]]:
        j = axis["variable"]
        axis_digits = np.arange(work.variables[i]["n_live"])[:, None] if j == i else digits[j]
        places = places + axis["stride"] * work.live[axis["lookup"] :][axis_digits]
    return np.asarray(work.values[places])


def _picked(weights: Floats, uniforms: Floats) -> Ints:
    """For each uniform number, an index drawn in proportion to the ``weights`` along their first axis."""
    cumulative = weights.cumsum(axis=0)
    return np.asarray((cumulative > uniforms * cumulative[-1]).argmax(axis=0))
