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

_NETWORKS_AT_ONCE = 25  # Networks that are drawn together.
_HELD_POSTERIORS = 2**23  # Posteriors that are held at once, over rows and draws. A round figure that bounds memory.
_LEAST_COUNT = 1e-9  # A smaller count would draw logarithms too large to add with any digits left.
_CERTAIN_COUNT = 1e18  # For a column that never learns: its draws then differ by about 1e-9.
_CELL_NANOSECONDS = 80.0  # The time to draw one cell.
_ADVISED_TAIL_DRAWS = 20  # The number of draws that an error advises puts about so many outside the interval.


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
    networks are drawn from those, so the intervals hold also where counts are small. For a number with
    distributions, the masses of its bins are drawn, and its shape within each bin counts as known.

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
    >>> pgd.credible_interval(asia, row, target="lung", sample_size=500, positive="yes").round(1)
    lung = yes  probability  low  high
    0                   0.6  0.5   0.7
    """
    subject = subject_of(network, target)
    subject.require_network("credible_interval")
    _require_enough_draws(level, n_draws)
    query = CaseQuery("credible_interval", subject, data, on_unknown)
    entries = subject.remembered(NetworkEntries)
    domain = query.domain
    followed = domain.class_in_view(positive)
    networks = DrawnNetworks(entries, sample_size, n_draws, row_seed(seed))
    rows_at_once = max(1, _HELD_POSTERIORS // n_draws)

    def bounds_of_rows(evidence: Evidence) -> Floats:
        """The low and the high end for rows that are possible, shaped (2, rows)."""
        rows, copies = entries.rows(domain, evidence).distinct()
        bounds = np.empty((2, len(rows)))
        with counting_rows() as advance:
            for start in range(0, len(rows), rows_at_once):
                batch = np.arange(start, min(start + rows_at_once, len(rows)))
                rows_per_draw = len(copies) / len(rows) * len(batch) / n_draws
                draws = []
                for scores in networks.scores(rows.take(batch)):
                    draws.append(softmax(scores + query.class_evidence)[followed])
                    advance(rows_per_draw)
                bounds[:, batch] = bounds_of(np.array(draws), level)
        return bounds[:, copies]

    def columns_of_block(evidence: Evidence) -> Floats:
        """The result's three columns, shaped (3, rows)."""
        probabilities = softmax(query.scores(evidence))[followed]
        is_possible = ~np.isnan(probabilities)
        bounds = np.full((2, len(evidence)), np.nan)
        bounds[:, is_possible] = bounds_of_rows(evidence.where(is_possible))
        return np.vstack([probabilities, bounds])

    columns = query.map(columns_of_block, "Their intervals are NaN", show_progress)
    table = pd.DataFrame(columns.T, index=query.rows.index, columns=["probability", "low", "high"])
    table.columns.name = f"{domain.target_name} = {domain.classes[followed]}"
    table.attrs.update(positive=domain.classes[followed], level=level)
    return table


def _require_enough_draws(level: float, n_draws: int) -> None:
    """Check both arguments. Even the range of n draws holds one more only with probability 1 − 2 / (n + 1)."""
    if not 0 < require_number("level", level, 0.0, 1.0) < 1:
        raise InputError(f"level must be above 0 and under 1, such as 0.95; got {level!r}.")
    if require_count("n_draws", n_draws, 1) + 1 < 2 / (1 - level):
        advised = round(_ADVISED_TAIL_DRAWS / (1 - level))
        raise InputError(f"A level of {level:g} needs more draws than {n_draws:,}. Set n_draws={advised}.")


def bounds_of(draws: Floats, level: float) -> Floats:
    """Along the first axis, the quantiles between which one more draw falls with probability ``level``."""
    return np.asarray(np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=0, method="weibull"))


class DrawnNetworks:
    """Networks drawn around one, each column from its Dirichlet distribution.

    Each CPD has its own random stream, so its draws are the same whichever other CPDs are needed.
    """

    def __init__(self, entries: NetworkEntries, sample_size: Any, n_draws: int, seed: int) -> None:
        self._entries = entries
        self._n_draws = n_draws
        self._seed = seed
        sizes = column_sizes(entries.cpds, log(entries.values), sample_size, ())
        sizes = np.minimum(sizes, _CERTAIN_COUNT)
        sizes = np.where(sizes > 0, sizes, 1.0)  # As in ``update``.
        counts = np.maximum(sizes * entries.values, _LEAST_COUNT)
        self._counts = entries.cpds.views(np.where(entries.values > 0, counts, 0.0))

    def scores(self, evidence: Evidence, nanoseconds: float = np.inf) -> Iterator[Floats]:
        """The class scores of possible rows under each network; or under none, if that would take too long."""
        entries = self._entries
        tables = np.flatnonzero(entries.requisite(evidence)).tolist()
        layout = Layout([entries.cpds.scopes[t] for t in tables], entries.domain.sizes)

        # Inference is planned once, on a network that has the same zeros and is otherwise arbitrary.
        typical_logs = [_dirichlet_logs(np.sign(self._counts[t]), np.random.default_rng(t), 1)[0] for t in tables]
        scores_under = RepeatedScores(entries.domain, layout, np.hstack(typical_logs), evidence)
        draw_nanoseconds = scores_under.nanoseconds + _CELL_NANOSECONDS * layout.size
        if self._n_draws * draw_nanoseconds > nanoseconds:
            return

        streams = {t: np.random.default_rng([self._seed, t]) for t in tables}
        for start in range(0, self._n_draws, _NETWORKS_AT_ONCE):
            n_networks = min(_NETWORKS_AT_ONCE, self._n_draws - start)
            networks = np.hstack([_dirichlet_logs(self._counts[t], streams[t], n_networks) for t in tables])
            for logs in networks:
                yield scores_under(logs)


def _dirichlet_logs(counts: Floats, rng: np.random.Generator, n_draws: int) -> Floats:
    """The logarithms of some draws of one CPD, shaped (draws, cells). A cell whose count is 0 stays a zero.

    A Dirichlet draw is Gamma draws over their sum. Gamma(a) is drawn as Gamma(a + 1) · U^(1/a), which avoids underflow.
    """
    is_possible = counts > 0
    shapes = counts[is_possible]
    size = (n_draws, len(shapes))
    logs = np.full((n_draws, *counts.shape), -np.inf)
    logs[:, is_possible] = np.log(rng.standard_gamma(shapes + 1, size)) - rng.standard_exponential(size) / shapes
    return np.asarray(logs - logsumexp(logs)[..., None]).reshape(n_draws, -1)
