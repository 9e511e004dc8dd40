"""Functions, models and estimators as the lists and dicts of docs/model-format.md."""

from __future__ import annotations

import base64
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from pgm_discrim.core.function import DiscriminationFunction
from pgm_discrim.core.table import Table
from pgm_discrim.errors import InputError
from pgm_discrim.inference import LatentDistribution
from pgm_discrim.io.models.json_values import encode, encode_name, encode_numbers
from pgm_discrim.learning.estimators.fitted import EstimatorSubject, FittedState
from pgm_discrim.model.adapters.pgmpy.network_graphs import has_graph, plain_graph, variables_of
from pgm_discrim.model.arguments import subject_of
from pgm_discrim.model.classifier import MarkovClassifier, as_model
from pgm_discrim.model.subject import Refittable, is_fitted
from pgm_discrim.rows.domain import StateSpace
from pgm_discrim.rows.reading import Reading
from pgm_discrim.support.arrays import Floats

FORMAT_VERSION = 4
_LARGE_TABLE = 256  # A table of fewer values is written as numbers that a person can read.


def file_fields(obj: Any, target: Hashable | None) -> dict[str, Any]:
    """The ``format_version`` and ``kind`` of an object's file, and the object, ready for ``json.dumps``."""
    if isinstance(obj, Refittable) and not is_fitted(obj):
        raise InputError("The estimator is not fitted. Call its fit method first.")
    subject = subject_of(obj, target)
    if isinstance(subject, EstimatorSubject):
        kind, node = "estimator", _estimator_node(obj, subject.state)
    elif subject.model is None:
        kind, node = "function", _function_node(subject.function)
    else:
        kind, node = "model", _model_node(subject.model)
    return {"format_version": FORMAT_VERSION, "kind": kind, kind: node}


def _table_node(table: Table) -> dict[str, Any]:
    values = packed(table.values) if table.values.size >= _LARGE_TABLE else encode_numbers(table.values)
    return {"scope": [int(i) for i in table.scope], "origin": table.origin, "values": values}


def packed(values: Floats) -> dict[str, str]:
    """The numbers' bytes as text, in single precision if that loses nothing."""
    with np.errstate(over="ignore"):
        dtype = "<f4" if np.array_equal(values.astype(np.float32), values) else "<f8"
    return {"dtype": dtype, "base64": base64.b64encode(values.astype(dtype).tobytes()).decode()}


def _variable_nodes(space: StateSpace) -> list[dict[str, Any]]:
    return [
        {"name": encode_name(name), "states": list(map(encode_name, own))} for name, own in space.state_names().items()
    ]


def _function_node(f: DiscriminationFunction) -> dict[str, Any]:
    return {
        "target": encode_name(f.target),
        "classes": [encode_name(label) for label in f.classes],
        "variables": _variable_nodes(f.coded.predictors),
        "tolerance": f.coded.precision,
        "tables": [_table_node(table) for table in f.coded.tables],
    } | _reading_node(f.coded.domain.reading)


def _reading_node(reading: Reading) -> dict[str, Any]:
    """The fields of a ``Reading`` that are not empty."""
    fields: dict[str, Any] = {}
    for name, value in vars(reading).items():
        if name == "marks":
            fields[name] = value and encode(dict(value))
        elif isinstance(value, Mapping):
            fields[name] = [[encode_name(variable), entry] for variable, entry in value.items()]
        elif name == "deterministic":
            fields[name] = [[encode_name(node), list(map(encode_name, parents))] for node, parents in value]
        else:
            fields[name] = value if isinstance(value, bool) else list(map(encode_name, value))
    return {"reading": {name: value for name, value in fields.items() if value}} if reading else {}


def _model_node(model: MarkovClassifier) -> dict[str, Any]:
    if isinstance(model.coded, LatentDistribution):
        return _model_node(as_model(model.coded.whole)) | {"n_latent": len(model.hidden)}
    report = model.report and asdict(model.report) | {
        key: encode_numbers(getattr(model.report, key)) for key in ("log_likelihood", "marginal_errors")
    }
    if report:
        del report["marginal_error"]
        if not report["n_impossible"]:
            del report["n_impossible"]
    return {
        "function": _function_node(model.discrimination),
        "centered": model.coded.centered,
        "g": [_table_node(table) for table in model.coded.g],
        "report": report,
    } | ({} if model.coded.hidden is None else {"hidden": _variable_nodes(model.coded.hidden)[0]})


def _estimator_node(estimator: Any, state: FittedState) -> dict[str, Any]:
    from pgm_discrim.learning.estimators.boosted_classifier import BoostedDiscriminationClassifier

    options = estimator.get_params(deep=False)
    if not isinstance(options.get("estimator", ""), str):
        options["estimator"] = f"not saved: {options['estimator']!r}"
    if has_graph(graph := options.get("structure")):  # Plain edges would lose the meaning of a PDAG or a factor graph.
        options["structure"] = plain_graph(graph, [v for v in variables_of(graph) if v not in state.columns])
    if not isinstance(options["random_state"], int | np.integer):
        options["random_state"] = None
    if options["bins"] is not None:
        options["bins"] = {name: np.asarray(cuts, dtype=np.float64) for name, cuts in options["bins"].items()}
    named = options.pop("informative_gaps")
    named = tuple(named) if isinstance(named, Iterable) and not isinstance(named, str) else named
    options |= {} if isinstance(named, tuple) and not named else {"informative_gaps": named}
    if isinstance(options["class_weight"], Mapping):
        options["class_weight"] = dict(options["class_weight"])
    return {
        "boosted": isinstance(estimator, BoostedDiscriminationClassifier),
        "options": {key: encode(value) for key, value in options.items()},
        "columns": [encode_name(name) for name in state.columns],
        "dropped": encode(estimator.dropped_),
        "selection": encode(estimator.selection_),
        "averaged": state.averaged,
        "models": [_model_node(model) for model in estimator.models_],
    }
