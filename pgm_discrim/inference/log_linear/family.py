"""Distributions that differ only in some free tables, with the derivatives that a solver needs."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Protocol

from pgm_discrim.core.lookup import Layout
from pgm_discrim.core.table import Table
from pgm_discrim.inference.log_linear.dense import DenseLogLinear
from pgm_discrim.inference.log_linear.on_tree import TreeLogLinear
from pgm_discrim.rows.domain import Domain
from pgm_discrim.support.arrays import Codes, Floats, Scope

_LARGE_TABLE = 2**17  # Past this many cells, one free table over all predictors is held as it is, with no tree.


class Calibration(Protocol):
    """One distribution of a ``LogLinear``, with its marginals worked out.

    Attributes
    ----------
    log_z
        The logarithm of the normalising constant.
    marginals
        The probability of each free cell, which is the gradient of ``log_z``.
    """

    domain: Domain
    log_z: float
    temperature: float
    marginals: Floats

    def curvature(self, direction: Floats) -> Floats:
        """The Hessian of ``log_z`` in the free cells, times ``direction``."""

    def log_joint(self, codes: Codes) -> Floats:
        """ln p(the row's observed predictors, class), shaped (classes, rows)."""

    def expect(self, codes: Codes, weights: Floats) -> tuple[Floats, Floats]:
        """ln p(row), with its label if it has one; and for each free cell, Σ weight · p(cell | row)."""


class LogLinear(Protocol):
    """The distributions proportional to exp(fixed tables + free tables).

    Attributes
    ----------
    layout
        The order of the free tables' cells, which form one vector. They hold no class.
    saturated
        Whether one step of IPF matches any marginals exactly. Such a family needs no temperature.
    """

    layout: Layout
    saturated: bool

    def can_hold(self, tables: Iterable[Table]) -> bool:
        """Whether there is room for these as the fixed tables."""

    def fixing(self, tables: Iterable[Table]) -> LogLinear:
        """A copy that has these fixed tables in place of its own."""

    def at(self, free: Floats, temperature: float = 1.0) -> Calibration:
        """The distribution with these free cells. ``Propagation`` describes the temperature."""


def log_linear_family(domain: Domain, free: Sequence[Scope], room: Sequence[Scope]) -> LogLinear:
    """The family with free tables on these scopes, and no fixed ones yet.

    ``room`` lists scopes, with the class where needed, that cover both the free tables and any fixed ones to come.
    """
    all_predictors = tuple(range(domain.n_predictors))
    if list(free) == [all_predictors] and domain.cells(all_predictors) > _LARGE_TABLE:
        return DenseLogLinear(domain)
    return TreeLogLinear(domain, free, room)
