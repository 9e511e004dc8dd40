"""Which of two classes a threshold, a score or an explanation is about."""

import pickle

import pytest
from numpy.testing import assert_allclose

import pgm_discrim as pgd
from pgm_discrim.rows.polarity import positive_state
from tests.random_cases import asia_and_lung

SMOKER = {"smoke": "yes", "xray": "yes"}


@pytest.mark.parametrize(
    ("negative", "positive"),
    [
        ("no", "yes"),
        (" No", "maybe"),
        ("absent", "present"),
        (False, True),
        ("FALSE", "TRUE"),
        (0, 1),
        ("0", "2"),
        (-1, 1),
        ("N", "Y"),
        ("f", "t"),
        ("-", "+"),
        ("normal", "abnormal"),
        ("normal", "not normal"),
        ("benign", "malignant"),
        ("tested_negative", "tested_positive"),
        ("no-recurrence-events", "recurrence-events"),
        ("non smoker", "smoker"),
    ],
)
def test_the_other_of_a_negative_state_is_positive(negative, positive):
    assert positive_state([negative, positive]) == 1
    assert positive_state([positive, negative]) == 0


@pytest.mark.parametrize(
    "states", [("F", "M"), ("N", "S"), (1, 2), ("no", "normal"), ("triple negative", "luminal"), ("no", "yes", "maybe")]
)
def test_other_names_do_not_tell(states):
    assert positive_state(states) is None


def test_everything_speaks_of_the_disease_and_f_keeps_its_sign():
    asia, model = asia_and_lung()
    cases = model.sample(300, seed=0)[["smoke", "xray", "lung"]]
    assert model.predict(SMOKER, threshold=0.1).item() == "yes"
    assert pgd.explain(model, SMOKER)["xray"].item() == pytest.approx(0.49, abs=0.001)
    assert pgd.evaluate(model, cases).positive == "yes"
    assert pgd.credible_interval(asia, SMOKER, "lung", sample_size=500)["probability"].item() == pytest.approx(
        0.646, abs=0.001
    )
    assert pgd.check_monotone(model, {"smoke": ["no", "yes"]})["holds"].item()
    assert pgd.sensitivity(asia, SMOKER, "lung", threshold=0.1).attrs["positive"] == "yes"
    assert model.discrimination.classes == ("yes", "no")
    assert model.discrimination.terms["smoke",][0] > 0

    bronchitis = pgd.from_pgmpy(asia, "bronc")
    row = {"smoke": "yes", "either": "no", "dysp": "yes"}
    usual = {"smoke": "no", "either": "no", "dysp": "no"}
    assert_allclose(pgd.explain(bronchitis, row, usual).sum(axis=1), bronchitis(usual) - bronchitis(row))


def test_with_other_names_a_threshold_needs_its_class_and_tables_name_theirs():
    f = pgd.DiscriminationFunction({"a": [0, 1]}, {("a",): [-1.0, 1.0]}, classes=("left", "right"), target="side")
    model = pgd.MarkovClassifier(f)
    with pytest.raises(pgd.InputError, match="Name the one that threshold= is about with positive="):
        model.predict({"a": 0}, threshold=0.1)
    assert "side = right" in str(pgd.explain(model, {"a": 1}))
    assert "side = right" in str(pgd.check_monotone(model, {"a": "increasing"}))
    assert "side = right" in str(pgd.evaluate(model, model.sample(100, seed=0)))


def test_a_class_that_was_named_positive_stays_so(tmp_path):
    healthy = pgd.MarkovClassifier.from_pgmpy(pgd.example_network("asia"), "lung", positive="no")
    pgd.save(healthy, tmp_path / "m.json")
    for model in (healthy, pickle.loads(pickle.dumps(healthy)), pgd.load(tmp_path / "m.json")):
        assert model.predict(SMOKER, threshold=0.1).attrs["threshold_class"] == "no"
