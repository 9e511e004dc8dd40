"""``informative_gaps=``, and the warning that points to it."""

import json
import pickle
import re
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import pgm_discrim as pgd
from tests.cli.test_commands import probabilities, run

KINDS = {
    "fixed": pgd.FixedDiscriminationClassifier,
    "boosted": lambda **options: pgd.BoostedDiscriminationClassifier(max_cells=3000, **options),
}
ORDERED = ["level", "grade", "scan", "done"]


def hospital(n=1500, skipped=(0.8, 0.2), seed=0):
    """Each test is skipped with one chance for the healthy, and with another for the ill."""
    rng = np.random.default_rng(seed)
    y = rng.random(n) < 0.5
    X = pd.DataFrame(
        {
            "level": rng.normal(y * 1.0),
            "grade": rng.integers(1, 5, n),
            "scan": rng.choice(["clear", "missing"], n),
            "done": "yes",
            "age": rng.normal(50, 10, n),
        }
    )
    X[ORDERED] = X[ORDERED].mask(rng.random((n, 4)) < np.array(skipped)[y * 1, None])
    return X, pd.Series(y, name="ill")


def truth(X):
    return expit(np.log(4) * (2 * X[ORDERED].notna().sum(axis=1) - 4) + (X["level"] - 0.5).fillna(0))


@cache
def fitted(kind):
    return KINDS[kind](random_state=0, informative_gaps=True).fit(*hospital())


@pytest.mark.parametrize("kind", KINDS)
def test_missing_is_a_state_and_the_posteriors_are_near_the_truth(kind):
    states, (new, _) = fitted(kind).model_.discrimination.state_names, hospital(seed=1)
    assert (states["grade"], states["done"]) == ([1, 2, 3, 4, "missing"], ["yes", "missing"])
    assert (states["scan"], states["level"][-1]) == (["clear", "missing", "missing_value"], "missing")
    assert "missing" not in states["age"]
    assert np.abs(fitted(kind).predict_proba(new)[:, 1] - truth(new)).mean() < 0.04


@pytest.mark.parametrize("kind", KINDS)
def test_every_spelling_of_a_missing_value_is_that_state(kind):
    clf, row = fitted(kind), {"level": "missing", "grade": "missing", "scan": "missing_value", "done": "yes"}
    expected = clf.predict_proba(row)
    blanks = [dict.fromkeys(ORDERED[:3], blank) | {"done": "yes"} for blank in (None, np.nan, pd.NA, "", "?", "NA")]
    frames = [pd.DataFrame([blanks[1]] * n) for n in (1, 50)]
    for rows in (*blanks, {"done": "yes"}, *frames, frames[1].astype("category"), frames[1].convert_dtypes()):
        assert_allclose(clf.predict_proba(rows)[:1], expected)
        assert_allclose(clf.model_.predict_proba(rows)[:1], expected)
    assert_allclose(clf.model_.marginal("ill", {"done": None}).values, [0.8, 0.2], atol=0.06)


@pytest.mark.parametrize("kind", KINDS)
def test_files_pickles_and_the_command_keep_it(kind, tmp_path):
    clf, rows = fitted(kind), hospital(60, seed=2)[0]
    pgd.save(clf, path := tmp_path / "clf.json")
    pgd.save(clf.model_, tmp_path / "model.json")
    assert json.loads(path.read_text())["format_version"] == 4
    assert pgd.load(path).get_params() == clf.get_params()
    for other in (pgd.load(path), pgd.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(clf))):
        assert_array_equal(other.predict_proba(rows), clf.predict_proba(rows))
    rows.to_csv(tmp_path / "rows.csv", index=False)
    assert_allclose(
        probabilities(run("predict", str(path), str(tmp_path / "rows.csv")).stdout), clf.predict_proba(rows)
    )


def test_the_other_methods_take_the_state():
    model, rows = fitted("boosted").model_, hospital(30, seed=2)[0].assign(age=np.nan)
    filled = model.impute(rows, as_numbers=True)
    assert filled["age"].notna().all()
    assert filled[ORDERED].isna().equals(rows[ORDERED].isna())
    assert model.sample(2000, 0)["level"].eq("missing").mean() == pytest.approx(0.5, abs=0.05)
    assert "level = missing" in str(pgd.case_report(model, {"age": 40}))
    assert model.to_bayesian_network().check_model()
    assert_allclose(
        model.with_prevalence({False: 0.5, True: 0.5}).predict_proba(rows), model.predict_proba(rows), atol=0.03
    )


@pytest.mark.parametrize("kind", KINDS)
def test_one_warning_names_the_columns_and_its_advice_works(kind, recwarn):
    X, y = hospital(600)
    X = X.drop(columns="done")
    X["age"] = X["age"].mask(np.arange(600) % 3 == 0)
    KINDS[kind](random_state=0).fit(X, y)
    (message,) = (str(own.message) for own in recwarn if issubclass(own.category, pgd.PgmDiscrimWarning))
    assert all(word in message for word in ("'level'", "'grade'", "'scan'", "informative_gaps="))
    assert "'age'" not in message
    recwarn.clear()
    for option in (ORDERED[:3], False):
        KINDS[kind](random_state=0, informative_gaps=option).fit(X, y)
    assert not [own for own in recwarn if issubclass(own.category, pgd.PgmDiscrimWarning)]


@pytest.mark.parametrize("seed", range(5))
def test_values_that_are_missing_at_random_get_no_warning(seed):
    X, y = hospital(500, (0.4, 0.4), seed)
    X = X.drop(columns="done").assign(flag=y ^ (np.random.default_rng(seed + 9).random(500) < 0.2))
    X["age"] = X["age"].mask(X["flag"])  # It goes with the class, but only through a column that is observed.
    assert not pgd.FixedDiscriminationClassifier(random_state=0).fit(X, y).model_.coded.domain.reading.informative


def test_bad_names(tmp_path):
    X, y = hospital(200, (0.4, 0.4))
    X = X.drop(columns="done")
    with pytest.raises(pgd.InputError, match=r"'levl', which is no column.*'level'"):
        pgd.FixedDiscriminationClassifier(informative_gaps=["levl"]).fit(X, y)
    with pytest.warns(pgd.PgmDiscrimWarning, match="No training row lacks 'age'"):
        pgd.FixedDiscriminationClassifier(informative_gaps="age").fit(X, y)
    X.assign(ill=y).to_csv(tmp_path / "rows.csv", index=False)
    run(
        "fit",
        str(tmp_path / "rows.csv"),
        "--target",
        "ill",
        "--informative-gaps",
        "grade",
        "-o",
        str(tmp_path / "m.json"),
    )
    assert pgd.load(tmp_path / "m.json").model_.discrimination.state_names["grade"][-1] == "missing"


@pytest.mark.parametrize(
    ("column", "message"),
    [([None, *"ab" * 50][:100], "Fewer than 5"), ([f"k{n}" if n % 4 else None for n in range(100)], r"notna\(\)")],
)
def test_a_state_that_cannot_be_learnt_gets_a_warning(column, message):
    with pytest.warns(pgd.PgmDiscrimWarning) as caught:
        pgd.FixedDiscriminationClassifier(informative_gaps=True).fit({"a": column, "b": [0, 1] * 50}, [0, 1] * 50)
    assert any(re.search(message, str(own.message)) for own in caught)
