"""Adding columns of a table to a Bayesian network, as nodes with no children among the old ones."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Set
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import networkx as nx
import numpy as np
import pandas as pd

from pgm_discrim.editing.em import Effort, Fitted, NetworkRows, counting_step, informative_counts, run_em
from pgm_discrim.editing.parent_search import best_parents
from pgm_discrim.editing.task import NetworkTask, read_task
from pgm_discrim.errors import ConvergenceWarning, InputError, InputTypeError, warn
from pgm_discrim.learning.raw_table.columns import learn_states, usual_bins
from pgm_discrim.learning.raw_table.gaps import missing_cells
from pgm_discrim.learning.raw_table.typed_cells import with_plain_numbers
from pgm_discrim.model.adapters.pgmpy.export import pgmpy_network
from pgm_discrim.model.adapters.pgmpy.network_tables import network_of
from pgm_discrim.model.network import Network, UnknownCpd
from pgm_discrim.rows.bins import checked_cuts
from pgm_discrim.rows.columns import match_columns
from pgm_discrim.rows.domain import name_index
from pgm_discrim.rows.encoding import OnUnknown, require_frame
from pgm_discrim.rows.evidence import Evidence
from pgm_discrim.rows.spelling import sort_key
from pgm_discrim.rows.weights import row_weights
from pgm_discrim.support.arguments import require_count
from pgm_discrim.support.arrays import Floats, Seed
from pgm_discrim.support.progress import fit_bar
from pgm_discrim.support.signals import interruptible
from pgm_discrim.support.threads import one_blas_thread
from pgm_discrim.support.wording import listing, suggestion

if TYPE_CHECKING:
    from pgmpy.models import DiscreteBayesianNetwork

_PRIOR_PER_STATE = 0.5  # A column's pseudo-counts, as many as Jeffreys's, follow the node's overall shares.
_ROUNDS = 4  # Of structural EM. The parents seldom change after the second.
_IMPUTED_ROWS, _MOST_COPIES = 20_000, 20  # Incomplete rows are drawn several times each, to about so many in all.
_EFFORT = Effort(1e-8, 1000)


@interruptible
def add_nodes(
    network: Any,
    data: Any,
    nodes: Any,
    *,
    max_parents: int = 3,
    seed: Seed = 0,
    bins: Mapping[Any, Any] | None = None,
    missing_values: Any = None,
    sample_weight: Any = None,
    smoothing: float = 0.0,
    on_unknown: OnUnknown = "error",
    show_progress: bool | None = None,
) -> DiscreteBayesianNetwork:
    """Add columns of a table to a network, as children of its nodes. Every old CPD stays bit for bit.

    So a row without the new findings keeps its old answer. The new CPDs are conditional, so the rows may come from a
    case-control study, provided that the class is a parent or is separated from the node by its parents. A parent that
    a row lacks is summed out by EM.

    Parameters
    ----------
    network
        A Bayesian network of pgmpy or pyAgrum, with all its CPDs. It is left as it is.
    data
        Rows with the new columns and some of the network's nodes, with any missing values.
    nodes
        The new columns, or ``{column: its parents, or None to choose them}``. Parents may be new nodes too.
    max_parents
        The most parents to choose for a node, among the nodes that the data has and the new ones listed before it.
    seed
        For the draws of missing values, by which parents are chosen.
    bins
        ``{column: cut points}``. By default, numbers of many values get 3 to 10 quantile bins. A bin's state is a
        ``pandas.Interval``, which raw numbers match.
    missing_values
        The values that mark a missing cell in the new columns. By default, ``?``, ``NA``, ``null`` and the like.
    sample_weight
        How many cases each row stands for, or the name of a column that says so.
    smoothing
        As in ``update``, but only while the rows are read, so that those which the old zeros rule out count too.
    on_unknown, show_progress
        As in ``MarkovClassifier.predict_proba``.

    Returns
    -------
    pgmpy.models.DiscreteBayesianNetwork
        A new network, which remembers the new nodes' counts for ``update``.

    References
    ----------
    Friedman, *The Bayesian Structural EM Algorithm*, for the choice of parents.

    Examples
    --------
    >>> study = pd.DataFrame({"lung": ["yes"] * 50 + ["no"] * 50, "scan": ["+"] * 45 + ["-"] * 55})
    >>> wider = pgd.add_nodes(pgd.example_network("asia"), study, ["scan"])
    >>> wider.get_parents("scan")
    ['lung']
    """
    network = network_of(network)
    frame, most, rng = require_frame(data), require_count("max_parents", max_parents), np.random.default_rng(seed)
    parents = _given_parents(nodes, list(network.nodes), frame)
    weights = row_weights(sample_weight, frame)
    frame, states = _new_columns(frame, list(parents), bins, missing_values, weights)
    to_choose = [name for name, own in parents.items() if own is None]
    families = {name: own or [] for name, own in parents.items()}
    with fit_bar(show_progress), one_blas_thread():
        network = network.with_states(states)
        wider = _with_families(network, families)
        first = read_task(wider, frame, sample_weight, None, smoothing=smoothing, on_unknown=on_unknown)
        first = first.confined_to(list(parents))
        with first.naming_rows():
            task = first = first.screened(first.own)
            fitted, prior = _fit(task)
            for _ in range(_ROUNDS if to_choose else 0):
                chosen = _chosen(task, fitted.logs, families, to_choose, most, rng)
                if chosen == families:
                    break
                families, wider = chosen, _with_families(network, chosen)
                task = first.on_dag(wider, smoothing).confined_to(list(parents))
                fitted, prior = _fit(task)
            counts = informative_counts(task.cpds, fitted.logs, task.used)
    _warn_of_guesses(task, counts)
    if alone := [name for name in to_choose if not families[name] and most]:
        warn(
            f"The rows show no parent for {listing(alone)}, which will then tell nothing about the other nodes. Use "
            "more rows, or name the parents: nodes={column: [parent]}."
        )
    if not fitted.converged:
        warn("EM stopped short of a maximum: the rows say little of the new nodes' parents.", ConvergenceWarning)
    sizes = np.where(task.cpds.cells(task.frozen), np.nan, task.cpds.totals(prior + counts))
    return pgmpy_network(task.fitted_network(fitted.logs, sizes))


def _warn_of_guesses(task: NetworkTask, counts: Floats) -> None:
    """Warn of each new CPD that the rows cannot settle, since they lack a parent or one of its states."""
    domain, observed = task.cpds.domain, task.observed
    for t in task.absent:
        (*parents, child), own = domain.names(scope := task.cpds.scopes[t]), task.cpds.views(counts)[t]
        for axis, (i, parent) in enumerate(zip(scope, parents, strict=False)):
            unseen = np.flatnonzero(np.moveaxis(own, axis, 0).reshape(domain.sizes[i], -1).sum(axis=1) == 0)
            if len(unseen):
                states = listing(domain.states[i][k] for k in unseen)
                warn(
                    f"No row with {child!r} has {parent!r} in the state {states}, "
                    "so there its CPD only repeats its overall shares. Add such rows."
                )
            elif not observed[i] and i not in task.latents:
                warn(
                    f"No row has {parent!r}, the parent of {child!r}, so it was inferred from the other columns. That "
                    "needs a random sample of the network's population. If the data has it, rename that column."
                )


def _as_list(given: Any) -> list[Any]:
    if isinstance(given, str) or not isinstance(given, Iterable):
        return [given]
    return sorted(given, key=sort_key) if isinstance(given, Set) else list(given)


def _given_parents(nodes: Any, old: list[Hashable], frame: pd.DataFrame) -> dict[Hashable, list[Hashable] | None]:
    """The ``nodes`` option, checked."""
    try:
        given = dict(nodes) if isinstance(nodes, Mapping) else dict.fromkeys(_as_list(nodes))
    except TypeError as error:
        raise InputTypeError(f"nodes must be columns, or {{column: its parents}}; got {nodes!r}.") from error
    parents = {name: None if own is None else _as_list(own) for name, own in given.items()}
    if not parents:
        raise InputError("nodes names no column. Name those to add.")
    if present := [name for name in parents if match_columns([name], old)]:
        raise InputError(
            f"The network has {listing(present)} already. To change a CPD, use update; or rename the column."
        )
    found, known = match_columns(list(parents), frame.columns.tolist()), [*old, *parents]
    for name, own in parents.items():
        if name not in found:
            raise InputError(f"{name!r} is not a column of the data. {suggestion(name, frame.columns)}")
        for parent in own or ():
            if parent not in known:
                raise InputError(f"The parent {parent!r} of {name!r} is not a node. {suggestion(parent, known)}")
        parents[name] = own and list(dict.fromkeys(own))
    dag = nx.DiGraph([(parent, name) for name, own in parents.items() for parent in own or ()])
    if not nx.is_directed_acyclic_graph(dag):
        raise InputError(
            f"The parents form a cycle through {listing(a for a, _ in nx.find_cycle(dag))}. Leave one out."
        )
    return parents


def _new_columns(
    frame: pd.DataFrame, names: list[Hashable], bins: Any, missing_values: Any, weights: Floats | None
) -> tuple[pd.DataFrame, dict[Hashable, list[Hashable]]]:
    """The table with the new columns' missing values blanked; and their states, learnt as the estimators learn them."""
    places, weights = match_columns(names, frame.columns.tolist()), np.ones(len(frame)) if weights is None else weights
    table = frame.iloc[:, [places[name] for name in names]].set_axis(name_index(names), axis=1)
    cuts, n_bins = {} if bins is None else checked_cuts(bins, names), usual_bins((weights @ table.notna()).min())
    table, _ = with_plain_numbers(table, missing_values, cuts)
    space, dropped, _ = learn_states(table, weights, n_bins, missing_values, cuts, may_drop=False)
    if dropped:
        causes = ", ".join(f"{name!r} is {why}" for name, why in dropped.items())
        raise InputError(
            f"A node needs a column with a few states, or with numbers, but {causes}. Leave it out, give bins=, "
            "or make it categorical."
        )
    frame = frame.copy(deep=False)
    for name, column in table.items():
        frame.isetitem(places[name], column.mask(missing_cells(column, missing_values)).array)
    return frame, space.state_names()


