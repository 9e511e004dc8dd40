"""What differs between two Bayesian networks: their nodes, arcs, states and CPDs."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from typing import Any

import numpy as np

from pgm_discrim.core.table import arranged
from pgm_discrim.model.network import Cpd, Network
from pgm_discrim.render.one_row import in_words
from pgm_discrim.render.sections import Section, names
from pgm_discrim.support.arrays import Floats
from pgm_discrim.support.wording import counted

_ROUNDING = 1e-12  # Probabilities that differ by no more than this are the same.
_MOST_NAMED = 6  # Of each kind of difference, in the summary's sentences.


def differences_of(first: Network, second: Network) -> dict[str, list[Any]]:
    """``Comparison.differences``."""
    shared = [node for node in first.nodes if second.space.has(node)]
    changed_cpds = _changed_cpds(_respelt(first, second, shared), second, shared)
    return {
        "nodes_added": [node for node in second.nodes if not first.space.has(node)],
        "nodes_removed": [node for node in first.nodes if not second.space.has(node)],
        "arcs_added": [arc for arc in second.dag.edges if not first.dag.has_edge(*arc)],
        "arcs_removed": [arc for arc in first.dag.edges if not second.dag.has_edge(*arc)],
        "states": [
            {"variable": node, "first": list(first.states(node)), "second": list(second.states(node))}
            for node in shared
            if not _have_same_states(first, second, node)
        ],
        "cpds": sorted(changed_cpds, key=lambda entry: -(entry["change"] or 0.0)),
    }


def _have_same_states(first: Network, second: Network, node: Hashable) -> bool:
    return set(first.states(node)) == set(second.states(node))


def _respelt(first: Network, second: Network, nodes: list[Hashable]) -> Network:
    """The first network, with the second's names for the states that it only spells otherwise, as a file may."""
    new_names = {}
    for node in nodes:
        if _have_same_states(first, second, node):
            continue
        states = second.states(node)
        matcher = second.space.matchers[second.space.positions[node]]
        codes = [matcher.code(state) for state in first.states(node)]
        if sorted(codes) == list(range(len(states))):
            new_names[node] = [states[code] for code in codes]
    return first.with_states(new_names)


def _changed_cpds(first: Network, second: Network, nodes: list[Hashable]) -> Iterator[dict[str, Any]]:
    """An entry for each node whose probabilities differ, with the cell that differs most if cells can be matched."""
    for node in nodes:
        old = first.cpds[node]
        new = second.cpds[node]
        narrower, wider = sorted((old, new), key=lambda cpd: len(cpd.variables))
        are_nested = set(narrower.variables) <= set(wider.variables)
        if are_nested and all(_have_same_states(first, second, name) for name in narrower.variables):
            entry = _largest_change(first, second, wider)
            if entry["change"] > _ROUNDING:
                yield entry
        elif old.variables != new.variables or not np.array_equal(old.values, new.values):  # More than a renaming.
            yield {"variable": node} | dict.fromkeys(("change", "state", "given", "first", "second"))


def _largest_change(first: Network, second: Network, wider: Cpd) -> dict[str, Any]:
    """The cell in which a node's two CPDs differ most. ``wider`` is the one that has all the other's parents."""
    source = first if wider is first.cpds[wider.child] else second
    old, new = np.broadcast_arrays(_on_cells_of(wider, source, first), _on_cells_of(wider, source, second))
    changes = np.abs(new - old)
    cell = np.unravel_index(np.round(changes, 12).argmax(), changes.shape)  # Of a column's equal changes, the first.
    state, *parent_states = (source.states(name)[code] for name, code in zip(wider.variables, cell, strict=True))
    return {
        "variable": wider.child,
        "change": float(changes[cell]),
        "state": state,
        "given": dict(zip(wider.parents, parent_states, strict=True)),
        "first": float(old[cell]),
        "second": float(new[cell]),
    }


