"""The three kinds of model that ``evaluate`` takes: one that is scored as it is, an estimator, and a DAG to refit."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from pgm_discrim.diagnosis.model import DiagnosisModel, DiagnosisSubject
from pgm_discrim.errors import InputError, InputTypeError
from pgm_discrim.evaluation.baselines import BaselineSubject, is_baseline, require_probabilities
from pgm_discrim.evaluation.chosen_findings import named_columns
from pgm_discrim.evaluation.cross_validation import refuse_frozen
from pgm_discrim.evaluation.network_folds import NetworkFolds
from pgm_discrim.model.adapters.pgmpy.network_graphs import has_tables, is_dag, plain_graph, target_or_outcome
from pgm_discrim.model.adapters.pgmpy.network_tables import choose_predictors
from pgm_discrim.model.arguments import subject_of
from pgm_discrim.model.subject import Refittable, Subject, is_fitted
from pgm_discrim.rows.columns import match_columns, under_names
from pgm_discrim.rows.encoding import OnUnknown
from pgm_discrim.support.libraries import is_pgmpy
from pgm_discrim.support.wording import option, suggestion


class Candidate:
    """A model to score, with the user's table.

    Attributes
    ----------
    subject
        The model. If it is yet to be fitted, this tells only its variables and classes.
    frame, label_place
        The whole table, and the position of its column of true classes.
    findings
        The columns that the user's ``variables`` names, or else all but the labels.
    diagnosis
        The roles of the model's nodes, if it is a ``Diagnosis``.
    cautions
        Sentences on how the model came by its numbers, and what that means for its scores.
    """

    subject: Subject
    diagnosis: DiagnosisModel | None = None

    def __init__(self, frame: pd.DataFrame, label_name: Hashable, variables: Any) -> None:
        self.frame = frame
        self.label_place = _label_place(frame, label_name)
        self.label_column = frame.iloc[:, self.label_place]
        self.findings = frame.drop(columns=frame.columns[self.label_place])
        if variables is not None:
            self.findings = named_columns(self.findings, variables)
        self.cautions: list[str] = []

    def refitted(self, rows: Any, labels: pd.Series[Any]) -> Subject:
        """The model fitted to the table's rows at these positions. ``labels`` has their classes in one spelling."""
        raise NotImplementedError


class _Given(Candidate):
    """A network, a model, a function or a ``Diagnosis``, which is scored as it is."""

    def __init__(self, model: Any, frame: pd.DataFrame, target: Hashable | None, variables: Any) -> None:
        self.subject = subject_of(model, target)
        if isinstance(self.subject, DiagnosisSubject):
            self.diagnosis = self.subject.coded
            frame = under_names(frame, self.diagnosis.roles.labels, self.diagnosis.domain.variables)
            self.subject = subject_of(self.subject.classifier)
        super().__init__(frame, self.subject.domain.target_name, variables)


class _Estimator(Candidate):
    """One of the package's scikit-learn classifiers."""

    def __init__(self, estimator: Any, frame: pd.DataFrame, target: Hashable | None, variables: Any) -> None:
        super().__init__(frame, subject_of(estimator).domain.target_name if target is None else target, variables)
        self._estimator = estimator
        if not is_fitted(estimator):  # Only a fit tells its variables and its classes.
            estimator = _fitted_clone(estimator, self.findings, self.label_column)
        self.subject = subject_of(estimator)

    def refitted(self, rows: Any, labels: pd.Series[Any]) -> Subject:
        return subject_of(_fitted_clone(self._estimator, self.findings.iloc[rows], labels))


