"""The generative classifier of Definition 4."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pgm_discrim.core import decisions
from pgm_discrim.core.fit_report import FitReport
from pgm_discrim.core.function import DiscriminationFunction, as_function, require_function
from pgm_discrim.core.graphs import Graph, named_graph
from pgm_discrim.core.imputation import fill_gaps
from pgm_discrim.core.prevalence import estimated_shares, given_shares
from pgm_discrim.core.table import Table, read_terms
from pgm_discrim.errors import InputError
from pgm_discrim.inference import Distribution, LatentDistribution
from pgm_discrim.rows.domain import StateSpace
from pgm_discrim.rows.encoding import OnUnknown, Rows
from pgm_discrim.rows.evidence import Evidence
from pgm_discrim.rows.weights import case_weights, weight_columns
from pgm_discrim.support.arguments import require_choice, require_count, warn_unused
from pgm_discrim.support.arrays import Codes, Floats, Seed, softmax
from pgm_discrim.support.frames import frame_of, is_dask, map_partitions
from pgm_discrim.support.public import public
from pgm_discrim.support.signals import interruptible
from pgm_discrim.support.wording import counted, listing

if TYPE_CHECKING:
    from pgmpy.factors.discrete import DiscreteFactor
    from pgmpy.models import DiscreteBayesianNetwork, DiscreteMarkovNetwork

_NO_SHARE = 1e-9
"""A class with a smaller share counts as absent. EM leaves no more than this to a class that the rows do not show."""
_NO_EFFECT = 1e-12
"""Findings that move the classes' probabilities by less than this say nothing of the class. It allows for rounding."""
_SEED_BOUND = 2**63
"""``impute`` seeds its own stream with a number below this, which is any int64 that is not negative."""


