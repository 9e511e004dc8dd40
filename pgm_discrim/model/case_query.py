"""What every question about cases starts from: the model's parts, and the user's rows."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Set
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pgm_discrim.core.coded_function import CodedFunction
from pgm_discrim.core.decisions import DecisionRule, label_series, warn_of_impossible
from pgm_discrim.errors import InputError
from pgm_discrim.inference import CaseInference, MarginTree, case_inference_of
from pgm_discrim.model.classifier import MarkovClassifier, as_model
from pgm_discrim.model.subject import ModelSubject, Subject
from pgm_discrim.rows.domain import Domain, StateSpace, name_index
from pgm_discrim.rows.encoding import OnUnknown
from pgm_discrim.rows.evidence import Evidence, Potential
from pgm_discrim.rows.likelihoods import uncertain_finding_error
from pgm_discrim.support.arrays import Floats, Ints, Seed
from pgm_discrim.support.progress import counting_rows
from pgm_discrim.support.wording import listing

_SEED_BOUND = 2**62
"""``row_seed`` draws a number below this: a round figure that fits an int64."""


class CaseQuery:
    """One call's classifier, rows and decision rule.

    Parameters
    ----------
    question
        The public function's name, for messages.

    Attributes
    ----------
    class_evidence
        What an uncertain finding about the class adds to its scores, shaped (classes, 1). It is the same in all rows,
        and is part of the ``scorer`` and the ``model``, as another prior would be.
    n_impossible
        How many of the rows that ``scores`` has seen rule every class out.
    """

    def __init__(
        self,
        question: str,
        subject: Subject,
        data: Any,
        on_unknown: OnUnknown,
        threshold: float | None = None,
        positive: Hashable | None = None,
    ) -> None:
        self.domain = subject.scorer.domain
        self.rows = subject.scorer.rows(data, on_unknown)
        self.class_evidence = np.zeros((self.domain.n_classes, 1))
        self._left_out = list(subject.dropped)

        class_potential = self.rows.class_potential()
        if class_potential is not None:
            if len(subject.distributions) != 1:
                raise uncertain_finding_error(self.domain.target_name)
            self.class_evidence = _shared_by_all_rows(class_potential, question, self.domain.target_name)
            # The finding moves from the rows into the model, so that it counts once.
            self.rows.class_place = None
            shifted = subject.distributions[0].shifted(self.class_evidence[:, 0])
            subject = ModelSubject(as_model(shifted))

        self._question = question
        self._subject = subject
        self.scorer = subject.scorer
        self.rule = DecisionRule.of(self.domain, threshold, positive)
        self.n_impossible = 0

    @cached_property
    def inference(self) -> CaseInference:
        """The engine for questions about cases. A bare function is refused, since it has no distribution."""
        self._subject.require_distribution(self._question)
        return case_inference_of(self._subject.distributions)

    @property
    def has_one_function(self) -> bool:
        """Whether ``function`` is at hand, as it is not for AODE, or while a network's nodes stay hidden."""
        models = self._subject.distributions
        return len(models) <= 1 and all(model.has_function for model in models)

    @property
    def model(self) -> MarkovClassifier | None:
        return self._subject.model

    @cached_property
    def function(self) -> CodedFunction:
        """The log-odds on complete rows."""
        model = self._subject.model
        return self._subject.function.coded if model is None else model.coded.function

    @cached_property
    def margin_tree(self) -> MarginTree:
        model = self._subject.model
        return MarginTree(self.function) if model is None else model.coded.margin_tree

    def scope(self, variables: Any) -> list[int]:
        """The positions of the predictors named, or of all. Columns that an estimator left out are passed over."""
        return predictor_scope(self.domain.predictors, variables, self._left_out)

    def tests(self, variables: Any) -> list[int]:
        """The ``scope`` of the tests named. By default a node that only restates the class is no test."""
        if variables is not None:
            return self.scope(variables)
        restating = self.domain.reading.determined_by([self.domain.target_name])
        return [i for i, name in enumerate(self.domain.predictors.variables) if name not in restating]

    def one_row(self) -> Evidence:
        """The data's only row."""
        if len(self.rows) != 1:
            raise InputError(
                f"{self._question} takes one row, and got {len(self.rows):,}. Pick one, as with data.iloc[0]; or use "
                "explain and the other questions, which take whole tables."
            )
        return self.rows.all_evidence()

    def scores(self, evidence: Evidence) -> Floats:
        """The class scores of the user's own rows, noting those that rule every class out."""
        with counting_rows():
            scores = self.scorer.class_scores(evidence)
        self.n_impossible += int((scores.max(axis=0) == -np.inf).sum())
        return scores

    def map(self, task: Callable[[Evidence], NDArray[Any]], outcome: str, show_progress: bool | None) -> NDArray[Any]:
        """Run ``task`` on each block of rows, and join its answers along their last axis.

        If any rows were impossible, one warning follows. ``outcome`` is its sentence on what became of them.
        """
        answers = self.rows.map(task, show_progress)
        warn_of_impossible(self.n_impossible, outcome)
        return answers

    def frame(self, values: NDArray[Any], scope: Iterable[int] | None = None) -> pd.DataFrame:
        """Values shaped (predictors, rows) as a DataFrame with the data's index."""
        names = self.domain.predictors.variables if scope is None else self.domain.names(scope)
        return pd.DataFrame(values.T, index=self.rows.frame.index, columns=name_index(names))

    def series(self, values: Any, name: Hashable, dtype: Any = None) -> pd.Series[Any]:
        """One value for each row, as a Series with the data's index."""
        series: pd.Series[Any] = pd.Series(values, index=self.rows.frame.index, name=name, dtype=dtype)
        return series

    def decisions(self, picks: Ints) -> pd.Series[Any]:
        """Class positions as labels, with None for -1."""
        return label_series(picks, self.domain, self.rows.frame.index, self.rule)