def _on_cells_of(wider: Cpd, source: Network, network: Network) -> Floats:
    """A network's CPD for the same child, with the axes of ``wider`` and the order of states that ``source`` has."""
    cpd = network.cpds[wider.child]
    orders = []
    for name in cpd.variables:
        codes = {state: code for code, state in enumerate(network.states(name))}
        orders.append([codes[state] for state in source.states(name)])
    return np.asarray(arranged(cpd.values[np.ix_(*orders)], cpd.variables, wider.variables))


def with_labels(differences: dict[str, list[Any]], labels: Mapping[Hashable, str]) -> dict[str, list[Any]]:
    """The differences, with each node that has a label under that."""

    def shown(node: Hashable) -> Hashable:
        return labels.get(node, node)

    labelled: dict[str, list[Any]] = {}
    for kind in ("added", "removed"):
        labelled[f"nodes_{kind}"] = list(map(shown, differences[f"nodes_{kind}"]))
        labelled[f"arcs_{kind}"] = [tuple(map(shown, arc)) for arc in differences[f"arcs_{kind}"]]
    labelled["states"] = [entry | {"variable": shown(entry["variable"])} for entry in differences["states"]]
    labelled["cpds"] = []
    for entry in differences["cpds"]:
        given = {shown(parent): state for parent, state in (entry["given"] or {}).items()}
        labelled["cpds"].append(entry | {"variable": shown(entry["variable"]), "given": given})
    return labelled


def difference_sentences(differences: dict[str, list[Any]]) -> Iterator[str]:
    """The summary's sentences on what the second network has changed."""
    if not any(differences.values()):
        yield "The networks have the same nodes, arcs, states and probabilities."
    for kind, verb in (("added", "adds"), ("removed", "lacks")):
        nodes = differences[f"nodes_{kind}"]
        arcs = [f"{parent} → {child}" for parent, child in differences[f"arcs_{kind}"]]
        if nodes:
            yield f"The second {verb} {counted(len(nodes), 'node')}: {names(nodes, _MOST_NAMED)}."
        if arcs:
            yield f"The second {verb} {counted(len(arcs), 'arc')}: {names(arcs, _MOST_NAMED)}."
    for entry in differences["states"][:_MOST_NAMED]:
        old_states, new_states = (names(map(in_words, entry[side])) for side in ("first", "second"))
        yield f"The states of {entry['variable']} were {old_states}, and are now {new_states}."
    if differences["cpds"]:
        changed = [entry["variable"] for entry in differences["cpds"]]
        yield f"{counted(len(changed), 'CPD')} changed: {names(changed, _MOST_NAMED)}."
    unmatched = [entry["variable"] for entry in differences["cpds"] if entry["change"] is None]
    if unmatched:
        yield f"The probabilities of {names(unmatched)} cannot be matched, since the states or the parents differ."


def difference_sections(differences: dict[str, list[Any]]) -> list[Section]:
    """The table of the CPDs that changed, and that of the arcs if the summary cannot name them all."""
    cpd_rows = [_cpd_row(entry) for entry in differences["cpds"] if entry["change"] is not None]
    explanation = "For each CPD, the probability that changed most."
    sections = [Section("CPDs that changed", [explanation], ("Probability of", "First", "Second"), cpd_rows)]

    arcs_by_kind = {kind: differences[f"arcs_{kind}"] for kind in ("added", "removed")}
    if max(map(len, arcs_by_kind.values())) > _MOST_NAMED:
        arc_rows: list[tuple[str, ...]] = [
            (f"{parent} → {child}", kind) for kind, arcs in arcs_by_kind.items() for parent, child in arcs
        ]
        sections.append(Section("Arcs that changed", [], ("Arc", "Was"), arc_rows))
    return sections


def _cpd_row(entry: dict[str, Any]) -> tuple[str, ...]:
    cell = f"{entry['variable']} = {in_words(entry['state'])}"
    if entry["given"]:
        cell += " if " + ", ".join(f"{name} = {in_words(state)}" for name, state in entry["given"].items())
    return cell, f"{entry['first']:.4g}", f"{entry['second']:.4g}"
