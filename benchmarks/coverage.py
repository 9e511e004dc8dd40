"""How often the stated errors hold the truth: a plan's cost, and each interval of ``evaluate``."""

from functools import cache

import numpy as np
import pandas as pd
from pgmpy.factors.discrete import TabularCPD
from pgmpy.models import DiscreteBayesianNetwork
from scipy.special import expit, logit

import pgm_discrim as pgd
from benchmarks.common import print_table
from pgm_discrim.evaluation.scores import score_table

N_PROBLEMS = 200
N_SAMPLES = 2000
POPULATION = 2_000_000


class RareFault:
    """A rare fault with a cheap screen and many dear tests, all independent given the fault.

    The tests are of a few kinds, so the numbers of positive and negative results of each kind are all that a plan needs
    to know. Dynamic programming over those gives the exact optimum, although the tests have 3^20 partial rows.
    """

    def __init__(self, prior, kinds, miss, false_alarm):
        """Each kind of test is (how many there are, price, sensitivity, share of false positives)."""
        self.prior, self.kinds, self.miss, self.false_alarm = prior, kinds, miss, false_alarm
        self.kind_of = {f"t{k}_{i}": k for k, (n_tests, *_) in enumerate(kinds) for i in range(n_tests)}
        network = DiscreteBayesianNetwork([("fault", test) for test in self.kind_of])
        states = {name: ["yes", "no"] for name in network}
        network.cpds = [TabularCPD("fault", 2, [[prior], [1 - prior]], state_names={"fault": states["fault"]})]
        for test, k in self.kind_of.items():
            positive = np.array(kinds[k][2:])
            names = {test: states[test], "fault": states["fault"]}
            network.cpds.append(TabularCPD(test, 2, [positive, 1 - positive], ["fault"], [2], state_names=names))
        prices = {test: kinds[k][1] for test, k in self.kind_of.items()}
        self.diagnosis = pgd.Diagnosis(network, "fault", tests=prices, errors={"yes": miss, "no": false_alarm})

    @classmethod
    def drawn(cls, rng):
        screen = (1, rng.uniform(1, 6), rng.uniform(0.85, 0.99), 10 ** rng.uniform(-3.3, -1.5))
        dear = [(n, rng.uniform(150, 700), right, 1 - right) for n in (10, 9) for right in [rng.uniform(0.65, 0.85)]]
        return cls(10 ** rng.uniform(-3.3, -2), [screen, *dear], rng.uniform(1e4, 4e4), rng.uniform(5e3, 2e4))

    def _weights(self, tally):
        """p(fault, results) and p(no fault, results), from each kind's numbers of (positives, negatives)."""
        weights = np.array([self.prior, 1 - self.prior])
        for (_, _, *positive), (n_yes, n_no) in zip(self.kinds, tally, strict=True):
            weights *= np.array(positive) ** n_yes * (1 - np.array(positive)) ** n_no
        return weights

    def _risk(self, tally):
        return min(self._weights(tally) * [self.miss, self.false_alarm])

    @staticmethod
    def _after(tally, k):
        n_yes, n_no = tally[k]
        return [(*tally[:k], counts, *tally[k + 1 :]) for counts in ((n_yes + 1, n_no), (n_yes, n_no + 1))]

    def optimum(self):
        @cache
        def least(tally):
            costs = [self._risk(tally)]
            for k, (n_tests, price, *_) in enumerate(self.kinds):
                paid = price * self._weights(tally).sum()
                if sum(tally[k]) < n_tests and paid < costs[0]:
                    costs.append(paid + sum(map(least, self._after(tally, k))))
            return min(costs)

        return least(((0, 0),) * len(self.kinds))

    def cost_of(self, plan):
        """The exact cost of asking the plan for the next test in each row. Rows that differ only in which tests of a
        kind gave which result count as one.
        """

        @cache
        def following(tally):
            row = {}
            for k, (n_yes, n_no) in enumerate(tally):
                row |= {f"t{k}_{i}": "yes" if i < n_yes else "no" for i in range(n_yes + n_no)}
            if (test := plan.next_test(row)) is None:
                return self._risk(tally)
            k = self.kind_of[test]
            return self.kinds[k][1] * self._weights(tally).sum() + sum(map(following, self._after(tally, k)))

        return following(((0, 0),) * len(self.kinds))


