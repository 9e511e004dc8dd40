"""The cases in which a user really waits: wide eliminations, a plan that cannot be made, and nodes with many states."""

import itertools
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from pgmpy.factors.discrete import TabularCPD
from pgmpy.models import DiscreteBayesianNetwork

import pgm_discrim as pgd
from benchmarks.common import blanked, duration, new_process, print_table, require_close, timed
from benchmarks.networks import Agrum

TURNS = 7
CPCS_FILE = "cpcs422.xmlbif.gz"

_engine = {}  # In the peer's process, its engine from one turn to the next.


def _start_peer(network, target):
    _engine["agrum"] = Agrum(network, target)


def _peer_turn(rows):
    seconds, answers = timed(partial(_engine["agrum"].predict_proba, rows))
    return seconds, answers.to_numpy()


def _in_turns(network, target, blanking, n_ours, n_theirs):
    """Each tool's time per row. They take turns on new rows, so that a change in the machine's speed touches both."""
    model = pgd.MarkovClassifier.from_pgmpy(network, target)
    rows = blanking(model.sample(TURNS * n_ours, seed=0).drop(columns=target))
    predict = partial(model.predict_proba, show_progress=False)
    predict(rows[:2])
    turns = []
    with new_process() as peer:
        peer.submit(_start_peer, network, target).result()
        for start in range(0, len(rows), n_ours):
            ours, answers = timed(partial(predict, rows[start : start + n_ours]))
            theirs, expected = peer.submit(_peer_turn, rows[start : start + n_theirs]).result()
            require_close(answers[:n_theirs], expected, 1e-6, target)
            turns.append((ours / n_ours, theirs / n_theirs))
    ours, theirs = np.mean(turns, axis=0)
    ratios = [peer_time / our_time for our_time, peer_time in turns]
    return duration(ours), duration(theirs), f"{theirs / ours:.0f}×", f"{min(ratios):.0f}× to {max(ratios):.0f}×"


def _wide_eliminations(folder):
    path = min(folder.rglob(CPCS_FILE), default=None) if folder else None
    if path is None:
        print(f"Skipped cpcs422: pass DATA=<a folder with {CPCS_FILE}>.")
    else:
        cpcs = pgd.read_network(path)
        leaves = [node for node in cpcs if not cpcs.out_degree(node)]
        work = "cpcs422, `v49`: only leaves observed, and 30% of those missing"
        yield work, *_in_turns(cpcs, "v49", lambda rows: blanked(rows[leaves], 0.3), 60, 8)
    barley = pgd.example_network("barley")
    yield "barley, `dgv1059`: 70% missing", *_in_turns(barley, "dgv1059", partial(blanked, share=0.7), 5000, 500)


def _refusal_on_grid(side):
    """The time in which a plan with a time limit of one second is refused."""
    rng = np.random.default_rng(0)
    network = DiscreteBayesianNetwork()
    cpds = []
    for i, j in itertools.product(range(side), repeat=2):
        parents = [f"{a},{b}" for a, b in ((i - 1, j), (i, j - 1)) if min(a, b) >= 0]
        network.add_node(f"{i},{j}")
        network.add_edges_from((parent, f"{i},{j}") for parent in parents)
        columns = rng.dirichlet([1, 1], 2 ** len(parents))
        cpds.append(TabularCPD(f"{i},{j}", 2, columns.T, parents or None, [2] * len(parents) or None))
    network.add_cpds(*cpds)
    fault = f"{side // 2},{side // 2}"
    diagnosis = pgd.Diagnosis(network, fault, tests={node: 1 for node in network if node != fault}, errors=1000)

    def refused():
        try:
            diagnosis.plan(time_limit=1)
        except pgd.TooLargeError:
            return
        raise SystemExit("The plan on the grid was not refused.")

    return timed(refused)[0]


def _with_many_states(n_states):
    """A class with one finding, whose states are numbers."""
    network = DiscreteBayesianNetwork([("y", "x")])
    weights = np.random.default_rng(0).dirichlet(np.ones(n_states), 2)
    network.add_cpds(TabularCPD("y", 2, [[0.5], [0.5]]), TabularCPD("x", n_states, weights.T, ["y"], [2]))
    return pgd.MarkovClassifier.from_pgmpy(network, "y")


def _growth_in_states():
    with tempfile.TemporaryDirectory() as folder:
        tasks = {
            f"Export as {suffix}": partial(pgd.export, path=Path(folder, f"m{suffix}"))
            for suffix in (".html", ".onnx", ".sql")
        }
        tasks["`check_monotone`"] = partial(pgd.check_monotone, order={"x": "increasing"})
        for name, task in tasks.items():
            task(_with_many_states(10))
            few, many = (timed(partial(task, _with_many_states(n_states)))[0] for n_states in (2_000, 20_000))
            yield name, duration(few), duration(many), f"{many / few:.1f}×"


def run(data):
    header = ("Network and class", "Ours", "pyAgrum", "Ratio", "In single turns")
    print_table("Wide eliminations, per row", header, _wide_eliminations(data.folder))
    print_table(
        "`plan(time_limit=1)`", ("Network", "Refused after"), [("28 × 28 grid", duration(_refusal_on_grid(28)))]
    )
    print_table("A node with many states", ("Work", "2,000 states", "20,000", "Ratio"), _growth_in_states())
