"""Which input columns can interact in a fitted scikit-learn model, read from its structure."""

from __future__ import annotations

import contextlib
import math
import numbers
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import combinations, pairwise
from typing import Any, NamedTuple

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
_TRIAL_ROWS = 8
"""How many random rows test whether a ``FunctionTransformer`` keeps its values: a round figure."""
_TRIAL_SCALE = 100
"""The standard deviation of those rows' numbers: a round figure."""
_COLUMNWISE = (
    preprocessing.Binarizer,
    preprocessing.MaxAbsScaler,
    preprocessing.MinMaxScaler,
    preprocessing.PowerTransformer,
    preprocessing.QuantileTransformer,
    preprocessing.RobustScaler,
    preprocessing.StandardScaler,
)
"""The transformers that map each column by itself, and keep the order of its numbers."""
_SCALERS = (
    preprocessing.MaxAbsScaler,
    preprocessing.MinMaxScaler,
    preprocessing.RobustScaler,
    preprocessing.StandardScaler,
)
"""Those of them that only shift and scale."""
_FUNCTION_ROWS = 256
"""How many random rows test which columns a ``FunctionTransformer`` joins: a round figure."""
_NAIVE_BAYES = (
    naive_bayes.BernoulliNB,
    naive_bayes.CategoricalNB,
    naive_bayes.ComplementNB,
    naive_bayes.GaussianNB,
    naive_bayes.MultinomialNB,
)
"""The naive Bayes models, whose score is a sum of one term for each feature."""


@dataclass(frozen=True)
class Feature:
    """A column at some step of a pipeline: the input columns it depends on.

    It is ``raw`` if it is one of them unchanged, and ``rising`` if it never falls as that one grows. If it is
    a · input + b, ``scaling`` has a and b.
    """

    inputs: frozenset[int]
    raw: bool = False
    rising: bool = False
    scaling: tuple[float, float] | None = None


class TracedBooster(NamedTuple):
    """A boosted classifier at the end of a pipeline, and the features that reach it."""

    model: Any
    features: list[Feature]


@dataclass
class Trace:
    """What was learnt by following the input columns through a model. Inputs go by position.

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
    knots
        The numbers of each input at which the pieces of a spline meet, where those can be told.
    """

    categories: dict[int, list[Any]] = field(default_factory=dict)
    cuts: dict[int, set[float]] = field(default_factory=dict)
    gap_marks: dict[int, list[Any]] = field(default_factory=dict)
    coded: set[int] = field(default_factory=set)
    used: set[int] = field(default_factory=set)
    scopes: set[frozenset[int]] = field(default_factory=set)
    obstacle: str = ""
    steps: list[Any] = field(default_factory=list)
    boosted: TracedBooster | None = None
    closed_right: set[int] = field(default_factory=set)
    knots: dict[int, set[float]] = field(default_factory=dict)

    def transform(self, X: Any) -> Any:
        """The classifier's features for a table of inputs."""
        for step in self.steps:
            if step is not None and not isinstance(step, str):
                X = step.transform(X)
        return X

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
        """The finite numbers that an imputer replaces in input ``j``."""
        marks = self.gap_marks.get(j, ())
        return [float(mark) for mark in marks if isinstance(mark, numbers.Real) and math.isfinite(mark)]

    def states_of(self, j: int) -> list[Any]:
        """The states of an encoded or binned input.

        A value that an imputer replaces is scored unlike its neighbours, so it gets a state of its own. Text that
        marks a missing value anyway, such as "?", does not.
        """
        return self._bin_states(j) if self.is_binned(j) else self._category_states(j)

    def _category_states(self, j: int) -> list[Any]:
        categories = self.categories[j]
        if not categories or j in self.coded:
            return list(categories)
        marks = dict.fromkeys(self.gap_marks.get(j, ()))
        return categories + [mark for mark in marks if Matcher(categories).named(mark) == UNKNOWN]

    def _bin_states(self, j: int) -> list[Any]:
        cuts = sorted(self.cuts[j])
        bins = bin_states(cuts)
        if j in self.closed_right:
            ends = [-math.inf, *(math.nextafter(cut, -math.inf) for cut in cuts), math.inf]
            bins = [pd.Interval(left, right, "right") for left, right in pairwise(ends)]
        for mark in self._numeric_marks(j):
            bins = [piece for interval in bins for piece in _split_at(interval, mark)]
        return bins


