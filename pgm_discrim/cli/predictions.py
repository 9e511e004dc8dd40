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
_QUOTED_CHARACTERS = frozenset(',"\n')  # A cell with any of these needs quotes in CSV.
# A number, which is no formula although it may start with a sign.
_PLAIN_NUMBER = re.compile(r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")
# A signed number with a decimal comma, grouped thousands or a per cent sign, which is no formula either.
_LOCAL_NUMBER = re.compile(r"[+-][0-9][0-9., \xa0\u202f]*(?:[eE][+-]?[0-9]+)?%?")


def _as_text(label: Hashable) -> str:
    """The label, behind an apostrophe if a spreadsheet would run it as a formula."""
    text = str(label)
    starts_like_formula = text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r"))
    if "\r" in text:  # Older csv modules leave it unquoted, where it would end the row.
        text = re.sub("\r\n?", "\n", text)
    return f"'{text}" if starts_like_formula and not _PLAIN_NUMBER.fullmatch(text) else text


def _kept_places(keep: Sequence[str], columns: Sequence[Hashable], outputs: list[str]) -> list[int]:
    """Where the columns to keep stand in the table, each once. None may have the name of one of the ``outputs``."""
    places = []
    for name in keep:
        place = match_columns([name], columns).get(name)
        if place is None:
            raise InputError(f"{option('keep')} names {name!r}, which is not a column. {suggestion(name, columns)}")
        if _as_text(columns[place]) in outputs:
            raise InputError(
                f"{option('keep')} names {name!r}, but the output has its own column of that name. Rename the column "
                "in the data, or leave it out."
            )
        places.append(place)
    return list(dict.fromkeys(places))


def _kept_cells(column: pd.Series[Any]) -> list[str]:
    """A column's cells as text for the output, with an apostrophe before any that a spreadsheet would run."""
    texts = ("" if not isinstance(cell, str) and is_missing(cell) else str(cell) for cell in column.array)
    return [text if text.isalnum() or _LOCAL_NUMBER.fullmatch(text) else _as_text(text) for text in texts]


def _as_digits(probabilities: Floats) -> list[str]:
    """Each number as ``repr`` spells it, and NaN as nothing. msgspec finds the same digits five times as fast."""
    places, distinct = pd.factorize(probabilities, use_na_sentinel=False)  # Discrete rows repeat.
    json_list = msgspec.json.encode(distinct.tolist()).decode()
    text = json_list[1:-1].replace("null", "") + ","
    for exponent in "6789":  # ``repr`` writes an exponent with at least two digits, and msgspec does not.
        text = text.replace(f"e-{exponent},", f"e-0{exponent},")
    texts = text.split(",")[: len(distinct)]

    # In this range ``repr`` writes an exponent, and msgspec writes none.
    spelled_otherwise = np.flatnonzero((distinct >= 1e-5) & (distinct < 1e-4))
    for place, value in zip(spelled_otherwise.tolist(), distinct[spelled_otherwise].tolist(), strict=True):
        texts[place] = repr(value)
    return list(map(texts.__getitem__, places.tolist()))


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
    class_texts = [_as_text(label) for label in scorer.domain.classes]
    decision_texts = np.array([*class_texts, ""], dtype=object)  # An impossible row's decision is -1, the last.
    outputs = ["prediction", *class_texts]
    may_need_quotes = bool(keep) or any(set(text) & _QUOTED_CHARACTERS for text in class_texts)

    blocks = model_blocks(scorer.domain, path, form, ignore, exact=bool(keep))
    writer = csv.writer(stream, lineterminator="\n")
    n_impossible = 0
    measurements = None
    with progress_bar(None):
        for block_number, (original, rows) in enumerate(blocks):
            is_first = block_number == 0
            kept_columns = original.take(_kept_places(keep, original.columns.tolist(), outputs), axis=1)
            matched = scorer.rows(rows, on_unknown, ignored=kept_columns.columns.tolist())
            measurements = measurements or matched.measurements  # One record serves all the file's blocks.
            matched.measurements = measurements
            use_compiled = not is_first or len(rows) > _FEW_ROWS
            scores = matched.map(partial(scorer.class_scores, compiled=use_compiled))

            if is_first:
                writer.writerow([*map(_as_text, kept_columns.columns), *outputs])
            decided = rule(scores)
            n_impossible += int((decided < 0).sum())
            output_columns = [decision_texts[decided].tolist(), *map(_as_digits, softmax(scores))]
            if may_need_quotes:
                copied_columns = [_kept_cells(column) for _, column in kept_columns.items()]
                writer.writerows(zip(*copied_columns, *output_columns, strict=True))
            elif len(decided):
                lines = map(",".join, zip(*output_columns, strict=True))
                stream.write("\n".join(lines) + "\n")
    decisions.warn_of_impossible(n_impossible, "Their cells are left empty")
