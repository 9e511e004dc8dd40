"""``evaluate``, which scores a model on cases whose class is known, and ``Evaluation``, the report that it gives."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pgm_discrim.core.decisions import DecisionRule, labels, warn_of_impossible
from pgm_discrim.diagnosis.model import DiagnosisModel
from pgm_discrim.errors import InputError
from pgm_discrim.evaluation import prose
from pgm_discrim.evaluation.candidates import Candidate, candidate_of
from pgm_discrim.evaluation.predictions import Predictions, predictions_of
from pgm_discrim.evaluation.scores import calibrated_events, calibration_table, confusion_of, score_table
from pgm_discrim.evaluation.verdict import cautions, verdict
from pgm_discrim.model.case_query import row_seed
from pgm_discrim.render import output as render
from pgm_discrim.render.about import (
    About,
    about_dict,
    data_in_words,
    labels_of,
    model_in_words,
)
from pgm_discrim.render.sections import Section, json_ready
from pgm_discrim.rows.domain import Domain
from pgm_discrim.rows.encoding import OnUnknown, require_frame
from pgm_discrim.rows.spelling import plain
from pgm_discrim.support.arrays import Ints, Seed, largest_first, log
from pgm_discrim.support.public import public
from pgm_discrim.support.signals import interruptible
from pgm_discrim.support.wording import smoothing_advice

_N_SURPRISES = 10  # The rows in an evaluation's ``surprises``.


@public
@dataclass(frozen=True, repr=False, eq=False)
class Evaluation(render.Rendered):
    """The result of ``evaluate``. It prints as text, shows as HTML in a notebook, and converts to a dict.

    Attributes
    ----------
    verdict
        What the scores come to, as sentences.
    scores, baseline
        By score, its ``value`` and its 95% interval from ``low`` to ``high``; and the value of always answering these
        rows' class shares.
    confusion
        The number of rows, with a line per true class and a column per decision.
    calibration
        By tenth of the probability: the ``rows``, their mean ``predicted`` probability, and the ``observed`` share with
        its ``low`` and ``high``. That is of ``positive``, or if there is none, of each row's most probable class.
    by_missing
        By the number of missing values: the ``rows``, their ``accuracy`` and their ``log_loss``.
    surprises
        The ten rows whose true class got the least ``probability``, with that ``label`` and the ``decision``.
    probabilities, labels
        Each scored row's probabilities, and its true class.
    target, positive, threshold, folds
        What was asked. ``folds`` says whether the scores are cross-validated.
    n_unlabelled, n_impossible
        The rows left out: those without a label, and those that have no posterior.
    cautions
        Sentences on what the scores leave unsaid, such as findings that contradict the model.
    variables
        The columns that were used as findings.
    about
        The model, the data and the version that the report's first lines name.
    """

    verdict: list[str]
    scores: pd.DataFrame
    baseline: pd.Series[float]
    confusion: pd.DataFrame
    calibration: pd.DataFrame
    by_missing: pd.DataFrame
    surprises: pd.DataFrame
    probabilities: pd.DataFrame
    labels: pd.Series[Any]
    target: Hashable
    positive: Hashable | None
    threshold: float | None
    folds: bool
    n_unlabelled: int
    n_impossible: int
    cautions: list[str]
    variables: Sequence[Hashable] = ()
    about: About | None = None

    def to_dict(self) -> dict[str, Any]:
        """The report as plain data.

        Returns
        -------
        dict
            Ready for ``json.dumps``: the attributes but ``probabilities`` and ``labels``, with ``n_rows`` and the
            ``classes``. ``scores`` is by name, ``confusion`` a list of lists, and each other table a list of lines.
            NaN becomes None, and an infinite log-loss ``"inf"``.
        """
        fields = {key: value for key, value in vars(self).items() if not isinstance(value, pd.DataFrame | pd.Series)}
        scores = self.scores.assign(baseline=self.baseline)
        surprises = self.surprises.assign(row=self.surprises.index.tolist())
        fields |= {
            "about": about_dict(self.about),
            "n_rows": len(self.labels),
            "classes": self.confusion.index.tolist(),
            "scores": dict(zip(scores.index, _lines(scores), strict=True)),
            "confusion": self.confusion.to_numpy().tolist(),
            "calibration": _lines(self.calibration),
            "by_missing": _lines(self.by_missing.reset_index()),
            "surprises": _lines(surprises),
        }
        result: dict[str, Any] = json_ready(fields)
        return result

    def _content(self) -> tuple[str, list[Section]]:
        return prose.title(self), prose.sections(self)


def _lines(table: pd.DataFrame) -> list[dict[Hashable, Any]]:
    """Each line of a table as a dict of plain values, with None for NaN."""
    return [{key: _plain_or_none(cell) for key, cell in line.items()} for line in table.to_dict("records")]


def _plain_or_none(cell: Any) -> Any:
    return None if isinstance(cell, float) and math.isnan(cell) else plain(cell)


@interruptible
def evaluate(
    model: Any,
    data: Any,
    target: Hashable | None = None,
    *,
    positive: Hashable | None = None,
    threshold: float | None = None,
    folds: Any = None,
    variables: Any = None,
    estimator: Any = None,
    seed: Seed = 0,
    on_unknown: OnUnknown = "error",
    show_progress: bool | None = None,
) -> Evaluation:
    """Score a model on cases whose class is known, and say in plain words how far it can be trusted.

    Parameters
    ----------
    model, target
        A ``MarkovClassifier``; a network, a DAG or a ``Diagnosis``, with the variable to score; or any scikit-learn
        classifier, with the column of labels. The package's own fitted classifiers know that column.
    data
        The cases, with their true classes and any missing values. Rows without a label are counted and left out.
    positive
        The class of the sensitivity, specificity, precision and calibration. Of two, by default the positive one, or
        else the second.
    threshold
        The decision rule, as in ``MarkovClassifier.predict``. A ``Diagnosis`` gives it by its error costs.
    folds
        To cross-validate a classifier, a network or a DAG, which need not be fitted: a number of stratified folds, a
        splitter, or a list of its splits.
    variables
        The columns to use as findings. By default a ``Diagnosis``'s tests and fixed nodes, or else all that the model
        knows, but for the class's deterministic descendants. A network's folds are trained on all its nodes' columns.
    estimator
        What refits a network or a DAG in each fold: one of pgmpy's parameter estimators or of ours, or a
        ``FixedDiscriminationClassifier``. Numbers are binned for any of them. By default the network's CPDs are set
        aside, since they may have seen the held-out rows, and ``ConditionalLikelihoodEstimator`` learns new ones.
        Our two estimators, if named, start from the network's CPDs, unless those show that they came from these rows.
    seed
        For the folds.
    on_unknown, show_progress
        As in ``MarkovClassifier.predict_proba``. A label that is no class is always an error.

    Returns
    -------
    Evaluation
        Print it, show it in a notebook, or read its tables.

    Examples
    --------
    >>> asia = pgd.example_network("asia")
    >>> cases = pgd.MarkovClassifier.from_pgmpy(asia, target="bronc").sample(1000, seed=0)
    >>> pgd.evaluate(asia, cases[["smoke", "dysp", "bronc"]], target="bronc").verdict[-1]
    'It is well calibrated, as far as these rows can show.'
    """
    candidate = candidate_of(
        model,
        require_frame(data),
        target,
        variables=variables,
        has_folds=folds is not None,
        estimator=estimator,
        on_unknown=on_unknown,
    )
    predictions = predictions_of(
        candidate,
        are_named=variables is not None,
        folds=folds,
        seed=row_seed(seed),
        on_unknown=on_unknown,
        show_progress=show_progress,
    )
    domain = predictions.domain
    is_possible = predictions.logs.max(axis=0) > -np.inf
    n_impossible = int((~is_possible).sum())
    scored = predictions.where(is_possible)
    notes = [*candidate.cautions, *cautions(scored)]

    diagnosis = predictions.diagnosis
    if diagnosis is not None and positive is None:
        positive = _faulty_class(diagnosis, domain)
    if diagnosis is not None and threshold is None:
        cost_rule = diagnosis.rule_of(domain.target_name)
        if cost_rule is None:
            notes.append("The decisions scored are the most probable classes. Diagnosis.simulate weighs error costs.")
        elif cost_rule:
            positive, threshold = _rule_for_class(cost_rule, positive, domain)
    rule = DecisionRule.of(domain, threshold, None if threshold is None else positive)
    positive_code = None if positive is None and domain.n_classes > 2 else domain.class_in_view(positive)

    if not is_possible.any():
        raise InputError(
            f"The model gives every labelled row probability zero, so none can be scored. {smoothing_advice()}"
        )
    warn_of_impossible(n_impossible, "They are left out of the scores")

    decisions = rule(scored.logs)
    scores = score_table(scored.logs, scored.probabilities, scored.labels, decisions, positive_code)
    calibration = calibration_table(*calibrated_events(scored.probabilities, scored.labels, positive_code))
    confusion = confusion_of(scored.labels, decisions, domain.n_classes)
    classes = domain.class_index
    return Evaluation(
        verdict=verdict(scored, calibration, float(scores["value"]["calibration_error"])),
        scores=scores,
        baseline=_baseline(scored, positive_code),
        confusion=pd.DataFrame(confusion, classes.rename("true"), classes.rename("decision")),
        calibration=calibration,
        by_missing=_by_missing(scored, decisions),
        surprises=_surprises(scored, decisions),
        probabilities=pd.DataFrame(scored.probabilities.T, scored.index, classes.view()),
        labels=pd.Series(labels(scored.labels, domain.classes), scored.index, name=domain.target_name),
        target=domain.target_name,
        positive=None if positive_code is None else domain.classes[positive_code],
        threshold=rule.threshold,
        folds=folds is not None,
        n_unlabelled=scored.n_unlabelled,
        n_impossible=n_impossible,
        cautions=notes,
        variables=list(scored.findings.used),
        about=_about(model, candidate, has_folds=folds is not None),
    )


def _about(model: Any, candidate: Candidate, has_folds: bool) -> About:
    """What was scored, and on which rows."""
    data_words = data_in_words(candidate.frame)
    diagnosis = candidate.diagnosis
    if diagnosis is not None:
        return About((diagnosis.with_costs_in_words,), data_words, diagnosis.roles.labels)
    if has_folds:
        model_words = f"a {type(model).__name__}, refitted in each fold"
    else:
        model_words = model_in_words(model, candidate.subject)
    return About((model_words,), data_words, labels_of(candidate.subject))


def _faulty_class(diagnosis: DiagnosisModel, domain: Domain) -> Hashable | None:
    """Of two classes, the one that a diagnosis takes for the fault, if it knows."""
    if domain.n_classes > 2 or domain.target_name not in diagnosis.faults:
        return None
    marked = diagnosis.roles.faults[diagnosis.faults.index(domain.target_name)].marked
    return marked[0] if len(marked) == 1 else None


def _rule_for_class(rule: Mapping[str, Any], positive: Hashable | None, domain: Domain) -> tuple[Hashable, float]:
    """A rule between two classes, as a class and its threshold. That class is ``positive``, or else the rule's own."""
    if positive is None:
        positive = rule["positive"]
    is_rules_class = domain.code(domain.target, positive) == domain.code(domain.target, rule["positive"])
    return positive, rule["threshold"] if is_rules_class else 1 - rule["threshold"]