def _split_at(interval: Any, point: float) -> list[Any]:
    """An interval in pieces, of which one holds ``point`` alone. An interval without that point stays whole."""
    if point not in interval or not interval.length:
        return [interval]
    below = pd.Interval(interval.left, point, "left" if interval.closed_left else "neither")
    above = pd.Interval(point, interval.right, "right" if interval.closed_right else "neither")
    pieces: list[Any] = [below, pd.Interval(point, point, "both"), above]
    return [piece for piece in pieces if not piece.is_empty]


def _discretiser_cuts(edges: Any, dtype: Any) -> list[float]:
    """The least number that a discretiser puts in each bin but the first, given its ``edges``.

    With a ``dtype`` of float32 it rounds its input first, so a bin starts halfway between two float32 numbers.
    """
    cuts = np.asarray(edges[1:-1], dtype=np.float64)
    if dtype == np.float32:
        nearest = cuts.astype(np.float32)
        above = np.where(nearest < cuts, np.nextafter(nearest, np.float32(np.inf)), nearest)
        below = np.nextafter(above, np.float32(-np.inf))
        halfway = (above.astype(np.float64) + below) / 2
        rounds_up = halfway.astype(np.float32) == above
        cuts = np.where(rounds_up, halfway, np.nextafter(halfway, np.inf))
    return list(cuts.tolist())


def unwrapped(estimator: Any) -> Any:
    """The fitted model inside a search or a ``FrozenEstimator``."""
    if type(estimator).__name__ == "FrozenEstimator":
        return unwrapped(estimator.estimator)
    return unwrapped(estimator.best_estimator_) if hasattr(estimator, "best_estimator_") else estimator


def trace_inputs(estimator: Any, n_inputs: int) -> Trace:
    """Follow every input through the estimator."""
    trace = Trace()
    features = [Feature(frozenset([j]), raw=True, rising=True, scaling=(1.0, 0.0)) for j in range(n_inputs)]
    _follow_classifier(estimator, features, trace)
    return trace


def _inputs_of(features: Sequence[Feature], chosen: Any) -> frozenset[int]:
    """The inputs that any of the features at the ``chosen`` positions depends on."""
    return frozenset().union(*(features[j].inputs for j in chosen))


def _transformed(step: Any, features: list[Feature], trace: Trace) -> list[Feature]:
    """The columns that come out of a pipeline step, given the ``features`` that go in. It updates ``trace``."""
    if isinstance(step, str) or step is None:
        return [] if step == "drop" else features
    step = unwrapped(step)
    if isinstance(step, preprocessing.FunctionTransformer) and _keeps_values(step, len(features)):
        return features
    if isinstance(step, pipeline.Pipeline):
        for _, inner in step.steps:
            features = _transformed(inner, features, trace)
        return features
    if isinstance(step, pipeline.FeatureUnion):
        return [output for _, inner in step.transformer_list for output in _transformed(inner, features, trace)]
    if isinstance(step, compose.ColumnTransformer):
        return _column_transformer_outputs(step, features, trace)

    if len(features) == getattr(step, "n_features_in_", None):
        outputs = _outputs(step, features, trace)
        if outputs is not None:
            return outputs

    # After a step of no known kind the columns cannot be told apart, and one stands for them all.
    if not trace.obstacle:
        trace.obstacle = f"{type(step).__name__} may mix its columns in any way"
    return [Feature(_inputs_of(features, range(len(features))))]


