"""``evaluate``: how a model does on cases whose class is known."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pgm_discrim.core.decisions import DecisionRule, labels, warn_of_impossible
from pgm_discrim.diagnosis.model import DiagnosisModel
from pgm_discrim.errors import InputError
from pgm_discrim.evaluation import prose
from pgm_discrim.evaluation.predictions import Predictions, predictions_of
from pgm_discrim.evaluation.scores import calibrated_events, calibration_table, confusion_of, score_table
from pgm_discrim.evaluation.verdict import cautions, verdict
from pgm_discrim.model.case_query import row_seed
from pgm_discrim.model.subject import Refittable
from pgm_discrim.render import output as render
from pgm_discrim.render.sections import Section, json_ready
from pgm_discrim.rows.domain import Domain
from pgm_discrim.rows.encoding import OnUnknown
from pgm_discrim.rows.spelling import plain
from pgm_discrim.support.arrays import Ints, Seed, log
from pgm_discrim.support.public import public
from pgm_discrim.support.signals import interruptible
from pgm_discrim.support.wording import smoothing_advice

_SURPRISES = 10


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

    def to_dict(self) -> dict[str, Any]:
        """The report as plain data.

        Returns
        -------
        dict
            Ready for ``json.dumps``: the attributes but ``probabilities`` and ``labels``, with ``n_rows`` and the
            ``classes``. ``scores`` is by name, ``confusion`` a list of lists, and each other table a list of lines.
            NaN becomes None, and an infinite log-loss ``"inf"``.
        """
        found = {key: value for key, value in vars(self).items() if not isinstance(value, pd.DataFrame | pd.Series)}
        scores = self.scores.assign(baseline=self.baseline)
        tables = {"calibration": self.calibration, "by_missing": self.by_missing.reset_index()}
        tables["surprises"] = self.surprises.assign(row=self.surprises.index.tolist())
        found |= {"n_rows": len(self.labels), "classes": self.confusion.index.tolist()}
        found |= {
            "scores": dict(zip(scores.index, _lines(scores), strict=True)),
            "confusion": self.confusion.to_numpy().tolist(),
        }
        result: dict[str, Any] = json_ready(found | {key: _lines(table) for key, table in tables.items()})
        return result

    def _content(self) -> tuple[str, list[Section]]:
        return prose.title(self), prose.sections(self)


def _lines(table: pd.DataFrame) -> list[dict[Hashable, Any]]:
    return [
        {key: None if isinstance(cell, float) and math.isnan(cell) else plain(cell) for key, cell in line.items()}
        for line in table.to_dict("records")
    ]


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
    seed: Seed = 0,
    on_unknown: OnUnknown = "error",
    show_progress: bool | None = None,
) -> Evaluation:
    """Score a model on cases whose class is known, and say in plain words how far it can be trusted.

    Parameters
    ----------
    model, target
        A ``MarkovClassifier``, an estimator, or a network or a ``Diagnosis`` with the variable to score. For an
        estimator, ``target`` may name a column of labels that has another name than in training.
    data
        The cases, with their true classes and any missing values. Rows without a label are counted and left out.
    positive
        The class of the sensitivity, specificity, precision and calibration. Of two, by default the positive one, or
        else the second.
    threshold
        The decision rule, as in ``MarkovClassifier.predict``. A ``Diagnosis`` gives it by its error costs.
    folds
        To cross-validate an estimator, which need not be fitted: a number of stratified folds, a splitter, or
        a list of its splits.
    variables
        The columns to use as findings. By default a ``Diagnosis``'s tests and fixed nodes, or else all that the model
        knows, but for the class's deterministic descendants.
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
    >>> cases = pgd.MarkovClassifier.from_pgmpy(asia, "bronc").sample(1000, seed=0)
    >>> pgd.evaluate(asia, cases[["smoke", "dysp", "bronc"]], target="bronc").verdict[-1]
    'It is well calibrated, as far as these rows can show.'
    """
    found = predictions_of(model, data, target, variables, folds, row_seed(seed), on_unknown, show_progress)
    domain, possible = found.domain, found.logs.max(axis=0) > -np.inf
    notes = list(cautions(found.where(possible), folds is None and isinstance(model, Refittable)))
    if found.diagnosis is not None and positive is None:
        positive = _faulty_class(found.diagnosis, domain)
    if found.diagnosis is not None and threshold is None:
        if (own := found.diagnosis.rule_of(domain.target_name)) is None:
            notes.append("The decisions scored are the most probable classes. Diagnosis.simulate weighs error costs.")
        elif own:
            positive = own["positive"] if positive is None else positive
            same = domain.code(domain.target, positive) == domain.code(domain.target, own["positive"])
            threshold = own["threshold"] if same else 1 - own["threshold"]
    rule = DecisionRule.of(domain, threshold, None if threshold is None else positive)
    followed = None if positive is None and domain.n_classes > 2 else domain.class_in_view(positive)
    if not possible.any():
        raise InputError(
            f"The model gives every labelled row probability zero, so none can be scored. {smoothing_advice()}"
        )
    warn_of_impossible(int((~possible).sum()), "They are left out of the scores")
    found = found.where(possible)
    picks, chances = rule(found.logs), found.chances
    scores = score_table(found.logs, chances, found.labels, picks, followed)
    shares = log(np.bincount(found.labels, minlength=domain.n_classes) / len(picks))[:, None].repeat(len(picks), axis=1)
    calibration = calibration_table(*calibrated_events(chances, found.labels, followed))
    index = domain.class_index
    return Evaluation(
        verdict(found, calibration, float(scores["value"]["calibration_error"])),
        scores,
        score_table(shares, np.exp(shares), found.labels, shares.argmax(axis=0), followed)["value"].rename("baseline"),
        pd.DataFrame(confusion_of(found.labels, picks, len(index)), index.rename("true"), index.rename("decision")),
        calibration,
        *_by_row(found, picks),
        pd.DataFrame(chances.T, found.index, index.view()),
        pd.Series(labels(found.labels, domain.classes), found.index, name=domain.target_name),
        domain.target_name,
        None if followed is None else domain.classes[followed],
        rule.threshold,
        folds is not None,
        found.n_unlabelled,
        int((~possible).sum()),
        notes,
        list(found.findings.used),
    )


def _faulty_class(diagnosis: DiagnosisModel, domain: Domain) -> Hashable | None:
    """Of two classes, the one that a diagnosis takes for the fault, if it knows."""
    if domain.n_classes > 2 or domain.target_name not in diagnosis.faults:
        return None
    marked = diagnosis.roles.faults[diagnosis.faults.index(domain.target_name)].marked
    return marked[0] if len(marked) == 1 else None


def _by_row(found: Predictions, picks: Ints) -> tuple[pd.DataFrame, pd.DataFrame]:
    """``by_missing`` and ``surprises``."""
    losses, classes = 0.0 - found.logs[found.labels, np.arange(len(picks))], found.domain.classes
    counts, groups, sizes = np.unique(found.n_missing, return_inverse=True, return_counts=True)
    means = {
        "accuracy": np.bincount(groups, picks == found.labels) / sizes,
        "log_loss": np.bincount(groups, losses) / sizes,
    }
    worst = np.argsort(-losses, kind="stable")[:_SURPRISES]
    columns = {
        "label": labels(found.labels[worst], classes),
        "decision": labels(picks[worst], classes),
        "probability": np.exp(-losses[worst]),
    }
    return pd.DataFrame({"rows": sizes, **means}, pd.Index(counts, name="missing")), pd.DataFrame(
        columns, found.index[worst]
    )
