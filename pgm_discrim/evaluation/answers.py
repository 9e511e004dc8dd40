"""Running any kind of model on the rows that it is scored on."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from pgm_discrim.core.decisions import require_log_odds
from pgm_discrim.errors import InputError
from pgm_discrim.evaluation.baselines import BaselineSubject
from pgm_discrim.fitting.population import log_posteriors
from pgm_discrim.inference import CaseInference
from pgm_discrim.learning.marginalizing.marginalizer import MarginalizingSubject
from pgm_discrim.model.subject import Subject
from pgm_discrim.rows.encoding import OnUnknown
from pgm_discrim.rows.evidence import Evidence
from pgm_discrim.support.arrays import Floats, Ints, Mask, log, softmax

_CHECK_NANOSECONDS = 5e9  # The most that is spent on a block of rows, to find those of probability zero.


class RowAnswers(NamedTuple):
    """The fields of ``Predictions`` that come from running a model on the rows."""

    logs: Floats
    probabilities: Floats
    n_missing: Ints
    contradicts: Mask


def answers_of(
    subject: Subject,
    table: pd.DataFrame,
    on_unknown: OnUnknown,
    show_progress: bool | None,
    assumed: Mapping[Hashable, Hashable],
    audit: bool = False,
) -> RowAnswers:
    """Run a model on a table. ``assumed`` has the state that a variable takes where a row lacks it.

    Only an ``audit`` looks for contradictions, and warns of values that are no state.
    """
    if isinstance(subject, MarginalizingSubject):
        return _marginalized_answers(subject, table, show_progress)
    if isinstance(subject, BaselineSubject):
        return _from_probabilities(subject.probabilities(table), subject.n_missing(table))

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
    return RowAnswers(logs, probabilities, n_missing.astype(np.intp), contradicts > 0)


def _marginalized_answers(subject: MarginalizingSubject, table: pd.DataFrame, show_progress: bool | None) -> RowAnswers:
    """Run a ``MarginalizingClassifier`` on a table."""
    marginalizer = subject.marginalizer
    block_size = marginalizer.filler.most_rows(marginalizer.n_draws)
    probability_blocks = []
    n_missing_blocks = []
    for _, block in marginalizer.blocks(marginalizer.rows(table), block_size, show_progress):
        probability_blocks.append(marginalizer.probabilities(block))
        n_missing_blocks.append(block.missing.sum(axis=0))

    return _from_probabilities(np.hstack(probability_blocks), np.concatenate(n_missing_blocks))


def _from_probabilities(probabilities: Floats, n_missing: Ints) -> RowAnswers:
    """The answers of a model that gives only probabilities, shaped (classes, rows). It has no zeros to contradict."""
    probabilities = np.ascontiguousarray(probabilities, dtype=np.float64)
    _refuse_nan(probabilities)
    return RowAnswers(log(probabilities), probabilities, n_missing.astype(np.intp), np.zeros(len(n_missing), bool))


def _refuse_nan(answers: Floats) -> None:
    if np.isnan(answers).any():
        raise InputError("The estimator gave NaN as a probability, so it cannot be scored. See its predict_proba.")
