"""A table's numbers in any network file: reading and checking them, expanding noisy-MAX, and writing them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

import numpy as np

from pgm_discrim.io.networks.builder import NodeFamily
from pgm_discrim.io.networks.refusals import malformed, shown
from pgm_discrim.model.network import Counts
from pgm_discrim.support.arrays import Floats, Mask
from pgm_discrim.support.wording import counted

_ROW_SLACK = 0.0101
"""How far from 1 a row may sum, as files round their numbers. It is just above what pgmpy's ``check_model`` accepts."""
_CHUNK_CHARACTERS = 2**18
"""A table is split into words this much at a time, since the words take many times the memory of the text."""
_WORD = re.compile(r"[^\s(),|]+")
_SEPARATOR = re.compile(r"[\s(),|]|\Z")


class Numbers:
    """The numbers in a piece of text that starts on ``line``. Spaces, commas, bars and parentheses separate them."""

    def __init__(self, text: str, line: int) -> None:
        self._text = text
        self.line = line
        try:
            self.values: Floats = np.concatenate([np.zeros(0), *map(_floats, self._chunks())])
        except ValueError:
            word = next(word for word in _WORD.finditer(text) if not _is_number(word[0]))
            word_line = line + text.count("\n", 0, word.start())
            raise malformed(word_line, f"{shown(word[0])} is not a number") from None

    def _chunks(self) -> Iterator[str]:
        """The text in pieces of about ``_CHUNK_CHARACTERS``, each cut at a separator."""
        start = 0
        while start < len(self._text):
            end = next(_SEPARATOR.finditer(self._text, start + _CHUNK_CHARACTERS)).start()
            yield self._text[start:end]
            start = end

    def line_of(self, index: int) -> int:
        """The line of one of the numbers."""
        word = next(islice(_WORD.finditer(self._text), index, None))
        return self.line + self._text.count("\n", 0, word.start())

    def require(self, count: int, what: str) -> Floats:
        """The numbers, if there are ``count`` of them. ``what`` names them in the error."""
        if len(self.values) != count:
            cause = f"{what} has {counted(len(self.values), 'number')}, and needs {count:,}"
            if len(self.values) > count and re.search(r"\d,\d", self._text):
                raise malformed(self.line, cause, "If it has decimal commas, write them as points")
            raise malformed(self.line, cause)
        return self.values


def _floats(text: str) -> list[float]:
    """The numbers in a text. A word that is no number raises ``ValueError``."""
    if "_" in text:  # Python would read 0_5 as 5.
        raise ValueError(text)
    return list(map(float, text.replace(",", " ").replace("(", " ").replace(")", " ").replace("|", " ").split()))


def _is_number(word: str) -> bool:
    try:
        return bool(_floats(word))
    except ValueError:
        return False


def _are_distributions(rows: Floats) -> bool:
    """A quick test for the usual case. Rows that fail it get the checks that can say what is wrong."""
    return bool(rows.min() >= 0 and rows.max() <= 1 and np.abs(rows.sum(axis=1) - 1).max() <= _ROW_SLACK)


def first_unnormalised(rows: Floats) -> int | None:
    """The number of the first row that does not sum to 1, or None if they all do."""
    with np.errstate(all="ignore"):
        sums_to_one = np.abs(rows.sum(axis=1) - 1) <= _ROW_SLACK
    return None if sums_to_one.all() else int(sums_to_one.argmin())


def require_weights(rows: Floats, title: Callable[[int], str], line_of_row: Callable[[int], int]) -> None:
    """Refuse a number that is negative or not finite. The two functions give a row's name and its line."""
    wrong = ~(np.isfinite(rows) & (rows >= 0))
    if wrong.any():
        row, column = divmod(int(wrong.argmax()), rows.shape[1])
        raise malformed(line_of_row(row), f"{title(row)} holds {rows[row, column]}, which is no probability")


def require_distributions(rows: Floats, title: Callable[[int], str], line_of_row: Callable[[int], int]) -> None:
    """Refuse a row that is not a probability distribution. The two functions give a row's name and its line."""
    if _are_distributions(rows):
        return
    require_weights(rows, title, line_of_row)
    row = first_unnormalised(rows)
    if row is not None:
        raise malformed(line_of_row(row), f"{title(row)} sums to {sum(rows[row].tolist()):.6g}, not to 1")


def whole_table(family: NodeFamily, numbers: Numbers, child_slowest: bool = False) -> Floats:
    """A table given as one list, in which the child's state changes fastest, or else slowest.

    A list that makes sense only in the other order is refused, since its writer's order of parents is unknown too.
    """
    n_states = family.shape[-1]
    values = numbers.require(family.n_rows * n_states, family.title)
    rows = values.reshape(-1, n_states)
    other_order = values.reshape(n_states, -1).T
    if child_slowest:
        rows, other_order = other_order, rows
    if _are_distributions(rows):
        return rows

    if first_unnormalised(rows) is not None and first_unnormalised(other_order) is None:
        right = "slowest" if child_slowest else "fastest"
        wrong = "fastest" if child_slowest else "slowest"
        cause = f"{family.title} sums to 1 only if the child's state changes {wrong}, but in this format it is {right}"
        raise malformed(numbers.line, cause, "Reorder the numbers, or export the network in another format")
    row_stride = 1 if child_slowest else n_states
    require_distributions(rows, family.row_title, lambda row: numbers.line_of(row * row_stride))
    return rows


