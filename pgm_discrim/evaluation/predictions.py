"""A model's answers on labelled cases, whatever its kind, and in cross-validation."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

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
from pgm_discrim.model.subject import Refittable, Subject, is_fitted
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
    logs
        ln p(class | row), shaped (classes, rows). It is all -inf in an impossible row.
    probabilities
        Just what ``predict_proba`` gives, shaped (classes, rows). They are kept beside their logarithms, since the AUC
        depends on how ties are rounded.
    labels, n_missing, index
        Each row's true class, its number of missing values, and its label in the data's index.
    n_unlabelled
        How many rows of the data had no label, and were left out.
    prior
        The model's own shares of the classes, if ``with_prevalence`` can change them.
    contradicts
        Whether each row is found to have probability zero, be it through tables that do not reach the class.
    findings
        Which columns were used.
    diagnosis
        The roles of the model's nodes, if it is a ``Diagnosis``.
    """

    domain: Domain
    logs: Floats
    probabilities: Floats
    labels: Ints
    n_missing: Ints
    index: pd.Index[Any]
    n_unlabelled: int
    prior: Floats | None
    contradicts: Mask
    findings: ChosenFindings
    diagnosis: DiagnosisModel | None

    @property
    def losses(self) -> Floats:
        """Each row's −ln p(its true class)."""
        return 0.0 - self.logs[self.labels, np.arange(len(self.labels))]  # A bare minus would give −0.

    def where(self, rows: Mask) -> Predictions:
        """The answers on the chosen rows."""
        return replace(
            self,
            logs=self.logs[:, rows],
            probabilities=self.probabilities[:, rows],
            labels=self.labels[rows],
            n_missing=self.n_missing[rows],
            index=self.index[rows],
            contradicts=self.contradicts[rows],
        )


class _RowAnswers(NamedTuple):
    """The fields of ``Predictions`` that come from running a model on the rows."""

    logs: Floats
    probabilities: Floats
    n_missing: Ints
    contradicts: Mask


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
    """Check the arguments of ``evaluate``, and run the model on the labelled rows, or cross-validate it on them."""
    frame = require_frame(data)
    estimator: Any = model if isinstance(model, Refittable) else None
    _check_target_and_folds(estimator, target, folds)

    diagnosis = None
    if estimator is None:
        subject = subject_of(model, target)
        if isinstance(subject, DiagnosisSubject):
            diagnosis = subject.coded
            frame = under_names(frame, diagnosis.roles.labels, diagnosis.domain.variables)
            subject = subject_of(subject.classifier)
        label_place = _label_place(frame, subject.domain.target_name)
        table, label_column = _findings_and_labels(frame, label_place, variables)
    else:
        label_place = _label_place(frame, subject_of(estimator).domain.target_name if target is None else target)
        table, label_column = _findings_and_labels(frame, label_place, variables)
        if not is_fitted(estimator):  # Only a fit tells its variables and its classes.
            estimator = _fitted_clone(estimator, table, label_column)
        subject = subject_of(estimator)

    domain = subject.domain
    if variables is None:
        unknown_places = unmatched_columns([*domain.variables, *domain.reading.columns], frame)
        refuse_frequencies(frame, set(unknown_places) - {label_place}, "repeat each row so many times")
    table, findings = choose_findings(table, domain, diagnosis, are_named=variables is not None)

    labels = _label_codes(label_column, domain)
    is_labelled = labels >= 0
    if not is_labelled.any():
        raise InputError(f"No row of the data has a label in {label_column.name!r}. Pass cases whose class is known.")
    if not is_labelled.all():
        table = table[is_labelled]
        labels = labels[is_labelled]

    if folds is None:
        answers = _answers(subject, table, on_unknown, show_progress, findings.assumed, audit=True)
        prior = _adjustable_prior(subject)
    else:
        answers = _cross_validated(estimator, table, labels, label_column.name, folds, seed)
        prior = None
    return Predictions(
        domain=domain,
        logs=answers.logs,
        probabilities=answers.probabilities,
        labels=labels,
        n_missing=answers.n_missing,
        index=table.index,
        n_unlabelled=int((~is_labelled).sum()),
        prior=prior,
        contradicts=answers.contradicts,
        findings=findings,
        diagnosis=diagnosis,
    )


