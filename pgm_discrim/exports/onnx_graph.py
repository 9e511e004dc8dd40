"""A model as an ONNX graph of standard operators: variable elimination, for a batch of rows.

A message is in probabilities while its tables' ranges prove that it cannot underflow or overflow, since Exp and Log
take most of the time. Later messages are in logarithms.

Every tensor has the rows along its last axis, so that each operator's inner loop is long.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from pgm_discrim.core.table import arranged
from pgm_discrim.errors import InputError
from pgm_discrim.exports.parts import RULED_OUT, as_texts, buckets_of, plain_tables, spellings, takes_numbers
from pgm_discrim.inference import Distribution
from pgm_discrim.rows.domain import Domain
from pgm_discrim.rows.spelling import UNKNOWN
from pgm_discrim.support.arrays import Floats, Scope, logsumexp
from pgm_discrim.support.libraries import import_extra

_OPSET, _IR_VERSION = 19, 9  # The first in which Equal takes strings.
_MOST_CELLS = 2**23  # Each row of a batch takes up to 8 bytes for each.
_WIDEST = 690.0  # The largest spread, in nats, that float64 holds with all its digits.
_OUTPUT = "probabilities"
_FLOAT, _INT64 = 1, 7  # As in onnx.TensorProto.


class _Message(NamedTuple):
    """A tensor's name, and a bound on the size of its positive cells' logarithms. Past ``_WIDEST`` it holds those."""

    name: str
    spread: float


class _Graph:
    """Collects nodes and constants, under names that no input can have."""

    def __init__(self, taken: Sequence[str]) -> None:
        self.onnx, self._numbers = import_extra("onnx", "onnx"), count()
        self._prefix = "_" * (1 + max(len(name) - len(name.lstrip("_")) for name in taken))
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """The name of an operator's result. An input is such a name, or an array or a list that becomes a constant."""
        names = [own if isinstance(own, str) else self.constant(own) for own in inputs]
        self.nodes.append(self.onnx.helper.make_node(operator, names, [self._new_name()], **attributes))
        return str(self.nodes[-1].output[0])

    def constant(self, values: Any) -> str:
        self.constants.append(self.onnx.numpy_helper.from_array(np.asarray(values), self._new_name()))
        return str(self.constants[-1].name)

    def _new_name(self) -> str:
        return f"{self._prefix}{next(self._numbers)}"


def onnx_bytes(model: Distribution) -> bytes:
    """The serialised model. Its inputs are the predictors that can affect the class."""
    domain, methods = model.whole.domain, model.class_methods
    inputs = sorted(i for i in methods.variables if i < model.domain.n_predictors)
    names = as_texts([*domain.names(inputs), _OUTPUT], "the predictors' names and the output's")[:-1]
    if not inputs:
        raise InputError("No predictor can affect the class, so the graph would have no input. Choose another target.")
    tables = plain_tables(methods.tables, domain)
    buckets = buckets_of([scope for scope, _ in tables], domain, methods.variables, _MOST_CELLS, "an ONNX graph")
    graph = _Graph(names)
    places = {i: _places(graph, domain, i, name) for i, name in zip(inputs, names, strict=True)}
    messages: list[_Message] = []
    for bucket in buckets:
        scope = (bucket.variable, *bucket.rest)
        own = sum((arranged(tables[t][1], tables[t][0], scope) for t in bucket.tables), np.zeros(domain.shape(scope)))
        incoming = [
            messages[t]._replace(name=_arranged(graph, messages[t].name, buckets[t].rest, scope)) for t in bucket.steps
        ]
        messages.append(_message(graph, own, incoming, places.get(bucket.variable), bucket is buckets[-1]))
    peaks = graph("ReduceMax", scores := _in_logs(graph, messages[-1]), [0])
    weights = graph("Exp", graph("Sub", scores, peaks))
    shares = graph("Div", weights, graph("ReduceSum", weights, [0]))
    graph("Transpose", graph("Where", graph("Greater", peaks, RULED_OUT / 2), shares, np.nan))
    graph.nodes[-1].output[0] = _OUTPUT
    return _serialised(graph, domain, dict(zip(inputs, names, strict=True)))


