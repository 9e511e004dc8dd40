"""Incomplete rows on large networks, beside pyAgrum and compiled-knowledge; and every query on every network."""

import importlib.util
import multiprocessing
import os
import pickle
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import pgm_discrim as pgd
from benchmarks.common import blanked, cap_memory, duration, print_table, require_close, timed
from benchmarks.networks import Agrum, example_names

CLASSES = {
    "pathfinder": "Fault",
    "andes": "NEED36",
    "water": "CBODD_12_30",
    "munin1": "R_LNLBE_MED_PATHO",
    "link": "N22_d_m",
    "barley": "dgv1059",
    "munin2": "MYOTONIC_DYSTROPHY",
    "mildew": "lai_3",
}
ROWS = 5000
SECONDS = 1.5  # A slow tool scores as many of the rows as it can in about this time.
PEER_SECONDS = 45


def _case(name, target):
    network = pgd.example_network(name)
    model = pgd.MarkovClassifier.from_pgmpy(network, target)
    return network, model, model.sample(ROWS, seed=0).drop(columns=target)


def _per_row(predict, rows, first):
    """Seconds per row and the answers, on as many rows as ``SECONDS`` allows, judged by the ``first`` few."""
    seconds, answers = timed(partial(predict, rows[:first]))
    if seconds < SECONDS:
        first = min(len(rows), int(first * SECONDS / seconds))
        seconds, answers = timed(partial(predict, rows[:first]), 5 if seconds * len(rows) < 0.3 * first else 1)
    return seconds / first, np.asarray(answers)


def _agrum(network, target, rows):
    cap_memory()
    try:
        return _per_row(Agrum(network, target).predict_proba, rows, 2)
    except Exception:  # It reports running out of memory in several ways.
        return None


def _peer(network, target, table, answers):
    """pyAgrum's seconds per row, checked against our answers; or None if it gives none."""
    with multiprocessing.get_context("fork").Pool(1) as pool:
        try:
            found = pool.apply_async(_agrum, (network, target, table[:1000])).get(PEER_SECONDS)
        except multiprocessing.TimeoutError:
            return None
    if found is not None:
        n = min(len(answers), len(found[1]))
        require_close(answers[:n], found[1][:n], 1e-5, target)
    return found and found[0]


def _ratio(theirs, ours, ratios):
    if theirs is None:
        return ""
    ratios.append(theirs / ours)
    return f"{theirs / ours:,.{int(theirs < 10 * ours)}f}×"


def _means(columns):
    return [f"{np.exp(np.log(found).mean()):,.0f}×" for found in columns]


def _against_agrum():
    lines, ratios = [], {0.3: [], 0.7: []}
    for name, target in CLASSES.items():
        network, model, rows = _case(name, target)
        predict, cells = partial(model.predict_proba, show_progress=False), []
        for share, found in ratios.items():
            predict((table := blanked(rows, share))[:2])
            ours, answers = _per_row(predict, table, 200)
            theirs = _peer(network, target, table, answers)
            cells.append(f"{duration(ours)} / {duration(theirs)}: {_ratio(theirs, ours, found)}")
        lines.append((f"{name}, `{target}`", *cells))
    header = ("Network, class", "30% missing", "70% missing")
    print_table("Per row: ours / pyAgrum", header, [*lines, ("Geometric mean", *_means(ratios.values()))])


def _leaves():
    """A new model's first table pays for any circuit."""
    ratios = [], []
    for name, target in CLASSES.items():
        network, model, rows = _case(name, target)
        table = blanked(rows[[node for node in rows if not network.out_degree(node)]], 0.3)
        first, answers = timed(partial(model.predict_proba, table, show_progress=False))
        later, _ = timed(partial(model.predict_proba, table[:1000] if first > 10 else table), 1 if first > 5 else 3)
        ours, theirs = (
            (first / ROWS, later / (1000 if first > 10 else ROWS)),
            _peer(network, target, table, answers.values),
        )
        shown = " / ".join(_ratio(theirs, own, found) for own, found in zip(ours, ratios, strict=True))
        yield name, *map(duration, ours), duration(theirs) if theirs else "no answer", shown if theirs else ""
    yield "Geometric mean", "", "", "", " / ".join(_means(ratios))


def _against_circuit(python):
    for name, target in (("hepar2", "PBC"), ("pathfinder", "Fault")):
        network, model, rows = _case(name, target)
        rows, names = blanked(rows, 0.3), [*rows, target]
        tables = [(list(map(names.index, cpd.variables)), cpd.values.ravel().tolist()) for cpd in network.cpds]
        codes = np.column_stack([*(rows[column].cat.codes for column in rows), np.full(ROWS, -1)]).tolist()
        case, turns = pickle.dumps(([len(network.states[v]) for v in names], tables, len(names) - 1, codes)), []
        for _ in range(5):  # The two take turns, so that a change in the machine's speed touches both.
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder, "case")
                path.write_bytes(case)
                subprocess.run([python, "-P", Path(__file__).with_name("circuit.py"), path], check=True)
                theirs, expected = pickle.loads(path.read_bytes())
            with pgd.set_limits(threads=1):
                ours, answers = timed(partial(model.predict_proba, rows), 7)
            require_close(answers, expected, 1e-12, name)
            turns.append((ours, theirs))
        ours, theirs = np.median(turns, axis=0)
        yield name, duration(ours / ROWS), duration(theirs / ROWS), f"{theirs / ours:.2f}×"


def _every_query():
    """The slowest network for each query, with the node of most neighbours as the class."""
    names, slowest = example_names(), {}
    for name in names:
        network = pgd.example_network(name)
        model = pgd.MarkovClassifier.from_pgmpy(network, max(network, key=network.degree))
        rows = blanked(model.sample(100, seed=0), 0.3)
        queries = {
            "`sample`": partial(model.sample, 100),
            "`log_probability`": partial(model.log_probability, rows),
            "`marginal` of two variables, given one row": partial(
                model.marginal, list(rows)[-2:], rows.iloc[0, :-2].dropna()
            ),
        } | {f'`impute`, `"{m}"`': partial(model.impute, rows, method=m) for m in ("mode", "joint", "sample")}
        for query, call in queries.items():
            slowest.setdefault(query, []).append((timed(call)[0], name))
    lines = [
        (q, duration(np.median([t for t, _ in v])), f"{duration(max(v)[0])} ({max(v)[1]})") for q, v in slowest.items()
    ]
    print_table(f"100 rows, 30% missing, on each of {len(names)} networks", ("Query", "Median", "Slowest"), lines)


def run(_):
    if importlib.util.find_spec("pyagrum"):
        _against_agrum()
        header = ("Network", "First table", "Later tables", "pyAgrum", "Ratio, first / later")
        print_table("Per row, with only leaves observed and 30% of those missing", header, _leaves())
    else:
        print("Skipped pyAgrum: install it with pip install pyagrum.")
    python = os.environ.get("CK_PYTHON") or (importlib.util.find_spec("ck") and sys.executable)
    if python:
        header = ("Network", "Ours", "compiled-knowledge", "Ratio")
        print_table("Per row, 30% missing, one thread each", header, _against_circuit(python))
    else:
        print("Skipped compiled-knowledge: pip install it in Python 3.12 or later, and pass CK_PYTHON=<that python>.")
    _every_query()
