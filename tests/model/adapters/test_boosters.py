"""Other libraries' boosted models as f, against their own scores: at random, and on both sides of every cut."""

import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
from interpret.glassbox import ExplainableBoostingClassifier
from lightgbm import Booster, Dataset, LGBMClassifier, train
from numpy.testing import assert_allclose
from scipy.special import softmax
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier, HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, StandardScaler
from xgboost import XGBClassifier

import pgm_discrim as pgd
from pgm_discrim.model.adapters.sklearn import conversion

NUMBERS = ["age", "worth", "visits"]


def table(n=400, n_classes=2, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "age": rng.uniform(18, 80, n).round(1),
            "city": pd.Categorical(rng.choice(["Oslo", "Rome", "Bern", "Riga", "Cork"], n)),
            "worth": rng.normal(size=n) * (rng.random(n) < 0.7) * 1e4,
            "visits": rng.poisson(2, n),
            "member": rng.random(n) < 0.5,
            "plan": pd.Categorical(rng.choice([30, 10, 20], n), [30, 10, 20]),
        }
    )
    score = (X["age"] - 50) / 15 * X["member"] + X["city"].isin(["Rome", "Riga"]) + X["worth"] / 1e4
    score += (X["plan"] == 10) - X["visits"] / 2 + rng.normal(size=n) / 2
    return X, pd.qcut(score, n_classes, labels=False)


def lightgbm(**options):
    settings = {"n_estimators": 12, "max_depth": 3, "min_data_per_group": 5, "cat_smooth": 1, "n_jobs": 1}
    return LGBMClassifier(verbose=-1, **settings | options)


def xgboost(**options):
    return XGBClassifier(**{"n_estimators": 12, "max_depth": 3, "enable_categorical": True, "n_jobs": 1} | options)


def histogram(**options):
    return HistGradientBoostingClassifier(**{"max_iter": 12, "max_depth": 3} | options)


def explainable(**options):
    settings = {"outer_bags": 1, "max_rounds": 20, "smoothing_rounds": 0, "interaction_smoothing_rounds": 0}
    return ExplainableBoostingClassifier(n_jobs=1, interactions=3, max_bins=32, **settings | options)


def encoded(final, scaler=None, sparse=False):
    steps = (OneHotEncoder(sparse_output=sparse), ["city", "plan"]), (scaler or "passthrough", [*NUMBERS, "member"])
    return make_pipeline(make_column_transformer(*steps, sparse_threshold=1), final)


LIBRARIES = [lightgbm, xgboost, histogram, explainable]


def fitted(model, X, y):
    if isinstance(
        model, ExplainableBoostingClassifier
    ):  # With NumPy 2.0.0 it takes numbers with a zero for categories.
        model.set_params(
            feature_types=["continuous" if v in NUMBERS else "auto" for v in getattr(X, "columns", NUMBERS)]
        )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return model.fit(X, y)


def at_the_cuts(f, X):
    """New rows, in which each number is at a cut or one float away from it, or is far outside."""
    rng = np.random.default_rng(1)
    rows = X.sample(1500, replace=True, random_state=0).reset_index(drop=True)
    for name in NUMBERS:
        states = f.state_names.get(name, [])
        cuts = np.array([state.right for state in states[:-1]])
        near = [cuts, np.nextafter(cuts, np.inf), np.nextafter(cuts, -np.inf), [0.0, -1e9, 1e9]]
        rows[name] = rng.choice(np.concatenate(near), len(rows))
    return rows


def chances(f, rows):
    odds = np.asarray(f(rows))
    return softmax(odds if odds.ndim == 2 else np.outer(odds, [0, 1]), axis=1)


def assert_same_scores(f, model, X, tol=1e-9):
    for rows in (X, at_the_cuts(f, X)):
        assert_allclose(chances(f, rows), model.predict_proba(rows), atol=tol)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("make", LIBRARIES)
def test_f_is_the_score_on_raw_columns(make, n_classes):
    X, y = table(n_classes=n_classes)
    model = fitted(make(), X, y)
    f = pgd.from_sklearn(model)
    assert_same_scores(f, model, X, 1e-6 if make is xgboost else 1e-9)
    assert all(isinstance(state, pd.Interval) for state in f.state_names["age"])
    assert set(f.state_names["city"]) == set(X["city"])
    assert max(map(len, f.terms)) <= 3  # A tree of depth 3 tests up to seven columns, and a path three.


