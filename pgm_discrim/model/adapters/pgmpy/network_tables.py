"""Reading the tables of a pgmpy model or a pyAgrum network, checked and aligned by state name."""

from __future__ import annotations

import os
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, TypeAlias

import numpy as np

from pgm_discrim.core.function import DiscriminationFunction
from pgm_discrim.errors import InputError, InputTypeError
from pgm_discrim.model.adapters.pgmpy.annotations import (
    GRAPH_KEY,
    annotations_of,
    counts_of,
    numbers_of,
    stored_annotations,
    values_of,
)
from pgm_discrim.model.adapters.pgmpy.network_graphs import has_graph, plain_graph, variables_of
from pgm_discrim.model.adapters.pyagrum_networks import bayes_net_cpds, bayes_net_states, is_bayes_net
from pgm_discrim.model.classifier import MarkovClassifier
from pgm_discrim.model.network import Counts, Cpd, Factor, NativeCpd, Network, by_child
from pgm_discrim.model.subject import ModelArgument, Refittable
from pgm_discrim.rows.domain import StateSpace, checked_states
from pgm_discrim.support.arrays import Floats
from pgm_discrim.support.libraries import class_names, is_pgmpy
from pgm_discrim.support.wording import listing, suggestion

States: TypeAlias = dict[Hashable, tuple[Hashable, ...]]
"""Each variable's states, in order."""

_PLAIN_CPDS = ("TabularCPD", "CountedCPD")
"""The classes of CPD that are no more than a table."""
_DIRECTED = ("DiscreteBayesianNetwork", "BayesianNetwork")
"""The names of pgmpy's discrete Bayesian network."""
_UNDIRECTED = ("DiscreteMarkovNetwork", "MarkovNetwork", "FactorGraph", "ClusterGraph")
"""pgmpy's models that hold factors in place of CPDs."""
_REFUSED = ("LinearGaussianBayesianNetwork", "FunctionalBayesianNetwork", "DynamicBayesianNetwork")
"""pgmpy's continuous and dynamic networks, which cannot be read."""
_CPD_SLACK = 0.0101
"""How far from 1 a CPD's column may sum. It is just above what pgmpy's ``check_model`` accepts."""


def is_bayesian(model: object) -> bool:
    """Whether ``model`` is a discrete Bayesian network: pgmpy's, pyAgrum's, or a ``Network``."""
    if isinstance(model, Network) or is_bayes_net(model):
        return True
    return is_pgmpy(model, *_DIRECTED) and not is_pgmpy(model, *_REFUSED)


def is_network(model: object) -> bool:
    """Whether ``model`` is a discrete Bayesian network, or one of pgmpy's undirected models."""
    return is_bayesian(model) or is_pgmpy(model, *_UNDIRECTED)


def require_network(model: object) -> None:
    """Raise unless ``is_network``, with the advice that fits what was given."""
    if is_network(model):
        return
    advice = ""
    if is_pgmpy(model, *_REFUSED):
        advice = " Discretise a continuous model, or unroll a dynamic one, first."
    elif isinstance(model, str | os.PathLike):
        advice = " Read a file with read_network first."
    elif has_graph(model):
        advice = " A graph has no tables: fit a network on it first."
    elif isinstance(model, DiscriminationFunction | MarkovClassifier | ModelArgument):
        advice = " It needs no conversion: every function that takes a model takes it as it is."
    raise InputTypeError(
        "Expected a discrete pgmpy model (a Bayesian network, Markov network, factor graph or junction tree) or a "
        f"pyAgrum BayesNet; got {type(model).__name__}.{advice}"
    )


def _require_bayesian(model: Any) -> None:
    """Raise unless ``is_bayesian``, with the way from what was given to a Bayesian network."""
    if is_bayesian(model):
        return
    advice = ""
    if isinstance(model, MarkovClassifier):
        advice = " Pass its to_bayesian_network()."
    elif isinstance(model, Refittable):
        advice = " Pass its model_.to_bayesian_network()."
    elif isinstance(model, str | os.PathLike):
        advice = " Read a file with read_network first."
    elif is_network(model):
        advice = " Use MarkovClassifier.from_pgmpy(network, target=...).to_bayesian_network()."
    raise InputTypeError(f"Expected a Bayesian network with its CPDs; got {type(model).__name__}.{advice}")


def choose_predictors(model: Any, target: Hashable, predictors: Iterable[Hashable] | None) -> list[Hashable]:
    """The predictors named, or else every variable but the target and the latent ones."""
    variables = variables_of(model)
    if isinstance(predictors, str):
        raise InputTypeError(f"predictors must be a list of variables; for one, pass [{predictors!r}].")
    named = [] if predictors is None else list(predictors)
    for name in (target, *named):
        if name not in variables:
            raise InputError(f"{name!r} is not a variable of the model. {suggestion(name, variables)}")
    if target in named:
        raise InputError(f"The target {target!r} is also among the predictors. Leave it out of them.")

    if predictors is None:
        excluded = {target, *getattr(model, "latents", ())}
        return [name for name in variables if name not in excluded]
    if isinstance(predictors, set | frozenset):  # A set's own order depends on the hash seed.
        return [name for name in variables if name in predictors]
    return list(dict.fromkeys(named))


