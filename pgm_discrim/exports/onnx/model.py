"""The whole graph: its inputs, a loop over blocks of rows, and its metadata."""

from __future__ import annotations

import json
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from pgm_discrim.core.table import Table
from pgm_discrim.errors import InputError, TooLargeError
from pgm_discrim.exports.onnx.circuit import scores_by_circuit
from pgm_discrim.exports.onnx.elimination import scores_by_elimination
from pgm_discrim.exports.onnx.graph import DOUBLE, INT64, Graph
from pgm_discrim.exports.onnx.numbers import term_logs
from pgm_discrim.exports.onnx.slots import evidence_slots
from pgm_discrim.exports.parts import RULED_OUT, as_texts, buckets_of, has_numeric_input, plain_tables
from pgm_discrim.exports.raw_terms import RawTerm, raw_terms
from pgm_discrim.inference import Distribution, LevelledCircuit, levelled_circuit, reaching_class
from pgm_discrim.rows.domain import Domain

_OPSET = 19  # ONNX's first set of operators in which Equal takes strings.
_IR_VERSION = 9  # The version of ONNX's file format that goes with that set of operators.
_MAX_CELLS = 2**23  # One row then takes up to about 200 MB.
_OUTPUT = "probabilities"

_SMALL_CELLS = 2**15  # Smaller tables are quick enough as they are, so no circuit is built for them.
_MAX_TERMS = 2**20  # A larger circuit would take over ten seconds to write.
# A block has so many rows that its tables, or its circuit's terms, come to about this many cells. More would fall out
# of the processor's cache, and with fewer the cost of starting each operator would show.
_BLOCK_CELLS = 2**22
_MAX_BLOCK_ROWS = 1024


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
    cells_per_row = sum(domain.cells((bucket.variable, *bucket.rest)) for bucket in buckets)
    circuit = None if terms else _smaller_circuit(class_tables, domain, variables, inputs, cells_per_row)
    if circuit is not None:
        cells_per_row = sum(group.left.size for level in circuit.levels for group in level.groups)
    cells_per_row += sum(domain.shape(inputs))

    def probabilities(graph: Graph, columns: Mapping[int, str]) -> str:
        slots = {i: evidence_slots(graph, domain, i, column) for i, column in columns.items()}
        if circuit is not None:
            return _softmax(graph, scores_by_circuit(graph, domain, circuit, slots))
        row_tables = []
        for term in terms:
            i = term.variable
            row_tables.append((term.scope, term_logs(graph, term, columns[i], slots[i], domain.sizes[i])))
        return _softmax(graph, scores_by_elimination(graph, domain, buckets, [*tables, *row_tables], slots))

    graph = Graph(names)
    block_rows = int(np.clip(_BLOCK_CELLS // cells_per_row, 1, _MAX_BLOCK_ROWS))
    _in_blocks(graph, probabilities, input_names, block_rows, domain.n_classes)
    graph.nodes[-1].output[0] = _OUTPUT
    return _serialised(graph, domain, input_names)


def _reaching_class(model: Distribution, terms: list[RawTerm]) -> tuple[list[Table], Collection[int]]:
    """The tables and the variables that can affect the class, through other tables or through numbers' terms."""
    domain = model.whole.domain
    if not terms:
        return list(model.class_methods.tables), model.class_methods.variables
    offset_tables = [term.offset_table(domain) for term in terms]
    links = [table.holding(np.zeros_like(table.values)) for table in offset_tables]
    return reaching_class([*model.tables, *links], range(domain.n_predictors))


def _smaller_circuit(
    tables: list[Table], domain: Domain, variables: Collection[int], inputs: list[int], n_cells: int
) -> LevelledCircuit | None:
    """A circuit that is quicker than eliminating on ``n_cells`` cells; or None."""
    if n_cells < _SMALL_CELLS:
        return None
    try:
        return levelled_circuit(tables, domain, variables, inputs, max_terms=min(n_cells, _MAX_TERMS))
    except TooLargeError:
        return None


def _softmax(graph: Graph, scores: str) -> str:
    """The softmax of the classes' log-potentials, shaped (rows, classes). A row that is ruled out gets NaN."""
    peaks = graph("ReduceMax", scores, [0])
    weights = graph("Exp", graph("Sub", scores, peaks))
    probabilities = graph("Div", weights, graph("ReduceSum", weights, [0]))
    is_possible = graph("Greater", peaks, RULED_OUT / 2)
    return graph("Transpose", graph("Where", is_possible, probabilities, np.nan))


def _in_blocks(
    graph: Graph,
    answer: Callable[[Graph, Mapping[int, str]], str],
    input_names: Mapping[int, str],
    block_rows: int,
    n_classes: int,
) -> None:
    """Add a Loop that gives ``answer`` at most ``block_rows`` at a time, so that memory does not grow with the batch.

    A Loop's results must all have one shape. So the blocks are equally long, and the last is padded with the last row.
    """
    zero = np.int64(0)
    one = np.int64(1)
    n_rows = graph("Size", next(iter(input_names.values())))
    n_blocks = graph("Max", _quotient_rounded_up(graph, n_rows, np.int64(block_rows)), one)
    places_in_block = graph("Range", zero, _quotient_rounded_up(graph, n_rows, n_blocks), one)

    body = graph.nested()
    block_number = body.new_name()
    goes_on = body.new_name()
    places = body("Add", body("Mul", block_number, graph("Size", places_in_block)), places_in_block)
    rows = body("Min", places, graph("Sub", n_rows, one))
    block_answer = answer(body, {i: body("Gather", name, rows) for i, name in input_names.items()})

    describe = graph.onnx.helper.make_tensor_value_info
    boolean = graph.onnx.TensorProto.BOOL
    body_inputs = [describe(block_number, INT64, []), describe(goes_on, boolean, [])]
    body_outputs = [describe(body("Identity", goes_on), boolean, []), describe(block_answer, DOUBLE, [None, n_classes])]
    body_graph = graph.onnx.helper.make_graph(body.nodes, "block", body_inputs, body_outputs, body.constants)

    by_block = graph("Loop", n_blocks, np.True_, body=body_graph)
    graph("Slice", graph("Flatten", by_block, axis=2), [0], graph("Unsqueeze", n_rows, [0]))


def _quotient_rounded_up(graph: Graph, dividend: str, divisor: Any) -> str:
    return graph("Div", graph("Sub", graph("Add", dividend, divisor), np.int64(1)), divisor)


def _serialised(graph: Graph, domain: Domain, input_names: dict[int, str]) -> bytes:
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
