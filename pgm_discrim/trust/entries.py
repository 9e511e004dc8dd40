"""The entries of a Bayesian network's CPDs, for sensitivity and credible intervals."""

from __future__ import annotations

from collections.abc import Hashable
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from pgm_discrim.core.graphs import holders_of
from pgm_discrim.fitting.cpd_layout import CpdLayout
from pgm_discrim.inference import CellCounts
from pgm_discrim.model.adapters.pgmpy.export import network_of_model
from pgm_discrim.model.subject import Subject
from pgm_discrim.rows.domain import Domain
from pgm_discrim.rows.spelling import MISSING
from pgm_discrim.support.arrays import Codes, Floats, Mask, log

NEAR_ZERO = 1e-150
"""What stands for a zero in derivatives. A row's probability is linear in each entry, so the error is as small."""


class NetworkEntries:
    """The entries of a network's CPDs, with what the questions about them prepare once.

    Attributes
    ----------
    cpds, values
        Where each entry stands in one vector, and that vector.
    domain
        Every node, latent or not.
    """

    def __init__(self, subject: Subject) -> None:
        """A subject that is no Bayesian network has the entries of its model's ``to_bayesian_network()``."""
        network = subject.network or network_of_model(subject.require_model("A network's entries").coded)
        self.cpds = CpdLayout(network, subject.domain.target_name)
        self.domain = self.cpds.domain
        self.values = self.cpds.probabilities()
        self._holders = holders_of(self.cpds.scopes)

    def rows(self, domain: Domain, codes: Codes) -> Codes:
        """Rows of the network's classifier, with the latent nodes and the class missing."""
        own = np.full((len(self.domain), codes.shape[1]), MISSING, dtype=np.int16)
        own[[self.domain.positions[name] for name in domain.predictors.variables]] = domain.predictor_codes(codes)
        return own

    def requisite(self, codes: Codes) -> Mask:
        """Which CPDs can affect the class in some of these rows: those neither barren nor separated from it."""
        scopes, target = self.cpds.scopes, self.domain.target
        needed, free = (
            {target, *np.flatnonzero((codes != MISSING).any(axis=1)).tolist()},
            codes.min(axis=1) < 0,
        )
        for scope in reversed(scopes):
            needed.update(scope if scope[-1] in needed else ())
        found, waiting, reached = np.zeros(len(scopes), dtype=bool), [target], {target}
        while waiting:
            for t in self._holders[waiting.pop()]:
                if scopes[t][-1] in needed:
                    found[t] = True
                    waiting += (new := [i for i in scopes[t] if free[i] and i not in reached])
                    reached.update(new)
        return found

    @cached_property
    def positive_values(self) -> Floats:
        return np.maximum(self.values, NEAR_ZERO)

    @cached_property
    def counts(self) -> CellCounts:
        """For the network with ``positive_values``."""
        return CellCounts(self.domain, self.cpds.layout, log(self.positive_values))

    @cached_property
    def names(self) -> tuple[Any, Any, list[dict[Hashable, Hashable]]]:
        """Each cell's node and state, as arrays of objects, and each column's states of the parents."""
        nodes, states, given = list[Hashable](), list[Hashable](), []
        for *parents, child in self.cpds.scopes:
            columns = list(product(*(self.domain.states[i] for i in parents)))
            given += [dict(zip(self.domain.names(parents), own, strict=True)) for own in columns]
            states += self.domain.states[child] * len(columns)
            nodes += [self.domain.variables[child]] * (len(columns) * self.domain.sizes[child])
        return np.fromiter(nodes, dtype=object), np.fromiter(states, dtype=object), given
