"""From scores to labels and log-odds. A score is the logarithm of a class's weight in one row."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pgm_discrim.core.virtual_evidence import VirtualEvidence
from pgm_discrim.errors import ImpossibleRowsWarning, InputError, UnknownStateError, warn
from pgm_discrim.rows.domain import Domain, name_index
from pgm_discrim.rows.encoding import OnUnknown, Rows
from pgm_discrim.rows.evidence import Evidence
from pgm_discrim.support.arguments import require_number, warn_unused
from pgm_discrim.support.arrays import Codes, Floats, Ints, log, logsumexp
from pgm_discrim.support.wording import counted, listing, option, smoothing_advice, suggestion

# Log-odds this near a threshold's count as equal to it. They differ only by rounding, as where a CPD holds the
# threshold itself as a probability.
_TIE = 1e-13


def log_odds(potentials: Floats) -> Floats:
    """Log-odds against the first class, along the last axis. Two classes lose that axis."""
    with np.errstate(invalid="ignore"):
        if potentials.shape[-1] == 2:
            return np.asarray(potentials[..., 1] - potentials[..., 0])
        odds: Floats = potentials - potentials[..., :1]
    odds[..., 0] = np.where(potentials.max(axis=-1) > -np.inf, 0.0, np.nan)
    return odds


def require_log_odds(domain: Domain, task: str) -> None:
    """Refuse a margin where probabilities are needed. ``task`` names what needs them."""
    if domain.reading.is_margin:
        raise InputError(
            f"{task} needs log-odds, but f is a classifier's margin, whose scale is arbitrary. Fit one factor on "
            "held-out rows, as with LogisticRegression(fit_intercept=False) on f's values, and use factor * f. Or keep "
            "a calibrated classifier as it is, in a MarginalizingClassifier."
        )


def winners(scores: Floats) -> Ints:
    """The best class of each row, from scores shaped (classes, rows): the earlier on a tie, -1 if all are ruled out."""
    return np.where(scores.max(axis=0) > -np.inf, scores.argmax(axis=0), -1)


@dataclass(frozen=True)
class DecisionRule:
    """How scores become a decision.

    It chooses the class at ``positive`` if its probability is strictly above ``threshold``, and otherwise the most
    probable other one. Without a threshold, it chooses the most probable of all.
    """

    classes: Sequence[Hashable]
    threshold: float | None = None
    positive: int = 1

    @classmethod
    def of(cls, domain: Domain, threshold: Any, positive: Hashable | None) -> DecisionRule:
        """The rule for a user's ``threshold`` and ``positive``, checked."""
        code = domain.positive if positive is None else domain.matchers[domain.target].code(positive)
        if code is not None and code < 0:
            advice = suggestion(positive, domain.classes)
            raise UnknownStateError(f"{option('positive')} names {positive!r}, which is no class. {advice}")
        if threshold is None:
            reason = f"it names the class of a {option('threshold')}, and none is given"
            warn_unused(reason, positive=positive is not None)
            return cls(domain.classes)

        probability = require_number(option("threshold").rstrip("="), threshold, 0.0, 1.0)
        require_log_odds(domain, "A threshold")
        if code is None:
            raise InputError(
                f"{domain.target_name!r} has the classes {listing(domain.classes)}. Name the one that "
                f"{option('threshold')} is about with {option('positive')}."
            )
        return cls(domain.classes, probability, code)

    @property
    def cut(self) -> float:
        """The threshold as log-odds."""
        if self.threshold is None:
            return 0.0
        log_positive, log_rest = log(np.array([self.threshold, 1 - self.threshold]))
        return float(log_positive - log_rest)

    @property
    def is_pairwise(self) -> bool:
        """Whether the decision follows from comparing two classes' scores at a time."""
        return self.threshold in (None, 0.0, 1.0) or len(self.classes) == 2

    @property
    def attrs(self) -> dict[Hashable, Any]:
        """What a result that rests on a threshold says about it."""
        if self.threshold is None:
            return {}
        return {"threshold": self.threshold, "threshold_class": self.classes[self.positive]}

    def __call__(self, scores: Floats) -> Ints:
        """The chosen class of each row, from scores shaped (classes, rows); or -1 if all are ruled out.

        Log-odds are compared, so that no probability is rounded: a threshold of 0 chooses the positive class wherever
        it is possible, and 1 never does.
        """
        if self.threshold is None:
            return winners(scores)
        best_other = np.delete(scores, self.positive, axis=0).argmax(axis=0)
        best_other += best_other >= self.positive  # From a place among the others to a place among all classes.
        is_positive = self.odds(scores) > self.cut + _TIE
        class_codes = np.where(is_positive, self.positive, best_other)
        return np.where(scores.max(axis=0) > -np.inf, class_codes, -1)

    def odds(self, scores: Floats) -> Floats:
        """The log-odds of the positive class against the rest, in each row."""
        rest = np.delete(scores, self.positive, axis=0)
        with np.errstate(invalid="ignore"):
            rest_score = rest[0] if len(rest) == 1 else logsumexp(rest, axis=0)
            return np.asarray(scores[self.positive] - rest_score)


