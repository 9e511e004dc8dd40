"""Each question about a case, against enumeration on small networks with zeros, ties, hidden nodes and thresholds."""

import math
from itertools import combinations, product
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose
from scipy.stats import entropy

import pgm_discrim as pgd
from pgm_discrim.cases import counterfactuals, shapley
from pgm_discrim.cases import same_decision as stability
from pgm_discrim.inference import cases as case_inference
from pgm_discrim.inference.choice import MethodChoice
from tests import oracle
from tests.random_cases import (
    bayesian,
    cpd,
    random_bayesian,
    random_function,
    random_mixture,
    random_states,
    random_terms,
    rngs,
)

pytestmark = pytest.mark.filterwarnings("ignore::pgm_discrim.ImpossibleRowsWarning")


def random_rule(rng, classes):
    threshold = rng.choice([None, None, 0.0, 0.27, 0.43, 0.81, 1.0])
    return {} if threshold is None else {"threshold": threshold, "positive": classes[rng.integers(len(classes))]}


def decided(weights, classes, threshold=None, positive=None):
    """The class for some weights, or None if all are zero."""
    if not weights.any():
        return None
    if threshold is None:
        return classes[weights.argmax()]
    k = classes.index(positive)
    others = np.where(np.arange(len(classes)) == k, -1, weights)
    return positive if weights[k] / weights.sum() > threshold else classes[others.argmax()]


class Case:
    """A random network's model or a mixture, its joint table, and possible rows with gaps."""

    def __init__(self, rng, n_rows=5, missing=0.35):
        if rng.random() < 0.25:
            self.model, whole = random_mixture(rng, zeros=rng.choice([0, 0.3]), scale=2.0)
        else:
            network, states = random_bayesian(rng, zeros=rng.choice([0, 0.4]))
            network.latents = {"x1"} if rng.random() < 0.3 else set()
            self.model = pgd.MarkovClassifier.from_pgmpy(network, "y")
            whole = oracle.Joint.of_factors(network.cpds, states)
        self.states, self.classes = self.model.discrimination.state_names, list(self.model.classes)
        self.joint = oracle.Joint(self.states | {"y": self.classes}, whole.marginal([*self.states, "y"]))
        rows = self.model.sample(n_rows, rng).drop(columns="y").astype(object)
        self.rows = rows.mask(rng.random(rows.shape) < missing).set_axis(range(10, 10 + n_rows))
        self.records = [{v: x for v, x in row.items() if not pd.isna(x)} for row in oracle.records(self.rows)]
        self.rule = random_rule(rng, self.classes)

    def decide(self, weights):
        return decided(weights, self.classes, **self.rule)

    def decision(self, row):
        return self.decide(self.joint.weights(["y"], row))

    def fillings(self, row, names=None):
        gaps = [name for name in names or self.states if name not in row]
        return [row | dict(zip(gaps, cell, strict=True)) for cell in product(*(self.states[name] for name in gaps))]


def shapley_values(case, row, worth):
    values = dict.fromkeys(case.states, 0.0)
    for name in row:
        others = [other for other in row if other != name]
        for size in range(len(row)):
            for subset in combinations(others, size):
                before, after = (case.joint.marginal(["y"], {v: row[v] for v in s}) for s in (subset, (*subset, name)))
                values[name] += (worth(after) - worth(before)) / (len(row) * math.comb(len(others), size))
    return values


@settings(max_examples=40)
@given(rngs)
def test_shapley_values_are_exact_and_add_up(rng):
    case = Case(rng, 3)
    values = pgd.explain(case.model, case.rows, positive="b")
    zeros = any(not np.isfinite(term).all() for term in case.model.discrimination.terms.values())
    zeros |= not np.isfinite(case.model.discrimination.intercept).all()
    assert values.attrs["scale"] == ("probability" if zeros else "log_odds")

    def worth(p):
        return p[1] if zeros else math.log(p[1] / np.delete(p, 1).sum())

    assert (values.attrs["standard_error"], values.index.tolist()) == (0.0, [10, 11, 12])
    assert values.attrs["base_value"] == pytest.approx(worth(case.joint.marginal(["y"])))
    for r, row in enumerate(case.records):
        assert values.iloc[r].to_dict() == pytest.approx(shapley_values(case, row, worth), abs=1e-10)
    if not zeros:
        pair = pgd.explain(case.model, case.rows[:1], positive="a", negative="b", scale="probability")
        expected = shapley_values(case, case.records[0], lambda p: p[0] / (p[0] + p[1]))
        assert pair.iloc[0].to_dict() == pytest.approx(expected, abs=1e-10)