def _shared_by_all_rows(potential: Potential, question: str, target: Hashable) -> Floats:
    """The logarithms of a potential on the class, shaped (classes, 1), if all rows have the same."""
    logs_by_row = potential.logs[potential.choices].T
    first_row = logs_by_row[:, :1]
    if (logs_by_row != first_row).any():
        raise InputError(
            f"The rows have different uncertain findings about the class {target!r}, and {question} takes one for all "
            "its rows. Ask about each such row by itself."
        )
    return first_row


def predictor_scope(predictors: StateSpace, variables: Any, left_out: list[Hashable]) -> list[int]:
    """The positions of the predictors named, or of all. Names that are ``left_out`` are passed over."""
    if variables is None:
        return list(range(len(predictors)))
    is_one_name = predictors.has(variables) or isinstance(variables, str) or not isinstance(variables, Iterable)
    requested = [variables] if is_one_name else variables
    names = [name for name in requested if name not in left_out]
    return list(predictors.scope(set(names) if isinstance(variables, Set) else names))


def numbers_among(domain: Domain, variables: Iterable[int]) -> list[int]:
    """Those of some variables that have a curve or a density. Until they are observed, only their bins count."""
    return [i for i in variables if domain.variables[i] in domain.reading.numbers]


def require_bins(domain: Domain, tests: Iterable[int]) -> None:
    """Refuse to value a test on its bins if it has a curve and only one bin, since it would seem to be worthless."""
    unbinned = [i for i in numbers_among(domain, tests) if len(domain.matchers[i].intervals) == 1]
    if unbinned:
        raise InputError(
            f"The model does not know how the numbers of {listing(domain.names(unbinned))} are spread, so it cannot "
            "say what observing them is worth. Fit it to some rows with fit_fixed_discrimination, or leave them out of "
            "the tests."
        )


def row_seed(seed: Seed) -> int:
    """The one number from which every row starts its draws, so that its answer does not depend on the other rows."""
    try:
        return int(np.random.default_rng(seed).integers(_SEED_BOUND))
    except (TypeError, ValueError) as error:
        raise InputError(f"seed must be a whole number of at least 0, or a NumPy generator; got {seed!r}.") from error