def _column_transformer_outputs(step: Any, features: list[Feature], trace: Trace) -> list[Feature]:
    outputs = []
    for _, inner, columns in step.transformers_:
        positions = _selected_positions(step, columns)
        if positions:
            outputs += _transformed(inner, [features[j] for j in positions], trace)
    return outputs


def _keeps_values(step: Any, n_columns: int) -> bool:
    """Whether a FunctionTransformer only converts its input, as from sparse to dense."""
    if step.func is None:
        return True
    trial = np.random.default_rng(0).normal(scale=_TRIAL_SCALE, size=(_TRIAL_ROWS, n_columns))
    for matrix in (trial.copy(), sparse.csr_matrix(trial)):
        with contextlib.suppress(Exception), np.errstate(all="ignore"):  # It may take only one of the two.
            converted = step.func(matrix, **(step.kw_args or {}))
            return bool(np.array_equal(sparse.csr_array(converted).toarray(), trial))
    return False


def _selected_positions(transformer: Any, columns: Any) -> list[int]:
    """The positions that a ColumnTransformer's column specification picks."""
    selector: Any
    if isinstance(columns, slice):
        selector = columns
        keys = [columns.start, columns.stop]
    else:
        selector = np.atleast_1d(columns).tolist()
        keys = selector
    if not keys:
        return []

    positions = np.arange(transformer.n_features_in_)
    if any(isinstance(key, str) for key in keys):
        by_name = pd.Series(positions, transformer.feature_names_in_)
        return list(map(int, by_name.loc[selector]))
    return list(positions[selector].tolist())


def _outputs(step: Any, features: list[Feature], trace: Trace) -> list[Feature] | None:
    """The output columns of one transformer, or None if it is of no known kind."""
    if isinstance(step, _COLUMNWISE):
        takes_any_number = getattr(step, "method", "") != "box-cox"
        return [
            Feature(feature.inputs, rising=feature.rising and takes_any_number, scaling=scaling)
            for feature, scaling in zip(features, _scalings(step, features), strict=True)
        ]
    if isinstance(step, preprocessing.SplineTransformer):
        return _spline_outputs(step, features, trace)
    if isinstance(step, preprocessing.FunctionTransformer):
        return _function_outputs(step, features)
    if isinstance(step, SelectorMixin):
        return [features[j] for j in step.get_support(indices=True)]
    if isinstance(step, preprocessing.PolynomialFeatures):
        return [Feature(_inputs_of(features, np.flatnonzero(powers))) for powers in step.powers_]
    if isinstance(step, impute.SimpleImputer | impute.MissingIndicator):
        return _imputer_outputs(step, features, trace)
    if isinstance(step, preprocessing.KBinsDiscretizer):
        return _discretiser_outputs(step, features, trace)
    if isinstance(step, preprocessing.OneHotEncoder):
        return _encoder_outputs(step, list(_one_hot_widths(step)), features, trace)
    if isinstance(step, preprocessing.OrdinalEncoder | preprocessing.TargetEncoder):
        width = len(step.get_feature_names_out()) // len(features)
        return _encoder_outputs(step, [width] * len(features), features, trace)
    return None


def _as_fitted(step: Any, matrix: Any) -> Any:
    """A matrix in the form that a step was fitted on, which may have named columns."""
    names = getattr(step, "feature_names_in_", None)
    return matrix if names is None else pd.DataFrame(matrix, columns=names)


def _scalings(step: Any, features: list[Feature]) -> list[tuple[float, float] | None]:
    """Each feature's ``scaling`` after a step that maps each column by itself."""
    if not isinstance(step, _SCALERS) or getattr(step, "clip", False):
        return [None] * len(features)
    zeros_and_ones = np.array([[0.0], [1.0]]).repeat(len(features), axis=1)
    shifts, at_one = np.asarray(step.transform(_as_fitted(step, zeros_and_ones)))
    return [
        feature.scaling and (factor * feature.scaling[0], factor * feature.scaling[1] + shift)
        for feature, factor, shift in zip(features, (at_one - shifts).tolist(), shifts.tolist(), strict=True)
    ]


