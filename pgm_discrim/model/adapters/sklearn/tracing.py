"""Which input columns can interact in a fitted scikit-learn model, read from its structure."""

from __future__ import annotations

import contextlib
import math
import numbers
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import combinations, pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import compose, ensemble, impute, model_selection, multiclass, naive_bayes, pipeline, preprocessing, svm
from sklearn.feature_selection import SelectorMixin

from pgm_discrim.errors import InputError
from pgm_discrim.model.adapters.boosters.recognition import is_booster, is_sklearn_booster, read_booster
from pgm_discrim.rows.domain import bin_states
from pgm_discrim.rows.matching import Matcher
from pgm_discrim.rows.spelling import UNKNOWN, is_missing

MAX_TERMS = 200_000
"""The most terms that a polynomial kernel is expanded into."""

_COLUMNWISE = (
    preprocessing.Binarizer,
    preprocessing.MaxAbsScaler,
    preprocessing.MinMaxScaler,
    preprocessing.PowerTransformer,
    preprocessing.QuantileTransformer,
    preprocessing.RobustScaler,
    preprocessing.StandardScaler,
)
_NAIVE_BAYES = (
    naive_bayes.BernoulliNB,
    naive_bayes.CategoricalNB,
    naive_bayes.ComplementNB,
    naive_bayes.GaussianNB,
    naive_bayes.MultinomialNB,
)


@dataclass(frozen=True)
class Feature:
    """A column at some step of a pipeline: the input columns it depends on.

    It is ``raw`` if it is one of them unchanged, and ``rising`` if it never falls as that one grows.
    """

    inputs: frozenset[int]
    raw: bool = False
    rising: bool = False


@dataclass
class Trace:
    """What following the input columns through a model found. Inputs go by position.

    Attributes
    ----------
    categories
        The categories that encoders learnt for each input.
    cuts
        The least number in each bin of an input but the first, over all its discretisers and thresholds.
    gap_marks
        The values, other than NaN, that an imputer replaces in each input.
    coded
        The inputs that reach a naive Bayes model unencoded, as the integers 0, 1, ...
    used
        The inputs that reach the classifier.
    scopes
        Sets of inputs such that the score is a sum of one function of each, unless there is an obstacle.
    obstacle
        Why the score is not known to be such a sum, for a message; or empty.
    steps
        The transformers that come before the classifier, in order.
    boosted
        The classifier and its features, if it is a boosted model whose features each depend on one input. Then
        ``used`` and ``scopes`` are left for ``read_boosted`` to fill.
    closed_right
        The binned inputs whose bins hold their upper ends.
    """

    categories: dict[int, list[Any]] = field(default_factory=dict)
    cuts: dict[int, set[float]] = field(default_factory=dict)
    gap_marks: dict[int, list[Any]] = field(default_factory=dict)
    coded: set[int] = field(default_factory=set)
    used: set[int] = field(default_factory=set)
    scopes: set[frozenset[int]] = field(default_factory=set)
    obstacle: str = ""
    steps: list[Any] = field(default_factory=list)
    boosted: tuple[Any, list[Feature]] | None = None
    closed_right: set[int] = field(default_factory=set)

    def transform(self, table: Any) -> Any:
        """The classifier's features for a table of inputs."""
        for step in self.steps:
            table = table if step is None or isinstance(step, str) else step.transform(table)
        return table

    def learn(self, feature: Feature, states: Sequence[Any]) -> Feature:
        """Record an encoder's ``states`` if it reads an input unchanged, and return the encoded feature."""
        if feature.raw:
            known = self.categories.setdefault(min(feature.inputs), [])
            known += [state for state in states if not is_missing(state) and state not in known]
        return Feature(feature.inputs)

    def is_binned(self, j: int) -> bool:
        """Whether input ``j`` has bins for states. If an encoder reads it too, only its categories can be scored."""
        return j in self.cuts and j not in self.categories

    def landmarks(self, j: int) -> list[float]:
        """The numbers at which the score can jump as binned input ``j`` grows."""
        return [*self.cuts[j], *self._numeric_marks(j)]

    def _numeric_marks(self, j: int) -> list[float]:
        marks = self.gap_marks.get(j, ())
        return [float(mark) for mark in marks if isinstance(mark, numbers.Real) and math.isfinite(mark)]

    def states_of(self, j: int) -> list[Any]:
        """The states of an encoded or binned input.

        A value that an imputer replaces is scored unlike its neighbours, so it gets a state of its own. Text that
        marks a missing value anyway, such as "?", does not.
        """
        if not self.is_binned(j):
            known = self.categories[j]
            marks = dict.fromkeys(self.gap_marks.get(j, ()) if known and j not in self.coded else ())
            return known + [mark for mark in marks if Matcher(known).named(mark) == UNKNOWN]
        bins = bin_states(sorted(self.cuts[j]))
        if j in self.closed_right:
            ends = [-math.inf, *(math.nextafter(cut, -math.inf) for cut in sorted(self.cuts[j])), math.inf]
            bins = [pd.Interval(left, right, "right") for left, right in pairwise(ends)]
        for mark in self._numeric_marks(j):
            bins = [part for whole in bins for part in _split_at(whole, mark)]
        return bins


