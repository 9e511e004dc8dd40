"""From a fitted scikit-learn classifier to its discrimination function (Section 4.2).

The model's structure says which columns can interact. The terms then come from its own scores, on the
rows that Theorem 1 needs, so encoders' options need no second implementation here.
"""

from __future__ import annotations

import math
import numbers
from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pgm_discrim.core.function import DiscriminationFunction, function_over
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
from pgm_discrim.model.adapters.sklearn.requested_bins import medians_in, report_error, requested_bins
from pgm_discrim.model.adapters.sklearn.scoring import EstimatorInputs, InputLayout, first_step, fitted_names, inside
from pgm_discrim.rows.domain import Domain, StateNames, StateSpace, bin_states, checked_states, name_index
from pgm_discrim.rows.encoding import require_frame
from pgm_discrim.rows.matching import Matcher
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
_USUAL_BINS = 16  # What a message suggests for bins=.
_SPARSE_ROWS = 2000  # Of a sparse matrix given as data, which is read with its zeros.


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
        Training rows, on which f is checked too. They give quantiles for ``bins``, each bin's median, and what some
        models do not keep: names, categories, and whether numbers came as float32 or in a sparse matrix.
    bins
        For a score that changes with every number, as a linear model's does: a number of quantile bins, or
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
    from pgm_discrim.model.adapters.sklearn.tracing import trace

    bare = is_bare_xgboost(estimator)
    warn_unused("only an XGBoost Booster takes it", missing=missing is not None and not bare)
    estimator = as_classifier(estimator, missing)
    _require_classifier(estimator)
    given = StateSpace.of({} if state_names is None else state_names).state_names()
    names, frame = _input_columns(estimator, given, data)
    found, layout = trace(estimator, len(names)), InputLayout(estimator)
    layout.sparse, layout.smoothing = is_sparse(data), require_number("smoothing", smoothing, 0.0, 1.0)
    if smoothing:
        if not hasattr(estimator, "predict_proba"):
            raise InputError(f"The {type(estimator).__name__} has no predict_proba to smooth. Leave out smoothing=.")
        found.obstacle = "smoothed probabilities are no sum of small terms"
    listed = {j: given[name] for j, name in enumerate(names) if name in given}
    unencoded = [j for j in range(len(names)) if j not in listed and j not in found.cuts]
    sample = None if frame is None else layout.table(dict(enumerate(own.array for _, own in frame.items())), len(frame))
    if frame is not None and found.boosted is not None:
        layout.single = _single_precision(frame)
    boosted = _boosted(found, layout, sample, listed)
    asked = requested_bins(bins, names, [j for j in unencoded if j in found.used and j not in found.categories], frame)
    states = {j: found.states_of(j) for j in (*found.categories, *found.cuts)} | listed
    states |= {j: bin_states(own.cuts) for j, own in asked.items()}
    inputs = sorted(found.used | states.keys())
    if unknown := [names[j] for j in inputs if not states.get(j)]:
        raise _no_states(unknown, found.obstacle, math.prod(len(own) for own in states.values() if own))
    binned = [] if frame is None else [j for j in inputs if j in asked or (boosted and found.is_binned(j))]
    medians = {names[j]: own for j in binned if (own := medians_in(frame, j, states[j]))}
    unnamed = frame is None and names == list(range(len(names)))
    reading = Reading((), (), medians, tuple(names) if len(inputs) < len(names) else (), bool(found.cuts), unnamed)
    domain = StateSpace.of({names[j]: states[j] for j in inputs}, reading)
    blank = function_over(Domain.join(domain, target, checked_states("classes", estimator.classes_)), [])
    values = {
        j: list(asked[j].centers) if j in asked else _input_values(names[j], domain.states[i], j, found)
        for i, j in enumerate(inputs)
    }
    scorer = EstimatorInputs(layout, domain, values)
    exact_bins = {i: found.landmarks(j) for i, j in enumerate(inputs) if found.is_binned(j) and j not in asked}
    f = _converted(scorer, blank, found, boosted)
    require_agreement(f, scorer, exact_bins)
    if asked:
        report_error(f, scorer, asked, frame)
    elif frame is not None:
        require_agreement_on(f, scorer, frame, sample)
    if not smoothing:
        warn_of_disagreement(f, scorer)
    if boosted is not None:
        boosted.warn_of_gaps(names, frame, bare and missing is None and not layout.sparse)
    if not smoothing and is_margin(f, scorer):
        return function_over(f.coded.domain.knowing(is_margin=True), f.coded.tables, f.coded.precision)
    return f


def _no_states(names: list[Hashable], obstacle: str, other_cells: int) -> InputError:
    """The error for columns whose states are unknown, with only the ways out that lead to an f."""
    cause = f"No encoder lists the states of {listing(names)}."
    n_bins = _USUAL_BINS
    if obstacle:
        cause += f" The model does not say where to cut them, since {obstacle}."
        n_bins = min(n_bins, int((MAX_TABULATED / other_cells) ** (1 / len(names)) + 1e-9))
    if n_bins < 2:
        return InputError(f"{cause} It has too many columns to be tabulated in any bins. {KEEP_ANY}.")
    few = f" Give each column at most {n_bins} states." * (n_bins < _USUAL_BINS)
    return InputError(
        f"{cause} Put a OneHotEncoder, OrdinalEncoder or KBinsDiscretizer before the classifier, pass "
        f"state_names={{column: [values]}}, or bin numbers with bins={n_bins} and data=.{few} {KEEP_ANY}."
    )