@public
class MarkovClassifier:
    """A joint distribution p(x, c) ∝ exp(g(x) + c · f(x) / 2) whose log-odds are f (Equation 5).

    With K > 2 classes the exponent is g(x) + f_c(x) − mean_k f_k(x). Every answer is exact. A cell that
    is NaN, None or ``pd.NA``, or whose column is absent, is summed out. A value that is none of the states
    raises ``UnknownStateError``, or is summed out too with ``on_unknown="missing"``. A ``Likelihood``, or text
    such as ``"mild|severe"``, is an uncertain finding.

    A ``BoostedDiscriminationClassifier`` makes models in which exp(g) is a sum over a ``hidden`` variable. Their
    log-odds are f all the same.

    Parameters
    ----------
    f
        The discrimination function, with finite terms.
    g
        ``{(variable, ...): array}``, log-potentials without the class; -inf rules a cell out.

    Attributes
    ----------
    report
        The ``FitReport`` of a fitted model, and otherwise None.

    References
    ----------
    *Markov Property in Generative Classifiers*, Definition 4 and Equation 5.

    Examples
    --------
    >>> f = pgd.DiscriminationFunction({"a": [0, 1]}, {("a",): [-1.0, 1.0]}, classes=("no", "yes"))
    >>> pgd.MarkovClassifier(f).predict_proba(pd.DataFrame({"a": [1, None]})).round(3)
          no    yes
    0  0.269  0.731
    1  0.500  0.500
    """

    def __init__(self, f: DiscriminationFunction, g: Mapping[Any, ArrayLike] | None = None) -> None:
        decisions.require_log_odds(require_function(f).coded.domain, "A MarkovClassifier")
        predictors = f.coded.predictors
        g_tables = []
        for scope, values in read_terms({} if g is None else g, predictors, "g"):
            if values.max() == np.inf:
                raise InputError(f"g holds +inf in the term {predictors.names(scope)!r}. Use a finite number.")
            g_tables.append(Table(scope, values[..., None]))
        self.coded = Distribution(f.coded, g_tables, centered=True)
        self._f = f
        self.report: FitReport | None = None

    @classmethod
    @interruptible
    def from_pgmpy(
        cls,
        model: Any,
        target: Hashable | None = None,
        *,
        positive: Hashable | None = None,
        negative: Hashable | None = None,
        predictors: Iterable[Hashable] | None = None,
        smoothing: float = 0.0,
    ) -> MarkovClassifier:
        """A pgmpy model's whole joint distribution, kept in its own tables.

        Parameters
        ----------
        model, target, predictors, smoothing
            As in ``from_pgmpy``.
        positive, negative
            Two classes to keep. With K > 2, the model is conditioned on the class being one of them.

        Returns
        -------
        MarkovClassifier
            A model that shares nothing with the network, so later changes to either leave the other alone. Nodes that
            are no predictors are summed out, or stay ``hidden`` if that would take too large a table.

        References
        ----------
        *Markov Property in Generative Classifiers*, Section 3.5.
        """
        from pgm_discrim.model.adapters.pgmpy.log_odds import read_distribution

        return as_model(read_distribution(model, target, positive, negative, predictors, smoothing))

    @cached_property
    def _f(self) -> DiscriminationFunction:
        return as_function(self.coded.function)

    @property
    def discrimination(self) -> DiscriminationFunction:
        """The model's log-odds on complete rows."""
        return self._f

    @property
    def classes(self) -> tuple[Hashable, ...]:
        """The labels, in the order of the columns of ``predict_proba``."""
        return self.coded.domain.classes

    @property
    def target(self) -> Hashable:
        """The name of the class variable."""
        return self.coded.domain.target_name

    @property
    def hidden(self) -> dict[Hashable, list[Hashable]]:
        """``{name: states}`` of the variable that g is a mixture over, or of a network's nodes that stay hidden."""
        return {} if self.coded.hidden is None else self.coded.hidden.state_names()

    @property
    def graph(self) -> Graph:
        """The graph over the predictors that the model is Markov to, given the class and any hidden variable."""
        return named_graph(self.coded.graph(), self.coded.domain)

    @interruptible
    def predict_proba(
        self,
        data: Any,
        *,
        on_unknown: OnUnknown = "error",
        show_progress: bool | None = None,
        virtual_evidence: Any = None,
    ) -> pd.DataFrame:
        """The probability of each class, given each row's observed predictors.

        Parameters
        ----------
        data
            The rows, with any missing values: a DataFrame, or a dict for one row. A Dask DataFrame gives a lazy result.
        on_unknown
            For a value that is none of the states: ``"error"``, or ``"missing"`` to sum it out.
        show_progress
            Whether a call that lasts two seconds shows a bar. By default, only in a terminal or a notebook.
        virtual_evidence
            As in pgmpy: a list of CPDs or factors of one variable, each an uncertain finding in every row. For one row
            alone, put a ``Likelihood`` in its cell.

        Returns
        -------
        pandas.DataFrame
            The data's index, and a column per class. A row that rules every class out gets NaN and one warning.
        """
        if is_dask(data):
            on_partition = partial(
                self.predict_proba, on_unknown=on_unknown, show_progress=False, virtual_evidence=virtual_evidence
            )
            return map_partitions(data, on_partition)  # type: ignore[no-any-return]
        rows = self.coded.rows(data, on_unknown)
        probabilities = decisions.score_rows(self.coded, rows, softmax, show_progress, virtual_evidence)
        return frame_of(probabilities, rows.index, self.coded.domain.class_index.view())

    def predict_probability(
        self, data: Any, *, on_unknown: OnUnknown = "error", show_progress: bool | None = None
    ) -> pd.DataFrame:
        """``predict_proba`` with pgmpy's column names, such as ``"Class_democrat"``.

        Parameters
        ----------
        data, on_unknown, show_progress
            As in ``predict_proba``.

        Returns
        -------
        pandas.DataFrame
            The data's index, and a column per class.
        """
        if is_dask(data):
            on_partition = partial(self.predict_probability, on_unknown=on_unknown, show_progress=False)
            return map_partitions(data, on_partition)  # type: ignore[no-any-return]
        names = [f"{self.target}_{label}" for label in self.classes]
        probabilities = self.predict_proba(data, on_unknown=on_unknown, show_progress=show_progress)
        return probabilities.set_axis(names, axis=1)

    @interruptible
    def predict(
        self,
        data: Any,
        *,
        threshold: float | None = None,
        positive: Hashable | None = None,
        on_unknown: OnUnknown = "error",
        show_progress: bool | None = None,
    ) -> pd.Series[Any]:
        """The decision for each row: by default the most probable class. A tie goes to the earlier class.

        Parameters
        ----------
        data
            The rows, with any missing values: a DataFrame, or a dict for one row. A Dask DataFrame gives a lazy result.
        threshold, positive
            Choose the class ``positive`` where its probability is above ``threshold``, and elsewhere the most probable
            other one. Of two classes, where one is no, absent, 0 or the like, ``positive`` is by default the other.
        on_unknown, show_progress
            As in ``predict_proba``.

        Returns
        -------
        pandas.Series
            A label per row, or None where zeros rule every class out. With a threshold, ``.attrs`` has the
            ``threshold`` and its ``threshold_class``.
        """
        rule = decisions.DecisionRule.of(self.coded.domain, threshold, positive)
        if is_dask(data):
            on_partition = partial(self._decisions, rule=rule, on_unknown=on_unknown, show_progress=False)
            return map_partitions(data, on_partition)  # type: ignore[no-any-return]
        return self._decisions(data, rule, on_unknown, show_progress)

    def _decisions(
        self, data: Any, rule: decisions.DecisionRule, on_unknown: OnUnknown, show_progress: bool | None
    ) -> pd.Series[Any]:
        rows = self.coded.rows(data, on_unknown)
        picks = decisions.score_rows(self.coded, rows, rule, show_progress)
        return decisions.label_series(picks, self.coded.domain, rows.index, rule)

    @interruptible
    def log_probability(
        self, data: Any, *, on_unknown: OnUnknown = "error", show_progress: bool | None = None
    ) -> pd.Series[float]:
        """The logarithm of the probability of each row's observed cells, with the class if it has a column.

        Parameters
        ----------
        data, on_unknown, show_progress
            As in ``predict_proba``.

        Returns
        -------
        pandas.Series
            One number per row, which is -inf for a row that the model rules out. A raw number counts as its bin.
        """
        if is_dask(data):
            on_partition = partial(self.log_probability, on_unknown=on_unknown, show_progress=False)
            return map_partitions(data, on_partition)  # type: ignore[no-any-return]
        rows = self.coded.encoder.rows(data, labels=True, on_unknown=on_unknown)
        log_probabilities = rows.map(lambda block: self.coded.log_probability(block.on_bins()), show_progress, "refuse")
        return pd.Series(log_probabilities, index=rows.index, name="log_probability", copy=False)

    @interruptible
    def marginal(self, variables: Any, evidence: Mapping[Any, Any] | None = None) -> DiscreteFactor:
        """The joint probabilities of some variables, given others.

        Parameters
        ----------
        variables
            One variable or a list of them. The class and the hidden variable may be among them.
        evidence
            ``{variable: state}``, which may hold those two. Evidence of probability zero is an error.

        Returns
        -------
        pgmpy.factors.discrete.DiscreteFactor
            A factor that sums to 1, with its axes in the order asked.
        """
        from pgm_discrim.model.adapters.pgmpy.export import factor

        domain = self.coded.whole.domain
        scope = domain.scope(variables)
        probabilities = self.coded.whole.marginal(scope, domain.assignment(evidence))
        return factor(domain, scope, probabilities)

    @interruptible
    def sample(self, n: int, seed: Seed = None) -> pd.DataFrame:
        """Draw independent rows from the joint distribution.

        Parameters
        ----------
        n
            The number of rows.
        seed
            A number or a NumPy generator, to repeat the draw.

        Returns
        -------
        pandas.DataFrame
            A categorical column per predictor, then the class. A number is drawn as its bin.
        """
        n_rows = require_count("n", n)
        codes = self.coded.sample(n_rows, np.random.default_rng(seed))
        return self.coded.domain.frame(codes)

    @interruptible
    def impute(
        self,
        data: Any,
        *,
        method: Literal["mode", "sample", "joint"] = "mode",
        seed: Seed = None,
        on_unknown: OnUnknown = "error",
        as_numbers: bool = False,
        show_progress: bool | None = None,
    ) -> pd.DataFrame:
        """Fill the missing values in a table.

        Parameters
        ----------
        data
            The rows. The class is used, and filled, if it has a column.
        method
            ``"mode"`` gives each cell its own most probable state given the row's observed cells; where the model
            has zeros, those states may be impossible together. ``"joint"`` gives the most probable filling of the
            whole row, together with its class where that is not given, and with any hidden variable.
            ``"sample"`` draws a row's cells jointly.
        seed
            A number or a NumPy generator, to repeat ``"sample"``.
        on_unknown
            For a value that is none of the states: ``"error"``, or ``"missing"`` to replace it.
        as_numbers
            Fill a binned column with numbers, not intervals: each bin's median in the estimator's training rows.
            Other models give a bin's middle, or a number by its one finite end.
        show_progress
            Whether a call that lasts two seconds shows a bar. By default, only in a terminal or a notebook.

        Returns
        -------
        pandas.DataFrame
            A filled copy of the data, with a column added for each absent predictor.
        """
        require_choice("method", method, ("mode", "sample", "joint"))
        warn_unused('only method="sample" draws', seed=seed is not None and method != "sample")
        rows = self.coded.encoder.rows(data, labels=True, on_unknown=on_unknown)

        # A stream of its own: the rows may come from ``sample`` with this seed, and its numbers would bias the draws.
        stream_seed = np.random.default_rng(seed).integers(_SEED_BOUND)
        fillers: dict[str, Callable[[Evidence], Codes]] = {
            "mode": self.coded.modes,
            "sample": partial(self.coded.draw, rng=np.random.default_rng(stream_seed)),
            "joint": self.coded.best,
        }
        return fill_gaps(rows, fillers[method], as_numbers, show_progress)

    @interruptible
    def with_prevalence(
        self,
        prevalence: Mapping[Any, float] | None = None,
        *,
        data: Any = None,
        sample_weight: Any = None,
        on_unknown: OnUnknown = "error",
    ) -> MarkovClassifier:
        """The model for a population with other shares of the classes, and the same p(x | class).

        Every posterior, also one with missing values, has its odds multiplied by a constant.

        Parameters
        ----------
        prevalence
            ``{class: share}``. The shares must sum to 1.
        data
            In place of that, rows from the new population. Labels are counted, and rows without one are shared among
            the classes by EM, which is only as good as the model's p(x | class) is there. A class that the rows lack
            keeps its part of one more row.
        sample_weight
            How many cases each row stands for, or the name of a column that says so.
        on_unknown
            As in ``predict_proba``.

        Returns
        -------
        MarkovClassifier
            A new model. ``predict_proba({})`` gives its shares.

        References
        ----------
        Saerens, Latinne and Decaestecker, *Adjusting the Outputs of a Classifier to New a Priori Probabilities*.

        Examples
        --------
        >>> model = pgd.MarkovClassifier.from_pgmpy(pgd.example_network("asia"), target="lung")
        >>> model.with_prevalence({"yes": 0.3, "no": 0.7}).predict_proba({"smoke": "yes"}).round(2)
            yes    no
        0  0.45  0.55
        """
        if (prevalence is None) == (data is None):
            raise InputError("Give either prevalence, as {class: share}, or data=.")
        if data is None:
            warn_unused("there is no data=", sample_weight=sample_weight is not None, on_unknown=on_unknown != "error")
            shares = given_shares(prevalence, self.coded.domain)
        else:
            shares = _shares_from_data(self.coded, data, sample_weight, on_unknown)
        return as_model(self.coded.with_shares(shares))

    @interruptible
    def to_factors(self) -> list[DiscreteFactor]:
        """The model as pgmpy factors.

        Returns
        -------
        list of pgmpy.factors.discrete.DiscreteFactor
            One per clique of ``graph``, each with the class and any hidden variable. Their product sums to 1.
        """
        from pgm_discrim.model.adapters.pgmpy.export import to_factors

        return to_factors(self.coded)

    @interruptible
    def to_markov_network(self) -> DiscreteMarkovNetwork:
        """The model as a pgmpy Markov network.

        Returns
        -------
        pgmpy.models.DiscreteMarkovNetwork
            The network of the factors that ``to_factors`` gives. A hidden variable is among its ``latents``.
        """
        from pgm_discrim.model.adapters.pgmpy.export import to_markov_network

        return to_markov_network(self.coded)

    @interruptible
    def to_bayesian_network(self, structure: Any = None) -> DiscreteBayesianNetwork:
        """The model as a pgmpy Bayesian network.

        Parameters
        ----------
        structure
            The DAG to use: a Bayesian network, a ``DAG``, or a list of (parent, child) pairs. If the model does not
            factorise on it, ``NotMarkovError`` is raised. By default, a model from a network or a DAG gets that DAG.
            After ``with_prevalence`` the class's ancestors may need more arcs, which a warning names. In any other
            model the class is the root, and a graph that is not chordal gains the edges that make it so.

        Returns
        -------
        pgmpy.models.DiscreteBayesianNetwork
            A network with the same joint distribution. A hidden variable is among its ``latents``.

        Examples
        --------
        >>> asia = pgd.example_network("asia")
        >>> back = pgd.MarkovClassifier.from_pgmpy(asia, target="lung").to_bayesian_network()
        >>> set(back.edges) == set(asia.edges)
        True
        """
        from pgm_discrim.model.adapters.pgmpy.export import network_of_model, pgmpy_network

        return pgmpy_network(network_of_model(self.coded, structure))

    def __repr__(self) -> str:
        sizes = [counted(self.coded.domain.n_predictors, "predictor"), counted(len(self.coded.graph().edges), "edge")]
        if len(self.hidden) > 1:
            sizes.append(f"{len(self.hidden):,} hidden nodes")
        else:
            sizes += [f"hidden {name!r} of {len(states)} states" for name, states in self.hidden.items()]
        return f"MarkovClassifier(target={self.target!r}, classes=({listing(self.classes)}); {', '.join(sizes)})"

    def __reduce__(self) -> tuple[Any, ...]:
        # This leaves the cached plans behind.
        if isinstance(self.coded, LatentDistribution):
            return restore_latent_model, (as_model(self.coded.whole, self.report), len(self.hidden))
        return restore_model, (self._f, self.coded.g, self.coded.centered, self.report, self.coded.hidden)


