"""New cases of a number, spread over neighbouring bins, so that a few of them put no spikes in its distribution."""

from __future__ import annotations

import numpy as np

from pgm_discrim.fitting.cpd_layout import CpdLayout
from pgm_discrim.support.arrays import Floats

_LEAST_TAIL = 1e-300  # Keeps normal scores finite.


def smoothed_counts(cpds: CpdLayout, counts: Floats, prior: Floats) -> Floats:
    """Every cell's new count, with those of the numbers that have distributions or curves smoothed along their bins."""
    smoothed = counts.copy()
    count_tables = cpds.views(smoothed)
    prior_tables = cpds.views(prior)
    for t, scope in enumerate(cpds.scopes):
        term = cpds.network.numbers.get(cpds.domain.variables[scope[-1]])
        if term is None:
            continue
        bins = slice(len(term.bin_logs))  # A state for a missing value may follow them.
        for column in np.ndindex(count_tables[t].shape[:-1]):
            bin_counts = count_tables[t][column][bins]
            bin_priors = prior_tables[t][column][bins]
            if bin_counts.any() and bin_priors.any():
                bin_counts[:] = bin_counts @ _kernel(bin_priors / bin_priors.sum(), float(bin_counts.sum()))
    return smoothed


def _kernel(masses: Floats, n_cases: float) -> Floats:
    """The share of a case in each bin that goes to each bin. A bin without mass gets none.

    It is a normal kernel in the normal scores of the old ``masses``, shrunk so that cases which follow those leave them
    as they are. Its width is that of Silverman's rule, and so falls to zero as the cases grow.
    """
    from scipy.special import ndtr

    width = max(n_cases, 1.0) ** (-1 / 5)
    below = np.append(0.0, np.cumsum(masses))
    above = np.append(np.cumsum(masses[::-1])[::-1], 0.0)
    edges = _normal_scores(below, above)
    middles = _normal_scores(below[:-1] + masses / 2, above[1:] + masses / 2)

    distances = (edges * np.hypot(1, width) - middles[:, None]) / width
    shares = np.diff(ndtr(distances), axis=1).clip(min=0) * (masses > 0)
    totals = shares.sum(axis=1, keepdims=True)
    return np.asarray(np.divide(shares, totals, out=np.eye(len(masses)), where=totals > 0))


def _normal_scores(below: Floats, above: Floats) -> Floats:
    """The scores of points that have these shares below and above them. The smaller share is the more precise."""
    from scipy.special import ndtri

    tails = np.maximum(np.minimum(below, above), _LEAST_TAIL)
    return np.asarray(np.where(below < above, 1, -1) * ndtri(tails))
