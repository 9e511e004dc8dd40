"""A model's CPDs on a DAG that the user gives, with a proof that they are the same distribution."""

from __future__ import annotations

from typing import Any, NamedTuple

import networkx as nx
import numpy as np

from pgm_discrim.core.coded_function import ROUNDING, CodedFunction
from pgm_discrim.core.table import Table, arranged, joint_scope
from pgm_discrim.errors import InputError, InputTypeError, NotMarkovError
from pgm_discrim.inference import Distribution, TableCounter
from pgm_discrim.model.adapters.pgmpy.network_graphs import is_dag, plain_graph
from pgm_discrim.model.network import cpd_origin
from pgm_discrim.rows.domain import Domain
from pgm_discrim.rows.evidence import Evidence
from pgm_discrim.support.arrays import Codes, Floats, Scope, log
from pgm_discrim.support.wording import listing, suggestion

_EXACT_SUM = 1e-12
"""Any table whose columns sum to 1 within this counts as a CPD."""
_ROUNDED_SUM = 1e-3
"""A table that was read as a CPD still counts as one if its columns sum to 1 within this, since files round them."""
_ROUNDING_MARGIN = 10
"""How many times the rounding error of a row's log-probability is tolerated: a round safety factor."""
_CELLS_NAMED = 6
"""How many cells of a row a message shows."""


class TableWithClass(NamedTuple):
    """One of a model's tables, with the class as a variable like any other. ``origin`` is what messages call it."""

    scope: Scope
    logs: Floats
    origin: str


def read_families(structure: Any, domain: Domain) -> list[Scope]:
    """Each variable's *family*: its position and then its parents'. They come in the order of the user's DAG.

    A variable that the DAG omits comes last, and has no parents.
    """
    dag = _read_dag(structure)
    unknown = [name for name in dag if not domain.has(name)]
    if unknown:
        advice = suggestion(unknown[0], domain.variables)
        if unknown[0] in getattr(structure, "latents", ()):
            advice = "Latent nodes are summed out unless from_pgmpy is given them among predictors=."
        raise InputError(f"The structure has {listing(unknown)}, which the model lacks. {advice}")

    families = []
    for name in dict.fromkeys([*dag, *domain.variables]):
        parents = dag.pred[name] if name in dag else ()
        families.append(domain.scope([name, *parents]))
    return families


def _read_dag(structure: Any) -> Any:
    """The user's ``structure`` as a networkx DAG."""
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
    return plain_graph(structure)


def joint_tables(model: Distribution) -> list[TableWithClass]:
    """The model's tables, less any that are constants."""
    tables = []
    for table in model.tables:
        scope = joint_scope(table, model.domain)
        if scope:
            tables.append(TableWithClass(scope, table.values.reshape(model.domain.shape(scope)), table.origin))
    return tables


def as_cpd(table: TableWithClass, family: Scope, domain: Domain) -> Floats | None:
    """A table's probabilities with the axes of ``family``, if it is the CPD of that family's first variable."""
    with np.errstate(over="ignore"):
        values: Floats = np.exp(arranged(table.logs, table.scope, family))
    was_cpd = table.origin == cpd_origin(domain.variables[family[0]])
    tolerance = _ROUNDED_SUM if was_cpd else _EXACT_SUM
    return values if np.abs(values.sum(axis=0) - 1).max() <= tolerance else None


def cpds_on(model: Distribution, families: list[Scope]) -> list[tuple[Scope, Floats]]:
    """Each family with the model's p(child | parents). Raises ``NotMarkovError`` if their product is not the model."""
    tables = joint_tables(model)
    cpds = _tables_as_cpds(tables, families, model.domain)
    if cpds is None:
        cpds = _inferred_cpds(tables, families, model.domain)
        _require_same_distribution(tables, cpds, model)
    return cpds


def _tables_as_cpds(
    tables: list[TableWithClass], families: list[Scope], domain: Domain
) -> list[tuple[Scope, Floats]] | None:
    """The model's own tables, if they are these families' CPDs already. This needs no inference."""
    by_variables = {frozenset(table.scope): table for table in tables}
    if len(tables) != len(families) or by_variables.keys() != set(map(frozenset, families)):
        return None
    cpds = []
    for family in families:
        values = as_cpd(by_variables[frozenset(family)], family, domain)
        if values is None:
            return None
        cpds.append((family, values))
    return cpds


def _inferred_cpds(tables: list[TableWithClass], families: list[Scope], domain: Domain) -> list[tuple[Scope, Floats]]:
    """The model's p(child | parents) for each family. Parents' states that cannot occur get a uniform column."""
    domain.require_tables(families, 1, "Use a DAG with fewer parents")

    # A table of zero log-potentials on each family changes nothing, and makes the counter give that family's marginal.
    counter = TableCounter(domain, [*families, *(table.scope for table in tables)])
    family_logs = np.zeros(sum(map(domain.cells, families)))
    logs = np.concatenate([family_logs, *(table.logs.ravel() for table in tables)])
    _, marginals = counter.count(logs, Evidence.blank(len(domain)).codes, np.ones(1))

    cpds = []
    for family, cells in zip(families, counter.layout.slices(), strict=False):
        joint = marginals[cells].reshape(domain.shape(family))
        joint = np.where(joint.any(axis=0), joint, 1.0)
        cpds.append((family, joint / joint.sum(axis=0)))
    return cpds


def _require_same_distribution(
    tables: list[TableWithClass], cpds: list[tuple[Scope, Floats]], model: Distribution
) -> None:
    """Find the possible rows that the CPDs most overrate and underrate, by two passes, and raise if they are off.

    A divergence would miss an error in a very rare row, whose log-odds count as much as any other's.
    """
    domain = model.domain
    log_z = model.log_z
    least_log = np.log(np.finfo(float).tiny)
    cpd_logs = [(scope, np.maximum(log(values), least_log)) for scope, values in cpds]
    magnitude = sum(float(np.abs(table.logs[table.logs > -np.inf]).max()) for table in tables)
    tolerance = max(model.function.precision, _ROUNDING_MARGIN * ROUNDING * magnitude)

    for sign in (1.0, -1.0):
        # These tables add up to the signed log-ratio of the model to the CPDs. Impossible rows stay at -inf.
        log_ratio = []
        for table in tables:
            signed = np.where(table.logs > -np.inf, sign * table.logs, -np.inf)
            log_ratio.append(Table(table.scope, signed[..., None]))
        log_ratio += [Table(scope, -sign * logs[..., None]) for scope, logs in cpd_logs]

        row, peak = _highest_row(log_ratio, domain)
        error = abs(peak - sign * log_z)
        if error > tolerance:
            cells = listing((f"{name}={state}" for name, state in domain.row(row).items()), _CELLS_NAMED)
            raise NotMarkovError(
                f"The model does not factorise on that DAG: ln p would be off by {error:.3g} at the row {cells}. "
                "Leave structure= out for a network with the arcs that it needs. To refit on a given DAG, use "
                "FixedDiscriminationEstimator."
            )


def _highest_row(tables: list[Table], domain: Domain) -> tuple[Codes, float]:
    """The row at which the tables' sum is highest, and that sum."""
    distribution = Distribution(CodedFunction(domain, ()), tables)
    row = distribution.best(Evidence.blank(len(domain)))[:, 0]
    return row, sum(float(table.values[(*row[list(table.scope)], 0)]) for table in tables)
