"""Any library's boosted trees in one form, and from there as tables."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pgm_discrim.core.coded_function import DOUBLE_TOLERANCE
from pgm_discrim.core.forests import Forest, Paths
from pgm_discrim.core.table import Table
from pgm_discrim.errors import TooLargeError
from pgm_discrim.model.adapters.boosters.booster import FeatureValues
from pgm_discrim.rows.domain import StateSpace
from pgm_discrim.support import limits
from pgm_discrim.support.arrays import Floats, Mask, Scope
from pgm_discrim.support.wording import KEEP_ANY, amount, counted, listing

_BYTES_PER_ENTRY = 24  # A term's entry, its copy in the look-up array, and one working copy.
_MARGIN = 8  # Trees fitted to a depth need not be the tops of the deep ones, and may take several times the room.


@dataclass(frozen=True)
class Split:
    """A test of one feature: against ``threshold``, or else whether its code is one of ``codes``.

    Attributes
    ----------
    codes_go_left
        Whether those codes go left, and the others right.
    gaps_go_left
        Where a missing value goes.
    has_marker
        Whether the number that marks a missing value goes there too.
    """

    feature: int
    threshold: float = np.nan
    codes: tuple[int, ...] | None = None
    codes_go_left: bool = True
    gaps_go_left: bool = False
    has_marker: bool = False


@dataclass(frozen=True)
class Tree:
    """A tree's nodes, of which the first is the root.

    Attributes
    ----------
    splits
        ``{node: (its test, left child, right child)}``. The other nodes are leaves.
    values
        For each node, what it adds if it is a leaf: a number, or one per class.
    output
        The class that a single number is added to, where there are more than two.
    """

    splits: Mapping[int, tuple[Split, int, int]]
    values: Any
    output: int = 0


class TreeEnsemble:
    """A ``Booster`` made of trees. Each library's subclass reads them."""

    closed_right = True
    precision = DOUBLE_TOLERANCE
    constraints = "interaction_constraints"
    """The library's option that limits which features share a path."""
    marker_band: tuple[float, ...] = ()
    """Two thresholds, between which are the numbers that the library may take for missing."""

    def __init__(self, trees: Iterable[Tree]) -> None:
        self.categories: dict[int, list[Any] | None] = {}
        self.with_gaps: set[int] = set()
        self.numbered: dict[int, list[int]] = {}
        self.raw_scores: Callable[[Any], Any] | None = None
        self._nodes: list[tuple[int, Split | None, bool]] = []  # The parent, its test, and whether this is its left.
        self._leaves: list[tuple[int, int, Any]] = []
        for tree in trees:
            pending: list[tuple[int, tuple[int, Split | None, bool]]] = [(0, (-1, None, False))]
            while pending:
                node, entry = pending.pop()
                place = len(self._nodes)
                self._nodes.append(entry)
                if node in tree.splits:
                    split, left, right = tree.splits[node]
                    pending += [(left, (place, split, True)), (right, (place, split, False))]
                else:
                    self._leaves.append((place, tree.output, tree.values[node]))
        self.splits = {split for _, split, _ in self._nodes if split is not None}
        found: dict[int, set[float]] = {}
        for split in self.splits:
            if split.codes is None:
                found.setdefault(split.feature, set()).update([split.threshold, *(self.marker_band * split.has_marker)])
        self.thresholds = {j: np.array(sorted(own)) for j, own in found.items()}

    def below(self, values: Floats, thresholds: Floats) -> Mask:
        return values <= thresholds

    def scopes(self) -> Iterable[Scope]:
        return Paths.of(self._shape).scopes

    @cached_property
    def _shape(self) -> Forest:
        """The forest over features, with no tests and no values."""
        parent = np.array([parent for parent, _, _ in self._nodes], dtype=np.intp)
        feature = np.array([-1 if split is None else split.feature for _, split, _ in self._nodes], dtype=np.intp)
        leaves = np.array([node for node, _, _ in self._leaves], dtype=np.intp)
        return Forest(parent, feature, np.zeros_like(parent), np.zeros(0, dtype=bool), leaves, np.zeros((0, 0)))

    def tables(self, features: Mapping[int, FeatureValues], domain: StateSpace, n_classes: int) -> list[Table]:
        variable = np.array([features[j].variable if j >= 0 else -1 for j in self._shape.variable], dtype=np.intp)
        paths = Paths.of(self._shape._replace(variable=variable))
        self._require_room(paths, domain, n_classes)
        starts, flags = {}, [np.zeros(0, dtype=bool)]
        end = 0
        for split in self.splits:
            left = self._goes_left(split, features[split.feature].values)
            starts[split, True], starts[split, False] = end, end + len(left)
            flags += [left, ~left]
            end += 2 * len(left)
        start = np.array([0 if split is None else starts[split, left] for _, split, left in self._nodes], dtype=np.intp)
        values = np.zeros(
            (len(self._leaves), 1 + max(output for _, output, _ in self._leaves) if n_classes == 2 else n_classes)
        )
        for row, (_, output, value) in zip(values, self._leaves, strict=True):
            row[slice(None) if np.size(value) > 1 else slice(output, output + 1)] = value
        if values.shape[1] == 2:  # Two classes that were trained with a score each.
            values = np.diff(values)
        forest = paths.forest._replace(start=start, allowed=np.concatenate(flags), values=values)
        return Paths(forest, paths.scopes, paths.homes).tables(domain.sizes)

    def _goes_left(self, split: Split, values: Floats) -> Mask:
        if split.codes is None:
            left = self.below(values, np.array([split.threshold]))
        else:
            left = np.isin(np.floor(values), split.codes) == split.codes_go_left
        gaps = np.isnan(values)
        if split.has_marker:
            gaps |= np.not_equal(*(self.below(values, np.array([end])) for end in self.marker_band))
        return np.where(gaps, split.gaps_go_left, left)

    def _require_room(self, paths: Paths, domain: StateSpace, n_classes: int) -> None:
        """Refuse terms that pass the memory limit, and say to what depth such trees would fit."""

        def size(scopes: list[Scope]) -> int:
            return _BYTES_PER_ENTRY * n_classes * sum(map(domain.cells, scopes))

        if size(paths.scopes) <= limits.current.memory:
            return
        forest, depths = paths.forest, np.zeros(len(self._nodes), dtype=np.intp)
        for node, (parent, _, _) in enumerate(self._nodes):
            depths[node] = 0 if parent < 0 else depths[parent] + 1
        depth = 1
        while depth < depths.max():
            ends = np.union1d(np.flatnonzero(depths == depth + 1), forest.leaves[depths[forest.leaves] <= depth])
            if size(Paths.of(forest._replace(leaves=ends)).scopes) * _MARGIN > limits.current.memory:
                break
            depth += 1
        widest = max(paths.scopes, key=domain.cells)
        what = (
            f"The trees are too deep to tabulate. Their paths give {counted(len(paths.scopes), 'term')} with "
            f"{amount(sum(map(domain.cells, paths.scopes)))} cells, the largest over {listing(domain.names(widest))}. "
            "That"
        )
        way_out = (
            f"Fit with max_depth={depth}, at which such trees fit, or with {self.constraints} that keep each "
            f"path to a few columns. {KEEP_ANY}"
        )
        raise TooLargeError(limits.over_the_limit(size(paths.scopes), what, way_out))