def _split_at(whole: Any, point: float) -> list[Any]:
    """An interval in parts, of which one holds ``point`` alone."""
    if point not in whole or not whole.length:
        return [whole]
    below = pd.Interval(whole.left, point, "left" if whole.closed_left else "neither")
    above = pd.Interval(point, whole.right, "right" if whole.closed_right else "neither")
    parts: list[Any] = [below, pd.Interval(point, point, "both"), above]
    return [part for part in parts if not part.is_empty]


def _cuts(edges: Any, dtype: Any) -> list[float]:
    """The least number that a discretiser puts in each bin but the first, given its ``edges``.

    With a ``dtype`` of float32 it rounds its input first, so a bin starts halfway between two float32 numbers.
    """
    cuts = np.asarray(edges[1:-1], dtype=np.float64)
    if dtype == np.float32:
        above = cuts.astype(np.float32)
        above = np.where(above < cuts, np.nextafter(above, np.float32(np.inf)), above)
        halfway = (above.astype(np.float64) + np.nextafter(above, np.float32(-np.inf))) / 2
        cuts = np.where(halfway.astype(np.float32) == above, halfway, np.nextafter(halfway, np.inf))
    return list(cuts.tolist())


def unwrapped(estimator: Any) -> Any:
    """The fitted model inside a search or a ``FrozenEstimator``."""
    if type(estimator).__name__ == "FrozenEstimator":
        return unwrapped(estimator.estimator)
    return unwrapped(estimator.best_estimator_) if hasattr(estimator, "best_estimator_") else estimator


def trace(estimator: Any, n_inputs: int) -> Trace:
    """Follow every input through the estimator."""
    result = Trace()
    _classifier(estimator, [Feature(frozenset([i]), raw=True, rising=True) for i in range(n_inputs)], result)
    return result


def _joined(features: Sequence[Feature], chosen: Any) -> frozenset[int]:
    """The inputs that any of the features at the ``chosen`` positions depends on."""
    return frozenset().union(*(features[j].inputs for j in chosen))


