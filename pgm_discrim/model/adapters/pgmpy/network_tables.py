"""Reading the tables of a pgmpy model or a pyAgrum network, checked and aligned by state name."""

from __future__ import annotations

import os
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgm_discrim.errors import InputError, InputTypeError
from pgm_discrim.model.adapters.pgmpy.network_graphs import has_graph, is_dag, plain_graph, variables_of
from pgm_discrim.model.adapters.pyagrum_networks import bayes_net_cpds, bayes_net_states, is_bayes_net
from pgm_discrim.rows.domain import checked_states
from pgm_discrim.support.arrays import Floats
from pgm_discrim.support.foreign_types import is_pgmpy
from pgm_discrim.support.wording import listing, suggestion

_DIRECTED = ("DiscreteBayesianNetwork", "BayesianNetwork")
_UNDIRECTED = ("DiscreteMarkovNetwork", "MarkovNetwork", "FactorGraph", "ClusterGraph")
_REFUSED = ("LinearGaussianBayesianNetwork", "FunctionalBayesianNetwork", "DynamicBayesianNetwork")
_CPD_SLACK = 0.0101
"""How far from 1 a CPD's column may sum. It is just above what pgmpy's ``check_model`` accepts."""


@dataclass(frozen=True, eq=False)
class NetworkTable:
    """One of a network's tables, as probabilities or potentials.

    In a CPD the first variable is the child. ``origin`` names the table in messages. ``single_precision`` says that
    its values may have been rounded to float32, which calls for a wider tolerance.
    """

    variables: tuple[Hashable, ...]
    values: Floats
    origin: str
    is_cpd: bool
    single_precision: bool


def is_network(model: object) -> bool:
    """Whether ``model`` is a discrete pgmpy model or a pyAgrum ``BayesNet``."""
    return is_bayes_net(model) or (is_pgmpy(model, *_DIRECTED, *_UNDIRECTED) and not is_pgmpy(model, *_REFUSED))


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
    elif hasattr(type(model), "from_coded") or hasattr(type(model), "coded"):
        advice = " It needs no conversion: every function that takes a model takes it as it is."
    raise InputTypeError(
        "Expected a discrete pgmpy model (a Bayesian network, Markov network, factor graph or junction tree) or a "
        f"pyAgrum BayesNet; got {type(model).__name__}.{advice}"
    )


def require_whole_network(network: Any) -> None:
    """Refuse anything but a Bayesian network with a CPD for each node."""
    if not (is_network(network) and is_dag(network)):
        advice = ""
        if hasattr(network, "to_bayesian_network") or hasattr(type(network), "model_"):
            advice = f" Pass its {'' if hasattr(network, 'to_bayesian_network') else 'model_.'}to_bayesian_network()."
        elif isinstance(network, str):
            advice = " Read a file with read_network first."
        elif is_network(network):
            advice = " Use MarkovClassifier.from_pgmpy(network, target).to_bayesian_network()."
        raise InputTypeError(f"Expected a Bayesian network with its CPDs; got {type(network).__name__}.{advice}")
    if not variables_of(network):
        raise InputError("The network has no nodes. Add its nodes and their CPDs.")
    if getattr(network, "cpds", None) is not None and len(network.cpds) < len(network):
        read_tables(network)  # It names the node that has none.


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
        hidden = {target, *getattr(model, "latents", ())}
        return [name for name in variables if name not in hidden]
    return (
        [v for v in variables if v in predictors]
        if isinstance(predictors, set | frozenset)
        else [*dict.fromkeys(named)]
    )


def read_tables(model: Any, *, whole: bool = True) -> tuple[dict[Hashable, tuple[Hashable, ...]], list[NetworkTable]]:
    """Each variable's states, and the tables with their axes in that order. Unless ``whole``, CPDs may be absent."""
    require_network(model)
    if is_bayes_net(model):
        return bayes_net_states(model), [_pyagrum_source(*cpd) for cpd in bayes_net_cpds(model)]
    directed = is_pgmpy(model, *_DIRECTED)
    factors = _cpds(model, whole) if directed else list(model.factors)
    origins = [
        f"the CPD of {factor.variables[0]!r}" if directed else f"the factor over {listing(factor.variables)}"
        for factor in factors
    ]
    for factor, origin in zip(factors, origins, strict=True):
        if not is_pgmpy(factor, "DiscreteFactor"):
            raise InputTypeError(f"Only discrete tables can be read, but {origin} is a {type(factor).__name__}.")
    # A node's own CPD sets its state order; in other models the first factor to hold it does.
    states: dict[Hashable, tuple[Hashable, ...]] = {}
    for stop in (1, None) if directed else (None,):
        for factor in factors:
            for axis, name in enumerate(factor.variables[:stop]):
                if name not in states:
                    states[name] = _states(factor, axis)
    return states, [_source(f, origin, states, directed) for f, origin in zip(factors, origins, strict=True)]


