"""Whole programs, from start to end: the first ones after installing, and ``pgm-discrim predict``."""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import pgm_discrim as pgd
from benchmarks.common import duration, print_table, timed

ROWS, TURNS = 1_000_000, 5
COMMAND = Path(sys.executable).with_name("pgm-discrim")
ASIA = 'import pgm_discrim as pgd; asia = pgd.example_network("asia"); row = {"smoke": "yes", "dysp": "yes"}\n'
PATHFINDER = """
import pgm_discrim as pgd
model = pgd.MarkovClassifier.from_pgmpy(pgd.example_network("pathfinder"), "Fault")
row = model.sample(1, seed=0).drop(columns="Fault")
"""
PROGRAMS = {
    "`case_report` on asia": ASIA
    + 'print(pgd.case_report(asia, row | {"xray": "yes"}, target="lung", variables=["tub", "bronc"]))',
    "`predict_proba` on asia": ASIA + 'pgd.MarkovClassifier.from_pgmpy(asia, "lung").predict_proba(row)',
    "`analyze` on asia": ASIA + 'print(pgd.analyze(asia, "either"))',
    "`analyze` on child, of 20 nodes": ASIA + 'print(pgd.analyze(pgd.example_network("child"), "Disease"))',
    "`analyze` on alarm, of 37 nodes": ASIA + 'print(pgd.analyze(pgd.example_network("alarm"), "INTUBATION"))',
    "`case_report` on pathfinder, of 109 nodes, with one finding": ASIA
    + 'print(pgd.case_report(pgd.example_network("pathfinder"), {"F1": "Absent"}, target="Fault"))',
    "The same with 30 findings": PATHFINDER + "print(pgd.case_report(model, row.iloc[:, :30]))",
    "The same with all 108": PATHFINDER + "print(pgd.case_report(model, row))",
}
PANDAS = """
import time, pandas as pd
result = pd.read_csv("ours.csv")
start = time.perf_counter()
pd.read_csv("rows.csv")
result.to_csv("theirs.csv", index=False)
print(time.perf_counter() - start)
"""


def _seconds(*command, **options):
    return timed(partial(subprocess.run, command, check=True, capture_output=True, **options))[0]


def _wait_for_compilers(cache):
    """Wait until no process is left that compiles into this folder."""

    def uses_cache(process):
        try:
            return f"NUMBA_CACHE_DIR={cache}".encode() in (process / "environ").read_bytes()
        except OSError:  # It has ended, or belongs to someone else.
            return False

    while any(map(uses_cache, Path("/proc").glob("[0-9]*"))):
        time.sleep(0.5)


def _first_runs():
    """An empty cache of kernels, beside the one that the same program has filled."""
    for name, program in PROGRAMS.items():
        turns = []
        for _ in range(3 if "asia" in name else 1):
            with tempfile.TemporaryDirectory() as cache:
                settings = os.environ | {"NUMBA_CACHE_DIR": cache}
                first = _seconds(sys.executable, "-c", program, env=settings)
                _wait_for_compilers(cache)
                _, later = (_seconds(sys.executable, "-c", program, env=settings) for _ in range(2))
                _wait_for_compilers(cache)
                turns.append((first, later, len(list(Path(cache).rglob("*.nbi")))))
        first, later, compiled = np.median(turns, axis=0)
        yield name, duration(first), duration(later), f"{first / later:.1f}×", f"{compiled:.0f}"


def _command():
    votes = pgd.load_votes()
    with tempfile.TemporaryDirectory() as folder:
        pgd.save(pgd.FixedDiscriminationClassifier().fit(votes.iloc[:, 1:], votes["Class"]), Path(folder, "m.json"))
        votes[:3].to_csv(Path(folder, "few.csv"), index=False)
        votes.sample(ROWS, replace=True, random_state=0).to_csv(Path(folder, "rows.csv"), index=False)
        predict, turns = partial(_seconds, COMMAND, "predict", "m.json", cwd=folder), []
        for _ in range(TURNS):
            ours = predict("rows.csv", "--output", "ours.csv")
            theirs = float(subprocess.check_output([sys.executable, "-c", PANDAS], cwd=folder))
            turns.append((predict("few.csv"), ours, theirs + _seconds(sys.executable, "-c", "import pandas")))
    few, ours, theirs = np.median(turns, axis=0)
    yield "3", duration(few), "", ""
    yield f"{ROWS:,}", duration(ours), duration(theirs), f"{ours / theirs:.2f}×"


def _typed_cells():
    """The same findings as plain numbers, and with units and limits in both columns of numbers."""
    rng = np.random.default_rng(0)
    ill = rng.random(ROWS) < 0.3
    clean = pd.DataFrame({f"sign{k}": np.where(rng.random(ROWS) < 0.2 + 0.3 * ill, "yes", "no") for k in range(4)})
    clean["crp"] = rng.lognormal(2 + 1.5 * ill, 1).round(1)
    clean["glucose"] = rng.normal(100 + 40 * ill, 25).clip(30).round(1)
    typed = clean.copy()
    for name, unit, lowest, highest in (("crp", "mg/L", 5, 200), ("glucose", "mg/dL", 40, 200)):
        cells = clean[name].astype(str).mask(clean[name] < lowest, f"<{lowest}")
        typed[name] = cells.mask(clean[name] > highest, f">{highest}") + f" {unit}"
    with tempfile.TemporaryDirectory() as folder:
        pgd.save(pgd.FixedDiscriminationClassifier().fit(clean[:5000], ill[:5000]), Path(folder, "m.json"))
        clean.to_csv(Path(folder, "clean.csv"), index=False)
        typed.to_csv(Path(folder, "typed.csv"), index=False)
        predict = partial(_seconds, COMMAND, "predict", "m.json", "--output", "out.csv", cwd=folder)
        turns = [(predict("clean.csv"), predict("typed.csv")) for _ in range(TURNS)]
    plain, with_units = np.median(turns, axis=0)
    yield f"{ROWS:,}", duration(plain), duration(with_units), f"{with_units / plain:.2f}×"


def run(_):
    header = ("Program", "First run", "Later runs", "Ratio", "Kernels compiled")
    print_table("After installing", header, _first_runs())
    print_table("pgm-discrim predict, on votes", ("Rows", "Ours", "pandas", "Ours over pandas"), _command())
    print_table("The same, on typed cells", ("Rows", "Plain numbers", "Units and limits", "Ratio"), _typed_cells())
