"""Whether a row's findings are less likely together than apart."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from pgm_discrim.inference import Evidence
from pgm_discrim.rows.spelling import MISSING
from pgm_discrim.support.arrays import Codes

NOTABLE = math.log(2)
"""The conflict from which a report speaks of it: the findings are then half as likely together as apart."""


class Conflict(NamedTuple):
    """ln(Π p(finding) / p(row)); and if that is notable, the variable that fits least, and its probabilities."""

    nats: float
    variable: int | None = None
    alone: float | None = None
    given_others: float | None = None


def conflict_of(evidence: Evidence, row: Codes, nanoseconds: float) -> Conflict | None:
    """Jensen's conflict measure. None for under two findings, an impossible row, or one that would take too long.

    The finding that fits least is the one whose probability the others lower most, and of equals the least probable.
    """
    cells = np.flatnonzero(row != MISSING)
    if len(cells) < 2:
        return None
    own, without = np.arange(len(row))[:, None] == cells, np.int16(MISSING)
    ends = evidence.log_probabilities(np.column_stack([row, np.full_like(row, MISSING)]), nanoseconds / 4)
    singles = evidence.log_probabilities(np.where(own, row[:, None], without), nanoseconds / 2)
    if ends is None or singles is None or ends[0] == -np.inf:
        return None
    alone = singles - ends[1]
    nats = float(alone.sum() - (ends[0] - ends[1]))
    rests = evidence.log_probabilities(np.where(own, without, row[:, None]), nanoseconds) if nats >= NOTABLE else None
    if rests is None:
        return Conflict(nats)
    given = ends[0] - rests
    k = int(np.lexsort((given, (given - alone).round(9)))[0])
    return Conflict(nats, int(cells[k]), float(np.exp(alone[k])), float(np.exp(given[k])))
