"""``plot.curves``: its lines against the function's own values."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pgm_discrim as pgd
from tests.audit.numbered_models import LABELLED, ROWS, fitted, lab_test, step
from tests.core.test_curves import SCORE


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


def test_a_line_is_the_log_odds_less_a_constant():
    estimator = pgd.FixedDiscriminationClassifier(structure="naive").fit(ROWS, LABELLED["ill"])
    stepped = SCORE + step("age", 65, 2)
    for model, f in ((stepped, stepped), (fitted(), SCORE), (estimator, estimator.model_.discrimination)):
        for ax in pgd.plot.curves(model, data=ROWS):
            name = ax.get_xlabel()
            numbers, log_odds = ax.lines[-1].get_data()
            assert numbers[0] <= ROWS[name].min() < ROWS[name].max() <= numbers[-1]
            rows = pd.DataFrame({"sex": "f", "age": 60.0, "crp": 5.0, name: numbers})
            assert_allclose(np.ptp(f(rows) - log_odds), 0, atol=1e-9)


def test_classes_axes_and_refusals():
    f = pgd.DiscriminationFunction({}, {}, classes=list("abc"), curves={"x": [0, 1, -2]})
    ax = pgd.plot.curves(f)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["b", "c"]
    assert "range is unknown" in ax.get_title()
    assert_allclose(np.ptp(pgd.plot.curves(f, positive="c", negative="b").lines[-1].get_ydata()), 3)

    assert pgd.plot.curves(SCORE, "crp", ax=ax) is ax
    with pytest.raises(pgd.InputError, match="Give one for each"):
        pgd.plot.curves(SCORE, ["age", "crp"], ax=ax)
    with pytest.raises(pgd.InputError, match="got 'sex'"):
        pgd.plot.curves(SCORE, "sex")
    with pytest.raises(pgd.InputError, match="no line to draw"):
        pgd.plot.curves(lab_test())


def test_effects_show_a_curve_that_has_one_bin():
    assert [ax.get_title().split()[0] for ax in pgd.plot.effects(SCORE)] == ["crp", "sex", "age"]
