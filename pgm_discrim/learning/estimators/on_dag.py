"""The fit on a user's DAG that holds the class. The model is a Bayesian network with exactly that DAG's arcs."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import networkx as nx
import numpy as np

from pgm_discrim.core.alignment import aligned
from pgm_discrim.core.coded_function import CodedFunction
from pgm_discrim.core.fit_report import FitReport
from pgm_discrim.core.function import function_over
from pgm_discrim.core.graphs import graph_of
from pgm_discrim.errors import ConvergenceWarning, InputError, warn
from pgm_discrim.fitting.cpd_counts import cell_probabilities
from pgm_discrim.fitting.cpd_layout import CpdLayout
from pgm_discrim.fitting.em import Effort, Fitted, NetworkRows, weighted_sum
from pgm_discrim.fitting.on_dag.fit import fit_keeping_function
from pgm_discrim.fitting.on_dag.initial_cpds import holding_function
from pgm_discrim.fitting.on_dag.invariant_moves import KeptFunction
from pgm_discrim.fitting.structures import Structure, of_graph
from pgm_discrim.fitting.weighted_rows import WeightedRows
from pgm_discrim.inference import Distribution, LatentDistribution
from pgm_discrim.learning.curves.learning import learn_curves
from pgm_discrim.learning.estimators.fitted import FittedState
from pgm_discrim.learning.estimators.options import LEARNERS, Options
from pgm_discrim.learning.estimators.stages import fit_models, g_fitter_maker
from pgm_discrim.learning.estimators.structure_plans import StructurePlan, class_node, user_graph
from pgm_discrim.learning.estimators.with_curves import SmoothFit, smooth_fit
from pgm_discrim.learning.learners.cpd_training import CpdTraining
from pgm_discrim.learning.learners.training_set import TrainingSet
from pgm_discrim.learning.raw_table.encoding import EncodedTable
from pgm_discrim.model.adapters.pgmpy.network_tables import is_bayesian, read_cpds
from pgm_discrim.model.classifier import MarkovClassifier, as_model
from pgm_discrim.model.network import LATENT_STATES, Network, UnknownCpd, by_child
from pgm_discrim.rows.domain import Domain, StateSpace
from pgm_discrim.rows.spelling import MISSING
from pgm_discrim.support.arguments import warn_unused
from pgm_discrim.support.arrays import Floats, Scope, log
from pgm_discrim.support.progress import report_step
from pgm_discrim.support.wording import counted, listing, option

_NOT_IN_DAG = "not in the DAG"
_COARSEST_TOL = 1e-8  # The default of the network estimators, whose solvers scale their stopping rules by it.


@dataclass(frozen=True)
class ClassDag:
    """A DAG over the class, some of a table's usable columns, and any latent nodes, which come with their states."""

    arcs: nx.DiGraph[Hashable]
    target: Hashable
    latents: Mapping[Hashable, Sequence[Hashable]]

    @staticmethod
    def of(structure: Any, table: EncodedTable, has_target_name: bool) -> ClassDag | None:
        """The user's ``structure``, if it is a DAG that holds the class."""
        if isinstance(structure, str):
            return None
        graph = user_graph(structure, table.columns)
        if not isinstance(graph, nx.DiGraph):
            return None
        domain = table.rows.domain
        marked = set(getattr(structure, "latents", ())) - {domain.target_name}
        latents = [node for node in graph if node in marked and not domain.has(node)]
        target = class_node(graph, domain.target_name if has_target_name else None, [*table.columns, *latents])
        if target is None:
            return None

        usable = {target, *latents, *domain.predictors.variables}
        arcs: nx.DiGraph[Hashable] = nx.DiGraph()
        arcs.add_nodes_from(name for name in graph if name in usable)
        arcs.add_edges_from(arc for arc in graph.edges if usable.issuperset(arc))
        states, _ = read_cpds(structure, whole=False) if latents and is_bayesian(structure) else ({}, [])
        latent_states = {name: states.get(name, LATENT_STATES) for name in latents}
        return ClassDag(arcs, target, latent_states)


def _on_nodes(table: EncodedTable, dag: ClassDag) -> EncodedTable:
    """The table without the columns that are no nodes of the DAG, which a warning names."""
    domain = table.rows.domain
    kept = [i for i in range(domain.n_predictors) if domain.variables[i] in dag.arcs]
    unused = [name for name in table.columns if domain.predictors.has(name) and name not in dag.arcs]
    reading = domain.reading.without(unused)
    if unused:
        warn(f"Left out columns that are {_NOT_IN_DAG}: {listing(unused)}. Give them arcs, or drop them from X.")
        reading = replace(reading, columns=tuple(table.columns))

    predictors = StateSpace.of(domain.state_names(kept), reading)
    rows = _on_predictors(table.rows, Domain.join(predictors, dag.target, domain.classes))
    return replace(table, rows=rows, dropped=table.dropped | dict.fromkeys(unused, _NOT_IN_DAG))


