"""An arithmetic circuit, which is far smaller than the tables where they have many zeros or equal cells.

Each level is one tensor, shaped (nodes, rows). Levels are in probabilities until one might underflow, and in logarithms
from there on.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from pgm_discrim.exports.onnx.graph import MAX_SPREAD, Graph, log_sum_exp, logarithms
from pgm_discrim.exports.onnx.slots import indicators
from pgm_discrim.exports.parts import RULED_OUT
from pgm_discrim.inference import Level, LevelledCircuit, SumGroup
from pgm_discrim.rows.domain import Domain
from pgm_discrim.support.arrays import Floats, Ints, log

_ONE = 0  # The node whose value is always 1.


class _Nodes:
    """The tensors of the levels so far. The first has the indicators."""

    def __init__(self, graph: Graph, inputs: str, n_inputs: int) -> None:
        self._graph = graph
        self._tensors = [inputs]
        self._are_in_logs = [False]
        self._first_nodes = [0, n_inputs]

    def add(self, level: Level) -> None:
        """Work out the next level."""
        in_logs = self._are_in_logs[-1] or level.least_log < -MAX_SPREAD
        factors = np.unique(
            np.concatenate([nodes for group in level.groups for nodes in (group.left, group.right)], axis=None)
        )
        values = self.gathered(factors, in_logs)
        sums = [self._sums(group, factors, values, in_logs) for group in level.groups]

        self._tensors.append(self._joined(sums))
        self._are_in_logs.append(in_logs)
        self._first_nodes.append(self._first_nodes[-1] + sum(group.left.shape[1] for group in level.groups))

    def gathered(self, nodes: Ints, in_logs: bool) -> str:
        """One tensor with the values of some nodes, which must be in ascending order."""
        parts = []
        levels = np.searchsorted(self._first_nodes, nodes, side="right") - 1
        for level in np.unique(levels).tolist():
            part = self._graph("Gather", self._tensors[level], nodes[levels == level] - self._first_nodes[level])
            parts.append(logarithms(self._graph, part) if in_logs and not self._are_in_logs[level] else part)
        return self._joined(parts)

    def _sums(self, group: SumGroup, factors: Ints, values: str, in_logs: bool) -> str:
        """The sums of a group. ``values`` has those of the nodes ``factors``."""
        graph = self._graph
        multiply = "Add" if in_logs else "Mul"
        has_one_term = len(group.left) == 1
        left = group.left[0] if has_one_term else group.left
        right = group.right[0] if has_one_term else group.right

        terms = graph("Gather", values, np.searchsorted(factors, left))
        if (right != _ONE).any():
            terms = graph(multiply, terms, graph("Gather", values, np.searchsorted(factors, right)))
        if has_one_term:  # A sum's weights add up to 1.
            return terms
        weights = _finite(log(group.weights)) if in_logs else group.weights
        terms = graph(multiply, terms, weights[..., None])
        return log_sum_exp(graph, terms) if in_logs else graph("ReduceSum", terms, [0], keepdims=0)

    def _joined(self, tensors: list[str]) -> str:
        return self._graph("Concat", *tensors, axis=0) if len(tensors) > 1 else tensors[0]


def scores_by_circuit(graph: Graph, domain: Domain, circuit: LevelledCircuit, slots: Mapping[int, str]) -> str:
    """Add the nodes that give the classes' log-potentials, shaped (classes, rows).

    ``slots`` must be in the order of the circuit's inputs.
    """
    by_input = [indicators(graph, input_slots, domain.sizes[i]) for i, input_slots in slots.items()]
    ones = graph("Max", graph("Gather", by_input[0], [0]), 1.0)
    nodes = _Nodes(graph, graph("Concat", ones, *by_input, axis=0), 1 + sum(domain.shape(tuple(slots))))
    for level in circuit.levels:
        nodes.add(level)

    different_roots, places = np.unique(circuit.roots, return_inverse=True)
    root_logs = graph("Gather", nodes.gathered(different_roots, in_logs=True), places)
    return graph("Add", root_logs, _finite(circuit.log_scales)[:, None])


def _finite(logs: Floats) -> Floats:
    return np.maximum(logs, RULED_OUT)
