"""An ``Evaluation`` in plain words, as sections that the text and the HTML both show.

Each ``evaluation`` here is typed ``Any``, because the module of ``Evaluation`` imports this one.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from pgm_discrim.render.about import label_in
from pgm_discrim.render.one_row import percent
from pgm_discrim.render.sections import Section, figure, names
from pgm_discrim.support.wording import counted, smoothing_advice

_SCORE_TITLES = {"log_loss": "Log-loss", "brier": "Brier score", "auc": "AUC"}  # The others are their names in words.
_MOST_CLASSES = 8  # With more, the confusion matrix is shown as its commonest errors.
_MOST_FINDINGS = 30  # The most that the summary names. The report's ``variables`` has them all.
_MOST_GROUPS = 6  # The most lines in the table by the number of missing values.
_SURPRISING = 0.5  # A case is shown as surprising only if its true class got less than this probability.


def title(evaluation: Any) -> str:
    kind = "cross-validation" if evaluation.folds else "evaluation"
    return f"{label_in(evaluation.about, evaluation.target)}: {kind} on {counted(len(evaluation.labels), 'case')}"


def sections(evaluation: Any) -> list[Section]:
    """The summary, and then each table that has any lines."""
    tables = [
        _scores(evaluation),
        _confusion(evaluation),
        _calibration(evaluation),
        _by_missing(evaluation),
        _surprises(evaluation),
    ]
    summary = Section("In short", [*evaluation.verdict, *_facts(evaluation), *evaluation.cautions])
    return [summary, *(table for table in tables if table.rows)]


def _facts(evaluation: Any) -> list[str]:
    """The summary's sentences on the main scores, on what was scored, and on what was left out."""

    def with_interval(score: str) -> str:
        value, low, high = evaluation.scores.loc[score]
        return f"{percent(value)} ({percent(low)} to {percent(high)})"

    values = evaluation.scores["value"]
    target = label_in(evaluation.about, evaluation.target)
    positive = evaluation.positive
    sentences = [
        f"It is right in {with_interval('accuracy')} of the cases, against {percent(evaluation.baseline['accuracy'])} "
        "for always the same answer."
    ]
    if positive is not None and values[["sensitivity", "specificity"]].notna().all():
        sentences.append(
            f"It finds {with_interval('sensitivity')} of the cases of {target} = {positive}, and is right "
            f"on {with_interval('specificity')} of the others."
        )
    if evaluation.variables:
        findings = (label_in(evaluation.about, name) for name in evaluation.variables)
        sentences.append(f"The findings used are {names(findings, _MOST_FINDINGS)}.")
    if evaluation.threshold is not None:
        sentences.append(
            f"The rule is to choose {positive} if its probability is above {100 * evaluation.threshold:g}%."
        )
    if np.isinf(values["log_loss"]):
        sentences.append(_infinite_loss_sentence(evaluation))
    if evaluation.n_unlabelled:
        sentences.append(f"Left out: {counted(evaluation.n_unlabelled, 'row')} without a label.")
    if evaluation.n_impossible:
        sentences.append(
            f"Left out: {counted(evaluation.n_impossible, 'row')} for which zeros rule out every class, so the scores "
            "flatter it."
        )
    return sentences


def _infinite_loss_sentence(evaluation: Any) -> str:
    """How many cases make the log-loss infinite, and what it is on the others."""
    true_classes = evaluation.probabilities.columns.get_indexer(evaluation.labels)
    of_true_class = evaluation.probabilities.to_numpy()[np.arange(len(true_classes)), true_classes]
    n_zeros = int((of_true_class == 0).sum())
    sentence = f"In {counted(n_zeros, 'case')} it gives the true class probability 0, so its log-loss is infinite."
    if of_true_class.any():
        other_loss = -np.log(of_true_class[of_true_class > 0]).mean()
        sentence += f" On the other cases it is {other_loss:.3f}."
    return f"{sentence} {smoothing_advice()}"


