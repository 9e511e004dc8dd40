"""The posteriors of several variables at once, with the probability of each row."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pgm_discrim.inference.choice import MethodChoice, sampled_rows
from pgm_discrim.inference.protocol import KEEP_ALL, MARGINALS, SCORE, Query
from pgm_discrim.rows.domain import Domain
from pgm_discrim.rows.evidence import CLASS, Evidence
from pgm_discrim.rows.spelling import MISSING
from pgm_discrim.support.arrays import Floats, Scope, log, logsumexp, softmax

_BOTH_PASSES = 3.0  # A pass up and one down take about so many times as long as the pass up.
_SAMPLED_VARIABLES = 3


class Posteriors(NamedTuple):
    """``states`` has p(state | row) for each state of some variables in turn, shaped (states, rows).

    ``log_rows`` has ln p(row), up to a constant that all rows share. Where that is -inf, the states are NaN.
    """

    states: Floats
    log_rows: Floats


class PosteriorQuery:
    """Asks for some variables' posteriors, by the quickest of three ways.

    Those are two passes on the junction tree, two passes of elimination, and an elimination for each variable, which
    may drop the others as barren nodes. Every cell of a row counts, also the class's and those of the variables.
    """

    def __init__(self, methods: MethodChoice, domain: Domain, variables: Scope, query: Query) -> None:
        self._methods, self._domain, self._variables = methods, domain, variables
        self._each = [query._replace(task=SCORE, seed=i if turn else -1, keep=i) for turn, i in enumerate(variables)]
        self._together = query._replace(task=MARGINALS, dropping=KEEP_ALL)

    def __call__(self, evidence: Evidence) -> Posteriors:
        found = self._quickest(evidence)
        possible = (found[-1] > -np.inf) & ~np.isnan(found[:-1]).any(axis=0)
        found[:-1, ~possible], found[-1, ~possible] = np.nan, -np.inf
        return Posteriors(found[:-1], found[-1])

    def nanoseconds(self, evidence: Evidence) -> float:
        """An estimate for each of these rows, which does not depend on earlier calls."""
        if self._variables == (self._domain.target,):
            return self._methods.nanoseconds(self._each[0], evidence)
        tree = self._methods.small
        return _BOTH_PASSES * tree.nanoseconds(self._together, evidence) if tree else min(self._by_row_costs(evidence))

    def _by_row_costs(self, evidence: Evidence) -> tuple[float, float]:
        """A row's nanoseconds for all variables together, and for one after another, as a few of them suggest."""
        by_row, sample, (first, *others) = self._methods.by_row, sampled_rows(evidence), self._each
        some = [by_row.nanoseconds(query, sample) for query in others[:: 1 + len(others) // _SAMPLED_VARIABLES]]
        each = by_row.nanoseconds(first, sample) + len(others) * sum(some) / max(1, len(some))
        return _BOTH_PASSES * by_row.nanoseconds(self._together, sample), each

    def _quickest(self, evidence: Evidence) -> Floats:
        """The states' probabilities, with ``log_rows`` below them."""
        if self._variables == (self._domain.target,) or not len(evidence):
            return self._one_by_one(evidence)
        if evidence.joint_potentials:
            return self._by_marginals(evidence)
        if (tree := self._methods.small) is None:
            together, each = self._by_row_costs(evidence)
            tree = self._methods.tree_quicker_than(len(evidence) * min(together, each) / _BOTH_PASSES, len(evidence))
            if tree is None:
                return self._by_marginals(evidence) if together < each else self._one_by_one(evidence)
        found = tree.normalized().posteriors(self._variables, evidence.without_potential(CLASS))
        found[-1] += tree.propagation.log_z
        if CLASS in evidence.potentials:
            again = evidence.potentials[CLASS].choices > 0
            found[:, again] = self._by_marginals(evidence.where(again))
        return found

    def _by_marginals(self, evidence: Evidence) -> Floats:
        answer = self._methods.by_row.answer(self._together, evidence)
        sizes = self._domain.shape(self._variables)
        first = np.cumsum([0, *self._domain.sizes])
        marginals = answer.marginals[[k for i in self._variables for k in range(first[i], first[i + 1])]]
        is_missing = (evidence.codes[list(self._variables)] == MISSING).repeat(sizes, axis=0)
        certain = Evidence(evidence.codes).state_weights(self._variables, sizes)
        return np.vstack([np.where(is_missing, marginals, certain), answer.scores])

    def _one_by_one(self, evidence: Evidence) -> Floats:
        scores = []
        for query in self._each:
            if (evidence.codes[query.keep] == MISSING).all():
                scores.append(self._methods.answer(query, evidence).scores)
                continue
            without = evidence.codes.copy()
            without[query.keep] = MISSING
            allowed = Evidence(evidence.codes).state_weights([query.keep], [self._domain.sizes[query.keep]])
            scores.append(self._methods.answer(query, evidence.with_codes(without)).scores + log(allowed))
        return np.vstack([*map(softmax, scores), logsumexp(scores[0], axis=0)])