def label_series(class_codes: Ints, domain: Domain, index: pd.Index[Any], rule: DecisionRule) -> pd.Series[Any]:
    """A rule's decisions as labels, with None for -1."""
    dtype = object if (class_codes < 0).any() else domain.class_index.dtype
    series: pd.Series[Any] = pd.Series(
        labels(class_codes, domain.classes), index=index, name=domain.target_name, dtype=dtype
    )
    series.attrs.update(rule.attrs)
    return series


def labels(class_codes: Ints, classes: Sequence[Hashable]) -> NDArray[Any]:
    """The label of the class with each of these codes, with None for -1."""
    names = name_index(classes).to_numpy()
    if (class_codes < 0).any():
        names = np.append(names.astype(object), [None])
    return names[class_codes]


class Scorer(Protocol):
    """What a function, a model and a fitted estimator have in common inside. Each holds one as ``coded``."""

    @property
    def domain(self) -> Domain: ...

    def rows(self, data: Any, on_unknown: OnUnknown = "error", ignored: Collection[Hashable] = ()) -> Rows:
        """The user's table, with its columns matched to the variables. The ``ignored`` ones have another use."""

    def class_scores(self, evidence: Evidence, compiled: bool = True) -> Floats:
        """The scores, shaped (classes, rows), up to one constant per row. All are -inf where no class is possible.

        Without ``compiled`` it tries plain NumPy, which for a few rows is quicker than loading the kernels.
        """


def score_rows(
    scorer: Scorer,
    rows: Rows,
    convert: Callable[[Floats], NDArray[Any]],
    show_progress: bool | None = None,
    virtual_evidence: Any = None,
) -> NDArray[Any]:
    """Score every row, and return what ``convert`` makes of the scores. It warns once if rows rule every class out."""
    n_impossible = 0
    virtual = VirtualEvidence(virtual_evidence, scorer.domain)

    def score_block(evidence: Evidence) -> NDArray[Any]:
        nonlocal n_impossible
        scores = scorer.class_scores(virtual.applied(evidence))
        # A single row whose first class is possible is spared the work on arrays.
        if scores.shape[1] != 1 or scores.item(0) == -np.inf:
            n_impossible += int(np.count_nonzero(np.maximum.reduce(scores) == -np.inf))
        return convert(scores)

    converted = rows.map(score_block, show_progress)
    warn_of_impossible(n_impossible, "The result there is NaN, with no label")
    return converted


def warn_of_impossible(n_rows: int, outcome: str) -> None:
    """The one warning for rows that rule every class out."""
    if n_rows:
        warn(
            f"Zeros in the model rule out every class for {counted(n_rows, 'row')}. {outcome}. {smoothing_advice()}",
            ImpossibleRowsWarning,
        )


def given_labels(log_joint: Floats, labels: Codes) -> Floats:
    """The scores with every class but a row's label ruled out. A label of -1 rules none out."""
    allowed = (labels < 0) | (labels == np.arange(len(log_joint))[:, None])
    return np.where(allowed, log_joint, -np.inf)


def class_sides(domain: Domain, positive: Hashable | None, negative: Hashable | None) -> tuple[int, list[int]]:
    """The position of the positive class, and those of the classes that it is set against."""
    positive_code = None if positive is None else domain.code(domain.target, positive)
    negative_code = None if negative is None else domain.code(domain.target, negative)
    if positive_code is None:
        if domain.n_classes > 2:
            raise InputError(
                f"{domain.target_name!r} has the classes {listing(domain.classes)}. Name the one you mean with "
                f"{option('positive')}."
            )
        positive_code = domain.class_in_view(None) if negative_code is None else 1 - negative_code
    if positive_code == negative_code:
        raise InputError(f"positive and negative are both {positive!r}. Name two different classes.")

    if negative_code is not None:
        return positive_code, [negative_code]
    return positive_code, [k for k in range(domain.n_classes) if k != positive_code]
