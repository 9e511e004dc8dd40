"""The network that a fit starts from: a user's DAG, with the states and the CPDs that are known for it."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
import pandas as pd

from pgm_discrim.core.table import arranged
from pgm_discrim.editing.edits.shares import conditional, joint_shares, with_old_counts
from pgm_discrim.errors import InputError
from pgm_discrim.learning.raw_table.columns import learn_states, sorted_states, tally_values, usual_bins
from pgm_discrim.learning.raw_table.gaps import training_gaps
from pgm_discrim.learning.raw_table.typed_cells import merged_tally, with_plain_numbers
from pgm_discrim.model.adapters.pgmpy.annotations import warn_of_lost_number
from pgm_discrim.model.adapters.pgmpy.network_graphs import plain_graph, variables_of
from pgm_discrim.model.adapters.pgmpy.network_tables import is_network, network_like, read_cpds
from pgm_discrim.model.network import FEWER_PARENTS, LATENT_STATES, Cpd, Network, UnknownCpd, by_child
from pgm_discrim.rows.bins import checked_cuts
from pgm_discrim.rows.columns import match_columns
from pgm_discrim.rows.domain import StateSpace, name_index
from pgm_discrim.rows.spelling import MOST_CODES
from pgm_discrim.support.arrays import Floats
from pgm_discrim.support.wording import listing, option, suggestion


class StateSource(NamedTuple):
    """Where a node gets its states if no CPD has them. The first that has the node counts.

    Attributes
    ----------
    state_names
        The user's ``{node: states}``.
    more_states
        The states that the estimator knows, as from its f.
    frame, weights
        The rows, and their weights or None.
    target
        The class, whose numbers are never binned.
    bins
        The user's ``{column: cut points}``.
    """

    frame: pd.DataFrame
    weights: Floats | None
    target: Hashable | None
    state_names: Any = None
    more_states: Mapping[Any, Any] | None = None
    bins: Any = None


def starting_network(model: Any, source: StateSource) -> Network:
    """A user's network or DAG, with a CPD on each node's present parents: an ``UnknownCpd`` if it had none."""
    dag: Any = plain_graph(model)
    nodes = variables_of(model)
    has_cpds = is_network(model) or getattr(model, "cpds", None)
    cpd_states, cpds = read_cpds(model, whole=False) if has_cpds else ({}, [])

    states = {**(source.more_states or {}), **_listed_states(source.state_names, cpd_states, dag), **cpd_states}
    stateless = [name for name in nodes if name not in states]
    cuts = _cuts_of(source, stateless, nodes)
    states |= _states_in_data(stateless, set(getattr(model, "latents", ())), source, cuts)
    space = StateSpace.of({name: states[name] for name in nodes})

    known_cpds = by_child(cpds)
    all_cpds = (known_cpds.get(name) or UnknownCpd.on(space, (name, *dag.pred[name])) for name in nodes)
    return _on_present_arcs(network_like(model, space, all_cpds), dag)


def _on_present_arcs(old: Network, dag: Any) -> Network:
    """The network on a DAG whose arcs the user has changed by hand, since its CPDs were made."""
    stale = [cpd for node, cpd in old.cpds.items() if set(cpd.parents) != set(dag.pred[node])]
    if not stale:
        return old
    if not nx.is_directed_acyclic_graph(old.dag):
        raise InputError(
            f"The CPDs of {listing(cpd.child for cpd in stale)} have other parents than the DAG, and form a cycle with "
            "the rest. Correct them, or remove them to learn them anew."
        )
    new_cpds = [_given_parents(old, cpd, list(dag.pred[cpd.child])) for cpd in stale]
    numbers = dict(old.numbers)
    for cpd in stale:
        lost_parents = set(cpd.parents) - set(dag.pred[cpd.child])
        if cpd.child in numbers and lost_parents.intersection(numbers[cpd.child].parents):
            del numbers[cpd.child]
            warn_of_lost_number(cpd.child, "an arc into it was removed")
    return replace(old.with_cpds(with_old_counts(old, new_cpds)), numbers=numbers)


def _given_parents(old: Network, cpd: Cpd, parents: list[Hashable]) -> Cpd:
    """A node's distribution given other parents, under the ``old`` network."""
    family = (cpd.child, *parents)
    scope = old.space.scope(list(family))
    old.space.require_table(scope, 1, FEWER_PARENTS)

    only_gains = set(cpd.parents) <= set(parents) and nx.descendants(old.dag, cpd.child).isdisjoint(parents)
    if only_gains:  # Given its old parents, a node is independent of all that are not its descendants.
        values = np.broadcast_to(arranged(cpd.values, cpd.variables, family), old.space.shape(scope))
    else:
        (joint,) = joint_shares(old, [[*parents, cpd.child]], exact=True)
        values = np.moveaxis(conditional(joint, len(parents)), -1, 0)
    return Cpd(family, values, single_precision=cpd.single_precision)