def _spline_outputs(step: Any, features: list[Feature], trace: Trace) -> list[Feature]:
    """The columns of a ``SplineTransformer``. The trace gets its knots."""
    outputs = []
    for feature, spline in zip(features, step.bsplines_, strict=True):
        if feature.scaling and feature.scaling[0]:
            factor, shift = feature.scaling
            knots = spline.t[spline.k : len(spline.t) - spline.k]
            trace.knots.setdefault(min(feature.inputs), set()).update(((knots - shift) / factor).tolist())
        outputs += [Feature(feature.inputs)] * (step.n_features_out_ // len(features))
    return outputs


def _function_outputs(step: Any, features: list[Feature]) -> list[Feature] | None:
    """The columns of a ``FunctionTransformer``, if each is found to follow only one column, as a logarithm does.

    A function may hide an interaction from this trial, so f is checked against the estimator afterwards.
    """
    rng = np.random.default_rng(0)

    def outputs_for(matrix: Any) -> Any:
        return np.asarray(step.transform(_as_fitted(step, matrix.copy())), dtype=np.float64).reshape(len(matrix), -1)

    # Positive numbers of many sizes, so that logarithms and roots take them, and most thresholds are passed.
    trial, other = np.exp(rng.normal(1, 3, size=(2, _FUNCTION_ROWS, len(features))))
    try:
        with np.errstate(all="ignore"):
            before = outputs_for(trial)
            changed = [outputs_for(np.where(np.arange(len(features)) == j, other, trial)) for j in range(len(features))]
    except Exception:  # The user's function may raise anything, as one that wants text does.
        return None
    follows = np.array([~np.isclose(after, before, rtol=0, atol=0, equal_nan=True).all(axis=0) for after in changed])
    if (follows.sum(axis=0) != 1).any():
        return None
    return [Feature(features[j].inputs) for j in follows.argmax(axis=0)]


def _imputer_outputs(step: Any, features: list[Feature], trace: Trace) -> list[Feature]:
    """The columns of a ``SimpleImputer`` or a ``MissingIndicator``. The trace gets the value that it looks for."""
    if not is_missing(step.missing_values):
        for feature in features:
            if feature.raw:
                trace.gap_marks.setdefault(min(feature.inputs), []).append(step.missing_values)
    if isinstance(step, impute.MissingIndicator):
        return [Feature(features[j].inputs) for j in step.features_]
    kept = [feature for feature, fill in zip(features, step.statistics_, strict=True) if not is_missing(fill)]
    flagged = () if step.indicator_ is None else step.indicator_.features_
    return kept + [Feature(features[j].inputs) for j in flagged]


def _discretiser_outputs(step: Any, features: list[Feature], trace: Trace) -> list[Feature]:
    """The columns of a ``KBinsDiscretizer``. The trace gets its cuts."""
    outputs = []
    for feature, edges in zip(features, step.bin_edges_, strict=True):
        if feature.raw:
            trace.cuts.setdefault(min(feature.inputs), set()).update(_discretiser_cuts(edges, step.dtype))
        width = 1 if step.encode == "ordinal" else len(edges) - 1
        outputs += [Feature(feature.inputs)] * width
    return outputs


def _encoder_outputs(step: Any, widths: list[int], features: list[Feature], trace: Trace) -> list[Feature]:
    """The columns of an encoder that makes ``widths[j]`` of them from feature j. The trace gets its categories."""
    outputs = []
    for feature, categories, width in zip(features, step.categories_, widths, strict=True):
        encoded = trace.learn(feature, list(categories))
        outputs += [encoded] * width
    return outputs


def _one_hot_widths(encoder: Any) -> Iterator[int]:
    """How many output columns each input has, after merging infrequent categories and dropping one if asked."""
    for j, categories in enumerate(encoder.categories_):
        width = len(categories)
        infrequent = encoder.infrequent_categories_[j] if hasattr(encoder, "infrequent_categories_") else None
        if infrequent is not None:
            width -= len(infrequent) - 1
        if encoder.drop_idx_ is not None and encoder.drop_idx_[j] is not None:
            width -= 1
        yield width


def _follow_classifier(model: Any, features: list[Feature], trace: Trace, alone: bool = True) -> None:
    """Follow the features through a classifier, or a pipeline that ends in one, and record the result in ``trace``.

    A classifier that is not ``alone`` gives only one class's score.
    """
    model = unwrapped(model)
    if isinstance(model, pipeline.Pipeline):
        *transformers, classifier = [step for _, step in model.steps]
        for transformer in transformers:
            features = _transformed(transformer, features, trace)
            trace.steps.append(transformer)
        _follow_classifier(classifier, features, trace, alone)
    elif isinstance(model, model_selection.FixedThresholdClassifier | model_selection.TunedThresholdClassifierCV):
        inner = getattr(model, "estimator_", model.estimator)  # The score is that of the inner model.
        _follow_classifier(inner, features, trace, alone)
    elif isinstance(model, svm.SVC | svm.NuSVC | multiclass.OneVsOneClassifier) and len(model.classes_) > 2:
        raise InputError(
            f"A {type(model).__name__} with more than two classes votes pairwise, so it has no one score per "
            "class. Use LinearSVC or OneVsRestClassifier, or fit one pair of classes."
        )
    elif isinstance(model, multiclass.OneVsRestClassifier) and hasattr(model, "decision_function"):
        for member in model.estimators_:
            _follow_classifier(member, features, trace, alone=False)
    else:
        _record_classifier(model, features, trace, alone)


def _record_classifier(model: Any, features: list[Feature], trace: Trace, alone: bool) -> None:
    """Record in ``trace`` which inputs a classifier that wraps no other uses, and which of them can interact."""
    if isinstance(model, ensemble.HistGradientBoostingClassifier):
        preprocessor = getattr(model, "_preprocessor", None)
        trace.steps.append(preprocessor)
        features = _transformed(preprocessor, features, trace)
    if alone and is_booster(model) and not trace.obstacle and all(len(feature.inputs) == 1 for feature in features):
        trace.boosted = TracedBooster(model, features)
        return

    trace.used |= _inputs_of(features, range(len(features)))
    if isinstance(model, naive_bayes.CategoricalNB | naive_bayes.BernoulliNB):
        sizes = getattr(model, "n_categories_", [2] * len(features))
        for feature, size in zip(features, sizes, strict=False):
            trace.learn(feature, range(size))
            if feature.raw:
                trace.coded |= feature.inputs
    if not trace.obstacle:
        trace.obstacle = _add_scopes(model, features, trace.scopes)


def _add_scopes(model: Any, features: list[Feature], scopes: set[frozenset[int]]) -> str:
    """Add to ``scopes`` the sets of inputs that can interact. Return "", or the reason why they are not known."""
    name = type(model).__name__
    input_sets = {feature.inputs for feature in features}
    if isinstance(model, svm.SVC | svm.NuSVC) and model.kernel != "linear":
        if model.kernel != "poly":
            return f"a {name} with the kernel {model.kernel!r} lets all its columns interact"
        degree = min(model.degree, len(input_sets))
        if math.comb(len(input_sets), degree) > MAX_TERMS:
            return f"a kernel of degree {degree} on {len(input_sets)} columns has more than {MAX_TERMS:,} terms"
        scopes.update(frozenset().union(*group) for group in combinations(input_sets, degree))
    elif isinstance(model, _NAIVE_BAYES) or (hasattr(model, "coef_") and hasattr(model, "decision_function")):
        scopes.update(input_sets)
    elif is_sklearn_booster(model):
        scopes.update(_inputs_of(features, path) for path in read_booster(model).scopes())
    else:
        return f"the log-odds of a {name} are not known to be a sum of small terms"
    return ""
