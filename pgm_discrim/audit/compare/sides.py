"""The two classifiers of a comparison, matched to one domain that has the variables of both."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np

from pgm_discrim.audit.compare.other_states import Translation
from pgm_discrim.core.alignment import aligned, state_order
from pgm_discrim.core.coded_function import CodedFunction
from pgm_discrim.core.curve_terms import curves_of
from pgm_discrim.errors import InputError
from pgm_discrim.fitting.population import Population
from pgm_discrim.fitting.row_numbers import with_numbers
from pgm_discrim.model.adapters.pgmpy.network_tables import is_network
from pgm_discrim.model.arguments import subject_of
from pgm_discrim.render.about import labels_of, model_in_words
from pgm_discrim.rows.curves import Curve
from pgm_discrim.rows.domain import Domain, StateSpace
from pgm_discrim.rows.evidence import Evidence
from pgm_discrim.rows.spelling import MISSING
from pgm_discrim.support.arguments import warn_unused
from pgm_discrim.support.arrays import Codes, Floats, Scope

_NAMES_IN_ERRORS = ("the second classifier", "the first")
"""The shared domain takes its states from the first classifier, so only the second can fail to match it."""


class Side:
    """One of the two classifiers. After ``join``, it takes and gives rows in the codes of the shared domain.

    Attributes
    ----------
    scorer, domain
        What scores the classifier's rows, and its own variables and states.
    network
        Its CPDs, if it is a Bayesian network.
    models
        Its distributions: none for a function, and several for an average of models.
    in_words, labels
        What a report calls it, and its variables.
    translations
        How it reads the other's states, for each variable whose states differ and are no bins.
    variables
        The places in the shared domain of the variables that its terms hold.
    function
        Its f's tables over the shared domain, or None for an average of models.
    """

    def __init__(self, classifier: Any, target: Hashable | None) -> None:
        subject = subject_of(classifier, target if is_network(classifier) else None)
        self.in_words = model_in_words(classifier, subject)
        self.labels = labels_of(subject)
        self.network = subject.network
        self.scorer = subject.scorer
        self.translations: list[Translation] = []
        self.models = subject.distributions
        self.domain: Domain = self.scorer.domain
        if target is not None and self.domain.predictors.has(target):
            raise InputError(
                f"{target!r} is a predictor of a classifier of {self.domain.target_name!r}, not its target."
            )
        self._functions = [model.function for model in self.models] or [subject.function.coded]

    def join(self, shared: Domain, twins: Mapping[Hashable, Hashable]) -> None:
        """Match this classifier's states to the shared domain's, in which some variables go by their ``twins``."""
        self._shared = shared
        shared_names = [twins.get(name, name) for name in self.domain.predictors.variables]
        self._places = [*shared.scope(shared_names), shared.target]
        # Each is indexed by a shared code. A missing value, -1, reads the last entry and so stays missing.
        self._recodings = [
            np.array([*state_order(self.domain, i, shared, place, _NAMES_IN_ERRORS), MISSING])
            for i, place in enumerate(self._places)
        ]
        self.variables = {self._places[i] for f in self._functions for i in f.layout.variables}
        self._class_order = self._recodings[-1][:-1]

        f = self._functions[0]
        renamed = Domain((*shared_names, self.domain.target_name), self.domain.states, self.domain.reading)
        tables = aligned(f.tables, renamed, shared, _NAMES_IN_ERRORS)
        self.function = CodedFunction(shared, tuple(tables), f.precision) if len(self._functions) == 1 else None

    def to_shared(self, codes: Codes) -> Codes:
        """This classifier's own rows in the shared domain's codes, with missing values for what it lacks."""
        shared_codes = np.full((len(self._shared), codes.shape[1]), MISSING, dtype=np.int16)
        for column, place, recoding in zip(codes, self._places, self._recodings, strict=True):
            inverse = np.append(np.argsort(recoding[:-1]), MISSING)
            shared_codes[place] = inverse[column]
        return shared_codes

    def place_of(self, name: Hashable) -> int:
        """The place in the shared domain of one of this classifier's variables, which may be that of a twin."""
        return self._places[self.domain.positions[name]]

    def own_codes(self, position: int, codes: Codes) -> Codes:
        """This classifier's codes for one of its variables, in rows of the shared domain."""
        return np.asarray(self._recodings[position][codes[self._places[position]]], dtype=np.int16)

    def shared_bins(self, name: Hashable, numbers: Floats) -> Codes:
        """The shared codes of this classifier's bins for some numbers. One that it cannot read is missing."""
        position = self.domain.positions[name]
        inverse = np.append(np.argsort(self._recodings[position][:-1]), MISSING)
        return np.asarray(inverse[self.domain.matchers[position].bin(numbers).clip(min=MISSING)], dtype=np.int16)

    def curve(self, name: Hashable) -> Curve:
        """A number's curve, as log-odds against the shared domain's first class. It is zero if there is none."""
        term = curves_of(self.domain).get(name)
        return Curve.line(np.zeros(self.domain.n_classes)) if term is None else term.curve.mixed(self._to_log_odds)

    def bin_logs(self, name: Hashable, numbers: Floats) -> Floats:
        """What the tables hold of ``curve`` in the bins of some numbers, shaped (numbers, classes)."""
        position = self.domain.positions[name]
        logs = np.zeros((self.domain.sizes[position], self.domain.n_classes))
        term = curves_of(self.domain).get(name)
        if term is not None:
            logs[: len(term.bin_logs)] = term.bin_logs @ self._to_log_odds
        return np.asarray(logs[self.domain.matchers[position].bin(numbers)])

    @property
    def _to_log_odds(self) -> Floats:
        """The weights that turn this classifier's scores into log-odds against the shared domain's first class."""
        in_shared_order = np.eye(self.domain.n_classes)[:, self._class_order]
        return np.asarray(in_shared_order - in_shared_order[:, :1])

    def scores(self, rows: Population) -> Floats:
        """The scores of rows of the shared domain, with their raw numbers. The classes are in that domain's order."""
        evidence = self._evidence(rows.codes)
        if rows.numbers:
            encoder = self._functions[0].encoder
            places = {i: self._shared.positions[self.domain.variables[i]] for i in encoder.number_terms}
            evidence = with_numbers(evidence, encoder, {i: rows.numbers[place] for i, place in places.items()})
        return np.asarray(self.scorer.class_scores(evidence)[self._class_order])

    def completed(self, codes: Codes, rng: np.random.Generator) -> Codes:
        """Rows in the shared domain's codes, with this model's variables drawn wherever they lack them."""
        drawn = self.models[0].draw(self._evidence(codes), rng)
        return np.maximum(codes, self.to_shared(drawn))

    def _evidence(self, codes: Codes) -> Evidence:
        """Rows of the shared domain in this classifier's own codes."""
        columns = [self.own_codes(position, codes) for position in range(len(self.domain))]
        evidence = Evidence(np.array(columns, dtype=np.int16))
        for translation in self.translations:
            evidence = translation.applied(evidence, codes)
        return evidence


