"""The time of each edit, on every discrete network that pgmpy ships."""

import time
from collections import defaultdict

import networkx as nx
import numpy as np

import pgm_discrim as pgd
from benchmarks.common import duration, print_table
from benchmarks.networks import example_names

RANDOM_NODES = 4
LARGE_TABLES = 10**6  # New cells, past which an edit's time is that of filling its tables.


def _nodes_to_edit(network, rng):
    """The nodes that should be hardest, with the most children, parents and ancestors, and a few more at random."""
    hardest = [max(network, key=size) for size in (network.out_degree, network.in_degree)]
    hardest.append(max(network, key=lambda node: len(nx.ancestors(network, node))))
    return dict.fromkeys([*hardest, *rng.choice(list(network), RANDOM_NODES).tolist()])


def edits_of(network, node, rng):
    """Each kind of edit of one node, as a function of no arguments."""
    states = network.get_cpds(node).state_names[node]
    columns = {state: {"seen": 1 / (k + 2), "unseen": 1 - 1 / (k + 2)} for k, state in enumerate(states)}
    edits = {
        "add_finding": lambda: pgd.add_finding(network, "new_test", node, columns, sample_size=200),
        "remove_nodes": lambda: pgd.remove_nodes(network, [node]),
        "change_states, splitting": lambda: pgd.change_states(network, node, {states[0]: {"p1": 0.4, "p2": 0.6}}),
    }
    if len(states) < 2:
        return edits
    edits["change_states, merging"] = lambda: pgd.change_states(network, node, {states[1]: states[0]})
    edits["add_parent, a new root"] = lambda: pgd.add_parent(
        network, node, "new_factor", odds_ratio=3, prevalence=0.2, positive=states[0]
    )
    taken = {node, *network.get_parents(node), *nx.descendants(network, node)}
    candidates = [other for other in network if other not in taken]
    if candidates:
        parent = candidates[rng.integers(len(candidates))]
        ratios = {network.get_cpds(parent).state_names[parent][0]: 3}
        edits["add_parent, an old node"] = lambda: pgd.add_parent(
            network, node, parent, odds_ratio=ratios, positive=states[0]
        )
    return edits


def _cells(network):
    return sum(cpd.values.size for cpd in network.cpds)


def _timed_edit(edit, network):
    """The better of two times, and how the edit ended."""
    seconds = []
    for _ in range(2):
        start = time.perf_counter()
        try:
            edited = edit()
        except pgd.TooLargeError:
            edited = None
        seconds.append(time.perf_counter() - start)
    if edited is None:
        return min(seconds), "refused"
    return min(seconds), "large" if _cells(edited) - _cells(network) > LARGE_TABLES else "small"


def _slowest(results):
    if not results:
        return ""
    seconds, name = max(results)
    return f"{duration(seconds)} ({name}), of {len(results)}"


def run(data):
    rng = np.random.default_rng(0)
    results = defaultdict(lambda: defaultdict(list))
    for name in example_names():
        bare = pgd.example_network(name)
        network = pgd.update(bare, {next(iter(bare)): [None]}, sample_size=1000)  # Counts make an edit slower.
        for node in _nodes_to_edit(network, rng):
            for kind, edit in edits_of(network, node, rng).items():
                seconds, outcome = _timed_edit(edit, network)
                results[kind][outcome].append((seconds, name))

    lines = []
    for kind, by_outcome in sorted(results.items()):
        median = np.median([seconds for seconds, _ in by_outcome["small"]])
        lines.append((kind, duration(median), *(_slowest(by_outcome[key]) for key in ("small", "large", "refused"))))
    print_table("Editing", ("Edit", "Median", "Slowest", "With large new tables", "Refused"), lines)
