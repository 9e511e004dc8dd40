"""Whether a row's findings are less likely together than apart."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from pgm_discrim.inference import CaseInference
from pgm_discrim.rows.evidence import Evidence

NOTABLE = math.log(2)
"""The conflict from which a report speaks of it: the findings are then half as likely together as apart."""


class Conflict(NamedTuple):
    """ln(Π p(finding) / p(row)); and if that is notable, the variable that fits least, and its probabilities."""

    nats: float
    variable: int | None = None
    alone: float | None = None
    given_others: float | None = None


def conflict_of(inference: CaseInference, row: Evidence, nanoseconds: float) -> Conflict | None:
    """Jensen's conflict measure. None for under two findings, an impossible row, or one that would take too long.

    The finding that fits least is the one whose probability the others lower most, and of equals the least probable.
    """
    cells = np.flatnonzero(row.has_finding)
    if len(cells) < 2:
        return None
    each_alone = np.arange(len(row.codes))[:, None] == cells
    ends = inference.log_probabilities(Evidence.joined([row, Evidence.blank(len(row.codes))]), nanoseconds / 4)
    singles = inference.log_probabilities(row.keeping(each_alone), nanoseconds / 2)
    if ends is None or singles is None or ends[0] == -np.inf:
        return None
    alone = singles - ends[1]
    nats = float(alone.sum() - (ends[0] - ends[1]))
    rests = inference.log_probabilities(row.keeping(~each_alone), nanoseconds) if nats >= NOTABLE else None
    if rests is None:
        return Conflict(nats)
    given = ends[0] - rests
    k = int(np.lexsort((given, (given - alone).round(9)))[0])
    return Conflict(nats, int(cells[k]), float(np.exp(alone[k])), float(np.exp(given[k])))