def _with_families(network: Network, families: Mapping[Hashable, list[Hashable]]) -> Network:
    """The network with these parents for the new nodes, whose CPDs are yet to be learnt."""
    return network.with_cpds(UnknownCpd.on(network.space, (node, *parents)) for node, parents in families.items())


def _fit(task: NetworkTask) -> tuple[Fitted, Floats]:
    """The absent CPDs by EM, and their pseudo-counts."""
    cpds, rows, prior = task.cpds, task.used, np.zeros(task.cpds.layout.size)
    for t in task.absent:
        codes, size = rows.codes[child := cpds.scopes[t][-1]], cpds.domain.sizes[child]
        overall = np.bincount(codes + 1, rows.weights, size + 1)[1:] + 1
        cpds.views(prior)[t][...] = _PRIOR_PER_STATE * size * overall / overall.sum()
    step = counting_step(cpds, cpds.cells(task.absent), prior)
    return run_em(NetworkRows(cpds, rows), prior, step(task.own, prior), step, _EFFORT), prior


def _chosen(
    task: NetworkTask,
    logs: Floats,
    families: dict[Hashable, list[Hashable]],
    to_choose: list[Hashable],
    most: int,
    rng: np.random.Generator,
) -> dict[Hashable, list[Hashable]]:
    """The best parents, on rows whose missing values are drawn from the network as it is now."""
    domain, rows, families = task.cpds.domain, task.used, dict(families)
    origins = np.arange(len(rows)).repeat(
        1 if rows.complete.all() else np.clip(_IMPUTED_ROWS // len(rows), 1, _MOST_COPIES)
    )
    drawn = rows.codes.take(origins, axis=1)
    drawn = drawn if rows.complete.all() else task.cpds.distribution(logs).draw(Evidence(drawn), rng)
    filled = replace(rows, codes=drawn, weights=rows.weights[origins] * len(rows) / len(origins))
    for name in to_choose:
        child, new = domain.positions[name], list(families)
        dag = nx.DiGraph([(parent, node) for node, own in families.items() for parent in own])
        barred = {*new[new.index(name) :], *(nx.descendants(dag, name) if name in dag else ())}
        observed = rows.codes[child] >= 0
        codes = rows.codes[:, observed]
        varied = ((codes >= 0) & (codes < codes.max(axis=1, keepdims=True, initial=-1))).any(axis=1)
        candidates = [i for i in np.flatnonzero(varied).tolist() if domain.variables[i] not in barred]
        families[name] = list(domain.names(best_parents(filled.where(observed[origins]), child, candidates, most)))
    return families
