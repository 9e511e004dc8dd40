"""Two estimators for pgmpy's ``network.fit``. Importing this module loads pgmpy."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from pgmpy.parameter_estimator.base import DiscreteParameterEstimator

from pgm_discrim.core.decisions import require_log_odds
from pgm_discrim.core.function import DiscriminationFunction
from pgm_discrim.editing.refit_changes import Refit, refit_report
from pgm_discrim.editing.task import NetworkTask, read_task
from pgm_discrim.errors import ConvergenceWarning, InputError, warn
from pgm_discrim.fitting.cpd_counts import cell_probabilities
from pgm_discrim.fitting.cpd_layout import CpdLayout
from pgm_discrim.fitting.em import Effort, informative_counts
from pgm_discrim.fitting.fixed_discrimination import USUAL_SAMPLE_SIZE
from pgm_discrim.fitting.on_dag.fit import fit_keeping_function
from pgm_discrim.fitting.on_dag.initial_cpds import holding_function
from pgm_discrim.fitting.on_dag.invariant_moves import KeptFunction
from pgm_discrim.fitting.screening import report_unobserved
from pgm_discrim.fitting.seen_rows import checksum
from pgm_discrim.learning.learners.cpd_training import CpdTraining
from pgm_discrim.model.adapters.pgmpy.export import pgmpy_cpd
from pgm_discrim.model.adapters.pgmpy.network_tables import is_network
from pgm_discrim.model.arguments import subject_of
from pgm_discrim.model.network import Network, distinct_labels
from pgm_discrim.model.number_columns import has_columns_for
from pgm_discrim.render.about import About, data_in_words, network_in_words
from pgm_discrim.rows.encoding import OnUnknown
from pgm_discrim.support.arguments import require_count, require_number
from pgm_discrim.support.arrays import Floats, Seed
from pgm_discrim.support.progress import fit_bar
from pgm_discrim.support.public import public
from pgm_discrim.support.signals import interruptible
from pgm_discrim.support.threads import one_blas_thread
from pgm_discrim.support.wording import counted, listing, option


class NetworkEstimator(DiscreteParameterEstimator):  # type: ignore[misc]
    """The base of both estimators. It reads the network and the rows, shows a progress bar, and stores the results."""

    _tags: ClassVar[dict[str, Any]] = {"supports_latent_variables": True, "supports_weighted_data": True}
    nodes: Any = None  # Pickles of 0.2.0 lack it.
    bins: Any = None  # Pickles of 0.3.0 lack it.

    @interruptible
    def fit(self, model: Any, data: Any, sample_weight: Any = None) -> Any:
        """Estimate the CPDs, and leave ``model`` as it is. ``model.fit(data, estimator=...)`` also installs them.

        Parameters
        ----------
        model
            A discrete Bayesian network or a DAG, with all, some or none of its CPDs. A node whose parents have been
            changed by hand starts from its old CPD.
        data
            The rows, with any missing values and any absent columns.
        sample_weight
            How many observations each row stands for, or the name of a column that says so.

        Returns
        -------
        estimator
            This estimator, with ``parameters_``, ``state_names_`` and ``report_`` set.
        """
        effort = Effort(require_number("tol", self.tol), require_count("max_iter", self.max_iter, 1))
        if self.target is None:
            raise InputError("The target is None. Name the class variable.")
        task = read_task(
            model,
            data,
            sample_weight,
            self.target,
            state_names=self.state_names,
            more_states=self._more_states(),
            bins=self.bins,
            smoothing=self.smoothing,
            on_unknown=self.on_unknown,
        )
        task = task.confined_to(self.nodes)

        with task.naming_rows():
            with fit_bar(self.show_progress), one_blas_thread():
                refit = self._refit(task, effort)
            report = replace(refit_report(refit), about=_about(task))
            sizes = _column_sizes(refit)
        if not report.converged:
            warn(
                f"The fit stopped short of a maximum after {counted(report.n_iter, 'iteration')}. Its CPDs are valid, "
                f"and no worse than those it started from. Raise {option('max_iter')} or "
                f"{option('equivalent_sample_size')}.",
                ConvergenceWarning,
            )

        network = _with_checksums(refit.task.fitted_network(refit.fitted.logs, sizes), task)
        self.parameters_ = [
            pgmpy_cpd(network.space, cpd, network.numbers.get(node)) for node, cpd in network.cpds.items()
        ]
        self.state_names_ = task.cpds.domain.state_names()
        self.report_ = report
        self._is_fitted = True
        return self

    def _more_states(self) -> Mapping[Any, Any]:
        """The states of any variables that the estimator knows without the network and the data."""
        return {}

    def _refit(self, task: NetworkTask, effort: Effort) -> Refit:
        """Fit the task's CPDs, by the subclass's own method."""
        raise NotImplementedError


def _with_checksums(network: Network, task: NetworkTask) -> Network:
    """The fitted network, in which each CPD that was free to change remembers which rows it has seen."""
    marked = []
    for t, scope in enumerate(task.cpds.scopes):
        cpd = network.cpds[task.cpds.domain.variables[scope[-1]]]
        if cpd.counts is not None and t not in task.frozen:
            counts = replace(cpd.counts, checksum=checksum(task.rows, scope))
            marked.append(replace(cpd, counts=counts))
    return network.with_cpds(marked)


def _column_sizes(refit: Refit) -> Floats:
    """For each cell, the rows and pseudo-counts behind its column; or NaN in a CPD that keeps its old counts."""
    task = refit.task
    cpds = task.cpds
    counts = informative_counts(cpds, refit.fitted.logs, task.used_rows.merged())
    from_rows = [*task.absent, *refit.relearnt]
    unreached = {t for t, table_counts in enumerate(cpds.views(counts)) if not table_counts.any()}
    keeping_old_counts = set(task.frozen) | unreached.difference(from_rows)
    if math.isfinite(refit.equivalent_sample_size):
        counts = counts + refit.equivalent_sample_size * cell_probabilities(cpds, refit.logs_before)
    else:  # Validation preferred the start to any training.
        keeping_old_counts |= set(range(len(cpds.scopes))).difference(from_rows)
    return np.where(cpds.cells(keeping_old_counts), np.nan, cpds.totals(counts))


@public
class FixedDiscriminationEstimator(NetworkEstimator):
    """A pgmpy parameter estimator that refits a network to new rows, and keeps its DAG and its log-odds f.

    Every posterior on a complete row stays as it was, while all that f leaves free follows the data. Where the class's
    children form no V-structure, complete rows give the global maximum of Equation 9. Otherwise the maximum is local,
    and never worse than refitting only the CPDs without the class.

    A number with distributions keeps its shape within each bin, as in ``update``. ``report_`` is on the bins.

    Parameters
    ----------
    target
        The class variable.
    f
        The function to give the network: a ``DiscriminationFunction``, as from ``from_sklearn``; or a model, another
        network or a ``FixedDiscriminationClassifier`` that has it. By default, the network's own. An f with curves must
        come as a model, such as ``fit_fixed_discrimination(f, X)``, whose bins the network must have.
    equivalent_sample_size
        Pseudo-counts that follow the network as it is, or are spread evenly where it has no CPDs. Set it to about the
        number of rows that the network is worth. With none, a cell that no row reaches becomes zero for good.
    state_names
        ``{variable: [states]}`` for nodes with no CPD. By default they come from f or the data, and a latent node
        gets two.
    smoothing
        As in ``update``.
    on_unknown
        For a value that is none of the states: ``"error"``, or ``"missing"`` to treat it as missing.
    tol
        EM stops when no expected count moves by more than this share of the rows, or when five rounds gain almost
        nothing: 100 · tol nats a row. With V-structures, also when one round adds 1e4 · tol times the gain so far.
    max_iter
        The most rounds of EM: for the CPDs without the class, and again for all.
    seed
        For the first values of absent CPDs that hold a latent node.
    show_progress
        Whether a call that lasts two seconds shows a bar. By default, only in a terminal or a notebook.
    nodes
        The only nodes whose CPDs may change. By default, all. The others stay bit for bit, also with ``smoothing``.
    bins
        ``{column: cut points}`` for nodes with no CPD. By default, numbers of many values get 3 to 10 quantile bins.

    Attributes
    ----------
    parameters_
        The fitted ``TabularCPD`` of each node.
    state_names_
        Each variable's states.
    report_
        A ``RefitReport`` of what moved.

    References
    ----------
    *Markov Property in Generative Classifiers*, Section 4.1.

    Examples
    --------
    >>> asia = pgd.example_network("asia")
    >>> rows = pgd.MarkovClassifier.from_pgmpy(asia, target="lung").sample(500, seed=0).query("smoke == 'yes'")
    >>> estimator = pgd.FixedDiscriminationEstimator(target="lung")
    >>> asia.fit(rows, estimator=estimator).get_cpds("smoke").values.round(2)
    array([0.98, 0.02])
    >>> estimator.report_.changed_decisions
    0.0
    """

    def __init__(
        self,
        target: Hashable,
        f: DiscriminationFunction | None = None,
        equivalent_sample_size: float = USUAL_SAMPLE_SIZE,
        *,
        state_names: Mapping[Any, Any] | None = None,
        smoothing: float = 0.0,
        on_unknown: OnUnknown = "error",
        tol: float = 1e-8,
        max_iter: int = 1000,
        seed: Seed = 0,
        show_progress: bool | None = None,
        nodes: Any = None,
        bins: Mapping[Any, Any] | None = None,
    ) -> None:
        self.target = target
        self.f = f
        self.equivalent_sample_size = equivalent_sample_size
        self.smoothing = smoothing
        self.on_unknown = on_unknown
        self.tol = tol
        self.max_iter = max_iter
        self.seed = seed
        self.show_progress = show_progress
        self.nodes = nodes
        self.bins = bins
        super().__init__(state_names=state_names)

    def _given_function(self) -> DiscriminationFunction:
        """The ``f`` option as a function, whichever kind of model it is."""
        subject = subject_of(self.f, self.target if is_network(self.f) else None)
        f = subject.function
        if isinstance(self.f, DiscriminationFunction) and f.curves:
            raise InputError(
                f"f has curves of {listing(f.curves)}, and does not say how those numbers are spread within their "
                "bins. Pass f=fit_fixed_discrimination(f, data), which does."
            )
        return f

    def _more_states(self) -> Mapping[Any, Any]:
        if self.f is None:
            return {}
        f = self._given_function()
        return f.state_names | {self.target: f.classes}

    def _refit(self, task: NetworkTask, effort: Effort) -> Refit:
        sample_size = require_number("equivalent_sample_size", self.equivalent_sample_size)
        cpds = task.cpds
        domain = cpds.domain
        start = task.start_with_symmetry_broken(np.random.default_rng(self.seed))
        summed_out = task.latent_predictors if self.f is None else frozenset()
        kept = KeptFunction(cpds, summed_out, task.frozen)

        if self.f is None:
            _require_known_tied_cpds(kept, task.absent)
            f_predictors = {i for t in kept.holding for i in cpds.scopes[t]} - summed_out - {domain.target}
        else:
            _require_free_class_cpds(kept)
            f = self._given_function()
            require_log_odds(f.coded.domain, "Fitting")
            task = _with_numbers_of(task, f)
            start = holding_function(kept, start, f)
            predictor_names = f.coded.domain.names(f.coded.layout.variables)
            f_predictors = set(domain.scope(list(predictor_names)))

        task = task.without_impossible_rows(start)
        observed = set(np.flatnonzero(task.observed).tolist())
        unobserved = domain.names(sorted(f_predictors - observed))
        report_unobserved(unobserved)

        rows = task.used_rows.merged()
        prior = sample_size * cell_probabilities(cpds, task.start_logs)
        fitted, n_held = fit_keeping_function(kept, start, task.network_rows(rows), prior, effort)
        logs_before = start if task.absent else task.start_logs
        return Refit(task, logs_before, fitted, sample_size, unobserved, n_held)


def _with_numbers_of(task: NetworkTask, f: DiscriminationFunction) -> NetworkTask:
    """The task whose network has f's curves and distributions, in place of its own that depend on the class."""
    network = task.cpds.network
    target = task.cpds.domain.target_name
    f_domain = f.coded.domain
    if not network.numbers and not f_domain.reading.numbers:
        return task

    numbers = {name: term for name, term in network.numbers.items() if target not in term.parents}
    for name, term in f_domain.reading.numbers.items():
        if f_domain.target_name not in term.parents:
            continue
        parents = tuple(target if parent == f_domain.target_name else parent for parent in term.parents)
        numbers[name] = replace(term, parents=parents)
        has_same_bins = network.space.has(name) and network.states(name) == f_domain.states[f_domain.positions[name]]
        if not has_same_bins or not has_columns_for(numbers[name], network.space):
            raise InputError(
                f"To hold f, the network needs a node {name!r} with f's own bins, and f's states for "
                f"{listing(parents)}. Add that node, or remove the CPDs that give it other states."
            )
    return replace(task, cpds=CpdLayout(replace(network, numbers=numbers), target))


