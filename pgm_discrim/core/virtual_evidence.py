"""pgmpy's ``virtual_evidence``: uncertain findings that hold for every row."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from pgm_discrim.errors import InputError, InputTypeError
from pgm_discrim.rows.domain import Domain
from pgm_discrim.rows.likelihoods import Likelihood, Likelihoods
from pgm_discrim.rows.spelling import MISSING
from pgm_discrim.support.arrays import Codes, Floats, Mask, log
from pgm_discrim.support.foreign_types import is_pgmpy
from pgm_discrim.support.wording import listing


class VirtualEvidence:
    """The user's factors, checked. Their products with a row's own findings go into ``likelihoods``."""

    def __init__(self, factors: Any, domain: Domain, likelihoods: Likelihoods) -> None:
        listed = factors if isinstance(factors, list | tuple) else [factors]
        self._vectors, self._domain, self._likelihoods = [_vector(own, domain) for own in listed], domain, likelihoods

    def applied(self, codes: Codes) -> tuple[Codes, Mask]:
        """The rows with the factors multiplied into their cells, and which of them are still possible."""
        codes, possible = codes.copy(), np.ones(codes.shape[1], dtype=bool)
        for i, vector in self._vectors:
            cells, copies = np.unique(codes[i], return_inverse=True)
            products = self._likelihoods.weights(i, cells).T * vector
            codes[i] = np.array([self._likelihoods.code_of(own) for own in products.tolist()], dtype=np.int16)[copies]
            possible &= products.max(axis=1)[copies] > 0
        return codes, possible

    def scores(self, class_scores: Callable[[Codes], Floats], codes: Codes) -> Floats:
        """``class_scores`` with the factors, one of which may be about the class."""
        codes, possible = self.applied(codes)
        shift = log(self._likelihoods.weights(self._domain.target, self._domain.labels(codes)) * possible)
        self._domain.labels(codes)[:] = MISSING
        return class_scores(codes) + shift


def _vector(factor: Any, domain: Domain) -> tuple[int, Floats]:
    """A factor's variable, and its values in the order of that one's states."""
    if not is_pgmpy(factor, "DiscreteFactor"):
        raise InputTypeError(
            f"virtual_evidence must be a list of pgmpy's TabularCPD or DiscreteFactor; got {type(factor).__name__}. "
            "A Likelihood goes in the row itself, in place of a state."
        )
    if len(factor.variables) != 1:
        raise InputError(f"Virtual evidence is about one variable, and a table has {listing(factor.variables)}.")
    i, values = domain.position(name := factor.variables[0]), factor.values.tolist()
    states, size = list(factor.state_names.get(name, range(len(values)))), domain.sizes[i]
    Likelihood(dict(zip(states, values, strict=True)))  # It checks the numbers.
    codes = [domain.matchers[i].named(state) for state in states]
    if states == list(range(size)) and sorted(codes) != states:  # pgmpy's numbers for states that were given no names.
        codes = states
    if sorted(codes) != list(range(size)):
        raise InputError(
            f"The virtual evidence on {name!r} has the states {listing(states)}. Give it one entry for each of "
            f"{listing(domain.states[i])}."
        )
    return i, np.array(values, dtype=np.float64)[np.argsort(codes)]
