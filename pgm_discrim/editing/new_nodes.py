"""Adding columns of a table to a Bayesian network, as nodes with no children among the old ones."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Set
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import networkx as nx
import numpy as np
import pandas as pd

from pgm_discrim.editing.parent_search import best_parents
from pgm_discrim.editing.smooth_numbers import smooth_number
from pgm_discrim.editing.task import NetworkTask, read_task
from pgm_discrim.errors import ConvergenceWarning, InputError, InputTypeError, warn
from pgm_discrim.fitting.em import Effort, Fitted, counting_step, informative_counts, run_em
from pgm_discrim.fitting.weighted_rows import WeightedRows
from pgm_discrim.learning.raw_table.columns import learn_states, usual_bins
from pgm_discrim.learning.raw_table.gaps import missing_cells
from pgm_discrim.learning.raw_table.typed_cells import with_plain_numbers
from pgm_discrim.model.adapters.pgmpy.export import pgmpy_network
from pgm_discrim.model.adapters.pgmpy.network_tables import network_of
from pgm_discrim.model.network import Network, UnknownCpd
from pgm_discrim.rows.bins import checked_cuts
from pgm_discrim.rows.columns import match_columns
from pgm_discrim.rows.domain import bin_states, name_index
from pgm_discrim.rows.encoding import OnUnknown, require_frame
from pgm_discrim.rows.evidence import Evidence
from pgm_discrim.rows.number_terms import CurveTerm
from pgm_discrim.rows.spelling import sort_key
from pgm_discrim.rows.weights import row_weights
from pgm_discrim.support.arguments import require_count
from pgm_discrim.support.arrays import Codes, Floats, Ints, Seed
from pgm_discrim.support.limits import require_memory
from pgm_discrim.support.progress import fit_bar
from pgm_discrim.support.signals import interruptible
from pgm_discrim.support.threads import one_blas_thread
from pgm_discrim.support.wording import listing, suggestion

if TYPE_CHECKING:
    from pgmpy.models import DiscreteBayesianNetwork

_PRIOR_PER_STATE = 0.5  # A column's pseudo-counts, as many as Jeffreys's, follow the node's overall shares.
_STRUCTURE_ROUNDS = 4  # The most rounds of structural EM. The parents seldom change after the second.
_IMPUTED_ROWS = 20_000  # To choose parents, incomplete rows are drawn several times each, to about so many in all.
_MOST_COPIES = 20  # The most times that one row is drawn.
_BYTES_PER_COUNT = 48  # Smoothing holds about six floats for each number in each column.
_EFFORT = Effort(tol=1e-8, max_iter=1000)  # The defaults of ``update``.

_Families = dict[Hashable, list[Hashable]]
"""Each new node's parents, in the order in which the user listed the nodes."""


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
        ``{column: cut points}``. Such a column counts only by its bin. Any other column with many different numbers
        gets a smooth distribution for each state of its parents, so that the raw number counts; and up to about 20
        bins, which are all that pgmpy sees. A bin's state is a ``pandas.Interval``, which raw numbers match.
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
    frame = require_frame(data)
    max_parents = require_count("max_parents", max_parents)
    rng = np.random.default_rng(seed)
    named_parents = _named_parents(nodes, list(network.nodes), frame)
    new_nodes = list(named_parents)
    weights = row_weights(sample_weight, frame)
    frame, states, measured = _new_columns(frame, new_nodes, bins, missing_values, weights)
    to_choose = [name for name, parents in named_parents.items() if parents is None]
    families = {name: parents or [] for name, parents in named_parents.items()}

    with fit_bar(show_progress), one_blas_thread():
        network = network.with_states(states)
        wider = _with_families(network, families)
        task = read_task(wider, frame, sample_weight, None, smoothing=smoothing, on_unknown=on_unknown)
        task = task.confined_to(new_nodes)
        with task.naming_rows():
            task = task.without_impossible_rows(task.start_logs)
            fitted, prior = _fit_absent_cpds(task)
            n_rounds = _STRUCTURE_ROUNDS if to_choose else 0
            for _ in range(n_rounds):
                better_families = _best_families(task, fitted.logs, families, to_choose, max_parents, rng)
                if better_families == families:
                    break
                families = better_families
                task = task.on_dag(_with_families(network, families), smoothing).confined_to(new_nodes)
                fitted, prior = _fit_absent_cpds(task)
            counts = informative_counts(task.cpds, fitted.logs, task.used_rows)
            sizes = np.where(task.cpds.cells(task.frozen), np.nan, task.cpds.totals(prior + counts))
            wider = task.fitted_network(fitted.logs, sizes)
            wider = _with_smooth_numbers(wider, [name for name in measured if families[name]], task, fitted.logs, rng)

    _warn_of_guesses(task, counts)
    parentless = [name for name in to_choose if not families[name]]
    if parentless and max_parents:
        warn(
            f"The rows show no parent for {listing(parentless)}, which will then tell nothing about the other nodes. "
            "Use more rows, or name the parents: nodes={column: [parent]}."
        )
    if not fitted.converged:
        warn("EM stopped short of a maximum: the rows say little of the new nodes' parents.", ConvergenceWarning)
    return pgmpy_network(wider)


