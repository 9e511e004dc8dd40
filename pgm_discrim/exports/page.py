"""A model as one HTML file: its tables as data, beside the scripts in ``assets/`` that compute and show the answers."""

from __future__ import annotations

import math
import re
from importlib.resources import files
from typing import Any

from pgm_discrim.diagnosis.model import DiagnosisModel
from pgm_discrim.diagnosis.roles import Fault, is_normal
from pgm_discrim.errors import warn
from pgm_discrim.exports.cell_rules import cell_rules, node_rules
from pgm_discrim.exports.parts import as_texts, buckets_of, plain_tables
from pgm_discrim.io.models.writer import packed
from pgm_discrim.render.one_row import in_words
from pgm_discrim.support.wording import option

_MOST_CELLS = 2**23  # A click then takes a second or two.
_SCRIPTS = ("inference.js", "advice.js", "cells.js", "address.js", "page.js")  # Each after those that it imports.


def page_text(model: DiagnosisModel, title: str | None, priced: bool) -> str:
    """The document. With ``priced`` it shows costs, and says when to stop."""
    from jinja2 import Environment, StrictUndefined

    names = [model.roles.labels.get(name, str(name)) for name in model.domain.names(model.roles.variables)]
    title = title or (", ".join(names) if len(", ".join(names)) < 40 or len(names) == 1 else "Diagnosis")
    if priced:
        model.roles.require_all_costs(model.domain)
    costs, worst = model.roles.costs.values(), sum(fault.losses.max() for fault in model.roles.faults)
    if priced and any(costs) and all(cost >= worst for cost in costs if cost):
        warn(f"No price is under the cost of an error, {worst:g}, so no such test can pay. Set {option('errors')}.")
    folder = files("pgm_discrim.exports") / "assets"
    page, style, *scripts = (
        (folder / name).read_text(encoding="utf-8") for name in ("page.html", "page.css", *_SCRIPTS)
    )
    script = re.sub(r"(?m)^import .*;\n", "", "\n".join(scripts))
    template = Environment(autoescape=True, undefined=StrictUndefined).from_string(page)
    return template.render(title=title, style=style, script=script, model=_described(model) | {"priced": priced})


def _described(model: DiagnosisModel) -> dict[str, Any]:
    """What the scripts need. Variables are positions in the whole domain, with any hidden ones."""
    coded, roles = model.model.coded, model.roles
    whole, own = coded.whole.domain, coded.domain
    tables = plain_tables(coded.tables, whole)
    buckets = buckets_of([scope for scope, _ in tables], whole, range(whole.n_predictors), _MOST_CELLS, "a page")
    places = [whole.positions[name] for name in own.variables]
    names = as_texts(own.variables, "the variables' names")
    return {
        "rules": cell_rules(),
        "sizes": whole.sizes,
        "tables": [{"scope": list(map(int, scope)), **packed(values)} for scope, values in tables],
        "buckets": [bucket._asdict() for bucket in buckets],
        "nodes": [{"variable": places[i], "name": name, **_node(model, i)} for i, name in enumerate(names)],
        "faults": [{"variable": places[fault.variable], **_fault(model, fault)} for fault in roles.faults],
    }


def _node(model: DiagnosisModel, i: int) -> dict[str, Any]:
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


def _fault(model: DiagnosisModel, fault: Fault) -> dict[str, Any]:
    states = model.domain.states[fault.variable]
    return {
        "decisions": list(map(in_words, fault.decisions)),
        "losses": fault.losses.tolist(),
        "normal": [is_normal(model.roles, model.domain, fault, state) for state in states],
        "normalDecisions": [is_normal(model.roles, model.domain, fault, own) for own in fault.decisions],
    }
