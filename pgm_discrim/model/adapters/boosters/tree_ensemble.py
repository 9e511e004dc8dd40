"""Any library's boosted trees in one form, and from there as tables."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from pgm_discrim.core.coded_function import DOUBLE_TOLERANCE
from pgm_discrim.core.forests import Forest, Paths
from pgm_discrim.core.table import Table
from pgm_discrim.errors import TooLargeError
from pgm_discrim.model.adapters.boosters.booster import FeatureValues
from pgm_discrim.rows.domain import StateSpace
from pgm_discrim.support import limits
from pgm_discrim.support.arrays import Floats, Ints, Mask, Scope
from pgm_discrim.support.wording import KEEP_ANY, amount, counted, listing

_BYTES_PER_ENTRY = 24
"""The memory for one entry of a term: three floats, for itself, its copy in the look-up array, and a working copy."""
_DEPTH_MARGIN = 8
"""The depth that an error suggests must fit this many times over.

Trees fitted to a depth need not be the tops of the deep ones, and may take several times the room.
"""


@dataclass(frozen=True)
class Split:
    """A test of one feature: against ``threshold``, or else whether its code is one of ``codes``.

    Attributes
    ----------
    codes_go_left
        Whether the ``codes`` go left and all other codes right, or the other way round.
    gaps_go_left
        Whether a missing value goes left.
    marker_is_missing
        Whether the model's *marker* counts as a missing value at this split, as NaN does. The marker is the number
        given to XGBoost as ``missing``, or 0 for a sparse matrix or under LightGBM's ``zero_as_missing``.
    """

    feature: int
    threshold: float = np.nan
    codes: tuple[int, ...] | None = None
    codes_go_left: bool = True
    gaps_go_left: bool = False
    marker_is_missing: bool = False


class Branch(NamedTuple):
    """An inner node of a tree: its test, and its two children."""

    split: Split
    left: int
    right: int


@dataclass(frozen=True)
class Tree:
    """A tree's nodes, of which the first is the root.

    Attributes
    ----------
    branches
        The inner nodes, by their numbers. The other nodes are leaves.
    values
        For each node, what it adds if it is a leaf: a number, or one per class.
    output
        The class that a single number is added to, where there are more than two.
    """

    branches: Mapping[int, Branch]
    values: Any
    output: int = 0


class _Arc(NamedTuple):
    """The way into a node of the ensemble: its parent, the parent's test, and whether it is the left child.

    A root has the parent -1, and no test.
    """

    parent: int
    split: Split | None
    is_left: bool


class _EnsembleLeaf(NamedTuple):
    """A leaf's node in the ensemble, and the ``value`` that it adds: to the class ``output``, or one per class."""

    node: int
    output: int
    value: Any


