"""``MarginalizingClassifier``, against sums over all fillings and against a known truth."""

import pickle
import tracemalloc
from functools import cache
from itertools import permutations, product

import numpy as np
import pandas as pd
import polars as pl
import pytest
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, xlogy
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import LinearSVC

import pgm_discrim as pgd
from pgm_discrim.learning.estimators import marginalizing_classifier
from pgm_discrim.learning.marginalizing import filler

Marginalizing = pgd.MarginalizingClassifier


@pytest.fixture(autouse=True)
def _small_models(monkeypatch):
    monkeypatch.setattr(marginalizing_classifier, "_MAX_CELLS", 5000)


def blanked(X, share, seed=0):
    return X.mask(np.random.default_rng(seed).random(X.shape) < share)


def categories(n=600):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({name: rng.choice(list("pqr"), n) for name in "abcd"})
    X["b"] = X["b"].where(rng.random(n) < 0.5, X["a"])
    score = (X["a"] == "p") * 1.0 + (X["b"] == X["c"]) * 2 + rng.normal(size=n) / 2
    return X, pd.Series(np.array(["low", "mid", "high"])[np.digitize(score, [0.7, 2])], name="y")


@cache
def forest():
    X, y = categories()
    own = make_pipeline(OneHotEncoder(), RandomForestClassifier(10, min_samples_leaf=5, random_state=0)).fit(X, y)
    return Marginalizing(FrozenEstimator(own), n_draws=32, random_state=0).fit(X, y)


def joint(clf, row):
    """Every filling of a row, and its probability together with each class."""
    options = [[row[name]] if pd.notna(row.get(name)) else list("pqr") for name in "abcd"]
    rows = pd.DataFrame(product(*options), columns=list("abcd"))
    weights = np.exp(clf.model_.log_probability(rows).to_numpy())
    return rows, clf.estimator_.predict_proba(rows) * (weights / weights.sum())[:, None]


def mixed(n=300):
    rng = np.random.default_rng(0)
    y = pd.Series(rng.choice(["ill", "well"], n), name="y")
    ill = (y == "ill").to_numpy()
    columns = {
        "count": rng.poisson(3 + ill),
        "size": rng.normal(ill).astype(np.float32),
        "flag": rng.random(n) < 0.3 + 0.4 * ill,
        "ward": pd.Categorical(rng.choice(["b", "a"], n), ["b", "a", "unused"]),
        "town": pd.array(rng.choice(["x", "y"], n), "string"),
        "age": pd.array(rng.integers(18, 90, n), "Int64"),
        "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(3, size=n), "D"),
        "note": [f"case{k} {'cough' if own else 'fine'}" for k, own in enumerate(ill)],
        "same": 7,
    }
    return pd.DataFrame(columns, index=range(n, 0, -1)), y.set_axis(range(n, 0, -1))


class Spy(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.trained_, self.classes_ = (X, y), np.unique(y)
        return self

    def predict_proba(self, X):
        self.asked_ = X
        return np.tile([0.25, 0.75], (len(X), 1))


def test_complete_rows_get_the_estimator_s_answer_and_few_fillings_an_exact_mean():
    clf, (X, _) = forest(), categories()
    assert_array_equal(clf.predict_proba(X), clf.estimator_.predict_proba(X))
    assert_array_equal(clf.predict(X), clf.estimator_.predict(X))
    rows = blanked(X[:30], 0.5).dropna(how="all")
    assert_allclose(clf.predict_proba(rows), [joint(clf, row)[1].sum(axis=0) for _, row in rows.iterrows()], rtol=1e-9)


def test_draws_come_near_that_mean_with_no_bias():
    clf, rows = pickle.loads(pickle.dumps(forest())), blanked(categories()[0][:200], 0.7)
    exact = clf.set_params(n_draws=81).predict_proba(rows)
    errors = [clf.set_params(n_draws=n).predict_proba(rows) - exact for n in (2, 26)]
    assert np.abs(errors[1]).mean() < min(0.015, np.abs(errors[0]).mean() / 3)
    assert np.abs(errors[1].mean(axis=0)).max() < 0.01
    assert_allclose(errors[0].sum(axis=1), 0, atol=1e-12)


def test_numbers_follow_the_truth():
    """With b missing, the mean of a known f over b given a is an integral."""
    rng = np.random.default_rng(0)
    a, b = rng.multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], 4000).T
    X, y = pd.DataFrame({"a": a, "b": b}), rng.random(4000) < expit(3 * b - a)
    clf, points = (
        Marginalizing(LogisticRegression(), n_draws=64, random_state=0).fit(blanked(X, 0.1), y),
        np.linspace(-1.5, 1.5, 31),
    )
    assert_allclose(clf.estimator_.coef_[0], [-1, 3], atol=0.4)
    expected = expit(3 * (0.8 * points[:, None] + 0.6 * rng.normal(size=20_000)) - points[:, None]).mean(axis=1)
    assert np.abs(clf.predict_proba({"a": points})[:, 1] - expected).mean() < 0.03


