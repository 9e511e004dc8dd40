"""The model of a ``Diagnosis``, and reading rows for it."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pgm_discrim.diagnosis.planning.problem import Problem
from pgm_discrim.diagnosis.roles import Roles, listed, read_roles
from pgm_discrim.errors import InputError, InputTypeError, warn
from pgm_discrim.inference import LatentDistribution
from pgm_discrim.learning.estimators.fitted import EstimatorSubject
from pgm_discrim.model.adapters.pgmpy.annotations import annotations_of
from pgm_discrim.model.adapters.pgmpy.network_graphs import outcomes_of, variables_of
from pgm_discrim.model.adapters.pgmpy.network_tables import is_network
from pgm_discrim.model.arguments import subject_of
from pgm_discrim.model.classifier import MarkovClassifier, as_model
from pgm_discrim.model.subject import Subject
from pgm_discrim.rows.columns import match_columns, under_names
from pgm_discrim.rows.domain import Domain
from pgm_discrim.rows.encoding import OnUnknown, Rows
from pgm_discrim.support.wording import listing, option, suggestion


@dataclass(frozen=True, eq=False)
class DiagnosisModel:
    """The internal side of a ``Diagnosis``. ``fitted`` is an estimator's ``FittedState``, or None."""

    model: MarkovClassifier
    fitted: Any
    roles: Roles

    @classmethod
    def of(cls, given: Any, faults: Any, smoothing: float, **roles: Any) -> DiagnosisModel:
        if is_network(given):
            faults = _network_faults(given, faults)
            model = _network_model(given, faults, roles["tests"], smoothing)
            return cls(model, None, read_roles(model.coded, annotations_of(given), (), faults, **roles))
        subject = subject_of(given, smoothing=smoothing)
        model = subject.require_model("A Diagnosis")
        fitted = subject.state if isinstance(subject, EstimatorSubject) else None
        domain = model.coded.domain
        faults = _some([model.target] if faults is None else listed(faults, domain.variables))
        return cls(model, fitted, read_roles(model.coded, subject.annotations, subject.dropped, faults, **roles))

    @property
    def domain(self) -> Domain:
        return self.model.coded.domain

    @property
    def faults(self) -> list[Hashable]:
        return list(self.domain.names(self.roles.variables))

    @property
    def tests(self) -> dict[Hashable, float]:
        """Each test's price, by name."""
        return {self.domain.variables[i]: cost for i, cost in self.roles.costs.items()}

    @property
    def fixed(self) -> list[Hashable]:
        return list(self.domain.names(self.roles.fixed))

    def rule_of(self, target: Hashable) -> dict[str, Any] | None:
        """The ``threshold`` and ``positive`` that give this one's decisions on a node, or None if none do."""
        if target not in self.faults:
            return {}
        fault = self.roles.faults[self.faults.index(target)]
        states, losses = self.domain.states[fault.variable], fault.losses
        if fault.decisions != states or losses.diagonal().any():
            return None
        if len(set(losses[~np.eye(len(states), dtype=bool)])) == 1:
            return {}
        graver = states[int(losses.sum(axis=1).argmax())]
        return {"threshold": losses.sum(axis=1).min() / losses.sum(), "positive": graver} if len(states) == 2 else None

    @property
    def problem(self) -> Problem:
        """The diagnosis of a case without findings."""
        return Problem(self.model.coded, self.roles)

    def rows(self, data: Any, on_unknown: OnUnknown) -> Rows:
        """The table, in which the faults may have columns too."""
        is_empty, encoder = isinstance(data, Mapping) and not data, self.model.coded.encoder
        data = under_names(data, self.roles.labels, self.domain.variables)
        if self.fitted is None:
            rows = encoder.rows(data, labels=not is_empty, on_unknown=on_unknown)
        else:
            rows = encoder.rows(self.fitted.table(data), labels=not is_empty, on_unknown="missing")
            rows.reports_unknown = True
            rows.refuses_text_for_numbers = on_unknown == "error"
        rows.assumed = dict(self.roles.assumed)
        return rows

    def case(self, row: Any, on_unknown: OnUnknown) -> tuple[Problem, Rows]:
        """The diagnosis of a user's one row, and that row as a table. None stands for a row without findings."""
        rows = self.rows({} if row is None else row, on_unknown)
        findings = rows.all_evidence()
        if len(rows) != 1:
            raise InputError(f"This takes one row, and got {len(rows):,}. Pick one, as with data.iloc[0].")
        if isinstance(row, Mapping):
            known = [*self.domain.variables, *self.model.hidden, *getattr(self.fitted, "dropped", ())]
            found = set(match_columns(known, columns := rows.frame.columns.tolist()).values())
            if others := [name for place, name in enumerate(columns) if place not in found]:
                warn(
                    f"The model has no variable {listing(others)}, so it plays no part. {suggestion(others[0], known)}"
                )
        return self.problem.given(findings), rows


class DiagnosisSubject(Subject):
    """A ``Diagnosis``. Only the functions that heed its tests, its costs and its default states take it.

    Those use ``coded`` for the roles, and ``classifier`` for the model with one fault as its class.
    """

    without_cpds = "For a Diagnosis, pass its model, with target=."

    def __init__(self, coded: DiagnosisModel, given: Any, target: Hashable | None, smoothing: float) -> None:
        self.coded = coded
        self._given = given
        self._target = target
        self._smoothing = smoothing

    @cached_property
    def classifier(self) -> Subject:
        faults = self.coded.faults
        if self._target is None and len(faults) > 1:
            raise InputError(f"This is about one fault. Name it with target=, from {listing(faults)}; or call report.")
        target = faults[0] if self._target is None else self._target
        return subject_of(self._given, target, smoothing=self._smoothing)

    @property
    def model(self) -> MarkovClassifier:
        raise InputTypeError(
            "This would ignore a Diagnosis's tests, error costs and default states. Pass its model, with target= for a "
            "network. case_report, evaluate and export take the Diagnosis itself."
        )


def _some(faults: list[Hashable]) -> list[Hashable]:
    if not faults:
        raise InputError("faults is empty. Name one or more nodes.")
    return faults


def _network_faults(network: Any, faults: Any) -> list[Hashable]:
    names = variables_of(network)
    if faults is not None:
        return _some(listed(faults, names))
    if marked := [name for name in annotations_of(network).get("faults", ()) if name in names]:
        return marked
    if outcomes := outcomes_of(network):
        return outcomes
    raise InputError(
        f"The network marks no targets. Name the nodes to diagnose with {option('faults')}, from {listing(names)}."
    )


def _network_model(network: Any, faults: list[Hashable], tests: Any, smoothing: float) -> MarkovClassifier:
    """The network with its first fault as the class. Its latent nodes stay hidden, unless they are faults or tests."""
    names = variables_of(network)
    named = [*faults, *(() if tests is None else listed(tests, names))]
    hidden = [name for name in names if name in (getattr(network, "latents", None) or ()) and name not in named]
    predictors = [name for name in names if name != faults[0] and name not in hidden] + hidden
    whole = subject_of(network, faults[0], predictors, smoothing).distributions[0]
    n_hidden = sum(map(whole.domain.has, hidden))
    return as_model(LatentDistribution(whole, n_hidden) if n_hidden else whole)
