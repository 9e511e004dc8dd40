"""From a fitted scikit-learn classifier to its discrimination function (Section 4.2).

The model's structure says which columns can interact. The terms then come from its own scores, on the
rows that Theorem 1 needs, so encoders' options need no second implementation here.
"""

from __future__ import annotations

import math
import numbers
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pgm_discrim.core.curve_terms import with_curves
from pgm_discrim.core.function import DiscriminationFunction, as_function, function_over
from pgm_discrim.core.graphs import maximal
from pgm_discrim.errors import InputError, InputTypeError, TooLargeError
from pgm_discrim.model.adapters.boosters.recognition import LightGbmBooster, as_classifier, is_bare_xgboost
from pgm_discrim.model.adapters.callables import from_scopes, tabulate
from pgm_discrim.model.adapters.pgmpy.network_graphs import has_graph
from pgm_discrim.model.adapters.sklearn.agreement import (
    is_margin,
    require_agreement,
    require_agreement_on,
    warn_of_disagreement,
)
from pgm_discrim.model.adapters.sklearn.number_curves import Extent, additive_numbers, curves_by_name, extent_of
from pgm_discrim.model.adapters.sklearn.requested_bins import (
    RequestedBins,
    medians_in,
    requested_bins,
    value_counts,
    warn_of_binning_error,
)
from pgm_discrim.model.adapters.sklearn.scoring import (
    EstimatorScorer,
    InputLayout,
    first_step,
    fitted_names,
    stand_in_number,
)
from pgm_discrim.rows.domain import Domain, StateNames, StateSpace, bin_states, checked_states, name_index
from pgm_discrim.rows.encoding import require_frame
from pgm_discrim.rows.matching import Matcher
from pgm_discrim.rows.measurements import TrainingRange
from pgm_discrim.rows.reading import Reading
from pgm_discrim.support.arguments import require_number, warn_unused
from pgm_discrim.support.frames import array_frame, dense, is_sparse
from pgm_discrim.support.signals import interruptible
from pgm_discrim.support.wording import KEEP_ANY, amount, listing

if TYPE_CHECKING:
    from pgm_discrim.model.adapters.sklearn.boosted import BoostedModel
    from pgm_discrim.model.adapters.sklearn.tracing import Trace

MAX_TABULATED = 2**20
"""The most rows of a whole space that an estimator is asked to score."""
MAX_TERM_CELLS = 2**22
"""The most cells in all terms together. The estimator scores up to one row for each."""
_USUAL_BINS = 16
"""The number of bins that a message suggests, if the space has room for so many."""
_SPARSE_ROWS = 2000
"""How many rows of a sparse ``data`` are read. They are made dense, so this round figure bounds memory."""
_ROOT_SLACK = 1e-9
"""Added before a root is rounded down, so that an exact one, such as 16, does not come out as 15."""