class _Baseline(Candidate):
    """Another library's classifier."""

    subject: BaselineSubject

    def __init__(self, classifier: Any, frame: pd.DataFrame, target: Hashable | None, variables: Any) -> None:
        from pgm_discrim.learning.raw_table.labels import read_labels  # It loads scikit-learn.

        require_probabilities(classifier)
        if target is None:
            raise InputError("A scikit-learn classifier does not know the labels' column. Name it with target=.")
        super().__init__(frame, target, variables)
        self._classifier = classifier
        if is_fitted(classifier):
            classes = classifier.classes_
        else:
            classes, _ = read_labels(self.label_column, np.ones(len(frame)), None)
        self.subject = BaselineSubject(classifier, self.findings.columns.tolist(), target, classes)

    def refitted(self, rows: Any, labels: pd.Series[Any]) -> Subject:
        inputs = self.subject.inputs(self.findings.iloc[rows])
        fitted = _fitted_clone(self._classifier, inputs, labels)
        return BaselineSubject(fitted, inputs.columns.tolist(), self.subject.domain.target_name, fitted.classes_)


class _Dag(Candidate):
    """A network or a DAG that is refitted in each fold. All its nodes' columns train it, whichever are findings."""

    def __init__(
        self,
        dag: Any,
        frame: pd.DataFrame,
        target: Hashable | None,
        variables: Any,
        estimator: Any,
        on_unknown: OnUnknown,
    ) -> None:
        target = target_or_outcome(dag, target)
        choose_predictors(dag, target, None)  # It refuses a target that is no node.
        super().__init__(frame, target, variables)
        self._folds = NetworkFolds(dag, frame, target, estimator, on_unknown)
        self.subject = self._folds.subject
        self.cautions = self._folds.cautions()

    def refitted(self, rows: Any, labels: pd.Series[Any]) -> Subject:
        return self._folds.fitted(self.frame.iloc[rows])


def candidate_of(
    model: Any,
    frame: pd.DataFrame,
    target: Hashable | None,
    *,
    variables: Any,
    has_folds: bool,
    estimator: Any,
    on_unknown: OnUnknown,
) -> Candidate:
    """The first argument of ``evaluate``, once the others are found to suit it."""
    if not isinstance(target, Hashable):
        raise InputTypeError("target= is the name of the labels' column. Put the labels in the data: X.assign(y=y).")
    if is_pgmpy(model, "PDAG"):  # Any DAG that it stands for will do, and the classifiers choose this one too.
        model = plain_graph(model, roots=[target])
    if is_dag(model) and has_folds:
        return _Dag(model, frame, target, variables, estimator, on_unknown)
    if estimator is not None:
        raise InputError("estimator= refits a network or a DAG in each fold. Pass one, with folds=5; or leave it out.")
    if is_dag(model) and not has_tables(model):
        raise InputTypeError("A DAG has no CPDs to score. Fit it first, or cross-validate it with folds=5.")

    if not isinstance(model, Refittable) and not is_baseline(model):
        if has_folds:
            raise InputTypeError(
                f"{option('folds')} refits a model, so it needs an estimator, a Bayesian network or a DAG, and not a "
                "model made from one. Leave it out."
            )
        return _Given(model, frame, target, variables)

    if not is_fitted(model) and (not has_folds or target is None):
        raise InputError(
            "The estimator is not fitted. Fit it, or cross-validate it with folds=5 and target=, the labels' column."
        )
    if has_folds:
        refuse_frozen(model)
    kind = _Estimator if isinstance(model, Refittable) else _Baseline
    candidate = kind(model, frame, target, variables)
    if not has_folds:
        candidate.cautions.append(
            f"If it was fitted on these rows, the scores flatter it. Use other rows, or {option('folds', 5)}."
        )
    return candidate


def _label_place(frame: pd.DataFrame, name: Hashable) -> int:
    """The position of the column that has the true classes."""
    places = match_columns([name], frame.columns.tolist())
    if not places:
        raise InputError(
            f"The data has no column {name!r} with the true classes. {suggestion(name, frame.columns)} Add it, or "
            f"for an estimator name it with {option('target')}."
        )
    return places[name]


def _fitted_clone(estimator: Any, table: pd.DataFrame, labels: pd.Series[Any]) -> Any:
    from sklearn.base import clone

    return clone(estimator).fit(table, labels)