def fit_on_dag(
    table: EncodedTable, dag: ClassDag, options: Options, monotone: Mapping[int, int]
) -> tuple[EncodedTable, FittedState]:
    """Learn an f that the DAG can hold, and then the most likely CPDs with that f.

    The table comes back in the model's own variables.
    """
    directions = {table.rows.domain.variables[i]: direction for i, direction in monotone.items()}
    table = _on_nodes(table, dag)
    rng = np.random.default_rng(options.seed)
    effort = Effort(min(options.tol, _COARSEST_TOL), options.max_iter)
    kept = _kept_function(table.rows.domain, dag)
    latents = set(kept.cpds.domain.scope(list(dag.latents)))
    with_latents = [t for t, scope in enumerate(kept.cpds.scopes) if latents.intersection(scope)]
    holds_any_f = not kept.unsolved and set(with_latents).isdisjoint(kept.tied)

    f = None
    rows = table.rows
    blanket, plan = _blanket_of(table, kept, dag, holds_any_f)
    if directions or (holds_any_f and blanket.raw_numbers):
        f, table_rows, rows, selection = _fit_curves(table, blanket, plan, directions, options, rng)
        table = replace(table, rows=table_rows)
        kept = _kept_function(rows.domain, dag)
    elif holds_any_f:
        blanket_fit = fit_models(blanket, plan, replace(options, widen=False))
        f = blanket_fit.models[0].discrimination
        selection = blanket_fit.selection

    cpds = kept.cpds
    rows = _on_predictors(rows, cpds.domain)
    start = cpds.randomized(log(cpds.probabilities()), with_latents, rng)
    # Equal rows are merged only if weights are counts. Otherwise each row stays a unit of its own.
    training = CpdTraining(cpds, start, rows.merged() if table.divisible else rows, effort, range(len(cpds.scopes)))
    if f is None:
        logs, selection = _train_cpds(training, options, rng)
    else:
        on_bins = function_over(f.coded.domain.knowing(numbers={}), f.coded.tables)  # The reading keeps the rest.
        logs = holding_function(kept, training.generative, on_bins)

    report_step("fitting g")
    network_rows = NetworkRows(cpds, rows.merged())
    prior = selection["equivalent_sample_size"] * cell_probabilities(cpds, training.generative)
    fitted, _ = fit_keeping_function(kept, logs, network_rows, prior, effort)
    if not fitted.converged:
        warn(
            f"The fit on the DAG stopped short of a maximum after {counted(fitted.n_iter, 'round')}. It keeps f, and "
            f"its CPDs are valid. Raise {option('max_iter')}.",
            ConvergenceWarning,
        )

    distribution = _distribution(cpds.network.with_cpds(cpds.unpack(fitted.logs)), table, dag)
    model = as_model(distribution, _report(kept, fitted, network_rows, prior, table.rows))
    if options.widen:
        model = _with_wider_g(model, table, options, selection["equivalent_sample_size"])
    state = FittedState([model], table.classes, table.columns, table.dropped, selection, averaged=False)
    return replace(table, rows=_on_predictors(table.rows, state.domain)), state


def _on_predictors(rows: WeightedRows, domain: Domain) -> WeightedRows:
    """The rows over another domain with the same classes. A predictor that they lack is missing in all."""
    codes = np.full((len(domain), len(rows)), MISSING, dtype=np.int16)
    for i, name in enumerate(domain.predictors.variables):
        if rows.domain.predictors.has(name):
            codes[i] = rows.codes[rows.domain.positions[name]]
    codes[domain.target] = rows.labels
    return WeightedRows(domain, codes, rows.weights)


def _kept_function(domain: Domain, dag: ClassDag) -> KeptFunction:
    """The DAG's CPDs on these states, and which of them f ties together."""
    space = StateSpace.of({**domain.state_names(), **dag.latents})
    unknown_cpds = (UnknownCpd.on(space, (node, *dag.arcs.pred[node])) for node in space.variables)
    cpds = CpdLayout(Network(space, by_child(unknown_cpds)), dag.target)
    return KeptFunction(cpds, set(cpds.domain.scope(list(dag.latents))))


def _blanket_of(
    table: EncodedTable, kept: KeptFunction, dag: ClassDag, holds_any_f: bool
) -> tuple[EncodedTable, StructurePlan]:
    """The table on the variables that f may have, and the structure of its terms.

    If the DAG ``holds_any_f``, those are the class's Markov blanket, with a term for each CPD that holds the class.
    Otherwise they are its parents and children, each in a term of its own, which a V-structure can hold too.
    """
    domain = table.rows.domain
    target = kept.cpds.domain.target
    families: list[Scope] = []
    if holds_any_f:
        for t in kept.tied:
            *parents, child = kept.cpds.scopes[t]
            if child == target:  # Given the class, its parents all depend on each other.
                families += [tuple(parents[: k + 1]) for k in range(len(parents))]
            else:
                families.append((*(i for i in parents if i != target), child))
    else:
        neighbours = nx.all_neighbors(dag.arcs, dag.target)
        families = [(domain.positions[name],) for name in neighbours if domain.has(name)]

    blanket = sorted(family[-1] for family in families)
    predictors = StateSpace.of(domain.state_names(blanket), domain.reading)
    rows = _on_predictors(table.rows, Domain.join(predictors, domain.target_name, domain.classes))
    raw_numbers = {name: numbers for name, numbers in table.raw_numbers.items() if predictors.has(name)}
    structure = Structure.of([tuple(map(blanket.index, family)) for family in families])
    return replace(table, rows=rows, raw_numbers=raw_numbers), StructurePlan([lambda _: structure], given=True)


