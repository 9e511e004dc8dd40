"""Variable elimination, traced once into an arithmetic circuit (Darwiche, 2003; Chavira and Darwiche, 2007).

Zeros are left out, equal cells share a node, and whatever no finding reaches is summed here, once for all rows.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pgm_discrim.core.table import Table, arranged, joint_scope
from pgm_discrim.errors import TooLargeError
from pgm_discrim.inference.circuit.arrays import LEAST, ONE, Circuit, Sums
from pgm_discrim.inference.circuit.building_kernels import assign_slots, contract
from pgm_discrim.inference.circuit.contraction_tree import Contraction, ContractionTree
from pgm_discrim.inference.ordering import Step
from pgm_discrim.rows.domain import Domain
from pgm_discrim.support import limits
from pgm_discrim.support.arrays import Floats, Scope, log

# What a term counts against the memory limit. It takes 16 bytes, and its share of the nodes and tensors as much again.
_BYTES_PER_TERM = 64
# What a tensor's cell counts against the memory limit. It takes 12 bytes in each of the tensor, its copy, the result
# and the result's hash table.
_BYTES_PER_CELL = 80
_MAX_TERMS = 2**30  # Terms are indexed by int32.
_FEW_ZEROS = 0.01  # The share of the tables' cells.
_MOST_SHARING = 2  # With few zeros, a circuit that would be this many times too large is not even begun.


class _Tensor(NamedTuple):
    """A table with an axis for each variable of ``scope``, in which each cell is its weight times its node."""

    scope: Scope
    weights: Floats
    nodes: NDArray[Any]


def build_circuit(tables: Sequence[Table], domain: Domain, steps: Sequence[Step], observed: Sequence[int]) -> Circuit:
    """The circuit for rows that have only these variables. Raises ``TooLargeError`` if it cannot be held in floats."""
    inputs = np.array([(i, x) for i in observed for x in range(domain.sizes[i])], dtype=np.intp).reshape(-1, 2)
    n_inputs = 1 + len(inputs)  # ``ONE`` and the indicators.
    tensors, log_scale = _starting_tensors(tables, domain, steps, observed)

    scopes = [tensor.scope for tensor in tensors.values()]
    max_cells = limits.current.memory // _BYTES_PER_CELL
    tree = ContractionTree.of(scopes, range(len(observed)), steps, domain.sizes, max_cells)
    contractions = list(tree.contractions())

    terms_by_product = {c: domain.cells(tuple({*tree.scopes[a], *tree.scopes[b]})) for c, a, b in contractions}
    max_terms = min(sum(terms_by_product.values()), limits.current.memory // _BYTES_PER_TERM, _MAX_TERMS)
    terms_without_zeros = sum(terms_by_product[c] for c in _products_of_rows(contractions, len(observed)))
    if terms_without_zeros > _MOST_SHARING * max_terms and has_few_zeros(tables):
        raise TooLargeError("The circuit has too many terms.")
    builder = _Builder(domain, n_inputs, max_terms)
    for product, a, b in contractions:
        tensors[product] = builder.contracted(tensors.pop(a), tensors.pop(b), tree.scopes[product])

    (by_class,) = tensors.values()
    roots = by_class.nodes
    sums, n_slots = builder.finished(roots)
    log_scales = log(by_class.weights) + log_scale + builder.log_scale
    return Circuit(sums, inputs, roots.astype(np.intp), log_scales, n_slots)


def _products_of_rows(contractions: Sequence[Contraction], n_observed: int) -> set[int]:
    """The products that differ from row to row, as the first ``n_observed`` tensors do. The others leave no terms."""
    products: set[int] = set()
    for product, *factors in contractions:
        if any(factor < n_observed or factor in products for factor in factors):
            products.add(product)
    return products


def has_few_zeros(tables: Sequence[Table]) -> bool:
    """Whether a circuit of these tables can leave out hardly any terms."""
    n_zeros = sum(int(np.count_nonzero(table.values == -np.inf)) for table in tables)
    return n_zeros < _FEW_ZEROS * sum(table.values.size for table in tables)


def _starting_tensors(
    tables: Sequence[Table], domain: Domain, steps: Sequence[Step], observed: Sequence[int]
) -> tuple[dict[int, _Tensor], float]:
    """The tensors to multiply, by number, and the logarithm of all that they were divided by.

    The indicators of each observed variable come first. The tables follow, each scaled to a largest weight of 1.
    """
    tensors = {}
    first_nodes = 1 + np.cumsum([0, *domain.shape(observed)])
    for t, i in enumerate(observed):
        indicators = np.arange(first_nodes[t], first_nodes[t + 1], dtype=np.int32)
        tensors[t] = _Tensor((i,), np.ones(domain.sizes[i]), indicators)

    # A table of ones brings in the class, and each variable that would otherwise be in no tensor.
    constants = [(joint_scope(table, domain), table.values) for table in tables]
    held = {*observed, *(i for scope, _ in constants for i in scope)}
    not_held = [i for i, _ in steps if i not in held]
    constants += [((i,), np.zeros(domain.sizes[i])) for i in [*not_held, domain.target]]

    log_scale = 0.0
    for scope, logs in constants:
        peak = float(np.nan_to_num(logs.max(), neginf=0.0))
        log_scale += peak
        if logs.min(where=logs > -np.inf, initial=peak) < peak + math.log(LEAST):
            raise TooLargeError("A table spans too many orders of magnitude for a circuit.")
        weights = np.exp(logs - peak).reshape(domain.shape(scope))
        tensors[len(tensors)] = _Tensor(scope, weights, np.broadcast_to(np.int32(ONE), weights.shape))
    return tensors, log_scale


class _Builder:
    """The nodes so far. ``log_scale`` is the logarithm of all that the contracted tensors were divided by."""

    def __init__(self, domain: Domain, n_inputs: int, max_terms: int) -> None:
        max_sums = min(max_terms, limits.current.memory // _BYTES_PER_TERM // 2)
        max_nodes = n_inputs + max_sums + 2  # ``contract`` needs the start and the end of one node beyond the last.
        starts, slots = np.zeros((2, max_nodes), dtype=np.int32)
        left, right = np.empty((2, max_terms), dtype=np.int32)
        self._sums = Sums(starts, left, right, weights=np.empty(max_terms), low=np.empty(max_nodes), slots=slots)
        self._sums.low[:n_inputs] = 1.0
        self._domain = domain
        self._n_inputs = n_inputs
        self._n_nodes = n_inputs
        self.log_scale = 0.0

    def contracted(self, a: _Tensor, b: _Tensor, kept: Scope) -> _Tensor:
        """The product of two tensors, summed down to the variables ``kept``, and scaled to a largest weight of 1."""
        if _row_dependent_size(a) < _row_dependent_size(b):
            a, b = b, a  # Nodes in a row then read the same cells of the larger tensor, which stay in the cache.
        domain = self._domain
        summed = tuple(sorted({*a.scope, *b.scope} - set(kept)))
        shared = tuple(i for i in kept if i in a.scope and i in b.scope)
        only_a = tuple(i for i in a.scope if i in kept and i not in shared)
        only_b = tuple(i for i in b.scope if i in kept and i not in shared)

        # The product is a batch of matrix products, one for each cell of the shared variables.
        shape = (domain.cells(shared), domain.cells(only_a), domain.cells(only_b))
        larger_operand_cells = shape[0] * max(shape[1:]) * domain.cells(summed)
        n_cells = max(math.prod(shape), larger_operand_cells)
        limits.require_memory(_BYTES_PER_CELL * n_cells, "A tensor of the circuit", "")

        weights = np.zeros(shape)
        nodes = np.zeros(shape, dtype=np.int32)
        max_new_nodes = min(weights.size, len(self._sums.starts) - self._n_nodes)
        # The hash table's size is a power of two, with room for half as many nodes again.
        hash_table = np.zeros(1 << (max_new_nodes + max_new_nodes // 2).bit_length(), np.int32)
        nonzero = np.empty(domain.cells(summed) + 1, np.intp)
        self._n_nodes = contract(
            self._sums,
            self._n_nodes,
            self._as_matrices(a, shared, only_a, summed),
            self._as_matrices(b, shared, only_b, summed),
            (weights, nodes),
            nonzero,
            hash_table,
        )

        peak = float(weights.max()) or 1.0
        weights /= peak
        if self._n_nodes < 0 or weights.min(where=weights > 0, initial=1.0) < LEAST:
            raise TooLargeError("The circuit has too many terms, or too small a weight.")
        self.log_scale += math.log(peak)
        scope = (*shared, *only_a, *only_b)
        return _Tensor(scope, weights.reshape(domain.shape(scope)), nodes.reshape(domain.shape(scope)))

    def _as_matrices(
        self, tensor: _Tensor, shared: Scope, unshared: Scope, summed: Scope
    ) -> tuple[Floats, NDArray[np.int32]]:
        """Copies of a tensor's weights and nodes, with one axis for each of these three groups of variables."""
        domain = self._domain
        axes = (*shared, *unshared, *summed)
        weights = np.empty(domain.shape(axes))
        weights[...] = arranged(tensor.weights, tensor.scope, axes)
        nodes = np.empty(domain.shape(axes), dtype=np.int32)
        nodes[...] = arranged(tensor.nodes, tensor.scope, axes)
        shape = (domain.cells(shared), domain.cells(unshared), -1)
        return weights.reshape(shape), nodes.reshape(shape)

    def finished(self, roots: NDArray[np.int32]) -> tuple[Sums, int]:
        """The sums that the roots need, and the number of slots for their values. ``roots`` become slots in place."""
        sums = self._sums
        uses, free_slots = np.zeros((2, self._n_nodes + 1), dtype=np.int32)
        n_terms, n_slots = assign_slots(sums, self._n_inputs, self._n_nodes, roots, uses, free_slots)
        needed = self._n_inputs + np.flatnonzero(sums.slots[self._n_inputs : self._n_nodes] >= 0)
        needed_sums = Sums(
            starts=sums.starts[np.append(needed, self._n_nodes)],
            left=sums.left[:n_terms].copy(),
            right=sums.right[:n_terms].copy(),
            weights=sums.weights[:n_terms].copy(),
            low=sums.low[needed],
            slots=sums.slots[needed],
        )
        return needed_sums, n_slots


def _row_dependent_size(tensor: _Tensor) -> int:
    """A tensor's number of cells, or 0 if all of them are constants."""
    return tensor.weights.size if tensor.nodes.any() else 0
