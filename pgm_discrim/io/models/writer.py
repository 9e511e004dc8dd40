"""Functions, models and estimators as the lists and dicts of docs/model-format.md."""

from __future__ import annotations

import base64
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from pgm_discrim.core.fit_report import FitReport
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
from pgm_discrim.rows.number_terms import CurveTerm, DensityTerm, NumberTerm
from pgm_discrim.rows.reading import Reading
from pgm_discrim.support.arrays import Floats

FORMAT_VERSION = 4
_LARGE_TABLE = 256  # A table of fewer values is written as numbers that a person can read.


def file_fields(model: Any, target: Hashable | None) -> dict[str, Any]:
    """The ``format_version`` and ``kind`` of an object's file, and the object, ready for ``json.dumps``."""
    if isinstance(model, Refittable) and not is_fitted(model):
        raise InputError("The estimator is not fitted. Call its fit method first.")
    subject = subject_of(model, target)
    if isinstance(subject, EstimatorSubject):
        kind = "estimator"
        fields = _estimator_fields(model, subject.state)
    elif subject.model is None:
        kind = "function"
        fields = _function_fields(subject.function)
    else:
        kind = "model"
        fields = _model_fields(subject.model)
    return {"format_version": FORMAT_VERSION, "kind": kind, kind: fields}


def _table_fields(table: Table) -> dict[str, Any]:
    values = packed(table.values) if table.values.size >= _LARGE_TABLE else encode_numbers(table.values)
    return {"scope": [int(i) for i in table.scope], "origin": table.origin, "values": values}


def packed(values: Floats) -> dict[str, str]:
    """The numbers' bytes as text, in single precision if that loses nothing."""
    with np.errstate(over="ignore"):
        dtype = "<f4" if np.array_equal(values.astype(np.float32), values) else "<f8"
    return {"dtype": dtype, "base64": base64.b64encode(values.astype(dtype).tobytes()).decode()}


def _encoded_names(names: Iterable[Hashable]) -> list[Any]:
    return [encode_name(name) for name in names]


def _variable_entries(space: StateSpace) -> list[dict[str, Any]]:
    return [
        {"name": encode_name(name), "states": _encoded_names(states)} for name, states in space.state_names().items()
    ]


def _function_fields(f: DiscriminationFunction) -> dict[str, Any]:
    fields = {
        "target": encode_name(f.target),
        "classes": _encoded_names(f.classes),
        "variables": _variable_entries(f.coded.predictors),
        "tolerance": f.coded.precision,
        "tables": [_table_fields(table) for table in f.coded.tables],
    }
    if f.coded.domain.reading:
        fields["reading"] = _reading_fields(f.coded.domain.reading)
    return fields


def _reading_fields(reading: Reading) -> dict[str, Any]:
    """The fields of a ``Reading`` that are not empty."""
    fields: dict[str, Any] = {}
    for name, value in vars(reading).items():
        if not value:
            continue
        if name == "marks":
            fields[name] = encode(dict(value))
        elif name == "numbers":
            fields[name] = [number_fields(variable, term) for variable, term in value.items()]
        elif isinstance(value, Mapping):
            fields[name] = [[encode_name(variable), entry] for variable, entry in value.items()]
        elif name == "deterministic":
            fields[name] = [[encode_name(node), _encoded_names(parents)] for node, parents in value]
        elif isinstance(value, bool):
            fields[name] = value
        else:
            fields[name] = _encoded_names(value)
    return fields


def _model_fields(model: MarkovClassifier) -> dict[str, Any]:
    if isinstance(model.coded, LatentDistribution):
        # It is saved as the model over all its variables, with the number of them that are latent.
        return _model_fields(as_model(model.coded.whole, model.report)) | {"n_latent": len(model.hidden)}

    fields = {
        "function": _function_fields(model.discrimination),
        "centered": model.coded.centered,
        "g": [_table_fields(table) for table in model.coded.g],
        "report": None if model.report is None else _report_fields(model.report),
    }
    if model.coded.hidden is not None:
        fields["hidden"] = _variable_entries(model.coded.hidden)[0]
    return fields


def _report_fields(report: FitReport) -> dict[str, Any]:
    fields = asdict(report)
    fields["log_likelihood"] = encode_numbers(report.log_likelihood)
    fields["marginal_errors"] = encode_numbers(report.marginal_errors)
    del fields["marginal_error"]  # The reader takes it from the last of ``marginal_errors``.
    if not report.n_impossible:
        del fields["n_impossible"]
    return fields


def _estimator_fields(estimator: Any, state: FittedState) -> dict[str, Any]:
    from pgm_discrim.learning.estimators.boosted_classifier import BoostedDiscriminationClassifier

    options = _savable_options(estimator, state)
    return {
        "boosted": isinstance(estimator, BoostedDiscriminationClassifier),
        "options": {key: encode(value) for key, value in options.items()},
        "columns": _encoded_names(state.columns),
        "dropped": encode(estimator.dropped_),
        "selection": encode(estimator.selection_),
        "averaged": state.averaged,
        "models": [_model_fields(model) for model in estimator.models_],
    }


def _savable_options(estimator: Any, state: FittedState) -> dict[str, Any]:
    """The estimator's parameters, each turned into a type that ``encode`` takes."""
    options: dict[str, Any] = estimator.get_params(deep=False)
    if not isinstance(options.get("estimator", ""), str):
        options["estimator"] = f"not saved: {options['estimator']!r}"

    structure = options.get("structure")
    if has_graph(structure):  # Plain edges would lose the meaning of a PDAG or a factor graph.
        not_columns = [variable for variable in variables_of(structure) if variable not in state.columns]
        options["structure"] = plain_graph(structure, not_columns)

    if not isinstance(options["random_state"], int | np.integer):
        options["random_state"] = None
    if options["bins"] is not None:
        options["bins"] = {name: np.asarray(cuts, dtype=np.float64) for name, cuts in options["bins"].items()}

    informative_gaps = options.pop("informative_gaps")
    if isinstance(informative_gaps, Iterable) and not isinstance(informative_gaps, str):
        informative_gaps = tuple(informative_gaps)
    if not isinstance(informative_gaps, tuple) or informative_gaps:  # An empty list of columns is left out.
        options["informative_gaps"] = informative_gaps

    monotone = options.pop("monotone", None)
    if monotone:
        options["monotone"] = dict(monotone)
    if isinstance(options["class_weight"], Mapping):
        options["class_weight"] = dict(options["class_weight"])
    return options


def number_fields(variable: Hashable, term: NumberTerm) -> dict[str, Any]:
    """One variable's term, ready for ``json.dumps``."""
    fields = {
        "variable": encode_name(variable),
        "parents": [encode_name(parent) for parent in term.parents],
        "parent_states": [[encode_name(state) for state in states] for states in term.parent_states],
        "bin_logs": encode_numbers(term.bin_logs),
    }
    if isinstance(term, CurveTerm):
        fields["knots"] = term.curve.knots.tolist()
        fields["coefficients"] = term.curve.coefficients.ravel().tolist()
    elif isinstance(term, DensityTerm):
        fields["densities"] = [list(density) for density in term.densities]
    return fields
