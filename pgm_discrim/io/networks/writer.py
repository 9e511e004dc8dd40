"""Writing a model or a Bayesian network to a network file."""

from __future__ import annotations

from collections.abc import Hashable
from pathlib import Path
from typing import Any

from pgm_discrim.errors import FileError, InputError, InputTypeError, warn
from pgm_discrim.io.files import FilePath, name_of, replacing
from pgm_discrim.io.networks import name_rules
from pgm_discrim.io.networks.bif import bif_lines
from pgm_discrim.io.networks.hugin import net_lines
from pgm_discrim.io.networks.record import PlainNetwork
from pgm_discrim.io.networks.renaming import Renamed, writable
from pgm_discrim.io.networks.xdsl_writer import xdsl_lines
from pgm_discrim.io.networks.xmlbif import xmlbif_lines
from pgm_discrim.model.adapters.pgmpy.annotations import Annotations, annotations_of
from pgm_discrim.model.adapters.pgmpy.export import conditionals
from pgm_discrim.model.adapters.pgmpy.network_tables import is_network, read_tables
from pgm_discrim.model.subject import Subject
from pgm_discrim.rows.domain import StateSpace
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
    name, (lines, rules), network = name_of(path), FORMATS[network_format(path)], _plain(model, target)
    space, renamed = writable(network.space, rules)
    with replacing(path) as stream:
        stream.writelines(line + "\n" for line in lines(_under_names(network, space)))
    if network.annotations.get("counts") and lines is bif_lines:
        warn(f"{name} cannot hold the network's counts, so update will need a sample size. NET, XDSL and XMLBIF can.")
    if lines is not xdsl_lines and network.annotations.keys() & {"costs", "defaults"}:
        warn(f"{name} cannot hold GeNIe's prices and default states. XDSL can.")
    if gaps := network.space.reading.missing_values:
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


def _plain(model: Any, target: Hashable | None) -> PlainNetwork:
    """The variables and the conditional probabilities of whatever ``write_network`` was given."""
    if isinstance(model, PlainNetwork):
        return model
    subject = None if target is None and is_network(model) else Subject(model, target)
    states, tables = read_tables(model) if is_network(model) else ({}, [])
    if subject is not None and not (tables and tables[0].is_cpd):
        subject.require_distribution("Writing a network")
        assert subject.model is not None
        coded = subject.model.coded
        return PlainNetwork(coded.whole.domain, conditionals(coded), latents=list(subject.model.hidden))
    if not tables:
        raise InputError("The network has no tables, so there is nothing to write. Add its nodes and their CPDs.")
    if not tables[0].is_cpd:
        raise InputTypeError(
            f"A network file holds a Bayesian network, and a {type(model).__name__} is undirected. Name its class "
            "with target=, which becomes the root."
        )
    space = StateSpace(tuple(states), tuple(states.values()))
    cpds = [(tuple(space.positions[v] for v in t.variables), t.values) for t in tables]
    return PlainNetwork(space, cpds, annotations=annotations_of(model), latents=getattr(model, "latents", ()))


def _under_names(network: PlainNetwork, space: StateSpace) -> PlainNetwork:
    """The network with the names and states of ``space``, in its annotations too."""
    old, names = network.annotations, dict(zip(network.space.variables, space.variables, strict=True))
    counts = ((scope, network.counts(scope)) for scope, _ in network.tables)
    labels = {name: str(name) for name in names if str(name) != names[name]} | old.get("labels", {})
    new = Annotations(
        counts={
            space.variables[scope[0]]: own._replace(parents=space.state_names(scope[1:]))
            for scope, own in counts
            if own is not None
        },
        labels={names[name]: label for name, label in labels.items() if name in names},
        positions={names[name]: place for name, place in old.get("positions", {}).items() if name in names},
        xdsl=old.get("xdsl", ""),
    )
    return PlainNetwork(space, network.tables, annotations=new, latents={names[name] for name in network.latents})
