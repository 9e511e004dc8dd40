"""How probable some nodes' states are under a network, and how counts are shared out by that."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pgm_discrim.core.pruning import barren_tables
from pgm_discrim.core.table import arranged
from pgm_discrim.errors import TooLargeError
from pgm_discrim.fitting.cpd_counts import cell_probabilities
from pgm_discrim.fitting.cpd_layout import CpdLayout
from pgm_discrim.inference import TableCounter
from pgm_discrim.model.network import Counts, Cpd, Network, UnknownCpd, by_child
from pgm_discrim.rows.domain import StateSpace
from pgm_discrim.rows.evidence import Evidence
from pgm_discrim.support.arrays import Floats, log
from pgm_discrim.support.wording import listing


class _GaugeNode:
    """A node that is added to a network only to read its parents' joint distribution off its CPD's cells."""


def joint_shares(network: Network, groups: Sequence[Sequence[Hashable]], *, exact: bool) -> list[Floats]:
    """The joint distribution of each group of nodes, with an axis for each node.

    Only the groups' ancestors take part. Unless ``exact``, a network in which that is slow is sampled instead.
    """
    if not groups:
        return []
    probes = [_GaugeNode() for _ in groups]
    probed = network.with_states(dict.fromkeys(probes, (0, 1)))
    families = [(probe, *group) for probe, group in zip(probes, groups, strict=True)]
    probed = probed.with_cpds(UnknownCpd.on(probed.space, family) for family in families)
    cpds = CpdLayout(_ancestral(probed), probes[0])
    logs = log(cpds.probabilities())
    if exact:
        try:
            nothing = Evidence.blank(len(cpds.domain)).codes
            _, cells = TableCounter(cpds.domain, cpds.scopes).count(logs, nothing, np.ones(1))
        except TooLargeError as error:
            raise TooLargeError(
                f"The edit needs the joint distribution of {listing(groups[0])}, whose ancestors are too closely "
                "joined to sum out within the memory limit. Raise it with set_limits(memory=)."
            ) from error
    else:
        cells = cell_probabilities(cpds, logs)
    by_node = {cpd.child: view for cpd, view in zip(cpds.in_order, cpds.views(cells), strict=True)}
    return [by_node[probe].sum(axis=-1) / by_node[probe].sum() for probe in probes]


def _ancestral(network: Network) -> Network:
    """The probes with their ancestors. The other nodes sum to 1, whatever those are."""
    cpds = list(network.cpds.values())

    def sums_out(t: int, node: Hashable) -> bool:
        return node == cpds[t].child and not isinstance(node, _GaugeNode)

    barren = barren_tables([cpd.variables for cpd in cpds], sums_out)
    kept = by_child(cpd for t, cpd in enumerate(cpds) if t not in barren)
    return Network(StateSpace(tuple(kept), tuple(map(network.states, kept))), kept)


def conditional(joint: Floats, n_given: int) -> Floats:
    """p(the later axes | the first ``n_given``), from their joint distribution.

    Where the given states cannot occur, any answer would serve, and it is the later axes' own distribution.
    """
    given_axes = tuple(range(n_given))
    later_axes = tuple(range(n_given, joint.ndim))
    totals = joint.sum(axis=later_axes, keepdims=True)
    overall = joint.sum(axis=given_axes, keepdims=True)
    return np.where(totals > 0, joint / np.where(totals > 0, totals, 1.0), overall)


def with_old_counts(network: Network, new_cpds: Sequence[Cpd]) -> list[Cpd]:
    """CPDs that have other parents than in ``network``, each with as many cases as its node had there.

    The cases are added up over the parents that a node lost. They are shared among the states of the parents that it
    gained, by those states' probabilities given the parents that it kept.
    """
    counted = [cpd for cpd in new_cpds if network.cpds[cpd.child].counts is not None]
    groups = [_kept_then_gained(network.cpds[cpd.child], cpd) for cpd in counted]
    joints = joint_shares(network, [kept + gained for kept, gained in groups if gained], exact=False)
    recounted = by_child(new_cpds)
    for cpd, (kept, gained) in zip(counted, groups, strict=True):
        shares = np.ones(())
        if gained:
            shares = arranged(conditional(joints.pop(0), len(kept)), kept + gained, cpd.parents)
        recounted[cpd.child] = replace(cpd, counts=shared_counts(network.cpds[cpd.child], cpd, shares))
    return list(recounted.values())


def _kept_then_gained(old: Cpd, new: Cpd) -> tuple[list[Hashable], list[Hashable]]:
    kept = [parent for parent in new.parents if parent in old.parents]
    gained = [parent for parent in new.parents if parent not in old.parents]
    return kept, gained


def shared_counts(old: Cpd, new: Cpd, shares: Floats) -> Counts | None:
    """The counts of a node's ``old`` CPD, on the columns of its ``new`` one.

    ``shares`` is p(gained parents | kept parents), and broadcasts over the new columns. A new column never learns if
    none of its old ones did, and it fades by their mean.
    """
    if old.counts is None:
        return None
    lost_axes = tuple(axis for axis, parent in enumerate(old.parents) if parent not in new.parents)
    kept = [parent for parent in old.parents if parent in new.parents]

    def on_new_columns(by_kept_parents: Any) -> Any:
        aligned = arranged(np.asarray(by_kept_parents), kept, new.parents)
        return np.broadcast_to(aligned, new.values.shape[1:]).copy()

    counts = old.counts
    sizes = np.asarray(on_new_columns(counts.sizes.sum(axis=lost_axes)) * shares)
    fading = None if counts.fading is None else on_new_columns(counts.fading.mean(axis=lost_axes))
    fixed = None if counts.fixed is None else on_new_columns(counts.fixed.all(axis=lost_axes))
    return Counts(sizes, fading, fixed)