def _scores(evaluation: Any) -> Section:
    rows: list[tuple[str, ...]] = []
    for name, value, low, high in evaluation.scores.itertuples():
        score_title = _SCORE_TITLES.get(name, name.replace("_", " ").capitalize())
        interval = f"{low:.3f} to {high:.3f}" if np.isfinite(low) else ""
        baseline = figure(evaluation.baseline[name], ".3f")
        rows.append((score_title, figure(value, ".3f") or "undefined", interval, baseline))
    explanation = (
        "Less is better for the log-loss, the Brier score and the calibration error. The baseline always answers "
        "these cases' class shares."
    )
    if evaluation.positive is not None:
        explanation += f" The positive class is {evaluation.positive}."
    return Section("Scores", [explanation], ("Score", "Value", "95% interval", "Baseline"), rows)


def _confusion(evaluation: Any) -> Section:
    """The confusion matrix, or its commonest errors if there are many classes."""
    classes = [str(label) for label in evaluation.confusion.index]
    counts = evaluation.confusion.to_numpy()
    rows: list[tuple[str, ...]]
    if len(classes) <= _MOST_CLASSES:
        rows = [(name, *(f"{n:,}" for n in line)) for name, line in zip(classes, counts, strict=True)]
        explanation = "For each true class, the number of cases that got each decision."
        return Section("Confusion matrix", [explanation], ("True class", *classes), rows)

    errors = [(label, decision) for label, decision in np.argwhere(counts).tolist() if label != decision]
    errors.sort(key=lambda cell: -counts[cell])
    rows = [(classes[label], classes[decision], f"{counts[label, decision]:,}") for label, decision in errors]
    return Section("The commonest errors", [], ("True class", "Decision", "Cases"), rows)


def _calibration(evaluation: Any) -> Section:
    table = evaluation.calibration
    rows: list[tuple[str, ...]] = [
        (f"{span.left:.0%} to {span.right:.0%}", f"{n_rows:,}", percent(predicted), percent(observed))
        for span, n_rows, predicted, observed, _, _ in table.itertuples()
    ]
    forecast_class = "the most probable class" if evaluation.positive is None else evaluation.positive
    explanation = f"The probability given to {forecast_class}, beside how often that was true."
    bars = table["observed"].tolist() if table["observed"].any() else []
    header = ("Probability", "Cases", "Predicted", "Observed")
    return Section("Calibration", [explanation], header, rows, bars, are_shares=True)


def _by_missing(evaluation: Any) -> Section:
    """The scores by the number of missing values. It has no lines if all cases have the same number."""
    table = evaluation.by_missing
    rows: list[tuple[str, ...]] = []
    if len(table) > 1:
        groups = table.index
        if len(table) > _MOST_GROUPS:  # Neighbouring lines are joined into groups with about equally many cases.
            share_before = (table["rows"].cumsum() - table["rows"]) / table["rows"].sum()
            groups = (_MOST_GROUPS * share_before).astype(int)
        rows = [_missing_group_line(group) for _, group in table.groupby(groups)]
    return Section("By the number of missing values", [], ("Missing", "Cases", "Accuracy", "Log-loss"), rows)


def _missing_group_line(group: Any) -> tuple[str, ...]:
    """Some neighbouring lines of ``by_missing`` as one line of text."""
    fewest = group.index[0]
    most = group.index[-1]
    span = f"{fewest}" if fewest == most else f"{fewest} to {most}"
    n_rows = group["rows"].sum()
    accuracy = group["rows"] @ group["accuracy"] / n_rows
    log_loss = group["rows"] @ group["log_loss"] / n_rows
    return span, f"{n_rows:,}", percent(accuracy), f"{log_loss:.3f}"


def _surprises(evaluation: Any) -> Section:
    table = evaluation.surprises[evaluation.surprises["probability"] < _SURPRISING]
    rows: list[tuple[str, ...]] = [
        (str(row), str(label), f"{probability:.2g}", str(decision))
        for row, label, decision, probability in table.itertuples()
    ]
    header = (str(table.index.name or "index").capitalize(), "True class", "Its probability", "Decision")
    return Section("The most surprising cases", ["Check these for a wrong label or finding."], header, rows)