def _fit_curves(
    table: EncodedTable,
    blanket: EncodedTable,
    plan: StructurePlan,
    directions: Mapping[Hashable, int],
    options: Options,
    rng: np.random.Generator,
) -> SmoothFit:
    """An f with a curve for each number in the ``blanket``, over all the table's variables."""
    inner = blanket.rows.domain
    monotone = {inner.positions[name]: direction for name, direction in directions.items() if inner.has(name)}
    training = TrainingSet(blanket.rows.labelled().merged(), plan.choices[0], options.seed)
    learnt = learn_curves(blanket, training, monotone, rng)

    domain = table.rows.domain.knowing(numbers=learnt.function.domain.reading.numbers)
    tables = aligned(learnt.function.tables, inner, domain, ("f", "the table"))
    interactions = [domain.scope(list(inner.names(scope))) for scope in learnt.interactions]
    learnt = learnt._replace(function=CodedFunction(domain, tuple(tables)), interactions=interactions)
    return smooth_fit(replace(table, raw_numbers=blanket.raw_numbers), learnt, options, rng)


def _train_cpds(training: CpdTraining, options: Options, rng: np.random.Generator) -> tuple[Floats, dict[str, Any]]:
    """Log-CPDs whose f is learnt through the CPDs themselves, and what ``selection_`` says of it.

    Beside a V-structure or a latent node, that columns sum to 1 restricts f, so its terms cannot be learnt freely.
    """
    if options.learner not in (LEARNERS["logistic"], LEARNERS["generative"]):
        raise InputError(
            "The DAG has a V-structure or a latent node at the class, so it cannot hold the f of every estimator. Use "
            f"{option('estimator', 'logistic')}, or give up its arcs, with structure=moral_graph(dag, target)."
        )
    warn_unused("on this DAG, validation chooses how f is regularised", **dict.fromkeys(options.fixed, True))
    one_per_row = float(training.rows.weights.sum())  # As in the usual fit, when that has no folds to choose by.
    selection = {"equivalent_sample_size": one_per_row if options.sample_size is None else options.sample_size}
    if not options.learner.discriminative:
        return training.generative, selection

    report_step("learning f")
    trained = training.validated(rng)
    return trained.fitted.logs, selection | {"pseudo_counts": trained.sample_size}


def _distribution(network: Network, table: EncodedTable, dag: ClassDag) -> Distribution:
    """The fitted network as a distribution that reads raw rows, with its predictors in the order of the columns."""
    visible = table.rows.domain
    predictors = [*(name for name in table.columns if visible.predictors.has(name)), *dag.latents]
    bare = MarkovClassifier.from_pgmpy(network, dag.target, predictors=predictors).coded
    domain = Domain(bare.domain.variables, bare.domain.states, visible.reading)
    whole = Distribution(replace(bare.function, domain=domain), bare.g)
    return LatentDistribution(whole, len(dag.latents)) if dag.latents else whole


def _report(
    kept: KeptFunction, fitted: Fitted, network_rows: NetworkRows, prior: Floats, rows: WeightedRows
) -> FitReport:
    """The fit as one iteration. Its error is that of the CPDs without the class, which f leaves free."""
    log_likelihood, counts = network_rows.expect(fitted.logs)
    counts += prior
    gaps = np.abs(counts - kept.cpds.totals(counts) * np.exp(fitted.logs))[~kept.cpds.cells(kept.tied)]
    error = float(gaps.max(initial=0.0) * len(kept.cpds.scopes) / counts.sum())
    return FitReport(
        converged=fitted.converged,
        n_iter=1,
        marginal_error=error,
        log_likelihood=(log_likelihood + weighted_sum(prior, fitted.logs),),
        marginal_errors=(error,),
        n_rows=len(rows),
        n_incomplete=rows.n_incomplete,
        n_labelled=rows.n_labelled,
        method="dag",
    )


def _with_wider_g(
    model: MarkovClassifier, table: EncodedTable, options: Options, sample_size: float
) -> MarkovClassifier:
    """The model with the same f, and a g that has more edges than the DAG, as ``widen=True`` asks."""
    f = model.discrimination
    rows = _on_predictors(table.rows, f.coded.domain)
    structure = of_graph(graph_of(f.coded.layout.scopes, rows.n_predictors))
    plan = StructurePlan([lambda _: structure], given=True)
    training = TrainingSet(rows.labelled().merged(), plan.choices[0], options.seed)
    g_fitter = g_fitter_maker(rows, plan, options)(f, training)
    return g_fitter.exact(f, rows, sample_size, options.tol, options.max_iter)
