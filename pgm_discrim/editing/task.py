"""A user's DAG, its CPDs and a table of rows, read and checked for any fit of those CPDs."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from pgm_discrim.editing.starting_network import StateSource, starting_network
from pgm_discrim.errors import InputError, InputTypeError, warn
from pgm_discrim.fitting.cpd_layout import CpdLayout
from pgm_discrim.fitting.em import NetworkRows, log_probabilities
from pgm_discrim.fitting.screening import ROWS_NAMED, report_impossible, require_rows
from pgm_discrim.fitting.sources import require_predictor_column
from pgm_discrim.fitting.weighted_rows import WeightedRows
from pgm_discrim.model.adapters.pgmpy.export import warn_of_underflow
from pgm_discrim.model.adapters.pgmpy.network_graphs import is_dag, variables_of
from pgm_discrim.model.network import Counts, Network, UnknownCpd
from pgm_discrim.rows.columns import unmatched_columns
from pgm_discrim.rows.encoding import Encoder, OnUnknown, Rows, RowTooLargeError, require_frame
from pgm_discrim.rows.evidence import Evidence, Key, NumberOf, Potential
from pgm_discrim.rows.raw_numbers import PlacedTerm
from pgm_discrim.rows.weights import refuse_frequencies, refuse_shares, row_weights, weight_columns
from pgm_discrim.support.arguments import require_number
from pgm_discrim.support.arrays import Floats, Mask, log
from pgm_discrim.support.libraries import is_pgmpy
from pgm_discrim.support.wording import listing, option, suggestion

_ROUNDING = 1e-14  # The relative change in a probability that its logarithm and a normalisation can cause.
_LEAST_LOG_FACTOR = -1e5  # Of a raw number. It is finite, so that only the CPDs' zeros rule rows out of a fit.


@dataclass(frozen=True)
class NetworkTask:
    """A network whose CPDs are to be fitted, and the rows to fit them to.

    A CPD goes by its number, which is its place in ``cpds.scopes``.

    Attributes
    ----------
    cpds
        Where each CPD's cells stand in one vector.
    start_logs
        The logarithms of the network's CPDs before the fit, after any smoothing. A CPD that it lacks is uniform.
    unsmoothed_logs
        The logarithms of the network's CPDs without smoothing.
    absent
        The numbers of the CPDs that the network lacks.
    latents
        The positions of the variables that the network marks as never observed.
    table, rows
        The user's table, and its rows as codes, in order. Rows that are left out have no weight.
    impossible
        The positions of the rows that ``without_impossible_rows`` left out.
    frozen
        The numbers of the CPDs that may not change.
    uncertain
        The potentials of the rows' uncertain findings, whose cells the codes have as missing.
    """

    cpds: CpdLayout
    start_logs: Floats
    unsmoothed_logs: Floats
    absent: list[int]
    latents: frozenset[int]
    table: Rows
    rows: WeightedRows
    impossible: list[int] = field(default_factory=list)
    frozen: frozenset[int] = frozenset()
    uncertain: Mapping[Key, Potential] = field(default_factory=dict)

    @property
    def used_rows(self) -> WeightedRows:
        """The rows that have any weight."""
        return self.rows if self.rows.weights.all() else self.rows.where(self.rows.weights > 0)

    def _used_evidence(self, potentials: Mapping[Key, Potential]) -> Evidence:
        """The ``used_rows``, with their part of some potentials on all the rows."""
        return Evidence(self.rows.codes, potentials).where(self.rows.weights > 0)

    @property
    def observed(self) -> Mask:
        """Which variables some row has a finding for."""
        return np.asarray(self._used_evidence(self.uncertain).has_finding.any(axis=1))

    @property
    def latent_predictors(self) -> frozenset[int]:
        """The latent variables other than the class. The network's f sums them out."""
        return self.latents - {self.cpds.domain.target}

    def network_rows(self, rows: WeightedRows, by_row: bool = False) -> NetworkRows:
        """EM's view of ``rows``, which are the ``used_rows`` and may be merged.

        A raw number counts as evidence about the parents that its row lacks. With that or an uncertain finding, the
        rows are taken one by one.
        """
        potentials = {**self.uncertain, **self._number_potentials()}
        if not potentials:
            return NetworkRows(self.cpds, rows, by_row)
        return NetworkRows(self.cpds, self.used_rows, by_row, self._used_evidence(potentials))

    def _number_potentials(self) -> dict[Key, Potential]:
        """What the raw numbers add to their bins, in the rows that lack a parent on which that depends."""
        domain = self.cpds.domain
        codes = self.rows.codes
        potentials: dict[Key, Potential] = {}
        for name, term in self.cpds.network.numbers.items():
            i = domain.positions[name]
            lacks_parent = (codes[list(domain.scope(list(term.parents)))] < 0).any(axis=0)
            numbers = np.where(lacks_parent, self.table.numbers(i), np.nan)
            potential = PlacedTerm(domain, i, term).potential(numbers, codes[i])
            if potential is not None:
                potentials[NumberOf(i)] = potential._replace(logs=np.maximum(potential.logs, _LEAST_LOG_FACTOR))
        return potentials

    def confined_to(self, nodes: Any) -> NetworkTask:
        """The task in which only the CPDs of these nodes may change. None means all."""
        domain = self.cpds.domain
        scopes = self.cpds.scopes
        free_nodes = range(len(domain)) if nodes is None else domain.scope(nodes)
        if not free_nodes:
            raise InputError(f"{option('nodes')} names no node, so nothing could change. Name some, or leave it out.")
        frozen = frozenset(t for t, scope in enumerate(scopes) if scope[-1] not in free_nodes)
        lacking = domain.names(scopes[t][-1] for t in sorted(frozen.intersection(self.absent)))
        if lacking:
            raise InputError(f"The network has no CPD for {listing(lacking)}. Add them to {option('nodes')}.")

        # Smoothing is there to remove zeros. Doing it again at every call would wear the numbers flat.
        free_cells = ~self.cpds.cells(frozen)
        has_zeros = self.unsmoothed_logs[free_cells].min() == -np.inf
        start_logs = self.start_logs if has_zeros else np.where(free_cells, self.unsmoothed_logs, self.start_logs)
        return replace(self, start_logs=start_logs, frozen=frozen)

    def on_dag(self, network: Network, smoothing: float) -> NetworkTask:
        """The task of fitting to these rows a network that has the same nodes and other arcs."""
        cpds = CpdLayout(network, self.cpds.domain.target_name)
        return _new_task(cpds, smoothing, self.table, self.rows)

    def without_impossible_rows(self, logs: Floats) -> NetworkTask:
        """The task without the rows that these log-CPDs rule out, which a warning names."""
        if logs.min() > -np.inf:
            return self
        used = np.flatnonzero(self.rows.weights > 0)
        impossible = used[log_probabilities(self.cpds, logs, self._used_evidence(self.uncertain)) == -np.inf]
        first_places = [self.table.place(row) for row in impossible[:ROWS_NAMED].tolist()]
        any_left = len(impossible) < len(used)
        report_impossible(len(impossible), first_places, any_left)

        weights = self.rows.weights.copy()
        weights[impossible] = 0.0
        return replace(self, rows=replace(self.rows, weights=weights), impossible=impossible.tolist())

    @contextmanager
    def naming_rows(self) -> Iterator[None]:
        """A block in which the error about a row that is too large says which row it is."""
        try:
            yield
        except RowTooLargeError as error:
            raise self.table.naming(error, self.rows.codes) from None

    def unobserved(self, tables: Iterable[int]) -> tuple[Hashable, ...]:
        """The names of the predictors in these CPDs that are not latent, and that no row has."""
        domain = self.cpds.domain
        observed = self.observed
        predictors = {i for t in tables for i in self.cpds.scopes[t]} - self.latents - {domain.target}
        return domain.names(i for i in sorted(predictors) if not observed[i])

    def start_with_symmetry_broken(self, rng: np.random.Generator) -> Floats:
        """``start_logs`` with random values in each absent CPD that has a variable never observed.

        EM cannot tell such a variable's states apart while its tables treat them alike.
        """
        observed = self.observed
        symmetric = [t for t in self.absent if not observed[list(self.cpds.scopes[t])].all()]
        return self.cpds.randomized(self.start_logs, symmetric, rng)

    def fitted_network(self, logs: Floats, sizes: Floats) -> Network:
        """The network with a fit's log-CPDs. The frozen CPDs stay the user's own, and are not smoothed.

        So do those that moved by rounding alone, which lets them keep their own form, such as noisy-MAX. ``sizes`` has
        the count of each cell's column: NaN where a CPD keeps its old counts, and infinite where a column never learns.
        """
        warn_of_underflow([np.where(self.cpds.cells(self.frozen), 0.0, logs)])
        fitted_cpds = []
        tables = zip(self.cpds.in_order, self.cpds.unpack(logs), self.cpds.views(sizes), strict=True)
        for t, (old, new, cell_sizes) in enumerate(tables):
            has_moved = (np.abs(new.values - old.values) > _ROUNDING * new.values).any()
            is_kept = t in self.frozen or not (has_moved or isinstance(old, UnknownCpd))
            counts = _new_counts(old.counts, cell_sizes[..., 0].copy())
            fitted_cpds.append(replace(old if is_kept else new, counts=counts))
        return self.cpds.network.with_cpds(fitted_cpds)