@pytest.mark.parametrize(
    "model",
    [
        lightgbm(boosting_type="dart"),
        lightgbm(boosting_type="rf", subsample=0.7, subsample_freq=1),
        lightgbm(sigmoid=2.0),
        lightgbm(zero_as_missing=True),
        lightgbm(min_child_samples=1000),
        xgboost(booster="dart", rate_drop=0.3),
        xgboost(num_parallel_tree=2, subsample=0.7, max_cat_to_onehot=1),
        xgboost(missing=0),
        histogram(interaction_cst="pairwise", max_depth=None),
        encoded(lightgbm(), StandardScaler()),
        encoded(xgboost(), StandardScaler()),
        encoded(xgboost(), sparse=True),
        encoded(lightgbm(zero_as_missing=True), StandardScaler(), sparse=True),
        encoded(histogram()),
        encoded(GradientBoostingClassifier(n_estimators=10), StandardScaler()),
    ],
    ids=lambda model: type(model).__name__,
)
def test_options_and_pipelines(model):
    X, y = table()
    model = fitted(model, X, y)
    assert_same_scores(pgd.from_sklearn(model, data=X), model, X, 1e-6)


@pytest.mark.parametrize("make", LIBRARIES)
def test_arrays(make):
    X, y = table()
    rows = X[NUMBERS].to_numpy()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        model = fitted(make(), rows, y)
        expected = (model).predict_proba(rows)
    assert_allclose(chances(pgd.from_sklearn(model), rows), expected, atol=1e-6)


def test_early_stopping_and_bare_boosters():
    X, y = table()
    other, labels = table(seed=1)
    stopped = xgboost(n_estimators=200, early_stopping_rounds=3, learning_rate=0.8)
    stopped.fit(X, y, eval_set=[(other, labels)], verbose=False)
    assert_same_scores(pgd.from_sklearn(stopped), stopped, X, 1e-6)
    margins = stopped.get_booster().inplace_predict(X, predict_type="margin")
    assert_allclose(pgd.from_sklearn(stopped.get_booster(), missing=np.nan)(X), margins, atol=1e-5)
    settings = {"max_depth": 3, "verbose": -1, "num_threads": 1}
    booster = train(settings | {"objective": "binary"}, Dataset(X, y), 10)
    assert_allclose(pgd.from_sklearn(booster)(X), booster.predict(X, raw_score=True), atol=1e-9)
    with pytest.raises(pgd.InputTypeError, match="objective is 'regression'"):
        pgd.from_sklearn(train(settings, Dataset(X, y), 2))


def test_categories_that_a_library_loses_are_asked_for():
    X, y = table()
    accents = X.assign(city=X["city"].cat.rename_categories({"Rome": "Köln"}))
    for model, rows in ((lightgbm(), X.assign(plan=X["plan"].cat.as_ordered())), (xgboost(), accents)):
        model = fitted(model, rows, y)
        with pytest.raises(pgd.InputError, match="as data="):
            pgd.from_sklearn(model)
        assert_same_scores(pgd.from_sklearn(model, data=rows), model, rows, 1e-6)


def test_constant_and_rare_categories_are_no_obstacle_and_no_gaps(tmp_path):
    X, y = table()
    X = X.assign(same=pd.Categorical(["x"] * len(X)), city=X["city"].cat.add_categories("Faro"))[["same", *X]]
    X.loc[0, "city"] = "Faro"
    model = fitted(lightgbm(), X, y)
    (model).booster_.save_model(tmp_path / "model.txt")
    for given in (model, Booster(model_file=tmp_path / "model.txt")):
        f = pgd.from_sklearn(given)
        assert_same_scores(f, model, X)
        assert {type(name) for name in f.variables} == {str}


@pytest.mark.parametrize("scaler", [StandardScaler(), MinMaxScaler()], ids=str)
@pytest.mark.parametrize("final", [xgboost(), GradientBoostingClassifier(n_estimators=20)], ids=["xgboost", "plain"])
def test_a_scaler_that_rounds_in_single_precision(scaler, final):
    X, y = table()
    X = X[NUMBERS].astype({"age": "float32", "worth": "float32", "visits": "int8"})
    model = make_pipeline(scaler, final).fit(X, y)
    assert_allclose(chances(pgd.from_sklearn(model, data=X), X), model.predict_proba(X), atol=1e-6)
    if isinstance(final, XGBClassifier):
        with pytest.raises(pgd.InputError, match=r"fitted on float32.*data="):
            pgd.from_sklearn(model)
        doubles = model.fit(X.astype(float), y)
        assert_allclose(chances(pgd.from_sklearn(doubles), X), doubles.predict_proba(X.astype(float)), atol=1e-6)


def test_a_score_that_differs_on_the_given_rows_is_an_error(monkeypatch):
    X, y = table()
    X = X[NUMBERS].astype("float32")
    model = make_pipeline(StandardScaler(), xgboost()).fit(X, y)
    monkeypatch.setattr(conversion, "_single_precision", lambda _: set())
    with pytest.raises(pgd.InputError, match=r"miss the model's score on \d+ of 400 complete rows"):
        pgd.from_sklearn(model, data=X)


def test_imputed_numbers_are_those_of_the_given_rows():
    X, y = table()
    f = pgd.from_sklearn(fitted(lightgbm(max_bin=8, max_depth=2), X, y), data=X)
    model = pgd.fit_fixed_discrimination(f, X, equivalent_sample_size=1)
    filled = model.impute(X.assign(visits=np.nan), method="sample", seed=0, as_numbers=True)["visits"]
    assert filled.nunique() > 1
    assert set(filled) <= set(X["visits"])


