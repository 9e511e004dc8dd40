"""A user's DAG, its CPDs and a table, read and checked for either parameter estimator."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from pgm_discrim.editing.em import log_probabilities
from pgm_discrim.errors import InputError, InputTypeError, warn
from pgm_discrim.fitting.cpd_layout import CpdLayout
from pgm_discrim.fitting.screening import ROWS_NAMED, report_impossible, require_rows
from pgm_discrim.fitting.sources import require_predictor_column
from pgm_discrim.fitting.weighted_rows import WeightedRows
from pgm_discrim.learning.raw_table.columns import sorted_states, tally_values
from pgm_discrim.learning.raw_table.gaps import training_gaps
from pgm_discrim.learning.raw_table.typed_cells import merged_tally
from pgm_discrim.model.adapters.pgmpy.export import warn_of_underflow
from pgm_discrim.model.adapters.pgmpy.network_graphs import is_dag, plain_graph, variables_of
from pgm_discrim.model.adapters.pgmpy.network_tables import is_network, network_like, read_cpds
from pgm_discrim.model.network import Counts, Network, UnknownCpd, by_child
from pgm_discrim.rows.columns import match_columns, unmatched_columns
from pgm_discrim.rows.domain import StateSpace
from pgm_discrim.rows.encoding import Encoder, OnUnknown, Rows, RowTooLargeError, require_frame
from pgm_discrim.rows.spelling import MOST_CODES
from pgm_discrim.rows.weights import refuse_frequencies, refuse_shares, row_weights, weight_columns
from pgm_discrim.support.arguments import require_number
from pgm_discrim.support.arrays import Floats, Mask, log
from pgm_discrim.support.wording import listing, option, suggestion

_ROUNDING = 1e-14  # The relative change in a probability that its logarithm and a normalisation can cause.


@dataclass(frozen=True)
class NetworkTask:
    """What there is to fit, and to what.

    Attributes
    ----------
    own, unsmoothed
        The network's vector, with a uniform table wherever it has no CPD; after any smoothing, and before it.
    absent
        The numbers of those tables.
    table, rows
        The user's table, and its rows as codes, in order. Rows that are left out have no weight.
    impossible
        The positions of the rows that ``screened`` left out.
    frozen
        The numbers of the tables that may not change.
    """

    cpds: CpdLayout
    own: Floats
    unsmoothed: Floats
    absent: list[int]
    latents: frozenset[int]
    table: Rows
    rows: WeightedRows
    impossible: list[int] = field(default_factory=list)
    frozen: frozenset[int] = frozenset()

    def confined_to(self, nodes: Any) -> NetworkTask:
        """The task in which only the CPDs of these nodes may change. None means all."""
        domain, scopes = self.cpds.domain, self.cpds.scopes
        free = range(len(domain)) if nodes is None else domain.scope(nodes)
        if not free:
            raise InputError(f"{option('nodes')} names no node, so nothing could change. Name some, or leave it out.")
        frozen = frozenset(t for t, scope in enumerate(scopes) if scope[-1] not in free)
        if lacking := domain.names(scopes[t][-1] for t in sorted(frozen.intersection(self.absent))):
            raise InputError(f"The network has no CPD for {listing(lacking)}. Add them to {option('nodes')}.")
        free_cells = ~self.cpds.cells(frozen)
        # Smoothing is there to remove zeros. Doing it again at every call would wear the numbers flat.
        has_zeros = self.unsmoothed[free_cells].min() == -np.inf
        own = self.own if has_zeros else np.where(free_cells, self.unsmoothed, self.own)
        return replace(self, own=own, frozen=frozen)

    def on_dag(self, network: Network, smoothing: float) -> NetworkTask:
        """The same rows, for a network of the same nodes and other arcs."""
        return _new_task(CpdLayout(network, self.cpds.domain.target_name), smoothing, self.table, self.rows)

    @contextmanager
    def naming_rows(self) -> Iterator[None]:
        """A block in which the error about a row that is too large says which row it is."""
        try:
            yield
        except RowTooLargeError as error:
            raise self.table.naming(error, self.rows.codes) from None

    def unobserved(self, tables: Iterable[int]) -> tuple[Hashable, ...]:
        """The predictors in these tables that are not latent, and that no row has."""
        domain, observed = self.cpds.domain, self.observed
        held = {i for t in tables for i in self.cpds.scopes[t]} - self.latents - {domain.target}
        return domain.names(i for i in sorted(held) if not observed[i])

    def fitted_network(self, logs: Floats, sizes: Floats) -> Network:
        """The network with a fit's numbers. The frozen CPDs stay the user's own, and are not smoothed.

        So do those that moved by rounding alone, which lets them keep their own form, such as noisy-MAX. ``sizes`` has
        the count of each cell's column: NaN where a CPD keeps its old counts, and infinite where a column never learns.
        """
        warn_of_underflow([np.where(self.cpds.cells(self.frozen), 0.0, logs)])
        fitted = []
        tables = zip(self.cpds.in_order, self.cpds.unpack(logs), self.cpds.views(sizes), strict=True)
        for t, (old, new, cell_sizes) in enumerate(tables):
            has_moved = (np.abs(new.values - old.values) > _ROUNDING * new.values).any()
            is_kept = t in self.frozen or not (has_moved or isinstance(old, UnknownCpd))
            counts = _new_counts(old.counts, cell_sizes[..., 0].copy())
            fitted.append(replace(old if is_kept else new, counts=counts))
        return self.cpds.network.with_cpds(fitted)

    @property
    def used(self) -> WeightedRows:
        return self.rows if self.rows.weights.all() else self.rows.where(self.rows.weights > 0)

    @property
    def observed(self) -> Mask:
        """Which variables some row has."""
        return np.asarray(self.used.codes.max(axis=1) >= 0)

    def screened(self, logs: Floats) -> NetworkTask:
        """The task without the rows that these CPDs rule out, which a warning names."""
        if logs.min() > -np.inf:
            return self
        used = np.flatnonzero(self.rows.weights > 0)
        lost = used[log_probabilities(self.cpds, logs, self.used.codes) == -np.inf]
        report_impossible(
            len(lost), [self.table.place(row) for row in lost[:ROWS_NAMED].tolist()], len(lost) < len(used)
        )
        weights = self.rows.weights.copy()
        weights[lost] = 0.0
        return replace(self, rows=replace(self.rows, weights=weights), impossible=lost.tolist())

    def unsymmetric(self, logs: Floats, rng: np.random.Generator) -> Floats:
        """The vector with random values in each absent CPD that has a variable never observed.

        EM cannot tell such a variable's states apart while its tables treat them alike.
        """
        observed = self.observed
        blind = [t for t in self.absent if not observed[list(self.cpds.scopes[t])].all()]
        return np.where(self.cpds.cells(blind), self.cpds.normalized(rng.normal(size=len(logs))), logs)


def read_task(
    model: Any,
    data: Any,
    sample_weight: Any,
    target: Hashable | None,
    *,
    state_names: Mapping[Any, Any] | None = None,
    more_states: Mapping[Any, Any] | None = None,
    smoothing: float = 0.0,
    on_unknown: OnUnknown = "error",
) -> NetworkTask:
    """A variable's states come from the network's CPDs, or else ``state_names``, ``more_states`` or the data.

    Without a ``target``, the first node with several states takes the class's place in the domain.
    """
    if not is_dag(model):
        raise InputTypeError(f"Expected a discrete Bayesian network or a DAG; got {type(model).__name__}.")
    nodes = variables_of(model)
    if target is not None and (not isinstance(target, Hashable) or target not in nodes):
        raise InputError(f"The target {target!r} is not a node of the network. {suggestion(target, nodes)}")
    share = require_number("smoothing", smoothing, 0.0, 1.0)
    frame = require_frame(data)
    weights = row_weights(sample_weight, frame)
    require_rows(len(frame), weights is None or bool(weights.any()))
    refuse_shares(weights)

    network = model if isinstance(model, Network) else _network_to_fit(model, frame, state_names, more_states or {})
    has_class = target is not None
    if not has_class:
        target = max(nodes, key=lambda name: len(network.states(name)) > 1)
    if len(network.states(target)) < 2:
        raise InputError(f"The target {target!r} has one state only. List its classes in state_names.")
    cpds = CpdLayout(network, target)
    domain = cpds.domain
    if weights is None:
        refuse_frequencies(frame, unmatched_columns(domain.variables, frame))
    table = Encoder(domain).rows(frame, labels=True, on_unknown=on_unknown, ignored=weight_columns(sample_weight))
    if has_class:
        require_predictor_column(table)
    rows = WeightedRows(domain, table.codes("nearest"), np.ones(len(frame)) if weights is None else weights)
    blank = [
        i
        for i, j in table.places.items()
        if on_unknown == "missing" and rows.codes[i].max() < 0 and frame.iloc[:, j].notna().any()
    ]
    if blank:
        warn(
            f"No value of {listing(domain.names(blank))} is one of the network's states, such as "
            f"{listing(domain.states[blank[0]])}, so the whole column counts as missing. Recode it."
        )
    return _new_task(cpds, share, table, rows)


def _new_task(cpds: CpdLayout, smoothing: float, table: Rows, rows: WeightedRows) -> NetworkTask:
    """The task in which every CPD may change, and every row counts."""
    unsmoothed = log(cpds.probabilities())
    smoothed = log(cpds.probabilities(smoothing)) if smoothing else unsmoothed
    absent = [t for t, cpd in enumerate(cpds.in_order) if isinstance(cpd, UnknownCpd)]
    latents = frozenset(cpds.domain.positions[name] for name in cpds.network.latents if cpds.domain.has(name))
    return NetworkTask(cpds, smoothed, unsmoothed, absent, latents, table, rows)


def _new_counts(old: Counts | None, sizes: Floats) -> Counts | None:
    """A CPD's counts after a fit, with its old fading. ``sizes`` is by column, and as in ``fitted_network``."""
    if np.isnan(sizes).any():
        return old
    if old is None:
        return Counts(sizes)
    never_learns = np.isinf(sizes)
    return Counts(np.where(never_learns, old.sizes, sizes), old.fading, never_learns)