def read_task(
    model: Any,
    data: Any,
    sample_weight: Any,
    target: Hashable | None,
    *,
    state_names: Mapping[Any, Any] | None = None,
    more_states: Mapping[Any, Any] | None = None,
    bins: Mapping[Any, Any] | None = None,
    smoothing: float = 0.0,
    on_unknown: OnUnknown = "error",
    takes_uncertain: bool = False,
) -> NetworkTask:
    """Check a user's network or DAG and rows, and give the task in which every CPD may change.

    A variable's states come from the network's CPDs, or else ``state_names``, ``more_states`` or the data, whose
    numbers are cut at ``bins``. Without a ``target``, the first node with several states takes the class's place.
    Uncertain findings are refused, except with ``takes_uncertain``.
    """
    if not is_dag(model):
        advice = " Pass its to_dag()." if is_pgmpy(model, "PDAG") else ""
        raise InputTypeError(f"Expected a discrete Bayesian network or a DAG; got {type(model).__name__}.{advice}")
    nodes = variables_of(model)
    if target is not None and (not isinstance(target, Hashable) or target not in nodes):
        raise InputError(f"The target {target!r} is not a node of the network. {suggestion(target, nodes)}")
    smoothing = require_number("smoothing", smoothing, 0.0, 1.0)
    frame = require_frame(data)
    weights = row_weights(sample_weight, frame)
    require_rows(len(frame), weights is None or bool(weights.any()))
    refuse_shares(weights)

    network = model
    if not isinstance(model, Network):
        source = StateSource(frame, weights, target, state_names, more_states, bins)
        network = starting_network(model, source)
    has_class = target is not None
    if not has_class:
        target = max(nodes, key=lambda name: len(network.states(name)) > 1)
    if len(network.states(target)) < 2:
        raise InputError(f"The target {target!r} has one state only. List its classes in state_names.")
    cpds = CpdLayout(network, target)

    domain = cpds.domain
    if weights is None:
        refuse_frequencies(frame, unmatched_columns(domain.variables, frame))
        weights = np.ones(len(frame))
    table = Encoder(domain).rows(frame, labels=True, on_unknown=on_unknown, ignored=weight_columns(sample_weight))
    if has_class:
        require_predictor_column(table)
    evidence = table.evidence_on_bins(slice(0, len(table)), "nearest_or_weigh" if takes_uncertain else "nearest")
    if on_unknown == "missing":
        _warn_of_unmatched_columns(table, evidence)
    rows = WeightedRows(domain, evidence.codes, weights)
    return replace(_new_task(cpds, smoothing, table, rows), uncertain=evidence.potentials)


