"""The posteriors of several variables at once, with the probability of each row."""

from __future__ import annotations

import numpy as np

from pgm_discrim.inference.choice import MethodChoice, sampled_rows
from pgm_discrim.inference.protocol import KEEP_ALL, MARGINALS, SCORE, Posteriors, Query
from pgm_discrim.inference.tree.method import TreeMethod
from pgm_discrim.rows.domain import Domain
from pgm_discrim.rows.evidence import CLASS, Evidence
from pgm_discrim.rows.spelling import MISSING
from pgm_discrim.support.arrays import Floats, Scope, log, logsumexp, softmax

_BOTH_PASSES = 3.0  # A pass up and one down take about this many times as long as the pass up.
_SAMPLED_VARIABLES = 3  # After the first variable, at most this many have their cost estimated, and stand for the rest.


class PosteriorQuery:
    """Asks for some variables' posteriors, by the quickest of three ways.

    The ways are two passes on the junction tree, two passes of elimination, and one elimination for each variable,
    which may drop the others as barren nodes. Every cell of a row counts as evidence, including the class's and those
    of the variables that are asked about.
    """

    def __init__(self, methods: MethodChoice, domain: Domain, variables: Scope, query: Query) -> None:
        self._methods = methods
        self._domain = domain
        self._variables = variables
        self._marginals_query = query._replace(task=MARGINALS, dropping=KEEP_ALL)
        # The first query takes all tables, so that it also gives the row's probability.
        self._single_queries = [
            query._replace(task=SCORE, seed=i if turn else -1, keep=i) for turn, i in enumerate(variables)
        ]

    def __call__(self, evidence: Evidence) -> Posteriors:
        states, log_rows = self._by_quickest_way(evidence)
        is_possible = (log_rows > -np.inf) & ~np.isnan(states).any(axis=0)
        states[:, ~is_possible] = np.nan
        log_rows[~is_possible] = -np.inf
        return Posteriors(states, log_rows)

    def nanoseconds(self, evidence: Evidence) -> float:
        """An estimate of the time for each of these rows, which does not depend on earlier calls."""
        if self._variables == (self._domain.target,):
            return self._methods.nanoseconds(self._single_queries[0], sampled_rows(evidence))
        tree = self._methods.small
        if tree is not None:
            return _BOTH_PASSES * tree.nanoseconds(self._marginals_query, evidence)
        return min(self._elimination_nanoseconds(evidence))

    def _elimination_nanoseconds(self, evidence: Evidence) -> tuple[float, float]:
        """A row's time for all variables together, and for one after another, as a few of them suggest."""
        by_row = self._methods.by_row
        sample = sampled_rows(evidence)
        first_query, *other_queries = self._single_queries

        sampled_queries = other_queries[:: 1 + len(other_queries) // _SAMPLED_VARIABLES]
        sampled_times = [by_row.nanoseconds(query, sample) for query in sampled_queries]
        time_for_others = len(other_queries) * sum(sampled_times) / max(1, len(sampled_times))
        one_by_one = by_row.nanoseconds(first_query, sample) + time_for_others
        together = _BOTH_PASSES * by_row.nanoseconds(self._marginals_query, sample)
        return together, one_by_one

    def _by_quickest_way(self, evidence: Evidence) -> Posteriors:
        n_rows = len(evidence)
        if self._variables == (self._domain.target,) or not n_rows:
            return self._one_by_one(evidence)
        if evidence.joint_potentials:
            return self._by_marginals(evidence)
        if self._methods.small is not None:
            return self._on_tree(self._methods.small, evidence)

        together, one_by_one = self._elimination_nanoseconds(evidence)
        tree = self._methods.tree_quicker_than(n_rows * min(together, one_by_one) / _BOTH_PASSES, n_rows)
        if tree is not None:
            return self._on_tree(tree, evidence)
        return self._by_marginals(evidence) if together < one_by_one else self._one_by_one(evidence)

    def _on_tree(self, tree: TreeMethod, evidence: Evidence) -> Posteriors:
        """The posteriors from two passes on the tree. Rows with a potential on the class go to elimination."""
        states, log_rows = tree.normalized().posteriors(self._variables, evidence.without_potential(CLASS))
        log_rows += tree.propagation.log_z
        if CLASS in evidence.potentials:
            rows = evidence.potentials[CLASS].choices > 0
            states[:, rows], log_rows[rows] = self._by_marginals(evidence.where(rows))
        return Posteriors(states, log_rows)

    def _by_marginals(self, evidence: Evidence) -> Posteriors:
        """The posteriors from two passes of elimination, which give the marginals of all missing values."""
        answer = self._methods.by_row.answer(self._marginals_query, evidence)
        first_states = np.cumsum([0, *self._domain.sizes])
        wanted_states = [k for i in self._variables for k in range(first_states[i], first_states[i + 1])]

        sizes = self._domain.shape(self._variables)
        is_missing = (evidence.codes[list(self._variables)] == MISSING).repeat(sizes, axis=0)
        indicators = Evidence(evidence.codes).state_weights(self._variables, sizes)
        return Posteriors(np.where(is_missing, answer.marginals[wanted_states], indicators), answer.scores[0])

    def _one_by_one(self, evidence: Evidence) -> Posteriors:
        """The posteriors from one query for each variable."""
        scores = [self._single_scores(query, evidence) for query in self._single_queries]
        states = np.vstack([softmax(variable_scores) for variable_scores in scores])
        return Posteriors(states, logsumexp(scores[0], axis=0))

    def _single_scores(self, query: Query, evidence: Evidence) -> Floats:
        """The scores of the states of ``query.keep``. Where a row observes it, its other states get -inf."""
        variable = query.keep
        if (evidence.codes[variable] == MISSING).all():
            return self._methods.answer(query, evidence).scores
        blanked_codes = evidence.codes.copy()
        blanked_codes[variable] = MISSING
        allowed = Evidence(evidence.codes).state_weights([variable], [self._domain.sizes[variable]])
        return self._methods.answer(query, evidence.with_codes(blanked_codes)).scores + log(allowed)
