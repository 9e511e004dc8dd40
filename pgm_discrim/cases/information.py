"""Which missing finding would tell most about the class."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from pgm_discrim.inference import CaseInference
from pgm_discrim.learning.marginalizing.marginalizer import Marginalizer, MarginalizingSubject
from pgm_discrim.model.arguments import subject_of
from pgm_discrim.model.case_query import CaseQuery, predictor_scope
from pgm_discrim.rows.domain import name_index
from pgm_discrim.rows.encoding import OnUnknown
from pgm_discrim.rows.evidence import Evidence
from pgm_discrim.support.arrays import Floats, softmax
from pgm_discrim.support.progress import counting_rows
from pgm_discrim.support.signals import interruptible

_NOISE = 1e-14  # Nats that rounding alone can leave where a missing value says nothing.
_BLOCK_CELLS = 2**22  # States times rows and classes whose probabilities are held at once.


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

    Parameters
    ----------
    model, target
        A ``MarkovClassifier``, a fitted estimator, or a network and its class variable.
    data
        The rows, with any missing values: a DataFrame, or a dict for one row.
    variables
        The predictors to ask about. By default, all.
    on_unknown, show_progress
        As in ``MarkovClassifier.predict_proba``.

    Returns
    -------
    pandas.DataFrame
        Nats, with the data's index and a column per predictor. An observed cell gets 0. A row that rules every class
        out gets NaN and one warning. Sampled values have their largest ``standard_error`` in ``.attrs``.

    Examples
    --------
    >>> model = pgd.MarkovClassifier.from_pgmpy(pgd.example_network("asia"), "lung")
    >>> pgd.value_of_information(model, {"dysp": "yes"}, ["smoke", "xray"]).round(3)
       smoke   xray
    0  0.024  0.209
    """
    subject = subject_of(model, target)
    if isinstance(subject, MarginalizingSubject):
        return _sampled(subject.marginalizer, data, variables, show_progress)
    query = CaseQuery("value_of_information", subject, data, on_unknown)
    scope, inference = query.scope(variables), query.inference

    def task(evidence: Evidence) -> Floats:
        posteriors = softmax(query.scores(evidence))
        values = np.full((len(scope), len(evidence)), np.nan)
        possible = np.flatnonzero(~np.isnan(posteriors[0]))
        step = max(1, _BLOCK_CELLS // (sum(query.domain.sizes) * query.domain.n_classes))
        with counting_rows() as advance:
            for start in range(0, len(possible), step):
                rows = possible[start : start + step]
                values[:, rows] = mutual_information(inference, evidence.take(rows), posteriors[:, rows])[scope]
                advance(len(rows))
        return values

    return query.frame(query.map(task, "Their values are NaN", show_progress), scope)


def _sampled(clf: Marginalizer, data: Any, variables: Any, show_progress: bool | None) -> pd.DataFrame:
    from pgm_discrim.cases.any_classifier import sampled_information  # It loads scikit-learn.

    rows, predictors = clf.rows(data), clf.filler.model.domain.predictors
    left_out = [name for name in clf.domain.predictors.variables if not predictors.has(name)]
    values, error = sampled_information(
        clf, rows, scope := predictor_scope(predictors, variables, left_out), show_progress
    )
    result = pd.DataFrame(values.T, index=rows.index, columns=name_index(predictors.names(scope)))
    result.attrs["standard_error"] = error
    return result


def mutual_information(inference: CaseInference, evidence: Evidence, posteriors: Floats) -> Floats:
    """Σ_c p(c) KL(p(x | c) ‖ p(x)) for each variable and row, from one pass for each class that the row allows."""
    domain = inference.domain
    row, label = np.nonzero(posteriors.T)
    labelled, weights = evidence.take(row), posteriors[label, row]
    labelled.codes[domain.target] = label
    given, starts = inference.gap_marginals(labelled), np.searchsorted(row, np.arange(len(evidence)))
    joint = given * weights
    overall = np.add.reduceat(joint, starts, axis=1)[:, row]
    terms = joint * np.log(np.divide(given, overall, out=np.ones_like(given), where=joint > 0))
    by_state = np.add.reduceat(terms, starts, axis=1)
    information = np.add.reduceat(by_state, np.cumsum([0, *domain.sizes[:-1]]), axis=0)
    return np.where(information > _NOISE, information, 0.0)
