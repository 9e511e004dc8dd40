"""Uncertain findings, against the whole joint table and against pgmpy."""

import math
import pickle
from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose
from pgmpy.factors.discrete import TabularCPD
from pgmpy.inference import VariableElimination
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import pgm_discrim as pgd
from pgm_discrim import Likelihood
from tests import oracle
from tests.random_cases import cpd, factor, network, random_bayesian, random_mixture, rngs, uncertain_rows, votes


def case(rng, n=8):
    """A model, its joint table, its predictors' states, and possible rows."""
    if rng.random() < 0.25:
        model, joint = random_mixture(rng)
    else:
        net, states = random_bayesian(rng, zeros=rng.choice([0, 0.3]))
        model = pgd.MarkovClassifier.from_pgmpy(net, "y")
        joint = oracle.Joint.of_factors(net.cpds, states)
    states = model.discrimination.state_names
    rows = uncertain_rows(rng, states, n)
    return model, joint, states, rows[[joint.weights([], row) > 0 for row in oracle.records(rows)]]


def is_open(cell, states):
    if isinstance(cell, Likelihood):
        return sum(cell.weights.get(state, cell.others) > 0 for state in states) > 1
    return cell is None


@given(rngs)
def test_posteriors(engine, rng):
    model, joint, _, rows = case(rng)
    assert_allclose(
        model.predict_proba(rows), joint.posteriors("y", rows).reshape(len(rows), len(model.classes)), atol=1e-12
    )


@given(rngs)
@settings(max_examples=30)
def test_information_shapley_values_and_same_decision_probability(engine, rng):
    model, joint, states, rows = case(rng, 4)
    information = pgd.value_of_information(model, rows, list(states))
    shares = pgd.explain(model, rows, positive=model.classes[0], scale="probability")
    asked = list(states)[:2]
    stands = pgd.same_decision_probability(model, rows, asked)
    for r, row in enumerate(oracle.records(rows)):
        for name in states:
            p = joint.marginal([name, "y"], row)
            apart = np.outer(p.sum(axis=1), p.sum(axis=0))
            nats = (p[p > 0] * np.log(p[p > 0] / apart[p > 0])).sum() * is_open(row[name], states[name])
            assert information[name].iloc[r] == pytest.approx(nats, abs=1e-10)
            others = [other for other in states if other != name]
            share = 0.0
            for size in range(len(states)):
                for kept in combinations(others, size):
                    before, after = (
                        joint.marginal(["y"], {v: row[v] for v in names})[0] for names in (kept, (*kept, name))
                    )
                    share += (after - before) / (len(states) * math.comb(len(others), size))
            assert shares[name].iloc[r] == pytest.approx(share, abs=1e-10)
        p = joint.marginal([*(name for name in asked if is_open(row[name], states[name])), "y"], row)
        p = p.reshape(-1, p.shape[-1])
        assert stands.iloc[r] == pytest.approx(p[p.argmax(axis=1) == p.sum(axis=0).argmax()].sum(), abs=1e-10)


@given(rngs)
def test_a_reason_holds_for_the_states_that_its_findings_allow_and_has_none_to_spare(rng):
    net, states = random_bayesian(rng)
    model = pgd.MarkovClassifier.from_pgmpy(net, "y")
    states = model.discrimination.state_names
    rows = uncertain_rows(rng, states, 6)
    everything = oracle.space(states)
    rule = {"threshold": 0.4, "positive": "a"} if rng.random() < 0.4 else {}
    decisions = model.predict(everything, **rule)
    reasons = pgd.sufficient_reason(model, rows, **rule)

    def settles(row, names, decision):
        allowed = np.ones(len(everything), dtype=bool)
        for name in (name for name in names if row[name] is not None):
            cell = row[name] if isinstance(row[name], Likelihood) else Likelihood.any_of(row[name])
            allowed &= (
                everything[name].map(lambda state, cell=cell: cell.weights.get(state, cell.others) > 0).astype(bool)
            )
        return (decisions[allowed] == decision).all()

    for r, row in enumerate(oracle.records(rows)):
        decision = reasons.decision[r]
        cells = set(reasons.cells.columns[reasons.cells.iloc[r]])
        assert reasons.settled[r] == settles(row, states, decision)
        if reasons.settled[r]:
            assert settles(row, cells, decision)
            assert not any(settles(row, cells - {name}, decision) for name in cells)