@pytest.mark.parametrize("n_draws", [3, 64])
def test_a_row_s_answer_does_not_depend_on_its_batch(n_draws, monkeypatch):
    X, y = mixed()
    X = X[["count", "size", "flag", "age"]]
    clf = Marginalizing(RandomForestClassifier(5, random_state=0), n_draws=n_draws, random_state=0).fit(X, y)
    rows = blanked(X[:24], 0.4)
    expected, order = clf.predict_proba(rows), np.random.default_rng(0).permutation(72) % 24
    assert_allclose(clf.predict_proba(rows.iloc[order, ::-1]), expected[order], atol=1e-12)
    assert_allclose([clf.predict_proba(row.dropna().to_dict())[0] for _, row in rows.iterrows()], expected, atol=1e-12)
    monkeypatch.setattr(filler, "_BLOCK_CELLS", 100)
    assert_allclose(clf.predict_proba(rows), expected, atol=1e-12)


def test_the_estimator_sees_the_user_s_columns_types_and_values():
    X, y = mixed()
    clf = Marginalizing(Spy(), n_draws=5, random_state=0).fit(X, y)
    assert clf.estimator_.trained_[0] is X
    assert clf.estimator_.trained_[1].equals(y)
    for rows in (blanked(X, 0.4), {"count": 2, "ward": "a"}, {}):
        assert_allclose(clf.predict_proba(rows)[0], [0.25, 0.75])
        asked = clf.estimator_.asked_
        assert asked.dtypes.equals(X.dtypes)
        assert all(asked[name].isin(X[name]).all() for name in X.columns.drop("note"))
        assert asked["note"].isin([*X["note"], ""]).all()
    with pytest.warns(pgd.PgmDiscrimWarning, match="far outside the range"):
        clf.predict_proba({"count": 2.5, "size": 1e6, "ward": "new", "note": "other words"})
    assert clf.estimator_.asked_[["count", "size", "ward", "note"]].drop_duplicates().to_numpy().tolist() == [
        [2.5, 1e6, "new", "other words"]
    ]


@pytest.mark.parametrize(("trained", "given"), [(int, str), (str, int), (str, float), ("category", str), (bool, str)])
def test_numbers_and_text_come_as_in_training(trained, given):
    """As when one "?" makes pandas read a whole column as text."""
    X, y = mixed()
    X = X[["flag"]].astype(int).astype(trained)
    clf = Marginalizing(make_pipeline(OneHotEncoder(handle_unknown="ignore"), LogisticRegression())).fit(X, y)
    rows = X[:9].astype(given)
    assert_array_equal(clf.predict_proba(rows), clf.estimator_.predict_proba(X[:9]))
    assert_array_equal(clf.predict_proba({"flag": [*rows["flag"], "?"]})[:9], clf.predict_proba(X[:9]))


def test_text_among_numbers_is_named():
    X, y = mixed()
    with pytest.raises(pgd.InputError, match="'size' holds numbers, but has the value 'abc'"):
        Marginalizing(LogisticRegression()).fit(X[["size"]], y).predict({"size": "abc"})


