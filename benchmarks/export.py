"""The exported page's size and its time per click, and onnxruntime beside pyAgrum."""

import importlib.util
import shutil
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import pgm_discrim as pgd
from benchmarks.common import blanked, duration, in_new_process, peak_megabytes, print_table, require_close, timed
from benchmarks.diagnosis import DISEASES
from benchmarks.networks import Agrum

PEER_ROWS = 300
GRAPHS = {  # Each network's class, and the rows of its one batch.
    "hepar2": ("PBC", 20_000),
    "pathfinder": ("Fault", 20_000),
    "water": ("CBODD_12_30", 20_000),
    "andes": ("NEED36", 2_000),
}
CLICK = """([name, state]) => {
  const select = document.getElementsByName(name)[0], start = performance.now();
  select.value = state;
  select.dispatchEvent(new Event("change"));
  document.body.offsetHeight;  // Lays the page out.
  return (performance.now() - start) / 1000;
}"""


def _pages(folder):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser, rng = playwright.chromium.launch(executable_path=shutil.which("chromium")), np.random.default_rng(0)
        for name, faults in (("hepar2", ["PBC"]), ("hepar2", DISEASES), ("pathfinder", ["Fault"])):
            network = pgd.example_network(name)
            cases = pgd.MarkovClassifier.from_pgmpy(network, faults[0]).sample(3, seed=0).drop(columns=faults)
            prices = {node: round(100 ** rng.random(), 1) for node in cases}
            for model in (network, pgd.Diagnosis(network, faults, tests=prices, errors=1000)):
                pgd.export(model, path := folder / "page.html", target=faults if model is network else None)
                seconds = []
                for _, case in cases.iterrows():
                    (page := browser.new_page()).goto(path.as_uri())
                    nodes = rng.permutation(list(cases))[:20]
                    seconds.append([page.evaluate(CLICK, [node, case[node]]) for node in nodes])
                    page.close()
                kind, size = "no" if model is network else "yes", f"{path.stat().st_size / 1000:,.0f} kB"
                first, later = np.split(np.array(seconds), [1], axis=1)
                times = map(duration, (np.median(seconds), first.max(), later.max()))
                yield f"{name}, {len(faults)}", kind, size, *times


def _run_graph(path, texts):
    """In a process of its own: the seconds for a batch and for one row, the answers, and the megabytes added."""
    import onnxruntime

    before = peak_megabytes()
    session = onnxruntime.InferenceSession(path)
    feed = {column.name: texts[column.name].to_numpy() for column in session.get_inputs()}
    seconds, (answers,) = timed(partial(session.run, None, feed), 3)
    one_row = {name: cells[:1] for name, cells in feed.items()}
    seconds_alone, _ = timed(partial(session.run, None, one_row), 50)
    return seconds, seconds_alone, answers, peak_megabytes() - before


def _run_peer(network, target, rows):
    return timed(partial(Agrum(network, target).predict_proba, rows))


def _graphs(folder):
    for name, (target, n_rows) in GRAPHS.items():
        network = pgd.example_network(name)
        model = pgd.MarkovClassifier.from_pgmpy(network, target)
        rows = blanked(model.sample(n_rows, seed=0).drop(columns=target), 0.3)
        path = folder / "model.onnx"
        pgd.export(model, path)
        seconds, seconds_alone, answers, megabytes = in_new_process(_run_graph, path, rows.astype(object).fillna(""))
        peer_seconds, expected = in_new_process(_run_peer, network, target, rows[:PEER_ROWS])
        require_close(answers[:PEER_ROWS], expected, 1e-6, name)
        ours = seconds / n_rows
        theirs = peer_seconds / PEER_ROWS
        in_batch = duration(ours), duration(theirs), f"{theirs / ours:,.0f}×", f"{megabytes:,.0f} MB"
        yield name, f"{n_rows:,}", *in_batch, duration(seconds_alone)


def run(_):
    if not shutil.which("chromium") or not all(map(importlib.util.find_spec, ("playwright", "onnxruntime", "pyagrum"))):
        print("Skipped the exports: they need chromium, and pip install playwright onnxruntime pyagrum.")
        return
    with tempfile.TemporaryDirectory() as folder:
        header = ("Network, faults", "Prices", "Size", "Median click", "Slowest first", "Slowest later")
        print_table("The page", header, _pages(Path(folder)))
        header = ("Network", "Batch", "onnxruntime", "pyAgrum", "Ratio", "Memory", "One row alone")
        print_table("30% missing, per row", header, _graphs(Path(folder)))
