"""What a fit did."""

from __future__ import annotations

from dataclasses import dataclass, field

from pgm_discrim.support.public import public


@public
@dataclass(frozen=True)
class FitReport:
    """The outcome of ``fit_fixed_discrimination``.

    Attributes
    ----------
    converged
        Whether ``marginal_error`` reached the tolerance.
    n_iter
        Sweeps of IPF, Newton steps, or rounds of EM.
    marginal_error
        The largest absolute gap between a clique marginal of the model and that of the data. On a DAG that holds
        the class, the marginals are those of each node given its parents, for the CPDs without the class.
    log_likelihood
        After each iteration, Σ weight · ln p(the row's observed cells), with the label where the row has
        one. It includes the pseudo-counts of ``equivalent_sample_size``, as the maximised sum does.
    marginal_errors
        ``marginal_error`` after each iteration.
    n_rows, n_incomplete, n_labelled
        Rows in all, rows with a missing predictor, and rows with a label.
    method
        ``"auto"`` or ``"ipf"``; ``"mixture"`` for the boosted estimator; or ``"dag"`` on a DAG that holds the class.
        Those last two fits count as one iteration.
    n_impossible
        Rows that the starting model's zeros rule out. They were left out, and are in none of the other counts.
    """

    converged: bool
    n_iter: int
    marginal_error: float
    log_likelihood: tuple[float, ...] = field(repr=False)
    marginal_errors: tuple[float, ...] = field(repr=False)
    n_rows: int
    n_incomplete: int
    n_labelled: int
    method: str
    n_impossible: int = field(default=0, repr=False)
