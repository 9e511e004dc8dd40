"""What a refit of a network's CPDs moved."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

from pgm_discrim.render.about import (
    About,
    about_dict,
    label_in,
)
from pgm_discrim.render.output import Rendered
from pgm_discrim.render.sections import Section, json_ready, names
from pgm_discrim.support.public import public
from pgm_discrim.support.wording import counted

_NO_CHANGE = 5e-5  # The printed report leaves out tables that changed by less, which would show as 0.0 points.
_MOST_NAMED = 3  # The summary names this many of the most changed tables, and of the most changed decisions.
_SHARE_DIGITS = 9  # Gaps between class shares are rounded, so that noise cannot choose between two equal ones.


@public
@dataclass(frozen=True, repr=False)
class RefitReport(Rendered):
    """What a parameter estimator moved: its ``report_``. It prints as text, and shows as HTML in a notebook.

    Its figures are on the rows that were fitted, by their weights, so new rows will show smaller gains. "Before" is the
    network as it was given, or the fit's starting point if it lacked CPDs.

    Attributes
    ----------
    target
        The class variable.
    n_rows, n_incomplete
        The rows that were used, and those of them with a missing value or no label.
    weight
        Their total weight.
    impossible_rows
        The index labels of the rows that the network rules out, which were left out.
    unobserved
        The variables of the kept f that no row has.
    log_likelihood_before, log_likelihood_after
        Σ weight · ln p(the row's observed cells), without the pseudo-counts.
    log_loss_before, log_loss_after
        The mean of −ln p(label | the row's other cells), or None if no row has a label.
    changed_decisions
        The share of the rows, missing values and all, whose most probable class changed.
    tables
        A dict for each CPD, the most changed first. ``change`` is the probability that moved between the states of its
        ``variable``, on average over the rows. The cell that counts most in that went from ``before`` to ``after``,
        and is the probability of ``state``, ``given`` the parents' states.
    equivalent_sample_size
        The pseudo-counts. It is infinite if validation found it best not to train.
    converged, n_iter
        Whether the fit reached a maximum, and its rounds of EM or iterations of training.
    notes
        Anything else to know, in sentences.
    class_shares, shares_differ
        Each ``class`` with its share in the ``network`` before the fit and in the ``data``, by EM where labels are
        missing; and whether they differ by an odds ratio of over 1.25, and by more than chance.
    other_decisions
        Each other ``variable`` whose most probable state, given a row's other cells, ``changed`` on some share of the
        rows; the most changed first. It is measured on up to 1,000 rows, and on fewer for a large network.
    n_sampled
        How many rows that was, or None if it was all of them.
    about
        The model, the data and the version that the report's first lines name.
    """

    target: Hashable
    n_rows: int
    n_incomplete: int
    weight: float
    impossible_rows: tuple[Hashable, ...]
    unobserved: tuple[Hashable, ...]
    log_likelihood_before: float
    log_likelihood_after: float
    log_loss_before: float | None
    log_loss_after: float | None
    changed_decisions: float
    tables: list[dict[str, Any]]
    equivalent_sample_size: float
    converged: bool
    n_iter: int
    notes: list[str] = field(default_factory=list)
    class_shares: Sequence[dict[str, Any]] = ()
    shares_differ: bool = False
    other_decisions: Sequence[dict[str, Any]] = ()
    n_sampled: int | None = None
    about: About | None = None

    @property
    def log_likelihood_gain(self) -> float:
        """The log-likelihood after, less that before."""
        return self.log_likelihood_after - self.log_likelihood_before

    def to_dict(self) -> dict[str, Any]:
        """The whole report as plain data.

        Returns
        -------
        dict
            The attributes by name, ready for ``json.dumps``. An infinite number, or a name that JSON lacks, is text.
        """
        tables = []
        for table in self.tables:
            parent_states = {str(name): state for name, state in table["given"].items()}
            tables.append(table | {"given": parent_states})
        attributes = vars(self) | {"log_likelihood_gain": self.log_likelihood_gain, "tables": tables}
        attributes["about"] = about_dict(self.about)
        plain: dict[str, Any] = json_ready(attributes)
        return plain

    def _content(self) -> tuple[str, list[Section]]:
        rows = f"{counted(self.n_rows, 'row')} ({self.n_incomplete:,} with missing values)"
        title = f"Refit for {label_in(self.about, self.target)}, on {rows}"
        if self.weight != self.n_rows:
            title += f", of total weight {self.weight:,.6g}"

        moved_tables = [self._labelled(table) for table in self.tables if table["change"] >= _NO_CHANGE]
        sections = [Section("In short", self._summary(moved_tables) + self.notes)]
        if moved_tables:
            sections.append(_tables_section(moved_tables))
        if self.class_shares:
            sections.append(_class_shares_section(self.class_shares))
        if self.other_decisions:
            sections.append(self._other_decisions_section())
        return title, sections

    def _summary(self, moved_tables: list[dict[str, Any]]) -> list[str]:
        """The sentences that open the report. ``moved_tables`` are the ``tables`` whose change is visible."""
        sentences = []
        if self.shares_differ:
            sentences.append(_class_shares_sentence(self.class_shares))
        sentences.append(
            f"The log-likelihood went from {self.log_likelihood_before:,.1f} to {self.log_likelihood_after:,.1f}, a "
            f"change of {self.log_likelihood_gain:+,.1f} nats."
        )
        sentences.append(f"The decision changed on {self.changed_decisions:.2%} of the rows.")
        if self.log_loss_before is not None:
            sentences.append(f"Their log-loss went from {self.log_loss_before:.4f} to {self.log_loss_after:.4f}.")

        tables_changed = f"{len(moved_tables):,} of {counted(len(self.tables), 'table')} changed"
        if moved_tables:
            tables_changed += f", most of all {names(table['variable'] for table in moved_tables[:_MOST_NAMED])}"
        sentences.append(f"{tables_changed}.")

        if self.unobserved:
            sentences.append(f"No row has {names(self.unobserved)}, so only decisions on complete rows are guaranteed.")
        if self.other_decisions:
            nodes = (
                f"{label_in(self.about, entry['variable'])} ({entry['changed']:.1%})" for entry in self.other_decisions
            )
            sentences.append(
                f"Decisions on other nodes changed too, {self._where_measured}: {names(nodes, _MOST_NAMED)}."
            )
        return sentences

    @property
    def _where_measured(self) -> str:
        """The rows that ``other_decisions`` is about."""
        return "on these rows" if self.n_sampled is None else f"in a sample of {counted(self.n_sampled, 'row')}"

    def _labelled(self, table: dict[str, Any]) -> dict[str, Any]:
        """One of the ``tables``, with labels for its nodes' names."""
        given = {label_in(self.about, name): state for name, state in table["given"].items()}
        return table | {"variable": label_in(self.about, table["variable"]), "given": given}

    def _other_decisions_section(self) -> Section:
        lines: list[tuple[str, ...]] = [
            (label_in(self.about, entry["variable"]), f"{entry['changed']:.1%}") for entry in self.other_decisions
        ]
        explanation = f"How often a node's most probable state changed, {self._where_measured}."
        return Section("Decisions on other nodes", [explanation], ("Node", "Rows changed"), lines)


def _class_shares_sentence(class_shares: Sequence[dict[str, Any]]) -> str:
    """Advice that names the class whose share differs most between the network and the data."""
    widest = max(class_shares, key=lambda entry: round(abs(entry["network"] - entry["data"]), _SHARE_DIGITS))
    return (
        f"The class shares differ: {widest['class']} has {widest['network']:.1%} in the network and "
        f"{widest['data']:.1%} in the data. This refit keeps the old odds. If the same classes are just "
        "more or less common here, use with_prevalence."
    )


def _tables_section(tables: list[dict[str, Any]]) -> Section:
    lines: list[tuple[str, ...]] = []
    for table in tables:
        points = f"{100 * table['change']:.2f}"
        main_cell = f"{table['before']:.3f} → {table['after']:.3f}"
        lines.append((str(table["variable"]), points, main_cell, _main_cell_name(table)))
    explanation = "Change is the probability that moved, in points, on average over the rows."
    return Section("Tables", [explanation], ("Table", "Change", "Main cell", "Which is"), lines)


def _main_cell_name(table: dict[str, Any]) -> str:
    """The cell that counts most in a table's change, written as in ``P(yes | smoke=no)``."""
    parent_states = names(f"{name}={state}" for name, state in table["given"].items())
    return f"P({table['state']} | {parent_states})" if parent_states else f"P({table['state']})"


def _class_shares_section(class_shares: Sequence[dict[str, Any]]) -> Section:
    lines: list[tuple[str, ...]] = [
        (str(entry["class"]), f"{entry['network']:.1%}", f"{entry['data']:.1%}") for entry in class_shares
    ]
    return Section("Class shares", [], ("Class", "Network", "Data"), lines)