@given(rngs)
@settings(max_examples=30)
def test_the_smallest_change_leaves_uncertain_findings_as_they_are(rng):
    net, states = random_bayesian(rng)
    model = pgd.MarkovClassifier.from_pgmpy(net, "y")
    joint = oracle.Joint.of_factors(net.cpds, states)
    rows = uncertain_rows(rng, model.discrimination.state_names, 4)
    changes = pgd.counterfactual(model, rows)
    assert changes.proved.all()
    for r, row in enumerate(oracle.records(rows)):
        hard = {
            name: np.array(states[name])[
                joint.weights([name], {name: Likelihood.any_of(cell) if isinstance(cell, str) else cell}) > 0
            ][0]
            for name, cell in row.items()
            if not is_open(cell, states[name])
        }
        sizes = [
            sum(new != hard[name] for name, new in zip(hard, filling, strict=True))
            for filling in product(*(states[name] for name in hard))
            if joint.marginal(["y"], row | dict(zip(hard, filling, strict=True))).argmax()
            != joint.marginal(["y"], row).argmax()
        ]
        assert changes.n_changed.fillna(-1)[r] == min(sizes, default=-1)


def test_sampled_answers_follow_the_likelihood():
    hepar2 = network("hepar2")
    model = pgd.MarkovClassifier.from_pgmpy(hepar2, "PBC")
    row = {"sex": "female", "itching": "present"}
    soft = row | {"ama": Likelihood({"present": 0.9, "absent": 0.1})}
    child = hepar2.copy()
    child.add_edge("ama", "report")
    child.add_cpds(
        cpd({"ama": ["present", "absent"], "report": ["+", "-"]}, "report", ["ama"], [[0.9, 0.1], [0.1, 0.9]])
    )
    ours = pgd.same_decision_probability(model, soft, tol=0.002)
    theirs = pgd.same_decision_probability(child, row | {"report": "+"}, target="PBC", tol=0.002, seed=1)
    assert ours.attrs["standard_error"] > 0
    assert ours.item() == pytest.approx(theirs.item(), abs=0.01)


def test_virtual_evidence_agrees_with_pgmpy():
    asia = network("asia")
    states = {name: ["yes", "no"] for name in asia}
    virtual = [
        cpd(states, "xray", [], [0.7, 0.3]),
        cpd(states, "smoke", [], [0.2, 0.8]),
        cpd(states, "lung", [], [0.6, 0.4]),
    ]
    model = pgd.MarkovClassifier.from_pgmpy(asia, "lung")
    rows = [{"dysp": "yes"}, {"asia": "yes", "smoke": "no"}]
    for used in (virtual[:1], virtual):
        expected = [VariableElimination(asia).query(["lung"], row, virtual_evidence=used).values for row in rows]
        assert_allclose(model.predict_proba(rows, virtual_evidence=used), expected, atol=1e-12)
    expected = model.predict_proba({"xray": Likelihood({"yes": 7, "no": 3})})
    for same in (factor({"xray": ["no", "yes"]}, ["xray"], [3, 7]), TabularCPD("xray", 2, [[0.7], [0.3]])):
        assert_allclose(model.predict_proba({}, virtual_evidence=[same]), expected)
    twice = model.predict_proba({"xray": Likelihood({"yes": 1, "no": 2})}, virtual_evidence=virtual[:1])
    assert_allclose(twice, model.predict_proba({"xray": Likelihood({"yes": 7, "no": 6})}))
    with pytest.warns(pgd.ImpossibleRowsWarning):
        assert (
            model.predict_proba({"xray": "no"}, virtual_evidence=[cpd(states, "xray", [], [1, 0])])
            .isna()
            .all(axis=None)
        )