def plan_costs(n_problems, time_limit):
    """For each random problem: the stated cost and error, the policy's true cost, and the optimum."""
    rng = np.random.default_rng(0)
    lines = []
    while len(lines) < n_problems:
        problem = RareFault.drawn(rng)
        plan = problem.diagnosis.plan(time_limit=time_limit, seed=len(lines))
        if not plan.optimal:
            lines.append((plan.expected_cost, plan.standard_error, problem.cost_of(plan), problem.optimum()))
    return pd.DataFrame(lines, columns=["cost", "error", "truth", "optimum"])


def _plan_line(time_limit):
    found = plan_costs(N_PROBLEMS, time_limit)
    rounding = 1e-9 * found["cost"]
    too_low = found["cost"] + found["error"] + rounding < found["optimum"]
    covered = (found["cost"] - found["truth"]).abs() <= 2 * found["error"] + rounding
    relative = found["error"] / found["cost"]
    return (
        f"{time_limit:g} s",
        too_low.sum(),
        f"{covered.mean():.1%}",
        f"{relative.median():.1%}",
        f"{relative.max():.1%}",
    )


def scored_rows(rng, n_rows, prevalence, separation, slope=1.0, n_positives=None):
    """``score_table`` for a normal marker whose classes lie so far apart. A ``slope`` of 1 is well calibrated."""
    labels = rng.random(n_rows) < prevalence if n_positives is None else np.arange(n_rows) < n_positives
    marker = rng.normal(separation * labels)
    risks = expit(logit(prevalence) + slope * separation * (marker - separation / 2))
    chances = np.array([1 - risks, risks]).clip(1e-300)
    return score_table(np.log(chances), chances, labels.astype(np.intp), (risks > prevalence).astype(np.intp), 1)


def interval_coverage(n_rows, prevalence, separation, slope=1.0, n_positives=None, n_samples=N_SAMPLES):
    """For each score, the share of samples whose interval holds its true value, among those that have one."""
    rng = np.random.default_rng(0)
    truth = scored_rows(rng, POPULATION, prevalence, separation, slope)["value"]
    if slope == 1:
        truth["calibration_error"] = 0.0
    held = []
    for _ in range(n_samples):
        table = scored_rows(rng, n_rows, prevalence, separation, slope, n_positives)
        held.append(truth.between(table["low"], table["high"]).where(table["low"].notna()).astype(float))
    return pd.DataFrame(held).mean()


def run(_):
    header = ("Time limit", "Under the optimum", "Within 2 errors", "Median error", "Largest error")
    print_table(f"{N_PROBLEMS} plans for a rare fault with 20 tests", header, map(_plan_line, (0.1, 1.0)))
    settings = {
        "300 rows, 30% positive": (300, 0.3, 1.5),
        "The same, overconfident": (300, 0.3, 1.5, 2.0),
        "40 rows, 50% positive": (40, 0.5, 1.5),
        "300 rows, 10 positives expected": (300, 10 / 300, 1.5),
        "300 rows, 3 positives expected": (300, 3 / 300, 1.5),
        "The same, AUC 0.96": (300, 3 / 300, 2.5),
        **{f"300 rows, just {n} positives": (300, n / 300, 1.5, 1.0, n) for n in (3, 5, 10)},
    }
    table = pd.DataFrame({name: interval_coverage(*setting) for name, setting in settings.items()}).T
    lines = [(name, *(f"{share:.1%}" for share in line)) for name, line in table.iterrows()]
    print_table("Coverage of evaluate's 95% intervals", ("Sample", *table.columns), lines)
