"""``compare``, ``analyze``, ``simplify`` and ``evaluate`` with curves and densities, against ``predict_proba``."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit, rel_entr
from sklearn.metrics import log_loss

import pgm_discrim as pgd
from tests.audit.numbered_models import CLASSES, LABELLED, ROWS, WITH_GAPS, fitted, grid_of, lab_test, step, with_curves
from tests.core.test_curves import SCORE


def probabilities(classifier, rows):
    if isinstance(classifier, pgd.DiscriminationFunction):
        classifier = pgd.MarkovClassifier(classifier)
    return classifier.predict_proba(rows)[["no", "yes"]].to_numpy()


def divergence(a, b):
    return rel_entr(a, b).sum(axis=1).mean()


def assert_compared_as_predicted(a, b, rows):
    found = pgd.compare(a, b, rows)
    first = probabilities(a, rows)
    second = probabilities(b, rows)
    differs = first.argmax(axis=1) != second.argmax(axis=1)
    assert_allclose([1 - found.agreement, found.divergence], [differs.mean(), divergence(first, second)], atol=1e-12)
    losses = [log_loss(rows["ill"], first), log_loss(rows["ill"], second)]
    assert_allclose([found.log_loss["first"], found.log_loss["second"]], losses)
    assert_real_witness(found, a, b)
    assert "nan" not in str(found)
    json.dumps(found.to_dict())
    return found, differs


def assert_real_witness(found, a, b):
    assert found.same_decisions is False
    first, second = (probabilities(side, found.witness).argmax() for side in (a, b))
    assert first != second


def test_compare_scores_each_side_on_the_raw_numbers():
    other = SCORE + with_curves(1.2, age=-0.02)
    found, differs = assert_compared_as_predicted(SCORE, other, LABELLED)  # The same bins, and other curves.
    assert found.disagreements["age"].sort_index().equals(ROWS["age"][differs])
    assert_compared_as_predicted(fitted(), pgd.fit_fixed_discrimination(other, ROWS[::-2]), WITH_GAPS)
    assert_compared_as_predicted(step("age", 65, 2) - 1, fitted(), LABELLED)
    assert_compared_as_predicted(SCORE.contrast("no", "yes"), with_curves(-3.001, age=0.05), LABELLED)


def test_equal_decisions_are_proved_for_all_numbers():
    for other in (3 * SCORE, SCORE / 7, fitted(), SCORE.contrast("no", "yes")):
        assert pgd.compare(SCORE, other, ROWS).same_decisions is True
    assert pgd.compare(fitted(), SCORE).same_decisions is True

    # Neither curve can outweigh the step, although the two go opposite ways.
    rising = step("age", 65, 4) - 2 + with_curves(crp=([0, 50], [-1, 1]))
    falling = step("age", 65, 9) - 3 + with_curves(crp=([0, 20], [2, -2]))
    assert pgd.compare(rising, falling, ROWS).same_decisions is True


@pytest.mark.parametrize(
    "change",
    [
        with_curves(1e-4),
        with_curves(age=1e-6),
        with_curves(crp=([500, 600], [0, 1])),
        with_curves(age=([62, 62.01, 62.02], [0, -3, 0])),
    ],
)
def test_a_difference_that_no_row_shows_is_never_called_none(change):
    found = pgd.compare(SCORE, SCORE + change, ROWS[:3])
    assert found.agreement == 1
    assert_real_witness(found, SCORE, SCORE + change)


def test_what_bounds_and_the_search_leave_open_is_undecided():
    found = pgd.compare(with_curves(age=1.0), with_curves(age=([-1, 1], [-1, 1])), ROWS[["age"]])
    assert found.same_decisions is None
    assert "raw numbers may give one" in str(found)


def test_three_classes_are_proved_and_refuted():
    f = pgd.DiscriminationFunction({}, {}, [0, 1, -1], classes=list("abc"), curves={"age": [0, -0.1, 0.02]})
    assert pgd.compare(f, 2 * f, ROWS).same_decisions is True
    witness = pgd.compare(f, f + 0.001, ROWS[:1]).witness
    assert f.predict(witness) != (f + 0.001).predict(witness)


def test_without_data_numbers_are_drawn_or_asked_for():
    other = SCORE + with_curves(1.2, age=-0.02)
    drawn = pgd.compare(fitted(), other)
    on_data = pgd.compare(fitted(), other, ROWS)
    assert_allclose([drawn.agreement, drawn.divergence], [on_data.agreement, on_data.divergence], rtol=0.25)
    assert_real_witness(drawn, fitted(), other)
    for first in (SCORE, pgd.MarkovClassifier(SCORE)):
        with pytest.raises(pgd.InputError, match="Pass rows as data="):
            pgd.compare(first, other)


def test_densities_count_in_a_comparison():
    first = lab_test()
    second = lab_test(((0.0, 1.5), (0.5, 3.0)))
    rows = grid_of(x=np.linspace(-2, 4, 40), sex=["f", "m", None], ill=["no", "yes"])
    assert_compared_as_predicted(first, second, rows)
    assert pgd.compare(first, lab_test(), rows).same_decisions is True

    # Women between 0.5 and 0.75 get other decisions.
    expected = sum(np.diff(stats.norm.cdf([0.5, 0.75], mean)) for mean in (0, 1)) / 4
    found = pgd.compare(first, second)
    assert_allclose(1 - found.agreement, expected, atol=4 * found.standard_error)


def importances(report):
    return {entry["variable"]: entry["nats"] for entry in report.to_dict()["importance"]}


def test_importance_is_what_predict_proba_loses_without_a_number():
    whole = probabilities(fitted(), ROWS)
    report = pgd.analyze(fitted())
    for name, nats in importances(report).items():
        assert_allclose(nats, divergence(whole, probabilities(fitted(), ROWS.drop(columns=name))), rtol=0.2)
    assert [trend.direction for trend in report.findings.trends] == ["increasing", "increasing"]
    assert "on their bins" in str(report)


def test_importance_of_a_parent_of_densities():
    rng = np.random.default_rng(0)
    sex, ill = rng.integers(2, size=(2, 20_000))
    rows = {"x": rng.normal(np.array([[0, 1], [0.5, 3]])[sex, ill]), "sex": np.array(["f", "m"])[sex]}
    rows = grid_of(row=range(20_000)).assign(**rows).drop(columns="row")
    whole = probabilities(lab_test(), rows)
    report = pgd.analyze(lab_test())
    for name, nats in importances(report).items():
        assert_allclose(nats, divergence(whole, probabilities(lab_test(), rows.drop(columns=name))), rtol=0.1)
    assert report.findings.trends[0].direction == "undecided"


def test_a_curve_with_one_bin_matters():
    report = pgd.analyze(SCORE, data=LABELLED)
    found = report.to_dict()
    assert "age" in found["blanket"]
    assert importances(report)["age"] > importances(report)["sex"] > 0
    assert found["terms"][0]["variables"] == ["age"]
    assert {trend["variable"]: trend["direction"] for trend in found["monotonicity"]}["age"] == "increasing"

    assert "The range of age is unknown" in str(pgd.analyze(SCORE))
    assert "does not know the range of 'age'" in str(pgd.analyze(pgd.MarkovClassifier(SCORE)))
    assert importances(pgd.analyze(pgd.MarkovClassifier(SCORE), data=LABELLED))["age"] > 0.01


def test_simplify_keeps_the_curves_and_comes_closest():
    states = {"sex": ["f", "m"], "smoker": [0, 1]}
    f = SCORE + pgd.DiscriminationFunction(states, {("sex", "smoker"): [[0, 0], [0, 1.5]]}, **CLASSES)
    rows = ROWS.assign(smoker=np.arange(600) % 2)
    simpler = pgd.simplify(f, data=rows)
    assert simpler.interaction_graph().number_of_edges() == 0
    assert_allclose(simpler.curves["age"](np.array([40.0, 80.0]))[:, 0], [2, 4])
    # At the optimum of a logistic regression, the residuals add up to zero in each cell of each term.
    residuals = rows.assign(residual=expit(f(rows)) - expit(simpler(rows)))
    for name in states:
        assert_allclose(residuals.groupby(name)["residual"].mean(), 0, atol=1e-4)

    model = pgd.fit_fixed_discrimination(f, rows)
    least = divergence(probabilities(f, rows), probabilities(simpler, rows))
    for data in (None, rows.mask(np.random.default_rng(0).random(rows.shape) < 0.2)):
        assert pgd.compare(model, pgd.simplify(model, data=data), rows).divergence < 1.5 * least
    with pytest.raises(pgd.InputError, match="The densities of 'x' join"):
        pgd.simplify(lab_test())


@pytest.mark.parametrize(("classifier", "rows"), [(SCORE, LABELLED), (None, WITH_GAPS)])
def test_evaluate_scores_the_raw_numbers(classifier, rows):
    classifier = classifier or fitted()
    found = pgd.evaluate(classifier, rows)
    assert_allclose(found.probabilities[["no", "yes"]], probabilities(classifier, rows))
    assert_allclose(found.scores.loc["log_loss", "value"], log_loss(rows["ill"], probabilities(classifier, rows)))
