"""``remove_nodes``: summing nodes out by arc reversal (Shachter, *Evaluating Influence Diagrams*, 1986)."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from pgm_discrim.core.table import arranged
from pgm_discrim.editing.edits.reversal_order import Removal, plan_removals
from pgm_discrim.editing.edits.shares import with_old_counts
from pgm_discrim.errors import InputError
from pgm_discrim.model.adapters.pgmpy.export import pgmpy_network
from pgm_discrim.model.adapters.pgmpy.network_tables import network_of
from pgm_discrim.model.network import Cpd, Network
from pgm_discrim.support.arrays import Floats
from pgm_discrim.support.signals import interruptible
from pgm_discrim.support.wording import listing

if TYPE_CHECKING:
    from pgmpy.models import DiscreteBayesianNetwork

_ROUNDING = 1e-13  # Columns that differ by less than this share are the same but for the rounding of a few sums.
_PGMPY_SLACK = 0.01  # How far from 1 pgmpy lets a column sum.
_WORKING_COPIES = 2  # Sets of arrays of a new table's size that a reversal holds at once.
_WAY_OUT = (
    "Summing a node out joins all its children and their parents. To hide it and keep its arcs, mark it as "
    "latent: network.latents |= {node}"
)


@interruptible
def remove_nodes(network: Any, nodes: Any) -> DiscreteBayesianNetwork:
    """Take nodes out of a network by summing them out.

    It keeps the joint distribution of the other nodes exactly, and so every answer that does not name a removed node.
    That needs new arcs: each child gains the node's parents, and the children are joined. It adds as few as it can
    find. The CPDs of all other nodes stay bit for bit. A node on which a remaining number's distributions depend
    is refused: mark it as latent instead.

    Parameters
    ----------
    network
        A Bayesian network of pgmpy or pyAgrum. It is not changed.
    nodes
        A node, or a list of nodes.

    Returns
    -------
    pgmpy.models.DiscreteBayesianNetwork
        A new network, with the old one's labels and drawing. Each child keeps its number of cases.

    Raises
    ------
    TooLargeError
        If the new tables would pass the memory limit, as for a node with dozens of children.

    Examples
    --------
    >>> smaller = pgd.remove_nodes(pgd.example_network("asia"), "either")
    >>> smaller.get_parents("xray"), smaller.get_parents("dysp")
    (['tub', 'lung'], ['bronc', 'tub', 'lung'])
    """
    old = network_of(network)
    removed = old.space.names(old.space.scope(nodes))
    if len(removed) == len(old.nodes):
        raise InputError("That would remove every node. Leave at least one.")
    _require_parents_of_numbers(old, removed)
    removals = plan_removals(old, removed)
    _require_room(old, removals)

    cpds = dict(old.cpds)
    for removal in removals:
        _sum_out(cpds, removal, old)
    changed = [cpd for node, cpd in cpds.items() if cpd is not old.cpds[node]]
    return pgmpy_network(old.with_cpds(with_old_counts(old, changed)).without(removed))


def _require_parents_of_numbers(network: Network, removed: Collection[Hashable]) -> None:
    """Refuse to sum out a parent of a number's term. The number would be a mixture, which no term can hold."""
    for name, term in network.numbers.items():
        lost_parents = [parent for parent in term.parents if parent in removed]
        if lost_parents and name not in removed:
            raise InputError(
                f"The distributions of {name!r} depend on {listing(lost_parents)}, and would be lost. Remove {name!r} "
                f"too, or hide the node and keep every answer: network.latents |= {{{lost_parents[0]!r}}}."
            )


def _require_room(network: Network, removals: list[Removal]) -> None:
    """Refuse the removals if their tables would not fit. A reversal holds a child's new table for each state."""
    space = network.space
    for node, families, _ in removals:
        scopes = [space.scope({node, child, *parents}) for child, parents in families.items()]
        space.require_tables(scopes, _WORKING_COPIES, _WAY_OUT)


def _sum_out(cpds: dict[Hashable, Cpd], removal: Removal, original: Network) -> None:
    """Take a node out of ``cpds``, and give its children their new CPDs.

    Each reversal is Bayes' rule. The node's CPD becomes its posterior given the child, which is NaN in the columns
    that cannot occur. Any numbers would serve there, which may let an arc be spared.
    """
    node = removal.node
    posterior = cpds.pop(node)
    for child in removal.families:
        cpd = cpds[child]
        if node not in cpd.parents:  # An earlier removal found that it needed no such arc.
            continue
        gained = sorted(set(posterior.parents).difference(cpd.parents), key=original.space.position)
        parents = [*(parent for parent in cpd.parents if parent != node), *gained]
        axes = (node, child, *parents)
        joint = _along(posterior, axes) * _along(cpd, axes)
        marginal = joint.sum(axis=0)

        is_single = cpd.single_precision or posterior.single_precision
        new_cpd = Cpd((child, *parents), marginal, single_precision=is_single)
        cpds[child] = _completed(_without_idle_parents(new_cpd, original.cpds[child].parents))
        if not removal.is_determined:
            with np.errstate(invalid="ignore"):
                posterior = Cpd(axes, joint / marginal, single_precision=is_single)


def _along(cpd: Cpd, axes: Iterable[Hashable]) -> Floats:
    """A CPD's values, arranged to broadcast over an axis for each of these variables."""
    return np.asarray(arranged(cpd.values, cpd.variables, tuple(axes)))


def _without_idle_parents(cpd: Cpd, old_parents: Collection[Hashable]) -> Cpd:
    """The CPD without the new parents that make no difference in any column that can occur."""
    variables = list(cpd.variables)
    values = cpd.values
    for parent in reversed(cpd.parents):
        if parent in old_parents:
            continue
        axis = variables.index(parent)
        highest = np.fmax.reduce(values, axis=axis)
        lowest = np.fmin.reduce(values, axis=axis)
        if not (highest - lowest > _ROUNDING * highest).any():
            values = highest
            del variables[axis]
    return Cpd(tuple(variables), values, single_precision=cpd.single_precision)


def _completed(cpd: Cpd) -> Cpd:
    """The CPD with the mean of its other columns in those that cannot occur.

    A file's rounding is kept, as part of its joint distribution, unless it has added up to more than pgmpy accepts.
    """
    columns = cpd.values.reshape(len(cpd.values), -1).copy()
    is_impossible = np.isnan(columns[0])
    columns[:, is_impossible] = columns[:, ~is_impossible].mean(axis=1, keepdims=True)
    totals = columns.sum(axis=0)
    if np.abs(totals - 1).max() > _PGMPY_SLACK:
        columns /= totals
    return cpd.with_values(columns.reshape(cpd.values.shape))
