"""An arithmetic circuit in levels, each of which is a few operations on whole arrays. That suits an exported graph."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from pgm_discrim.core.table import Table, joint_scope
from pgm_discrim.errors import TooLargeError
from pgm_discrim.inference.circuit.arrays import ONE, Circuit
from pgm_discrim.inference.circuit.building import build_circuit
from pgm_discrim.inference.ordering import eliminate
from pgm_discrim.rows.domain import Domain
from pgm_discrim.support.arrays import Floats, Ints


class SumGroup(NamedTuple):
    """Some sums of ``weights`` · ``left`` · ``right``. The last two are nodes, and all are shaped (terms, sums).

    A shorter sum is padded with terms of no weight.
    """

    left: Ints
    right: Ints
    weights: Floats


class Level(NamedTuple):
    """The sums whose factors all lie in earlier levels. None has a positive value under exp(``least_log``)."""

    groups: list[SumGroup]
    least_log: float


class LevelledCircuit(NamedTuple):
    """A circuit whose nodes are numbered in order: ``ONE``, an indicator for each input's states, and the sums.

    The classes' weights are exp(``log_scales``) times the nodes ``roots``.
    """

    levels: list[Level]
    roots: Ints
    log_scales: Floats


class _Sum(NamedTuple):
    """One sum's terms, with nodes for factors. Its ``depth`` is 1 more than that of its deepest factor."""

    left: list[int]
    right: list[int]
    weights: list[float]
    depth: int
    least_log: float


def levelled_circuit(
    tables: Sequence[Table], domain: Domain, variables: Collection[int], inputs: Sequence[int], max_terms: int
) -> LevelledCircuit:
    """The circuit that sums ``variables`` out of the tables. Raises ``TooLargeError`` past ``max_terms``."""
    steps = eliminate([joint_scope(table, domain) for table in tables], domain.sizes, variables)
    circuit = build_circuit(tables, domain, steps, inputs)
    if len(circuit.sums.left) > max_terms:
        raise TooLargeError("The circuit has too many terms.")
    sums, roots = _without_slots(circuit)

    # Sums of like lengths share a group, so that padding at most doubles the terms.
    first_sum = 1 + len(circuit.inputs)
    members: dict[int, dict[int, list[int]]] = {}
    for s, one_sum in enumerate(sums):
        length_class = (len(one_sum.left) - 1).bit_length()
        members.setdefault(one_sum.depth, {}).setdefault(length_class, []).append(s)
    members_by_level = [list(members[depth].values()) for depth in sorted(members)]

    new_order = np.array([s for groups in members_by_level for group in groups for s in group], dtype=np.intp)
    new_numbers = np.arange(first_sum + len(sums))
    new_numbers[first_sum + new_order] = first_sum + np.arange(len(sums))

    levels = []
    for groups in members_by_level:
        least_log = min(sums[s].least_log for group in groups for s in group)
        levels.append(Level([_padded([sums[s] for s in group], new_numbers) for group in groups], least_log))
    return LevelledCircuit(levels, new_numbers[roots], circuit.log_scales)


def _without_slots(circuit: Circuit) -> tuple[list[_Sum], list[int]]:
    """The circuit's sums and its roots, in terms of nodes. The kernel's slots each hold one node after another."""
    first_sum = 1 + len(circuit.inputs)
    node_in_slot = list(range(circuit.n_slots))
    depths = [0] * first_sum
    least_logs = [0.0] * first_sum
    starts = circuit.sums.starts.tolist()
    sums = []
    for s, slot in enumerate(circuit.sums.slots.tolist()):
        terms = slice(starts[s], starts[s + 1])
        left = [node_in_slot[held] for held in circuit.sums.left[terms].tolist()]
        right = [node_in_slot[held] for held in circuit.sums.right[terms].tolist()]
        weights = circuit.sums.weights[terms].tolist()
        depths.append(1 + max(depths[node] for node in left + right))
        least_terms = (
            math.log(w) + least_logs[a] + least_logs[b] for w, a, b in zip(weights, left, right, strict=True)
        )
        least_logs.append(min(least_terms))
        sums.append(_Sum(left, right, weights, depths[-1], least_logs[-1]))
        node_in_slot[slot] = first_sum + s
    return sums, [node_in_slot[slot] for slot in circuit.roots]


def _padded(sums: Sequence[_Sum], new_numbers: Ints) -> SumGroup:
    """Some sums as one group, with their factors renumbered."""
    shape = (max(len(one_sum.left) for one_sum in sums), len(sums))
    left = np.full(shape, ONE)
    right = np.full(shape, ONE)
    weights = np.zeros(shape)
    for s, one_sum in enumerate(sums):
        n_terms = len(one_sum.left)
        left[:n_terms, s] = one_sum.left
        right[:n_terms, s] = one_sum.right
        weights[:n_terms, s] = one_sum.weights
    return SumGroup(new_numbers[left], new_numbers[right], weights)
