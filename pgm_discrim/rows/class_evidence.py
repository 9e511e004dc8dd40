"""Uncertain findings about the class itself, which stand in its column among the labels."""

from __future__ import annotations

from typing import Any

import numpy as np

from pgm_discrim.rows.domain import Domain
from pgm_discrim.rows.likelihoods import Likelihood, Likelihoods
from pgm_discrim.rows.spelling import UNKNOWN
from pgm_discrim.support.arrays import Floats, log
from pgm_discrim.support.frames import distinct_values


def class_evidence(domain: Domain, cells: Any) -> Floats | None:
    """Each row's log-likelihood of each class, shaped (classes, rows); or None if no cell is an uncertain finding."""
    if cells.dtype.kind in "iufbM":
        return None
    try:
        picks, values = distinct_values(cells, domain.target_name)
    except TypeError:  # Cells that cannot be hashed are no findings.
        return None
    uncertain = [k for k, value in enumerate(values) if _may_be_uncertain(domain, value)]
    if not uncertain:
        return None

    weights = np.ones((domain.n_classes, len(values) + 1))  # The last column is for missing cells, whose pick is -1.
    likelihoods = Likelihoods(domain)
    for k in uncertain:
        likelihoods.start_block()
        code = likelihoods.code(domain.target, values[k])
        if code != UNKNOWN:
            weights[:, [k]] = likelihoods.weights(domain.target, np.array([code], dtype=np.int16))
    return None if weights.min() == 1 else log(weights)[:, picks]


def _may_be_uncertain(domain: Domain, value: Any) -> bool:
    if isinstance(value, str):
        return "|" in value and domain.matchers[domain.target].code(value) == UNKNOWN
    return isinstance(value, Likelihood)
