"""An ``Evaluation`` in plain words, as sections that the text and the HTML both show."""

from __future__ import annotations

from typing import Any

import numpy as np

from pgm_discrim.render.one_row import percent
from pgm_discrim.render.sections import Section, figure, names
from pgm_discrim.support.wording import counted, smoothing_advice

_NAMES = {"log_loss": "Log-loss", "brier": "Brier score", "auc": "AUC"}
_MOST_CLASSES = 8  # With more, the confusion matrix is shown as its commonest errors.
_MOST_FINDINGS = 30  # Named in the summary. The report's ``variables`` has them all.
_MOST_GROUPS = 6  # Of numbers of missing values.


def title(found: Any) -> str:
    return (
        f"{found.target}: {'cross-validation' if found.folds else 'evaluation'} on {counted(len(found.labels), 'case')}"
    )


def sections(found: Any) -> list[Section]:
    """``found`` is the ``Evaluation``, whose module imports this one."""
    parts = [_scores(found), _confusion(found), _calibration(found), _by_missing(found), _surprises(found)]
    return [
        Section("In short", [*found.verdict, *_facts(found), *found.cautions]),
        *(part for part in parts if part.rows),
    ]


def _facts(found: Any) -> list[str]:
    def share(name: str) -> str:
        value, low, high = found.scores.loc[name]
        return f"{percent(value)} ({percent(low)} to {percent(high)})"

    lines = [
        f"It is right in {share('accuracy')} of the cases, against {percent(found.baseline['accuracy'])} for always "
        f"the same answer."
    ]
    if found.positive is not None and found.scores["value"][["sensitivity", "specificity"]].notna().all():
        lines.append(
            f"It finds {share('sensitivity')} of the cases of {found.target} = {found.positive}, and is right on "
            f"{share('specificity')} of the others."
        )
    if found.variables:
        lines.append(f"The findings used are {names(found.variables, _MOST_FINDINGS)}.")
    if found.threshold is not None:
        lines.append(f"The rule is to choose {found.positive} if its probability is above {100 * found.threshold:g}%.")
    if np.isinf(found.scores["value"]["log_loss"]):
        own = found.probabilities.to_numpy()[
            np.arange(len(found.labels)), found.probabilities.columns.get_indexer(found.labels)
        ]
        others = f" On the other cases it is {-np.log(own[own > 0]).mean():.3f}." if own.any() else ""
        lines.append(
            f"In {counted(int((own == 0).sum()), 'case')} it gives the true class probability 0, so its log-loss is "
            f"infinite.{others} {smoothing_advice()}"
        )
    if found.n_unlabelled:
        lines.append(f"Left out: {counted(found.n_unlabelled, 'row')} without a label.")
    if found.n_impossible:
        lines.append(
            f"Left out: {counted(found.n_impossible, 'row')} for which zeros rule out every class, so the scores "
            f"flatter it."
        )
    return lines


def _scores(found: Any) -> Section:
    rows: list[tuple[str, ...]] = [
        (
            _NAMES.get(name, name.replace("_", " ").capitalize()),
            figure(value, ".3f") or "undefined",
            f"{low:.3f} to {high:.3f}" if np.isfinite(low) else "",
            figure(found.baseline[name], ".3f"),
        )
        for name, value, low, high in found.scores.itertuples()
    ]
    sentence = (
        "Less is better for the log-loss, the Brier score and the calibration error. The baseline always answers "
        "these cases' class shares."
    )
    about = [f"The positive class is {found.positive}."] * (found.positive is not None)
    return Section("Scores", [" ".join([sentence, *about])], ("Score", "Value", "95% interval", "Baseline"), rows)


def _confusion(found: Any) -> Section:
    classes, counts = list(map(str, found.confusion.index)), found.confusion.to_numpy()
    rows: list[tuple[str, ...]]
    if len(classes) <= _MOST_CLASSES:
        rows = [(name, *(f"{n:,}" for n in line)) for name, line in zip(classes, counts, strict=True)]
        return Section(
            "Confusion matrix", ["A line per true class, and a column per decision."], ("True class", *classes), rows
        )
    errors = sorted(((j, k) for j, k in np.argwhere(counts).tolist() if j != k), key=lambda at: -counts[at])
    rows = [(classes[j], classes[k], f"{counts[j, k]:,}") for j, k in errors]
    return Section("The commonest errors", [], ("True class", "Decision", "Cases"), rows)


def _calibration(found: Any) -> Section:
    table, what = found.calibration, "the most probable class" if found.positive is None else found.positive
    rows: list[tuple[str, ...]] = [
        (f"{own.left:.0%} to {own.right:.0%}", f"{n:,}", percent(predicted), percent(observed))
        for own, n, predicted, observed, _, _ in table.itertuples()
    ]
    sentence = f"The probability given to {what}, beside how often that was true."
    return Section(
        "Calibration",
        [sentence],
        ("Probability", "Cases", "Predicted", "Observed"),
        rows,
        table["observed"].tolist() * bool(table["observed"].any()),
    )


def _by_missing(found: Any) -> Section:
    table, rows = found.by_missing, list[tuple[str, ...]]()
    before = (table["rows"].cumsum() - table["rows"]) / table["rows"].sum()
    groups = table.index if len(table) <= _MOST_GROUPS else (_MOST_GROUPS * before).astype(int)
    for _, part in table.groupby(groups) if len(table) > 1 else ():
        first, last, n = part.index[0], part.index[-1], part["rows"].sum()
        accuracy, loss = (part["rows"] @ part[name] / n for name in ("accuracy", "log_loss"))
        rows.append((f"{first}" if first == last else f"{first} to {last}", f"{n:,}", percent(accuracy), f"{loss:.3f}"))
    return Section("By the number of missing values", [], ("Missing", "Cases", "Accuracy", "Log-loss"), rows)


def _surprises(found: Any) -> Section:
    table = found.surprises[found.surprises["probability"] < 0.5]
    rows: list[tuple[str, ...]] = [
        (str(row), str(label), f"{chance:.2g}", str(decision)) for row, label, decision, chance in table.itertuples()
    ]
    header = (str(table.index.name or "row").capitalize(), "True class", "Its probability", "Decision")
    return Section("The most surprising cases", ["Check these for a wrong label or finding."], header, rows)
