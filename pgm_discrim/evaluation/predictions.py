"""A model's answers on labelled cases, whatever its kind, and in cross-validation."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pgm_discrim.core.decisions import require_log_odds
from pgm_discrim.diagnosis.model import DiagnosisModel, DiagnosisSubject
from pgm_discrim.errors import InputError, InputTypeError
from pgm_discrim.evaluation.chosen_findings import ChosenFindings, choose_findings, named_columns
from pgm_discrim.fitting.population import log_posteriors
from pgm_discrim.inference import CaseInference
from pgm_discrim.learning.marginalizing.marginalizer import MarginalizingSubject
from pgm_discrim.model.arguments import subject_of
from pgm_discrim.model.subject import Refittable, is_fitted
from pgm_discrim.rows.columns import match_columns, under_names, unmatched_columns
from pgm_discrim.rows.domain import Domain
from pgm_discrim.rows.encoding import Encoder, OnUnknown, require_frame
from pgm_discrim.rows.evidence import Evidence
from pgm_discrim.rows.weights import refuse_frequencies
from pgm_discrim.support.arguments import require_count
from pgm_discrim.support.arrays import Floats, Ints, Mask, log, softmax
from pgm_discrim.support.wording import option, suggestion

_CHECK_NANOSECONDS = 5e9  # The most that is spent on a block of rows, to find those of probability zero.


@dataclass(frozen=True)
class Predictions:
    """The answers on the rows that have a label.

    Attributes
    ----------
    logs, chances
        ln p(class | row), shaped (classes, rows), and all -inf in an impossible row; and just what ``predict_proba``
        gives, since the AUC depends on how ties are rounded.
    labels, n_missing, index
        Each row's true class, its number of missing values, and its label in the data's index.
    prior
        The model's own shares of the classes, if ``with_prevalence`` can change them.
    contradicts
        Whether each row is found to have probability zero, be it through tables that do not reach the class.
    diagnosis
        The roles of the model's nodes, if it is a ``Diagnosis``.
    """

    domain: Domain
    logs: Floats
    chances: Floats
    labels: Ints
    n_missing: Ints
    index: pd.Index[Any]
    n_unlabelled: int
    prior: Floats | None
    contradicts: Mask
    findings: ChosenFindings
    diagnosis: DiagnosisModel | None

    def where(self, rows: Any) -> Predictions:
        parts = {"labels": self.labels[rows], "n_missing": self.n_missing[rows], "index": self.index[rows]}
        return replace(
            self, logs=self.logs[:, rows], chances=self.chances[:, rows], contradicts=self.contradicts[rows], **parts
        )


def predictions_of(
    model: Any,
    data: Any,
    target: Hashable | None,
    variables: Any,
    folds: Any,
    seed: int,
    on_unknown: OnUnknown,
    show_progress: bool | None,
) -> Predictions:
    """The arguments are those of ``evaluate``."""
    frame, learns = require_frame(data), isinstance(model, Refittable)
    if not isinstance(target, Hashable):
        raise InputTypeError("target= is the name of the labels' column. Put the labels in the data: X.assign(y=y).")
    if folds is not None and not learns:
        raise InputTypeError(
            f"{option('folds')} refits a model, so it needs one of the package's estimators, and not a network or a "
            "model made from one. Leave it out."
        )
    diagnosis = None
    if not learns:
        model = subject_of(model, target)
    if isinstance(model, DiagnosisSubject):
        diagnosis = model.coded
        frame = under_names(frame, diagnosis.roles.labels, diagnosis.domain.variables)
        model = model.classifier
    needs_fit = learns and not is_fitted(model)
    if needs_fit and (folds is None or target is None):
        raise InputError(
            "The estimator is not fitted. Fit it, or cross-validate it with folds=5 and target=, the labels' column."
        )
    place = _label_place(frame, subject_of(model).domain.target_name if target is None or not learns else target)
    column = frame.iloc[:, place]
    table = frame.drop(columns=frame.columns[place])
    if variables is not None:
        table = named_columns(table, variables)
    if needs_fit:
        model = _fitted(model, table, column)
    domain = subject_of(model).domain
    if variables is None:
        unknown = unmatched_columns([*domain.variables, *domain.reading.columns], frame)
        refuse_frequencies(frame, set(unknown) - {place}, "repeat each row so many times")
    table, findings = choose_findings(table, domain, diagnosis, are_named=variables is not None)
    named = column.to_frame().set_axis([domain.target_name], axis=1)
    labels = domain.labels(Encoder(domain).rows(named, variables=(), labels=True).codes()).astype(np.intp)
    if not (kept := labels >= 0).any():
        raise InputError(f"No row of the data has a label in {column.name!r}. Pass cases whose class is known.")
    table, labels = table if kept.all() else table[kept], labels[kept]
    if folds is None:
        answers, n_missing, contradicts = _answers(
            model, table, on_unknown, show_progress, findings.assumed, audit=True
        )
    else:
        contradicts = np.zeros(len(labels), dtype=bool)
        answers, n_missing = _cross_validated(model, table, labels, column.name, folds, seed)
    subject = subject_of(model)
    distributions = [] if folds is not None or isinstance(subject, MarginalizingSubject) else subject.distributions
    prior = np.exp(distributions[0].log_prior) if len(distributions) == 1 else None
    return Predictions(
        domain,
        answers[0],
        answers[1],
        labels,
        n_missing,
        table.index,
        int((~kept).sum()),
        prior,
        contradicts,
        findings,
        diagnosis,
    )


def _label_place(frame: pd.DataFrame, name: Hashable) -> int:
    if not (found := match_columns([name], frame.columns.tolist())):
        raise InputError(
            f"The data has no column {name!r} with the true classes. {suggestion(name, frame.columns)} Add it, or "
            f"for an "
            f"estimator name it with {option('target')}."
        )
    return found[name]


def _fitted(estimator: Any, table: pd.DataFrame, labels: pd.Series[Any]) -> Any:
    from sklearn.base import clone

    return clone(estimator).fit(table, labels)


def _answers(
    model: Any,
    table: pd.DataFrame,
    on_unknown: OnUnknown,
    show_progress: bool | None,
    assumed: Mapping[Hashable, Hashable],
    audit: bool = False,
) -> tuple[Floats, Ints, Mask]:
    """The ``logs`` and the ``chances`` as one array, each row's number of missing values, and ``contradicts``.

    Only an ``audit`` looks for contradictions, and warns of values that are no state.
    """
    subject = subject_of(model)
    if isinstance(subject, MarginalizingSubject):
        clf = subject.marginalizer
        blocks = clf.blocks(clf.rows(table), clf.filler.most_rows(clf.n_draws), show_progress)
        found = np.hstack([np.vstack([clf.probabilities(own), own.missing.sum(axis=0)]) for _, own in blocks])
        logs, chances, contradicts = log(found[:-1]), found[:-1], np.zeros(len(table), dtype=bool)
    else:
        rows = subject.scorer.rows(table, on_unknown)
        require_log_odds(rows.domain, "evaluate")
        rows.assumed = rows.domain.assignment(assumed)
        scorer = subject.scorer
        asked = list(rows.places) if rows.must_be_complete else list(range(rows.domain.n_predictors))
        missing = np.array(rows.domain.missing_codes)[asked, None]
        rows.reports_unknown |= audit
        models = subject.distributions
        checked = audit and len(models) == 1 and models[0].has_zeros_without_class

        def task(evidence: Evidence) -> Floats:
            own = CaseInference(models[0]).log_probabilities(evidence, _CHECK_NANOSECONDS) if checked else None
            zero = np.zeros(len(evidence)) if own is None else own == -np.inf
            is_missing = (evidence.codes[asked] == missing) & ~evidence.has_potential[asked]
            return np.vstack([zero, scorer.class_scores(evidence), is_missing.sum(axis=0)])

        zero, found = np.split(rows.map(task, show_progress), [1])
        contradicts = zero[0] > 0
        logs, chances = log_posteriors(found[:-1]), softmax(found[:-1])
    if np.isnan(found).any():
        raise InputError("The estimator gave NaN as a probability, so it cannot be scored. See its predict_proba.")
    return np.array([logs, chances]), found[-1].astype(np.intp), contradicts


def _cross_validated(
    model: Any, table: pd.DataFrame, labels: Ints, name: Hashable, folds: Any, seed: int
) -> tuple[Floats, Ints]:
    from sklearn.frozen import FrozenEstimator
    from sklearn.model_selection import StratifiedKFold, check_cv

    domain = subject_of(model).domain
    if isinstance(getattr(model, "estimator", None), FrozenEstimator):
        raise InputError(
            "A frozen estimator is not refitted in each fold, so its scores would be no cross-validation. Pass it "
            f"without FrozenEstimator, or leave out {option('folds')} and use rows that it was not trained on."
        )
    if not hasattr(folds, "split") and not hasattr(folds, "__iter__"):
        if require_count("folds", folds, 2) > (most := int(np.bincount(labels).max())):
            raise InputError(f"folds={folds} is more than the {most:,} rows of the largest class. Use fewer.")
        folds = StratifiedKFold(folds, shuffle=True, random_state=seed % 2**32)
    named = pd.Series(np.fromiter(domain.classes, dtype=object)[labels], table.index, name=name).infer_objects()
    answers, n_missing = np.zeros((2, domain.n_classes, len(labels))), np.zeros(len(labels), dtype=np.intp)
    answers[0] = -np.inf
    try:
        splits = list(check_cv(folds).split(table, labels))
    except ValueError as error:
        raise InputError(
            f"folds could not split the rows: {error} For groups, pass list(folds.split(X, y, groups))."
        ) from error
    if not np.array_equal(np.sort(np.concatenate([test for _, test in splits])), np.arange(len(labels))):
        raise InputError(
            "folds must hold each labelled row out exactly once, as KFold does. Pass a number, or such a splitter."
        )
    for train, test in splits:
        fitted = _fitted(model, table.iloc[train], named.iloc[train])
        places = [domain.code(domain.target, label) for label in subject_of(fitted).domain.classes]
        answers[np.ix_([0, 1], places, test)], n_missing[test], _ = _answers(
            fitted, table.iloc[test], "missing", False, {}
        )
    return answers, n_missing