def _named_parents(nodes: Any, old_nodes: list[Hashable], frame: pd.DataFrame) -> dict[Hashable, list[Hashable] | None]:
    """The ``nodes`` option, checked: each new node's parents, or None where they are to be chosen."""
    try:
        requested = dict(nodes) if isinstance(nodes, Mapping) else dict.fromkeys(_as_list(nodes))
    except TypeError as error:
        raise InputTypeError(f"nodes must be columns, or {{column: its parents}}; got {nodes!r}.") from error
    families = {name: None if parents is None else _as_list(parents) for name, parents in requested.items()}
    if not families:
        raise InputError("nodes names no column. Name those to add.")
    present = [name for name in families if match_columns([name], old_nodes)]
    if present:
        raise InputError(
            f"The network has {listing(present)} already. To change a CPD, use update; or rename the column."
        )

    places = match_columns(list(families), frame.columns.tolist())
    all_nodes = [*old_nodes, *families]
    for name, parents in families.items():
        if name not in places:
            raise InputError(f"{name!r} is not a column of the data. {suggestion(name, frame.columns)}")
        if parents is None:
            continue
        for parent in parents:
            if parent not in all_nodes:
                raise InputError(f"The parent {parent!r} of {name!r} is not a node. {suggestion(parent, all_nodes)}")
        families[name] = list(dict.fromkeys(parents))

    arcs = _arcs_of(families)
    if not nx.is_directed_acyclic_graph(arcs):
        cycle = [parent for parent, _ in nx.find_cycle(arcs)]
        raise InputError(f"The parents form a cycle through {listing(cycle)}. Leave one out.")
    return families


def _as_list(names: Any) -> list[Any]:
    """One name or several as a list. A set is sorted, so that its order is not left to chance."""
    if isinstance(names, str) or not isinstance(names, Iterable):
        return [names]
    return sorted(names, key=sort_key) if isinstance(names, Set) else list(names)


def _arcs_of(families: Mapping[Hashable, list[Hashable] | None]) -> nx.DiGraph[Hashable]:
    """The graph of the arcs into the new nodes. A node that is on no arc is not in it."""
    return nx.DiGraph([(parent, name) for name, parents in families.items() for parent in parents or ()])


def _new_columns(
    frame: pd.DataFrame, names: list[Hashable], bins: Any, missing_values: Any, weights: Floats | None
) -> tuple[pd.DataFrame, dict[Hashable, list[Hashable]], list[Hashable]]:
    """The table with the new columns' missing values blanked; their states, learnt as the estimators learn them; and
    the columns of numbers whose bins were learnt.
    """
    if weights is None:
        weights = np.ones(len(frame))
    places = match_columns(names, frame.columns.tolist())
    columns = frame.iloc[:, [places[name] for name in names]].set_axis(name_index(names), axis=1)
    cuts = {} if bins is None else checked_cuts(bins, names)
    fewest_values = (weights @ columns.notna()).min()
    n_bins = usual_bins(fewest_values)

    columns, _ = with_plain_numbers(columns, missing_values, cuts)
    space, dropped, numbers = learn_states(columns, weights, n_bins, missing_values, cuts, may_drop=False)
    if dropped:
        causes = ", ".join(f"{name!r} is {why}" for name, why in dropped.items())
        raise InputError(
            f"A node needs a column with a few states, or with numbers, but {causes}. Leave it out, give bins=, "
            "or make it categorical."
        )

    frame = frame.copy(deep=False)
    for name, column in columns.items():
        blanked = column.mask(missing_cells(column, missing_values))
        frame.isetitem(places[name], blanked.array)
    return frame, space.state_names(), list(numbers)


def _with_families(network: Network, families: _Families) -> Network:
    """The network with these parents for the new nodes, whose CPDs are yet to be learnt."""
    return network.with_cpds(UnknownCpd.on(network.space, (node, *parents)) for node, parents in families.items())


def _fit_absent_cpds(task: NetworkTask) -> tuple[Fitted, Floats]:
    """The network with its absent CPDs fitted by EM, and each cell's pseudo-count."""
    cpds = task.cpds
    rows = task.used_rows
    prior = np.zeros(cpds.layout.size)
    prior_tables = cpds.views(prior)
    for t in task.absent:
        child = cpds.scopes[t][-1]
        n_states = cpds.domain.sizes[child]
        state_counts = np.bincount(rows.codes[child] + 1, rows.weights, n_states + 1)[1:]  # Missing values fall in 0.
        add_one_counts = state_counts + 1
        prior_tables[t][...] = _PRIOR_PER_STATE * n_states * add_one_counts / add_one_counts.sum()

    m_step = counting_step(cpds, cpds.cells(task.absent), prior)
    start = m_step(task.start_logs, prior)
    return run_em(task.network_rows(rows), prior, start, m_step, _EFFORT), prior