def test_training_rows_are_filled_and_unlabelled_ones_left_out():
    X, y = mixed()
    rows, labels = blanked(X, 0.2), y.mask(np.arange(len(y)) < 10)
    trained, given = Marginalizing(Spy(), random_state=0).fit(rows, labels).estimator_.trained_
    assert given.tolist() == y.iloc[10:].tolist()
    assert trained.notna().all().all()
    rows = rows.iloc[10:].reset_index(drop=True)
    assert all(trained[name][rows[name].notna()].tolist() == rows[name].dropna().tolist() for name in X)


def test_arrays_and_polars_stay_what_they_are():
    X, y = mixed()
    numbers = X[["count", "size"]].to_numpy(np.float32)
    clf = Marginalizing(Spy()).fit(numbers, y.tolist())
    clf.predict_proba(np.where(np.eye(2), np.nan, numbers[:2]))
    assert clf.estimator_.asked_.dtype == np.float32
    table = pl.from_pandas(X[["count", "size", "flag", "town"]])
    clf = Marginalizing(Spy()).fit(table, y.to_numpy())
    clf.predict_proba(table.with_columns(count=None))
    assert clf.estimator_.asked_.schema == clf.estimator_.trained_[0].schema == table.schema


def test_a_pipeline_with_free_text_in_a_search():
    X, y = mixed()
    steps = make_column_transformer((CountVectorizer(), "note"), (OneHotEncoder(), ["ward", "town"]))
    clf = Marginalizing(make_pipeline(steps, LogisticRegression()), random_state=0)
    search = GridSearchCV(clf, {"estimator__logisticregression__C": [1e-4, 1]}, cv=2, scoring="neg_log_loss")
    best = search.fit(blanked(X, 0.1), y).best_estimator_
    assert search.best_params_ == {"estimator__logisticregression__C": 1}
    assert best.predict_proba({"note": ["cough", None]})[:, 0] == pytest.approx([0.95, 0.5], abs=0.15)
    shares = pgd.explain(best, X[:1], tol=0.05).iloc[0]
    assert shares.abs().idxmax() == "note"


def test_a_frozen_booster_gets_its_own_order_of_columns():
    X, y = mixed()
    X = X[["count", "size", "ward"]].rename(columns={"count": "a count"})
    own = LGBMClassifier(n_estimators=10, verbose=-1, n_jobs=1).fit(X, y)
    clf = Marginalizing(FrozenEstimator(own)).fit(X.iloc[:, ::-1], y)
    assert_array_equal(clf.predict_proba(X), own.predict_proba(X))
    assert (clf.predict(X, threshold=0.2, positive="ill") == "ill").tolist() == (
        own.predict_proba(X)[:, 0] > 0.2
    ).tolist()


def test_weights_reach_the_estimator_and_the_model():
    X, y = categories(200)
    weights = 1 + 4 * (y == "mid")
    clf = Marginalizing(make_pipeline(OneHotEncoder(), DummyClassifier()), random_state=0).fit(X, y, weights)
    shares = weights.groupby(y).sum() / weights.sum()
    assert_allclose(clf.predict_proba({"a": "p"})[0], shares)
    assert clf.model_.predict_proba({})["mid"][0] > 2 * (y == "mid").mean()
    with pytest.raises(pgd.InputError, match="takes no sample_weight"):
        Marginalizing(KNeighborsClassifier()).fit(X, y, weights)


def test_informative_missing_values_go_to_the_estimator():
    X, y = mixed()
    X = X[["count", "size"]].assign(size=X["size"].mask(y == "well"))
    with pytest.warns(pgd.PgmDiscrimWarning, match="informative_gaps"):
        Marginalizing(LogisticRegression(), random_state=0).fit(X, y)
    clf = Marginalizing(HistGradientBoostingClassifier(max_iter=30), informative_gaps=["size"]).fit(X, y)
    assert clf.predict({"size": [None, 0.5]}).tolist() == ["well", "ill"]
    with pytest.raises(pgd.InputError, match="Leave out informative_gaps"):
        Marginalizing(LogisticRegression(), informative_gaps=True).fit(X, y)


def test_memory_is_flat_in_the_rows(monkeypatch):
    monkeypatch.setattr(filler, "_BLOCK_CELLS", 2**17)
    peaks = []
    for n in (600, 1200, 6000):
        rows = blanked(categories(n)[0], 0.6)
        tracemalloc.start()
        forest().predict_proba(rows)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.5 * peaks[1]


