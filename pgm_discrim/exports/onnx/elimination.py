"""Variable elimination on whole tables, which serves any model.

A message is in probabilities while its tables' ranges prove that it cannot underflow or overflow, since Exp and Log
take most of the time. Later messages are in logarithms, as are those that a raw number's term has entered.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from pgm_discrim.core.table import arranged
from pgm_discrim.exports.onnx.graph import MAX_SPREAD, Graph, log_sum_exp, logarithms
from pgm_discrim.exports.onnx.slots import indicators
from pgm_discrim.exports.parts import RULED_OUT, Bucket
from pgm_discrim.rows.domain import Domain
from pgm_discrim.support.arrays import Floats, Scope, logsumexp


class _Message(NamedTuple):
    """A tensor's name, and a bound on the size of its positive cells' logarithms.

    Where that ``spread`` passes ``MAX_SPREAD``, the tensor holds logarithms, and otherwise probabilities.
    """

    name: str
    spread: float


def scores_by_elimination(
    graph: Graph,
    domain: Domain,
    buckets: Sequence[Bucket],
    tables: Sequence[tuple[Scope, Floats | str]],
    slots: Mapping[int, str],
) -> str:
    """Add the nodes that give the classes' log-potentials, shaped (classes, rows).

    Each of the ``tables`` is a scope and its logarithms: constants, or the name of a tensor with a table for each row.
    """
    messages: list[_Message] = []
    for bucket in buckets:
        scope = (bucket.variable, *bucket.rest)
        potential = np.zeros(domain.shape(scope))
        incoming = []
        for t in bucket.tables:
            table_scope, logs = tables[t]
            if isinstance(logs, str):
                incoming.append(_Message(_arranged(graph, logs, table_scope, scope), spread=math.inf))
            else:
                potential = potential + arranged(logs, table_scope, scope)
        for step in bucket.steps:
            tensor = _arranged(graph, messages[step].name, buckets[step].rest, scope)
            incoming.append(_Message(tensor, messages[step].spread))
        messages.append(_message(graph, potential, incoming, slots.get(bucket.variable), bucket is buckets[-1]))
    return _in_logs(graph, messages[-1])


def _arranged(graph: Graph, message: str, axes: Scope, scope: Scope) -> str:
    """A message over the variables ``axes``, laid out to broadcast against ``scope``. The rows' axis stays last."""
    order = [axes.index(i) for i in scope if i in axes]
    if order != sorted(order):
        message = graph("Transpose", message, perm=[*order, len(order)])
    absent = [axis for axis, i in enumerate(scope) if i not in axes]
    return graph("Unsqueeze", message, absent) if absent else message


def _in_logs(graph: Graph, message: _Message) -> str:
    """The name of a tensor of the message's logarithms, with ``RULED_OUT`` for a zero."""
    if message.spread > MAX_SPREAD:
        return message.name
    return logarithms(graph, message.name)


def _message(graph: Graph, potential: Floats, incoming: list[_Message], slots: str | None, is_last: bool) -> _Message:
    """Add the nodes of one step of the elimination, and return its result. The last step sums nothing out.

    ``potential`` is the sum of the step's tables, in logarithms, with the variable to sum out on its first axis.
    ``slots`` are that variable's ``evidence_slots``, or None if it is no input.
    """
    potential = potential - potential.max()
    n_states, *rest_shape = potential.shape
    smallest_log = potential[potential > -np.inf].min()
    spread = float(np.log(n_states) - smallest_log) + sum(message.spread for message in incoming)
    in_logs = spread > MAX_SPREAD

    def stored(logs: Floats) -> Floats:
        return np.maximum(logs, RULED_OUT) if in_logs else np.exp(logs)

    if slots is not None and not incoming:  # A leaf's message is looked up.
        if_unknown = np.full((1, *rest_shape), -np.inf)
        if_missing = logsumexp(potential, axis=0)[None]
        by_slot = np.moveaxis(np.concatenate([if_unknown, if_missing, potential]), 0, -1)
        return _Message(graph("Gather", stored(by_slot), slots, axis=len(rest_shape)), spread)

    factors = [_in_logs(graph, message) if in_logs else message.name for message in incoming]
    if slots is not None:
        allowed = indicators(graph, slots, n_states, n_other_axes=len(rest_shape))
        if in_logs:
            allowed = graph("Mul", graph("Sub", 1.0, allowed), RULED_OUT)
        factors.insert(0, allowed)
    product = graph.constant(stored(potential)[..., None])
    for factor in factors:
        product = graph("Add" if in_logs else "Mul", product, factor)

    if is_last:
        return _Message(product, spread)
    if in_logs:
        return _Message(log_sum_exp(graph, product), spread)
    return _Message(graph("ReduceSum", product, [0], keepdims=0), spread)
