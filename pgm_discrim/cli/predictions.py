"""Writing the predictions for a file's rows as CSV."""

from __future__ import annotations

import csv
import re
from collections.abc import Hashable, Sequence
from functools import partial
from typing import IO, Any

import msgspec
import numpy as np
import pandas as pd

from pgm_discrim.cli.row_files import model_blocks
from pgm_discrim.core import decisions
from pgm_discrim.core.decisions import DecisionRule, Scorer
from pgm_discrim.errors import InputError
from pgm_discrim.io.tables.reader import TableFormat
from pgm_discrim.rows.columns import match_columns
from pgm_discrim.rows.encoding import OnUnknown
from pgm_discrim.rows.spelling import is_missing
from pgm_discrim.support.arrays import Floats, softmax
from pgm_discrim.support.progress import progress_bar
from pgm_discrim.support.wording import option, suggestion

_FEW_ROWS = 10  # A file of up to this many rows is scored before the compiled kernels would have loaded.
_PLAIN_NUMBER = re.compile(r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")
# A signed number with a decimal comma, grouped thousands or a per cent sign, which is no formula either.
_LOCAL_NUMBER = re.compile(r"[+-][0-9][0-9., \xa0\u202f]*(?:[eE][+-]?[0-9]+)?%?")


def as_text(label: Hashable) -> str:
    """The label, behind an apostrophe if a spreadsheet would run it as a formula."""
    text = str(label)
    risky = text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r"))
    if "\r" in text:  # Older csv modules leave it unquoted, where it would end the row.
        text = re.sub("\r\n?", "\n", text)
    return f"'{text}" if risky and not _PLAIN_NUMBER.fullmatch(text) else text


def _kept_places(keep: Sequence[str], columns: Sequence[Hashable], outputs: list[str]) -> list[int]:
    """Where the columns to keep stand in the table, each once. None may have the name of one of the ``outputs``."""
    places = []
    for name in keep:
        found = match_columns([name], columns)
        if not found:
            raise InputError(f"{option('keep')} names {name!r}, which is not a column. {suggestion(name, columns)}")
        if as_text(columns[found[name]]) in outputs:
            raise InputError(
                f"{option('keep')} names {name!r}, but the output has its own column of that name. Rename the column "
                "in the data, or leave it out."
            )
        places.append(found[name])
    return list(dict.fromkeys(places))


def _kept_cells(column: pd.Series[Any]) -> list[str]:
    """A column's cells as text for the output, with an apostrophe before any that a spreadsheet would run."""
    texts = ("" if not isinstance(cell, str) and is_missing(cell) else str(cell) for cell in column.array)
    return [text if text.isalnum() or _LOCAL_NUMBER.fullmatch(text) else as_text(text) for text in texts]


def _as_digits(probabilities: Floats) -> list[str]:
    """Each number as ``repr`` spells it, and NaN as nothing. msgspec finds the same digits five times as fast."""
    picks, probabilities = pd.factorize(probabilities, use_na_sentinel=False)  # Discrete rows repeat.
    text = msgspec.json.encode(probabilities.tolist()).decode()[1:-1].replace("null", "") + ","
    for exponent in "6789":
        text = text.replace(f"e-{exponent},", f"e-0{exponent},")
    texts = text.split(",")[: len(probabilities)]
    unlike = np.flatnonzero((probabilities >= 1e-5) & (probabilities < 1e-4))  # It writes these with no exponent.
    for place, value in zip(unlike.tolist(), probabilities[unlike].tolist(), strict=True):
        texts[place] = repr(value)
    return list(map(texts.__getitem__, picks.tolist()))


def write_predictions(
    scorer: Scorer,
    path: str,
    form: TableFormat,
    on_unknown: OnUnknown,
    stream: IO[str],
    rule: DecisionRule,
    keep: Sequence[str],
    ignore: Sequence[str],
) -> None:
    """Score the table at ``path`` and write CSV to ``stream``: each row's prediction and class probabilities.

    The columns named in ``keep`` come first, as they are in the file. A row that the model finds impossible gets empty
    cells, and one warning at the end counts such rows.
    """
    domain = scorer.domain
    labels = np.array([*map(as_text, domain.classes), ""], dtype=object)
    outputs = ["prediction", *labels[:-1]]
    blocks = model_blocks(domain, path, form, ignore, exact=bool(keep))
    writer = csv.writer(stream, lineterminator="\n")
    impossible = 0
    measurements = None
    with progress_bar(None):
        for number, (original, rows) in enumerate(blocks):
            kept = original.take(_kept_places(keep, original.columns.tolist(), outputs), axis=1)
            compiled = number > 0 or len(rows) > _FEW_ROWS
            matched = scorer.rows(rows, on_unknown, ignored=kept.columns.tolist())
            matched.measurements = measurements = measurements or matched.measurements
            scores = matched.map(partial(scorer.class_scores, compiled=compiled))
            if not number:
                writer.writerow([*map(as_text, kept.columns), *outputs])
            picks, probabilities = rule(scores), softmax(scores)
            impossible += int((picks < 0).sum())
            cells = [_as_digits(own) for own in probabilities]
            if keep or any(set(label) & set(',"\n') for label in labels):
                copied = [_kept_cells(column) for _, column in kept.items()]
                writer.writerows(zip(*copied, labels[picks], *cells, strict=True))
            elif len(picks):  # Nothing needs quotes.
                stream.write("\n".join(map(",".join, zip(labels[picks].tolist(), *cells, strict=True))) + "\n")
    decisions.warn_of_impossible(impossible, "Their cells are left empty")
