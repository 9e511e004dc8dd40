"""A model as one HTML file: its tables as data, beside the scripts in ``assets/`` that compute and show the answers."""

from __future__ import annotations

import math
import re
from importlib.resources import files
from typing import Any

import numpy as np

from pgm_discrim.diagnosis.model import DiagnosisModel
from pgm_discrim.diagnosis.roles import Fault, is_normal
from pgm_discrim.errors import warn
from pgm_discrim.exports.cell_rules import cell_rules, node_rules
from pgm_discrim.exports.formulas import Formula
from pgm_discrim.exports.parts import as_texts, buckets_of, plain_tables
from pgm_discrim.exports.raw_terms import RawTerm, raw_terms
from pgm_discrim.io.models.writer import packed
from pgm_discrim.render.about import About
from pgm_discrim.render.one_row import in_words
from pgm_discrim.rows.curves import LARGEST_NUMBER
from pgm_discrim.rows.number_terms import LEAST_PEAK, LOST_PEAK
from pgm_discrim.support.wording import option

_MAX_CELLS = 2**23  # With this many cells, a click on the page takes a second or two.
_LONG_TITLE = 40  # Several faults' names make the default title only if they have fewer characters than this.
# Each script comes after those that it imports.
_SCRIPTS = (
    "inference",
    "terms",
    "planning",
    "advice",
    "cells",
    "address",
    "words",
    "case",
    "controls",
    "results",
    "page",
)


def page_text(model: DiagnosisModel, title: str | None, priced: bool) -> str:
    """The page's HTML. With ``priced`` it shows costs, and says when to stop."""
    from jinja2 import Environment, StrictUndefined

    if priced:
        model.roles.require_all_costs(model.domain)
        _warn_if_no_test_can_pay(model)

    # The scripts become one module, so they need not import one another.
    script = re.sub(r"(?m)^import [^;]*;\n", "", "\n".join(_asset(f"{name}.js") for name in _SCRIPTS))
    template = Environment(autoescape=True, undefined=StrictUndefined).from_string(_asset("page.html"))
    return template.render(
        title=title or _default_title(model),
        about=About((model.with_costs_in_words if priced else model.in_words,)).sentence,
        style=_asset("page.css"),
        script=script,
        model=_model_data(model) | {"priced": priced},
    )


def _asset(name: str) -> str:
    return (files("pgm_discrim.exports") / "assets" / name).read_text(encoding="utf-8")


def _default_title(model: DiagnosisModel) -> str:
    """The faults' labels, or "Diagnosis" if there are several and they are long."""
    labels = [model.roles.labels.get(name, str(name)) for name in model.domain.names(model.roles.variables)]
    title = ", ".join(labels)
    return title if len(title) < _LONG_TITLE or len(labels) == 1 else "Diagnosis"


def _warn_if_no_test_can_pay(model: DiagnosisModel) -> None:
    """Warn if every test that has a price costs at least as much as being wrong about all the faults."""
    prices = [cost for cost in model.roles.costs.values() if cost]
    worst_loss = sum(fault.losses.max() for fault in model.roles.faults)
    if prices and all(price >= worst_loss for price in prices):
        warn(
            f"No price is under the cost of an error, {worst_loss:g}, so no such test can pay. Set {option('errors')}."
        )


def _model_data(model: DiagnosisModel) -> dict[str, Any]:
    """The model as the JSON that the scripts read. Variables are positions in the full domain, with any hidden ones."""
    distribution = model.model.coded
    full_domain = distribution.whole.domain
    tables = plain_tables(distribution.tables, full_domain)
    terms = raw_terms(distribution.domain, full_domain)
    term_data = [{"table": len(tables) + k, **_term_data(term)} for k, term in enumerate(terms)]
    tables += [(term.scope, np.zeros(term.columns.shape)) for term in terms]  # The page fills these in for each case.
    scopes = [scope for scope, _ in tables]
    buckets = buckets_of(scopes, full_domain, range(full_domain.n_predictors), _MAX_CELLS, "a page")

    variables = distribution.domain.variables
    full_positions = [full_domain.positions[name] for name in variables]
    names = as_texts(variables, "the variables' names")
    return {
        "rules": cell_rules(),
        "sizes": full_domain.sizes,
        "tables": [{"scope": list(map(int, scope)), **packed(values)} for scope, values in tables],
        "terms": term_data,
        "limits": {"largestNumber": LARGEST_NUMBER, "leastPeak": LEAST_PEAK, "lostPeak": LOST_PEAK},
        "buckets": [bucket._asdict() for bucket in buckets],
        "nodes": [
            {"variable": full_positions[i], "name": name, **_node_data(model, i)} for i, name in enumerate(names)
        ],
        "faults": [
            {"variable": full_positions[fault.variable], **_fault_data(model, fault)} for fault in model.roles.faults
        ],
    }


def _term_data(term: RawTerm) -> dict[str, Any]:
    """A raw number's term, as ``terms.js`` reads it."""
    return {
        "variable": term.variable,
        "columns": term.columns.ravel().tolist(),
        "formulas": list(map(_formula_data, term.formulas)),
        "offsets": term.offsets.tolist(),
        "hasMass": None if term.has_mass is None else term.has_mass.tolist(),
    }


def _formula_data(formula: Formula) -> dict[str, Any]:
    """A formula, with its coefficients by piece, column and power. Minus infinity is None, since JSON lacks it."""
    support = formula.support
    return {
        "starts": formula.curve.knots[:-1].tolist(),
        "pieces": np.moveaxis(formula.curve.coefficients, 0, -1).tolist(),
        "support": support and {**support._asdict(), "hasLow": support.has_low, "hasHigh": support.has_high},
        "atEnds": [value if value > -math.inf else None for value in formula.at_ends],
    }


def _node_data(model: DiagnosisModel, i: int) -> dict[str, Any]:
    """One variable's words, its role as a test, and the rules for reading its cells. Only a test has a cost."""
    domain = model.domain
    name = domain.variables[i]
    cost = model.roles.costs.get(i)
    return {
        "label": model.roles.labels.get(name, str(name)),
        "states": as_texts(domain.states[i], f"the states of {name!r}"),
        "words": [in_words(state) or "any number" for state in domain.states[i]],
        "cost": 0.0 if cost is not None and math.isnan(cost) else cost,
        "mandatory": i in model.roles.mandatory,
        "assumed": dict(model.roles.assumed).get(i),
        **node_rules(domain, i),
    }


def _fault_data(model: DiagnosisModel, fault: Fault) -> dict[str, Any]:
    """One fault's decisions, its losses by state and decision, and which of those mean that nothing is wrong.

    ``decidedStates`` has the state that each decision names, or None for an action. An action is idle if it is the best
    one in every normal state.
    """
    states = model.domain.states[fault.variable]
    are_normal = [is_normal(model.roles, model.domain, fault, state) for state in states]
    code_of = {state: code for code, state in enumerate(states)}
    normal_losses = fault.losses[are_normal]
    is_best_if_normal = (normal_losses == normal_losses.min(axis=1, keepdims=True)).all(axis=0) & any(are_normal)
    return {
        "decisions": list(map(in_words, fault.decisions)),
        "decidedStates": [code_of.get(decision) for decision in fault.decisions],
        "losses": fault.losses.tolist(),
        "normal": are_normal,
        "idleDecisions": [
            are_normal[code_of[decision]] if decision in code_of else bool(is_best)
            for decision, is_best in zip(fault.decisions, is_best_if_normal, strict=True)
        ],
    }