@interruptible
def from_sklearn(
    estimator: Any,
    *,
    state_names: StateNames | None = None,
    target: Hashable | None = None,
    data: Any = None,
    bins: int | Mapping[Any, ArrayLike] | None = None,
    missing: float | None = None,
    smoothing: float = 0.0,
) -> DiscriminationFunction:
    """The score of a fitted scikit-learn classifier, exactly: its ``decision_function``, or else its log-odds.

    Linear classifiers, polynomial-kernel SVMs, naive Bayes and boosted trees become small terms, also
    behind encoders, binning, scalers, imputers, selectors and ``PolynomialFeatures`` in a ``Pipeline`` or
    ``ColumnTransformer``. Any other classifier is tabulated if its space has at most 2^20 rows.

    A raw number becomes a curve if the score is additive in it: as it is, scaled, splined, logged or raised to a power.
    Polynomials and splines are kept for any number. Other curves are kept over the range of ``data`` and well beyond.

    The boosted models of LightGBM, XGBoost, scikit-learn and interpret (EBM) may be fitted on raw numbers and
    categories. Their thresholds become interval states, and each path of a tree becomes a term.

    f is checked against the estimator's score on rows with every state, and with numbers at and beside every cut. A
    mismatch is an error. Where ``predict`` or ``predict_proba`` does not follow from that score, a warning says so.
    A score that is no log-odds, such as an SVM's margin, gives no probabilities until it is multiplied by a factor.

    Parameters
    ----------
    estimator
        The fitted classifier or pipeline, or a ``Booster`` of LightGBM or XGBoost.
    state_names
        States for the columns that no encoder lists. It also names the columns, in order, of an estimator that was
        fitted on an array.
    target
        The name of the class variable.
    data
        Training rows, on which f is checked too. They give the range of each curve, quantiles for ``bins``, and what
        some models do not keep: names, categories, and whether numbers came as float32 or in a sparse matrix.
    bins
        Steps in place of curves, as where numbers interact: a number of quantile bins, or
        ``{column: cut points}``. f is then approximate, and a warning gives its largest error.
    missing
        For an XGBoost ``Booster``, which does not record it: the ``missing`` of its training ``DMatrix``. A number gets
        a state of its own.
    smoothing
        Mix this share of the uniform distribution into ``predict_proba``, so that a forest or a tree rules no class
        out. f is then one table over all the columns.

    Returns
    -------
    DiscriminationFunction
        The score; with K > 2 classes, the scores minus their first column. A margin, such as an SVM's, is not a
        calibrated log-odds: scale it before reading probabilities from it.

    References
    ----------
    *Markov Property in Generative Classifiers*, Section 4.2.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.preprocessing import OneHotEncoder
    >>> votes = pgd.load_votes().dropna()
    >>> fitted = make_pipeline(OneHotEncoder(), LogisticRegression()).fit(votes[["V3", "V4"]], votes["Class"])
    >>> pgd.from_sklearn(fitted, target="Class")
    DiscriminationFunction(target='Class', positive='republican', negative='democrat'; 2 predictors, 2 terms)
    """
    from pgm_discrim.model.adapters.sklearn.tracing import trace_inputs

    is_bare_booster = is_bare_xgboost(estimator)
    warn_unused("only an XGBoost Booster takes it", missing=missing is not None and not is_bare_booster)
    estimator = as_classifier(estimator, missing)
    _require_classifier(estimator)
    states_by_name = StateSpace.of({} if state_names is None else state_names).state_names()
    names, frame = _input_columns(estimator, states_by_name, data)
    listed_states = {j: states_by_name[name] for j, name in enumerate(names) if name in states_by_name}

    # Read the estimator's structure. A booster adds its own categories and cuts to the trace.
    trace = trace_inputs(estimator, len(names))
    layout = _input_layout(estimator, data, smoothing)
    if smoothing:
        trace.obstacle = "smoothed probabilities are no sum of small terms"
    unbinned = [j for j in range(len(names)) if j not in listed_states and j not in trace.cuts]
    sample = None if frame is None else _as_input_table(frame, layout)
    if frame is not None and trace.boosted is not None:
        layout.float32_inputs = _single_precision(frame)
    boosted = _boosted_model(trace, layout, sample, listed_states)

    # Choose the predictors and their states.
    numeric = [j for j in unbinned if j in trace.used and j not in trace.categories]
    requested = requested_bins(bins, names, numeric, frame)
    smooth = additive_numbers(trace, [j for j in numeric if j not in requested], names)
    extents = {j: extent_of(j, trace, frame) for j in sorted(smooth)}
    one_bin_each = {j: bin_states(()) for j in extents}  # Their curves are added once the tables are known.
    states = _states_by_input(trace, listed_states | one_bin_each, requested, names)
    with_medians = [j for j in states if j in requested or (boosted is not None and trace.is_binned(j))]
    reading = _reading(names, frame, states, with_medians, upcast=bool(trace.cuts))
    predictors = StateSpace.of({names[j]: states[j] for j in states}, reading)
    classes = checked_states("classes", estimator.classes_)
    blank = function_over(Domain.join(predictors, target, classes), [])

    stand_ins = _stand_ins_by_input(predictors, list(states), trace, requested)
    stand_ins |= {j: [extent.reference] for j, extent in extents.items()}
    scorer = EstimatorScorer(layout, predictors, stand_ins)
    f = _converted(scorer, blank, trace, boosted)
    if extents:
        f = _with_curves_of(f, scorer, extents, trace, frame)
    if extents and frame is not None:  # Single precision would round the estimator's own scores.
        frame = frame.astype({names[j]: np.float64 for j in extents})
        sample = _as_input_table(frame, layout)

    # Check f against the estimator.
    landmarks = {i: trace.landmarks(j) for i, j in enumerate(states) if trace.is_binned(j) and j not in requested}
    require_agreement(f, scorer, landmarks)
    if requested:
        warn_of_binning_error(f, scorer, requested, frame)
    elif frame is not None:
        require_agreement_on(f, scorer, frame, sample)
    if not smoothing:
        warn_of_disagreement(f, scorer)
    if boosted is not None:
        boosted.warn_of_gaps(names, frame, marker_unknown=is_bare_booster and missing is None and not layout.sparse)

    if not smoothing and is_margin(f, scorer):
        return function_over(f.coded.domain.knowing(is_margin=True), f.coded.tables, f.coded.precision)
    return f


