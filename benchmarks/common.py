"""Data, timing and printing for the benchmarks."""

import gc
import importlib
import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass

import numpy as np
import pandas as pd

import pgm_discrim as pgd
from pgm_discrim.examples import VOTES_CREDIT


@dataclass(frozen=True)
class Source:
    file: str
    target: str
    credit: str


SOURCES = {
    "votes": Source("votes.csv", "Class", VOTES_CREDIT),
    "car": Source("car.csv", "class", "UCI Car Evaluation, M. Bohanec; as in the R package bnclassify"),
    "adult": Source("adult.csv.gz", "Income", "UCI Adult, B. Becker and R. Kohavi; as discretised for pgmpy's tests"),
    "dna": Source(
        "dna.csv.gz",
        "Class",
        "splice junctions from GenBank 64.1, G. Towell, M. Noordewier and J. Shavlik; as in the R package mlbench",
    ),
    "titanic": Source("titanic.csv", "Survived", "Kaggle's Titanic training table; as in pgmpy's tests"),
}
_UCI = "the UCI Machine Learning Repository's table, as in Weka's ARFF collection"
MIXED_TABLES = {
    "heart.c": _UCI,
    "ionosphere": _UCI,
    "diabetes": _UCI,
    "vehicle": _UCI,
    "tic-tac-toe": _UCI,
    "credit.g": _UCI,
    "cmc": _UCI,
    "segment": _UCI,
    "kr.vs.kp": _UCI,
    "sick": _UCI,
    "spambase": _UCI,
    "electricity": "a sample of M. Harries's Elec2, as in AlCorreia/GeFs",
}
SOURCES |= {name: Source(f"{name}.parquet", "Class", credit) for name, credit in MIXED_TABLES.items()}


class Data:
    """The public tables that the data folder has, at any depth."""

    def __init__(self, folder):
        self.folder = folder
        self.used = {}

    def get(self, name):
        """The predictors and the labels, or None, with a line that says what was skipped."""
        source = SOURCES[name]
        if name == "votes":
            table = pgd.load_votes()
        elif self.folder and (path := min(self.folder.rglob(source.file), default=None)):
            table = pd.read_parquet(path) if path.suffix == ".parquet" else pgd.read_table(path)
        else:
            print(f"Skipped {name}: pass DATA=<a folder with {source.file}> ({source.credit}).")
            return None
        self.used[name] = True
        return table.drop(columns=source.target), table[source.target]


def run_part(part, folder):
    """Print one part's tables, and give the public tables that it used."""
    data = Data(folder)
    importlib.import_module(f"benchmarks.{part}").run(data)
    return data.used


def timed(task, repeats=1):
    """The median seconds of the runs, and the last result."""
    times = []
    for _ in range(repeats):
        gc.collect()
        start = time.perf_counter()
        result = task()
        times.append(time.perf_counter() - start)
    return float(np.median(times)), result


def cap_memory():
    """Let this process, and each that it starts, allocate a third of the memory that is free now. Linux only.

    A part runs at most one peer beside itself, so a third of the memory always stays free.
    """
    with open("/proc/meminfo") as lines:
        free_bytes = next(int(line.split()[1]) for line in lines if line.startswith("MemAvailable")) * 1024
    present_cap, _ = resource.getrlimit(resource.RLIMIT_DATA)
    cap = free_bytes // 3 if present_cap == resource.RLIM_INFINITY else min(present_cap, free_bytes // 3)
    resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))


def new_process():
    """A pool of one new process, under a cap on its memory."""
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), initializer=cap_memory)


def in_new_process(task, *arguments):
    with new_process() as pool:
        return pool.submit(task, *arguments).result()


def peak_megabytes():
    """The most memory that this process has held. Linux only: elsewhere the count outlives exec."""
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) * 1024 / 1e6


def blanked(table, share, seed=0):
    return table.mask(np.random.default_rng(seed).random(table.shape) < share)


def require_close(ours, theirs, tol, what):
    gap = float(np.abs(np.asarray(ours, dtype=float) - np.asarray(theirs, dtype=float)).max())
    if not gap <= tol:
        raise SystemExit(f"{what}: the answers differ by {gap:.3g}, over {tol:g}.")


def fit(f, rows, **options):
    """The fixed-discrimination fit, with no progress bar, checked to have converged."""
    model = pgd.fit_fixed_discrimination(f, rows, show_progress=False, **options)
    if not model.report.converged:
        raise SystemExit(f"The fit on {len(f.variables)} predictors did not converge, so its time means nothing.")
    return model


def duration(seconds):
    for unit, scale in (("s", 1), ("ms", 1e-3)):
        if seconds >= 0.9995 * scale:  # What rounds to 1,000 of the smaller unit is 1 of this.
            return f"{seconds / scale:.3g} {unit}"
    return f"{seconds * 1e6:.3g} µs"


def print_table(title, header, rows):
    rows = list(rows)
    print(f"\n### {title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)


def informative(n, edges, n_rows, seed=0):
    """Rows of n binary predictors that each depend on the class, and a function with a term on each edge.

    Its single terms are the true log-odds, and its pair terms are noise.
    """
    rng = np.random.default_rng(seed)
    names = [f"x{i}" for i in range(n)]
    chance = rng.uniform(0.2, 0.8, size=(2, n))
    terms = {(name,): np.log([(1 - b) / (1 - a), b / a]) for name, a, b in zip(names, *chance, strict=True)}
    terms |= {(names[i], names[j]): rng.normal(scale=0.3, size=(2, 2)) for i, j in edges}
    f = pgd.DiscriminationFunction({name: [0, 1] for name in names}, terms, classes=(0, 1))
    labels = rng.integers(2, size=n_rows)
    columns = {name: rng.random(n_rows) < chance[labels, i] for i, name in enumerate(names)} | {"C": labels}
    return f, pd.DataFrame({k: pd.Categorical.from_codes(v.astype(np.int8), [0, 1]) for k, v in columns.items()})


def ring(n):
    return [(i, (i + 1) % n) for i in range(n)]