def _check_target_and_folds(estimator: Any, target: Any, folds: Any) -> None:
    """Raise an error unless these options suit the model. ``estimator`` is None for a model that cannot be refitted."""
    if not isinstance(target, Hashable):
        raise InputTypeError("target= is the name of the labels' column. Put the labels in the data: X.assign(y=y).")
    if estimator is None and folds is not None:
        raise InputTypeError(
            f"{option('folds')} refits a model, so it needs one of the package's estimators, and not a network or a "
            "model made from one. Leave it out."
        )
    if estimator is not None and not is_fitted(estimator) and (folds is None or target is None):
        raise InputError(
            "The estimator is not fitted. Fit it, or cross-validate it with folds=5 and target=, the labels' column."
        )


def _label_place(frame: pd.DataFrame, name: Hashable) -> int:
    """The position of the column that has the true classes."""
    places = match_columns([name], frame.columns.tolist())
    if not places:
        raise InputError(
            f"The data has no column {name!r} with the true classes. {suggestion(name, frame.columns)} Add it, or "
            f"for an estimator name it with {option('target')}."
        )
    return places[name]


def _findings_and_labels(frame: pd.DataFrame, label_place: int, variables: Any) -> tuple[pd.DataFrame, pd.Series[Any]]:
    """The columns that ``variables`` names, or else all but the labels; and the column of labels."""
    label_column = frame.iloc[:, label_place]
    table = frame.drop(columns=frame.columns[label_place])
    if variables is not None:
        table = named_columns(table, variables)
    return table, label_column


def _label_codes(label_column: pd.Series[Any], domain: Domain) -> Ints:
    """Each row's class as its code, which is negative if the row has no label."""
    under_target_name = label_column.to_frame().set_axis([domain.target_name], axis=1)
    codes = Encoder(domain).rows(under_target_name, variables=(), labels=True).codes()
    return domain.labels(codes).astype(np.intp)


def _fitted_clone(estimator: Any, table: pd.DataFrame, labels: pd.Series[Any]) -> Any:
    from sklearn.base import clone

    return clone(estimator).fit(table, labels)


def _adjustable_prior(subject: Subject) -> Floats | None:
    """The model's own class shares, if it is a single distribution, whose shares ``with_prevalence`` can change."""
    if isinstance(subject, MarginalizingSubject):
        return None
    distributions = subject.distributions
    return np.exp(distributions[0].log_prior) if len(distributions) == 1 else None


def _answers(
    subject: Subject,
    table: pd.DataFrame,
    on_unknown: OnUnknown,
    show_progress: bool | None,
    assumed: Mapping[Hashable, Hashable],
    audit: bool = False,
) -> _RowAnswers:
    """Run a model on a table. ``assumed`` has the state that a variable takes where a row lacks it.

    Only an ``audit`` looks for contradictions, and warns of values that are no state.
    """
    if isinstance(subject, MarginalizingSubject):
        return _marginalized_answers(subject, table, show_progress)

    scorer = subject.scorer
    rows = scorer.rows(table, on_unknown)
    require_log_odds(rows.domain, "evaluate")
    rows.assumed = rows.domain.assignment(assumed)
    rows.reports_unknown |= audit
    predictors = list(rows.places) if rows.must_be_complete else list(range(rows.domain.n_predictors))
    missing_codes = np.array(rows.domain.missing_codes)[predictors, None]
    distributions = subject.distributions
    seeks_contradictions = audit and len(distributions) == 1 and distributions[0].has_zeros_without_class

    def answer_block(evidence: Evidence) -> Floats:
        """One array, since ``rows.map`` takes no more: the class scores, the missing values, and ``contradicts``."""
        contradicts = np.zeros(len(evidence), dtype=bool)
        if seeks_contradictions:
            row_logs = CaseInference(distributions[0]).log_probabilities(evidence, _CHECK_NANOSECONDS)
            if row_logs is not None:
                contradicts = row_logs == -np.inf
        is_missing = (evidence.codes[predictors] == missing_codes) & ~evidence.has_potential[predictors]
        return np.vstack([scorer.class_scores(evidence), is_missing.sum(axis=0), contradicts])

    stacked = rows.map(answer_block, show_progress)
    scores = stacked[:-2]
    n_missing, contradicts = stacked[-2:]
    logs = log_posteriors(scores)
    probabilities = softmax(scores)
    _refuse_nan(scores)
    return _RowAnswers(logs, probabilities, n_missing.astype(np.intp), contradicts > 0)