def _network_to_fit(model: Any, frame: pd.DataFrame, state_names: Any, more_states: Mapping[Any, Any]) -> Network:
    """A user's network or DAG, with an ``UnknownCpd`` for each node that has no CPD."""
    dag: Any = plain_graph(model)
    nodes = variables_of(model)
    has_cpds = is_network(model) or getattr(model, "cpds", None)
    cpd_states, cpds = read_cpds(model, whole=False) if has_cpds else ({}, [])
    states = {**more_states, **_listed_states(state_names, cpd_states, dag), **cpd_states}
    stateless = [name for name in nodes if name not in states]
    states |= _found_states(stateless, set(getattr(model, "latents", ())), frame)

    space = StateSpace.of({name: states[name] for name in nodes})
    known = by_child(cpds)
    return network_like(
        model, space, (known.get(name) or UnknownCpd.on(space, (name, *dag.pred[name])) for name in nodes)
    )


def _listed_states(state_names: Any, own: Mapping[Hashable, tuple[Hashable, ...]], dag: Any) -> dict[Any, Any]:
    """The user's ``state_names``, which must agree with the network's CPDs."""
    listed = StateSpace.of({} if state_names is None else state_names).state_names()
    for name, states in listed.items():
        if name not in dag:
            raise InputError(f"state_names has {name!r}, which is not a node of the network. {suggestion(name, dag)}")
        if set(states) != set(own.get(name, states)):
            raise InputError(
                f"state_names gives {name!r} the states {listing(states)}, but its CPD has {listing(own[name])}. "
                "Leave it out of state_names, or remove the CPDs that hold it."
            )
    return listed


def _found_states(names: list[Hashable], latents: set[Hashable], frame: pd.DataFrame) -> dict[Hashable, list[Any]]:
    """A categorical column's categories, another column's sorted values, and 0 and 1 for a latent node."""
    places = match_columns(names, frame.columns.tolist())
    found = {}
    for name in names:
        column = frame.iloc[:, places[name]] if name in places else pd.Series([], dtype=object)
        if isinstance(column.dtype, pd.CategoricalDtype):
            gaps = training_gaps(None, column.cat.categories)
            states = [state for state in column.cat.categories.tolist() if state not in gaps]
        else:
            tally = tally_values(column, np.ones(len(column)))
            states = sorted_states(merged_tally(tally, None))
            if len(states) > MOST_CODES and 2 * len(states) > len(column):
                raise InputError(
                    f"The column {name!r} has {len(states):,} different values in {len(column):,} rows. Bin it, as "
                    "with pandas.cut, or list its states in state_names."
                )
        if not states and name not in latents:
            raise InputError(
                f"The node {name!r} has no CPD and no values in the data, so its states are unknown. Add its column, "
                "or list them in state_names."
            )
        found[name] = states or [0, 1]
    return found