@settings(max_examples=25)
@given(rngs)
def test_sampled_shapley_values_add_up_and_fall_within_their_error(rng):
    case, options = Case(rng, 3, missing=0.1), {"positive": "a", "scale": "probability"}
    exact = pgd.explain(case.model, case.rows, **options)
    with mock.patch.object(shapley, "MOST_EXACT", 0):
        sampled = pgd.explain(case.model, case.rows, tol=0.002, **options)
        assert sampled[2:].equals(pgd.explain(case.model, case.rows[2:], tol=0.002, **options))
    assert sampled.attrs["standard_error"] <= 0.002
    assert_allclose(sampled, exact, atol=4 * sampled.attrs["standard_error"] + 1e-12)
    assert_allclose(sampled.sum(axis=1), exact.sum(axis=1), atol=1e-12)


def test_the_stated_error_is_the_spread_of_sampled_values():
    rng = np.random.default_rng(0)
    f = random_function(rng, 2, random_states(rng, 6, fewest=2), count=8)
    model = pgd.MarkovClassifier(f, random_terms(rng, f.state_names, count=6))
    row = model.sample(1, 0)
    with mock.patch.object(shapley, "MOST_EXACT", 0):
        runs = [pgd.explain(model, row, tol=0.02, seed=seed) for seed in range(100)]
    stated = np.mean([run.attrs["standard_error"] for run in runs])
    assert pd.concat(runs).std().max() == pytest.approx(stated, rel=0.25)


@pytest.mark.parametrize("gap_by_gap", [False, True])
@given(rngs)
def test_the_value_of_information_is_the_fall_in_entropy(gap_by_gap, rng):
    case = Case(rng, missing=0.5)
    with pytest.MonkeyPatch.context() as patch:
        if gap_by_gap:
            patch.setattr(MethodChoice, "tree_within", lambda *_: None)
            patch.setattr(case_inference, "SLOW_MARGINALS", -1)
            patch.setattr(type(case.model.coded.methods.by_row), "cost", lambda _, q, rows: np.full(len(rows), q.task))
        values = pgd.value_of_information(case.model, case.rows, list(case.states))
    for r, row in enumerate(case.records):
        for name in case.states:
            p = case.joint.marginal([name, "y"], row)
            expected = 0 if name in row else entropy(p.sum(0)) + entropy(p.sum(1)) - entropy(p.ravel())
            assert values.iloc[r][name] == pytest.approx(expected, abs=1e-12)
    assert pgd.value_of_information(case.model, case.rows, "x0").columns.tolist() == ["x0"]


@pytest.mark.parametrize("sampled", [False, True])
@given(rngs)
def test_the_same_decision_probability_sums_over_fillings(sampled, rng):
    case = Case(rng, missing=0.6)
    names = None if rng.random() < 0.5 else rng.permutation(list(case.states))[:2].tolist()
    with mock.patch.object(stability, "_MOST_FILLINGS", 0 if sampled else 2**12):
        found = pgd.same_decision_probability(case.model, case.rows, names, **case.rule, tol=0.01)
    error = found.attrs["standard_error"]
    assert error <= 0.01 * sampled
    for value, row in zip(found, case.records, strict=True):
        same = [case.joint.weights([], x) for x in case.fillings(row, names) if case.decision(x) == case.decision(row)]
        assert value == pytest.approx(sum(same) / case.joint.weights([], row), abs=4 * error + 1e-12)


def decisions_of(f, rule):
    """The decision at every complete row, by f's own tables: None where they rule every class out."""
    logs = oracle.dense(
        f.state_names, {f.coded.domain.names(t.scope): t.values for t in f.coded.tables}, [len(f.classes)]
    )
    with np.errstate(invalid="ignore"):
        weights = np.nan_to_num(np.exp(logs - logs.max(axis=-1, keepdims=True)))
    picks = [decided(row, f.classes, **rule) for row in weights.reshape(-1, len(f.classes))]
    return np.array(picks, dtype=object).reshape(logs.shape[:-1])


def settles(f, decisions, cells, decision):
    index = tuple(own.index(cells[name]) if name in cells else slice(None) for name, own in f.state_names.items())
    return set(np.ravel(decisions[index])) <= {decision, None}


def check_reasons(f, found, records, rule):
    decisions = decisions_of(f, rule)
    for r, row in enumerate(records):
        decision, cells = found.decision.iloc[r], {v: row[v] for v in found.cells if found.cells[v].iloc[r]}
        assert found.settled.iloc[r] == settles(f, decisions, row, decision)
        assert settles(f, decisions, cells, decision) if found.settled.iloc[r] else not cells
        assert not any(settles(f, decisions, {v: x for v, x in cells.items() if v != u}, decision) for u in cells)


