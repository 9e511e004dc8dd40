"""One scikit-learn estimator: train f discriminatively, then predict generatively (Section 4.2)."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any, Literal

from numpy.typing import ArrayLike

from pgm_discrim.learning.curves.monotone import read_monotone
from pgm_discrim.learning.estimators.base_classifier import RawTableClassifier
from pgm_discrim.learning.estimators.fitted import FittedState
from pgm_discrim.learning.estimators.on_dag import ClassDag, fit_on_dag
from pgm_discrim.learning.estimators.options import Options
from pgm_discrim.learning.estimators.stages import fit_models
from pgm_discrim.learning.estimators.structure_plans import plan_structure
from pgm_discrim.learning.estimators.with_curves import fit_with_curves, require_curves_for_monotone, suits_curves
from pgm_discrim.learning.raw_table.encoding import EncodedTable, encode_table
from pgm_discrim.support.public import public

# The defaults of the options that a pickle of release 0.1.0 lacks.
_OPTIONS_SINCE_0_1 = {
    "weight_kind": "auto",
    "bins": None,
    "class_weight": None,
    "show_progress": None,
    "monotone": None,
}


@public
class FixedDiscriminationClassifier(RawTableClassifier):
    """Predicts like a discriminative classifier on complete rows, and sums out whatever is missing.

    It takes raw tables: text, categoricals, booleans and numbers, with missing values in training and in prediction.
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
        DAG. A DAG that holds the class, under y's name, is kept: the model is a network with exactly its arcs, and
        columns that it lacks are left out.
    random_state
        Makes a fit repeat exactly, unless a search runs into its time limit.
    k
        The most parents of a predictor with ``"kdb"``.
    penalty
        The ridge penalty on f's distance from ``shrinkage`` times the generative log-odds.
    shrinkage
        That multiple: 0 gives a plain ridge penalty.
    back_off
        Pseudo-counts that shrink each generative table toward naive Bayes; infinity drops f's edges.
    equivalent_sample_size
        Pseudo-counts that smooth g. They follow the generative estimate of the predictors.
    widen
        Whether g gets more edges than f, which leaves complete rows alone and helps with missing values. ``"auto"``
        widens for ``"tan"`` and ``"kdb"``, except with the generative log-odds.
    n_bins
        A number of quantile bins, which makes steps of every numeric column. ``"auto"`` gives each a curve; or 3 to 10
        bins with AODE, another ``estimator``, or a given ``penalty``, ``shrinkage`` or ``back_off``. Whole numbers with
        up to 16 values are categories instead.
    missing_values
        The values that mark a missing value, beside NaN, None and empty text. By default ``"?"``, ``"NA"``, ``"null"``
        and the like, but not ``"None"``.
    informative_gaps
        Columns in which "missing" is a state of its own, since it tells something; or True for all that have missing
        values. A fit warns if this is unset and would help; False says that it is not wanted.
    monotone
        ``{column: "increasing" or "decreasing"}`` for columns of numbers, and the positive one of two classes. On
        complete rows the risk then follows each exactly.
    time_limit
        Seconds for the integer programme of ``"error"``, and for each fold's search with ``"learned"``.
    tol, max_iter
        For the fit of g: the largest error allowed in a clique marginal, as a probability; and the most iterations.
    weight_kind
        Whether ``sample_weight`` holds ``"counts"`` of copies, or ``"relative"`` weights such as survey and class
        weights, whose scale means nothing. ``"auto"`` tells by their look, and warns where that is doubtful.
    bins
        ``{column: cut points}`` for numeric columns that are to be steps. A number at a cut is in the upper bin.
    class_weight
        ``"balanced"``, or ``{label: weight}``. It multiplies the rows' weights, so the probabilities are those of a
        population with the classes in the new proportions.
    show_progress
        Whether a call that lasts two seconds shows a bar. By default, only in a terminal or a notebook.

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
        What validation chose for each option left at ``"auto"``. ``curves`` lists the numbers that have one, and
        ``steps`` those of them whose bins also interact with other columns. With ``"error"``, also the training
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
        bins: Mapping[Any, ArrayLike] | None = None,
        class_weight: Mapping[Any, float] | Literal["balanced"] | None = None,
        show_progress: bool | None = None,
        informative_gaps: Collection[Any] | bool = (),
        monotone: Mapping[Any, str] | None = None,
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
        self.bins = bins
        self.class_weight = class_weight
        self.show_progress = show_progress
        self.informative_gaps = informative_gaps
        self.monotone = monotone

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(_OPTIONS_SINCE_0_1 | state)
        is_fit_of_0_1 = "weight_kind" not in state and "models_" in state
        if is_fit_of_0_1:
            self._adopt(self._state.knowing_gaps(self.missing_values))

    def _fitted(self, X: Any, y: Any, sample_weight: Any) -> tuple[EncodedTable, FittedState]:
        options = Options.read(self.get_params(deep=False))
        # A scikit-learn estimator may pick columns by position, so it sees them in the user's order.
        table = encode_table(X, y, sample_weight, options.table, sort_by_name=isinstance(self.estimator, str))
        monotone = read_monotone(self.monotone, table)
        if monotone:
            is_averaged = isinstance(self.structure, str) and self.structure == "aode"
            require_curves_for_monotone(options, is_averaged)
        if not suits_curves(options):
            table = replace(table, raw_numbers={})
        dag = ClassDag.of(self.structure, table, has_target_name=getattr(y, "name", None) is not None)
        if dag is not None:
            return fit_on_dag(table, dag, options, monotone)
        plan = plan_structure(self.structure, self.k, table, options)
        if monotone or (table.raw_numbers and not plan.averaged):
            return fit_with_curves(table, plan, options, monotone)
        return table, fit_models(table, plan, options)