def contents_of(model: Any) -> list[Any]:
    """A quick, unchecked copy of all that ``read_tables`` reads. It compares equal while the network is unchanged."""
    if is_bayes_net(model):
        return [repr(bayes_net_states(model)), *((names, values.tobytes()) for names, values in bayes_net_cpds(model))]
    directed = is_pgmpy(model, *_DIRECTED)
    tables, groups = [], []
    for factor in model.cpds if directed else model.factors:
        values, states = _array(getattr(factor, "values", None)), getattr(factor, "state_names", None) or {}
        tables.append((values.dtype, values.shape, values.tobytes()))
        groups += [factor.variables, states, *states.values()]
    names = list(chain.from_iterable(groups))  # Their types are kept too, since 1 equals True.
    return [list(model.edges) if directed else None, tables, list(map(len, groups)), list(map(type, names)), names]


def values_of(factor: Any) -> NDArray[Any]:
    """A pgmpy factor's values as an array, with an axis per variable."""
    return _array(factor.values)


def _array(values: Any) -> NDArray[Any]:
    """A factor's values, from either of pgmpy's backends."""
    return np.asarray(values.detach().cpu().numpy() if hasattr(values, "detach") else values)


def _cpds(model: Any, whole: bool) -> list[Any]:
    """The nodes' CPDs, checked against the node's parents."""
    cpds = {cpd.variable: cpd for cpd in model.cpds}
    dag: Any = plain_graph(model)
    for node in dag:
        if node not in cpds and whole:
            raise InputError(f"The node {node!r} has no CPD. Fit the network, or add one with add_cpds.")
        if node in cpds and set(cpds[node].variables[1:]) != set(dag.pred[node]):
            raise InputError(
                f"The CPD of {node!r} is given {list(cpds[node].variables[1:])!r}, but the node's parents are "
                f"{list(dag.pred[node])!r}. Correct the CPD or the edges, or remove the CPD and fit it anew."
            )
    return [cpds[node] for node in dag if node in cpds]


def _states(factor: Any, axis: int) -> tuple[Hashable, ...]:
    name = factor.variables[axis]
    return checked_states(name, factor.state_names.get(name, range(factor.values.shape[axis])))


def _source(factor: Any, origin: str, states: dict[Hashable, tuple[Hashable, ...]], is_cpd: bool) -> NetworkTable:
    """A pgmpy factor's values, checked, and with each axis put in the order of ``states``."""
    raw, from_torch = values_of(factor), hasattr(factor.values, "detach")
    values = raw.astype(np.float64)
    for axis, name in enumerate(factor.variables):
        own = _states(factor, axis)
        if len(own) != values.shape[axis] or set(own) != set(states[name]):
            raise InputError(
                f"The states of {name!r} are {listing(states[name])}, but {origin} has {values.shape[axis]} "
                f"entries for it, named {listing(own)}. Give every table the same state_names."
            )
        if own != states[name]:
            values = values.take([own.index(state) for state in states[name]], axis)
    single = from_torch or (raw.dtype.kind == "f" and raw.dtype.itemsize < 8)
    return _checked(NetworkTable(tuple(factor.variables), values, origin, is_cpd, single))


def _pyagrum_source(variables: tuple[Hashable, ...], values: Floats) -> NetworkTable:
    """A pyAgrum CPD, checked. It is stored as float64, but pyAgrum rounds the numbers of some files to float32."""
    # Numbers such as 0, 1 and 0.25 fit a float32 too, but they also fit a float16, and show no rounding.
    with np.errstate(over="ignore"):
        single = bool((values.astype(np.float32) == values).all() and (values.astype(np.float16) != values).any())
    return _checked(NetworkTable(variables, values, f"the CPD of {variables[0]!r}", True, single))


def _checked(table: NetworkTable) -> NetworkTable:
    """The table itself, if its values are potentials, and a CPD's columns sum to 1."""
    values, origin = table.values, table.origin
    wrong = ~(np.isfinite(values) & (values >= 0))
    if wrong.any():
        raise InputError(f"Potentials must be finite and not negative, but {origin} holds {values[wrong][0]}.")
    if table.is_cpd and (error := np.abs(values.sum(axis=0) - 1).max()) > _CPD_SLACK:
        raise InputError(f"A column of {origin} is {error:.3g} away from summing to 1. Normalise it.")
    return table
