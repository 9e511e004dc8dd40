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
    """A user's ``virtual_evidence``, checked: one pgmpy factor, a list of them, or None for no factors."""

    def __init__(self, factors: Any, domain: Domain) -> None:
        if factors is None:
            factors = []
        elif not isinstance(factors, list | tuple):
            factors = [factors]

        self._logs = []
        for factor in factors:
            position, weights = _read_factor(factor, domain)
            variable = CLASS if position == domain.target else position
            self._logs.append((variable, log(weights)))

    def applied(self, evidence: Evidence) -> Evidence:
        """The rows with the factors multiplied into their own findings."""
        for variable, logs in self._logs:
            evidence = evidence.times(variable, logs)
        return evidence


def _read_factor(factor: Any, domain: Domain) -> tuple[int, Floats]:
    """The position of a factor's one variable, and the factor's values in the order of that variable's states."""
    if not is_pgmpy(factor, "DiscreteFactor"):
        raise InputTypeError(
            f"virtual_evidence must be a list of pgmpy's TabularCPD or DiscreteFactor; got {type(factor).__name__}. "
            "A Likelihood goes in the row itself, in place of a state."
        )
    if len(factor.variables) != 1:
        raise InputError(f"Virtual evidence is about one variable, and a table has {listing(factor.variables)}.")

    name = factor.variables[0]
    i = domain.position(name)
    values = factor.values.tolist()
    states = list(factor.state_names.get(name, range(len(values))))
    Likelihood(dict(zip(states, values, strict=True)))  # It checks the numbers.

    all_codes = list(range(domain.sizes[i]))
    codes = [domain.matchers[i].named(state) for state in states]
    if states == all_codes and sorted(codes) != all_codes:  # pgmpy numbers the states that were given no names.
        codes = all_codes
    if sorted(codes) != all_codes:
        raise InputError(
            f"The virtual evidence on {name!r} has the states {listing(states)}. Give it one entry for each of "
            f"{listing(domain.states[i])}."
        )
    return i, np.array(values, dtype=np.float64)[np.argsort(codes)]
