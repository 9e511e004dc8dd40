"""What other libraries do to a column on its way in. Each f is compared with the library's own predictions."""

import pickle

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.feature_selection import VarianceThreshold
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, OneHotEncoder

import pgm_discrim as pgd
from tests.model.adapters.test_boosters import chances, explainable, histogram, lightgbm, xgboost

pytestmark = pytest.mark.filterwarnings("ignore:X does not have valid feature names")

RNG = np.random.default_rng(0)
X = RNG.normal(size=(600, 3)).round(1)
y = (X @ [1, -1, 0.5] + X[:, 0] * X[:, 1] + RNG.normal(size=600) / 2 > 0) * 1
CODES = np.digitize(X, [-0.7, 0, 0.7])
BINARY = {"objective": "binary:logistic", "max_depth": 2, "nthread": 1}


def assert_equal(model, rows, **options):
    f = pgd.from_sklearn(model, **options)
    assert_allclose(chances(f, rows), model.predict_proba(rows), atol=2e-6)
    return f


def binned():
    return make_pipeline(KBinsDiscretizer(5, strategy="uniform"), LogisticRegression())


def selecting():
    return make_pipeline(VarianceThreshold(), binned())


@pytest.mark.parametrize("make", [lightgbm, xgboost, histogram, selecting])
@pytest.mark.parametrize("unused", [[0], [1], [0, 0], [3]])
def test_an_array_keeps_the_columns_that_the_model_does_not_use(make, unused, tmp_path):
    rows = np.insert(X, unused, 1.0, axis=1)
    model = make().fit(rows, y)
    f = assert_equal(model, rows)
    pgd.save(f, tmp_path / "f.json")
    for again in (pgd.load(tmp_path / "f.json"), pickle.loads(pickle.dumps(f)), pgd.factorize(f), 2 * f - f):
        assert_allclose(chances(again, rows), model.predict_proba(rows), atol=2e-6)
    assert_allclose(f(X), f(rows))


@pytest.mark.parametrize("kind", [pgd.FixedDiscriminationClassifier, pgd.BoostedDiscriminationClassifier])
def test_so_does_the_model_of_our_own_estimators(kind):
    rows = np.insert(CODES, 0, 1, axis=1)
    with pytest.warns(pgd.PgmDiscrimWarning, match="Left out"):
        fitted = kind(random_state=0).fit(rows, y)
    assert_allclose(fitted.model_.predict_proba(rows), fitted.predict_proba(rows))


@pytest.mark.parametrize("labels", [[2, 0, 1], [1, 2, 3]])
@pytest.mark.parametrize("make", [histogram, binned, lightgbm, xgboost])
def test_integer_labels_are_not_taken_for_positions(make, labels):
    frame = pd.DataFrame(X, columns=labels)
    model = make().fit(frame, y)
    assert_equal(model, frame, data=frame)
    f = pgd.from_sklearn(model)
    if make in (histogram, binned):
        with pytest.raises(pgd.InputError, match="data="):
            f(frame)
    assert_allclose(chances(f, X), model.predict_proba(frame), atol=2e-6)


def test_catboost_s_columns_go_by_name():
    catboost = pytest.importorskip("catboost")
    frame = pd.DataFrame(CODES, columns=list("abc")).assign(b=np.array(list("pqrs"))[CODES[:, 1]])
    model = catboost.CatBoostClassifier(20, depth=2, cat_features=["b"], verbose=0, allow_writing_files=False)
    states = {"c": range(4), "a": range(4), "b": list("pqrs")}
    assert_equal(model.fit(frame, y), frame, state_names=states)
    model = catboost.CatBoostClassifier(20, depth=2, verbose=0, allow_writing_files=False).fit(CODES, y)
    assert_equal(model, CODES, state_names=dict.fromkeys("xyz", range(4)))


@pytest.mark.parametrize("method", ["hist", "exact", "approx"])
def test_xgboost_on_a_sparse_matrix(method):
    flags = sparse.csr_matrix(X > 0, dtype=float)
    model = xgboost(tree_method=method, enable_categorical=False).fit(flags, y)
    with pytest.raises(pgd.InputError, match=r"trees use the columns 0, 1, 2.*f would ignore.*data="):
        pgd.from_sklearn(model)
    f = assert_equal(model, flags, data=flags)
    assert_allclose(f(flags.toarray()), f(flags))
    counts = sparse.csr_array(CODES.astype(float))
    assert_equal(xgboost(tree_method=method, enable_categorical=False).fit(counts, y), counts, data=counts)