def _listed_states(state_names: Any, cpd_states: Mapping[Hashable, tuple[Hashable, ...]], dag: Any) -> dict[Any, Any]:
    """The user's ``state_names``, which must agree with the states in the network's CPDs."""
    listed = StateSpace.of({} if state_names is None else state_names).state_names()
    for name, states in listed.items():
        if name not in dag:
            raise InputError(f"state_names has {name!r}, which is not a node of the network. {suggestion(name, dag)}")
        if name in cpd_states and set(states) != set(cpd_states[name]):
            raise InputError(
                f"state_names gives {name!r} the states {listing(states)}, but its CPD has "
                f"{listing(cpd_states[name])}. Leave it out of state_names, or remove the CPDs that hold it."
            )
    return listed


def _cuts_of(source: StateSource, stateless: list[Hashable], nodes: list[Hashable]) -> dict[Hashable, list[float]]:
    """The user's ``bins``, which may name only predictors whose states come from the data."""
    cuts = {} if source.bins is None else checked_cuts(source.bins, nodes)
    settled = [name for name in cuts if name not in stateless or name == source.target]
    if settled:
        raise InputError(
            f"{option('bins')} names {listing(settled)}, which is the class or has its states already. Leave it out. "
            "To merge or split a node's states, use change_states."
        )
    return cuts


def _states_in_data(
    names: list[Hashable], latents: set[Hashable], source: StateSource, cuts: Mapping[Hashable, list[float]]
) -> dict[Hashable, list[Any]]:
    """The states of these nodes, from their columns. A latent node without values gets ``LATENT_STATES``."""
    places = match_columns(names, source.frame.columns.tolist())
    columns = source.frame.iloc[:, list(places.values())].set_axis(name_index(list(places)), axis=1)
    states_by_node = _states_of_numbers(columns.loc[:, [name != source.target for name in places]], source, cuts)
    for name in names:
        if name in states_by_node:
            continue
        states = _column_states(name, source.frame.iloc[:, places[name]]) if name in places else []
        if not states and name not in latents:
            raise InputError(
                f"The node {name!r} has no CPD and no values in the data, so its states are unknown. Add its column, "
                "or list them in state_names."
            )
        states_by_node[name] = states or list(LATENT_STATES)
    return states_by_node


def _states_of_numbers(
    columns: pd.DataFrame, source: StateSource, cuts: Mapping[Hashable, list[float]]
) -> dict[Hashable, list[Any]]:
    """The states that the classifiers would give the columns of numbers: bins, unless they have only a few values."""
    weights = np.ones(len(columns)) if source.weights is None else source.weights
    columns, _ = with_plain_numbers(columns, None, cuts)
    columns = columns.infer_objects()
    has_numbers = [name in cuts or column.dtype.kind in "iuf" for name, column in columns.items()]
    n_bins = usual_bins(weights.sum())
    space, _, _ = learn_states(columns.loc[:, has_numbers], weights, n_bins, None, cuts, may_drop=False)
    return space.state_names()


def _column_states(name: Hashable, column: pd.Series[Any]) -> list[Any]:
    """A categorical column's categories, or another column's sorted values, less those that mark a missing cell."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        gaps = training_gaps(None, column.cat.categories)
        return [state for state in column.cat.categories.tolist() if state not in gaps]

    tally = tally_values(column, np.ones(len(column)))
    states = sorted_states(merged_tally(tally, None))
    if len(states) > MOST_CODES and 2 * len(states) > len(column):
        raise InputError(
            f"The column {name!r} has {len(states):,} different values in {len(column):,} rows, as an identifier has. "
            "Take its node out of the DAG, or list its states in state_names."
        )
    return states
