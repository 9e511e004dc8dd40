"""The junction tree: its shape, and where each table's cells fall in it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pgm_discrim.core.lookup import Layout, cell_positions
from pgm_discrim.core.table import Table, arranged, joint_scope
from pgm_discrim.errors import TooLargeError
from pgm_discrim.inference.ordering import Step, eliminate, elimination_cells, elimination_turns, first_bucket
from pgm_discrim.rows.domain import Domain
from pgm_discrim.support.arrays import Floats, Ints, Scope, add_into
from pgm_discrim.support.limits import require_memory
from pgm_discrim.support.wording import amount, listing

if TYPE_CHECKING:
    from scipy.sparse import csr_array

TREE_BYTES_PER_CELL = 64  # The float64 arrays over all cells that a fit holds at once.
_BYTES_PER_LINK = 16  # An index from a cell into a message or a table, with its weight.
_CELL_INDEX_LIMIT = 2**31  # Cells are indexed by int32.
_MAX_CLIQUE_PREDICTORS = 62  # A clique is an array with an axis per variable, and NumPy limits the axes.
_WAY_OUT = (
    "Only fitting and export need this tree: prediction and the other queries do not. For those two, use a graph "
    "with fewer or shorter cycles, fewer variables, or fewer states; an f with fewer edges, from simplify(f, "
    "max_edges=10, data=rows); or for a "
    "Bayesian network, FixedDiscriminationEstimator"
)


class Wiring(NamedTuple):
    """The tree as flat arrays for the kernels. Cliques come children first, and the root is last.

    A clique sums out one variable, which is its last axis, and sends its parent a message over the others. One number
    of a message is an *entry*. The cells of all cliques lie end to end, and so do the entries of all messages.

    Attributes
    ----------
    variable
        The variable that each clique sums out, or -1 for the root.
    size
        That variable's number of states, or 1 for the root.
    first_cell, first_entry, first_link
        Where each clique's cells, entries and links start. One more number at the end gives the total.
    n_children
        How many cliques send their message to each clique.
    links
        The entry of each child's message that agrees with each cell. For cell c of clique b and its child j, that is
        ``links[first_link[b] + c * n_children[b] + j]``.
    """

    variable: Ints
    size: Ints
    first_cell: Ints
    first_entry: Ints
    n_children: Ints
    first_link: Ints
    links: NDArray[np.uint32]


class Shape(NamedTuple):
    """What the max-sum kernels need of the tree beyond its ``Wiring``.

    Attributes
    ----------
    sizes
        Each variable's number of states.
    axes, first_axis
        Clique b's separator has the variables and strides ``axes[first_axis[b] : first_axis[b + 1]]``.
    children, first_child
        Clique b's children are ``children[first_child[b] : first_child[b + 1]]``.
    parent
        Each clique's parent, or -1 at the root.
    holders, first_holder
        Variable i is in the cliques ``holders[first_holder[i] : first_holder[i + 1]]``.
    """

    sizes: Ints
    axes: Ints
    first_axis: Ints
    children: Ints
    first_child: Ints
    parent: Ints
    holders: Ints
    first_holder: Ints


class JunctionTree:
    """One clique per variable in an elimination order, under a root that holds the class alone.

    The class joins only the cliques that need it, so parts of a network without it are summed once for all classes. The
    root sums nothing out: its message has one entry per class.

    Attributes
    ----------
    cliques
        Each clique's variables, with the one that it sums out last.
    children
        For each clique, the cliques that send it their messages.
    size
        The number of cells in all cliques.
    n_entries
        The number of entries in all messages.
    work
        The number of cells and links, which measures the cost of one pass.
    wiring
        The tree as the kernels take it.
    """

    def __init__(self, steps: Sequence[Step], domain: Domain, projected: Iterable[Scope] = ()) -> None:
        """``steps`` come from ``eliminate``. ``projected`` are the scopes that ``projection`` will be asked for."""
        root = (domain.target,)
        self.domain = domain
        self.n_classes = domain.n_classes
        self.cliques: list[Scope] = [(*separator, i) for i, separator in steps] + [root]
        self._turns = elimination_turns([*steps, (domain.target, ())])

        separators = [separator for _, separator in steps] + [root]
        self.children: list[list[int]] = [[] for _ in self.cliques]
        for b, separator in enumerate(separators[:-1]):
            self.children[self.home(separator)].append(b)

        cell_counts = [domain.cells(clique) for clique in self.cliques]
        link_counts = [count * len(children) for count, children in zip(cell_counts, self.children, strict=True)]
        self.size = sum(cell_counts)
        self.work = self.size + sum(link_counts)
        self.require_room(projected)

        self.wiring = Wiring(
            variable=np.array([i for i, _ in steps] + [-1], dtype=np.intp),
            size=np.array([domain.sizes[i] for i, _ in steps] + [1], dtype=np.intp),
            first_cell=np.cumsum([0, *cell_counts], dtype=np.intp),
            first_entry=np.cumsum([0, *map(domain.cells, separators)], dtype=np.intp),
            n_children=np.array([len(children) for children in self.children], dtype=np.intp),
            first_link=np.cumsum([0, *link_counts], dtype=np.intp),
            links=np.empty(sum(link_counts), dtype=np.uint32),
        )
        self.n_entries = int(self.wiring.first_entry[-1])
        self._fill_links(separators)

    def _fill_links(self, separators: Sequence[Scope]) -> None:
        """Point each cell of each clique at the entries of its children's messages that agree with it."""
        wiring = self.wiring
        for b, children in enumerate(self.children):
            links = wiring.links[wiring.first_link[b] : wiring.first_link[b + 1]]
            for j, child in enumerate(children):
                links[j :: len(children)] = wiring.first_entry[child] + self._positions(separators[child], b)

    def require_room(self, projected: Iterable[Scope]) -> None:
        """Raise TooLargeError unless the tree fits in memory, together with the ``projection`` of these scopes."""
        domain = self.domain
        n_projected_links = sum(domain.cells(self.cliques[self.home(scope)]) for scope in projected)
        n_links = self.work - self.size + n_projected_links
        widest = [i for i in max(self.cliques, key=domain.cells) if i != domain.target]
        subject = (
            f"A junction tree of width {len(widest) - 1} and {amount(self.size)} cells, whose largest clique "
            f"holds {listing(domain.names(widest))},"
        )
        require_memory(TREE_BYTES_PER_CELL * self.size + _BYTES_PER_LINK * n_links, subject, _WAY_OUT)
        if self.size >= _CELL_INDEX_LIMIT or len(widest) > _MAX_CLIQUE_PREDICTORS:
            raise TooLargeError(f"{subject} is more than can be indexed. {_WAY_OUT}.")

    def holds(self, scope: Scope) -> bool:
        """Whether some clique has all of ``scope``."""
        return set(scope) <= set(self.cliques[self.home(scope)])

    def home(self, scope: Scope) -> int:
        """The clique that holds ``scope``, if any does: that of its first variable to be eliminated."""
        return first_bucket(scope, self._turns) if scope else len(self.cliques) - 1

    def _positions(self, scope: Scope, b: int) -> Ints:
        """For each cell of clique b, the cell that agrees with it in a flat table over ``scope``."""
        return cell_positions(scope, self.domain.shape(scope), self.cliques[b], self.domain.shape(self.cliques[b]))

    def view(self, flat: Floats, b: int) -> Floats:
        """Clique b's part of an array over all cells, with an axis per variable."""
        cells = flat[self.wiring.first_cell[b] : self.wiring.first_cell[b + 1]]
        return cells.reshape(self.domain.shape(self.cliques[b]))

    def load(self, tables: Iterable[Table]) -> Floats:
        """The tables' sum, as an array over all cliques' cells. Each table is added to one clique that covers it."""
        addends_by_clique: dict[int, list[Floats]] = {}
        for table in tables:
            scope = joint_scope(table, self.domain)
            b = self.home(scope)
            values = table.values if table.has_class else table.values[..., 0]
            addends_by_clique.setdefault(b, []).append(arranged(values, scope, self.cliques[b]))
        flat = np.zeros(self.size)
        for b, addends in addends_by_clique.items():
            add_into(self.view(flat, b), addends)
        return flat

    def projection(self, layout: Layout) -> csr_array:
        """The sparse 0/1 matrix that copies each cell of the layout's tables to the clique cells that agree with it.

        Multiplying by it adds those tables to the tree. Its transpose sums clique marginals down to the tables.
        """
        from scipy.sparse import csr_array

        rows = [np.empty(0, dtype=np.int32)]
        columns = [np.empty(0, dtype=np.int32)]
        for scope, offset in zip(layout.scopes, layout.offsets, strict=False):
            b = self.home(scope)
            rows.append(np.arange(self.wiring.first_cell[b], self.wiring.first_cell[b + 1], dtype=np.int32))
            columns.append((offset + self._positions(scope, b)).astype(np.int32))
        index = (np.concatenate(rows), np.concatenate(columns))
        return csr_array((np.ones(len(index[0])), index), shape=(self.size, layout.size))


def tree_cells(scopes: Iterable[Scope], domain: Domain) -> int:
    """About how many cells a junction tree over these scopes would have, with the class in every clique."""
    steps = eliminate(scopes, domain.sizes, range(domain.n_predictors))
    return domain.n_classes * elimination_cells(steps, domain.sizes)