def _single_precision(frame: pd.DataFrame) -> set[int]:
    """The float32 columns, and if there are any, those of small integers, which NumPy then promotes to float32."""
    kinds = {j: own for j, own in enumerate(frame.dtypes) if isinstance(own, np.dtype) and own.kind in "biuf"}
    return {j for j, own in kinds.items() if np.can_cast(own, np.float32)} if np.float32 in kinds.values() else set()


def _boosted(found: Trace, layout: InputLayout, sample: Any, listed: dict[int, list[Any]]) -> BoostedModel | None:
    """The boosted model, if there is one. One that cannot be read can still be tabulated, if all states are known."""
    from pgm_discrim.model.adapters.sklearn.boosted import read_boosted

    if found.boosted is None:
        return None
    try:
        return read_boosted(found, layout, sample, listed)
    except InputError as error:
        found.used |= {min(feature.inputs) for feature in found.boosted[1]}
        if found.used - found.categories.keys() - found.cuts.keys() - listed.keys():
            raise
        found.obstacle = str(error).partition(". ")[0]
        return None


def _converted(
    scorer: EstimatorInputs, blank: DiscriminationFunction, found: Trace, boosted: BoostedModel | None
) -> DiscriminationFunction:
    """The score as small terms if the trace allows, and else as one table."""
    domain = scorer.domain
    if boosted is not None and not found.obstacle:
        try:
            return boosted.function(scorer, blank)
        except TooLargeError:
            if math.prod(domain.sizes) > MAX_TABULATED:
                raise
            return tabulate(scorer, blank, "Use smaller trees")
    position = {j: i for i, j in enumerate(scorer.inputs)}
    scopes = maximal(tuple(position[j] for j in scope) for scope in found.scopes)
    cells, space = sum(map(domain.cells, scopes)), math.prod(domain.sizes)
    if not found.obstacle and cells <= MAX_TERM_CELLS:
        return from_scopes(scorer, blank, scopes)
    way_out = "Use a linear model, a polynomial kernel of low degree, or boosting with a small max_depth"
    if space > MAX_TABULATED:
        reason = found.obstacle or f"its terms join up to {max(map(len, scopes))} columns, in {amount(cells)} cells"
        raise TooLargeError(
            f"The estimator cannot be converted: {reason}, and its space of {amount(space)} rows is over the "
            f"{MAX_TABULATED:,} that can be tabulated. {way_out}. {KEEP_ANY}."
        )
    return tabulate(scorer, blank, way_out)


def _require_classifier(estimator: Any) -> None:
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
    scores = any(hasattr(estimator, method) for method in ("decision_function", "predict_proba"))
    if not scores or not hasattr(estimator, "classes_") or np.ndim(estimator.classes_[0]):
        raise InputTypeError(f"The {name} is not a classifier of one label with decision_function or predict_proba.")


def _input_columns(
    estimator: Any, given: dict[Hashable, list[Hashable]], data: Any
) -> tuple[list[Hashable], pd.DataFrame | None]:
    """The names of the estimator's inputs, and those columns of ``data``, in order.

    They are the names that it was fitted with; else those of ``data`` or the keys of ``given``; else 0, 1, ...
    """
    first, data = first_step(estimator), dense(data.tocsr()[:_SPARSE_ROWS]) if is_sparse(data) else data
    frame = None if data is None else array_frame(data) if isinstance(data, np.ndarray) else require_frame(data)
    names: list[Hashable] = list(range(first.n_features_in_))
    if fitted := fitted_names(first):
        # Some libraries keep labels as text, and LightGBM with underscores for spaces.
        own = [*given, *([] if frame is None or isinstance(data, np.ndarray) else frame)]
        spelled = {str(name).replace(" ", "_"): name for name in own} | {str(name): name for name in own}
        names = [spelled.get(name, name) for name in fitted]
    elif frame is not None and frame.shape[1] == len(names) and not isinstance(data, np.ndarray):
        names = list(frame)
    elif len(given) == len(names) and set(given) != set(names):
        names = list(given)
    if strangers := [name for name in given if name not in names]:
        raise InputError(
            f"state_names has {listing(strangers)}, but the estimator's {len(names)} columns are "
            f"{listing(names)}. Name those, or put the encoder and the classifier in one Pipeline."
        )
    if frame is None:
        return names, None
    if isinstance(data, np.ndarray) and frame.shape[1] == len(names):
        frame = frame.set_axis(name_index(names), axis=1)
    if absent := [name for name in names if name not in frame]:
        raise InputError(f"data lacks the estimator's columns {listing(absent)}. Pass the table that it was fitted on.")
    return names, frame[names]


def _input_values(name: Hashable, states: Sequence[Any], j: int, found: Trace) -> list[Any]:
    """For each state of input column ``j``, the value that stands for it in the estimator's input.

    That is an integer code for naive Bayes, a number inside the interval for a bin, or the encoder's own spelling
    of a category.
    """
    learnt = found.categories.get(j, [])
    if j in found.coded and not all(isinstance(state, numbers.Real) for state in states):
        if len(states) != len(learnt):
            raise InputError(f"The estimator knows {len(learnt)} codes for {name!r}; got {len(states)} states.")
        return learnt  # The user's states name the codes 0, 1, ... in order.
    if found.is_binned(j):
        return [inside(state) if isinstance(state, pd.Interval) else state for state in states]
    if learnt and j not in found.coded:
        codes = map(Matcher(learnt).named, states)
        return [learnt[code] if code >= 0 else state for code, state in zip(codes, states, strict=True)]
    return list(states)
