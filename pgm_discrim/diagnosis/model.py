"""The model of a ``Diagnosis``, and reading rows for it."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

from pgm_discrim.diagnosis.planning.problem import Problem
from pgm_discrim.diagnosis.roles import Roles, listed, read_roles
from pgm_discrim.errors import InputError, warn
from pgm_discrim.inference import LatentDistribution
from pgm_discrim.model.adapters.pgmpy.annotations import annotations_of, marks_of
from pgm_discrim.model.adapters.pgmpy.network_graphs import outcomes_of, variables_of
from pgm_discrim.model.adapters.pgmpy.network_tables import is_network
from pgm_discrim.model.classifier import MarkovClassifier, as_model
from pgm_discrim.model.subject import Subject
from pgm_discrim.rows.columns import match_columns, under_names
from pgm_discrim.rows.domain import Domain
from pgm_discrim.rows.encoding import OnUnknown, Rows
from pgm_discrim.rows.likelihoods import Likelihoods
from pgm_discrim.support.arrays import Codes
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
        subject = Subject(given, smoothing=smoothing)
        subject.require_distribution("A Diagnosis")
        assert subject.model is not None
        model, fitted = subject.model, None if subject.estimator is None else subject.scorer
        domain, left_out = model.coded.domain, getattr(given, "dropped_", ())
        faults = _some([model.target] if faults is None else listed(faults, domain.variables))
        return cls(model, fitted, read_roles(model.coded, marks_of(domain), left_out, faults, **roles))

    @property
    def domain(self) -> Domain:
        return self.model.coded.domain

    def rows(self, data: Any, on_unknown: OnUnknown, earlier: Likelihoods | None = None) -> tuple[Rows, Problem]:
        """The table, in which the faults may have columns too, and the problem that knows its uncertain findings."""
        is_empty, encoder = isinstance(data, Mapping) and not data, self.model.coded.encoder
        data = under_names(data, self.roles.labels, self.domain.variables)
        if self.fitted is None:
            rows = encoder.rows(data, labels=not is_empty, on_unknown=on_unknown)
        else:
            rows = encoder.rows(self.fitted.table(data), labels=not is_empty, on_unknown="missing")
            rows.reports_unknown = True
            rows.refuses_text_for_numbers = on_unknown == "error"
        rows.assumed = dict(self.roles.assumed)
        return rows, Problem(self.model.coded, self.roles, rows.accept_uncertain(earlier))

    def row(self, row: Any, on_unknown: OnUnknown, earlier: Likelihoods | None = None) -> tuple[Codes, Rows, Problem]:
        """The same for one row, after its codes. None has no findings."""
        rows, problem = self.rows({} if row is None else row, on_unknown, earlier)
        codes = rows.map(lambda codes: codes, show_progress=False)
        if len(rows) != 1:
            raise InputError(f"This takes one row, and got {len(rows):,}. Pick one, as with data.iloc[0].")
        if isinstance(row, Mapping):
            known = [*self.domain.variables, *self.model.hidden, *getattr(self.fitted, "dropped", ())]
            found = set(match_columns(known, columns := rows.frame.columns.tolist()).values())
            if others := [name for place, name in enumerate(columns) if place not in found]:
                warn(
                    f"The model has no variable {listing(others)}, so it plays no part. {suggestion(others[0], known)}"
                )
        return codes[:, 0], rows, problem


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
    whole = Subject(network, faults[0], predictors, smoothing).distributions[0]
    n_hidden = sum(map(whole.domain.has, hidden))
    return as_model(LatentDistribution(whole, n_hidden) if n_hidden else whole)