def _transformed(step: Any, features: list[Feature], found: Trace) -> list[Feature]:
    """The columns that come out of a pipeline step, given the ``features`` that go in. It updates ``found``."""
    if isinstance(step, str) or step is None:
        return [] if step == "drop" else features
    step = unwrapped(step)
    if isinstance(step, preprocessing.FunctionTransformer) and _keeps_values(step, len(features)):
        return features
    if isinstance(step, pipeline.Pipeline):
        for _, inner in step.steps:
            features = _transformed(inner, features, found)
        return features
    if isinstance(step, pipeline.FeatureUnion):
        return [out for _, inner in step.transformer_list for out in _transformed(inner, features, found)]
    if isinstance(step, compose.ColumnTransformer):
        parts = [(inner, _selected(step, columns)) for _, inner, columns in step.transformers_]
        return [
            out
            for inner, chosen in parts
            if chosen
            for out in _transformed(inner, [features[j] for j in chosen], found)
        ]
    # After a step of no known kind the columns cannot be told apart, and one stands for them all.
    if len(features) == getattr(step, "n_features_in_", None) and (out := _outputs(step, features, found)) is not None:
        return out
    found.obstacle = found.obstacle or f"{type(step).__name__} may mix its columns in any way"
    return [Feature(_joined(features, range(len(features))))]


def _keeps_values(step: Any, n_columns: int) -> bool:
    """Whether a FunctionTransformer only converts its input, as from sparse to dense."""
    if step.func is None:
        return True
    trial = np.random.default_rng(0).normal(scale=100, size=(8, n_columns))
    for given in (trial.copy(), sparse.csr_matrix(trial)):
        with contextlib.suppress(Exception), np.errstate(all="ignore"):  # It may take only one of the two.
            result = step.func(given, **(step.kw_args or {}))
            return bool(np.array_equal(sparse.csr_array(result).toarray(), trial))
    return False


def _selected(transformer: Any, columns: Any) -> list[int]:
    """The positions that a ColumnTransformer's column specification picks."""
    positions = np.arange(transformer.n_features_in_)
    sample = [columns.start, columns.stop] if isinstance(columns, slice) else np.atleast_1d(columns).tolist()
    if not sample:
        return []
    if any(isinstance(item, str) for item in sample):
        picked = pd.Series(positions, transformer.feature_names_in_).loc[
            columns if isinstance(columns, slice) else sample
        ]
        return list(map(int, picked))
    return list(positions[columns if isinstance(columns, slice) else sample].tolist())