def _with_curves_of(
    f: DiscriminationFunction,
    scorer: EstimatorScorer,
    extents: dict[int, Extent],
    trace: Trace,
    frame: pd.DataFrame | None,
) -> DiscriminationFunction:
    """f with the curves of these inputs, which its tables hold at their reference numbers, and with their ranges."""
    curves = curves_by_name(scorer, extents, trace)
    domain = f.coded.domain
    if frame is not None:
        known = {name: TrainingRange.of(value_counts(frame, j)[0]) for name, j in zip(curves, extents, strict=True)}
        domain = domain.knowing(ranges={name: tuple(extent) for name, extent in known.items() if extent})
    at_references = {name: np.zeros((1, domain.n_classes)) for name in curves}
    return as_function(with_curves(replace(f.coded, domain=domain), curves, at_references))


def _input_layout(estimator: Any, data: Any, smoothing: float) -> InputLayout:
    """How the estimator is to be given rows, as far as ``from_sklearn``'s arguments say."""
    layout = InputLayout(estimator)
    layout.sparse = is_sparse(data)
    layout.smoothing = require_number("smoothing", smoothing, 0.0, 1.0)
    if smoothing and not hasattr(estimator, "predict_proba"):
        raise InputError(f"The {type(estimator).__name__} has no predict_proba to smooth. Leave out smoothing=.")
    return layout


def _as_input_table(frame: pd.DataFrame, layout: InputLayout) -> Any:
    """The user's rows as the estimator takes them."""
    columns = {j: column.array for j, (_, column) in enumerate(frame.items())}
    return layout.estimator_input(columns, len(frame))


def _states_by_input(
    trace: Trace, listed_states: dict[int, list[Any]], requested: dict[int, RequestedBins], names: list[Hashable]
) -> dict[int, list[Any]]:
    """The states of each input that becomes a predictor, in the inputs' order.

    Requested bins take the place of states that the user listed. Listed states take the place of those that the
    estimator learnt.
    """
    states = {j: trace.states_of(j) for j in (*trace.categories, *trace.cuts)}
    states |= listed_states
    states |= {j: bin_states(bins.cuts) for j, bins in requested.items()}
    inputs = sorted(trace.used | states.keys())
    without_states = [names[j] for j in inputs if not states.get(j)]
    if without_states:
        n_other_cells = math.prod(len(known) for known in states.values() if known)
        raise _no_states_error(without_states, trace.obstacle, n_other_cells)
    return {j: states[j] for j in inputs}


def _reading(
    names: list[Hashable],
    frame: pd.DataFrame | None,
    states: dict[int, list[Any]],
    with_medians: list[int],
    upcast: bool,
) -> Reading:
    """What f remembers of the estimator's table.

    For each input in ``with_medians``, that includes the median of ``frame``'s values in each bin.
    """
    medians_by_name = {}
    if frame is not None:
        for j in with_medians:
            medians = medians_in(frame, j, states[j])
            if medians:
                medians_by_name[names[j]] = medians
    return Reading(
        medians=medians_by_name,
        columns=tuple(names) if len(states) < len(names) else (),
        upcast=upcast,
        unnamed=frame is None and names == list(range(len(names))),
    )


