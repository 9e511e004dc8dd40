"""The few findings that tell the rows on which two classifiers disagree from the rest.

Rules are learnt by sequential covering, as in Clark and Niblett's CN2, and each is grown for its F1 score.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from pgm_discrim.fitting.population import Population
from pgm_discrim.rows.domain import Domain
from pgm_discrim.support.arrays import Floats, Ints, Mask

_MOST_GROUPS, _MOST_FINDINGS = 5, 3
_LEAST_GAIN = 1.1  # One more finding must raise a rule's F1 score by this factor.
_LEAST_SHARE = 0.05  # Of all disagreements, that a group must hold.
_LEAST_ROWS = 3  # Disagreeing rows of a sample that a group must hold. Fewer show no pattern.


def groups_of(
    domain: Domain, variables: Sequence[int], rows: Population, picks: Ints, listed: bool
) -> list[dict[str, Any]]:
    """``Comparison.groups``. ``picks`` has each side's decisions, and ``listed`` says that the rows are no sample."""
    wrong = rows.shares * (picks[0] != picks[1])
    left, found = np.ones(len(wrong), dtype=bool), list[dict[str, Any]]()
    while len(found) < _MOST_GROUPS and wrong[left].any():
        rule, inside = _grown(domain, variables, rows, wrong, left)
        share = float(wrong[inside].sum() / wrong.sum())
        if not rule or share < _LEAST_SHARE or (not listed and np.count_nonzero(wrong[inside]) < _LEAST_ROWS):
            break
        findings = [
            {"variable": domain.variables[i], "state": domain.states[i][k] if k >= 0 else None} for i, k in rule
        ]
        found.append(
            {"findings": findings, "rate": float(wrong[inside].sum() / rows.shares[inside].sum()), "share": share}
        )
        left &= ~inside
    return found


def _grown(
    domain: Domain, variables: Sequence[int], rows: Population, wrong: Floats, left: Mask
) -> tuple[list[tuple[int, int]], Mask]:
    """A rule as (variable, code) pairs, and the rows that it covers of those that are ``left``."""
    rule, inside, whole = list[tuple[int, int]](), left, wrong[left].sum()
    score = whole / (rows.shares[left].sum() + whole)
    while variables and len(rule) < _MOST_FINDINGS:
        at, options = np.flatnonzero(inside), []
        weights = wrong[at], rows.shares[at]
        for i in variables:
            hits, sizes = (np.bincount(rows.codes[i, at] + 1, own, domain.sizes[i] + 1) for own in weights)
            scores = (hits / (sizes + whole)).round(12)
            options.append((float(scores.max()), i, int(scores.argmax()) - 1))
        best, i, k = max(options, key=lambda option: option[0])
        if best < _LEAST_GAIN * score:
            break
        rule, inside, score = [*rule, (i, k)], inside & (rows.codes[i] == k), best
    return rule, inside


def changes_of(domain: Domain, rows: Population, picks: Ints) -> list[dict[str, Any]]:
    """``Comparison.changes``."""
    differ, classes = picks[0] != picks[1], [*domain.classes, None]
    pairs, copies = np.unique(picks[:, differ], axis=1, return_inverse=True)
    shares = np.bincount(copies.ravel(), rows.shares[differ], pairs.shape[1])
    return [
        {"first": classes[pairs[0, k]], "second": classes[pairs[1, k]], "share": float(shares[k])}
        for k in np.argsort(-shares, kind="stable")
    ]