class Shared(NamedTuple):
    """The variables of both classifiers.

    A variable is *disputed* if the two give it other states or bins. The ``domain`` then has it twice: under its name
    with the first's states, and under its name in ``twins`` with the second's.
    """

    domain: Domain
    twins: dict[Hashable, Hashable]

    @property
    def disputed(self) -> list[Scope]:
        """The place of each disputed variable, with that of its twin."""
        return [self.domain.scope([name, twin]) for name, twin in self.twins.items()]


def join_sides(first: Side, second: Side, target: Hashable | None) -> Shared:
    """Check that both classifiers predict one variable, and join them to a shared domain."""
    first_target = first.domain.target_name
    second_target = second.domain.target_name
    if first.domain.predictors.has(second_target) or second.domain.predictors.has(first_target):
        raise InputError(
            f"The two predict different variables, {first_target!r} and {second_target!r}. "
            "Compare classifiers of one target."
        )
    target_is_unused = target not in (None, first_target, second_target)
    warn_unused(f"neither is a network, and the class is {first_target!r}", target=target_is_unused)

    state_names = first.domain.predictors.state_names()
    twins: dict[Hashable, Hashable] = {}
    for name, states in second.domain.predictors.state_names().items():
        if name in state_names and not _have_same_states(first.domain, second.domain, name):
            twins[name] = f"{name} (second)"
            while twins[name] in state_names or second.domain.has(twins[name]):
                twins[name] = f"{twins[name]}_"
        state_names.setdefault(twins.get(name, name), states)
    domain = Domain.join(StateSpace.of(state_names), first_target, first.domain.classes)
    first.join(domain, {})
    second.join(domain, twins)
    for name, twin in twins.items():
        if not is_binned(first, name) and not is_binned(second, name):
            is_renamed = _is_only_renamed(first, second, name)
            first.translations.append(
                Translation.of(first.domain, second.domain, name, domain.positions[twin], is_renamed)
            )
            second.translations.append(
                Translation.of(second.domain, first.domain, name, domain.positions[name], is_renamed)
            )
    return Shared(domain, twins)


def is_binned(side: Side, name: Hashable) -> bool:
    return side.domain.matchers[side.domain.positions[name]].binned


def _is_only_renamed(first: Side, second: Side, name: Hashable) -> bool:
    """Whether two networks have the same CPD for a node, and the same place for any state that both name."""
    if first.network is None or second.network is None:
        return False
    if not np.array_equal(first.network.cpds[name].values, second.network.cpds[name].values):
        return False
    old_states = first.network.states(name)
    return all(
        new == old or new not in old_states for old, new in zip(old_states, second.network.states(name), strict=True)
    )


def _have_same_states(first: Domain, second: Domain, name: Hashable) -> bool:
    """Whether both give a variable the same states, in any order and spelling."""
    try:
        state_order(second, second.positions[name], first, first.positions[name], _NAMES_IN_ERRORS)
    except InputError:
        return False
    return True
