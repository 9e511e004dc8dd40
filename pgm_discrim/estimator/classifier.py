"""One scikit-learn estimator: train f discriminatively, then predict generatively (Section 4.2)."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from pgm_discrim.core.decisions import labels, score_rows, winners
from pgm_discrim.errors import NoSingleModelError
from pgm_discrim.estimator.fitted import FittedState
from pgm_discrim.estimator.options import Options
from pgm_discrim.estimator.raw_tables import encode_table
from pgm_discrim.estimator.stages import fit_g, learn_f, tune
from pgm_discrim.estimator.structure_plans import plan_structure
from pgm_discrim.model import MarkovClassifier
from pgm_discrim.support.arrays import Floats, logsumexp, softmax
from pgm_discrim.support.threads import one_blas_thread


class FixedDiscriminationClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Predicts like a discriminative classifier on complete rows, and sums out whatever is missing.

    It takes raw tables: text, categoricals, booleans and numbers, with gaps in training and in prediction.
    Constant, empty and identifier-like columns are left out. Rows without a label help to fit g. A category
    unseen in training counts as missing, and an unseen number as the nearest. Any DataFrame's columns are matched by
    name.

    Parameters
    ----------
    estimator
        How to get f: ``"logistic"`` loss, ``"hinge"`` loss, Zaidi's ``"weighted"`` generative parameters,
        ``"error"`` minimisation, the ``"generative"`` log-odds, or a scikit-learn classifier that
        ``from_sklearn`` accepts. That is cloned and fitted, behind a one-hot encoder unless it has an encoder.
    structure
        The terms of f: ``"naive"``, ``"tan"``, ``"kdb"`` (up to ``k`` parents), ``"aode"`` (an average of one
        model per predictor), ``"learned"`` (the edges that ``learn_graph`` finds), a graph or list of edges, or a pgmpy
        DAG.
    random_state
        Makes a fit repeat exactly, unless a search runs into its time limit.
    k
        The most parents of a predictor with ``"kdb"``.
    penalty
        The ridge penalty on f's distance from ``shrinkage`` times the generative log-odds.
    shrinkage
        That multiple: 0 gives a plain ridge penalty.
    back_off
        The rows' worth of pull on each generative table toward naive Bayes; infinity drops f's edges.
    equivalent_sample_size
        Imaginary rows that smooth g. They follow the generative estimate of the predictors.
    widen
        Whether g gets more edges than f, which leaves complete rows alone and helps with gaps. ``"auto"``
        widens for ``"tan"`` and ``"kdb"``, except with the generative log-odds.
    n_bins
        Quantile bins for a numeric column; ``"auto"`` is 3 to 10, by the number of rows. Whole numbers with
        up to 16 values are categories instead.
    missing_values
        The values that mean a gap, beside NaN, None and empty text. By default ``"?"``, ``"NA"``, ``"null"``
        and the like, but not ``"None"``.
    time_limit
        Seconds for the integer programme of ``"error"``, and for each fold's search with ``"learned"``.
    tol, max_iter
        For the fit of g, as in ``fit_fixed_discrimination``.
    weight_kind
        Whether ``sample_weight`` holds ``"counts"`` of copies, or ``"relative"`` weights such as survey and class
        weights, whose scale means nothing. ``"auto"`` tells by their look, and warns where that is doubtful.

    Attributes
    ----------
    model_
        The ``MarkovClassifier``. It takes raw rows. AODE has none.
    models_
        A list of the models: AODE's members, or else just ``model_``.
    classes_
        The labels, sorted.
    dropped_
        ``{column: reason}`` for the columns that were left out.
    selection_
        What validation chose for each option left at ``"auto"``. With ``"error"``, also the training
        ``error``, its proved ``lower_bound`` and the ``gap`` between them.
    gap_
        That gap, with ``"error"``: zero when the minimum was proved.

    References
    ----------
    *Markov Property in Generative Classifiers*, Section 4.2.

    Examples
    --------
    >>> votes = pgd.load_votes()
    >>> X, y = votes.drop(columns="Class"), votes["Class"]
    >>> clf = pgd.FixedDiscriminationClassifier(random_state=0).fit(X[:300], y[:300])
    >>> clf.score(X[300:], y[300:]) > 0.9
    True
    """

    def __init__(
        self,
        estimator: Any = "logistic",
        structure: Any = "tan",
        random_state: Any = None,
        *,
        k: int = 2,
        penalty: float | Literal["auto"] = "auto",
        shrinkage: float | Literal["auto"] = "auto",
        back_off: float | Literal["auto"] = "auto",
        equivalent_sample_size: float | Literal["auto"] = "auto",
        widen: bool | Literal["auto"] = "auto",
        n_bins: int | Literal["auto"] = "auto",
        missing_values: Collection[Any] | None = None,
        time_limit: float = 10.0,
        tol: float = 1e-6,
        max_iter: int = 1000,
        weight_kind: Literal["auto", "counts", "relative"] = "auto",
    ) -> None:
        self.estimator = estimator
        self.structure = structure
        self.random_state = random_state
        self.k = k
        self.penalty = penalty
        self.shrinkage = shrinkage
        self.back_off = back_off
        self.equivalent_sample_size = equivalent_sample_size
        self.widen = widen
        self.n_bins = n_bins
        self.missing_values = missing_values
        self.time_limit = time_limit
        self.tol = tol
        self.max_iter = max_iter
        self.weight_kind = weight_kind

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({"weight_kind": "auto", **state})  # Release 0.1.0 had no such option.
        if "weight_kind" not in state and "models_" in state:
            self.adopt(self.coded.knowing_gaps(self.missing_values))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> FixedDiscriminationClassifier:
        """Learn f from the labelled rows, then the most likely model that keeps it from all rows.

        Parameters
        ----------
        X
            The raw table: a pandas, polars or Dask DataFrame, a dict of columns, or a two-dimensional array.
        y
            One label per row. A gap marks a row as unlabelled.
        sample_weight
            One weight per row, read as ``weight_kind`` says.

        Returns
        -------
        FixedDiscriminationClassifier
            This estimator. A fit that fails or is interrupted leaves it as it was.
        """
        options = Options.read(self.get_params(deep=False))
        with one_blas_thread():
            table = encode_table(X, y, sample_weight, options.n_bins, options.missing_values, options.weight_kind)
            plan = plan_structure(self.structure, self.k, table, options)
            tuning = tune(table, plan, options)
            functions = learn_f(plan, tuning)
            self.adopt(fit_g(functions, table, plan, tuning, options))
        return self

    def adopt(self, state: FittedState) -> None:
        """Internal: take on a finished fit, or a saved one, all at once."""
        for optional in ("feature_names_in_", "gap_"):
            if hasattr(self, optional):
                delattr(self, optional)
        self.models_, self.classes_ = state.models, state.classes
        self.dropped_, self.selection_ = state.dropped, state.selection
        self._columns, self._averaged = state.columns, state.averaged
        self.n_features_in_ = len(state.columns)
        self.n_iter_ = max(model.report.n_iter if model.report else 0 for model in state.models)
        if all(isinstance(name, str) for name in state.columns):
            self.feature_names_in_ = np.array(state.columns, dtype=object)
        if "gap" in state.selection:
            self.gap_ = state.selection["gap"]

    @property
    def coded(self) -> FittedState:
        """Internal: the fit, in positions and codes."""
        check_is_fitted(self)
        return FittedState(self.models_, self.classes_, self._columns, self.dropped_, self.selection_, self._averaged)

    @property
    def model_(self) -> MarkovClassifier:
        """The fitted ``MarkovClassifier``, for export, ``analyze`` and ``explain``."""
        check_is_fitted(self)
        if self._averaged:
            raise NoSingleModelError(
                "AODE is an average of models and has no single model_. Its members are in models_."
            )
        return self.models_[0]

    def predict_proba(self, X: Any) -> Floats:
        """The probability of each class, given each row's observed cells.

        Parameters
        ----------
        X
            Raw rows, with any gaps. A DataFrame's columns are matched by name, and an array's by position.

        Returns
        -------
        numpy.ndarray
            Shaped (rows, classes), in the order of ``classes_``.
        """
        return np.ascontiguousarray(self._scored(X, softmax).T)

    def predict_log_proba(self, X: Any) -> Floats:
        """The logarithm of ``predict_proba``, without underflow.

        Parameters
        ----------
        X
            Raw rows, with any gaps. A DataFrame's columns are matched by name, and an array's by position.

        Returns
        -------
        numpy.ndarray
            Shaped (rows, classes), in the order of ``classes_``.
        """
        return np.ascontiguousarray(self._scored(X, lambda scores: scores - logsumexp(scores, axis=0)).T)

    def predict(self, X: Any) -> NDArray[Any]:
        """The most probable class of each row. A tie goes to the earlier class.

        Parameters
        ----------
        X
            Raw rows, with any gaps. A DataFrame's columns are matched by name, and an array's by position.

        Returns
        -------
        numpy.ndarray
            One label per row.
        """
        picks = self._scored(X, winners)
        return self.classes_[picks] if (picks >= 0).all() else labels(picks, self.classes_.tolist())

    def _scored(self, X: Any, convert: Callable[[Floats], NDArray[Any]]) -> NDArray[Any]:
        state = self.coded
        return score_rows(state, state.rows(X), convert)