def _with_smooth_numbers(
    network: Network, names: list[Hashable], task: NetworkTask, logs: Floats, rng: np.random.Generator
) -> Network:
    """The fitted network, in which these nodes have smooth distributions. Missing parents are drawn from ``logs``.

    A node gets new bins, unless it has children, whose CPDs are on its present ones.
    """
    if not names:
        return network
    domain = task.cpds.domain
    imputed, origins = _imputed_rows(task, logs, rng)
    table_rows = np.flatnonzero(task.rows.weights > 0)[origins]
    for name in names:
        i = domain.positions[name]
        cpd = network.cpds[name]
        numbers = task.table.numbers(i)[table_rows]
        is_usable = np.isfinite(numbers) & (task.rows.codes[i, table_rows] >= 0)
        values, counts = _counts_by_column(imputed.where(is_usable), numbers[is_usable], cpd.parents)

        n_filled_bins = len(np.unique(domain.matchers[i].bin(values)))
        if n_filled_bins < domain.sizes[i] and (len(values) < 2 or network.dag.out_degree[name]):
            continue  # Rows that were ruled out have left too few numbers.
        old_cuts = [interval.left for interval in domain.matchers[i].intervals.values()][1:]
        smooth = smooth_number(values, counts, old_cuts if network.dag.out_degree[name] else None)

        masses = smooth.masses.reshape(-1, *cpd.values.shape[1:])
        network = network.with_states({name: bin_states(smooth.cuts)}).with_cpds([cpd.with_values(masses, cpd.counts)])
        term = CurveTerm(cpd.parents, tuple(map(network.states, cpd.parents)), smooth.bin_logs, smooth.curve)
        network = network.with_numbers({name: term})
    return network


def _counts_by_column(rows: WeightedRows, numbers: Floats, parents: tuple[Hashable, ...]) -> tuple[Floats, Floats]:
    """The different ``numbers`` of complete rows; and their weights at each state of the parents, in a CPD's order."""
    scope = rows.domain.scope(list(parents))
    columns = np.ravel_multi_index(tuple(rows.codes[list(scope)]), rows.domain.shape(scope))
    values, places = np.unique(numbers, return_inverse=True)
    shape = (len(values), rows.domain.cells(scope))
    require_memory(_BYTES_PER_COUNT * shape[0] * shape[1], "Smooth distributions", "Give the column's cuts in bins=")
    counts = np.zeros(shape)
    np.add.at(counts, (places, columns), rows.weights)
    return values, counts


def _best_families(
    task: NetworkTask,
    logs: Floats,
    families: _Families,
    to_choose: list[Hashable],
    max_parents: int,
    rng: np.random.Generator,
) -> _Families:
    """The families with the best parents for ``to_choose``, on rows whose missing values are drawn from ``logs``."""
    domain = task.cpds.domain
    rows = task.used_rows
    imputed, origins = _imputed_rows(task, logs, rng)
    new_nodes = list(families)
    families = dict(families)
    for name in to_choose:
        excluded = set(new_nodes[new_nodes.index(name) :])
        arcs = _arcs_of(families)
        if name in arcs:
            excluded |= nx.descendants(arcs, name)

        child = domain.positions[name]
        has_child = rows.codes[child] >= 0
        candidates = [i for i in _varying_variables(rows.codes[:, has_child]) if domain.variables[i] not in excluded]
        parents = best_parents(imputed.where(has_child[origins]), child, candidates, max_parents)
        families[name] = list(domain.names(parents))
    return families


def _imputed_rows(task: NetworkTask, logs: Floats, rng: np.random.Generator) -> tuple[WeightedRows, Ints]:
    """Copies of the rows with their missing values drawn from these log-CPDs, and the row that each is a copy of.

    The copies of a row share its weight.
    """
    rows = task.used_rows
    has_gaps = not rows.complete.all()
    n_copies = np.clip(_IMPUTED_ROWS // len(rows), 1, _MOST_COPIES) if has_gaps else 1
    origins = np.arange(len(rows)).repeat(n_copies)
    codes = rows.codes.take(origins, axis=1)
    if has_gaps:
        codes = task.cpds.distribution(logs).draw(Evidence(codes), rng)
    weights = rows.weights[origins] * len(rows) / len(origins)
    return replace(rows, codes=codes, weights=weights), origins


def _varying_variables(codes: Codes) -> list[int]:
    """The variables that are observed in more than one state. ``codes`` is shaped (variables, rows)."""
    highest = codes.max(axis=1, keepdims=True, initial=-1)
    varies = ((codes >= 0) & (codes < highest)).any(axis=1)
    variables: list[int] = np.flatnonzero(varies).tolist()
    return variables


def _warn_of_guesses(task: NetworkTask, counts: Floats) -> None:
    """Warn of each new CPD that the rows cannot settle, since they lack a parent or one of its states."""
    domain = task.cpds.domain
    observed = task.observed
    count_tables = task.cpds.views(counts)
    for t in task.absent:
        scope = task.cpds.scopes[t]
        child = domain.variables[scope[-1]]
        for axis, i in enumerate(scope[:-1]):
            parent = domain.variables[i]
            state_counts = np.moveaxis(count_tables[t], axis, 0).reshape(domain.sizes[i], -1).sum(axis=1)
            unseen = np.flatnonzero(state_counts == 0)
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
