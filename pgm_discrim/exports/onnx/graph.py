"""Building a graph node by node, and the arithmetic in logarithms that its parts share.

Every tensor has the rows along its last axis, so that each operator's inner loop is long.
"""

from __future__ import annotations

import copy
from collections.abc import Sequence
from itertools import count
from typing import Any

import numpy as np

from pgm_discrim.exports.parts import RULED_OUT
from pgm_discrim.support.libraries import import_extra

MAX_SPREAD = 690.0
"""The largest spread, in nats, that float64 holds with all its digits. A tensor with more holds logarithms."""

FLOAT = 1  # onnx.TensorProto.FLOAT
INT64 = 7  # onnx.TensorProto.INT64
DOUBLE = 11  # onnx.TensorProto.DOUBLE


class Graph:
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
        output = self.new_name()
        self.nodes.append(self.onnx.helper.make_node(operator, names, [output], **attributes))
        return output

    def constant(self, values: Any) -> str:
        """Add a constant, and return its name."""
        name = self.new_name()
        self.constants.append(self.onnx.numpy_helper.from_array(np.asarray(values), name))
        return name

    def nested(self) -> Graph:
        """An empty graph, for the body of a loop. It can read this one's tensors, and shares no name with them."""
        body = copy.copy(self)
        body.nodes = []
        body.constants = []
        return body

    def new_name(self) -> str:
        return f"{self._prefix}{next(self._numbers)}"


def logarithms(graph: Graph, probabilities: str) -> str:
    """The logarithms of a tensor, with ``RULED_OUT`` for a zero."""
    return graph("Max", graph("Log", probabilities), RULED_OUT)


def log_sum_exp(graph: Graph, logs: str) -> str:
    """Sum a tensor of logarithms over its first axis."""
    peaks = graph("ReduceMax", logs, [0], keepdims=0)
    weights = graph("Exp", graph("Sub", logs, peaks))
    sums = graph("ReduceSum", weights, [0], keepdims=0)
    return graph("Add", graph("Log", sums), peaks)