@pytest.mark.parametrize("label", [0, 1])  # Sent right, missing values leave no trace in the trees.
@pytest.mark.parametrize("marker", [-999, 0.1])
def test_a_number_that_xgboost_takes_for_missing(label, marker):
    rows = X.copy()
    rows[(y == label) & (np.arange(600) % 2 == 0), 0] = marker
    matrix = xgb.DMatrix(rows, y, missing=marker)
    booster = xgb.train(BINARY, matrix, 10)
    with pytest.warns(pgd.PgmDiscrimWarning, match="does not record which value.*missing="):
        pgd.from_sklearn(booster)
    assert_allclose(expit(pgd.from_sklearn(booster, missing=marker)(rows)), booster.predict(matrix), atol=2e-6)
    assert_equal(xgboost(missing=marker).fit(rows, y), rows)


@pytest.mark.parametrize("levels", [["lo", "mid", "hi", "top"], [1, 2, 3, 4]])
@pytest.mark.parametrize("most", [1, 3])
def test_lightgbm_s_integer_column_does_not_get_another_s_categories(levels, most):
    ordered = pd.Categorical.from_codes(CODES[:, 0], levels, ordered=True)
    frame = pd.DataFrame({"o": ordered, "k": CODES[:, 1].clip(max=most), "x": X[:, 2]})
    model = lightgbm().fit(frame, y, categorical_feature=["k"])
    with pytest.raises(pgd.InputError, match="data="):
        pgd.from_sklearn(model)
    assert assert_equal(model, frame, data=frame).state_names["k"] == list(range(most + 1))


def explainable_on_numbers():
    return explainable(feature_types=["continuous"] * 3)  # With NumPy 2.0.0 it would take them for categories.


@pytest.mark.parametrize(
    "make", [histogram, lightgbm, xgboost, explainable_on_numbers, GradientBoostingClassifier, binned]
)
@pytest.mark.parametrize("fitted_on", ["float32", "float64"])
def test_a_float32_is_compared_as_the_library_compares_it(make, fitted_on):
    many = np.vstack([X, 20 * RNG.normal(size=(3000, 3)).round(2)]).round(1)
    frame = pd.DataFrame(many, columns=list("abc"))
    model = make().fit(frame.astype(fitted_on), (np.sin(many).sum(axis=1) > 0) * 1)
    f = pgd.from_sklearn(model)
    ends = {name: [state.right for state in f.state_names[name][:-1]] for name in frame}
    rows = pd.concat([frame, pd.DataFrame({name: np.resize(values, 2000) for name, values in ends.items()})])
    for typed in (rows.astype("float32"), rows, rows.astype("float16").astype("float32")):
        assert_allclose(chances(f, typed), model.predict_proba(typed), atol=2e-6)
    last = rows[-40:].astype("float32")
    assert_allclose([f(dict(zip("abc", row, strict=True)))[0] for row in last.to_numpy()], f(last))


@pytest.mark.parametrize("make", [histogram, lightgbm, xgboost])
@pytest.mark.parametrize("dtype", ["int8", "int64", "uint8", "Int32", "Float64", "bool"])
def test_other_types_of_number(make, dtype):
    frame = pd.DataFrame(CODES, columns=list("abc")).astype(dtype)
    model = make().fit(frame, y)
    assert_equal(model, frame)
    assert_equal(model, frame, data=frame)


def test_two_classes_with_a_score_each():
    assert_equal(lightgbm(objective="multiclass", num_class=2).fit(X, y), X)
    booster = xgb.train(BINARY | {"objective": "multi:softprob", "num_class": 2}, xgb.DMatrix(X, y), 10)
    assert_allclose(chances(pgd.from_sklearn(booster, missing=np.nan), X), booster.predict(xgb.DMatrix(X)), atol=2e-6)
    assert_equal(xgboost(objective="multi:softprob", num_class=2).fit(X, y), X)
    booster = lgb.train(
        {"objective": "multiclass", "num_class": 2, "max_depth": 2, "verbose": -1}, lgb.Dataset(X, y), 9
    )
    assert_allclose(chances(pgd.from_sklearn(booster), X), booster.predict(X), atol=1e-9)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "int32", "int64"])
def test_xgboost_s_categories_of_any_integer_type(dtype):
    frame = pd.DataFrame({"k": pd.Categorical((3 * CODES[:, 0] + 2).astype(dtype)), "x": X[:, 1]})
    model = xgboost().fit(frame, y)
    assert_equal(model, frame)
    assert_equal(model, frame, data=frame)


