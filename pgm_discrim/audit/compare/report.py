"""The result of ``compare``, in words and as data."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd

from pgm_discrim.render.one_row import in_words, percent
from pgm_discrim.render.output import Rendered
from pgm_discrim.render.sections import Section, json_ready
from pgm_discrim.support.public import public

_MOST_IN_DICT = 1000


@public
@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Rendered):
    """The result of ``compare``. It prints as text, shows as HTML in a notebook, and converts to a dict.

    Attributes
    ----------
    target
        The first classifier's class variable.
    agreement
        The share of the rows on which the decisions are equal.
    divergence
        The mean of KL(first ‖ second) over the rows, in nats. It is infinite if the second rules out a class that the
        first allows.
    standard_error, divergence_error
        Those two figures' standard errors, which are 0 unless the rows were drawn.
    disagreements
        The different rows on which the decisions differ, the commonest first. After the predictors come the columns
        ``decision_a``, ``decision_b`` and ``share``. A row of ``data`` has the index of its first copy.
    where
        The states that are most over-represented among those rows: each with its ``variable`` and ``state``, the
        ``rate`` of disagreement on rows that have it, and the ``share`` of all disagreements that they make.
    same_decisions
        Whether the decisions are equal on every complete row, however unlikely; None if that is undecided.
    witness
        ``{variable: state}`` for a complete row on which they differ, or None.
    rows
        Which rows the figures are over, in words.
    notes
        What was left out or undecided, in sentences.
    names
        What the two are called.
    groups
        Up to five groups of rows that hold most disagreements. Each has up to three ``findings``, with a ``variable``
        and a ``state`` that is None if missing; and a ``rate`` and a ``share`` as in ``where``. A row counts in the
        first group that it fits.
    changes
        Each pair of a ``first`` and a ``second`` decision that differ, with its ``share`` of the rows.
    """

    target: Hashable
    agreement: float
    divergence: float
    standard_error: float
    divergence_error: float
    disagreements: pd.DataFrame
    where: list[dict[str, Any]]
    same_decisions: bool | None
    witness: dict[Hashable, Hashable] | None
    rows: str
    notes: tuple[str, ...]
    names: tuple[str, str] = ("the first", "the second")
    groups: tuple[dict[str, Any], ...] = ()
    changes: tuple[dict[str, Any], ...] = ()
    _rows_printed = 6

    def to_dict(self) -> dict[str, Any]:
        """The whole comparison as plain data.

        Returns
        -------
        dict
            The attributes by name, ready for ``json.dumps``, with the 1,000 commonest ``disagreements``. An infinite
            divergence is the text "inf".
        """
        table = self.disagreements[:_MOST_IN_DICT].astype(object)
        rows = table.where(table.notna(), None).set_axis(list(map(str, table.columns)), axis=1).to_dict("records")
        witness = self.witness and {str(name): state for name, state in self.witness.items()}
        plain: dict[str, Any] = json_ready(vars(self) | {"disagreements": rows, "witness": witness})
        return plain

    def _content(self) -> tuple[str, list[Section]]:
        first, second = self.names
        tables = [self._groups(), self._changes(), self._witness()]
        summary = Section("In short", [*self._summary(), *self.notes])
        return f"Two classifiers of {self.target}: {first} and {second}", [
            summary,
            *(own for own in tables if own.rows),
        ]

    def _summary(self) -> Iterator[str]:
        first, second = self.names
        error = f" (standard error {self.standard_error:.2%})" * bool(self.standard_error)
        yield f"The decisions agree on {self.agreement:.2%}{error} of {self.rows}."
        for change in self.changes[:1]:
            yield (
                f"The commonest difference, in {percent(change['share'])} of the rows: {first} decides "
                f"{change['first']}, and {second} {_decision(change['second'])}."
            )
        for group in self.groups[:1]:
            yield (
                f"Look first at rows with {_findings(group)}. They disagree on {percent(group['rate'])} of those, "
                f"which "
                f"is {percent(group['share'])} of all disagreements."
            )
        if self.changes and not self.groups:
            yield "No few findings tell the rows on which they disagree from the rest."
        if self.witness is not None and not self.changes:
            yield "They do not always agree: a row on which they differ is below."
        elif self.same_decisions:
            yield "They agree on every complete row, however unlikely. That is proved."
        yield f"The probabilities of {second} diverge from those of {first} by {self.divergence:.3g} nats on average."

    def _groups(self) -> Section:
        rows: list[tuple[str, ...]] = [
            (_findings(own), percent(own["rate"]), percent(own["share"])) for own in self.groups
        ]
        sentence = (
            "How often they disagree in each group, and its share of all disagreements. A row counts in the first "
            "that it fits."
        )
        return Section(
            "Where they disagree",
            [sentence],
            ("Rows with", "Disagree", "Share"),
            rows,
            [own["share"] for own in self.groups],
        )

    def _changes(self) -> Section:
        rows: list[tuple[str, ...]] = [
            (f"{own['first']} → {_decision(own['second'])}", percent(own["share"])) for own in self.changes
        ]
        bars = [own["share"] for own in self.changes]
        return Section("How the decisions differ", [], (" → ".join(self.names), "Rows"), rows, bars * any(bars))

    def _witness(self) -> Section:
        rows: list[tuple[str, ...]] = [(str(name), in_words(state)) for name, state in (self.witness or {}).items()]
        return Section("One complete row on which they differ", [], ("Variable", "State"), rows, folded=True)


def _decision(label: Hashable | None) -> str:
    return "rules out every class" if label is None else str(label)


def _findings(group: dict[str, Any]) -> str:
    return " and ".join(
        f"{own['variable']} missing" if own["state"] is None else f"{own['variable']} = {in_words(own['state'])}"
        for own in group["findings"]
    )