def test_shapley_values_are_within_their_errors():
    clf, row = forest(), {"a": "p", "b": "q", "c": "q"}
    k, expected = clf.classes_.tolist().index("high"), dict.fromkeys("abcd", 0.0)
    worth = cache(lambda names: joint(clf, {name: row[name] for name in names})[1][:, k].sum())
    for order in permutations(row):
        for n, name in enumerate(order):
            expected[name] += (worth(order[: n + 1]) - worth(order[:n])) / 6
    found = pgd.explain(clf, row, positive="high")
    assert 0 < found.attrs["standard_error"] <= 0.01
    assert_allclose(found.iloc[0], list(expected.values()), atol=4 * found.attrs["standard_error"])
    assert found.attrs["base_value"] + found.iloc[0].sum() == pytest.approx(clf.predict_proba(row)[0, k])
    assert pgd.explain(clf, pd.DataFrame([{"a": "q"}, row]), positive="high").iloc[1].equals(found.iloc[0])


@pytest.mark.parametrize("sampled", [False, True])
def test_the_value_of_information(sampled, monkeypatch):
    if sampled:
        monkeypatch.setattr(filler.Filler, "is_listed", lambda self, block, n: np.zeros(len(block), dtype=bool))
    (rows, chances), expected = joint(forest(), {"c": "p"}), []
    for name in "abcd":
        pair = pd.DataFrame(chances).groupby(rows[name]).sum().to_numpy()
        expected.append(xlogy(pair, pair / np.outer(pair.sum(axis=1), pair.sum(axis=0))).sum())
    found = pgd.value_of_information(forest(), {"c": "p"})
    error = found.attrs["standard_error"]
    assert (0 < error < 0.02) if sampled else error == 0
    assert_allclose(found.iloc[0], expected, atol=4 * error + 1e-12)
    assert pgd.value_of_information(forest(), {"c": "p"}, ["b"]).columns.tolist() == ["b"]


@pytest.mark.parametrize("name", ["case_report", "counterfactual", "sufficient_reason", "same_decision_probability"])
def test_the_other_questions_say_what_to_use(name):
    with pytest.raises(pgd.InputTypeError, match=r"explain.*value_of_information.*model_"):
        getattr(pgd, name)(forest(), {"a": "p"})
    assert getattr(pgd, name)(forest().model_, {"a": "p"}) is not None


def test_bad_input_names_its_cause():
    X, y = mixed()
    X = X[["count", "size"]]
    own = FrozenEstimator(LogisticRegression().fit(X, y))
    unnamed = FrozenEstimator(LogisticRegression().fit(X.to_numpy(), y))
    for estimator, rows, labels, message in [
        (LinearSVC(), X, y, "no predict_proba.*CalibratedClassifierCV"),
        (LogisticRegression, X, y, "is a class"),
        (own, X, y == "ill", "classes are 'ill', 'well', but those of y are False, True"),
        (own, X.rename(columns={"size": "length"}), y, "lacks 'size' and has 'length' besides"),
        (unnamed, X.to_numpy()[:, :1], y, "1 column, but the estimator was fitted on 2"),
        (LogisticRegression(), X.assign(lost=np.nan), y, "'lost' has no value in any training row"),
        (own, X.assign(size=np.nan), y, "'size' has no value in any training row"),
    ]:
        with pytest.raises((pgd.InputError, pgd.InputTypeError), match=message):
            Marginalizing(estimator).fit(rows, labels)
    with pytest.raises(pgd.InputError, match="n_draws"):
        Marginalizing(own, n_draws=0).fit(X, y)
    clf = Marginalizing(HistGradientBoostingClassifier(max_iter=5)).fit(X.assign(id=range(len(X))), y)
    assert clf.predict_proba(X).shape == (len(X), 2)


def test_from_sklearn_points_here():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(400, 30)), rng.integers(2, size=400)
    for own in (RandomForestClassifier(3), LGBMClassifier(n_estimators=30, min_child_samples=3, verbose=-1, n_jobs=1)):
        with pytest.raises((pgd.InputError, pgd.TooLargeError), match="use MarginalizingClassifier"):
            pgd.from_sklearn(own.fit(X, y))
