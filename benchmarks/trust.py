"""Sensitivity and credible intervals beside pyAgrum, the intervals' coverage, and the time of ``check_monotone``."""

import importlib.util
import warnings
from functools import partial

import numpy as np

import pgm_discrim as pgd
from benchmarks.common import blanked, duration, print_table, require_close, timed
from benchmarks.networks import Agrum, example_names

ROWS, NETWORKS, PEER_ROWS, STEP = 1000, 200, 100, 1e-6


def _finite_differences(network, row, lines):
    """The derivatives of these entries by pyAgrum, each from one changed network, and the seconds for one."""
    import pyagrum

    twin, evidence = Agrum(network, "PBC").network, row.dropna().to_dict()

    def posterior():
        engine = pyagrum.LazyPropagation(twin)
        engine.addTarget("PBC")
        engine.setEvidence(evidence)
        return engine.posterior("PBC")[0]

    def derivative(line):
        table, k = twin.cpt(line.node), network.states[line.node].index(line.state)
        place = line.given or slice(None)
        column, step = table[place].copy(), STEP if line.value < 0.5 else -STEP
        moved = column * (1 - step / (1 - line.value))
        moved[k] = line.value + step
        table[place] = moved
        changed = posterior()
        table[place] = column
        return (changed - now) / step

    now = posterior()
    seconds, found = timed(lambda: [derivative(line) for line in lines.itertuples()])
    return found, seconds / len(lines)


def _speed():
    network = pgd.example_network("hepar2")
    rows = blanked(pgd.MarkovClassifier.from_pgmpy(network, "PBC").sample(ROWS, seed=0).drop(columns="PBC"), 0.3)
    ask = partial(pgd.sensitivity, network, rows.iloc[0].dropna().to_dict(), "PBC", positive="present")
    ask()
    ours, table = timed(ask, 21)
    lines = table.query("0 < value < 1")[:200]
    found, each = _finite_differences(network, rows.iloc[0], lines)
    require_close(np.divide(found, lines["derivative"]), 1, 0.01, "The derivatives")
    theirs = each * sum(cpd.values.size for cpd in network.cpds)
    yield "`sensitivity`, one row", duration(ours), duration(theirs), f"{theirs / ours:,.0f}×"
    ours = timed(ask, 1001)[0]  # So many calls make it compile its kernels.
    yield "The same, over 1,000 calls", duration(ours), duration(theirs), f"{theirs / ours:,.0f}×"
    theirs = timed(partial(Agrum(network, "PBC").predict_proba, rows[:PEER_ROWS]))[0] / PEER_ROWS * ROWS * NETWORKS
    for size in (700, 100):
        ours = timed(partial(pgd.credible_interval, network, rows, "PBC", sample_size=size, show_progress=False), 3)[0]
        yield (
            f"`credible_interval`, {ROWS:,} rows, N = {size}",
            duration(ours),
            duration(theirs),
            f"{theirs / ours:,.0f}×",
        )


def _coverage(name, target, size):
    """Networks are drawn here with NumPy's gamma, around the cells' probabilities from ``marginal``."""
    network, rng = pgd.example_network(name), np.random.default_rng(1)
    model = pgd.MarkovClassifier.from_pgmpy(network, target)
    rows = blanked(model.sample(200, seed=0).drop(columns=target), 0.3)
    positive = model.classes[1]
    found = pgd.credible_interval(network, rows, target, sample_size=size, positive=positive, show_progress=False)
    found, drawn, held = found[found["high"] - found["low"] > 1e-9], network.copy(), []
    counts = [size * model.marginal(cpd.variables).values for cpd in drawn.cpds]
    counts = [np.where(own.any(axis=0), own, cpd.values) for own, cpd in zip(counts, drawn.cpds, strict=True)]
    for _ in range(NETWORKS):
        for cpd, own in zip(drawn.cpds, counts, strict=True):
            with np.errstate(divide="ignore"):
                logs = np.log(rng.gamma(own + 1)) + np.log(rng.random(own.shape)) / own
            values = np.where(own > 0, np.exp(logs - logs.max(axis=0)) + 1e-300, 0)
            cpd.values = values / values.sum(axis=0)
        chances = pgd.MarkovClassifier.from_pgmpy(drawn, target).predict_proba(rows.loc[found.index]).iloc[:, 1]
        held.append(chances.between(found["low"] - 1e-12, found["high"] + 1e-12))
    return f"{np.mean(held):.1%}"


def _monotone():
    for name in example_names():
        network = pgd.example_network(name)
        target = max(network, key=lambda node: len(network.get_markov_blanket(node)))
        order = {node: states for node, states in network.states.items() if node != target and len(states) > 1}
        ask = partial(pgd.check_monotone, network, order, target=target, positive=network.states[target][0])
        yield timed(ask)[0], name, target, len(network.get_markov_blanket(target))


def run(_):
    warnings.simplefilter("ignore", pgd.PgmDiscrimWarning)
    if importlib.util.find_spec("pyagrum") is None:
        print("Skipped pyAgrum: pip install pyagrum.")
    else:
        print_table("hepar2 with 30% missing", ("Work", "Ours", "pyAgrum", "Ratio"), _speed())
    sizes, targets = (100, 1000, 10_000), {"asia": "bronc", "alarm": "HYPOVOLEMIA", "child": "Disease", "hepar2": "PBC"}
    lines = ((name, *(_coverage(name, target, size) for size in sizes)) for name, target in targets.items())
    print_table("Coverage of the 95% intervals", ("Network", *(f"N = {size:,}" for size in sizes)), lines)
    times = sorted(_monotone())
    lines = (
        (f"{name}, `{target}`", blanket, duration(seconds))
        for seconds, name, target, blanket in (times[len(times) // 2], *times[-3:])
    )
    print_table("check_monotone: the median and the slowest", ("Network, class", "Blanket", "Time"), lines)
