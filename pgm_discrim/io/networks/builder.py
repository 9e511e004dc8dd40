"""A network while its file is being read, with the checks that are the same in every format."""

from __future__ import annotations

import contextlib
import math
import re
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

import numpy as np

from pgm_discrim.errors import TooLargeError
from pgm_discrim.io.networks.number_properties import NUMBER_PROPERTY, read_number
from pgm_discrim.io.networks.refusals import malformed, require_room, shown
from pgm_discrim.model.network import Annotations, Counts, Cpd, Network, by_child
from pgm_discrim.rows.domain import MAX_STATES, StateSpace
from pgm_discrim.rows.number_terms import NumberTerm
from pgm_discrim.support.arrays import Floats
from pgm_discrim.support.wording import amount, listing

MAX_PARENTS = 61
"""NumPy allows 64 axes. The child takes one, and inference two more."""
_BYTES_PER_CELL = 40
"""A probability takes 8 bytes, and pgmpy holds up to four more copies of it while it builds a CPD."""
_BYTES_PER_STATE = 200
"""pgmpy keeps a list and two dictionaries of a variable's states in every CPD that has the variable."""
_BYTES_PER_VARIABLE = 3000
"""A node and an empty CPD in pgmpy."""


@dataclass(frozen=True)
class NodeFamily:
    """A child and its parents, child first, as declared on ``line``. Their table has a row per state of the parents."""

    names: tuple[str, ...]
    states: tuple[tuple[str, ...], ...]
    line: int

    @property
    def child(self) -> str:
        return self.names[0]

    @property
    def parents(self) -> tuple[str, ...]:
        return self.names[1:]

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """The shape of the table: an axis for each parent, and last the child's."""
        return (*map(len, self.states[1:]), len(self.states[0]))

    @property
    def n_rows(self) -> int:
        return math.prod(self.shape[:-1])

    @property
    def title(self) -> str:
        """What messages call the table."""
        return f"the table of {shown(self.child)}"

    def row_title(self, row: int) -> str:
        """What messages call one row. Rows are counted with the last parent's state changing fastest."""
        if not self.parents:
            return self.title
        codes = np.unravel_index(row, self.shape[:-1])
        labels = listing(states[code] for states, code in zip(self.states[1:], codes, strict=True))
        return f"the row for ({labels}) in {self.title}"


class _FamilyTable(NamedTuple):
    """A family and its probabilities, which have the child's axis first, as those of a ``Cpd`` do."""

    family: NodeFamily
    values: Floats