def _warn_of_unmatched_columns(table: Rows, evidence: Evidence) -> None:
    """Warn of each column that has values, of which none is a state of its variable."""
    has_finding = evidence.has_finding
    unmatched = [
        variable
        for variable, place in table.places.items()
        if not has_finding[variable].any() and table.frame.iloc[:, place].notna().any()
    ]
    if unmatched:
        warn(
            f"No value of {listing(table.domain.names(unmatched))} is one of the network's states, such as "
            f"{listing(table.domain.states[unmatched[0]])}, so the whole column counts as missing. Recode it."
        )


def _new_task(cpds: CpdLayout, smoothing: float, table: Rows, rows: WeightedRows) -> NetworkTask:
    """The task in which every CPD may change, and every row counts."""
    unsmoothed_logs = log(cpds.probabilities())
    start_logs = log(cpds.probabilities(smoothing)) if smoothing else unsmoothed_logs
    absent = [t for t, cpd in enumerate(cpds.in_order) if isinstance(cpd, UnknownCpd)]
    latents = frozenset(cpds.domain.positions[name] for name in cpds.network.latents if cpds.domain.has(name))
    return NetworkTask(cpds, start_logs, unsmoothed_logs, absent, latents, table, rows)


def _new_counts(old: Counts | None, sizes: Floats) -> Counts | None:
    """A CPD's counts after a fit, with its old fading.

    ``sizes`` has each column's count. NaN keeps the old counts, and infinity marks a column that never learns.
    """
    if np.isnan(sizes).any():
        return old
    if old is None:
        return Counts(sizes)
    never_learns = np.isinf(sizes)
    return Counts(np.where(never_learns, old.sizes, sizes), old.fading, never_learns)