def network_of(model: Any) -> Network:
    """A user's Bayesian network, which must have a CPD for each node, with all that it carries."""
    if isinstance(model, Network):
        return model
    _require_bayesian(model)
    if not variables_of(model):
        raise InputError("The network has no nodes. Add its nodes and their CPDs.")
    states, cpds = read_cpds(model)
    return network_like(model, StateSpace(tuple(states), tuple(states.values())), cpds)


def network_like(model: Any, space: StateSpace, cpds: Iterable[Cpd]) -> Network:
    """A ``Network`` of these CPDs, with the latent nodes, numbers, annotations and roles of a user's network or DAG."""
    latents = frozenset(getattr(model, "latents", ()))
    network = Network(space, by_child(cpds), latents=latents, numbers=numbers_of(model))
    if not is_pgmpy(model, "DAG"):
        return network
    return replace(
        network,
        annotations=annotations_of(model),
        graph_attributes={key: value for key, value in model.graph.items() if key != GRAPH_KEY},
        node_attributes=dict(model.nodes(data=True)),
    )


def read_tables(model: Any) -> tuple[States, Sequence[Factor]]:
    """Any network's states, and its tables with their axes in that order."""
    require_network(model)
    if is_bayesian(model):
        return read_cpds(model)
    states = _states_as_first_listed(model.factors)
    return states, [_read_factor(factor, states) for factor in model.factors]


def read_cpds(model: Any, *, whole: bool = True) -> tuple[States, list[Cpd]]:
    """A Bayesian network's states, and its CPDs with their axes in that order.

    With ``whole``, every node needs a CPD on its parents. Otherwise a node may have none, or one on other nodes, as
    after the user has changed an arc.
    """
    if isinstance(model, Network):
        return dict(zip(model.nodes, model.space.states, strict=True)), list(model.cpds.values())
    if is_bayes_net(model):
        return bayes_net_states(model), [_pyagrum_cpd(*table) for table in bayes_net_cpds(model)]

    require_network(model)
    cpds = _pgmpy_cpds(model, require_all=whole)
    for cpd in cpds:
        _require_discrete(cpd, f"the CPD of {cpd.variables[0]!r}")
    states = {cpd.variable: _states_on_axis(cpd, 0) for cpd in cpds}  # A node's own CPD sets the order of its states.
    if not whole:
        for name, listed in _states_as_first_listed(cpds).items():
            states.setdefault(name, listed)
    return states, [_read_cpd(cpd, counts_of(model, cpd), states) for cpd in cpds]


def contents_of(model: Any) -> list[Any]:
    """A quick, unchecked copy of what is read from a network. It compares equal while the network is unchanged."""
    if is_bayes_net(model):
        return [repr(bayes_net_states(model)), *((names, values.tobytes()) for names, values in bayes_net_cpds(model))]

    is_directed = is_bayesian(model)
    factors = model.cpds if is_directed else model.factors
    tables = []
    name_groups = []
    for factor in factors:
        values = values_of(factor)
        notes = (getattr(factor, "experience", None), getattr(factor, "within_bins", None))
        tables.append((values.dtype, values.shape, values.tobytes(), notes))
        states = getattr(factor, "state_names", None) or {}
        name_groups += [factor.variables, states, *states.values()]

    names = list(chain.from_iterable(name_groups))
    group_sizes = list(map(len, name_groups))
    name_types = list(map(type, names))  # The names alone would miss a change from 1 to True, which are equal.
    edges = list(model.edges) if is_directed else None
    annotations = stored_annotations(model)  # They are replaced, and never changed, so their identity tells.
    return [edges, tables, group_sizes, name_types, names, id(annotations), annotations]


def _pgmpy_cpds(model: Any, require_all: bool) -> list[Any]:
    """The nodes' CPDs as pgmpy holds them, checked against each node's parents."""
    cpds = {cpd.variable: cpd for cpd in model.cpds}
    dag: Any = plain_graph(model)
    checked = []
    for node in variables_of(model):
        if node not in cpds:
            if require_all:
                raise InputError(f"The node {node!r} has no CPD. Fit the network, or add one with add_cpds.")
            continue
        cpd_parents = list(cpds[node].variables[1:])
        is_usable = set(cpd_parents) == set(dag.pred[node]) if require_all else all(map(dag.has_node, cpd_parents))
        if not is_usable:
            raise InputError(
                f"The CPD of {node!r} is given {cpd_parents!r}, but the node's parents are "
                f"{list(dag.pred[node])!r}. Correct the CPD or the edges. To add an arc and keep the old numbers, use "
                "add_parent on the network without it."
            )
        checked.append(cpds[node])
    return checked


