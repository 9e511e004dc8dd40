"""The questions about cases on real networks and raw tables, and with bad input."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import logit
from scipy.stats import entropy

import pgm_discrim as pgd
from pgm_discrim.rows.evidence import Evidence
from tests import oracle
from tests.learning.estimators.test_classifier import raw_table
from tests.random_cases import network, table_1, votes

QUESTIONS = [
    pgd.explain,
    pgd.value_of_information,
    pgd.same_decision_probability,
    pgd.sufficient_reason,
    pgd.counterfactual,
]


def model_of(name, target):
    return pgd.MarkovClassifier.from_pgmpy(network(name), target)


def patients(model, n, missing):
    rows = model.sample(n, 0).drop(columns=model.target)
    return rows.mask(np.random.default_rng(0).random(rows.shape) < missing)


def test_the_value_of_information_on_hepar2_is_pyagrum_s():
    import pyagrum

    from benchmarks.networks import Agrum

    model = model_of("hepar2", "PBC")
    row = patients(model, 1, 0.3).iloc[0]
    values, engine = pgd.value_of_information(model, row).iloc[0], Agrum(network("hepar2"), "PBC")._engine
    engine.addAllTargets()
    engine.setEvidence(row.dropna().to_dict())
    for name in row.index[row.isna()][:8]:
        bits = pyagrum.InformationTheory(engine, "PBC", name).mutualInformationXY()
        assert values[name] == pytest.approx(bits * np.log(2), abs=1e-7)


def test_reasons_on_pathfinder_withstand_random_fillings_and_changes_change_the_decision():
    model = model_of("pathfinder", "Fault")
    rows, rng = patients(model, 12, 0), np.random.default_rng(0)
    found = pgd.sufficient_reason(model, rows)
    assert found.settled.all()
    assert found.cells.sum(axis=1).mean() < 20
    assert pgd.sufficient_reason(model, rows.where(found.cells)).cells.equals(found.cells)
    fillings = model.impute(rows.where(found.cells).loc[rows.index.repeat(100)], method="sample", seed=rng)
    assert (model.predict(fillings) == found.decision.loc[fillings.index]).all()
    for table in (rows, patients(model, 12, 0.3)):
        change = pgd.counterfactual(model, table)
        assert change.proved.all()
        assert (model.predict(change.rows) == change.decision).all()
        assert (change.decision != model.predict(table)).all()
    far = pgd.counterfactual(model, rows[:2], to=model.classes[7])
    assert far.proved.all()
    assert model.predict(far.rows).tolist() == [model.classes[7]] * 2


def test_a_search_that_runs_out_of_time_proves_nothing():
    f = pgd.DiscriminationFunction({i: [0, 1] for i in range(60)}, {(i,): [-1, 1] for i in range(60)})
    rows = pd.DataFrame(np.ones((1, 60))).mask(np.arange(60)[None] < 21)
    found = pgd.counterfactual(pgd.MarkovClassifier(f), rows, time_limit=0)
    assert (found.proved.item(), found.n_changed.item()) == (False, pd.NA)
    found = pgd.counterfactual(pgd.MarkovClassifier(f), rows, time_limit=1)
    assert (found.proved.item(), found.n_changed.item(), found.decision.item()) == (False, 20, -1)
    assert pgd.counterfactual(f, rows.fillna(1)).n_changed.item() == 30


def test_an_estimator_answers_about_raw_rows():
    table, labels = raw_table()
    with pytest.warns(pgd.PgmDiscrimWarning, match="Left out"):
        clf = pgd.FixedDiscriminationClassifier(random_state=0, informative_gaps=False).fit(table, labels)
    rows = table[:30].set_axis([f"r{i}" for i in range(30)])
    shares = pgd.explain(clf, rows)
    assert_allclose(shares.sum(axis=1) + shares.attrs["base_value"], logit(clf.predict_proba(rows)[:, 1]), atol=1e-8)
    assert not shares["age"][rows["age"].isna()].any()
    assert pgd.value_of_information(clf, {"member": True, "spent": 0}, ["id", "age", "size"]).idxmax(axis=1)[0] == "age"
    change = pgd.counterfactual(clf, rows, fixed=["id", "age"])
    assert (change.rows.dtypes.equals(rows.dtypes), change.rows["age"].equals(rows["age"])) == (True, True)
    assert (clf.predict(change.rows) != clf.predict(rows))[change.n_changed.notna()].all()
    assert change.n_changed.notna().sum() > 20
    assert pgd.same_decision_probability(clf, rows)[pgd.sufficient_reason(clf, rows).settled].eq(1).all()


def test_aode_answers_the_questions_that_need_no_single_f():
    X, y = votes()
    clf = pgd.FixedDiscriminationClassifier("generative", "aode", 0).fit(X[["V3", "V4", "V5", "V11"]], y)
    members = [oracle.Joint.of_model(model) for model in clf.models_]
    joint, row = oracle.Joint(members[0].state_names, sum(member.p for member in members)), {"V5": "y", "V11": "y"}
    p = joint.marginal(["V4", "Class"], row)
    information = entropy(p.sum(0)) + entropy(p.sum(1)) - entropy(p.ravel())
    assert pgd.value_of_information(clf, row)["V4"].item() == pytest.approx(information)
    same = p.sum(1) @ (p.argmax(1) == p.sum(0).argmax())
    assert pgd.same_decision_probability(clf, row, "V4").item() == pytest.approx(same)
    draws = pgd.inference.case_inference_of([m.coded for m in clf.models_]).draw_linked(
        Evidence(np.array([[-1, -1, 1, 1, -1]], dtype=np.int16).T), 20_000, np.random.default_rng(0)
    )
    assert draws[1].mean() == pytest.approx(p.sum(1)[1], abs=0.015)
    assert pgd.explain(clf, row).sum(axis=1).item() == pytest.approx(
        logit(p.sum(0)[1]) - logit(joint.marginal(["Class"])[1])
    )
    for question in (pgd.sufficient_reason, pgd.counterfactual):
        with pytest.raises(
            pgd.NoSingleModelError, match=r"AODE.*works with.*explain.*value_of_information and same_dec"
        ):
            question(clf, row)


@pytest.mark.parametrize("question", QUESTIONS, ids=lambda question: question.__name__)
def test_an_impossible_row_gets_one_warning_and_does_not_stop_the_others(question):
    model, rows = model_of("asia", "lung"), pd.DataFrame({"tub": ["yes", "no", "yes"], "either": "no"})
    with pytest.warns(pgd.ImpossibleRowsWarning, match="2 rows") as caught:
        found = question(model, rows)
    assert len(caught) == 1
    assert pd.DataFrame(getattr(found, "decision", found)).isna().all(axis=1).tolist() == [True, False, True]
    assert not len(getattr(empty := question(model, rows[:0]), "decision", empty))


def test_bad_input_is_named():
    asia, child, row = model_of("asia", "lung"), model_of("child", "Disease"), {"either": "no", "smoke": "no"}
    for attempt, message in (
        (lambda: pgd.explain(asia, row, scale="log_odds"), 'scale="probability"'),
        (lambda: pgd.explain(asia, row, scale="odds"), "scale must be"),
        (lambda: pgd.explain(asia, row, positive="yes", negative="yes"), "two different classes"),
        (lambda: pgd.explain(asia, row, seed="x"), "seed must be"),
        (lambda: pgd.explain(child, {"Sick": "yes"}), "positive="),
        (lambda: pgd.explain(table_1(), {1: 0, 2: 1}), "without a background needs a distribution over the predictors"),
        (lambda: pgd.value_of_information(network("asia"), row), "target="),
        (lambda: pgd.value_of_information(asia, row, ["xrays"]), "Did you mean 'xray'"),
        (lambda: pgd.same_decision_probability(child, {"Sick": "yes"}, threshold=0.5), "with positive="),
        (lambda: pgd.same_decision_probability(asia, row, tol=0), "tol must be"),
        (lambda: pgd.sufficient_reason(table_1(), {1: 0}), "complete rows"),
        (lambda: pgd.counterfactual(asia, row, to="maybe"), "'maybe'"),
        (lambda: pgd.counterfactual(asia, row, fixed=["age"]), "'age' is not a known variable"),
    ):
        with pytest.raises(pgd.PgmDiscrimError, match=message):
            attempt()


def test_a_node_that_restates_the_class_is_a_test_only_if_named():
    model = pgd.MarkovClassifier.from_pgmpy(pgd.example_network("asia"), "lung")
    row = {"smoke": "yes", "dysp": "yes"}
    assert pgd.value_of_information(model, row).iloc[0].idxmax() == "xray"
    assert pgd.value_of_information(model, row, ["either", "xray"]).iloc[0].idxmax() == "either"

    by_default = pgd.same_decision_probability(model, row).item()
    assert by_default == pgd.same_decision_probability(model, row, ["asia", "tub", "bronc", "xray"]).item()
    assert by_default != pgd.same_decision_probability(model, row, model.discrimination.variables).item()
