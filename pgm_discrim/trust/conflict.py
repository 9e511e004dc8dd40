"""Whether a row's findings are less likely together than apart."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from pgm_discrim.inference import CaseInference
from pgm_discrim.rows.evidence import Evidence, NumberOf

NOTABLE = math.log(2)
"""The conflict from which a report speaks of it: the findings are then half as likely together as apart."""
_TIE_DECIMALS = 9  # Changes in log-probability that agree to so many decimals count as equal.


class Conflict(NamedTuple):
    """How far a row's findings disagree. The last three fields are None unless the conflict is notable.

    Attributes
    ----------
    nats
        ln(Π p(finding) / p(row)).
    variable
        The one whose finding fits least.
    alone
        That finding's probability by itself. For a raw number, this and the next are the probabilities of its bin.
    given_others
        That finding's probability given the row's other findings.
    """

    nats: float
    variable: int | None = None
    alone: float | None = None
    given_others: float | None = None


def conflict_of(inference: CaseInference, row: Evidence, nanoseconds: float) -> Conflict | None:
    """Jensen's conflict measure. None for under two findings, an impossible row, or one that would take too long.

    The finding that fits least is the one whose probability the others lower most, and of equals the least probable.
    """
    n_variables = len(row.codes)
    findings = np.flatnonzero(row.has_finding)
    if len(findings) < 2:
        return None
    each_alone = np.arange(n_variables)[:, None] == findings

    # Inference gives log-probabilities up to a constant, which is that of the blank row.
    row_and_blank = inference.log_probabilities(Evidence.joined([row, Evidence.blank(n_variables)]), nanoseconds / 4)
    log_singles = inference.log_probabilities(row.keeping(each_alone), nanoseconds / 2)
    if row_and_blank is None or log_singles is None:
        return None
    log_row, log_blank = row_and_blank
    if log_row == -np.inf:
        return None
    log_alone = log_singles - log_blank
    nats = float(log_alone.sum() - (log_row - log_blank))

    log_others = inference.log_probabilities(row.keeping(~each_alone), nanoseconds) if nats >= NOTABLE else None
    if log_others is None:
        return Conflict(nats)
    log_given_others = log_row - log_others
    support = (log_given_others - log_alone).round(_TIE_DECIMALS)
    worst = int(np.lexsort((log_given_others, support))[0])
    variable = int(findings[worst])
    if NumberOf(variable) not in row.potentials:
        return Conflict(nats, variable, float(np.exp(log_alone[worst])), float(np.exp(log_given_others[worst])))

    # A raw number has only a density, so its bin is asked about.
    potentials = {key: potential for key, potential in row.potentials.items() if key != NumberOf(variable)}
    with_bin = Evidence(row.codes, potentials)
    only_bin = with_bin.keeping(each_alone[:, [worst]])
    log_bins = inference.log_probabilities(Evidence.joined([only_bin, with_bin]), nanoseconds)
    if log_bins is None:
        return Conflict(nats)
    alone, given_others = np.exp(log_bins - [log_blank, log_others[worst]]).tolist()
    return Conflict(nats, variable, alone, given_others)