@settings(max_examples=150)
@given(rngs)
def test_a_reason_settles_the_decision_with_no_cell_to_spare(rng):
    case = Case(rng, 8, missing=0.2)
    found = pgd.sufficient_reason(case.model, case.rows, **case.rule)
    assert found.decision.tolist() == list(map(case.decision, case.records))
    check_reasons(case.model.discrimination, found, case.records, case.rule)


def tied_function(rng):
    """Whole numbers make many exact ties, and a few cells rule a class out."""
    states, k = random_states(rng, 6), rng.integers(2, 5)
    terms = {scope: np.round(values) for scope, values in random_terms(rng, states, (k,) * int(k > 2), count=7).items()}
    for values in terms.values():
        values[rng.random(values.shape) < 0.03] = -np.inf
    return pgd.DiscriminationFunction(states, terms, classes=list("abcd")[:k])


def check_changes(found, records, decide, states, to, fixed):
    for r, row in enumerate(records):
        own, free = decide(row), [name for name in row if name not in fixed]
        trials = (row | dict(zip(free, cell, strict=True)) for cell in product(*(states[name] for name in free)))
        sizes = [
            sum(x[v] != row[v] for v in row)
            for x in trials
            if (decide(x) == to if to else decide(x) not in (own, None))
        ]
        changed = {name: x for name, x in found.rows.iloc[r].items() if not pd.isna(x)}
        assert changed.keys() == row.keys()
        assert found.proved.iloc[r] == (own is not None)
        if own is None or not sizes:
            assert (found.n_changed.iloc[r] is pd.NA, found.decision.iloc[r], changed) == (True, None, row)
            continue
        assert found.n_changed.iloc[r] == min(sizes) == sum(changed[v] != row[v] for v in free)
        assert all(changed[name] == row[name] for name in fixed if name in row)
        assert found.decision.iloc[r] == decide(changed) == (to or decide(changed))
        assert to or decide(changed) not in (own, None)


@pytest.mark.parametrize("solver", [False, True])
@given(rngs)
def test_reasons_and_changes_of_a_function_with_ties(solver, rng):
    f = tied_function(rng)
    rule = random_rule(rng, f.classes)
    rows, decisions = oracle.space(f.state_names).sample(4, replace=True, random_state=0), decisions_of(f, rule)
    possible = rows[pd.notna(f.predict(rows))]
    check_reasons(f, pgd.sufficient_reason(f, possible, **rule), oracle.records(possible), rule)
    to, fixed = "b" if solver or rng.random() < 0.3 else None, ["x0"] * rng.integers(2)
    with mock.patch.object(counterfactuals, "_WORTH_A_SOLVER", 0 if solver else 2**16):
        found = pgd.counterfactual(f, rows, to=to, fixed=fixed, **rule)

    def decide(row):
        return decisions[tuple(own.index(row[name]) for name, own in f.state_names.items())]

    check_changes(found, oracle.records(rows), decide, f.state_names, to, fixed)


@settings(max_examples=80)
@given(rngs)
def test_the_fewest_changes_to_rows_with_gaps(rng):
    case = Case(rng, 4, missing=0.3)
    to, fixed = rng.choice([None, "a", "b"]), ["x0"] * rng.integers(2)
    found = pgd.counterfactual(case.model, case.rows, to=to, fixed=fixed, **case.rule)
    rows = oracle.space({name: [*own, None] for name, own in case.states.items()})
    chances = dict(
        zip(rows.fillna("").itertuples(index=False), case.model.predict_proba(rows).fillna(0).to_numpy(), strict=True)
    )

    def decide(row):  # Prediction has its own tests. Here it says which zeros a changed row runs into.
        return case.decide(chances[tuple(row.get(name, "") for name in case.states)])

    check_changes(found, case.records, decide, case.states, to, fixed)


def test_a_tie_that_rounding_blurs_goes_to_the_earlier_class():
    states = {"y": ["no", "yes"], "a": [0, 1], "b": [0, 1]}
    tables = [cpd(states, "y", [], [0.5, 0.5]), cpd(states, "a", "y", [[0.7, 0.3], [0.3, 0.7]])]
    model = pgd.MarkovClassifier.from_pgmpy(bayesian([*tables, cpd(states, "b", "y", [[0.7, 0.3], [0.3, 0.7]])]), "y")
    found = pgd.sufficient_reason(model, {"a": [0, 1], "b": None})
    assert (found.decision.tolist(), found.settled.tolist()) == (["no", "yes"], [True, False])