def _places(graph: _Graph, domain: Domain, i: int, name: str) -> str:
    """Each row's state of one predictor, counted from 2, with 1 for a missing value and 0 for an unknown one."""
    matcher, column = domain.matchers[i], graph("Unsqueeze", name, [0])
    if not takes_numbers(domain, i):
        known = spellings(domain, i)
        equal = graph("Equal", column, np.array(list(known), dtype=object)[:, None])
        places = graph("MatMul", np.array(list(known.values()), np.float32) - UNKNOWN, graph("Cast", equal, to=_FLOAT))
        return graph("Cast", places, to=_INT64)
    ends, codes = matcher.bin_edges()
    passed = (
        graph("Cast", graph(test, column, np.array(ends)[:, None]), to=_INT64) for test in ("Greater", "GreaterOrEqual")
    )
    places = graph("Gather", np.array(codes) - UNKNOWN, graph("ReduceSum", graph("Add", *passed), [0], keepdims=0))
    missing = graph("IsNaN", name)
    for number in matcher.missing_numbers:
        missing = graph("Or", missing, graph("Equal", name, number))
    return graph("Where", missing, matcher.missing - UNKNOWN, places)


def _arranged(graph: _Graph, message: str, axes: Scope, scope: Scope) -> str:
    """``arranged`` for a message, whose last axis is the rows'."""
    order = [axes.index(i) for i in scope if i in axes]
    if order != sorted(order):
        message = graph("Transpose", message, perm=[*order, len(order)])
    absent = [axis for axis, i in enumerate(scope) if i not in axes]
    return graph("Unsqueeze", message, absent) if absent else message


def _in_logs(graph: _Graph, message: _Message) -> str:
    return message.name if message.spread > _WIDEST else graph("Max", graph("Log", message.name), RULED_OUT)


def _message(graph: _Graph, own: Floats, incoming: list[_Message], places: str | None, is_last: bool) -> _Message:
    """One step's result, from its ``own`` tables and its ``incoming`` messages. The last sums nothing out."""
    own, axis = own - own.max(), own.ndim - 1
    spread = float(np.log(len(own)) - own[own > -np.inf].min()) + sum(part.spread for part in incoming)
    in_logs = spread > _WIDEST

    def stored(logs: Floats) -> Floats:
        return np.maximum(logs, RULED_OUT) if in_logs else np.exp(logs)

    if places is not None and not incoming:  # A leaf's message is looked up.
        options = np.concatenate([np.full((1, *own.shape[1:]), -np.inf), logsumexp(own, axis=0)[None], own])
        return _Message(graph("Gather", stored(np.moveaxis(options, 0, -1)), places, axis=axis), spread)
    parts = [_in_logs(graph, part) if in_logs else part.name for part in incoming]
    if places is not None:
        allowed = np.column_stack([np.zeros(len(own)), np.ones(len(own)), np.eye(len(own))])
        evidence = np.where(allowed, 0.0, -np.inf).reshape(len(own), *[1] * axis, -1)
        parts.insert(0, graph("Gather", stored(evidence), places, axis=own.ndim))
    total = graph.constant(stored(own)[..., None])
    for part in parts:
        total = graph("Add" if in_logs else "Mul", total, part)
    if is_last or not in_logs:
        return _Message(total if is_last else graph("ReduceSum", total, [0], keepdims=0), spread)
    peaks = graph("ReduceMax", total, [0], keepdims=0)
    sums = graph("ReduceSum", graph("Exp", graph("Sub", total, peaks)), [0], keepdims=0)
    return _Message(graph("Add", graph("Log", sums), peaks), spread)


def _serialised(graph: _Graph, domain: Domain, inputs: dict[int, str]) -> bytes:
    helper, kinds = graph.onnx.helper, graph.onnx.TensorProto
    declared = [
        helper.make_tensor_value_info(name, kinds.DOUBLE if takes_numbers(domain, i) else kinds.STRING, ["N"])
        for i, name in inputs.items()
    ]
    output = helper.make_tensor_value_info(_OUTPUT, kinds.DOUBLE, ["N", domain.n_classes])
    model = helper.make_model(
        helper.make_graph(graph.nodes, "pgm_discrim", declared, [output], graph.constants),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="pgm_discrim",
    )
    states = {name: list(map(str, domain.states[i])) for i, name in inputs.items()}
    described = {
        "target": as_texts([domain.target_name], "the target")[0],
        "classes": as_texts(domain.classes, "the classes"),
        "states": states,
    }
    helper.set_model_props(
        model, {key: own if isinstance(own, str) else json.dumps(own) for key, own in described.items()}
    )
    graph.onnx.checker.check_model(model)
    return bytes(model.SerializeToString())
