"""The few findings that tell the rows on which two classifiers disagree from the rest.

Rules are learnt by sequential covering, as in Clark and Niblett's CN2, and each is grown for its F1 score.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from pgm_discrim.audit.compare.tallies import shares_by_code
from pgm_discrim.fitting.population import Population
from pgm_discrim.rows.domain import Domain
from pgm_discrim.support.arrays import Floats, Ints, Mask

_MOST_GROUPS = 5
"""More groups would cover more disagreements, and be harder to take in."""
_MOST_FINDINGS = 3
"""A rule with more findings would be more exact, and harder to read."""
_LEAST_GAIN = 1.1
"""One more finding must raise a rule's F1 score by this factor, to be worth the longer rule."""
_LEAST_SHARE = 0.05
"""The share of all disagreements that a group must hold, to be worth its line in the report."""
_LEAST_ROWS = 3
"""How many disagreeing rows of a sample a group must hold. Fewer show no pattern."""
_SCORE_DECIMALS = 12
"""Scores are compared to this many decimals, so that rounding errors do not choose among equal findings."""

_Rule = list[tuple[int, int]]
"""Findings that must all hold, as (variable, code) pairs. The code -1 asks for a missing value."""


def groups_of(
    domain: Domain, variables: Sequence[int], rows: Population, decisions: Ints, listed: bool
) -> list[dict[str, Any]]:
    """The groups of rows that hold most disagreements, for ``Comparison.groups``.

    ``decisions`` has a line for each classifier. ``listed`` says that the rows are all there are, and no sample.
    """
    disagreement = np.where(decisions[0] != decisions[1], rows.shares, 0.0)
    is_uncovered = np.ones(len(rows), dtype=bool)
    groups: list[dict[str, Any]] = []
    while len(groups) < _MOST_GROUPS and disagreement[is_uncovered].any():
        rule, is_covered = _grown_rule(domain, variables, rows, disagreement, is_uncovered)
        covered = disagreement[is_covered]
        share = float(covered.sum() / disagreement.sum())
        too_few_rows = not listed and np.count_nonzero(covered) < _LEAST_ROWS
        if not rule or share < _LEAST_SHARE or too_few_rows:
            break
        findings = [_named_finding(domain, variable, code) for variable, code in rule]
        rate = float(covered.sum() / rows.shares[is_covered].sum())
        groups.append({"findings": findings, "rate": rate, "share": share})
        is_uncovered &= ~is_covered
    return groups


def _named_finding(domain: Domain, variable: int, code: int) -> dict[str, Any]:
    """A finding by its names. The state of a missing value is None."""
    state = domain.states[variable][code] if code >= 0 else None
    return {"variable": domain.variables[variable], "state": state}


def _grown_rule(
    domain: Domain, variables: Sequence[int], rows: Population, disagreement: Floats, is_uncovered: Mask
) -> tuple[_Rule, Mask]:
    """A rule for the rows that no earlier rule covers, and which of those rows it covers.

    ``disagreement`` is a row's share if the decisions differ on it, and otherwise 0. A rule's score is half its F1
    score: the disagreement that it covers, over the sum of the share that it covers and all the disagreement.
    """
    total = disagreement[is_uncovered].sum()
    rule: _Rule = []
    is_covered = is_uncovered
    score = total / (rows.shares[is_uncovered].sum() + total)
    while variables and len(rule) < _MOST_FINDINGS:
        covered = np.flatnonzero(is_covered)
        covered_disagreement = disagreement[covered]
        covered_shares = rows.shares[covered]
        candidates = []
        for i in variables:
            codes = rows.codes[i, covered]
            hits = shares_by_code(codes, covered_disagreement, domain.sizes[i])
            sizes = shares_by_code(codes, covered_shares, domain.sizes[i])
            scores = (hits / (sizes + total)).round(_SCORE_DECIMALS)
            candidates.append((float(scores.max()), i, int(scores.argmax()) - 1))

        best_score, variable, code = max(candidates, key=lambda candidate: candidate[0])
        if best_score < _LEAST_GAIN * score:
            break
        rule.append((variable, code))
        is_covered = is_covered & (rows.codes[variable] == code)
        score = best_score
    return rule, is_covered
