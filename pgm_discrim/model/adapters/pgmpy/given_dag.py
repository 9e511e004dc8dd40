"""A model's CPDs on a DAG that the user gives, with a proof that they are the same distribution."""

from __future__ import annotations

from typing import Any

import networkx as nx
import numpy as np

from pgm_discrim.core.coded_function import ROUNDING, CodedFunction
from pgm_discrim.core.table import Table, arranged, joint_scope
from pgm_discrim.errors import InputError, InputTypeError, NotMarkovError
from pgm_discrim.inference import Distribution, TableCounter
from pgm_discrim.model.adapters.pgmpy.network_graphs import is_dag, plain_graph
from pgm_discrim.rows.domain import Domain
from pgm_discrim.rows.evidence import Evidence
from pgm_discrim.support.arrays import Floats, Scope, log
from pgm_discrim.support.wording import listing, suggestion

_EXACT_SUM = 1e-12  # Any table whose columns sum to 1 within this is a CPD.
_ROUNDED_SUM = 1e-3  # So is one that was read as a CPD, with sums this close, however its file rounded it.


def read_families(structure: Any, domain: Domain) -> list[Scope]:
    """Each variable's position and then its parents', in the DAG's order. A variable that it omits has none."""
    if isinstance(structure, list | tuple | set | nx.reportviews.OutEdgeView):
        if not all(isinstance(edge, list | tuple) and len(edge) == 2 for edge in structure):
            raise InputTypeError("structure must be a DAG, or a list of (parent, child) pairs.")
        structure = nx.DiGraph(list(map(tuple, structure)))
    if type(structure) is nx.DiGraph and not is_dag(structure):
        cycle = listing(parent for parent, *_ in nx.find_cycle(structure))
        raise InputTypeError(f"A DAG has no cycle, but the structure has one through {cycle}. Remove one of its arcs.")
    if not is_dag(structure):
        raise InputTypeError(
            "structure must be a Bayesian network, a DAG, or a list of (parent, child) pairs; this "
            f"{type(structure).__name__} is none of those."
        )
    dag: Any = plain_graph(structure)
    if unknown := [name for name in dag if not domain.has(name)]:
        advice = suggestion(unknown[0], domain.variables)
        if unknown[0] in getattr(structure, "latents", ()):
            advice = "Latent nodes are summed out unless from_pgmpy is given them among predictors=."
        raise InputError(f"The structure has {listing(unknown)}, which the model lacks. {advice}")
    names = dict.fromkeys([*dag, *domain.variables])
    return [domain.scope([name, *(dag.pred[name] if name in dag else ())]) for name in names]


def cpds_on(model: Distribution, families: list[Scope]) -> list[tuple[Scope, Floats]]:
    """(scope, probabilities) for each family, or ``NotMarkovError`` if their product is not the model."""
    tables = [
        (scope, t.values.reshape(model.domain.shape(scope)))
        for t in model.tables
        if (scope := joint_scope(t, model.domain))
    ]
    origins = [table.origin for table in model.tables if joint_scope(table, model.domain)]
    own = _own_cpds(tables, origins, families, model.domain)
    if own is not None:
        return own
    cpds = _conditionals(tables, families, model)
    _require_same(tables, cpds, model)
    return cpds


def _own_cpds(
    tables: list[tuple[Scope, Floats]], origins: list[str], families: list[Scope], domain: Domain
) -> list[tuple[Scope, Floats]] | None:
    """The model's own tables, if they are these families' CPDs already. This needs no inference."""
    by_variables = {
        frozenset(scope): (scope, logs, origin) for (scope, logs), origin in zip(tables, origins, strict=True)
    }
    if len(tables) != len(families) or by_variables.keys() != set(map(frozenset, families)):
        return None
    cpds = []
    for family in families:
        scope, logs, origin = by_variables[frozenset(family)]
        with np.errstate(over="ignore"):
            values = np.exp(arranged(logs, scope, family))
        was_cpd = origin == f"the CPD of {domain.variables[family[0]]!r}"
        if np.abs(values.sum(axis=0) - 1).max() > (_ROUNDED_SUM if was_cpd else _EXACT_SUM):
            return None
        cpds.append((family, values))
    return cpds


def _conditionals(
    tables: list[tuple[Scope, Floats]], families: list[Scope], model: Distribution
) -> list[tuple[Scope, Floats]]:
    """The model's p(child | parents) for each family. Parents' states that cannot occur get a uniform column."""
    domain = model.domain
    domain.require_tables(families, 1, "Use a DAG with fewer parents")
    counter = TableCounter(domain, [*families, *(scope for scope, _ in tables)])
    logs = np.concatenate([np.zeros(sum(map(domain.cells, families))), *(values.ravel() for _, values in tables)])
    _, marginals = counter.count(logs, np.full((len(domain), 1), -1, dtype=np.int16), np.ones(1))
    cpds = []
    for family, cells in zip(families, counter.layout.slices(), strict=False):
        values = marginals[cells].reshape(domain.shape(family))
        values = np.where(values.any(axis=0), values, 1.0)
        cpds.append((family, values / values.sum(axis=0)))
    return cpds


def _require_same(tables: list[tuple[Scope, Floats]], cpds: list[tuple[Scope, Floats]], model: Distribution) -> None:
    """Find the possible rows that the CPDs most overrate and underrate, by two passes, and raise if they are off.

    A divergence would miss an error in a very rare row, whose log-odds count as much as any other's.
    """
    domain, log_z = model.domain, model.log_z
    theirs = [(scope, np.maximum(log(values), np.log(np.finfo(float).tiny))) for scope, values in cpds]
    size = sum(float(np.abs(logs[logs > -np.inf]).max()) for _, logs in tables)
    for sign in (1.0, -1.0):
        parts = [Table(scope, np.where(logs > -np.inf, sign * logs, -np.inf)[..., None]) for scope, logs in tables]
        parts += [Table(scope, -sign * logs[..., None]) for scope, logs in theirs]
        row = Distribution(CodedFunction(domain, ()), parts).best(
            Evidence(np.full((len(domain), 1), -1, dtype=np.int16))
        )[:, 0]
        gap = sum(float(table.values[(*row[list(table.scope)], 0)]) for table in parts) - sign * log_z
        if abs(gap) > max(model.function.precision, 10 * ROUNDING * size):
            cells = listing((f"{name}={state}" for name, state in domain.row(row).items()), 6)
            raise NotMarkovError(
                f"The model does not factorise on that DAG: ln p would be off by {abs(gap):.3g} at the row {cells}. "
                "Leave structure= out for a network with the arcs that it needs. To refit on a given DAG, use "
                "FixedDiscriminationEstimator."
            )
