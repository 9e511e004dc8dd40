"""What a refit of a network's CPDs moved."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

from pgm_discrim.render.output import Rendered
from pgm_discrim.render.sections import Section, json_ready, names
from pgm_discrim.support.public import public
from pgm_discrim.support.wording import counted

_NO_CHANGE = 5e-5  # The printed report leaves out tables that changed by less, which would show as 0.0 points.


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
        tables = [
            table | {"given": {str(name): state for name, state in table["given"].items()}} for table in self.tables
        ]
        plain: dict[str, Any] = json_ready(
            vars(self) | {"log_likelihood_gain": self.log_likelihood_gain, "tables": tables}
        )
        return plain

    def _content(self) -> tuple[str, list[Section]]:
        moved = [table for table in self.tables if table["change"] >= _NO_CHANGE]
        sentences = [
            f"The log-likelihood went from {self.log_likelihood_before:,.1f} to {self.log_likelihood_after:,.1f}, a "
            f"change of {self.log_likelihood_gain:+,.1f} nats.",
            f"The decision changed on {self.changed_decisions:.2%} of the rows.",
        ]
        if self.log_loss_before is not None:
            sentences.append(f"Their log-loss went from {self.log_loss_before:.4f} to {self.log_loss_after:.4f}.")
        most = f", most of all {names(table['variable'] for table in moved[:3])}" if moved else ""
        sentences.append(f"{len(moved):,} of {counted(len(self.tables), 'table')} changed{most}.")
        if self.unobserved:
            sentences.append(f"No row has {names(self.unobserved)}, so only decisions on complete rows are guaranteed.")
        if self.shares_differ:
            own = max(self.class_shares, key=lambda entry: round(abs(entry["network"] - entry["data"]), 9))
            sentences.insert(
                0,
                f"The class shares differ: {own['class']} has {own['network']:.1%} in the network and "
                f"{own['data']:.1%} in the data. If the same classes are just more or less common here, use "
                "with_prevalence: a refit that keeps f keeps the old odds.",
            )
        others = [(str(entry["variable"]), f"{entry['changed']:.1%}") for entry in self.other_decisions]
        if others:
            listed = names((f"{name} ({share})" for name, share in others), 3)
            sentences.append(f"Decisions on other nodes changed too: {listed}.")
        shares = [
            (str(entry["class"]), f"{entry['network']:.1%}", f"{entry['data']:.1%}") for entry in self.class_shares
        ]
        lines: list[tuple[str, ...]] = [
            (str(t["variable"]), f"{100 * t['change']:.2f}", f"{t['before']:.3f} → {t['after']:.3f}", _cell(t))
            for t in moved
        ]
        about = "Change is the probability that moved, in points, on average over the rows."
        title = f"Refit for {self.target}, on {counted(self.n_rows, 'row')} ({self.n_incomplete:,} with missing values)"
        title += f", of total weight {self.weight:,.6g}" * (self.weight != self.n_rows)
        header = ("Table", "Change", "Main cell", "Which is")
        return title, [
            Section("In short", sentences + self.notes),
            *[Section("Tables", [about], header, lines)] * bool(lines),
            *[Section("Class shares", [], ("Class", "Network", "Data"), [*shares])] * bool(shares),
            *[Section("Decisions on other nodes", [], ("Node", "Rows changed"), [*others])] * bool(others),
        ]


def _cell(table: dict[str, Any]) -> str:
    given = names(f"{name}={state}" for name, state in table["given"].items())
    return f"P({table['state']} | {given})" if given else f"P({table['state']})"
