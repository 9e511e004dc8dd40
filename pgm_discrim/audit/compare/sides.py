"""The two classifiers of a comparison, matched to one domain that has the variables of both."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np

from pgm_discrim.core.alignment import aligned, state_order
from pgm_discrim.core.coded_function import CodedFunction
from pgm_discrim.errors import InputError
from pgm_discrim.model.adapters.pgmpy.network_tables import is_network
from pgm_discrim.model.arguments import subject_of
from pgm_discrim.rows.domain import Domain, StateSpace
from pgm_discrim.rows.evidence import Evidence
from pgm_discrim.rows.spelling import MISSING
from pgm_discrim.support.arguments import warn_unused
from pgm_discrim.support.arrays import Codes, Floats

_NAMES_IN_ERRORS = ("the second classifier", "the first")
"""The shared domain takes its states from the first classifier, so only the second can fail to match it."""


class Side:
    """One of the two classifiers. After ``join``, it takes and gives rows in the codes of the shared domain.

    Attributes
    ----------
    scorer, domain
        What scores the classifier's rows, and its own variables and states.
    models
        Its distributions: none for a function, and several for an average of models.
    variables
        The places in the shared domain of the variables that its terms hold.
    function
        Its f over the shared domain, or None for an average of models.
    """

    def __init__(self, classifier: Any, target: Hashable | None) -> None:
        subject = subject_of(classifier, target if is_network(classifier) else None)
        self.scorer = subject.scorer
        self.models = subject.distributions
        self.domain: Domain = self.scorer.domain
        if target is not None and self.domain.predictors.has(target):
            raise InputError(
                f"{target!r} is a predictor of a classifier of {self.domain.target_name!r}, not its target."
            )
        self._functions = [model.function for model in self.models] or [subject.function.coded]

    def join(self, shared: Domain) -> None:
        """Match this classifier's states to the shared domain's, or raise an error that names the difference."""
        self._shared = shared
        self._places = [shared.positions[name] for name in self.domain.predictors.variables] + [shared.target]
        # Each is indexed by a shared code. A missing value, -1, reads the last entry and so stays missing.
        self._recodings = [
            np.array([*state_order(self.domain, i, shared, place, _NAMES_IN_ERRORS), MISSING])
            for i, place in enumerate(self._places)
        ]
        self.variables = {self._places[i] for f in self._functions for i in f.layout.variables}

        f = self._functions[0]
        tables = aligned(f.tables, self.domain, shared, _NAMES_IN_ERRORS)
        self.function = CodedFunction(shared, tuple(tables), f.precision) if len(self._functions) == 1 else None

    def to_shared(self, codes: Codes) -> Codes:
        """This classifier's own rows in the shared domain's codes, with missing values for what it lacks."""
        shared_codes = np.full((len(self._shared), codes.shape[1]), MISSING, dtype=np.int16)
        for column, place, recoding in zip(codes, self._places, self._recodings, strict=True):
            inverse = np.append(np.argsort(recoding[:-1]), MISSING)
            shared_codes[place] = inverse[column]
        return shared_codes

    def scores(self, codes: Codes) -> Floats:
        """The scores of rows in the shared domain's codes, with the classes in that domain's order."""
        scores = self.scorer.class_scores(Evidence(self._from_shared(codes)))
        class_order = self._recodings[-1][:-1]
        return np.asarray(scores[class_order])

    def completed(self, codes: Codes, rng: np.random.Generator) -> Codes:
        """Rows in the shared domain's codes, with this model's variables drawn wherever they lack them."""
        drawn = self.models[0].draw(Evidence(self._from_shared(codes)), rng)
        return np.maximum(codes, self.to_shared(drawn))

    def _from_shared(self, codes: Codes) -> Codes:
        """Rows of the shared domain in this classifier's own codes."""
        columns = [recoding[codes[place]] for place, recoding in zip(self._places, self._recodings, strict=True)]
        return np.array(columns, dtype=np.int16)


def join_sides(first: Side, second: Side, target: Hashable | None) -> Domain:
    """Check that both classifiers predict one variable, and join them to a shared domain, which is returned."""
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
    for name, states in second.domain.predictors.state_names().items():
        state_names.setdefault(name, states)
    shared = Domain.join(StateSpace.of(state_names), first_target, first.domain.classes)
    first.join(shared)
    second.join(shared)
    return shared
