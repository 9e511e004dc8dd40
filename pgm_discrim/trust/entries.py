"""The entries of a Bayesian network's CPDs, for sensitivity and credible intervals."""

from __future__ import annotations

from collections.abc import Hashable
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pgm_discrim.core.pruning import barren_tables, holders_of, linked
from pgm_discrim.fitting.cpd_layout import CpdLayout
from pgm_discrim.inference import CellCounts
from pgm_discrim.model.adapters.pgmpy.export import network_of_model
from pgm_discrim.model.subject import Subject
from pgm_discrim.rows.domain import Domain
from pgm_discrim.rows.evidence import Evidence, Key, NumberOf, Potential
from pgm_discrim.rows.raw_numbers import with_hidden_nodes
from pgm_discrim.support.arrays import Floats, Mask, log

NEAR_ZERO = 1e-150
"""What stands for a zero in derivatives. A row's probability is linear in each entry, so the error is as small."""


class EntryNames(NamedTuple):
    """What users call a network's entries.

    Attributes
    ----------
    nodes
        Each entry's node, as an array of objects.
    states
        Each entry's state of its node, as an array of objects.
    parent_states
        For each column of each CPD, ``{parent: its state}``.
    """

    nodes: NDArray[Any]
    states: NDArray[Any]
    parent_states: list[dict[Hashable, Hashable]]


class NetworkEntries:
    """The entries of a network's CPDs, with what the questions about them prepare once.

    Attributes
    ----------
    cpds
        The layout that says where each entry stands in ``values``.
    values
        All the entries, as one vector.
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
        """Rows of the network's classifier, whose ``domain`` is given, as rows over all the network's nodes.

        The latent nodes and the class are missing in them.
        """
        places = [self.domain.positions[name] for name in with_hidden_nodes(domain).predictors.variables]
        codes = Evidence.blank(len(self.domain), len(evidence)).codes
        codes[places[: domain.n_predictors]] = domain.predictor_codes(evidence.codes)
        potentials: dict[Key, Potential] = {}
        for key, potential in evidence.potentials.items():
            scope = tuple(places[i] for i in potential.scope)
            new_key = NumberOf(places[key.variable]) if isinstance(key, NumberOf) else places[key]
            potentials[new_key] = potential._replace(scope=scope)
        return Evidence(codes, potentials).with_numbers_folded()

    def requisite(self, evidence: Evidence) -> Mask:
        """Which CPDs can affect the class in some of these rows: those neither barren nor separated from it."""
        scopes = self.cpds.scopes
        target = self.domain.target
        with_finding = np.flatnonzero(evidence.has_finding.any(axis=1)).tolist()
        with_potential = [i for potential in evidence.potentials.values() for i in potential.scope]
        needed = {target, *with_finding, *with_potential}
        ever_missing = set(np.flatnonzero(evidence.codes.min(axis=1) < 0).tolist())

        def sums_to_one(table: int, variable: int) -> bool:
            """Whether the variable is the CPD's child, and can be summed out."""
            return variable == scopes[table][-1] and variable not in needed

        barren = barren_tables(scopes, sums_to_one)
        linked_to_class = linked(scopes, self._holders, self._holders[target] - barren, ever_missing, barren)
        is_requisite = np.zeros(len(scopes), dtype=bool)
        is_requisite[list(linked_to_class.tables)] = True
        return is_requisite

    @cached_property
    def positive_values(self) -> Floats:
        """The ``values``, with ``NEAR_ZERO`` in place of each zero."""
        return np.maximum(self.values, NEAR_ZERO)

    @cached_property
    def counts(self) -> CellCounts:
        """Gives each entry's expected count in a row, under the network that has the ``positive_values``."""
        return CellCounts(self.domain, self.cpds.layout, log(self.positive_values))

    @cached_property
    def names(self) -> EntryNames:
        domain = self.domain
        nodes: list[Hashable] = []
        states: list[Hashable] = []
        parent_states = []
        for *parents, child in self.cpds.scopes:
            parent_names = domain.names(parents)
            columns = list(product(*(domain.states[i] for i in parents)))
            parent_states += [dict(zip(parent_names, column, strict=True)) for column in columns]
            states += domain.states[child] * len(columns)
            nodes += [domain.variables[child]] * (len(columns) * domain.sizes[child])
        return EntryNames(np.fromiter(nodes, dtype=object), np.fromiter(states, dtype=object), parent_states)