@pytest.mark.parametrize("one_hot", [1, 10])
def test_xgboost_s_categories_given_as_codes(one_hot):
    rows = np.column_stack([CODES[:, 0] + 4 * (X[:, 2] > 2), X[:, 1]])
    model = xgboost(feature_types=["c", "q"], max_cat_to_onehot=one_hot).fit(rows, y)
    assert_equal(model, rows)
    assert assert_equal(model, rows, data=rows).state_names[0][:4] == [0, 1, 2, 3]
    frame = pd.DataFrame(rows, columns=["k", "x"])
    assert_equal(xgboost(feature_types=["c", "q"]).fit(frame, y), frame, data=frame)


def test_intervals_as_categories_and_a_missing_of_none():
    frame = pd.DataFrame({"band": pd.cut(X[:, 0], 4), "x": X[:, 1]})
    model = histogram().fit(frame, y)
    assert_equal(model, frame)
    assert_equal(model, frame, data=frame)
    model = xgboost(missing=None).fit(X, y)
    f = pgd.from_sklearn(model)
    assert_allclose(f(X), model.get_booster().inplace_predict(X, predict_type="margin"), atol=1e-5)
    assert model.missing is None


@pytest.mark.parametrize("make", [lightgbm, xgboost])
def test_a_custom_objective_gives_the_raw_score(make):
    model = make(objective=lambda labels, raw: (expit(raw) - labels, expit(raw) * expit(-raw))).fit(X, y)
    raw = {"raw_score": True} if make is lightgbm else {"output_margin": True}
    assert_allclose(pgd.from_sklearn(model)(X), model.predict(X, **raw), atol=1e-5)


@pytest.mark.parametrize("kind", ["array", "codes", "categorical"])
def test_lightgbm_trained_from_a_binary_file(kind, tmp_path):
    frame = pd.DataFrame({"k": pd.Categorical.from_codes(CODES[:, 0], list("pqrs")), "x": X[:, 1]})
    rows = {"array": X, "codes": frame.assign(k=CODES[:, 0]), "categorical": frame}[kind]
    marked = ["k"] if kind == "codes" else "auto"
    lgb.Dataset(rows, y, categorical_feature=marked, params={"verbose": -1}).save_binary(tmp_path / "rows.bin")
    settings = {"objective": "binary", "max_depth": 2, "verbose": -1, "min_data_per_group": 5}
    booster = lgb.train(settings, lgb.Dataset(tmp_path / "rows.bin"), 10)
    expected = booster.predict(rows, raw_score=True)
    assert_allclose(pgd.from_sklearn(booster, data=rows)(rows), expected, atol=1e-9)
    assert_allclose(
        pgd.from_sklearn(booster)(X if kind == "array" else frame.assign(k=CODES[:, 0])), expected, atol=1e-9
    )


def test_xgboost_s_exact_method_warns_only_of_missing_values_that_it_saw():
    model = xgboost(tree_method="exact", enable_categorical=False).fit(X, y)
    assert_equal(model, X)
    pgd.from_sklearn(model.get_booster(), missing=np.nan)
    rows = np.where((y == 1)[:, None] & (X > 0) & [True, False, False], np.nan, X)
    with pytest.warns(pgd.PgmDiscrimWarning, match="branch for missing values of 0\\."):
        pgd.from_sklearn(model.fit(rows, y))


def test_a_misread_model_is_an_error_with_or_without_data():
    model = lightgbm().fit(X, y)
    predict = model.booster_.predict
    cut = pgd.from_sklearn(model).state_names[0][1].left
    model.booster_.predict = lambda rows, **options: predict(rows, **options) + (np.asarray(rows)[:, 0] == cut)
    for data in (None, X):
        with pytest.raises(pgd.InputError, match="changes within the bin"):
            pgd.from_sklearn(model, data=data)
    model.booster_.predict = lambda rows, **options: predict(rows, **options) + (np.asarray(rows)[:, 0] > cut)
    with pytest.raises(pgd.InputError, match="misses its own scores by up to 1"):
        pgd.from_sklearn(model)


def test_the_advice_for_a_forest_s_zeros_works():
    frame = pd.DataFrame(CODES, columns=list("abc"))
    forest = make_pipeline(OneHotEncoder(), RandomForestClassifier(10, random_state=0)).fit(frame, y)
    with pytest.raises(pgd.NonPositiveError, match="from_sklearn with smoothing="):
        pgd.fit_fixed_discrimination(pgd.from_sklearn(forest, data=frame), frame)
    model = pgd.fit_fixed_discrimination(pgd.from_sklearn(forest, smoothing=0.01), frame)
    assert_allclose(model.predict_proba(frame), 0.99 * forest.predict_proba(frame) + 0.005, atol=1e-9)
