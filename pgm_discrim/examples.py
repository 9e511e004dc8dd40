"""The bundled data, and example networks."""

from __future__ import annotations

import gzip
from importlib import import_module
from importlib.resources import as_file, files
from typing import TYPE_CHECKING, Any

import pandas as pd

from pgm_discrim.errors import FileError, InputError
from pgm_discrim.io.networks.reader import network_text, parse_network, read_network
from pgm_discrim.model.adapters.pgmpy.export import pgmpy_network
from pgm_discrim.support.signals import interruptible
from pgm_discrim.support.wording import suggestion

if TYPE_CHECKING:
    from pgmpy.models import DiscreteBayesianNetwork

VOTES_CREDIT = (
    "Congressional Quarterly Almanac 1984, donated to the UCI Machine Learning Repository by Jeff Schlimmer; "
    "as in the R package mlbench"
)


@interruptible
def load_votes() -> pd.DataFrame:
    """The party and 16 votes of the 435 members of the 1984 US House, with their real missing values.

    From the Congressional Quarterly Almanac 1984, donated to the UCI Machine Learning Repository by Jeff Schlimmer;
    as in the R package mlbench.

    Returns
    -------
    pandas.DataFrame
        The party in ``Class``, and the votes in ``V1`` to ``V16`` as ``"y"``, ``"n"`` or NaN.

    Examples
    --------
    >>> pgd.load_votes().shape
    (435, 17)
    """
    with (files("pgm_discrim") / "data" / "votes.csv").open("rb") as file:
        return pd.read_csv(file)


@interruptible
def example_network(name: str) -> DiscreteBayesianNetwork:
    """Read one of the discrete networks of bnlearn's Bayesian Network Repository.

    The package holds asia, alarm, child, hepar2, pathfinder and win95pts, with their credits in ``data/README.md``.
    Any other comes from the files inside the installed pgmpy. Where pgmpy has none, its loader downloads the file.

    Parameters
    ----------
    name
        The network's name, such as ``"asia"``, ``"alarm"`` or ``"hepar2"``.

    Returns
    -------
    pgmpy.models.DiscreteBayesianNetwork
        The network, with its CPDs.

    Examples
    --------
    >>> len(pgd.example_network("asia"))
    8
    """
    in_pgmpy = _network_files("pgmpy", "utils", "example_models")
    bundled = _network_files("pgm_discrim", "data", "networks")
    installed = in_pgmpy | bundled
    if name in installed:
        with as_file(installed[name]) as path:
            return read_network(path)

    downloadable = _downloadable_names()
    if name not in downloadable:
        all_names = sorted({*installed, *downloadable})
        raise InputError(f"There is no example network {name!r}. {suggestion(name, all_names)}")
    text = network_text(_downloaded(name), name)
    return pgmpy_network(parse_network(text, name))


def _network_files(package: str, parent: str, folder: str) -> dict[str, Any]:
    """The compressed BIF files in a package's folder, if it has that folder, by the names of their networks."""
    directory = files(package) / parent / folder
    if not directory.is_dir():
        return {}
    networks = [entry for entry in directory.iterdir() if entry.name.endswith((".bif.gz", ".bif.xz"))]
    return {entry.name.partition(".")[0]: entry for entry in networks}


def _downloadable_names() -> list[str]:
    """The names of bnlearn's discrete networks that pgmpy's loader knows."""
    from pgmpy.example_models import list_models

    return [entry.removeprefix("bnlearn/") for entry in list_models(is_discrete=True) if entry.startswith("bnlearn/")]


def _downloaded(name: str) -> bytes:
    """A network's file from pgmpy's loader. ``load_model`` would also parse it, which takes minutes on the largest."""
    try:
        module = import_module(f"pgmpy.example_models.bnlearn.{name}")
        (loader,) = (member for member in vars(module).values() if hasattr(member, "data_url"))
        return gzip.decompress(loader._get_raw_data())  # noqa: SLF001
    except Exception as error:  # The errors of pgmpy's HTTP client share no other base.
        raise FileError(
            f"The network {name!r} is not installed, and pgmpy could not download it: {error}. Check the connection, "
            "or get its BIF file from bnlearn's Bayesian Network Repository and use read_network."
        ) from error
