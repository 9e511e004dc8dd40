"""What a report is about, so that someone who is sent it can tell its model, its data and its version."""

from __future__ import annotations

import zlib
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from pgm_discrim.core.table import Table, joint_scope
from pgm_discrim.inference import Distribution
from pgm_discrim.model.network import Network, distinct_labels
from pgm_discrim.model.subject import Subject
from pgm_discrim.rows.domain import Domain
from pgm_discrim.support.arrays import Floats, log
from pgm_discrim.support.version import __version__
from pgm_discrim.support.wording import counted

_DECIMALS = 6  # A checksum ignores later decimals, which rounding could change.
_UNNAMED = (None, "", "unknown")  # What a network's name is where its file gives none.


@dataclass(frozen=True)
class About:
    """The words at the top of a report.

    Attributes
    ----------
    models
        The words for each model.
    data
        The words for the table of rows, or None if there was none.
    labels
        The words to show for some variables, in place of their names.
    """

    models: tuple[str, ...]
    data: str | None = None
    labels: Mapping[Hashable, str] = field(default_factory=dict)
    version: str = __version__

    @property
    def sentence(self) -> str:
        parts = [f"{'Model' if len(self.models) == 1 else 'Models'}: {'; and '.join(self.models)}."]
        if self.data is not None:
            parts.append(f"Data: {self.data}.")
        return " ".join([*parts, f"Made with pgm_discrim {self.version}."])


def about_dict(about: About | None) -> dict[str, Any] | None:
    """What ``to_dict`` says of a report's origin. Reports that release 0.3.0 stored know nothing of it."""
    return None if about is None else {"models": list(about.models), "data": about.data, "version": about.version}


def labels_in(about: About | None) -> Mapping[Hashable, str]:
    return {} if about is None else about.labels


def label_in(about: About | None, name: Hashable) -> str:
    """The words that a report shows for a variable."""
    return labels_in(about).get(name, str(name))


def labels_of(subject: Subject) -> dict[Hashable, str]:
    """The labels that the subject's network gives its variables."""
    return distinct_labels(subject.annotations.get("labels", {}), subject.domain.variables)


def model_in_words(given: Any, subject: Subject) -> str:
    """The kind and the size of the model that the user gave, with a checksum that tells its versions apart."""
    if subject.network is not None:
        return subject.remembered(_network_subject_in_words)
    kind_and_size = f"a {type(given).__name__} of {counted(len(subject.domain), 'variable')}"
    if not subject.has_tables:
        return kind_and_size
    return f"{kind_and_size}, checksum {subject.remembered(_subject_checksum)}"


def _network_subject_in_words(subject: Subject) -> str:
    return network_in_words(subject.require_network("A checksum"))


def network_in_words(network: Network) -> str:
    """A network's name, size and checksum."""
    name = network.graph_attributes.get("name")
    kind = "a network" if name in _UNNAMED else f"the network “{name}”"
    checksum = checksum_of((cpd.variables, log(cpd.values)) for cpd in network.cpds.values())
    return f"{kind} of {counted(len(network.nodes), 'node')}, checksum {checksum}"


def _subject_checksum(subject: Subject) -> str:
    if not subject.has_distribution:
        return _tables_checksum(subject.function.coded.tables, subject.domain)
    return distribution_checksum(subject.distributions[0])


def distribution_checksum(model: Distribution) -> str:
    """The ``checksum_of`` a distribution's tables, with those of its hidden nodes."""
    return _tables_checksum(model.tables, model.whole.domain)


def _tables_checksum(tables: Iterable[Table], domain: Domain) -> str:
    scopes_and_logs = ((joint_scope(table, domain), table.values) for table in tables)
    return checksum_of((domain.names(scope), logs.reshape(domain.shape(scope))) for scope, logs in scopes_and_logs)


def checksum_of(tables: Iterable[tuple[Iterable[Hashable], Floats]]) -> str:
    """Six hexadecimal digits for some tables of logarithms with their variables, in whichever order those come."""
    total = 0
    for variables, values in tables:
        names = list(map(str, variables))
        cells = values.transpose(np.argsort(names, kind="stable")).round(_DECIMALS) + 0.0  # That turns -0.0 into 0.0.
        total += zlib.crc32(ascii(sorted(names)).encode() + cells.astype("<f8").tobytes())
    return _six_digits(total)


def data_in_words(data: Any) -> str | None:
    """A table's size and checksum; or None if it is no DataFrame."""
    if not isinstance(data, pd.DataFrame):
        return None
    row_hashes = pd.util.hash_pandas_object(data, index=False, categorize=False).to_numpy()
    checksum = _six_digits(int(row_hashes.sum()))
    return f"{counted(len(data), 'row')} of {counted(data.shape[1], 'column')}, checksum {checksum}"


def _six_digits(number: int) -> str:
    return f"{number % 16**6:06x}"