class LabelledRows:
    """A table given row by row, in any order, perhaps with a default for the rest.

    Each row comes with its place in the file. ``line_at`` turns a place into a line, when a message needs one.
    """

    def __init__(self, family: NodeFamily, line_at: Callable[[int], int], notes: list[str]) -> None:
        self._family = family
        self._line_at = line_at
        self._notes = notes
        self._n_states = family.shape[-1]
        self.rows = np.zeros((family.n_rows, self._n_states))
        self.places = np.full(family.n_rows, -1)
        """Where each row was given, or -1."""
        self.default: tuple[Floats, int] | None = None
        """The numbers of the default row, and where it was given."""
        self._has_noted_repeat = False

    @property
    def is_given(self) -> Mask:
        """Which rows have their numbers."""
        return self.places >= 0

    def add(self, row: int, text: str, place: int) -> None:
        """Set one row from the text of its numbers."""
        try:
            values: list[float] | Floats = _floats(text) if len(text) < _CHUNK_CHARACTERS else []
        except ValueError:
            values = []
        if len(values) != self._n_states:  # ``Numbers`` is slower, but takes long text and can say what is wrong.
            values = Numbers(text, self._line_at(place)).require(self._n_states, self._family.row_title(row))
        if self.places[row] >= 0 and not self._has_noted_repeat and not np.array_equal(self.rows[row], values):
            self._has_noted_repeat = True
            title = self._family.row_title(row)
            self._notes.append(f"Line {self._line_at(place)} gives {title} again. The later numbers were used.")
        self.rows[row] = values
        self.places[row] = place

    def add_default(self, text: str, place: int) -> None:
        """Set the row that stands for all those that are not given."""
        if self.default is not None:
            raise malformed(self._line_at(place), f"{self._family.title} has a second default row")
        numbers = Numbers(text, self._line_at(place))
        values = numbers.require(self._n_states, f"the default row of {self._family.title}")
        self.default = (values, place)

    def finish(self) -> Floats:
        """The checked table."""
        missing = ~self.is_given
        if self.default is not None:
            values, place = self.default
            self.rows[missing] = values
            self.places[missing] = place
        elif missing.any():
            raise malformed(self._family.line, f"{self._family.row_title(int(missing.argmax()))} is missing")
        require_distributions(self.rows, self._family.row_title, lambda row: self._line_at(int(self.places[row])))
        return self.rows


def deterministic_rows(
    family: NodeFamily, results: list[str], code_of: Callable[[str], int | None], line: int
) -> Floats:
    """The table of a node that lists its one state for each row. ``code_of`` gives a result's position, or None."""
    if len(results) != family.n_rows:
        raise malformed(line, f"{family.title} needs {family.n_rows:,} resulting states, one for each row")
    codes = {result: code_of(result) for result in dict.fromkeys(results)}
    for result, code in codes.items():
        if code is None:
            raise malformed(line, f"{shown(result)} is not a state of {shown(family.child)}")

    rows = np.zeros((family.n_rows, family.shape[-1]))
    rows[np.arange(len(rows)), np.array([codes[result] for result in results])] = 1
    return rows


def noisy_max_rows(leak: Floats, effects: Sequence[Floats]) -> Floats:
    """The distribution of the largest of independent effects, for each state of the parents, the last fastest.

    The child's states are in rising order. ``leak`` is the distribution of the effect that is always there. Each of
    ``effects`` belongs to one parent, and has a distribution for each of that parent's states.
    """
    rows = leak[None, :]
    for effect in effects:
        # The maximum is y if the old one is y and the new effect at most y, or if the old is less and the new is y.
        # Unlike a difference of cumulative products, this sum keeps the precision of small probabilities.
        old_is_less = np.zeros_like(rows)
        old_is_less[:, 1:] = rows[:, :-1].cumsum(axis=1)
        new_is_at_most = effect.cumsum(axis=1)
        rows = (rows[:, None] * new_is_at_most + old_is_less[:, None] * effect).reshape(-1, len(leak))
    return rows


def written_rows(values: Floats, separator: str = " ") -> list[str]:
    """A table's distributions as text that reads back bit for bit. The last parent's state changes fastest."""
    rows = np.moveaxis(values, 0, -1).reshape(-1, len(values))
    return [separator.join(map(repr, row.tolist())) for row in rows]


def written_counts(counts: Counts, zero_is_fixed: bool = False) -> dict[str, str]:
    """The ``experience`` and any ``fading``, each as one list in which the last parent's state changes fastest.

    A column that never learns has a negative count. In Hugin's format, where ``zero_is_fixed``, it may have 0 too. So
    there a column that has no cases yet is written as the one row that ``update`` takes it to be worth.
    """
    sizes = np.asarray(counts.sizes)
    fixed = False if counts.fixed is None else counts.fixed
    if zero_is_fixed:
        learning_sizes = np.where(sizes == 0, 1.0, sizes)
        sizes = np.where(fixed, np.minimum(sizes, 0.0), learning_sizes)
    else:
        sizes = np.where(fixed, -1.0, sizes)

    tables = {"experience": sizes}
    if counts.fading is not None:
        tables["fading"] = counts.fading
    return {name: " ".join(map(repr, np.ravel(values).tolist())) for name, values in tables.items()}