def _require_discrete(factor: Any, origin: str) -> None:
    if not is_pgmpy(factor, "DiscreteFactor"):
        raise InputTypeError(f"Only discrete tables can be read, but {origin} is a {type(factor).__name__}.")


def _states_as_first_listed(factors: Sequence[Any]) -> States:
    """Each variable's states, in the order of the first of pgmpy's factors that holds it."""
    states: States = {}
    for factor in factors:
        _require_discrete(factor, f"the factor over {listing(factor.variables)}")
        for axis, name in enumerate(factor.variables):
            if name not in states:
                states[name] = _states_on_axis(factor, axis)
    return states


def _states_on_axis(factor: Any, axis: int) -> tuple[Hashable, ...]:
    """The states along one axis of a pgmpy factor. Without names they are 0, 1, ..."""
    name = factor.variables[axis]
    numbered = range(factor.values.shape[axis])
    return checked_states(name, factor.state_names.get(name, numbered))


def _read_factor(factor: Any, states: States) -> Factor:
    """One of pgmpy's factors, checked, with each axis in the order of ``states``."""
    values = values_of(factor).astype(np.float64)
    table = Factor(tuple(factor.variables), values, single_precision=_is_single_precision(factor))
    for axis, order in _reorderings(factor, table.origin, states):
        table = replace(table, values=table.values.take(order, axis))
    _require_potentials(table)
    return table


def _read_cpd(pgmpy_cpd: Any, counts: Counts | None, states: States) -> Cpd:
    """One of pgmpy's CPDs with its counts, checked, with each axis in the order of ``states``."""
    variables = tuple(pgmpy_cpd.variables)
    values = values_of(pgmpy_cpd).astype(np.float64)
    for axis, order in _reorderings(pgmpy_cpd, f"the CPD of {variables[0]!r}", states):
        values = values.take(order, axis)
        if counts is not None:
            counts = counts.taken(order, axis - 1)  # The child's own axis is never reordered.

    single_precision = _is_single_precision(pgmpy_cpd)
    if type(pgmpy_cpd).__name__ in _PLAIN_CPDS:
        cpd = Cpd(variables, values, counts, single_precision=single_precision)
    else:
        cpd = NativeCpd(variables, values, counts, pgmpy_cpd, single_precision=single_precision)
    _require_probabilities(cpd)
    return cpd


def _reorderings(factor: Any, origin: str, states: States) -> Iterator[tuple[int, list[int]]]:
    """Each axis on which a pgmpy factor has the ``states`` in another order, with their places on it."""
    for axis, name in enumerate(factor.variables):
        listed = _states_on_axis(factor, axis)
        n_entries = factor.values.shape[axis]
        if len(listed) != n_entries or set(listed) != set(states[name]):
            raise InputError(
                f"The states of {name!r} are {listing(states[name])}, but {origin} has {n_entries} entries for it, "
                f"named {listing(listed)}. Give every table the same state_names."
            )
        if listed != states[name]:
            yield axis, [listed.index(state) for state in states[name]]


def _is_single_precision(factor: Any) -> bool:
    """Whether a pgmpy factor's values may have been rounded to float32, as its torch backend does."""
    if class_names(factor.values, "torch"):
        return True
    dtype = values_of(factor).dtype
    return dtype.kind == "f" and dtype.itemsize < np.dtype(np.float64).itemsize


def _pyagrum_cpd(variables: tuple[Hashable, ...], values: Floats) -> Cpd:
    """A pyAgrum CPD, checked. It is stored as float64, but pyAgrum rounds the numbers of some files to float32."""
    with np.errstate(over="ignore"):
        fits_single = (values.astype(np.float32) == values).all()
        fits_half = (values.astype(np.float16) == values).all()  # As 0, 1 and 0.25 do, which show no rounding.
    cpd = Cpd(variables, values, single_precision=bool(fits_single and not fits_half))
    _require_probabilities(cpd)
    return cpd


def _require_potentials(table: Factor) -> None:
    is_wrong = ~(np.isfinite(table.values) & (table.values >= 0))
    if is_wrong.any():
        raise InputError(
            f"Potentials must be finite and not negative, but {table.origin} holds {table.values[is_wrong][0]}."
        )


def _require_probabilities(cpd: Cpd) -> None:
    _require_potentials(cpd)
    error = np.abs(cpd.values.sum(axis=0) - 1).max()
    if error > _CPD_SLACK:
        raise InputError(f"A column of {cpd.origin} is {error:.3g} away from summing to 1. Normalise it.")