def _outputs(step: Any, features: list[Feature], found: Trace) -> list[Feature] | None:
    """The output columns of one transformer, or None if it is of no known kind."""
    if isinstance(step, _COLUMNWISE):
        any_number = getattr(step, "method", "") != "box-cox"
        return [Feature(feature.inputs, rising=feature.rising and any_number) for feature in features]
    if isinstance(step, SelectorMixin):
        return [features[j] for j in step.get_support(indices=True)]
    if isinstance(step, preprocessing.PolynomialFeatures):
        return [Feature(_joined(features, np.flatnonzero(powers))) for powers in step.powers_]
    if isinstance(step, impute.SimpleImputer | impute.MissingIndicator) and not is_missing(step.missing_values):
        for feature in features:
            if feature.raw:
                found.gap_marks.setdefault(min(feature.inputs), []).append(step.missing_values)
    if isinstance(step, impute.MissingIndicator):
        return [Feature(features[j].inputs) for j in step.features_]
    if isinstance(step, impute.SimpleImputer):
        kept = [f for f, fill in zip(features, step.statistics_, strict=True) if not is_missing(fill)]
        flagged = step.indicator_.features_ if step.indicator_ is not None else ()
        return kept + [Feature(features[j].inputs) for j in flagged]
    if isinstance(step, preprocessing.KBinsDiscretizer):
        outputs = []
        for feature, edges in zip(features, step.bin_edges_, strict=True):
            if feature.raw:
                found.cuts.setdefault(min(feature.inputs), set()).update(_cuts(edges, step.dtype))
            outputs += [Feature(feature.inputs)] * (1 if step.encode == "ordinal" else len(edges) - 1)
        return outputs
    if isinstance(step, preprocessing.OneHotEncoder):
        states, widths = step.categories_, list(_one_hot_widths(step))
    elif isinstance(step, preprocessing.OrdinalEncoder | preprocessing.TargetEncoder):
        states = step.categories_
        widths = [len(step.get_feature_names_out()) // len(features)] * len(features)
    else:
        return None
    encoded = [found.learn(feature, list(own)) for feature, own in zip(features, states, strict=True)]
    return [feature for feature, width in zip(encoded, widths, strict=True) for _ in range(width)]


def _one_hot_widths(encoder: Any) -> Iterator[int]:
    """How many output columns each input has, after merging infrequent categories and dropping one if asked."""
    for j, categories in enumerate(encoder.categories_):
        rare = encoder.infrequent_categories_[j] if hasattr(encoder, "infrequent_categories_") else None
        dropped = encoder.drop_idx_ is not None and encoder.drop_idx_[j] is not None
        yield len(categories) - (0 if rare is None else len(rare) - 1) - dropped


def _classifier(model: Any, features: list[Feature], found: Trace, alone: bool = True) -> None:
    """Follow the features through a classifier, or a pipeline that ends in one, and record the result in ``found``.

    A classifier that is not ``alone`` gives only one class's score.
    """
    model = unwrapped(model)
    if isinstance(model, pipeline.Pipeline):
        for _, step in model.steps[:-1]:
            features = _transformed(step, features, found)
            found.steps.append(step)
        _classifier(model.steps[-1][1], features, found, alone)
        return
    if isinstance(model, model_selection.FixedThresholdClassifier | model_selection.TunedThresholdClassifierCV):
        _classifier(getattr(model, "estimator_", model.estimator), features, found, alone)  # Its score is that model's.
        return
    if isinstance(model, svm.SVC | svm.NuSVC | multiclass.OneVsOneClassifier) and len(model.classes_) > 2:
        raise InputError(
            f"A {type(model).__name__} with more than two classes votes pairwise, so it has no one score per "
            "class. Use LinearSVC or OneVsRestClassifier, or fit one pair of classes."
        )
    if isinstance(model, multiclass.OneVsRestClassifier) and hasattr(model, "decision_function"):
        for member in model.estimators_:
            _classifier(member, features, found, alone=False)
        return
    if isinstance(model, ensemble.HistGradientBoostingClassifier):
        found.steps.append(getattr(model, "_preprocessor", None))
        features = _transformed(found.steps[-1], features, found)
    if alone and is_booster(model) and not found.obstacle and all(len(feature.inputs) == 1 for feature in features):
        found.boosted = (model, features)
        return
    found.used |= _joined(features, range(len(features)))
    if isinstance(model, naive_bayes.CategoricalNB | naive_bayes.BernoulliNB):
        sizes = getattr(model, "n_categories_", [2] * len(features))
        for feature, size in zip(features, sizes, strict=False):
            found.learn(feature, range(size))
            found.coded |= feature.inputs if feature.raw else set()
    if not found.obstacle:
        found.obstacle = _add_scopes(model, features, found.scopes)


def _add_scopes(model: Any, features: list[Feature], scopes: set[frozenset[int]]) -> str:
    """Add to ``scopes`` the sets of inputs that can interact. Return "", or the reason why they are not known."""
    name, singles = type(model).__name__, {feature.inputs for feature in features}
    if isinstance(model, svm.SVC | svm.NuSVC) and model.kernel != "linear":
        if model.kernel != "poly":
            return f"a {name} with the kernel {model.kernel!r} lets all its columns interact"
        degree = min(model.degree, len(singles))
        if math.comb(len(singles), degree) > MAX_TERMS:
            return f"a kernel of degree {degree} on {len(singles)} columns has more than {MAX_TERMS:,} terms"
        scopes.update(frozenset().union(*group) for group in combinations(singles, degree))
    elif isinstance(model, _NAIVE_BAYES) or (hasattr(model, "coef_") and hasattr(model, "decision_function")):
        scopes.update(singles)
    elif is_sklearn_booster(model):
        scopes.update(_joined(features, path) for path in read_booster(model).scopes())
    else:
        return f"the log-odds of a {name} are not known to be a sum of small terms"
    return ""
