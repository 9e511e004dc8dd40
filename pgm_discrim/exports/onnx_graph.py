"""A model as an ONNX graph of standard operators: variable elimination, for a batch of rows.

A message is in probabilities while its tables' ranges prove that it cannot underflow or overflow, since Exp and Log
take most of the time. Later messages are in logarithms, as are those that a raw number's term has entered.

Every tensor has the rows along its last axis, so that each operator's inner loop is long.
"""

from __future__ import annotations

import json
import math
from collections.abc import Collection, Sequence
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from pgm_discrim.core.table import Table, arranged
from pgm_discrim.errors import InputError
from pgm_discrim.exports.onnx_numbers import term_logs
from pgm_discrim.exports.parts import RULED_OUT, as_texts, buckets_of, has_numeric_input, plain_tables, spellings
from pgm_discrim.exports.raw_terms import RawTerm, raw_terms
from pgm_discrim.inference import Distribution, reaching_class
from pgm_discrim.rows.domain import Domain
from pgm_discrim.rows.matching import Matcher
from pgm_discrim.rows.spelling import UNKNOWN
from pgm_discrim.support.arrays import Floats, Scope, logsumexp
from pgm_discrim.support.libraries import import_extra

_OPSET = 19  # ONNX's first set of operators in which Equal takes strings.
_IR_VERSION = 9  # The version of ONNX's file format that goes with that set of operators.
_MAX_CELLS = 2**23  # Each row of a batch takes up to 8 bytes for each cell.
_MAX_SPREAD = 690.0  # The largest spread, in nats, that float64 holds with all its digits.
_OUTPUT = "probabilities"
_FLOAT = 1  # onnx.TensorProto.FLOAT
_INT64 = 7  # onnx.TensorProto.INT64


class _Message(NamedTuple):
    """A tensor's name, and a bound on the size of its positive cells' logarithms.

    Where that ``spread`` passes ``_MAX_SPREAD``, the tensor holds logarithms, and otherwise probabilities.
    """

    name: str
    spread: float


class _Graph:
    """Collects nodes and constants, under names that no input can have."""

    def __init__(self, input_names: Sequence[str]) -> None:
        self.onnx = import_extra("onnx", "onnx")
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        max_leading_underscores = max(len(name) - len(name.lstrip("_")) for name in input_names)
        self._prefix = "_" * (max_leading_underscores + 1)
        self._numbers = count()

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Add a node, and return its result's name. An input is such a name, or values that become a constant."""
        names = [operand if isinstance(operand, str) else self.constant(operand) for operand in inputs]
        output = self._new_name()
        self.nodes.append(self.onnx.helper.make_node(operator, names, [output], **attributes))
        return output

    def constant(self, values: Any) -> str:
        """Add a constant, and return its name."""
        name = self._new_name()
        self.constants.append(self.onnx.numpy_helper.from_array(np.asarray(values), name))
        return name

    def _new_name(self) -> str:
        return f"{self._prefix}{next(self._numbers)}"


def onnx_bytes(model: Distribution) -> bytes:
    """The serialised model. Its inputs are the predictors that can affect the class."""
    domain = model.whole.domain
    terms = raw_terms(model.domain, domain)
    class_tables, variables = _reaching_class(model, terms)
    terms = [term for term in terms if term.variable in variables]
    inputs = sorted(i for i in variables if i < model.domain.n_predictors)
    *names, _ = as_texts([*domain.names(inputs), _OUTPUT], "the predictors' names and the output's")
    if not inputs:
        raise InputError("No predictor can affect the class, so the graph would have no input. Choose another target.")
    input_names = dict(zip(inputs, names, strict=True))
    tables = plain_tables(class_tables, domain)
    scopes = [scope for scope, _ in tables] + [term.scope for term in terms]
    buckets = buckets_of(scopes, domain, variables, _MAX_CELLS, "an ONNX graph")

    graph = _Graph(names)
    slots = {i: _evidence_slots(graph, domain, i, name) for i, name in input_names.items()}
    messages: list[_Message] = []
    for bucket in buckets:
        scope = (bucket.variable, *bucket.rest)
        potential = np.zeros(domain.shape(scope))
        incoming = []
        for t in bucket.tables:
            if t < len(tables):
                table_scope, values = tables[t]
                potential = potential + arranged(values, table_scope, scope)
            else:
                term = terms[t - len(tables)]
                i = term.variable
                logs = term_logs(graph, term, input_names[i], slots[i], domain.sizes[i])
                incoming.append(_Message(_arranged(graph, logs, term.scope, scope), spread=math.inf))
        for step in bucket.steps:
            tensor = _arranged(graph, messages[step].name, buckets[step].rest, scope)
            incoming.append(_Message(tensor, messages[step].spread))
        messages.append(_message(graph, potential, incoming, slots.get(bucket.variable), bucket is buckets[-1]))

    _add_output(graph, _in_logs(graph, messages[-1]))
    return _serialised(graph, domain, input_names)


