"""A Bayesian network's CPDs as one vector, kept for the questions about its entries."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from pgm_discrim.core.graphs import holders_of
from pgm_discrim.fitting.cpd_layout import CpdLayout
from pgm_discrim.inference import CellCounts
from pgm_discrim.model.adapters.pgmpy.network_tables import read_tables
from pgm_discrim.rows.domain import Domain, StateSpace
from pgm_discrim.rows.spelling import MISSING
from pgm_discrim.support.arrays import Codes, Floats, Mask, Scope, log

NEAR_ZERO = 1e-150
"""What stands for a zero in derivatives. A row's probability is linear in each entry, so the error is as small."""


class NetworkCpds:
    """``cpds`` lays the entries out, and ``values`` has them. The domain has every node, latent or not."""

    def __init__(
        self, space: StateSpace, tables: Iterable[tuple[Scope, Floats]], target: Hashable, smoothing: float
    ) -> None:
        others = StateSpace.of(space.state_names(i for i, name in enumerate(space.variables) if name != target))
        self.domain = domain = Domain.join(others, target, space.states[space.positions[target]])
        named = [(space.names(scope), values) for scope, values in tables]
        self.cpds = CpdLayout(domain, {names[0]: names[1:] for names, _ in named})
        self.values = np.empty(self.cpds.layout.size)
        views = dict(zip((scope[-1] for scope in self.cpds.scopes), self.cpds.views(self.values), strict=True))
        for names, values in named:
            views[domain.positions[names[0]]][...] = np.moveaxis(
                (1 - smoothing) * values + smoothing * values.mean(axis=0), 0, -1
            )
        self._holders = holders_of(self.cpds.scopes)

    @classmethod
    def of(cls, network: Any, target: Hashable, *, predictors: Any, smoothing: float) -> NetworkCpds:
        """For ``Subject.converted``."""
        states, tables = read_tables(network)
        space = StateSpace.of(states)
        return cls(space, ((space.scope(list(t.variables)), t.values) for t in tables), target, smoothing)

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
