"""The junction tree as a ``Method``. Its pass is vectorised over rows, but visits every cell whatever they observe."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pgm_discrim.core.decisions import given_labels
from pgm_discrim.core.lookup import Layout
from pgm_discrim.core.table import Table, has_zeros_without_class
from pgm_discrim.errors import InputError
from pgm_discrim.inference.protocol import COUNTS, DRAW, MODES, SCORE, Answer, Query
from pgm_discrim.inference.tree.junction_tree import JunctionTree
from pgm_discrim.inference.tree.propagation import Propagation
from pgm_discrim.rows.evidence import Evidence
from pgm_discrim.support.arrays import Floats, logsumexp
from pgm_discrim.support.wording import smoothing_advice

CELL_NANOSECONDS = 0.6  # One cell of the tree, with its links, for one row. Measured on pgmpy's networks.


def no_distribution() -> InputError:
    """The error for a model whose zeros rule out every row."""
    return InputError(f"The model's zeros rule out every row, so it is no distribution. {smoothing_advice()}")


def tree_supports(query: Query, evidence: Evidence, target: int) -> bool:
    """Whether a tree, which may not be built yet, would take the query. Only its scores take potentials."""
    if evidence.potentials and (query.task != SCORE or evidence.joint_potentials):
        return False
    if query.task == SCORE:
        return (query.seed, query.keep) in ((-1, -1), (-1, target), (target, target))
    return query.task == COUNTS or (query.task in (DRAW, MODES) and query.seed < 0)


class TreeMethod:
    """Answers queries by message passing. ``COUNTS`` needs the ``layout`` of the tables' cells."""

    def __init__(self, tree: JunctionTree, tables: Sequence[Table], layout: Layout | None = None) -> None:
        self.tree = tree
        self.propagation = Propagation(tree, tree.load(tables))
        self._has_zeros_without_class = has_zeros_without_class(tables)
        if layout is not None:
            self._to_tree = tree.projection(layout)
            self._from_tree = self._to_tree.T.tocsr()

    def set_cells(self, logs: Floats) -> None:
        """Give the tables new values, in the order of ``layout``."""
        self.propagation = Propagation(self.tree, self._to_tree @ logs)

    def normalized(self) -> Propagation:
        """The propagation, if it gives some row a positive probability."""
        if self.propagation.log_z == -np.inf:
            raise no_distribution()
        return self.propagation

    def nanoseconds(self, query: Query, evidence: Evidence) -> float:
        return CELL_NANOSECONDS * self.tree.size

    def answer(
        self, query: Query, evidence: Evidence, rng: np.random.Generator | None = None, weights: Floats | None = None
    ) -> Answer:
        if weights is not None:
            log_rows, counts = self.propagation.expect(evidence.codes, weights)
            return Answer(log_rows[None] + self.propagation.log_z, counts=self._from_tree @ counts)
        if query.task != SCORE:
            return Answer(filled=self.normalized().fill(evidence.codes, rng))
        if query.seed >= 0:
            scores = self.propagation.log_joint(evidence)
            if self._has_zeros_without_class:
                # The zero may be in a table that the row separates from the class. Only elimination can tell.
                scores[:, scores.max(axis=0) == -np.inf] = np.nan
            return Answer(scores)

        scores = self.normalized().log_joint(evidence) + self.propagation.log_z
        if query.keep >= 0:
            return Answer(scores)
        labelled_scores = given_labels(scores, evidence.codes[-1])
        return Answer(logsumexp(labelled_scores, axis=0)[None])