@pytest.mark.parametrize(
    ("virtual", "message"),
    [
        ([Likelihood({"yes": 1})], "goes in the row itself"),
        (
            [factor({"xray": ["yes", "no"], "tub": ["yes", "no"]}, ["xray", "tub"], np.ones((2, 2)))],
            "about one variable",
        ),
        ([factor({"xrai": ["yes", "no"]}, ["xrai"], [1, 2])], "Did you mean 'xray'"),
        ([factor({"xray": ["yes", "maybe"]}, ["xray"], [1, 2])], "one entry for each of 'yes', 'no'"),
        ([factor({"xray": ["yes", "no"]}, ["xray"], [0, 0])], "all zeros"),
    ],
)
def test_bad_virtual_evidence(virtual, message):
    with pytest.raises(pgd.PgmDiscrimError, match=message):
        pgd.MarkovClassifier.from_pgmpy(network("asia"), "lung").predict_proba({}, virtual_evidence=virtual)


@pytest.mark.parametrize("dtype", [object, "category", "string"])
def test_text_with_a_bar_means_either_unless_it_is_a_state(dtype):
    f = pgd.DiscriminationFunction({"a": ["x", "y", "z", "x|z"]}, {("a",): [0.0, 1.0, 2.0, 3.0]})
    model = pgd.MarkovClassifier(f)
    probabilities = model.predict_proba(pd.DataFrame({"a": pd.Series(["x|y", " Y | x", "x|z"] * 4, dtype=dtype)}))
    assert_allclose(probabilities[:3], model.predict_proba({"a": [Likelihood.any_of("x", "y")] * 2 + ["x|z"]}))
    assert probabilities.iloc[2, 1] == pytest.approx(1 / (1 + math.exp(-3)))
    with pytest.raises(pgd.UnknownStateError, match=r"'x\|w' at row 0"):
        model.predict_proba({"a": "x|w"})


def test_more_different_findings_than_an_int16_can_count():
    model = pgd.MarkovClassifier.from_pgmpy(network("asia"), "lung")
    odds = np.linspace(0.01, 0.99, 40_000)
    rows = pd.DataFrame({"xray": [Likelihood({"yes": ratio, "no": 1.0}) for ratio in odds.tolist()]})
    joint = model.marginal(["xray", "lung"]).values
    expected = (odds * joint[0, 0] + joint[1, 0]) / (odds * joint[0].sum() + joint[1].sum())
    assert_allclose(model.predict_proba(rows)["yes"], expected, atol=1e-12)
    with pgd.set_limits(memory=10**6), pytest.raises(pgd.TooLargeError, match="fewer rows"):
        model.predict_proba(rows)


def test_weights_that_would_underflow_together(engine):
    states = {name: [0, 1] for name in "abcd"}
    model = pgd.MarkovClassifier(
        pgd.DiscriminationFunction(states, {(name,): [0.0, 1.0] for name in states}),
        {(name,): [-np.inf, 0.0] for name in states},
    )
    probabilities = model.predict_proba(dict.fromkeys(states, Likelihood({0: 1.0, 1: 1e-120})))
    assert probabilities.iloc[0, 1] == pytest.approx(1 / (1 + math.exp(-4)))