def _no_states_error(names: list[Hashable], obstacle: str, n_other_cells: int) -> InputError:
    """The error for columns whose states are unknown, with only the ways out that lead to an f.

    ``n_other_cells`` is the size of the other columns' space. With an ``obstacle``, all must fit in one table.
    """
    cause = f"No encoder lists the states of {listing(names)}."
    n_bins = _USUAL_BINS
    if obstacle:
        cause += f" The model does not say where to cut them, since {obstacle}."
        room_per_column = (MAX_TABULATED / n_other_cells) ** (1 / len(names))
        n_bins = min(n_bins, int(room_per_column + _ROOT_SLACK))
    if n_bins < 2:
        return InputError(f"{cause} It has too many columns to be tabulated in any bins. {KEEP_ANY}.")
    limit = f" Give each column at most {n_bins} states." if n_bins < _USUAL_BINS else ""
    return InputError(
        f"{cause} Put a OneHotEncoder, OrdinalEncoder or KBinsDiscretizer before the classifier, pass "
        f"state_names={{column: [values]}}, or bin numbers with bins={n_bins} and data=.{limit} {KEEP_ANY}."
    )


def _single_precision(frame: pd.DataFrame) -> set[int]:
    """The float32 columns, and if there are any, those of small integers, which NumPy then promotes to float32."""
    dtypes = {j: dtype for j, dtype in enumerate(frame.dtypes) if isinstance(dtype, np.dtype) and dtype.kind in "biuf"}
    if np.float32 not in dtypes.values():
        return set()
    return {j for j, dtype in dtypes.items() if np.can_cast(dtype, np.float32)}


def _boosted_model(
    trace: Trace, layout: InputLayout, sample: Any, listed_states: dict[int, list[Any]]
) -> BoostedModel | None:
    """The boosted model, if there is one. One that cannot be read can still be tabulated, if all states are known."""
    from pgm_discrim.model.adapters.sklearn.boosted import read_boosted

    if trace.boosted is None:
        return None
    try:
        return read_boosted(trace, layout, sample, listed_states)
    except InputError as error:
        trace.used |= {min(feature.inputs) for feature in trace.boosted.features}
        without_states = trace.used - trace.categories.keys() - trace.cuts.keys() - listed_states.keys()
        if without_states:
            raise
        first_sentence, _, _ = str(error).partition(". ")
        trace.obstacle = first_sentence
        return None


def _converted(
    scorer: EstimatorScorer, blank: DiscriminationFunction, trace: Trace, boosted: BoostedModel | None
) -> DiscriminationFunction:
    """The score as small terms if the trace allows, and else as one table."""
    n_possible_rows = math.prod(scorer.domain.sizes)
    if boosted is not None and not trace.obstacle:
        try:
            return boosted.function(scorer, blank)
        except TooLargeError:
            if n_possible_rows > MAX_TABULATED:
                raise
            return tabulate(scorer, blank, "Use smaller trees")

    variable_by_input = {j: variable for variable, j in enumerate(scorer.inputs)}
    scopes = maximal(tuple(variable_by_input[j] for j in scope) for scope in trace.scopes)
    n_cells = sum(map(scorer.domain.cells, scopes))
    if not trace.obstacle and n_cells <= MAX_TERM_CELLS:
        return from_scopes(scorer, blank, scopes)

    way_out = "Use a linear model, a polynomial kernel of low degree, or boosting with a small max_depth"
    if n_possible_rows > MAX_TABULATED:
        reason = trace.obstacle or f"its terms join up to {max(map(len, scopes))} columns, in {amount(n_cells)} cells"
        raise TooLargeError(
            f"The estimator cannot be converted: {reason}, and its space of {amount(n_possible_rows)} rows is over the "
            f"{MAX_TABULATED:,} that can be tabulated. {way_out}. {KEEP_ANY}."
        )
    return tabulate(scorer, blank, way_out)


