"""The family P_G(f) of Section 4.1: every model on one graph that has one discrimination function."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pgm_discrim.core.function import DiscriminationFunction
from pgm_discrim.core.table import Table, joint_scope
from pgm_discrim.inference import Calibration, LogLinear, log_linear_family
from pgm_discrim.rows.domain import Domain
from pgm_discrim.support.arrays import Floats, Scope


@dataclass(frozen=True)
class Member:
    """One model of the family: its g, as a vector over the cells of all cliques, and its distribution."""

    g: Floats
    distribution: Calibration

    @property
    def marginals(self) -> Floats:
        """The probability of each clique's cells, laid out as g is."""
        return self.distribution.marginals

    def error(self, targets: Floats) -> float:
        """The largest difference between a clique marginal and its target."""
        return float(np.abs(self.marginals - targets).max(initial=0.0))

    def objective(self, targets: Floats) -> float:
        """The mean log-likelihood of rows with these marginals, less the part that f fixes."""
        is_seen = targets > 0
        return float((self.g[is_seen] * targets[is_seen]).sum()) - self.distribution.log_z


def clique_marginals(domain: Domain, scopes: Sequence[Scope], tables: Sequence[Table]) -> Floats:
    """The marginals on ``scopes``, end to end, of the distribution that is the product of the tables."""
    cliques = _cliques_with_room(domain, scopes, tables)
    return cliques.fixing(tables).at(np.zeros(cliques.layout.size)).marginals


def _cliques_with_room(domain: Domain, scopes: Sequence[Scope], tables: Sequence[Table]) -> LogLinear:
    """The log-linear models with a free table on each scope, whose inference has room for these fixed tables too."""
    all_scopes = [*scopes, *(joint_scope(table, domain) for table in tables)]
    return log_linear_family(domain, scopes, all_scopes)


class Family:
    """The models p(x, c) ∝ exp(g(x) + c · f(x) / 2), for one f and any g on one set of cliques.

    Attributes
    ----------
    layout
        Where each clique's cells stand in g.
    saturated
        Whether one sweep of IPF reaches the maximum.
    f_range
        A bound on how far f can vary, which says how sharply it separates the classes.
    centered
        Whether f enters as in that formula. Otherwise its tables enter as they are, and may hold zeros.
    """

    def __init__(self, f: DiscriminationFunction, cliques: LogLinear, centered: bool = True) -> None:
        tables = f.coded.centered("Fitting") if centered else f.coded.tables
        self.centered = centered
        self._models = cliques.fixing(tables)
        self.layout = cliques.layout
        self.saturated = cliques.saturated
        self.f_range = sum(float(np.ptp(table.values[table.values > -np.inf])) for table in tables)

    @classmethod
    def on_scopes(cls, f: DiscriminationFunction, scopes: list[Scope], centered: bool = True) -> Family:
        """The family whose g has a table on each scope."""
        return cls(f, _cliques_with_room(f.coded.domain, scopes, f.coded.tables), centered)

    def at(self, g: Floats, temperature: float = 1.0) -> Member:
        """The member with this g. A ``temperature`` above 1 gives the smoother problem that ``warm_start`` solves."""
        return Member(g, self._models.at(g, temperature))

    def on_support(self, member: Member, targets: Floats) -> Member:
        """The member with zero probability wherever the target is zero: the limit of Definition 7."""
        to_rule_out = (targets <= 0) & (member.g > -np.inf)
        if not to_rule_out.any():
            return member
        return self.at(np.where(to_rule_out, -np.inf, member.g))
