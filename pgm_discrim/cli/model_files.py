"""Reading MODEL, and matching the names that the user typed."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import click

from pgm_discrim.core.decisions import Scorer
from pgm_discrim.errors import InputError
from pgm_discrim.io.files import name_of, read_bytes
from pgm_discrim.io.models.saving import parse_saved
from pgm_discrim.io.networks.reader import as_pgmpy_reads_it, network_text, parse_network
from pgm_discrim.model.arguments import subject_of
from pgm_discrim.model.network import Network
from pgm_discrim.rows.columns import match_columns
from pgm_discrim.rows.domain import Domain
from pgm_discrim.support.wording import options_as_flags, suggestion


def named(typed: str, names: Sequence[Hashable], what: str, role: str = "The target") -> Hashable:
    """The one of ``names`` that the user meant by ``typed``, which may differ from it in letter case or in type.

    If there is none, the error reads "``role`` 'typed' is not ``what``."
    """
    places = match_columns([typed], names)
    if not places:
        raise InputError(f"{role} {typed!r} is not {what}. {suggestion(typed, names)}")
    return names[places[typed]]


def read_model_file(path: str, encoding: str | None, scorer_only: bool = False) -> Any:
    """Read MODEL: a ``Network`` from a network file, or the saved object from JSON, or only that object's scorer."""
    content = read_bytes(path)
    name = name_of(path)
    with options_as_flags({"encoding": "--model-encoding"}):
        text = network_text(content, name, encoding)
    is_json = text.lstrip().startswith(("{", "["))
    return parse_saved(content, name, scorer_only) if is_json else parse_network(text, name)


def read_model(path: str, target: str | None, smoothing: float, encoding: str | None) -> tuple[Any, Hashable]:
    """Read MODEL: a pgmpy network or a saved object, and its class variable."""
    model = read_model_file(path, encoding)
    if isinstance(model, Network):
        class_variable = _network_target(model, path, target)
        return as_pgmpy_reads_it(model), class_variable
    return model, _saved_target(domain_of(model), target, smoothing)


def read_scorer(path: str, target: str | None, smoothing: float, encoding: str | None) -> Scorer:
    """Read MODEL as what scores rows, without loading pgmpy or scikit-learn."""
    model = read_model_file(path, encoding, scorer_only=True)
    if isinstance(model, Network):
        return subject_of(as_classifier(model, path, target, smoothing)).scorer
    scorer: Scorer = model
    _saved_target(scorer.domain, target, smoothing)
    return scorer


def as_classifier(model: Any, path: str, target: str | None, smoothing: float) -> Any:
    """The ``Network`` or saved object from ``path``, as a model argument that needs no target. It loads no pgmpy."""
    if isinstance(model, Network):
        return subject_of(model, _network_target(model, path, target), smoothing=smoothing)
    _saved_target(domain_of(model), target, smoothing)
    return model


def domain_of(saved: Any) -> Domain:
    """The variables of a saved function, model or estimator."""
    return subject_of(saved).domain


def _network_target(network: Network, path: str, target: str | None) -> Hashable:
    """The node that ``--target`` names. A network has no class without it."""
    if target is None:
        advice = suggestion("", network.nodes)
        raise click.UsageError(f"{name_of(path)} is a network, so name its class with --target. {advice}")
    return named(target, network.nodes, "a variable of the network")


def _saved_target(domain: Domain, target: str | None, smoothing: float) -> Hashable:
    """A saved model's class variable, or an error if ``--target`` names another or ``--smoothing`` is given."""
    if smoothing:
        raise click.UsageError("--smoothing applies to a network file, not to a saved model.")
    if target is None:
        return domain.target_name
    return named(target, [domain.target_name], "the class of this saved model")
