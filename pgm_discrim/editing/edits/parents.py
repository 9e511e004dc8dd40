"""``add_parent``: a new arc, whose strength is an odds ratio."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping
from dataclasses import replace
from numbers import Real
from typing import TYPE_CHECKING, Any

import networkx as nx
import numpy as np

from pgm_discrim.editing.edits.arguments import (
    by_state_code,
    is_mapping,
    positive_code,
    positive_states,
    require_new_name,
    require_node,
    require_probability,
    require_sample_size,
    require_shares,
)
from pgm_discrim.editing.edits.shares import conditional, joint_shares, shared_counts, with_old_counts
from pgm_discrim.errors import InputError
from pgm_discrim.model.adapters.pgmpy.export import pgmpy_network
from pgm_discrim.model.adapters.pgmpy.network_tables import network_of
from pgm_discrim.model.network import FEWER_PARENTS, Counts, Cpd, Network
from pgm_discrim.support.arguments import warn_unused
from pgm_discrim.support.arrays import Floats, Mask
from pgm_discrim.support.signals import interruptible
from pgm_discrim.support.wording import listing, suggestion

if TYPE_CHECKING:
    from pgmpy.models import DiscreteBayesianNetwork

_HALVINGS = 62  # Of a bracket that is at most 1,500 wide, which leaves less than a float's last digit.
_WORKING_COPIES = 4  # Sets of arrays of the new table's size that the bisection holds at once.


@interruptible
def add_parent(
    network: Any,
    child: Hashable,
    parent: Hashable,
    *,
    odds_ratio: float | Mapping[Any, float] = 1.0,
    prevalence: float | Mapping[Any, float] | None = None,
    positive: Any = None,
    sample_size: float | None = None,
) -> DiscreteBayesianNetwork:
    """Add an arc, such as a risk factor with its published odds ratio.

    It keeps P(child | its old parents) exactly, and every other CPD bit for bit. So with a new root, every answer for a
    row without it stays. With an old node as the parent, answers that tell something about that node change. With the
    default ratio of 1 no answer changes, and ``update`` then learns the arc, starting from the old CPD.

    A number keeps its distributions within its bins. The new arc, to it or from it, is about the bins.

    Parameters
    ----------
    network
        A Bayesian network of pgmpy or pyAgrum. It is not changed.
    child
        The node that gets the parent.
    parent
        One of the network's nodes; or with ``prevalence``, the name of a new root.
    odds_ratio
        What the parent multiplies the odds of the child's positive state by, at every state of the old parents. So it
        is a ratio that is adjusted for those. A number is for the parent's positive state, against its other one. Or
        give ``{the parent's state: ratio}``, with 1 for the states left out. The child's other states share the rest
        in their old proportions, and a probability of 0 or 1 stays.
    prevalence
        For a new root: the probability of "yes", against "no"; or ``{state: probability}``.
    positive
        The child's state that the ratio is about, or a list of states that count together. By default the one beside
        "no", "absent" or the like.
    sample_size
        How many cases ``prevalence`` is worth, for ``update``. By default as many as the child's CPD, if it has counts.

    Returns
    -------
    pgmpy.models.DiscreteBayesianNetwork
        A new network, with the old one's labels and drawing. Each of the child's counts is shared among the parent's
        states, by their probabilities.

    Examples
    --------
    >>> asia = pgd.example_network("asia")
    >>> wider = pgd.add_parent(asia, "lung", "asbestos", odds_ratio=5, prevalence=0.04)
    >>> pgd.MarkovClassifier.from_pgmpy(wider, target="lung").predict_proba({"asbestos": ["yes", "no", None]}).round(3)
         yes     no
    0  0.187  0.813
    1  0.050  0.950
    2  0.055  0.945
    """
    edited = network_of(network)
    old_cpd = edited.cpds[require_node(edited, child)]
    if prevalence is None:
        warn_unused("only a new root's prevalence needs one", sample_size=sample_size is not None)
        parent = _require_old_parent(edited, old_cpd, parent)
    else:
        edited = _with_root(edited, parent, prevalence, _root_counts(old_cpd, sample_size))

    family = (*old_cpd.variables, parent)
    scope = edited.space.scope(list(family))
    edited.space.require_table(scope, _WORKING_COPIES, FEWER_PARENTS)
    repeated = np.broadcast_to(old_cpd.values[..., None], edited.space.shape(scope))
    cpd = Cpd(family, repeated, single_precision=old_cpd.single_precision)
    log_ratios = _log_odds_ratios(edited, parent, odds_ratio)
    if not log_ratios.any():
        return pgmpy_network(edited.with_cpds(with_old_counts(edited, [cpd])))

    is_positive = positive_states(edited, old_cpd.child, positive, "the odds ratio is about")
    parent_shares = _given_old_parents(edited, old_cpd, parent)
    values = _with_odds_ratios(old_cpd.values, is_positive, log_ratios, parent_shares)
    cpd = replace(cpd, values=values, counts=shared_counts(old_cpd, cpd, parent_shares))
    return pgmpy_network(edited.with_cpds([cpd]))


def _require_old_parent(network: Network, cpd: Cpd, name: Any) -> Hashable:
    """The node of this name, if an arc from it to the CPD's child is new and closes no cycle."""
    if not network.space.has(name):
        raise InputError(
            f"{name!r} is not a node of the network. To add it as a new root, give its prevalence=. "
            f"{suggestion(name, network.nodes)}"
        )
    parent = require_node(network, name)
    if parent in cpd.parents:
        raise InputError(f"{parent!r} is a parent of {cpd.child!r} already. To change its effect, use update.")
    if nx.has_path(network.dag, cpd.child, parent):
        cycle = " -> ".join(map(str, [*nx.shortest_path(network.dag, cpd.child, parent), cpd.child]))
        raise InputError(f"That arc would close the cycle {cycle}. Choose a parent that does not depend on the child.")
    return parent


def _root_counts(child_cpd: Cpd, sample_size: Any) -> Counts | None:
    if sample_size is not None:
        return Counts(np.array(require_sample_size("sample_size", sample_size)))
    if child_cpd.counts is None:
        return None
    return Counts(np.array(child_cpd.counts.sizes.clip(min=0).sum()))  # A column that never learns may have -1.


def _with_root(network: Network, name: Hashable, prevalence: Any, counts: Counts | None) -> Network:
    require_new_name(network, name, "To use it as the parent, leave out prevalence=")
    if is_mapping(prevalence):
        shares = require_shares("prevalence", prevalence)
    else:
        probability = require_probability("prevalence", prevalence)
        shares = {"yes": probability, "no": 1 - probability}
    root = Cpd((name,), np.array(list(shares.values())), counts)
    return network.with_states({name: list(shares)}).with_cpds([root])


def _log_odds_ratios(network: Network, parent: Hashable, odds_ratio: Any) -> Floats:
    """The logarithm of the ratio at each of the parent's states."""
    states = network.states(parent)
    log_ratios = np.zeros(len(states))
    if is_mapping(odds_ratio):
        for code, ratio in by_state_code(network, parent, odds_ratio).items():
            log_ratios[code] = _log_of_ratio(ratio)
        return log_ratios

    log_ratio = _log_of_ratio(odds_ratio)
    if log_ratio == 0:
        return log_ratios
    exposed = positive_code(network, parent)
    if exposed is None:
        raise InputError(
            f"{parent!r} has the states {listing(states)}. Say which have the ratio, as in "
            f"odds_ratio={{the exposed state: {odds_ratio:g}}}."
        )
    log_ratios[exposed] = log_ratio
    return log_ratios


def _log_of_ratio(ratio: Any) -> float:
    if not isinstance(ratio, Real) or not 0 < float(ratio) < math.inf:
        raise InputError(
            f"An odds ratio must be a finite number above 0; got {ratio!r}. A protective factor has one under 1. For a "
            "logistic regression's coefficient, pass math.exp of it."
        )
    return math.log(ratio)


def _given_old_parents(network: Network, cpd: Cpd, parent: Hashable) -> Floats:
    """p(the new parent | the CPD's old parents), with the new parent's axis last. It may broadcast over the others."""
    if not network.dag.degree[parent]:  # A new root is independent of all other nodes.
        prior = network.cpds[parent].values
        return np.asarray(prior / prior.sum())
    (joint,) = joint_shares(network, [[*cpd.parents, parent]], exact=True)
    return conditional(joint, len(cpd.parents))


def _with_odds_ratios(values: Floats, is_positive: Mask, log_ratios: Floats, parent_shares: Floats) -> Floats:
    """A CPD's values with a last axis for the new parent, whose mean under ``parent_shares`` is the old column."""
    from scipy.special import expit

    positive_mass = values[is_positive].sum(axis=0)[..., None]
    other_mass = values[~is_positive].sum(axis=0)[..., None]
    is_certain = (positive_mass == 0) | (other_mass == 0)
    positive_mass = np.where(is_certain, 1.0, positive_mass)
    other_mass = np.where(is_certain, 1.0, other_mass)

    log_odds = _baseline_log_odds(positive_mass, other_mass, log_ratios, parent_shares) + log_ratios
    total = positive_mass + other_mass  # A file's rounded column does not sum to exactly 1, and keeps its sum.
    new_values = np.empty((*values.shape, len(log_ratios)))
    new_values[is_positive] = values[is_positive][..., None] / positive_mass * (total * expit(log_odds))
    new_values[~is_positive] = values[~is_positive][..., None] / other_mass * (total * expit(-log_odds))
    return np.where(is_certain, values[..., None], new_values)


def _baseline_log_odds(positive_mass: Floats, other_mass: Floats, log_ratios: Floats, parent_shares: Floats) -> Floats:
    """For each old column, the log-odds at a ratio of 1 that leave its odds as they were, averaged over the parent.

    The mean odds rise with that baseline, so bisection finds it, for all columns at once.
    """
    from scipy.special import expit

    old_log_odds = np.log(positive_mass) - np.log(other_mass)
    low = old_log_odds - log_ratios.max()
    high = old_log_odds - log_ratios.min()
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        mean_positive = (parent_shares * expit(middle + log_ratios)).sum(axis=-1, keepdims=True)
        mean_other = (parent_shares * expit(-middle - log_ratios)).sum(axis=-1, keepdims=True)
        is_too_low = mean_positive * other_mass < mean_other * positive_mass
        low = np.where(is_too_low, middle, low)
        high = np.where(is_too_low, high, middle)
    return np.asarray((low + high) / 2)
