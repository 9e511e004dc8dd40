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

import numpy as np

from pgm_discrim.io.networks.refusals import malformed, require_room, shown
from pgm_discrim.model.network import Annotations, Counts, Cpd, Network, by_child
from pgm_discrim.rows.domain import MAX_STATES, StateSpace
from pgm_discrim.support.arrays import Floats
from pgm_discrim.support.wording import amount, listing

MOST_PARENTS = 61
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
        return f"the table of {shown(self.names[0])}"

    def row_title(self, row: int) -> str:
        """What messages call one row. Rows are counted with the last parent's state changing fastest."""
        if len(self.names) == 1:
            return self.title
        codes = np.unravel_index(row, self.shape[:-1])
        labels = listing(own[code] for own, code in zip(self.states[1:], codes, strict=True))
        return f"the row for ({labels}) in {self.title}"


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
        self._lines: dict[str, int] = {}
        self._tables: dict[str, tuple[NodeFamily, Floats]] = {}
        self._counts: dict[str, Counts] = {}
        self._bytes = 0

    def add_variable(self, name: str, states: Sequence[str], line: int) -> None:
        """Declare a variable."""
        if not name:
            raise malformed(line, "a variable has no name")
        if name in self.states:
            raise malformed(line, f"{shown(name)} was already declared, on line {self._lines[name]}")
        if not states:
            raise malformed(line, f"{shown(name)} has no states")
        if len(states) > MAX_STATES:
            raise malformed(line, f"{shown(name)} has more than the limit of {MAX_STATES:,} states", "Merge some")
        if len(set(states)) < len(states):
            raise malformed(line, f"{shown(name)} has the state {shown(_commonest(states))} twice")
        self._reserve(_BYTES_PER_VARIABLE + _BYTES_PER_STATE * len(states), line, shown(name))
        self.states[name], self._lines[name] = tuple(states), line

    def family(self, names: Sequence[str], line: int) -> NodeFamily:
        """Declare a child's parents. This refuses a table that would be too large, before any of it is made."""
        if not names:
            raise malformed(line, "a table names no variable")
        child = shown(names[0])
        if len(names) - 1 > MOST_PARENTS:
            cause = f"{child} has more than the limit of {MOST_PARENTS} parents"
            raise malformed(line, cause, "Use a smaller network")
        for name in names:
            if name in self.utilities:
                raise malformed(line, f"{child} depends on the utility node {shown(name)}", "Remove that arc")
            if name not in self.states:
                raise malformed(line, f"{shown(name)} is not a declared variable{self._hint()}")
        if len(set(names)) < len(names):
            raise malformed(line, f"the table of {child} names {shown(_commonest(names))} twice")
        if names[0] in self._tables:
            raise malformed(line, f"{child} already has a table, on line {self._tables[names[0]][0].line}")
        family = NodeFamily(tuple(names), tuple(self.states[name] for name in names), line)
        cells = math.prod(family.shape)
        size = _BYTES_PER_CELL * cells + _BYTES_PER_STATE * sum(family.shape[:-1])
        self._reserve(size, line, f"{family.title}, of {amount(cells)} cells")
        return family

    def add_table(self, family: NodeFamily, rows: Floats) -> None:
        """Give a family its checked probabilities, shaped (rows, states of the child)."""
        self._tables[family.names[0]] = (family, np.ascontiguousarray(rows.T).reshape(-1, *family.shape[:-1]))

    def add_counts(self, family: NodeFamily, text: str, line: int, zero_is_fixed: bool = False) -> None:
        """Give a family the count of each row of its table. A negative one marks a row that never learns."""
        if (sizes := self._by_row(family, text, line, "counts")) is None:
            return
        fixed = np.asarray(sizes <= 0 if zero_is_fixed else sizes < 0)
        self._counts[family.names[0]] = Counts(sizes, fixed=fixed)

    def add_fading(self, family: NodeFamily, text: str, line: int) -> None:
        """Give the counts of a family their fading. A factor that is none from 0 to 1 marks a row that never learns."""
        counts = self._counts.get(family.names[0])
        if counts is None or (fading := self._by_row(family, text, line, "fading factors")) is None:
            return
        fixed = np.asarray(np.asarray(counts.fixed) | (fading <= 0) | (fading > 1))
        self._counts[family.names[0]] = Counts(counts.sizes, fading, fixed)

    def _by_row(self, family: NodeFamily, text: str, line: int, what: str) -> Floats | None:
        """A number for each row of a table, or one for all. Faulty ones cost only a warning."""
        try:
            numbers = np.array(re.split(r"[\s,]+", re.sub("[()]", " ", text).strip()), dtype=np.float64)
        except ValueError:
            numbers = np.zeros(0)
        if len(numbers) in (1, family.n_rows) and np.isfinite(numbers).all():
            return np.resize(numbers, family.shape[:-1])
        self.notes.append(
            f"The {what} on line {line} are not a number for each row of {family.title}, and were left out."
        )
        return None

    def add_properties(self, family: NodeFamily, properties: Mapping[str, tuple[str, int]]) -> None:
        """Take the counts and the fading from a table's ``{property: (text, line)}``, as the XML formats hold them."""
        if "experience" in properties:
            self.add_counts(family, *properties["experience"])
        if "fading" in properties:
            self.add_fading(family, *properties["fading"])

    def add_display(self, name: str, label: str, position: Sequence[str]) -> None:
        """Note a node's label and its x and y, where the file gives them."""
        if label and label != name:
            self.annotations.setdefault("labels", {})[name] = label
        with contextlib.suppress(ValueError):
            x, y = map(float, position[:2])
            if math.isfinite(x + y):
                self.annotations.setdefault("positions", {})[name] = (x, y)

    def finish(self, format: str) -> Network:
        """The network, once every variable has a table and no variable is its own ancestor."""
        if not self.states:
            raise malformed(1, f"the network has no variables{self._hint()}")
        for name, line in self._lines.items():
            if name not in self._tables:
                cause = f"{shown(name)} is declared here, but the file has no table for it{self._hint()}"
                raise malformed(line, cause, "Add one, or copy or export the whole network again")
        try:
            TopologicalSorter({name: family.names[1:] for name, (family, _) in self._tables.items()}).prepare()
        except CycleError as error:
            cycle = error.args[1][:-1]
            line = max(self._tables[name][0].line for name in cycle)
            raise malformed(line, f"the arcs form a cycle through {listing(cycle)}") from None
        if self.utilities:
            self.notes.append(f"The utility nodes {listing(self.utilities)} were left out. They change no probability.")
        space = StateSpace(tuple(self.states), tuple(self.states.values()))
        cpds = (Cpd(family.names, values, self._counts.get(child)) for child, (family, values) in self._tables.items())
        return Network(
            space,
            by_child(cpds),
            latents=frozenset(self.latents),
            annotations=self.annotations,
            file_format=format,
            graph_attributes={"name": self.name},
        )

    def _reserve(self, size: int, line: int, what: str) -> None:
        self._bytes += size
        require_room(self._bytes, line, f"with {what}, the network")

    def _hint(self) -> str:
        return f". {self.ignored}" if self.ignored else ""


def _commonest(names: Sequence[str]) -> str:
    return Counter(names).most_common(1)[0][0]
