"""The entries of a Bayesian network's CPDs, for sensitivity and credible intervals."""

from __future__ import annotations

from collections.abc import Hashable
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from pgm_discrim.core.pruning import barren_tables, holders_of, linked
from pgm_discrim.fitting.cpd_layout import CpdLayout
from pgm_discrim.inference import CellCounts
from pgm_discrim.model.adapters.pgmpy.export import network_of_model
from pgm_discrim.model.subject import Subject
from pgm_discrim.rows.domain import Domain
from pgm_discrim.rows.evidence import Evidence
from pgm_discrim.support.arrays import Floats, Mask, log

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

    def rows(self, domain: Domain, evidence: Evidence) -> Evidence:
        """Rows of the network's classifier, whose ``domain`` is given, with the latent nodes and the class missing."""
        places = [self.domain.positions[name] for name in domain.predictors.variables]
        codes = Evidence.blank(len(self.domain), len(evidence)).codes
        codes[places] = domain.predictor_codes(evidence.codes)
        potentials = {
            places[variable]: potential._replace(scope=tuple(places[i] for i in potential.scope))
            for variable, potential in evidence.potentials.items()
        }
        return Evidence(codes, potentials)

    def requisite(self, evidence: Evidence) -> Mask:
        """Which CPDs can affect the class in some of these rows: those neither barren nor separated from it."""
        scopes = self.cpds.scopes
        target = self.domain.target
        asked = {target, *np.flatnonzero(evidence.has_finding.any(axis=1)).tolist()}
        unobserved = set(np.flatnonzero(evidence.codes.min(axis=1) < 0).tolist())
        barren = barren_tables(scopes, lambda t, variable: variable == scopes[t][-1] and variable not in asked)
        found = linked(scopes, self._holders, self._holders[target] - barren, unobserved, barren)
        is_requisite = np.zeros(len(scopes), dtype=bool)
        is_requisite[list(found.tables)] = True
        return is_requisite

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
