"""pgmpy's ``virtual_evidence``: uncertain findings that hold for every row."""

from __future__ import annotations

from typing import Any

import numpy as np

from pgm_discrim.errors import InputError, InputTypeError
from pgm_discrim.rows.domain import Domain
from pgm_discrim.rows.evidence import CLASS, Evidence
from pgm_discrim.rows.likelihoods import Likelihood
from pgm_discrim.support.arrays import Floats, log
from pgm_discrim.support.libraries import is_pgmpy
from pgm_discrim.support.wording import listing


class VirtualEvidence:
    """The user's factors, checked. None stands for no factors."""

    def __init__(self, factors: Any, domain: Domain) -> None:
        if factors is None:
            factors = []
        self._logs = []
        for factor in factors if isinstance(factors, list | tuple) else [factors]:
            position, weights = _vector(factor, domain)
            self._logs.append((CLASS if position == domain.target else position, log(weights)))

    def applied(self, evidence: Evidence) -> Evidence:
        """The rows with the factors multiplied into their own findings."""
        for variable, logs in self._logs:
            evidence = evidence.times(variable, logs)
        return evidence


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
