"""``export``: a model as a file that needs no Python."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from pgm_discrim.diagnosis.diagnosis import Diagnosis, coded_diagnosis
from pgm_discrim.diagnosis.roles import default_tests
from pgm_discrim.errors import FileError, InputTypeError
from pgm_discrim.exports.onnx.model import onnx_bytes
from pgm_discrim.exports.page import page_text
from pgm_discrim.exports.sql_query import sql_text
from pgm_discrim.io.files import FilePath, name_of, replacing
from pgm_discrim.learning.marginalizing.marginalizer import MarginalizingSubject
from pgm_discrim.model.adapters.pgmpy.annotations import annotations_of
from pgm_discrim.model.adapters.pgmpy.network_tables import is_network
from pgm_discrim.model.arguments import subject_of
from pgm_discrim.model.network import marks_of
from pgm_discrim.model.subject import Refittable
from pgm_discrim.support.arguments import warn_unused
from pgm_discrim.support.signals import interruptible

SUFFIXES = (".html", ".htm", ".onnx", ".sql")


@interruptible
def export(
    model: Any,
    path: FilePath,
    *,
    target: Any = None,
    table: str = "cases",
    lower_case: bool = False,
    title: str | None = None,
) -> None:
    """Write a model as a page to click on, an ONNX graph or an SQL query, by the file's suffix.

    ``.html`` is one page that needs no server, and computes exact posteriors itself. ``.onnx`` gives the probabilities
    of rows with missing values, and ``.sql`` those of complete rows; each needs the extra of its name. A model that is
    too large for the format is refused. The file is replaced only once it is whole.

    Parameters
    ----------
    model, target
        A ``MarkovClassifier``, a fitted estimator, or a network and its class variable. A page also takes a
        ``Diagnosis``, or a list of targets; and SQL a function.
    path
        The file.
    table
        The table that the query reads, such as ``cases``, ``ward.cases`` or ``db.ward.cases``.
    lower_case
        Whether the query spells that table and its columns in lower case, as PostgreSQL stores unquoted names.
    title
        The page's heading. By default the targets' names, or "Diagnosis" if those are long.

    Returns
    -------
    None
        The result is the file.

    Examples
    --------
    >>> pgd.export(pgd.example_network("asia"), folder / "lung.html", target="lung")
    >>> (folder / "lung.html").stat().st_size < 100_000
    True
    """
    suffix = Path(name_of(path)).suffix.lower()
    if suffix not in SUFFIXES:
        raise FileError(
            f"{name_of(path)} must end in .html, .onnx or .sql, which sets the format. For a network file, use "
            f"write_network."
        )
    if isinstance(model, Refittable) and isinstance(subject_of(model), MarginalizingSubject):
        raise InputTypeError(
            "A MarginalizingClassifier calls your own estimator, which cannot be written into the file. Export its "
            "model_, an exact model of the same table whose answers differ, or fit a BoostedDiscriminationClassifier."
        )

    is_sql = suffix == ".sql"
    is_page = suffix in (".html", ".htm")
    warn_unused("it is for .sql", table=table != "cases" and not is_sql, lower_case=lower_case and not is_sql)
    warn_unused("it is for .html", title=title is not None and not is_page)

    if is_page:
        content = _page(model, target, title).encode(errors="backslashreplace")
    elif isinstance(model, Diagnosis):
        raise InputTypeError(f"A Diagnosis exports as .html only. For {suffix}, pass its model, with one target.")
    elif is_sql:
        content = sql_text(subject_of(model, target).function.coded, table, lower_case).encode()
    else:
        content = onnx_bytes(subject_of(model, target).require_model("An ONNX graph").coded)
    with replacing(path) as stream:
        stream.buffer.write(content)  # type: ignore[attr-defined]


def _page(model: Any, target: Any, title: str | None) -> str:
    """The page's HTML. Only a ``Diagnosis`` that the user made has prices to show."""
    diagnosis = _as_diagnosis(model, target)
    return page_text(coded_diagnosis(diagnosis), title, priced=isinstance(model, Diagnosis))


def _as_diagnosis(model: Any, target: Any) -> Diagnosis:
    """The model as a ``Diagnosis`` whose faults are the targets, with the default tests."""
    if isinstance(model, Diagnosis):
        warn_unused("a Diagnosis has its own faults", target=target is not None)
        return model
    if is_network(model) and (target is not None or annotations_of(model).get("faults")):
        return Diagnosis(model, target)

    faults = target if isinstance(target, list) else None
    subject = subject_of(model, target if faults is None else None)
    subject.require_distribution("A page")
    domain = subject.scorer.domain
    tests = default_tests(domain, marks_of(domain), faults or [domain.target_name])
    return Diagnosis(model, faults, tests=[name for name in tests if name not in domain.reading.informative])