def test_the_estimators_take_them():
    X, y = (part[:150] for part in votes())
    X = X[["V3", "V4", "V5"]].astype(object)
    row = {"V3": "y", "V5": "n"}
    soft = Likelihood({"y": 0.9, "n": 0.2})
    regression = make_pipeline(OneHotEncoder(), LogisticRegression())
    for estimator in (
        pgd.FixedDiscriminationClassifier(random_state=0),
        pgd.FixedDiscriminationClassifier(structure="aode", random_state=0),
        pgd.MarginalizingClassifier(regression, random_state=0),
    ):
        estimator.set_params(informative_gaps=False).fit(X, y)
        each = np.vstack([estimator.predict_proba(row | {"V4": state}) for state in "yn"])
        share = (estimator.predict_proba(row | {"V4": None})[0, 0] - each[1, 0]) / (each[0, 0] - each[1, 0])
        weights = np.array([0.9 * share, 0.2 * (1 - share)])
        assert_allclose(estimator.predict_proba(row | {"V4": soft})[0], weights @ each / weights.sum(), atol=1e-10)
        assert_allclose(estimator.predict_proba(row | {"V4": Likelihood.none_of("n")})[0], each[0], atol=1e-12)
        shares = pgd.explain(estimator, row | {"V4": soft}, scale="probability")
        assert shares["V4"].item() > 0.05
        assert pgd.value_of_information(estimator, row | {"V4": soft})["V4"].item() > 0.01


def test_a_report_names_the_finding():
    row = {"ESR": "a200_50|a49_15", "ama": Likelihood({"present": 4, "absent": 1}), "sex": "female"}
    report = pgd.case_report(network("hepar2"), row, target="PBC", variables=["ama", "ggtp"])
    text = " ".join(str(report).split())
    facts = report.to_dict()
    assert "3 findings and 66 missing values" in text
    assert "ama = present (likelihood 4) or absent (likelihood 1) (+" in text
    assert (facts["uncertain"], facts["notes"], facts["next_tests"][0]["variable"]) == (["ama", "ESR"], [], "ama")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Likelihood({"yes": 0, "no": 0}), "all zeros"),
        (lambda: Likelihood({}), "all zeros"),
        (lambda: Likelihood({"yes": -1}), "'yes' must be a finite number"),
        (lambda: Likelihood({"yes": math.nan}), "'yes' must be a finite number"),
        (lambda: Likelihood([0.8, 0.2]), "takes {state: weight}"),
        (lambda: Likelihood.any_of(["yes", "no"]), "an argument of its own"),
        (lambda: Likelihood({"yess": 1}), "At row 0: 'xray' has the value 'yess'"),
        (lambda: Likelihood({"yes": 1, "YES": 2}), "two weights"),
        (lambda: Likelihood.none_of("yes", "no"), "rules out every state of 'xray'"),
    ],
)
def test_bad_findings(make, message):
    with pytest.raises(pgd.PgmDiscrimError, match=message):
        pgd.MarkovClassifier.from_pgmpy(network("asia"), "lung").predict_proba({"xray": make()}, on_unknown="missing")


def test_where_it_has_no_meaning_the_error_says_so():
    model = pgd.MarkovClassifier.from_pgmpy(network("asia"), "bronc")
    rows = model.sample(30, 0).astype(object)
    soft = Likelihood({"yes": 0.8, "no": 0.2})
    rows.loc[3, "dysp"] = soft
    for call in (
        lambda: model.discrimination(rows),
        lambda: model.impute(rows),
        lambda: model.log_probability(rows, on_unknown="missing"),
        lambda: model.marginal("bronc", {"dysp": soft}),
        lambda: pgd.explain(model, rows, rows[4:]),
        lambda: pgd.FixedDiscriminationEstimator("bronc").fit(network("asia"), rows),
        lambda: pgd.fit_fixed_discrimination(model, rows),
        lambda: pgd.FixedDiscriminationClassifier().fit(rows[["dysp", "smoke"]], rows["bronc"]),
    ):
        with pytest.raises(pgd.InputError, match=r"'dysp' has an uncertain finding.*cannot be used here"):
            call()


def test_findings_compare_print_and_pickle():
    findings = [Likelihood({"a": 0.5, "b": 2}), Likelihood.any_of("a", "b"), Likelihood.none_of("a", "b")]
    assert len({*findings, *pickle.loads(pickle.dumps(findings))}) == 3
    assert [eval(repr(finding)) for finding in findings] == findings
    assert [str(finding) for finding in findings[1:]] == ["a or b", "not a nor b"]
