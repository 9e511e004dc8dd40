"""A model's answers on labelled cases, whatever its kind, and in cross-validation."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pgm_discrim.diagnosis.model import DiagnosisModel
from pgm_discrim.errors import InputError
from pgm_discrim.evaluation.answers import answers_of
from pgm_discrim.evaluation.candidates import Candidate
from pgm_discrim.evaluation.chosen_findings import ChosenFindings, choose_findings
from pgm_discrim.evaluation.cross_validation import cross_validated
from pgm_discrim.learning.marginalizing.marginalizer import MarginalizingSubject
from pgm_discrim.model.subject import Subject
from pgm_discrim.rows.columns import unmatched_columns
from pgm_discrim.rows.domain import Domain
from pgm_discrim.rows.encoding import OnUnknown, read_label_codes
from pgm_discrim.rows.weights import refuse_frequencies
from pgm_discrim.support.arrays import Floats, Ints, Mask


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


def predictions_of(
    candidate: Candidate,
    *,
    are_named: bool,
    folds: Any,
    seed: int,
    on_unknown: OnUnknown,
    show_progress: bool | None,
) -> Predictions:
    """Run the model on the labelled rows, or cross-validate it on them. ``are_named`` says if the findings are."""
    subject = candidate.subject
    domain = subject.domain
    if not are_named:
        unknown_places = unmatched_columns([*domain.variables, *domain.reading.columns], candidate.frame)
        refuse_frequencies(
            candidate.frame, set(unknown_places) - {candidate.label_place}, "repeat each row so many times"
        )
    table, findings = choose_findings(candidate.findings, domain, candidate.diagnosis, are_named)

    label_name = candidate.label_column.name
    labels = read_label_codes(candidate.label_column, domain).astype(np.intp)
    labelled = np.flatnonzero(labels >= 0)
    if not len(labelled):
        raise InputError(f"No row of the data has a label in {label_name!r}. Pass cases whose class is known.")
    n_unlabelled = len(labels) - len(labelled)
    if n_unlabelled:
        table = table.iloc[labelled]
        labels = labels[labelled]

    def refit(training: Ints) -> Subject:
        classes = np.fromiter(domain.classes, dtype=object)
        training_labels = pd.Series(classes[labels[training]], table.index[training], name=label_name)
        return candidate.refitted(labelled[training], training_labels.infer_objects())

    if folds is None:
        answers = answers_of(subject, table, on_unknown, show_progress, findings.assumed, audit=True)
        prior = _adjustable_prior(subject)
    else:
        answers = cross_validated(refit, domain, table, labels, folds, seed)
        prior = None
    return Predictions(
        domain=domain,
        logs=answers.logs,
        probabilities=answers.probabilities,
        labels=labels,
        n_missing=answers.n_missing,
        index=table.index,
        n_unlabelled=n_unlabelled,
        prior=prior,
        contradicts=answers.contradicts,
        findings=findings,
        diagnosis=candidate.diagnosis,
    )


def _adjustable_prior(subject: Subject) -> Floats | None:
    """The model's own class shares, if it is a single distribution, whose shares ``with_prevalence`` can change."""
    if isinstance(subject, MarginalizingSubject):
        return None
    distributions = subject.distributions
    return np.exp(distributions[0].log_prior) if len(distributions) == 1 else None
