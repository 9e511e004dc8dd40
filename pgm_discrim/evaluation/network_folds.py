"""Refitting a network or a DAG on the training rows of a fold."""

from __future__ import annotations

import copy
from collections.abc import Hashable
from typing import Any

import pandas as pd

from pgm_discrim.editing.starting_network import StateSource, starting_network
from pgm_discrim.editing.task import read_task
from pgm_discrim.errors import InputError, InputTypeError
from pgm_discrim.fitting.seen_rows import were_fitted_to
from pgm_discrim.model.adapters.pgmpy.network_graphs import has_tables, plain_graph, variables_of
from pgm_discrim.model.adapters.pgmpy.network_tables import network_of
from pgm_discrim.model.arguments import subject_of
from pgm_discrim.model.network import Network, UnknownCpd
from pgm_discrim.model.subject import Subject
from pgm_discrim.rows.columns import match_columns
from pgm_discrim.rows.encoding import Encoder, OnUnknown
from pgm_discrim.support.wording import option


class NetworkFolds:
    """A user's network or DAG, and the estimator that refits it. Neither is changed.

    Attributes
    ----------
    subject
        The network before any fit, which tells its variables and classes.
    """

    def __init__(
        self, model: Any, frame: pd.DataFrame, target: Hashable, estimator: Any, on_unknown: OnUnknown
    ) -> None:
        _require_estimator(estimator, target)
        self._model = model
        self._target = target
        self._estimator = estimator
        self._on_unknown = on_unknown
        self._start = self._starting_network(frame)
        self.subject = subject_of(self._start, target)
        self._starts_from_cpds = self._may_start_from_cpds(frame)

    def cautions(self) -> list[str]:
        """Sentences on how the folds were fitted, and on what no fold has refitted."""
        name = "ConditionalLikelihoodEstimator" if self._estimator is None else type(self._estimator).__name__
        if self._starts_from_cpds:
            return [
                f"In each fold, {name} started from the network's own CPDs. If those or its arcs were learnt from "
                "these rows, the scores flatter it."
            ]
        sentence = f"In each fold, {name} learnt the CPDs from that fold's rows alone."
        return [f"{sentence} If the arcs were learnt from these rows, the scores flatter them."]

    def fitted(self, rows: pd.DataFrame) -> Subject:
        """The network as the estimator fits it to some of the table's rows."""
        from pgm_discrim.editing.estimators import ConditionalLikelihoodEstimator, NetworkEstimator
        from pgm_discrim.learning.estimators.classifier import FixedDiscriminationClassifier

        estimator = copy.deepcopy(self._estimator)
        if isinstance(estimator, FixedDiscriminationClassifier):
            return self._by_classifier(estimator, rows)
        if estimator is None:
            estimator = ConditionalLikelihoodEstimator(self._target, on_unknown=self._on_unknown, show_progress=False)
        if self._starts_from_cpds:
            estimator.fit(self._model, rows)
        elif isinstance(estimator, NetworkEstimator):
            estimator.set_params(state_names={**(estimator.state_names or {}), **self._settled_states()})
            estimator.fit(self._bare_network(), rows)
        else:
            self._fit_on_states(estimator, rows)
        network = self._bare_network()
        network.cpds = estimator.parameters_
        return subject_of(network_of(network), self._target)

    def _may_start_from_cpds(self, frame: pd.DataFrame) -> bool:
        """Whether the estimator starts from a network's own CPDs, and those show no sign of having seen the rows."""
        from pgm_discrim.editing.estimators import FixedDiscriminationEstimator, NetworkEstimator

        estimator = self._estimator
        if not isinstance(estimator, NetworkEstimator) or not has_tables(self._model):
            return False
        task = read_task(self._start, frame, None, self._target, on_unknown=estimator.on_unknown)
        known = [t for t in range(len(task.cpds.scopes)) if t not in task.absent]
        if not were_fitted_to(task.rows, task.cpds, known):
            return True
        keeps_own_f = isinstance(estimator, FixedDiscriminationEstimator) and estimator.f is None
        if keeps_own_f or estimator.nodes is not None:
            raise InputError(
                "The network's CPDs were fitted to these rows, and the estimator keeps part of them, so no fold would "
                "be held out. Pass the network as it was before that fit, or leave out estimator=."
            )
        return False

    def _starting_network(self, rows: pd.DataFrame) -> Network:
        state_names = getattr(self._estimator, "state_names", None)
        return starting_network(self._model, StateSource(rows, None, self._target, state_names))

    def _settled_states(self) -> dict[Hashable, list[Hashable]]:
        """The states that do not depend on a fold's rows: the classes, and those of the nodes that have CPDs."""
        start = self._start
        settled = [node for node, cpd in start.cpds.items() if node == self._target or not isinstance(cpd, UnknownCpd)]
        return start.space.state_names(start.space.scope(settled))

    def _bare_network(self) -> Any:
        """A new pgmpy network with the user's arcs and latent nodes, and no CPDs."""
        from pgmpy.models import DiscreteBayesianNetwork

        network = DiscreteBayesianNetwork()
        network.add_nodes_from(variables_of(self._model))
        network.add_edges_from(list(plain_graph(self._model).edges))
        network.latents = set(self._start.latents)
        return network

    def _by_classifier(self, classifier: Any, rows: pd.DataFrame) -> Subject:
        """A ``FixedDiscriminationClassifier`` with the DAG as its structure, fitted to the nodes' columns."""
        places = match_columns(self._start.nodes, rows.columns.tolist())
        columns = rows.iloc[:, list(places.values())].set_axis(list(places), axis=1)
        classifier.set_params(structure=self._model)
        return subject_of(classifier.fit(columns.drop(columns=[self._target]), columns[self._target]))

    def _fit_on_states(self, estimator: Any, rows: pd.DataFrame) -> None:
        """Fit one of pgmpy's estimators. They take each value for a state, so cells are matched and binned first.

        The network that it gives has plain CPDs, so it reads a number as its bin, whatever densities the user's had.
        """
        domain = subject_of(self._starting_network(rows), self._target).domain
        matched = Encoder(domain).rows(rows, labels=True, on_unknown=self._on_unknown)
        observed = sorted(matched.places)
        states = domain.frame(matched.codes("nearest")).iloc[:, observed]
        estimator.set_params(state_names=domain.state_names(observed))
        estimator.fit(self._bare_network(), states)


def _require_estimator(estimator: Any, target: Hashable) -> None:
    from pgmpy.parameter_estimator import DiscreteParameterEstimator

    from pgm_discrim.editing.estimators import NetworkEstimator
    from pgm_discrim.learning.estimators.classifier import FixedDiscriminationClassifier

    if isinstance(estimator, NetworkEstimator) and estimator.target != target:
        raise InputError(
            f"The estimator is for the class {estimator.target!r}, not {target!r}. Give both the same one."
        )
    if estimator is not None and not isinstance(estimator, DiscreteParameterEstimator | FixedDiscriminationClassifier):
        raise InputTypeError(
            f"{option('estimator')} must be an object that fits a network's CPDs, such as "
            "ConditionalLikelihoodEstimator(target), FixedDiscriminationClassifier() or pgmpy's "
            f"DiscreteBayesianEstimator(); got {estimator!r}."
        )