class NetworkBuilder:
    """Collects variables, then tables, and checks that they make a Bayesian network that fits in memory.

    Attributes
    ----------
    name
        The network's name.
    states
        The states of each variable declared so far.
    utilities
        The utility nodes, which are left out. They have no children among the chance nodes, so no probability changes.
    latents
        The nodes that the file marks as never observed.
    notes
        Warnings to give if the whole file can be read.
    ignored
        A sentence about text that the parser passed over. It may explain why a variable or a table is missing.
    """

    def __init__(self) -> None:
        self.name = ""
        self.states: dict[str, tuple[str, ...]] = {}
        self.utilities: list[str] = []
        self.latents: list[Hashable] = []
        self.notes: list[str] = []
        self.ignored = ""
        self.annotations = Annotations()
        self._declaration_lines: dict[str, int] = {}
        self._tables: dict[str, _FamilyTable] = {}
        self._counts: dict[str, Counts] = {}
        self._number_texts: dict[str, tuple[str, int]] = {}
        self._reserved_bytes = 0

    def add_variable(self, name: str, states: Sequence[str], line: int) -> None:
        """Declare a variable."""
        if not name:
            raise malformed(line, "a variable has no name")
        if name in self.states:
            raise malformed(line, f"{shown(name)} was already declared, on line {self._declaration_lines[name]}")
        if not states:
            raise malformed(line, f"{shown(name)} has no states")
        if len(states) > MAX_STATES:
            raise malformed(line, f"{shown(name)} has more than the limit of {MAX_STATES:,} states", "Merge some")
        if len(set(states)) < len(states):
            raise malformed(line, f"{shown(name)} has the state {shown(_commonest(states))} twice")
        self._reserve(_BYTES_PER_VARIABLE + _BYTES_PER_STATE * len(states), line, shown(name))
        self.states[name] = tuple(states)
        self._declaration_lines[name] = line

    def family(self, names: Sequence[str], line: int) -> NodeFamily:
        """Declare a child's parents. This refuses a table that would be too large, before any of it is made."""
        self._check_family(names, line)
        family = NodeFamily(tuple(names), tuple(self.states[name] for name in names), line)
        n_cells = math.prod(family.shape)
        n_parent_states = sum(family.shape[:-1])
        n_bytes = _BYTES_PER_CELL * n_cells + _BYTES_PER_STATE * n_parent_states
        self._reserve(n_bytes, line, f"{family.title}, of {amount(n_cells)} cells")
        return family

    def _check_family(self, names: Sequence[str], line: int) -> None:
        """Refuse names that are not distinct chance nodes, or whose first already has a table."""
        if not names:
            raise malformed(line, "a table names no variable")
        child = names[0]
        if len(names) - 1 > MAX_PARENTS:
            cause = f"{shown(child)} has more than the limit of {MAX_PARENTS} parents"
            raise malformed(line, cause, "Use a smaller network")
        for name in names:
            if name in self.utilities:
                raise malformed(line, f"{shown(child)} depends on the utility node {shown(name)}", "Remove that arc")
            if name not in self.states:
                raise malformed(line, f"{shown(name)} is not a declared variable{self._hint()}")
        if len(set(names)) < len(names):
            raise malformed(line, f"the table of {shown(child)} names {shown(_commonest(names))} twice")
        if child in self._tables:
            raise malformed(line, f"{shown(child)} already has a table, on line {self._tables[child].family.line}")

    def add_table(self, family: NodeFamily, rows: Floats) -> None:
        """Give a family its checked probabilities, shaped (rows, states of the child)."""
        values = np.ascontiguousarray(rows.T).reshape(-1, *family.shape[:-1])
        self._tables[family.child] = _FamilyTable(family, values)

    def add_counts(self, family: NodeFamily, text: str, line: int, zero_is_fixed: bool = False) -> None:
        """Give a family the count of each row of its table. A negative one marks a row that never learns."""
        sizes = self._numbers_by_row(family, text, line, "counts")
        if sizes is None:
            return
        fixed = np.asarray(sizes <= 0 if zero_is_fixed else sizes < 0)
        self._counts[family.child] = Counts(sizes, fixed=fixed)

    def add_fading(self, family: NodeFamily, text: str, line: int) -> None:
        """Give the counts of a family their fading. A factor outside (0, 1] marks a row that never learns."""
        counts = self._counts.get(family.child)
        if counts is None:
            return
        fading = self._numbers_by_row(family, text, line, "fading factors")
        if fading is None:
            return
        fixed = np.asarray(np.asarray(counts.fixed) | (fading <= 0) | (fading > 1))
        self._counts[family.child] = Counts(counts.sizes, fading, fixed)

    def _numbers_by_row(self, family: NodeFamily, text: str, line: int, what: str) -> Floats | None:
        """The numbers in a text that has one for each row of a table, or one for all, with an axis for each parent.

        Faulty numbers give None, and cost only a warning, in which ``what`` names them.
        """
        words = re.split(r"[\s,]+", re.sub("[()]", " ", text).strip())
        try:
            numbers = np.array(words, dtype=np.float64)
        except ValueError:
            numbers = np.zeros(0)
        if len(numbers) in (1, family.n_rows) and np.isfinite(numbers).all():
            return np.resize(numbers, family.shape[:-1])
        self.notes.append(
            f"The {what} on line {line} are not a number for each row of {family.title}, and were left out."
        )
        return None

    def add_properties(self, family: NodeFamily, properties: Mapping[str, tuple[str, int]]) -> None:
        """Take the counts, the fading and the number from a table's ``{property: (text, line)}``, as XML has them."""
        if "experience" in properties:
            self.add_counts(family, *properties["experience"])
        if "fading" in properties:
            self.add_fading(family, *properties["fading"])
        if NUMBER_PROPERTY in properties:
            self.add_number(family.child, *properties[NUMBER_PROPERTY])

    def add_number(self, name: str, text: str, line: int) -> None:
        """Note the property that has the distributions of a node's number. It is read once all nodes are known."""
        self._number_texts[name] = (text, line)

    def _numbers(self, space: StateSpace) -> dict[Hashable, NumberTerm]:
        """The nodes' terms. One that does not fit, as after an edit in another tool, costs only a warning."""
        terms: dict[Hashable, NumberTerm] = {}
        for name, (text, line) in self._number_texts.items():
            try:
                terms[name] = read_number(text, name, space)
            except (ValueError, TypeError, TooLargeError) as error:
                self.notes.append(
                    f"The distributions of {shown(name)} on line {line} were left out, so its numbers count only by "
                    f"their bins: {str(error).rstrip('.')}."
                )
        return terms

    def add_display(self, name: str, label: str, position: Sequence[str]) -> None:
        """Note a node's label and its x and y, where the file gives them."""
        if label and label != name:
            self.annotations.setdefault("labels", {})[name] = label
        with contextlib.suppress(ValueError):
            x, y = map(float, position[:2])
            if math.isfinite(x + y):
                self.annotations.setdefault("positions", {})[name] = (x, y)

    def finish(self, file_format: str) -> Network:
        """The network, once every variable has a table and no variable is its own ancestor."""
        if not self.states:
            raise malformed(1, f"the network has no variables{self._hint()}")
        self._require_all_tables()
        self._require_acyclic()
        if self.utilities:
            self.notes.append(f"The utility nodes {listing(self.utilities)} were left out. They change no probability.")

        space = StateSpace(tuple(self.states), tuple(self.states.values()))
        cpds = [Cpd(family.names, values, self._counts.get(family.child)) for family, values in self._tables.values()]
        return Network(
            space,
            by_child(cpds),
            latents=frozenset(self.latents),
            numbers=self._numbers(space),
            annotations=self.annotations,
            file_format=file_format,
            graph_attributes={"name": self.name},
        )

    def _require_all_tables(self) -> None:
        for name, line in self._declaration_lines.items():
            if name not in self._tables:
                cause = f"{shown(name)} is declared here, but the file has no table for it{self._hint()}"
                raise malformed(line, cause, "Add one, or copy or export the whole network again")

    def _require_acyclic(self) -> None:
        parents = {child: table.family.parents for child, table in self._tables.items()}
        try:
            TopologicalSorter(parents).prepare()
        except CycleError as error:
            cycle = error.args[1][:-1]  # graphlib repeats the first node at the end.
            line = max(self._tables[name].family.line for name in cycle)
            raise malformed(line, f"the arcs form a cycle through {listing(cycle)}") from None

    def _reserve(self, n_bytes: int, line: int, what: str) -> None:
        """Add to the memory that the network will take, and refuse it once that passes the limit."""
        self._reserved_bytes += n_bytes
        require_room(self._reserved_bytes, line, f"with {what}, the network")

    def _hint(self) -> str:
        """The sentence about ignored text, if there was any, ready to follow an error's cause."""
        return f". {self.ignored}" if self.ignored else ""


def _commonest(names: Sequence[str]) -> str:
    return Counter(names).most_common(1)[0][0]
