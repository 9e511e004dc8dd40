"""How the two estimators' fits grow with ten times the rows, columns, states and classes."""

import warnings
from functools import partial

import numpy as np
import pandas as pd

import pgm_discrim as pgd
from benchmarks.common import duration, print_table, timed

CASES = {  # The rows, columns, states and classes of the larger table, and which of them the smaller has a tenth of.
    "rows": ((50_000, 20, 4, 2), 0),
    "columns": ((500, 2000, 2, 2), 1),
    "states": ((5000, 6, 400, 2), 2),
    "classes": ((5000, 20, 4, 20), 3),
}


def table(n_rows, n_columns, n_states, n_classes, seed=0):
    """Columns that each lean on the class, and a third of the time repeat the column before."""
    rng = np.random.default_rng(seed)
    labels, columns = rng.integers(n_classes, size=n_rows), []
    for _ in range(n_columns):
        shares = rng.dirichlet(np.full(n_states, 5.0), n_classes).cumsum(axis=1)
        own = (rng.random(n_rows)[:, None] > shares[labels, :-1]).sum(axis=1)
        columns.append(np.where(rng.random(n_rows) < 1 / 3, columns[-1], own) if columns else own)
    names = [f"s{k}" for k in range(n_states)]
    return pd.DataFrame({f"x{i}": pd.Categorical.from_codes(own, names) for i, own in enumerate(columns)}), labels


def _times(kind, shape, axis):
    smaller = [n // 10 if k == axis else n for k, n in enumerate(shape)]
    fit = kind(random_state=0, show_progress=False).fit
    fit(*table(*smaller))  # This loads the kernels.
    small, large = (timed(partial(fit, *table(*own)), repeats)[0] for own, repeats in ((smaller, 3), (shape, 1)))
    return f"{duration(small)}, then {duration(large)}: {large / small:.1f}×"


def run(_):
    kinds = (pgd.FixedDiscriminationClassifier, pgd.BoostedDiscriminationClassifier)
    with warnings.catch_warnings():
        warnings.simplefilter("error", pgd.PgmDiscrimWarning)  # A fit that gives up early would look quick.
        lines = [
            (name, "{:,} × {:,}, {} states, {} classes".format(*shape), *(_times(kind, shape, axis) for kind in kinds))
            for name, (shape, axis) in CASES.items()
        ]
    print_table("Time to fit", ("Ten times the", "The larger table", "Fixed", "Boosted"), lines)