def _reaching_class(model: Distribution, terms: list[RawTerm]) -> tuple[list[Table], Collection[int]]:
    """The tables and the variables that can affect the class, through other tables or through numbers' terms."""
    domain = model.whole.domain
    if not terms:
        return list(model.class_methods.tables), model.class_methods.variables
    offset_tables = [term.offset_table(domain) for term in terms]
    links = [table.holding(np.zeros_like(table.values)) for table in offset_tables]
    return reaching_class([*model.tables, *links], range(domain.n_predictors))


def _add_output(graph: _Graph, scores: str) -> None:
    """Add the softmax of the classes' log-potentials, shaped (rows, classes). A row that is ruled out gets NaN."""
    peaks = graph("ReduceMax", scores, [0])
    weights = graph("Exp", graph("Sub", scores, peaks))
    probabilities = graph("Div", weights, graph("ReduceSum", weights, [0]))
    is_possible = graph("Greater", peaks, RULED_OUT / 2)
    graph("Transpose", graph("Where", is_possible, probabilities, np.nan))
    graph.nodes[-1].output[0] = _OUTPUT


def _evidence_slots(graph: _Graph, domain: Domain, i: int, name: str) -> str:
    """Each row's *slot* for one predictor: 0 for an unknown value, 1 for a missing one, and its states from 2 on.

    A slot is a code less ``UNKNOWN``, so that it can index a table. ``name`` is that of the predictor's input.
    """
    column = graph("Unsqueeze", name, [0])
    if has_numeric_input(domain, i):
        return _slots_of_numbers(graph, domain.matchers[i], name, column)

    codes = spellings(domain, i)
    texts = np.array(list(codes), dtype=object)
    slot_of_text = np.array(list(codes.values()), np.float32) - UNKNOWN
    # A row matches at most one text, so the product picks that text's slot, or else gives 0.
    matches = graph("Cast", graph("Equal", column, texts[:, None]), to=_FLOAT)
    return graph("Cast", graph("MatMul", slot_of_text, matches), to=_INT64)


def _slots_of_numbers(graph: _Graph, matcher: Matcher, name: str, column: str) -> str:
    """The slots of a binned predictor, whose input is ``name``, shaped (rows,), and ``column``, shaped (1, rows)."""
    edges, codes = matcher.bin_edges()
    edge_column = np.array(edges)[:, None]
    # A number counts 2 for each edge below it and 1 for an edge that it equals, which is how the codes are laid out.
    is_above = graph("Cast", graph("Greater", column, edge_column), to=_INT64)
    is_at_or_above = graph("Cast", graph("GreaterOrEqual", column, edge_column), to=_INT64)
    position = graph("ReduceSum", graph("Add", is_above, is_at_or_above), [0], keepdims=0)
    slots = graph("Gather", np.array(codes) - UNKNOWN, position)

    is_missing = graph("IsNaN", name)
    for number in matcher.missing_numbers:
        is_missing = graph("Or", is_missing, graph("Equal", name, number))
    return graph("Where", is_missing, matcher.missing - UNKNOWN, slots)


def _arranged(graph: _Graph, message: str, axes: Scope, scope: Scope) -> str:
    """A message over the variables ``axes``, laid out to broadcast against ``scope``. The rows' axis stays last."""
    order = [axes.index(i) for i in scope if i in axes]
    if order != sorted(order):
        message = graph("Transpose", message, perm=[*order, len(order)])
    absent = [axis for axis, i in enumerate(scope) if i not in axes]
    return graph("Unsqueeze", message, absent) if absent else message