def _require_known_tied_cpds(kept: KeptFunction, absent: list[int]) -> None:
    """Raise an error if the network lacks a CPD that is part of its own f."""
    lacking = [kept.cpds.domain.variables[kept.cpds.scopes[t][-1]] for t in kept.tied if t in absent]
    if lacking:
        raise InputError(
            f"The network has no CPD for {listing(lacking)}, so it has no f to keep. To learn how those nodes "
            "bear on the class, use ConditionalLikelihoodEstimator. Or add the CPDs, or pass f=."
        )


def _require_free_class_cpds(kept: KeptFunction) -> None:
    """Raise an error if a CPD that holds the class is frozen, since giving the network another f changes it."""
    frozen_nodes = kept.cpds.domain.names(kept.cpds.scopes[t][-1] for t in kept.holding if t in kept.frozen)
    if frozen_nodes:
        raise InputError(f"Giving the network f= changes the CPDs of {listing(frozen_nodes)}. Add them to nodes=.")


@public
class ConditionalLikelihoodEstimator(NetworkEstimator):
    """A pgmpy parameter estimator that trains a network's CPDs for better decisions, and keeps its DAG.

    It maximises the likelihood of the labels given the other cells, with any missing values and latent nodes summed
    out. It starts from the network's own CPDs, and from the add-one estimate where there are none. Zeros stay zeros.
    The CPDs then serve decisions, and may describe the predictors less well than before.

    A number with distributions keeps its shape within each bin. The training and ``report_`` are on the bins.

    Parameters
    ----------
    target
        The class variable. Rows without it help only the add-one estimate.
    equivalent_sample_size
        Pseudo-counts that follow the starting CPDs, and shrink toward them. By default, chosen by cross-validation.
        The CPDs with the class are then learnt from the rows alone, with a ridge penalty as in logistic regression, if
        the network lacks them or if that does better on held-out rows.
    state_names
        ``{variable: [states]}`` for nodes with no CPD. By default they come from the data, and a latent node gets two.
    smoothing
        As in ``update``.
    on_unknown
        For a value that is none of the states: ``"error"``, or ``"missing"`` to treat it as missing.
    tol
        Training stops when an iteration lowers the loss by less than this share.
    max_iter
        The most iterations of training.
    seed
        For the folds, and the first values of absent CPDs that hold a latent node.
    show_progress
        Whether a call that lasts two seconds shows a bar. By default, only in a terminal or a notebook.
    nodes
        The only nodes whose CPDs may change. By default, all. The others stay bit for bit, also with ``smoothing``.
    bins
        ``{column: cut points}`` for nodes with no CPD. By default, numbers of many values get 3 to 10 quantile bins.

    Attributes
    ----------
    parameters_
        The fitted ``TabularCPD`` of each node.
    state_names_
        Each variable's states.
    report_
        A ``RefitReport`` of what moved, with the ``equivalent_sample_size`` that was used.

    References
    ----------
    Greiner and Zhou, *Structural Extension to Logistic Regression: Discriminative Parameter Learning of Belief Net
    Classifiers*.

    Examples
    --------
    >>> from pgmpy.models import DiscreteBayesianNetwork
    >>> votes = pgd.load_votes()
    >>> naive = DiscreteBayesianNetwork([("Class", vote) for vote in votes.columns.drop("Class")])
    >>> estimator = pgd.ConditionalLikelihoodEstimator(target="Class")
    >>> naive.fit(votes, estimator=estimator).check_model()
    True
    >>> estimator.report_.log_loss_after < estimator.report_.log_loss_before / 4
    True
    """

    def __init__(
        self,
        target: Hashable,
        equivalent_sample_size: float | None = None,
        *,
        state_names: Mapping[Any, Any] | None = None,
        smoothing: float = 0.0,
        on_unknown: OnUnknown = "error",
        tol: float = 1e-8,
        max_iter: int = 1000,
        seed: Seed = 0,
        show_progress: bool | None = None,
        nodes: Any = None,
        bins: Mapping[Any, Any] | None = None,
    ) -> None:
        self.target = target
        self.equivalent_sample_size = equivalent_sample_size
        self.smoothing = smoothing
        self.on_unknown = on_unknown
        self.tol = tol
        self.max_iter = max_iter
        self.seed = seed
        self.show_progress = show_progress
        self.nodes = nodes
        self.bins = bins
        super().__init__(state_names=state_names)

    def _refit(self, task: NetworkTask, effort: Effort) -> Refit:
        rng = np.random.default_rng(self.seed)
        sample_size = self.equivalent_sample_size
        if sample_size not in (None, np.inf):
            sample_size = require_number("equivalent_sample_size", sample_size)
        task = task.without_impossible_rows(task.start_logs)
        if task.used_rows.labels.max() < 0:
            raise InputError(
                f"No row has a label in a column {self.target!r}, and training needs them. Add that column. A refit "
                "that keeps the decisions needs none."
            )

        start = task.start_with_symmetry_broken(rng)
        training = CpdTraining(task.cpds, start, task.used_rows, effort, task.absent, task.frozen)
        trained = training.validated(rng) if sample_size is None else training.with_sample_size(sample_size)
        return Refit(task, training.generative, trained.fitted, trained.sample_size, relearnt=trained.relearnt)


def _about(task: NetworkTask) -> About:
    """The network as it was before the fit, and the rows."""
    network = task.cpds.network
    labels = distinct_labels(network.annotations.get("labels", {}), network.nodes)
    return About((f"{network_in_words(network)} before the fit",), data_in_words(task.table.frame), labels)
