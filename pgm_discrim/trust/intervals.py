"""Credible intervals for posteriors, from whole networks drawn from their Dirichlet columns."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from pgm_discrim.core.lookup import Layout
from pgm_discrim.errors import InputError
from pgm_discrim.fitting.cpd_counts import column_sizes
from pgm_discrim.inference import RepeatedScores
from pgm_discrim.model.arguments import subject_of
from pgm_discrim.model.case_query import CaseQuery, row_seed
from pgm_discrim.rows.encoding import OnUnknown
from pgm_discrim.rows.evidence import Evidence
from pgm_discrim.support.arguments import require_count, require_number
from pgm_discrim.support.arrays import Floats, Seed, log, logsumexp, softmax
from pgm_discrim.support.progress import counting_rows
from pgm_discrim.support.signals import interruptible
from pgm_discrim.trust.entries import NetworkEntries

_AT_ONCE = 25  # Networks that are drawn together.
_HELD = 2**23  # Posteriors that are held at once, over rows and draws.
_LEAST_COUNT = 1e-9  # A smaller count would draw logarithms too large to add with any digits left.
_CERTAIN_COUNT = 1e18  # For a column that never learns: its draws then differ by about 1e-9.
_CELL_NANOSECONDS = 80.0  # Drawing one cell.


@interruptible
def credible_interval(
    network: Any,
    data: Any,
    target: Hashable | None = None,
    *,
    sample_size: float | Mapping[Any, float] | None = None,
    level: float = 0.95,
    positive: Hashable | None = None,
    seed: Seed = 0,
    n_draws: int = 500,
    on_unknown: OnUnknown = "error",
    show_progress: bool | None = None,
) -> pd.DataFrame:
    """How sure each row's posterior is, given how many cases the network's numbers are worth.

    Each column of each CPD has the Dirichlet distribution that ``update`` gives it, and a zero stays zero. Whole
    networks are drawn from those, so the intervals hold also where counts are small.

    Parameters
    ----------
    network, target
        A Bayesian network of pgmpy or pyAgrum, and its class variable. A fitted estimator is refused, since its numbers
        are not shares of counted cases.
    data
        The rows, with any missing values: a DataFrame, or a dict for one row.
    sample_size
        As in ``update``. By default, the counts that the network remembers.
    level
        The probability that the interval holds. The rest is split evenly between its two sides.
    positive
        The class whose probability is given. By default the positive one of two, or else the second. It heads the
        printed table.
    seed, n_draws
        For the networks, and how many are drawn. A row's interval does not depend on the other rows.
    on_unknown, show_progress
        As in ``MarkovClassifier.predict_proba``.

    Returns
    -------
    pandas.DataFrame
        The data's index, the network's own ``probability``, and its ``low`` and ``high``; NaN, with one warning, for a
        row that rules out every class. ``.attrs`` has the ``positive`` class and the ``level``.

    References
    ----------
    Van Allen, Singh, Greiner and Hooper, *Quantifying the Uncertainty of a Belief Net Response* (2008).

    Examples
    --------
    >>> asia, row = pgd.example_network("asia"), {"smoke": "yes", "xray": "yes"}
    >>> pgd.credible_interval(asia, row, "lung", sample_size=500, positive="yes").round(1)
    lung = yes  probability  low  high
    0                   0.6  0.5   0.7
    """
    subject = subject_of(network, target)
    subject.require_network("credible_interval")
    if not 0 < require_number("level", level, 0.0, 1.0) < 1:
        raise InputError(f"level must be above 0 and under 1, such as 0.95; got {level!r}.")
    if require_count("n_draws", n_draws, 1) + 1 < 2 / (1 - level):
        raise InputError(
            f"A level of {level:g} needs more draws than {n_draws:,}. Set n_draws={round(20 / (1 - level))}."
        )
    query, cpds = CaseQuery("credible_interval", subject, data, on_unknown), subject.remembered(NetworkEntries)
    domain = query.domain
    followed = domain.class_in_view(positive)
    drawn = DrawnNetworks(cpds, sample_size, n_draws, row_seed(seed))

    def task(evidence: Evidence) -> Floats:
        out = np.full((3, len(evidence)), np.nan)
        out[0] = softmax(query.scores(evidence))[followed]
        possible = ~np.isnan(out[0])
        rows, copies = cpds.rows(domain, evidence.where(possible)).distinct()
        bounds, step = np.empty((2, len(rows))), max(1, _HELD // n_draws)
        with counting_rows() as advance:
            for start in range(0, len(rows), step):
                part, own = np.arange(start, min(start + step, len(rows))), []
                for scores in drawn.scores(rows.take(part)):
                    own.append(softmax(scores + query.class_evidence)[followed])
                    advance(len(copies) / len(rows) * len(part) / n_draws)
                bounds[:, part] = bounds_of(np.array(own), level)
        out[1:, possible] = bounds[:, copies]
        return out

    found = query.map(task, "Their intervals are NaN", show_progress)
    table = pd.DataFrame(found.T, query.rows.index, ["probability", "low", "high"])
    table.columns.name = f"{domain.target_name} = {domain.classes[followed]}"
    table.attrs.update(positive=domain.classes[followed], level=level)
    return table


def bounds_of(draws: Floats, level: float) -> Floats:
    """Along the first axis, the quantiles between which one more draw falls with probability ``level``."""
    return np.asarray(np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=0, method="weibull"))


class DrawnNetworks:
    """Networks drawn around one. Each CPD has its own stream, so it is the same whichever others are needed."""

    def __init__(self, cpds: NetworkEntries, sample_size: Any, n_draws: int, seed: int) -> None:
        self._cpds, self._n_draws, self._seed = cpds, n_draws, seed
        sizes = column_sizes(cpds.cpds, log(cpds.values), sample_size, ())
        sizes = np.minimum(sizes, _CERTAIN_COUNT)
        counts = np.maximum(np.where(sizes > 0, sizes, 1.0) * cpds.values, _LEAST_COUNT)  # As in ``update``.
        self._counts = cpds.cpds.views(np.where(cpds.values > 0, counts, 0.0))

    def scores(self, evidence: Evidence, nanoseconds: float = np.inf) -> Iterator[Floats]:
        """The class scores of possible rows under each network; or under none, if that would take too long."""
        cpds, tables = self._cpds, np.flatnonzero(self._cpds.requisite(evidence)).tolist()
        layout = Layout([cpds.cpds.scopes[t] for t in tables], cpds.domain.sizes)
        typical = np.hstack([_drawn(np.sign(self._counts[t]), np.random.default_rng(t), 1)[0] for t in tables])
        score = RepeatedScores(cpds.domain, layout, typical, evidence)
        if self._n_draws * (score.nanoseconds + _CELL_NANOSECONDS * layout.size) > nanoseconds:
            return
        streams = [np.random.default_rng([self._seed, t]) for t in tables]
        for start in range(0, self._n_draws, _AT_ONCE):
            n = min(_AT_ONCE, self._n_draws - start)
            yield from map(
                score, np.hstack([_drawn(self._counts[t], rng, n) for t, rng in zip(tables, streams, strict=True)])
            )


def _drawn(counts: Floats, rng: np.random.Generator, n: int) -> Floats:
    """n draws of one CPD in logs, shaped (n, cells). Gamma(a) is Gamma(a + 1) · U^(1/a), which avoids underflow."""
    logs, own = np.full((n, *counts.shape), -np.inf), counts[counts > 0]
    logs[:, counts > 0] = (
        np.log(rng.standard_gamma(own + 1, (n, len(own)))) - rng.standard_exponential((n, len(own))) / own
    )
    return np.asarray(logs - logsumexp(logs)[..., None]).reshape(n, -1)
