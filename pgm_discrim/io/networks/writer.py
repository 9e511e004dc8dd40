"""Writing a model or a Bayesian network to a network file."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from pathlib import Path
from typing import Any

from pgm_discrim.errors import FileError, InputError, InputTypeError, warn
from pgm_discrim.io.files import FilePath, name_of, replacing
from pgm_discrim.io.networks.bif import bif_lines
from pgm_discrim.io.networks.hugin import net_lines
from pgm_discrim.io.networks.renaming import Renamed, writable
from pgm_discrim.io.networks.xdsl_writer import xdsl_lines
from pgm_discrim.io.networks.xmlbif import xmlbif_lines
from pgm_discrim.model.adapters.pgmpy.export import network_of_model
from pgm_discrim.model.adapters.pgmpy.network_graphs import variables_of
from pgm_discrim.model.adapters.pgmpy.network_tables import is_bayesian, is_network, network_of
from pgm_discrim.model.arguments import subject_of
from pgm_discrim.model.network import Annotations, Cpd, Network, by_child
from pgm_discrim.model.number_columns import on_states_of
from pgm_discrim.rows import name_rules
from pgm_discrim.rows.domain import StateSpace
from pgm_discrim.rows.number_terms import NumberTerm
from pgm_discrim.support.signals import interruptible
from pgm_discrim.support.wording import listing

FORMATS = {
    ".bif": (bif_lines, name_rules.BIF),
    ".net": (net_lines, name_rules.NET),
    ".xdsl": (xdsl_lines, name_rules.XDSL),
    **dict.fromkeys((".xmlbif", ".bifxml", ".xml"), (xmlbif_lines, name_rules.XMLBIF)),
}
"""For each suffix, the function that gives a file's lines, and the rules for its names."""


@interruptible
def write_network(model: Any, path: FilePath, *, target: Hashable | None = None) -> Renamed:
    """Write a model, a fitted estimator's model or a Bayesian network as a network file.

    The file's name gives the format: ``.bif``; ``.net``; ``.xdsl``; or ``.xmlbif``, ``.bifxml`` or ``.xml``. Add
    ``.gz`` to compress. All names become text. Those that the format cannot hold, or that pgmpy or pyAgrum would not
    load, are changed, named in one warning, and returned. XMLBIF holds the most. ``read_network`` has an example.

    A number's curve or distributions go in a property, which ``read_network`` reads. Other tools see only its bins.

    Parameters
    ----------
    model
        A ``MarkovClassifier``, a fitted estimator, or a Bayesian network of pgmpy or pyAgrum, which keeps its DAG and
        the order of its states.
    path
        The file.
    target
        The class variable. An undirected network needs it, and is written as its ``MarkovClassifier`` would be.

    Returns
    -------
    Renamed
        The names that had to change.
    """
    name = name_of(path)
    format_lines, rules = FORMATS[network_format(path)]
    network = _network_to_write(model, target)
    space, renamed = writable(network.space, rules)
    with replacing(path) as stream:
        stream.writelines(line + "\n" for line in format_lines(with_names(network, space)))

    if network.has_counts and format_lines is bif_lines:
        warn(f"{name} cannot hold the network's counts, so update will need a sample size. NET, XDSL and XMLBIF can.")
    if format_lines is not xdsl_lines and network.annotations.keys() & {"costs", "defaults"}:
        warn(f"{name} cannot hold GeNIe's prices and default states. XDSL can.")
    gaps = network.space.reading.missing_values
    if gaps:
        warn(
            f"{name} cannot record that {listing(gaps)} means missing, and may read it as a value. Blank those cells "
            "before scoring rows with this network, or keep the model with save."
        )
    if renamed:
        warn(f"Some names had to change in {name}: {renamed}.")
    return renamed


def network_format(path: FilePath) -> str:
    """The key in ``FORMATS`` that a file's name asks for."""
    name = name_of(path)
    suffix = Path(name.lower().removesuffix(".gz")).suffix
    if suffix not in FORMATS:
        raise FileError(f"{name} must end in .bif, .net, .xdsl, .xmlbif, .bifxml or .xml, which sets the format.")
    return suffix


def _network_to_write(model: Any, target: Hashable | None) -> Network:
    """A Bayesian network as it is, or any other model as its ``to_bayesian_network``."""
    if is_network(model) and not variables_of(model):
        raise InputError("The network has no tables, so there is nothing to write. Add its nodes and their CPDs.")
    if is_bayesian(model):
        if target is not None:
            subject_of(model, target)  # It refuses a name that is no node.
        return network_of(model)
    if is_network(model) and target is None:
        raise InputTypeError(
            f"A network file holds a Bayesian network, and a {type(model).__name__} is undirected. Name its class "
            "with target=, which becomes the root."
        )
    return network_of_model(subject_of(model, target).require_model("Writing a network").coded)


def with_names(network: Network, space: StateSpace) -> Network:
    """The network with the names and states of ``space``. A node whose name changes gets the old one as its label."""
    new_names = dict(zip(network.nodes, space.variables, strict=True))
    labels = {node: str(node) for node in network.nodes if str(node) != new_names[node]}
    labels |= network.annotations.get("labels", {})
    positions = network.annotations.get("positions", {})
    faults = network.annotations.get("faults", {})
    defaults = network.annotations.get("defaults", {})

    def new_state(node: Hashable, state: Hashable) -> Hashable:
        return space.states[network.space.position(node)][network.states(node).index(state)]

    def has_states(node: Hashable, states: list[Hashable]) -> bool:
        return node in new_names and set(states) <= set(network.states(node))

    def renamed_term(term: NumberTerm) -> NumberTerm:
        parent_states = tuple(space.states[network.space.position(parent)] for parent in term.parents)
        parents = tuple(new_names[parent] for parent in term.parents)
        return replace(on_states_of(term, network.space), parents=parents, parent_states=parent_states)

    annotations = Annotations(
        faults={
            new_names[node]: [new_state(node, state) for state in states]
            for node, states in faults.items()
            if has_states(node, states)
        },
        defaults={
            new_names[node]: new_state(node, state) for node, state in defaults.items() if has_states(node, [state])
        },
        labels={new_names[node]: label for node, label in labels.items() if node in new_names},
        positions={new_names[node]: place for node, place in positions.items() if node in new_names},
        xdsl=network.annotations.get("xdsl", ""),
    )
    cpds = (Cpd(tuple(map(new_names.get, cpd.variables)), cpd.values, cpd.counts) for cpd in network.cpds.values())
    latents = frozenset(new_names[node] for node in network.latents)
    numbers = {new_names[node]: renamed_term(term) for node, term in network.numbers.items()}
    return Network(space, by_child(cpds), latents=latents, numbers=numbers, annotations=annotations)
