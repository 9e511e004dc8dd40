"""A joint distribution over predictors and class, and every question that can be put to it."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import Any, TypeVar

import numpy as np

from pgm_discrim.core.coded_function import CodedFunction
from pgm_discrim.core.decisions import given_labels
from pgm_discrim.core.graphs import Graph, graph_of
from pgm_discrim.core.lookup import Layout, select
from pgm_discrim.core.pruning import holders_of
from pgm_discrim.core.table import Table, has_zeros_without_class, joint_scope
from pgm_discrim.errors import InputError, TooLargeError
from pgm_discrim.inference.choice import MethodChoice
from pgm_discrim.inference.max_sum.margin_tree import MarginTree
from pgm_discrim.inference.mixture.component_tree import ComponentTree
from pgm_discrim.inference.posteriors import PosteriorQuery
from pgm_discrim.inference.protocol import BEST, DRAW, DROP_EXACT, DROP_ROUNDED, MODES, SCORE, Answer, Posteriors, Query
from pgm_discrim.inference.summation import class_weights, reaching_class
from pgm_discrim.inference.tree.method import no_distribution
from pgm_discrim.rows.domain import Domain, StateSpace
from pgm_discrim.rows.encoding import Encoder, OnUnknown, Rows, RowTooLargeError
from pgm_discrim.rows.evidence import Evidence
from pgm_discrim.rows.spelling import MISSING
from pgm_discrim.support import limits
from pgm_discrim.support.arrays import Codes, Floats, Ints, Scope, log, logsumexp, softmax
from pgm_discrim.support.limits import require_memory
from pgm_discrim.support.wording import listing, smoothing_advice

T = TypeVar("T")

_FEWER_VARIABLES = "Ask for fewer variables at once, or give more evidence"
_NUMPY_BYTES = 2**24  # A row whose tables are larger is worth loading the kernels for.
_SLOW_LOG_Z_NANOSECONDS = 1.5e9  # The time past which the normalising constant ignores the rounding of CPDs.
_SAMPLE_BLOCK_ROWS = 2**14  # Rows drawn at once, which bounds the working memory of a large sample.
_BYTES_PER_SAMPLED_CELL = 4  # What a sampled cell counts against the memory limit: twice the size of a code.


class Distribution:
    """The normalised product of a function's tables and of tables without the class.

    It is the internal side of a ``MarkovClassifier``, which holds it as ``model.coded``. Questions and answers are
    in positions and codes, and go to a ``MethodChoice``.

    Attributes
    ----------
    function
        The tables that hold the class.
    g
        The tables without the class.
    centered
        Whether each of the function's tables enters less its mean over the classes, as in Equation 5.
    hidden
        The variable h of a mixture, p(x, c) ∝ Σ_h exp(g(x, h)) · exp(f_c(x)); or None. The sum has no class in it, so
        the log-odds are still f. It follows the predictors, so f's tables serve as they are.
    tables
        All the tables, as they enter the product. Their scopes, like g's, are positions in ``whole.domain``.
    """

    def __init__(
        self, function: CodedFunction, g: Iterable[Table] = (), centered: bool = False, hidden: StateSpace | None = None
    ) -> None:
        self.function = function
        self.g = tuple(g)
        self.centered = centered
        self.hidden = hidden
        self.domain = function.domain
        f_tables = function.centered("Equation 5") if centered else function.tables
        self.tables = (*f_tables, *self.g)

        self._whole_domain = function.domain
        if hidden is not None:
            visible = function.predictors
            space = StateSpace(visible.variables + hidden.variables, visible.states + hidden.states, visible.reading)
            self._whole_domain = Domain.join(space, self.domain.target_name, self.domain.classes)

    @property
    def is_mixture(self) -> bool:
        """Whether there is a hidden variable that only g holds."""
        return self.hidden is not None

    @property
    def has_function(self) -> bool:
        """Whether ``function`` is at hand, and need not be worked out."""
        return True

    @property
    def encoder(self) -> Encoder:
        return self.function.encoder

    @cached_property
    def _whole(self) -> Distribution:
        return Distribution(replace(self.function, domain=self._whole_domain), self.g, self.centered)

    @property
    def whole(self) -> Distribution:
        """The distribution with any hidden variable among its predictors. Ask it for marginals and conditionals."""
        return self if self.hidden is None else self._whole

    def widened(self, evidence: Evidence) -> Evidence:
        """Rows as ``whole`` and the methods take them: with any hidden variable missing."""
        if evidence.potentials:
            evidence = evidence.with_numbers_folded()
        if self.hidden is None:
            return evidence
        places = [self.domain.n_predictors] * len(self.hidden)
        return Evidence(np.insert(evidence.codes, places, MISSING, axis=0), evidence.potentials)

    def _narrowed(self, codes: Codes) -> Codes:
        """Rows of codes over the variables of ``whole``, with any hidden variable's codes removed."""
        if self.hidden is None or not len(codes):
            return codes
        return np.delete(codes, np.s_[self.domain.n_predictors : -1], axis=0)

    def whole_position(self, variable: int) -> int:
        """A variable's position in ``whole``. Only the class's differs, since it follows any hidden variable."""
        return self._whole_domain.target if variable == self.domain.target else variable

    @cached_property
    def methods(self) -> MethodChoice:
        """Inference on all the tables."""
        return MethodChoice(self.tables, self._whole_domain, specialised=self._component_tree)

    @cached_property
    def class_methods(self) -> MethodChoice:
        """Inference on the tables that can affect the class."""
        tables, variables = reaching_class(self.tables, range(self._whole_domain.n_predictors))
        return MethodChoice(tables, self._whole_domain, variables, specialised=self._component_tree)

    @cached_property
    def _component_tree(self) -> Callable[[], ComponentTree | None]:
        """A function that builds a mixture's own method on its first call. For other models it gives None."""
        if not self.is_mixture:
            return lambda: None
        return cache(partial(_component_tree_if_room, self.domain, self._f_tables, self.g, self.hidden))

    @property
    def _f_tables(self) -> tuple[Table, ...]:
        """The function's tables as they enter the product, which may be centred."""
        return self.tables[: len(self.function.tables)]

    def answer(self, query: Query, evidence: Evidence, rng: np.random.Generator | None = None) -> Answer:
        """Answer a query for rows without the hidden variable. The query's positions are those of ``whole``."""
        asks_for_class_scores = query.task == SCORE and query.keep == self._whole_domain.target
        if evidence.potentials and asks_for_class_scores and not evidence.needs_summing.all():
            return Answer(self._scores_by_parts(query, evidence))

        methods = self.class_methods if asks_for_class_scores and query.seed == query.keep else self.methods
        answer = self._on_widened(partial(methods.answer, query, rng=rng), evidence)
        if self.hidden is None:
            return answer
        return answer._replace(filled=self._narrowed(answer.filled))

    def _scores_by_parts(self, query: Query, evidence: Evidence) -> Floats:
        """The class scores, by the quicker methods for the rows whose potentials can simply be looked up."""
        needs_summing = evidence.needs_summing
        scores = evidence.looked_up(self.domain.n_classes)
        without_potentials = Evidence(select(evidence.codes, ~needs_summing))
        scores[:, ~needs_summing] += self.answer(query, without_potentials).scores
        if needs_summing.any():
            scores[:, needs_summing] = self.answer(query, evidence.where(needs_summing)).scores
        return scores

    def _on_widened(self, task: Callable[[Evidence], T], evidence: Evidence) -> T:
        """Run a task on the ``widened`` rows. An error about a row gives that row without the hidden variable."""
        try:
            return task(self.widened(evidence))
        except RowTooLargeError as error:
            error.codes = self._narrowed(error.codes)
            raise

    def _posterior_query(self, variables: Sequence[int], dropping: int) -> PosteriorQuery:
        scope = tuple(map(self.whole_position, variables))
        return PosteriorQuery(self.methods, self._whole_domain, scope, Query(SCORE, dropping=dropping))

    def posteriors(self, variables: Sequence[int], evidence: Evidence, rounded: bool = False) -> Posteriors:
        """The posteriors of one or more variables, the class or others. ``rounded`` is quicker, to six digits."""
        dropping = DROP_ROUNDED if rounded else DROP_EXACT
        return self._on_widened(self._posterior_query(variables, dropping), evidence)

    def posterior_nanoseconds(self, variables: Sequence[int], evidence: Evidence) -> float:
        """A repeatable guess at the time that rounded ``posteriors`` take on each of these rows."""
        return self._on_widened(self._posterior_query(variables, DROP_ROUNDED).nanoseconds, evidence)

    def graph(self) -> Graph:
        """The predictors' positions, joined where they share a table."""
        n_predictors = self.domain.n_predictors
        visible_scopes = (tuple(i for i in table.scope if i < n_predictors) for table in self.tables)
        return graph_of(visible_scopes, n_predictors)

    @cached_property
    def joint_scopes(self) -> list[Scope]:
        """Each table's variables as positions in ``whole``, with the class where the table holds it."""
        return [joint_scope(table, self._whole_domain) for table in self.tables]

    @cached_property
    def holders(self) -> dict[int, set[int]]:
        """For each position in ``whole``, the numbers of the tables that hold it."""
        return holders_of(self.joint_scopes)

    def rows(self, data: Any, on_unknown: OnUnknown = "error", ignored: Collection[Hashable] = ()) -> Rows:
        """The user's table, with its columns matched to the predictors."""
        return self.encoder.rows(data, on_unknown=on_unknown, ignored=ignored)

    def class_scores(self, evidence: Evidence, compiled: bool = True) -> Floats:
        """Log-weights of the classes, shaped (classes, rows), right up to one constant per row.

        A row that has all of f's variables is looked up in f. The others have their missing values summed out.
        Without ``compiled``, rows are summed out in NumPy if their tables are small, which spares loading the kernels.
        """
        codes = evidence.codes
        if not compiled and codes.size and not evidence.potentials:
            with contextlib.suppress(TooLargeError):
                return self._scores_in_numpy(evidence)
        if not self.has_function:
            return self.posterior_scores(evidence)
        if codes.shape[1] == 1:
            is_complete = self.function.layout.is_complete(codes)
            return self._looked_up(evidence) if is_complete else self.posterior_scores(evidence)

        complete = self.function.layout.complete(codes)
        n_complete = np.count_nonzero(complete)
        if n_complete == len(complete):
            return self._looked_up(evidence)
        if n_complete == 0:
            return self.posterior_scores(evidence)
        scores = np.empty((self.domain.n_classes, len(complete)))
        scores[:, complete] = self._looked_up(evidence.where(complete))
        scores[:, ~complete] = self.posterior_scores(evidence.where(~complete))
        return scores

    def _scores_in_numpy(self, evidence: Evidence) -> Floats:
        """The class scores, one row at a time with no kernel. Raises ``TooLargeError`` past ``_NUMPY_BYTES``."""
        with limits.set_limits(memory=min(_NUMPY_BYTES, limits.current.memory)):
            rows = self.widened(evidence).codes.T
            return np.column_stack([class_weights(self.tables, row, self._whole_domain) for row in rows])

    def _looked_up(self, evidence: Evidence) -> Floats:
        """The class scores of rows that have all of f's variables."""
        scores = self.function.scores(evidence.codes)
        return scores + evidence.looked_up(len(scores)) if evidence.potentials else scores

    def posterior_scores(self, evidence: Evidence) -> Floats:
        """The class scores by inference. A table that a row separates from the class plays no part in them."""
        target = self._whole_domain.target
        return self.answer(Query(SCORE, seed=target, keep=target, dropping=DROP_EXACT), evidence).scores

    def log_joint(self, evidence: Evidence, dropping: int = DROP_EXACT) -> Floats:
        """ln p(the row's findings, class), shaped (classes, rows)."""
        query = Query(SCORE, keep=self._whole_domain.target, dropping=dropping)
        return self.answer(query, evidence).scores - self.log_z

    def log_probability(self, evidence: Evidence, rounded: bool = False) -> Floats:
        """ln p(the row's findings), with its class where it has one. ``rounded`` is quicker, to six digits."""
        codes = evidence.codes
        complete = ~self.domain.has_gaps(codes) & (self.hidden is None)
        scores = np.empty((self.domain.n_classes, len(evidence)))
        if complete.any():
            layout, cells = self._lookup
            rows = evidence.where(complete)
            scores[:, complete] = layout.gather(cells, rows.codes) - self.log_z + rows.looked_up(len(scores))

        dropping = DROP_ROUNDED if rounded else DROP_EXACT
        scores[:, ~complete] = self.log_joint(evidence.where(~complete), dropping)
        return logsumexp(given_labels(scores, self.domain.labels(codes)), axis=0)

    @cached_property
    def log_z(self) -> float:
        """The logarithm of the sum, over all rows and classes, of the tables' product."""
        if self.hidden is None and self.methods.small is not None:
            return self.methods.small.normalized().log_z

        blank_row = Evidence.blank(len(self.domain))
        query = Query(SCORE, dropping=DROP_EXACT)
        if self.methods.nanoseconds(query, self.widened(blank_row)) > _SLOW_LOG_Z_NANOSECONDS:
            query = query._replace(dropping=DROP_ROUNDED)
        try:
            log_z = float(self.answer(query, blank_row).scores[0, 0])
        except RowTooLargeError:
            log_z = self.methods.tree().propagation.log_z  # Its refusal speaks of the model, and not of a row.
        if log_z == -np.inf:
            raise no_distribution()
        return log_z

    @cached_property
    def log_prior(self) -> Floats:
        """ln p(class)."""
        scores = self.posterior_scores(Evidence.blank(len(self.domain)))[:, 0]
        if scores.max() == -np.inf:
            raise no_distribution()
        return np.asarray(scores - logsumexp(scores))

    def with_shares(self, shares: Floats) -> Distribution:
        """The distribution with the same p(predictors | class), and these probabilities of the classes."""
        is_impossible = (shares > 0) & (self.log_prior == -np.inf)
        if is_impossible.any():
            impossible = [self.domain.classes[k] for k in np.flatnonzero(is_impossible)]
            raise InputError(
                f"The model rules out the class {listing(impossible)}, so it does not say what such rows are like. "
                f"Give it no share. {smoothing_advice()}"
            )
        return self.shifted(log(shares) - np.where(shares > 0, self.log_prior, 0.0))

    def shifted(self, shift: Floats) -> Distribution:
        """The distribution with each class's weight multiplied by exp(shift)."""
        centered = self.centered and bool(np.isfinite(shift).all())  # Only finite tables can be centred.
        tables = self.function.tables if centered else self._f_tables
        function = replace(self.function, tables=(*tables, Table((), shift, "the prevalence")))
        return Distribution(function, self.g, centered, self.hidden)

    def scores_of(self, variable: int, evidence: Evidence) -> Floats:
        """Log-weights of any variable's states given a row's other findings, up to one constant per row."""
        return self.answer(Query(SCORE, seed=variable, keep=variable, dropping=DROP_ROUNDED), evidence).scores

    def log_conditionals(self) -> list[tuple[Scope, Floats]]:
        """The distribution as a Bayesian network: ln p(variable | parents), with parents listed before children.

        Each scope ends with its variable, and gives the order of its array's axes.
        """
        propagation = self.methods.tree().normalized()
        tree = propagation.tree
        root_first = reversed(range(len(tree.cliques)))
        return [(tree.cliques[b], tree.view(propagation.log_conditionals, b)) for b in root_first]

    def marginal(self, scope: Scope, evidence: Mapping[int, int]) -> Floats:
        """p(scope | evidence), with an axis per variable of ``scope``. The class may be in either."""
        domain = self.domain
        observed = [i for i in scope if i in evidence]
        if observed or not scope:
            problem = f"{domain.variables[observed[0]]!r} is in the evidence too" if observed else "got none"
            raise InputError(f"A marginal needs one or more variables that are not observed: {problem}.")

        domain.require_table(tuple(i for i in scope if i != domain.target), domain.n_classes, _FEWER_VARIABLES)
        values = self.methods.log_marginal(scope, evidence, _FEWER_VARIABLES)
        if values.max() == -np.inf:
            raise InputError(
                f"The evidence has probability zero, so nothing can be conditioned on it. {smoothing_advice()}"
            )
        return softmax(values.ravel()).reshape(values.shape)

    def sample(self, n: int, rng: np.random.Generator) -> Codes:
        """``n`` independent rows, classes included."""
        require_memory(
            _BYTES_PER_SAMPLED_CELL * n * len(self.domain), f"A sample of {n:,} rows", "Draw it in several calls"
        )
        codes = Evidence.blank(len(self.domain), n).codes
        for start in range(0, n, _SAMPLE_BLOCK_ROWS):
            block = slice(start, start + _SAMPLE_BLOCK_ROWS)
            codes[:, block] = self.draw(Evidence(codes[:, block]), rng)
        if n and codes.min() < 0:
            raise no_distribution()
        return codes

    def draw(self, evidence: Evidence, rng: np.random.Generator) -> Codes:
        """The rows with their missing values drawn jointly. An impossible row keeps its missing values."""
        return self._filled(Query(DRAW, dropping=DROP_ROUNDED), evidence, rng)

    def draw_seeded(self, evidence: Evidence, seeds: Ints) -> Codes:
        """The rows with their missing values drawn jointly, each from its own seed, whatever the other rows are."""
        return self._narrowed(self.methods.draw_seeded(self.widened(evidence), seeds))

    def modes(self, evidence: Evidence) -> Codes:
        """The rows with each missing value at its own most probable state."""
        return self._filled(Query(MODES), evidence)

    def best(self, evidence: Evidence) -> Codes:
        """The most probable explanation: the missing values, the class and any hidden variable, maximised together."""
        return self._filled(Query(BEST), evidence)

    def _filled(self, query: Query, evidence: Evidence, rng: np.random.Generator | None = None) -> Codes:
        """The rows with the states that a query gives their missing values. An impossible row is left as it is."""
        if self.hidden is None:
            return self.answer(query, evidence, rng).filled
        filled = evidence.codes.copy()
        incomplete = filled.min(axis=0, initial=0) < 0
        filled[:, incomplete] = self.answer(query, evidence.where(incomplete), rng).filled
        return filled

    @cached_property
    def margin_tree(self) -> MarginTree:
        """The junction tree of f alone, for max-sum passes."""
        return MarginTree(self.function)

    @cached_property
    def _lookup(self) -> tuple[Layout, Floats]:
        """All the tables in one flat array, with its layout, for scoring complete rows."""
        layout = Layout((table.scope for table in self.tables), self.domain.sizes)
        return layout, layout.pack(self.tables, self.domain.n_classes)

    @cached_property
    def has_zeros_without_class(self) -> bool:
        return has_zeros_without_class(self.tables)

    @cached_property
    def has_zeros_with_class(self) -> bool:
        return any(table.has_zeros for table in self.tables if table.has_class)

    @cached_property
    def has_zeros(self) -> bool:
        return self.has_zeros_with_class or self.has_zeros_without_class


def _component_tree_if_room(
    domain: Domain, f: Sequence[Table], g: Sequence[Table], hidden: StateSpace | None
) -> ComponentTree | None:
    """A mixture's own method, if there is room for it."""
    with contextlib.suppress(TooLargeError):
        if hidden is not None and domain.n_predictors:
            return ComponentTree(domain, f, g, hidden.sizes[0])
    return None


def hidden_variable(n_components: int, taken: Collection[Hashable]) -> StateSpace:
    """A variable with the states 0, 1, ..., named "H", with underscores added while that name is taken."""
    name = "H"
    while name in taken:
        name += "_"
    return StateSpace.of({name: range(n_components)})