def _marginalized_answers(
    subject: MarginalizingSubject, table: pd.DataFrame, show_progress: bool | None
) -> _RowAnswers:
    """Run a ``MarginalizingClassifier`` on a table. It has no zeros that a row could contradict."""
    marginalizer = subject.marginalizer
    block_size = marginalizer.filler.most_rows(marginalizer.n_draws)
    probability_blocks = []
    n_missing_blocks = []
    for _, block in marginalizer.blocks(marginalizer.rows(table), block_size, show_progress):
        probability_blocks.append(marginalizer.probabilities(block))
        n_missing_blocks.append(block.missing.sum(axis=0))

    probabilities = np.ascontiguousarray(np.hstack(probability_blocks), dtype=np.float64)
    _refuse_nan(probabilities)
    n_missing = np.concatenate(n_missing_blocks).astype(np.intp)
    return _RowAnswers(log(probabilities), probabilities, n_missing, np.zeros(len(table), dtype=bool))


def _refuse_nan(answers: Floats) -> None:
    if np.isnan(answers).any():
        raise InputError("The estimator gave NaN as a probability, so it cannot be scored. See its predict_proba.")


def _cross_validated(
    estimator: Any, table: pd.DataFrame, labels: Ints, label_name: Hashable, folds: Any, seed: int
) -> _RowAnswers:
    """Each row's answer from a clone of the fitted ``estimator`` that was trained on the other folds."""
    from sklearn.frozen import FrozenEstimator

    domain = subject_of(estimator).domain
    if isinstance(getattr(estimator, "estimator", None), FrozenEstimator):
        raise InputError(
            "A frozen estimator is not refitted in each fold, so its scores would be no cross-validation. Pass it "
            f"without FrozenEstimator, or leave out {option('folds')} and use rows that it was not trained on."
        )
    splits = _splits(folds, table, labels, seed)
    classes = np.fromiter(domain.classes, dtype=object)
    label_column = pd.Series(classes[labels], table.index, name=label_name).infer_objects()

    # A class that a fold's training rows lack keeps the probability zero in its held-out rows.
    n_rows = len(labels)
    logs = np.full((domain.n_classes, n_rows), -np.inf)
    probabilities = np.zeros((domain.n_classes, n_rows))
    n_missing = np.zeros(n_rows, dtype=np.intp)
    for training, held_out in splits:
        fold_subject = subject_of(_fitted_clone(estimator, table.iloc[training], label_column.iloc[training]))
        fold_classes = [domain.code(domain.target, label) for label in fold_subject.domain.classes]
        answers = _answers(fold_subject, table.iloc[held_out], on_unknown="missing", show_progress=False, assumed={})
        cells = np.ix_(np.array(fold_classes), held_out)
        logs[cells] = answers.logs
        probabilities[cells] = answers.probabilities
        n_missing[held_out] = answers.n_missing
    return _RowAnswers(logs, probabilities, n_missing, np.zeros(n_rows, dtype=bool))


def _splits(folds: Any, table: pd.DataFrame, labels: Ints, seed: int) -> list[tuple[Ints, Ints]]:
    """The ``folds`` option, checked: the positions of each fold's training rows and of its held-out rows."""
    from sklearn.model_selection import StratifiedKFold, check_cv

    is_number = not hasattr(folds, "split") and not hasattr(folds, "__iter__")
    if is_number:
        largest_class = int(np.bincount(labels).max())
        if require_count("folds", folds, 2) > largest_class:
            raise InputError(f"folds={folds} is more than the {largest_class:,} rows of the largest class. Use fewer.")
        folds = StratifiedKFold(folds, shuffle=True, random_state=seed % 2**32)  # Its seed must fit in 32 bits.
    try:
        splits = list(check_cv(folds).split(table, labels))
    except ValueError as error:
        raise InputError(
            f"folds could not split the rows: {error} For groups, pass list(folds.split(X, y, groups))."
        ) from error

    all_held_out = np.concatenate([held_out for _, held_out in splits])
    if not np.array_equal(np.sort(all_held_out), np.arange(len(labels))):
        raise InputError(
            "folds must hold each labelled row out exactly once, as KFold does. Pass a number, or such a splitter."
        )
    return splits