def _in_logs(graph: _Graph, message: _Message) -> str:
    """The name of a tensor of the message's logarithms, with ``RULED_OUT`` for a zero."""
    if message.spread > _MAX_SPREAD:
        return message.name
    return graph("Max", graph("Log", message.name), RULED_OUT)


def _message(graph: _Graph, potential: Floats, incoming: list[_Message], slots: str | None, is_last: bool) -> _Message:
    """Add the nodes of one step of the elimination, and return its result. The last step sums nothing out.

    ``potential`` is the sum of the step's tables, in logarithms, with the variable to sum out on its first axis.
    ``slots`` are that variable's ``_evidence_slots``, or None if it is no input.
    """
    potential = potential - potential.max()
    n_states, *rest_shape = potential.shape
    smallest_log = potential[potential > -np.inf].min()
    spread = float(np.log(n_states) - smallest_log) + sum(message.spread for message in incoming)
    in_logs = spread > _MAX_SPREAD

    def stored(logs: Floats) -> Floats:
        return np.maximum(logs, RULED_OUT) if in_logs else np.exp(logs)

    if slots is not None and not incoming:  # A leaf's message is looked up.
        if_unknown = np.full((1, *rest_shape), -np.inf)
        if_missing = logsumexp(potential, axis=0)[None]
        by_slot = np.moveaxis(np.concatenate([if_unknown, if_missing, potential]), 0, -1)
        return _Message(graph("Gather", stored(by_slot), slots, axis=len(rest_shape)), spread)

    factors = [_in_logs(graph, message) if in_logs else message.name for message in incoming]
    if slots is not None:
        # Shaped (states, slots): an unknown value allows no state, a missing one allows all, and a state itself.
        is_allowed = np.column_stack([np.zeros(n_states), np.ones(n_states), np.eye(n_states)])
        unit_axes = [1] * len(rest_shape)
        evidence = np.where(is_allowed, 0.0, -np.inf).reshape(n_states, *unit_axes, -1)
        factors.insert(0, graph("Gather", stored(evidence), slots, axis=potential.ndim))
    product = graph.constant(stored(potential)[..., None])
    for factor in factors:
        product = graph("Add" if in_logs else "Mul", product, factor)

    if is_last:
        return _Message(product, spread)
    if in_logs:
        return _Message(_log_sum_exp(graph, product), spread)
    return _Message(graph("ReduceSum", product, [0], keepdims=0), spread)


def _log_sum_exp(graph: _Graph, logs: str) -> str:
    """Sum a tensor of logarithms over its first axis."""
    peaks = graph("ReduceMax", logs, [0], keepdims=0)
    weights = graph("Exp", graph("Sub", logs, peaks))
    sums = graph("ReduceSum", weights, [0], keepdims=0)
    return graph("Add", graph("Log", sums), peaks)


def _serialised(graph: _Graph, domain: Domain, input_names: dict[int, str]) -> bytes:
    """The checked ONNX model's bytes, with the target, the classes and the inputs' states as its metadata."""
    helper = graph.onnx.helper
    types = graph.onnx.TensorProto
    inputs = [
        helper.make_tensor_value_info(name, types.DOUBLE if has_numeric_input(domain, i) else types.STRING, ["N"])
        for i, name in input_names.items()
    ]
    output = helper.make_tensor_value_info(_OUTPUT, types.DOUBLE, ["N", domain.n_classes])
    model = helper.make_model(
        helper.make_graph(graph.nodes, "pgm_discrim", inputs, [output], graph.constants),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="pgm_discrim",
    )

    states = {name: list(map(str, domain.states[i])) for i, name in input_names.items()}
    metadata = {
        "target": as_texts([domain.target_name], "the target")[0],
        "classes": json.dumps(as_texts(domain.classes, "the classes")),
        "states": json.dumps(states),
    }
    helper.set_model_props(model, metadata)
    graph.onnx.checker.check_model(model)
    return bytes(model.SerializeToString())
