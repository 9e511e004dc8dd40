"""Several faults and uncertain findings beside pyAgrum, and testing plans beside looking ahead."""

import importlib.util
from functools import cache, partial

import numpy as np

import pgm_discrim as pgd
from benchmarks.common import blanked, duration, print_table, require_close, timed
from benchmarks.networks import Agrum
from pgm_discrim.diagnosis.model import DiagnosisModel
from pgm_discrim.diagnosis.planning.problem import Lookahead

DISEASES = [
    "PBC",
    "THepatitis",
    "ChHepatitis",
    "RHepatitis",
    "Steatosis",
    "Cirrhosis",
    "Hyperbilirubinemia",
    "carcinoma",
]
PRICES = {"ama": 40, "le_cells": 30, "ggtp": 15, "cholesterol": 10, "bilirubin": 10, "platelet": 8, "ESR": 5}
PRICES |= {"itching": 1, "sex": 0.1, "age": 0.1}
ROWS, PEER_ROWS = 50_000, 300


def _agrum_posteriors(network, faults, rows):
    import pyagrum

    engine, found = pyagrum.LazyPropagation(Agrum(network, faults[0]).network), []
    engine.setTargets(set(faults))
    cases = [
        {
            name: [cell.weights[s] for s in network.states[name]] if isinstance(cell, pgd.Likelihood) else cell
            for name, cell in row.dropna().items()
        }
        for _, row in rows.iterrows()
    ]

    def score():
        for evidence in cases:
            engine.setEvidence(evidence)
            engine.makeInference()
            found.append(np.concatenate([engine.posterior(fault).toarray() for fault in faults]))

    return timed(score)[0] / len(rows), found


def _posteriors():
    network, rng = pgd.example_network("hepar2"), np.random.default_rng(0)
    model = pgd.MarkovClassifier.from_pgmpy(network, "PBC")
    rows = blanked(model.sample(ROWS, seed=0).drop(columns=DISEASES), 0.3)
    cells = [pgd.Likelihood({"present": own, "absent": 1 - own}) for own in rng.random(ROWS).tolist()]
    times = []
    for work, subject, faults, table in (
        ("One disease", model, ["PBC"], rows),
        ("Eight diseases", pgd.Diagnosis(network, DISEASES), DISEASES, rows),
        ("One disease, and a different uncertain finding in every row", model, ["PBC"], rows.assign(ama=cells)),
    ):
        subject.predict_proba(table)
        seconds, found = timed(partial(subject.predict_proba, table), 7)
        theirs, expected = _agrum_posteriors(network, faults, table[:PEER_ROWS])
        require_close(found[:PEER_ROWS], expected, 1e-6, work)
        times.append(seconds / ROWS)
        yield work, duration(times[-1]), duration(theirs), f"{theirs / times[-1]:,.0f}×", f"{times[-1] / times[0]:.1f}×"


class TwoAhead:
    """The policy that orders the first test of the cheapest plan with at most two tests, and then looks again."""

    def __init__(self, network, faults, tests, errors):
        coded = DiagnosisModel.of(network, faults, 0.0, tests=tests, errors=errors, fixed=(), labels=None, normal=None)
        self.coded = coded
        self.problem = coded.problem
        self.start = self.problem.row
        self.next_test = cache(self._next_test)

    def _next_test(self, cells):
        row = np.array(cells, dtype=np.int16)
        if not (tests := self.problem.open_tests(row)):
            return None
        ahead, costs = Lookahead(self.problem, row, tests), np.array([self.problem.roles.costs[i] for i in tests])
        now, totals = ahead(row[:, None]), []
        for t, chances in enumerate(own[0] for own in now.chances):
            later = row[:, None].repeat(np.count_nonzero(chances), axis=1)
            later[tests[t]] = np.flatnonzero(chances)
            totals.append(
                now.saving[0, t] - costs[t] + chances[chances > 0] @ (ahead(later).saving - costs).max(axis=1).clip(0)
            )
        return tests[np.argmax(totals)] if max(totals) > 1e-9 else None

    def tests_done(self, cases):
        for recorded in self.coded.rows(cases, "error").codes().T:
            row, done = self.start.copy(), []
            while (test := self.next_test(tuple(row.tolist()))) is not None:
                row[test] = recorded[test]
                done.append(self.problem.domain.variables[test])
            yield done


def _costs(d, error, cases, tests_done):
    """Each case's tests plus its expected error cost at the end, which varies far less than the error itself."""
    seen = cases.where([[name in done for name in cases] for done in tests_done])
    found = d.predict_proba(seen)
    return np.array([sum(map(d.tests.get, done)) for done in tests_done]) + sum(
        error * (1 - found[f].max(axis=1)) for f in d.faults
    )


def _ten_tests():
    network = pgd.example_network("hepar2")
    for miss, alarm in ((1000, 1000), (1000, 1000), (3000, 500), (300, 300)):
        d = pgd.Diagnosis(network, "PBC", tests=PRICES, errors={"PBC": {"present": miss, "absent": alarm}})
        seconds, plan = timed(d.plan)
        yield f"{miss:,}, {alarm:,}", f"{plan.expected_cost:.1f}", "yes" if plan.optimal else "no", duration(seconds)


def many_tests(name, faults, others, n_cases, error=1000, seed=0):
    network, rng = pgd.example_network(name), np.random.default_rng(seed)
    tests = {node: round(100 ** rng.random(), 1) for node in network if node not in (*faults, *others)}
    d = pgd.Diagnosis(network, faults, tests=tests, errors=error)
    cases = pgd.MarkovClassifier.from_pgmpy(network, faults[0]).sample(n_cases, seed=0)
    d.plan(time_limit=0)
    seconds, plan = timed(d.plan)
    step = max(timed(partial(plan.next_test, cases.iloc[r][list(tests)[r::9]]))[0] for r in range(9))
    ours = _costs(d, error, cases, d.simulate(cases)["tests"].tolist())
    theirs = _costs(d, error, cases, list(TwoAhead(network, faults, tests, error).tests_done(cases)))
    return (
        f"{name}, {len(faults)}, {len(tests)}",
        f"{plan.expected_cost:.1f} ± {plan.standard_error:.1f}",
        duration(seconds),
        duration(step),
        f"{n_cases:,}",
        f"{ours.mean():.1f}",
        f"{theirs.mean():.1f}",
        f"{(theirs - ours).mean():.1f} ± {(theirs - ours).sem():.1f}",
    )


def run(_):
    if importlib.util.find_spec("pyagrum") is None:
        print("Skipped pyAgrum: pip install pyagrum.")
    else:
        print_table(
            "hepar2 with 30% missing, per row", ("Work", "Ours", "pyAgrum", "Ratio", "Over one disease"), _posteriors()
        )
    header = ("Cost of a miss, a false alarm", "Expected cost", "Proved", "Time")
    print_table("Ten tests for PBC", header, list(_ten_tests())[1:])  # The first loads the kernels.
    problems = (("hepar2", ["PBC"], DISEASES, 2000), ("hepar2", DISEASES, (), 300), ("pathfinder", ["Fault"], (), 40))
    header = (
        "Network, faults, tests",
        "Expected cost",
        "Plan",
        "Slowest next test",
        "Cases",
        "Ours",
        "Two ahead",
        "Saved",
    )
    print_table("Every finding as a test", header, (many_tests(*problem) for problem in problems))