class TreeEnsemble:
    """Boosted trees, as an implementation of the protocol ``Booster`` in ``booster.py``.

    The protocol describes the attributes that are not described here. Each library has a subclass, which reads its
    trees.
    """

    closed_right = True
    precision = DOUBLE_TOLERANCE
    constraints = "interaction_constraints"
    """The library's option that limits which features share a path."""
    marker_band: tuple[float, ...] = ()
    """Two thresholds, between which lies the marker: the number that the library may take for missing."""

    def __init__(self, trees: Iterable[Tree]) -> None:
        self.categories: dict[int, list[Any] | None] = {}
        self.with_gaps: set[int] = set()
        self.integer_categories: dict[int, list[int]] = {}
        self.raw_scores: Callable[[Any], Any] | None = None
        self._arcs: list[_Arc] = []  # One for each node of all the trees. A parent comes before its children.
        self._leaves: list[_EnsembleLeaf] = []
        for tree in trees:
            self._add(tree)
        self.splits = {arc.split for arc in self._arcs if arc.split is not None}
        self.thresholds = self._thresholds_by_feature()

    def _add(self, tree: Tree) -> None:
        """Append a tree's nodes, depth first."""
        pending = [(0, _Arc(parent=-1, split=None, is_left=False))]
        while pending:
            tree_node, arc = pending.pop()
            node = len(self._arcs)
            self._arcs.append(arc)
            if tree_node in tree.branches:
                split, left, right = tree.branches[tree_node]
                pending.append((left, _Arc(node, split, is_left=True)))
                pending.append((right, _Arc(node, split, is_left=False)))
            else:
                self._leaves.append(_EnsembleLeaf(node, tree.output, tree.values[tree_node]))

    def _thresholds_by_feature(self) -> dict[int, Floats]:
        """The numbers at which some split can change sides, in order, for each feature that is split as a number."""
        by_feature: dict[int, set[float]] = {}
        for split in self.splits:
            if split.codes is None:
                thresholds = by_feature.setdefault(split.feature, set())
                thresholds.add(split.threshold)
                if split.marker_is_missing:
                    thresholds.update(self.marker_band)
        return {feature: np.array(sorted(thresholds)) for feature, thresholds in by_feature.items()}

    def below(self, values: Floats, thresholds: Floats) -> Mask:
        """Which values are on the lower side of their thresholds. A value equal to its threshold is."""
        return values <= thresholds

    def scopes(self) -> Iterable[Scope]:
        """The different sets of features that the paths from a root to a leaf test."""
        return Paths.of(self._bare_forest).scopes

    @cached_property
    def _bare_forest(self) -> Forest:
        """The trees as a ``Forest`` that says only which feature leads into each node, with no tests or values."""
        parents = np.array([arc.parent for arc in self._arcs], dtype=np.intp)
        features = np.array([-1 if arc.split is None else arc.split.feature for arc in self._arcs], dtype=np.intp)
        return Forest(
            parent=parents,
            variable=features,
            start=np.zeros_like(parents),
            allowed=np.zeros(0, dtype=bool),
            leaves=np.array([leaf.node for leaf in self._leaves], dtype=np.intp),
            values=np.zeros((0, 0)),
        )

    def tables(self, features: Mapping[int, FeatureValues], domain: StateSpace, n_classes: int) -> list[Table]:
        """The sum of the trees, as one table for each set of variables that a path tests.

        ``features`` gives each feature's variable in ``domain``, and its value at each of that variable's states.
        """
        node_features = self._bare_forest.variable
        variables = np.array([features[j].variable if j >= 0 else -1 for j in node_features], dtype=np.intp)
        paths = Paths.of(self._bare_forest._replace(variable=variables))
        self._require_room(paths, domain, n_classes)
        starts, allowed = self._allowed_states(features)
        forest = paths.forest._replace(start=starts, allowed=allowed, values=self._leaf_values(n_classes))
        return Paths(forest, paths.scopes, paths.homes).tables(domain.sizes)

    def _allowed_states(self, features: Mapping[int, FeatureValues]) -> tuple[Ints, Mask]:
        """Which states lead into each node, as a ``Forest``'s ``start`` and ``allowed``. Equal splits share flags."""
        start_by_side = {}
        flags = [np.zeros(0, dtype=bool)]
        n_flags = 0
        for split in self.splits:
            goes_left = self._goes_left(split, features[split.feature].values)
            start_by_side[split, True] = n_flags
            start_by_side[split, False] = n_flags + len(goes_left)
            flags += [goes_left, ~goes_left]
            n_flags += 2 * len(goes_left)
        starts = [0 if arc.split is None else start_by_side[arc.split, arc.is_left] for arc in self._arcs]
        return np.array(starts, dtype=np.intp), np.concatenate(flags)

    def _leaf_values(self, n_classes: int) -> Floats:
        """What each leaf adds to the scores, shaped (leaves, classes), or (leaves, 1) if there are two classes."""
        n_outputs = 1 + max(leaf.output for leaf in self._leaves) if n_classes == 2 else n_classes
        values = np.zeros((len(self._leaves), n_outputs))
        for row, leaf in zip(values, self._leaves, strict=True):
            if np.size(leaf.value) > 1:
                row[:] = leaf.value
            else:
                row[leaf.output : leaf.output + 1] = leaf.value
        if n_outputs == 2:  # Two classes that were trained with a score each.
            return np.diff(values)
        return values

    def _goes_left(self, split: Split, values: Floats) -> Mask:
        """Which of these values of its feature the split sends left."""
        if split.codes is None:
            goes_left = self.below(values, np.array([split.threshold]))
        else:
            goes_left = np.isin(np.floor(values), split.codes) == split.codes_go_left
        is_gap = np.isnan(values)
        if split.marker_is_missing:
            band_start, band_end = self.marker_band
            is_gap |= self.below(values, np.array([band_start])) != self.below(values, np.array([band_end]))
        return np.where(is_gap, split.gaps_go_left, goes_left)

    def _require_room(self, paths: Paths, domain: StateSpace, n_classes: int) -> None:
        """Refuse terms that pass the memory limit, and say to what depth such trees would fit."""
        n_bytes = _bytes_needed(paths, domain, n_classes)
        if n_bytes <= limits.current.memory:
            return
        depth = self._depth_that_fits(paths.forest, domain, n_classes)
        widest = max(paths.scopes, key=domain.cells)
        cause = (
            f"The trees are too deep to tabulate. Their paths give {counted(len(paths.scopes), 'term')} with "
            f"{amount(sum(map(domain.cells, paths.scopes)))} cells, the largest over {listing(domain.names(widest))}."
        )
        way_out = (
            f"Fit with max_depth={depth}, at which such trees fit, or with {self.constraints} that keep each "
            f"path to a few columns. {KEEP_ANY}"
        )
        # The message reads "<cause> That needs about <size>, over the limit of <limit>. <way out>."
        raise TooLargeError(f"{cause} {limits.over_the_limit(n_bytes, 'That', way_out)}")

    def _depth_that_fits(self, forest: Forest, domain: StateSpace, n_classes: int) -> int:
        """The greatest depth, of at least 1, at which the trees' tops fit in memory with room to spare."""
        depths = np.zeros(len(self._arcs), dtype=np.intp)
        for node, arc in enumerate(self._arcs):
            if arc.parent >= 0:
                depths[node] = depths[arc.parent] + 1

        depth = 1
        while depth < depths.max():
            # Cut the trees one level further down.
            shallow_leaves = forest.leaves[depths[forest.leaves] <= depth]
            leaves = np.union1d(np.flatnonzero(depths == depth + 1), shallow_leaves)
            paths = Paths.of(forest._replace(leaves=leaves))
            if _bytes_needed(paths, domain, n_classes) * _DEPTH_MARGIN > limits.current.memory:
                break
            depth += 1
        return depth


def _bytes_needed(paths: Paths, domain: StateSpace, n_classes: int) -> int:
    """The memory that the terms of these paths take."""
    return _BYTES_PER_ENTRY * n_classes * sum(map(domain.cells, paths.scopes))