def as_model(coded: Distribution, report: FitReport | None = None) -> MarkovClassifier:
    """The public model whose ``coded`` attribute is this distribution."""
    model = MarkovClassifier.__new__(MarkovClassifier)
    model.coded = coded
    model.report = report
    return model


def restore_model(
    f: DiscriminationFunction,
    g: Iterable[Table],
    centered: bool,
    report: FitReport | None,
    hidden: StateSpace | None = None,
) -> MarkovClassifier:
    """Rebuild a pickled model. Stored pickles call this by name, with these arguments."""
    return as_model(Distribution(f.coded, g, centered, hidden), report)


def restore_latent_model(whole: MarkovClassifier, n_hidden: int) -> MarkovClassifier:
    """Rebuild a pickled model of a network with hidden nodes. Stored pickles call this by name.

    ``whole`` is the model in which those nodes are the last ``n_hidden`` predictors.
    """
    return as_model(LatentDistribution(whole.coded, n_hidden), whole.report)


class _PrevalenceRows(NamedTuple):
    """The rows that count toward an estimate of the classes' shares: those with weight that the model allows.

    Attributes
    ----------
    scores
        Shaped (classes, rows). They are zero in a row with a label, which needs none.
    labels
        Each row's class, or ``MISSING``.
    weights
        Each row's weight.
    n_cases
        How many cases the rows stand for: their total weight, or their number if the mean weight is below 1.
    """

    scores: Floats
    labels: Codes
    weights: Floats
    n_cases: float


