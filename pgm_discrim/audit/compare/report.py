"""The result of ``compare``, in words and as data."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd

from pgm_discrim.audit.compare.log_loss import log_loss_sentence
from pgm_discrim.audit.compare.network_differences import difference_sections, difference_sentences, with_labels
from pgm_discrim.render.about import (
    About,
    about_dict,
    label_in,
    labels_in,
)
from pgm_discrim.render.one_row import in_words, percent
from pgm_discrim.render.output import Rendered
from pgm_discrim.render.sections import Section, json_ready, without_noise
from pgm_discrim.support.public import public

_MOST_IN_DICT = 1000
"""How many disagreements ``to_dict`` gives: a round figure, which keeps the JSON small."""


@public
@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Rendered):
    """The result of ``compare``. It prints as text, shows as HTML in a notebook, and converts to a dict.

    Attributes
    ----------
    target
        The first classifier's class variable. If it is None, only the ``differences`` were sought.
    agreement
        The share of the rows on which the decisions are equal.
    divergence
        The mean of KL(first ‖ second) over the rows, in nats. It is infinite if the second rules out a class that the
        first allows.
    standard_error, divergence_error
        Those two figures' standard errors, which are 0 unless the rows were drawn.
    disagreements
        The different rows on which the decisions differ, the commonest first. After the predictors come the columns
        ``decision_a``, ``decision_b`` and ``share``. A row of ``data`` has the index of its first copy. A variable
        with a curve or densities has its raw numbers here and in ``witness``, and its bins in ``where`` and ``groups``.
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
    log_loss
        None without labels. Otherwise the number of labelled ``rows``, the ``first`` and the ``second`` log-loss, and
        the ``difference`` of the second from the first, with its 95% interval from ``low`` to ``high``.
    differences
        None unless both are Bayesian networks. Otherwise the lists ``nodes_added``, ``nodes_removed``, ``arcs_added``,
        ``arcs_removed``, ``states`` and ``cpds``. Each CPD has its ``variable``, and its largest ``change``: from the
        ``first`` to the ``second`` probability of a ``state`` that is ``given`` some parents. Those are None if the two
        CPDs have no cells in common.
    about
        The model, the data and the version that the report's first lines name.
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
    log_loss: dict[str, Any] | None = None
    differences: dict[str, list[Any]] | None = None
    about: About | None = None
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
        table = table.where(table.notna(), None)
        table = table.set_axis([str(column) for column in table.columns], axis=1)
        witness = None if self.witness is None else {str(name): state for name, state in self.witness.items()}
        as_plain_data = {"disagreements": table.to_dict("records"), "witness": witness, "about": about_dict(self.about)}
        plain: dict[str, Any] = json_ready(vars(self) | as_plain_data)
        return plain

    def _content(self) -> tuple[str, list[Section]]:
        first, second = self.names
        sentences: list[str] = []
        tables = []
        if self.differences is not None:
            differences = with_labels(self.differences, labels_in(self.about))
            sentences += difference_sentences(differences)
            tables += difference_sections(differences)
        if self.target is None:
            title = f"What changed from {first} to {second}"
        else:
            title = f"Two classifiers of {label_in(self.about, self.target)}: {first} and {second}"
            sentences += self._summary()
            tables += [self._groups_section(), self._changes_section(), self._witness_section()]
        summary = Section("In short", [*sentences, *self.notes])
        return title, [summary, *(table for table in tables if table.rows)]

    def _summary(self) -> Iterator[str]:
        """The sentences that open the report."""
        first, second = self.names
        error = f" (standard error {self.standard_error:.2%})" if without_noise(self.standard_error) else ""
        yield f"The decisions agree on {self.agreement:.2%}{error} of {self.rows}."
        if self.changes:
            change = self.changes[0]
            yield (
                f"The commonest difference, in {percent(change['share'])} of the rows: {first} decides "
                f"{change['first']}, and {second} {_decision_in_words(change['second'])}."
            )
        if self.groups:
            group = self.groups[0]
            yield (
                f"Look first at rows with {self._group_in_words(group)}. They disagree on {percent(group['rate'])} of "
                f"those, which is {percent(group['share'])} of all disagreements."
            )
        elif self.changes:
            yield "No few findings tell the rows on which they disagree from the rest."
        if self.witness is not None and not self.changes:
            yield "They do not always agree: a row on which they differ is below."
        elif self.same_decisions:
            yield "They agree on every complete row, however unlikely. That is proved."
        divergence = f"{without_noise(self.divergence):.3g} nats on average"
        if without_noise(self.divergence_error):
            divergence += f" (standard error {self.divergence_error:.2g})"
        yield f"The probabilities of {second} diverge from those of {first} by {divergence}."
        if self.log_loss is not None:
            yield log_loss_sentence(self.log_loss, self.names)

    def _group_in_words(self, group: dict[str, Any]) -> str:
        return " and ".join(map(self._finding_in_words, group["findings"]))

    def _finding_in_words(self, finding: dict[str, Any]) -> str:
        if finding["state"] is None:
            return f"{label_in(self.about, finding['variable'])} missing"
        return f"{label_in(self.about, finding['variable'])} = {in_words(finding['state'])}"

    def _groups_section(self) -> Section:
        sentence = (
            "How often they disagree in each group, and its share of all disagreements. A row counts in the first "
            "that it fits."
        )
        rows: list[tuple[str, ...]] = [
            (self._group_in_words(group), percent(group["rate"]), percent(group["share"])) for group in self.groups
        ]
        bars = [group["share"] for group in self.groups]
        return Section(
            "Where they disagree", [sentence], ("Rows with", "Disagree", "Share"), rows, bars, are_shares=True
        )

    def _changes_section(self) -> Section:
        rows: list[tuple[str, ...]] = [
            (f"{change['first']} → {_decision_in_words(change['second'])}", percent(change["share"]))
            for change in self.changes
        ]
        shares = [change["share"] for change in self.changes]
        bars = shares if any(shares) else []
        return Section("How the decisions differ", [], (" → ".join(self.names), "Rows"), rows, bars, are_shares=True)

    def _witness_section(self) -> Section:
        witness = self.witness or {}
        rows: list[tuple[str, ...]] = [(label_in(self.about, name), in_words(state)) for name, state in witness.items()]
        return Section("One complete row on which they differ", [], ("Variable", "State"), rows, folded=True)


def without_decisions(differences: dict[str, list[Any]], names: tuple[str, str], about: About) -> Comparison:
    """The comparison of two networks for which no class was named."""
    return Comparison(
        target=None,
        agreement=math.nan,
        divergence=math.nan,
        standard_error=math.nan,
        divergence_error=math.nan,
        disagreements=pd.DataFrame(),
        where=[],
        same_decisions=None,
        witness=None,
        rows="no rows",
        notes=(),
        names=names,
        differences=differences,
        about=about,
    )


def _decision_in_words(label: Hashable | None) -> str:
    return "rules out every class" if label is None else str(label)