def _require_classifier(estimator: Any) -> None:
    """Raise unless it is a fitted classifier of one label, with scores or probabilities."""
    from sklearn.exceptions import NotFittedError
    from sklearn.utils.validation import check_is_fitted

    name = type(estimator).__name__
    refusal = f"Expected a fitted scikit-learn classifier; got {name}."
    if has_graph(estimator):
        raise InputTypeError(f"{refusal} For a network, use from_pgmpy.")
    try:
        if not isinstance(estimator, LightGbmBooster):
            check_is_fitted(estimator)
    except NotFittedError as error:
        raise InputError(f"The {name} is not fitted. Call its fit method first.") from error
    except (TypeError, AttributeError) as error:
        raise InputTypeError(refusal) from error
    has_scores = any(hasattr(estimator, method) for method in ("decision_function", "predict_proba"))
    if not has_scores or not hasattr(estimator, "classes_") or np.ndim(estimator.classes_[0]):
        raise InputTypeError(f"The {name} is not a classifier of one label with decision_function or predict_proba.")


def _input_columns(
    estimator: Any, states_by_name: dict[Hashable, list[Hashable]], data: Any
) -> tuple[list[Hashable], pd.DataFrame | None]:
    """The names of the estimator's inputs, and those columns of ``data``, in order."""
    if is_sparse(data):
        data = dense(data.tocsr()[:_SPARSE_ROWS])
    is_array = isinstance(data, np.ndarray)
    frame = None
    if data is not None:
        frame = array_frame(data) if is_array else require_frame(data)

    data_names = None if frame is None or is_array else list(frame)
    names = _input_names(first_step(estimator), list(states_by_name), data_names)
    unknown = [name for name in states_by_name if name not in names]
    if unknown:
        raise InputError(
            f"state_names has {listing(unknown)}, but the estimator's {len(names)} columns are "
            f"{listing(names)}. Name those, or put the encoder and the classifier in one Pipeline."
        )
    if frame is None:
        return names, None

    if is_array and frame.shape[1] == len(names):
        frame = frame.set_axis(name_index(names), axis=1)
    absent = [name for name in names if name not in frame]
    if absent:
        raise InputError(f"data lacks the estimator's columns {listing(absent)}. Pass the table that it was fitted on.")
    return names, frame[names]


def _input_names(step: Any, listed_names: list[Hashable], data_names: list[Hashable] | None) -> list[Hashable]:
    """The names of the columns that go into a pipeline's first ``step``.

    They are the names that it was fitted with; else those of the data; else the keys of ``state_names``, which are the
    ``listed_names``; else 0, 1, ...
    """
    positions: list[Hashable] = list(range(step.n_features_in_))
    stored_names = fitted_names(step)
    if stored_names:
        # Some libraries keep labels as text, and LightGBM with underscores for spaces.
        user_names = [*listed_names, *(data_names or ())]
        by_spelling = {str(name).replace(" ", "_"): name for name in user_names}
        by_spelling |= {str(name): name for name in user_names}
        return [by_spelling.get(name, name) for name in stored_names]
    if data_names is not None and len(data_names) == len(positions):
        return data_names
    if len(listed_names) == len(positions) and set(listed_names) != set(positions):
        return listed_names
    return positions


def _stand_ins_by_input(
    predictors: StateSpace, inputs: list[int], trace: Trace, requested: dict[int, RequestedBins]
) -> dict[int, list[Any]]:
    """For the input of each predictor, the value that the estimator is given for each state."""
    stand_ins: dict[int, list[Any]] = {}
    for j, name, states in zip(inputs, predictors.variables, predictors.states, strict=True):
        stand_ins[j] = list(requested[j].centers) if j in requested else _stand_ins(name, states, j, trace)
    return stand_ins


def _stand_ins(name: Hashable, states: Sequence[Any], j: int, trace: Trace) -> list[Any]:
    """For each state of input column ``j``, the value that stands for it in the estimator's input.

    That is an integer code for naive Bayes, a number inside the interval for a bin, or the encoder's own spelling
    of a category.
    """
    learnt = trace.categories.get(j, [])
    if j in trace.coded and not all(isinstance(state, numbers.Real) for state in states):
        if len(states) != len(learnt):
            raise InputError(f"The estimator knows {len(learnt)} codes for {name!r}; got {len(states)} states.")
        return learnt  # The user's states name the codes 0, 1, ... in order.
    if trace.is_binned(j):
        return [stand_in_number(state) if isinstance(state, pd.Interval) else state for state in states]
    if learnt and j not in trace.coded:
        codes = map(Matcher(learnt).named, states)
        return [learnt[code] if code >= 0 else state for code, state in zip(codes, states, strict=True)]
    return list(states)
