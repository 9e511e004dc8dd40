"""The model of a ``Diagnosis``, and reading rows for it."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Mapping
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
from pgm_discrim.render.about import (
    checksum_of,
    distribution_checksum,
)
from pgm_discrim.rows.columns import match_columns, under_names
from pgm_discrim.rows.domain import Domain
from pgm_discrim.rows.encoding import OnUnknown, Rows
from pgm_discrim.support.wording import counted, listing, option, suggestion


@dataclass(frozen=True, eq=False)
class DiagnosisModel:
    """The internal side of a ``Diagnosis``. ``fitted`` is an estimator's ``FittedState``, or None."""

    model: MarkovClassifier
    fitted: Any
    roles: Roles

    @property
    def in_words(self) -> str:
        """What a report or a page calls the model."""
        return f"{counted(len(self.domain), 'variable')}, checksum {distribution_checksum(self.model.coded)}"

    @property
    def with_costs_in_words(self) -> str:
        """``in_words``, and a second checksum that tells apart the faults, tests and costs that one model can have."""
        names = self.domain.variables
        losses = [((f"fault {names[fault.variable]}",), fault.losses.ravel()) for fault in self.roles.faults]
        prices = [((f"test {names[test]}",), np.nan_to_num([price])) for test, price in self.roles.costs.items()]
        roles = f"{counted(len(losses), 'fault')} and {counted(len(prices), 'test')}"
        return f"{self.in_words}, with {roles}, checksum {checksum_of([*losses, *prices])}"

    @classmethod
    def of(
        cls,
        source: Any,
        faults: Any,
        smoothing: float,
        *,
        tests: Any,
        errors: Any,
        fixed: Any,
        labels: Mapping[Any, str] | None,
        normal: Mapping[Any, Any] | None,
    ) -> DiagnosisModel:
        """Read the arguments of ``Diagnosis``. ``source`` is the user's network, classifier or estimator."""
        fitted = None
        left_out: Collection[Hashable] = ()
        if is_network(source):
            fault_names = _network_faults(source, faults)
            model = _network_model(source, fault_names, tests, smoothing)
            annotations = annotations_of(source)
        else:
            subject = subject_of(source, smoothing=smoothing)
            model = subject.require_model("A Diagnosis")
            if isinstance(subject, EstimatorSubject):
                fitted = subject.state
            fault_names = [model.target] if faults is None else _named_faults(faults, model.coded.domain.variables)
            annotations = subject.annotations
            left_out = subject.dropped

        roles = read_roles(
            model.coded,
            annotations,
            left_out,
            fault_names,
            tests=tests,
            errors=errors,
            fixed=fixed,
            labels=labels,
            normal=normal,
        )
        return cls(model, fitted, roles)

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

    @property
    def left_out(self) -> list[Hashable]:
        """The columns that an estimator dropped when it was fitted."""
        return list(getattr(self.fitted, "dropped", ()))

    def rule_of(self, target: Hashable) -> dict[str, Any] | None:
        """The ``threshold`` and ``positive`` with which a classifier decides on a node as this diagnosis does.

        The dict is empty if the most probable class will do. The result is None if no such rule will.
        """
        if target not in self.faults:
            return {}
        fault = self.roles.faults[self.faults.index(target)]
        states = self.domain.states[fault.variable]
        losses = fault.losses
        if fault.decisions != states or losses.diagonal().any():
            return None
        is_error = ~np.eye(len(states), dtype=bool)
        if len(set(losses[is_error])) == 1:
            return {}
        if len(states) != 2:
            return None
        cost_of_missing = losses.sum(axis=1)
        graver_state = states[int(cost_of_missing.argmax())]
        return {"threshold": cost_of_missing.min() / losses.sum(), "positive": graver_state}

    @property
    def problem(self) -> Problem:
        """The diagnosis of a case without findings."""
        return Problem(self.model.coded, self.roles)

    def rows(self, data: Any, on_unknown: OnUnknown) -> Rows:
        """The user's table, in which the faults may have columns too."""
        is_empty = isinstance(data, Mapping) and not data
        encoder = self.model.coded.encoder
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
            self._warn_of_unknown(rows.frame.columns.tolist())
        return self.problem.given(findings), rows

    def _warn_of_unknown(self, columns: list[Any]) -> None:
        """Warn of the names in a row that match none of the model's."""
        known = [*self.domain.variables, *self.model.hidden, *self.left_out]
        matched_places = set(match_columns(known, columns).values())
        unknown = [name for place, name in enumerate(columns) if place not in matched_places]
        if unknown:
            warn(f"The model has no variable {listing(unknown)}, so it plays no part. {suggestion(unknown[0], known)}")


class DiagnosisSubject(Subject):
    """A ``Diagnosis`` as a model argument.

    Only the functions that heed its tests, its costs and its default states take it. They use ``coded`` for the roles,
    and ``classifier`` for the model with one fault as its class.
    """

    without_cpds = "For a Diagnosis, pass its model, with target=."

    def __init__(self, coded: DiagnosisModel, source: Any, target: Hashable | None, smoothing: float) -> None:
        self.coded = coded
        self._source = source
        self._target = target
        self._smoothing = smoothing

    @cached_property
    def classifier(self) -> Subject:
        faults = self.coded.faults
        if self._target is None and len(faults) > 1:
            raise InputError(f"This is about one fault. Name it with target=, from {listing(faults)}; or call report.")
        target = faults[0] if self._target is None else self._target
        return subject_of(self._source, target, smoothing=self._smoothing)

    @property
    def model(self) -> MarkovClassifier:
        raise InputTypeError(
            "This would ignore a Diagnosis's tests, error costs and default states. Pass its model, with target= for a "
            "network. case_report, evaluate and export take the Diagnosis itself."
        )


def _named_faults(faults: Any, known: Collection[Hashable]) -> list[Hashable]:
    """The user's ``faults`` as a list, which must not be empty."""
    names = listed(faults, known)
    if not names:
        raise InputError("faults is empty. Name one or more nodes.")
    return names


def _network_faults(network: Any, faults: Any) -> list[Hashable]:
    """The faults that the user names, or else the targets that the file marks, or else the network's outcomes."""
    nodes = variables_of(network)
    if faults is not None:
        return _named_faults(faults, nodes)
    marked = [name for name in annotations_of(network).get("faults", ()) if name in nodes]
    if marked:
        return marked
    outcomes = outcomes_of(network)
    if outcomes:
        return outcomes
    raise InputError(
        f"The network marks no targets. Name the nodes to diagnose with {option('faults')}, from {listing(nodes)}."
    )


def _network_model(network: Any, faults: list[Hashable], tests: Any, smoothing: float) -> MarkovClassifier:
    """The network with its first fault as the class. Its latent nodes stay hidden, unless they are faults or tests."""
    nodes = variables_of(network)
    named_tests = [] if tests is None else listed(tests, nodes)
    latents = getattr(network, "latents", None) or ()
    hidden = [name for name in nodes if name in latents and name not in faults and name not in named_tests]

    target = faults[0]
    visible = [name for name in nodes if name != target and name not in hidden]
    joint = subject_of(network, target, visible + hidden, smoothing).distributions[0]
    n_hidden = sum(joint.domain.has(name) for name in hidden)
    return as_model(LatentDistribution(joint, n_hidden) if n_hidden else joint)
