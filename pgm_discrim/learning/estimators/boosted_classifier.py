"""The scikit-learn estimator that learns its bins, its graph and a boosted f, and then a mixture for g."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any, Literal

from numpy.typing import ArrayLike

from pgm_discrim.learning.estimators.base_classifier import RawTableClassifier
from pgm_discrim.learning.estimators.boosted_stages import FINE_BINS, fit_boosted
from pgm_discrim.learning.estimators.fitted import FittedState
from pgm_discrim.learning.estimators.options import is_auto, seed_of, table_options
from pgm_discrim.learning.raw_table.encoding import EncodedTable, encode_table
from pgm_discrim.support.arguments import require_count, require_number
from pgm_discrim.support.public import public


@public
class BoostedDiscriminationClassifier(RawTableClassifier):
    """Predicts like gradient boosting on complete rows, and sums out whatever is missing, in one exact model.

    It learns each number's bins and a chordal graph. f is boosted trees whose paths lie in the graph's cliques, stacked
    with logistic regressions that are smooth in the numbers. g is then fitted with f fixed, as a mixture over a hidden
    variable. It takes the same raw tables as ``FixedDiscriminationClassifier``.

    Parameters
    ----------
    random_state
        Makes a fit repeat exactly.
    max_cells
        The most cells in the model's cliques together, counting the class and the hidden variable in each. Fewer give
        a smaller model that is quicker on rows with missing values. A small table uses only what its rows can support.
    n_components
        The most states of the hidden variable; with 1 there is none. ``"auto"`` chooses on held-out rows with missing
        values.
    missing_values, informative_gaps, weight_kind, bins, class_weight, show_progress
        As in ``FixedDiscriminationClassifier``.

    Attributes
    ----------
    model_
        The ``MarkovClassifier``. It takes raw rows.
    classes_
        The labels, sorted.
    dropped_
        ``{column: reason}`` for the columns that were left out.
    selection_
        What validation chose: the learners' ``weights`` in f, ``n_components``, and the ``noise`` that smooths g.
        ``cells`` is the model's size, as ``max_cells`` counts it.

    References
    ----------
    *Markov Property in Generative Classifiers*, Section 4.2.

    Examples
    --------
    >>> votes = pgd.load_votes()
    >>> X, y = votes.drop(columns="Class"), votes["Class"]
    >>> clf = pgd.BoostedDiscriminationClassifier(random_state=0, max_cells=10_000).fit(X[:300], y[:300])
    >>> clf.score(X[300:], y[300:]) > 0.9
    True
    """

    def __init__(
        self,
        random_state: Any = None,
        max_cells: int = 2**22,
        n_components: int | Literal["auto"] = "auto",
        *,
        missing_values: Collection[Any] | None = None,
        weight_kind: Literal["auto", "counts", "relative"] = "auto",
        bins: Mapping[Any, ArrayLike] | None = None,
        class_weight: Mapping[Any, float] | Literal["balanced"] | None = None,
        show_progress: bool | None = None,
        informative_gaps: Collection[Any] | bool = (),
    ) -> None:
        self.random_state = random_state
        self.max_cells = max_cells
        self.n_components = n_components
        self.missing_values = missing_values
        self.weight_kind = weight_kind
        self.bins = bins
        self.class_weight = class_weight
        self.show_progress = show_progress
        self.informative_gaps = informative_gaps

    def _fitted(self, X: Any, y: Any, sample_weight: Any) -> tuple[EncodedTable, FittedState]:
        n_components = None
        if not is_auto(self.n_components):
            n_components = require_count('n_components, unless "auto",', self.n_components, 1)
        max_cells = int(require_number("max_cells", self.max_cells, 1))
        seed = seed_of(self.random_state)

        table = encode_table(X, y, sample_weight, table_options(self.get_params(deep=False), FINE_BINS))
        return fit_boosted(table, max_cells, n_components, seed)