def _baseline(scored: Predictions, positive: int | None) -> pd.Series[float]:
    """The scores of always answering these rows' class shares."""
    n_rows = len(scored.labels)
    shares = np.bincount(scored.labels, minlength=scored.domain.n_classes) / n_rows
    logs = log(shares)[:, None].repeat(n_rows, axis=1)
    scores = score_table(logs, np.exp(logs), scored.labels, logs.argmax(axis=0), positive)
    return scores["value"].rename("baseline")


def _by_missing(scored: Predictions, decisions: Ints) -> pd.DataFrame:
    """For each number of missing values: the rows that have it, their accuracy and their log-loss."""
    n_missing, groups, group_sizes = np.unique(scored.n_missing, return_inverse=True, return_counts=True)
    columns = {
        "rows": group_sizes,
        "accuracy": np.bincount(groups, decisions == scored.labels) / group_sizes,
        "log_loss": np.bincount(groups, scored.losses) / group_sizes,
    }
    return pd.DataFrame(columns, pd.Index(n_missing, name="missing"))


def _surprises(scored: Predictions, decisions: Ints) -> pd.DataFrame:
    """The rows whose true class got the least probability, the worst first."""
    losses = scored.losses
    worst = largest_first(losses)[:_N_SURPRISES]
    columns = {
        "label": labels(scored.labels[worst], scored.domain.classes),
        "decision": labels(decisions[worst], scored.domain.classes),
        "probability": np.exp(-losses[worst]),
    }
    return pd.DataFrame(columns, scored.index[worst])
