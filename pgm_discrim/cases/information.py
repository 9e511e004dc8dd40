"""Which missing finding would tell most about the class."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from pgm_discrim.inference import CaseInference
from pgm_discrim.learning.marginalizing.marginalizer import Marginalizer, MarginalizingSubject
from pgm_discrim.model.arguments import subject_of
from pgm_discrim.model.case_query import CaseQuery, numbers_among, predictor_scope, require_bins
from pgm_discrim.rows.domain import name_index
from pgm_discrim.rows.encoding import OnUnknown
from pgm_discrim.rows.evidence import Evidence
from pgm_discrim.support.arrays import Floats, softmax
from pgm_discrim.support.progress import counting_rows
from pgm_discrim.support.signals import interruptible

_NOISE = 1e-14  # Nats that rounding alone can leave where a missing value says nothing.
_BLOCK_CELLS = 2**22  # Probabilities held at once, over states, rows and classes. A round figure that bounds memory.


@interruptible
def value_of_information(
    model: Any,
    data: Any,
    variables: Any = None,
    *,
    target: Hashable | None = None,
    on_unknown: OnUnknown = "error",
    show_progress: bool | None = None,
) -> pd.DataFrame:
    """How much each missing value would tell about the class, if it were observed.

    It is the mutual information I(class; predictor | the row's observed cells): how far the entropy of the class is
    expected to fall. It is exact, except for a ``MarginalizingClassifier``, where it is sampled.

    An observed number counts exactly, by its curve or its density. A missing one is valued as if only its bin would be
    observed, which is a lower bound, and a close one if the bins are fine.

    Parameters
    ----------
    model, target
        A ``MarkovClassifier``, a fitted estimator, or a network and its class variable.
    data
        The rows, with any missing values: a DataFrame, or a dict for one row.
    variables
        The predictors to ask about. By default, all but the class's deterministic descendants.
    on_unknown, show_progress
        As in ``MarkovClassifier.predict_proba``.

    Returns
    -------
    pandas.DataFrame
        Nats, with the data's index and a column per predictor. An observed cell gets 0. A row that rules every class
        out gets NaN and one warning. Sampled values have their largest ``standard_error`` in ``.attrs``.

    Examples
    --------
    >>> model = pgd.MarkovClassifier.from_pgmpy(pgd.example_network("asia"), target="lung")
    >>> pgd.value_of_information(model, {"dysp": "yes"}, ["smoke", "xray"]).round(3)
       smoke   xray
    0  0.024  0.209
    """
    subject = subject_of(model, target)
    if isinstance(subject, MarginalizingSubject):
        return _by_sampling(subject.marginalizer, data, variables, show_progress)
    query = CaseQuery("value_of_information", subject, data, on_unknown)
    scope = query.tests(variables)
    inference = query.inference
    numbers = numbers_among(query.domain, scope)
    cells_per_row = sum(query.domain.sizes) * query.domain.n_classes
    rows_at_once = max(1, _BLOCK_CELLS // cells_per_row)

    def information_in_block(evidence: Evidence) -> Floats:
        require_bins(query.domain, [i for i in numbers if (evidence.codes[i] < 0).any()])
        posteriors = softmax(query.scores(evidence))
        possible_rows = np.flatnonzero(~np.isnan(posteriors[0]))
        nats = np.full((len(scope), len(evidence)), np.nan)
        with counting_rows() as advance:
            for start in range(0, len(possible_rows), rows_at_once):
                rows = possible_rows[start : start + rows_at_once]
                nats[:, rows] = mutual_information(inference, evidence.take(rows), posteriors[:, rows])[scope]
                advance(len(rows))
        return nats

    return query.frame(query.map(information_in_block, "Their values are NaN", show_progress), scope)


def _by_sampling(marginalizer: Marginalizer, data: Any, variables: Any, show_progress: bool | None) -> pd.DataFrame:
    """``value_of_information`` for a ``MarginalizingClassifier``."""
    from pgm_discrim.cases.any_classifier import sampled_information  # It loads scikit-learn.

    rows = marginalizer.rows(data)
    predictors = marginalizer.filler.model.domain.predictors
    left_out = [name for name in marginalizer.domain.predictors.variables if not predictors.has(name)]
    scope = predictor_scope(predictors, variables, left_out)
    nats, error = sampled_information(marginalizer, rows, scope, show_progress)
    table = pd.DataFrame(nats.T, index=rows.index, columns=name_index(predictors.names(scope)))
    table.attrs["standard_error"] = error
    return table


def mutual_information(inference: CaseInference, evidence: Evidence, posteriors: Floats) -> Floats:
    """I(class; variable | row) in nats, shaped (variables, rows). ``posteriors`` is shaped (classes, rows).

    It is Σ_c p(c) KL(p(x | c) ‖ p(x)), from one pass of inference for each class that a row allows.
    """
    domain = inference.domain
    # A "pair" is a row and a class that it allows. Each row's pairs are neighbours.
    pair_rows, pair_classes = np.nonzero(posteriors.T)
    row_starts = np.searchsorted(pair_rows, np.arange(len(evidence)))
    labelled = evidence.take(pair_rows)
    labelled.codes[domain.target] = pair_classes

    # These are shaped (all variables' states, pairs).
    given_class = inference.gap_marginals(labelled)
    joint = given_class * posteriors[pair_classes, pair_rows]
    marginal = np.add.reduceat(joint, row_starts, axis=1)[:, pair_rows]
    terms = joint * np.log(np.divide(given_class, marginal, out=np.ones_like(given_class), where=joint > 0))

    by_state = np.add.reduceat(terms, row_starts, axis=1)
    variable_starts = np.cumsum([0, *domain.sizes[:-1]])
    information = np.add.reduceat(by_state, variable_starts, axis=0)
    return np.where(information > _NOISE, information, 0.0)