def _shares_from_data(model: Distribution, data: Any, sample_weight: Any, on_unknown: OnUnknown) -> Floats:
    """The classes' shares in the population that the data comes from. The arguments are ``with_prevalence``'s."""
    encoded = model.encoder.rows(data, labels=True, on_unknown=on_unknown, ignored=weight_columns(sample_weight))
    rows = _prevalence_rows(model, encoded, case_weights(sample_weight, encoded))
    if not _bear_on_class(model, rows):
        raise InputError("No row of the data has a label, or a finding that bears on the class. Pass rows that do.")

    shares = estimated_shares(rows.scores, rows.labels, rows.weights, model.log_prior)
    prior = np.exp(model.log_prior)
    is_lost = (shares < _NO_SHARE) & (prior > _NO_SHARE)
    if is_lost.any():
        # A sample cannot show that a class never occurs. So one more row is shared out as the model's own are.
        shares = (rows.n_cases * shares + prior) / (rows.n_cases + 1)
    return shares


def _prevalence_rows(model: Distribution, rows: Rows, weights: Floats | None) -> _PrevalenceRows:
    """Score the rows, and leave out those without weight and, with a warning, those that rule every class out."""
    scores, labels = _scores_and_labels(model, rows)
    if weights is None:
        weights = np.ones(len(rows))

    has_weight = weights > 0
    scores = scores[:, has_weight]
    labels = labels[has_weight]
    weights = weights[has_weight]

    is_possible = scores.max(axis=0) > -np.inf
    decisions.warn_of_impossible(int((~is_possible).sum()), "They were left out")
    n_cases = np.count_nonzero(is_possible) if weights.sum() < len(weights) else weights[is_possible].sum()
    return _PrevalenceRows(scores[:, is_possible], labels[is_possible], weights[is_possible], float(n_cases))


def _scores_and_labels(model: Distribution, rows: Rows) -> tuple[Floats, Codes]:
    """The class scores, shaped (classes, rows), and each row's label. Only rows without a label are scored."""
    block_labels: list[Codes] = []

    def score_block(evidence: Evidence) -> Floats:
        labels = model.domain.labels(evidence.codes)
        block_labels.append(labels.copy())  # A view would keep all of the block's codes alive.
        is_unlabelled = labels < 0
        scores = np.zeros((model.domain.n_classes, len(evidence)))
        scores[:, is_unlabelled] = model.class_scores(evidence.where(is_unlabelled))
        return scores

    scores = rows.map(score_block, on_uncertain="nearest")
    return scores, np.concatenate(block_labels)


def _bear_on_class(model: Distribution, rows: _PrevalenceRows) -> bool:
    """Whether any row has a label, or findings that move the classes' probabilities from the prior."""
    if not len(rows.labels):
        return False
    if rows.labels.max() >= 0:
        return True
    moves = softmax(rows.scores) - np.exp(model.log_prior)[:, None]
    return not np.ptp(moves) < _NO_EFFECT