def test_the_spaces_that_lightgbm_takes_out_of_names():
    X, y = table()
    X = X.rename(columns={"worth": "net worth"})
    model = fitted(lightgbm(), X, y)
    assert "net worth" in pgd.from_sklearn(model, data=X).variables
    f = pgd.from_sklearn(model)
    assert "net_worth" in f.variables
    assert_allclose(chances(f, X), model.predict_proba(X))


@pytest.mark.parametrize("make", LIBRARIES)
def test_a_branch_for_gaps_gets_one_warning_and_the_model_sums_them_out(make):
    X, y = table()
    X = X.assign(age=X["age"].mask((y == 1) & (X["visits"] < 2)), city=X["city"].mask((y == 0) & X["member"]))
    model = fitted(make(), X, y)
    with pytest.warns(pgd.PgmDiscrimWarning, match=r"missing values of .*'age'.*sums missing values out") as caught:
        f = pgd.from_sklearn(model, target="y")
    assert len(caught) == 1
    assert "visits" not in str(caught[0].message)
    assert_same_scores(f, model, X.dropna(), 1e-6)


def test_a_booster_made_generative_keeps_its_score_and_takes_gaps():
    X, y = table()
    booster = fitted(lightgbm(max_bin=6, max_depth=2), X, y)
    f = pgd.from_sklearn(booster, target="y")
    model = pgd.fit_fixed_discrimination(f, X.assign(y=y), equivalent_sample_size=10)
    assert_allclose(model.predict_proba(X), booster.predict_proba(X), atol=1e-9)
    rows = pd.concat([X[:1]] * 5).assign(city=pd.Categorical(X["city"].cat.categories))
    weights = softmax(model.log_probability(rows))
    assert_allclose(model.predict_proba(X[:1].assign(city=None)).iloc[0], weights @ booster.predict_proba(rows))


@pytest.mark.parametrize(("make", "option"), [(lightgbm, "interaction_constraints"), (histogram, "interaction_cst")])
def test_deep_trees_are_refused_with_a_depth_that_does_fit(make, option):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(3000, 12))).add_prefix("x")
    y = X.sum(axis=1) > 0
    with pytest.raises(pgd.TooLargeError, match=rf"too deep.* cells.*max_depth=\d.*{option}") as caught:
        pgd.from_sklearn(make(max_depth=12).fit(X, y))
    depth = int(str(caught.value).partition("max_depth=")[2][0])
    shallow = make(max_depth=depth).fit(X, y)
    assert_allclose(chances(pgd.from_sklearn(shallow), X), shallow.predict_proba(X), atol=1e-9)


def test_options_with_no_exact_tables_are_named():
    X, y = table(n_classes=3)
    for model, message in (
        (lightgbm(linear_tree=True), "linear_tree"),
        (xgboost(multi_strategy="multi_output_tree"), "multi_strategy"),
    ):
        with pytest.raises(pgd.InputError, match=message):
            pgd.from_sklearn(fitted(model, X[NUMBERS], y))


def test_a_linear_model_is_binned_on_request_and_its_largest_error_is_told():
    X, y = table()
    model = encoded(LogisticRegression(), StandardScaler()).fit(X, y)
    errors = []
    for n_bins in (4, 40):
        with pytest.warns(pgd.PgmDiscrimWarning, match="approximate") as caught:
            f = pgd.from_sklearn(model, data=X, bins=n_bins)
        errors.append(np.abs(f(X) - model.decision_function(X)).max())
        assert f"largest error is {errors[-1]:.3g} in log-odds" in str(caught[0].message)
    assert errors[1] < errors[0] / 2


def test_given_cuts_need_no_rows_and_their_error_is_a_tight_bound():
    X, y = table()
    model = LogisticRegression().fit(X[["age", "visits"]], y)
    with pytest.warns(pgd.PgmDiscrimWarning, match="approximate") as caught:
        pgd.from_sklearn(model, bins={"age": [30, 40, 60], "visits": [1, 2]})
    assert f"largest error is {np.abs(model.coef_[0]) @ [10, 0.5]:.3g} in" in str(caught[0].message)
    for bins, message in ((5, "Pass data="), ({"agee": [1, 2]}, "'agee'"), ({"age": ["young"]}, "age")):
        with pytest.raises(pgd.InputError, match=message):
            pgd.from_sklearn(model, bins=bins)


def test_no_library_is_loaded_unless_it_is_used():
    program = (
        "import sys, pgm_discrim as pgd; from sklearn.linear_model import LogisticRegression as L;"
        "pgd.from_sklearn(L().fit([[0], [1]], [0, 1]), state_names={0: [0, 1]});"
        "print({'lightgbm', 'xgboost', 'interpret'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "set()\n"
