"""Rows and labels as users bring them. The estimator, its model and the saved copy must all read them alike."""

import datetime
import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import mutual_info_score

import pgm_discrim as pgd
from pgm_discrim import FixedDiscriminationClassifier as Classifier
from tests.cli.test_commands import run

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame({"a": RNG.choice(["p", "q"], 300), "b": RNG.choice(["p", "q"], 300), "x": RNG.normal(size=300)})
LABELS = (TABLE["a"] == "p").astype(int).rename("y")
FRAMES = {
    "dask": lambda table: dd.from_pandas(table, npartitions=2),
    "polars": pl.from_pandas,
    "lazy polars": lambda table: pl.from_pandas(table).lazy(),
    "arrow": pa.Table.from_pandas,
    "dict of columns": lambda table: table.to_dict("list"),
    "list of dicts": lambda table: table.to_dict("records"),
    "record array": lambda table: table.to_records(index=False),
}


def fit(rows, labels, **options):
    return Classifier(random_state=0, **options).fit(rows, labels)


def states(clf, name):
    return clf.model_.discrimination.state_names[name]


@pytest.fixture(scope="module")
def clf():
    return fit(TABLE, LABELS)


@pytest.mark.parametrize("kind", FRAMES)
def test_every_frame_is_matched_by_name_in_every_entry_point(clf, kind):
    table, model = TABLE[["x", "b", "a"]].assign(note="z"), clf.model_
    frame, f = FRAMES[kind](table), model.discrimination
    for ask in (clf.predict_proba, model.predict_proba, model.log_probability, f, lambda r: pgd.explain(f, r, r)):
        assert_allclose(np.asarray(ask(frame)), ask(table))
    assert_array_equal(clf.predict(FRAMES[kind](table[["note", "a"]])), LABELS)
    assert model.impute(FRAMES[kind](table[["a", "x"]])).columns.tolist() == ["a", "x", "b"]
    refitted = pgd.fit_fixed_discrimination(f, frame)
    assert refitted.report == pgd.fit_fixed_discrimination(f, table).report
    assert_allclose(refitted.predict_proba(table), model.predict_proba(table))
    assert_array_equal(fit(FRAMES[kind](TABLE), LABELS).predict_proba(TABLE), clf.predict_proba(TABLE))
    assert pgd.represent(FRAMES[kind](table[["b", "a"]]), LABELS, [])


def test_one_row_and_arrays(clf):
    expected = clf.predict_proba(TABLE[:1].assign(b=None))
    for row in ({"x": TABLE["x"][0], "a": TABLE["a"][0]}, TABLE.iloc[0].drop("b")):
        assert_allclose(clf.predict_proba(row), expected)
        assert_allclose(clf.model_.predict_proba(row), expected)
    masked = np.ma.masked_array(TABLE[:1].to_numpy(), [[False, True, False]])
    assert_allclose(clf.predict_proba(masked), expected)
    assert_allclose(clf.model_.predict_proba(masked), expected)
    with pytest.raises(pgd.InputError, match="'a', 'b', 'x', in that order"):
        clf.model_.predict_proba(np.zeros((2, 2)))


@pytest.mark.parametrize("column", [pl.from_pandas, lambda y: dd.from_pandas(y, npartitions=2)], ids=["polars", "dask"])
def test_labels_and_weights_may_be_columns_of_other_libraries(clf, column):
    other = Classifier(random_state=0).fit(TABLE, column(LABELS), column(LABELS * 0 + 1))
    assert other.model_.target == "y"
    assert_array_equal(other.predict_proba(TABLE), clf.predict_proba(TABLE))


def test_masks_hide_training_cells_and_labels():
    numbers, hidden = np.column_stack([LABELS, TABLE["b"] == "p"]), np.arange(300) < 50
    rows = np.ma.masked_array(np.where(hidden[:, None], [7, 0], numbers), np.column_stack([hidden, hidden]))
    clf = fit(rows, np.ma.masked_array(np.where(hidden[::-1], 9, LABELS), hidden[::-1]))
    assert (states(clf, 0), clf.classes_.tolist(), clf.model_.report.n_labelled) == ([0, 1], [0, 1], 250)


def test_the_spellings_of_a_gap_stay_with_the_model_and_apply_to_labels(tmp_path):
    rows = TABLE.assign(x=TABLE["x"].mask(TABLE.index < 30, -999))
    clf = fit(rows, (TABLE["x"] > 0).astype(int).mask(TABLE.index >= 280, -999), missing_values=[-999])
    assert (clf.classes_.tolist(), clf.model_.report.n_labelled) == ([0, 1], 280)
    pgd.save(clf.model_, tmp_path / "m.json")
    expected = clf.predict_proba({"a": "p"})
    for model in (clf, clf.model_, pgd.load(tmp_path / "m.json"), pickle.loads(pickle.dumps(clf.model_))):
        for gap in (-999, "-999.0"):
            assert_allclose(model.predict_proba(pd.DataFrame({"a": ["p"] * 9, "x": gap})), expected.repeat(9, 0))
    f = clf.model_.discrimination
    for derived in (f, 2 * f - f, f.contrast(0, 1), pgd.factorize(f)):
        with pytest.raises(pgd.InputError, match=r"missing cells.*'x'"):
            pgd.explain(derived, rows[:1], TABLE)


@pytest.mark.parametrize(
    "values", [[f"{2100 + 7 * i:05}" for i in range(30)], [f"3.{i}" for i in range(30)], ["3.1", "3.10", "3.2"]]
)
@pytest.mark.filterwarnings("ignore:Check these values")
def test_text_that_a_number_would_not_keep_stays_text(values):
    picks = np.arange(600) % len(values)
    rows = pd.DataFrame({"code": np.array(values)[picks]})
    clf = fit(rows, picks % 2)
    assert (sorted(states(clf, "code")), clf.score(rows, picks % 2)) == (sorted(values), 1)


def test_an_unseen_version_is_not_taken_for_another_and_prices_as_text_are_binned():
    clf = fit(pd.DataFrame({"v": ["3.2", "3.10"] * 20}), [0, 1] * 20)
    with pytest.warns(pgd.PgmDiscrimWarning, match=r"missing.*v=3.20"):
        assert_allclose(clf.predict_proba({"v": "3.20"}), 0.5, atol=0.01)
    assert isinstance(states(fit(TABLE[["x"]].abs().map("{:.2f}".format), LABELS), "x")[0], pd.Interval)


def test_labels_in_two_spellings_are_merged_or_pointed_out():
    for spellings in (["yes", "yes "], ["caf\u00e9", "cafe\u0301"]):
        labels = np.where(LABELS, np.where(TABLE.index < 200, *spellings), "no")
        with pytest.warns(pgd.PgmDiscrimWarning, match="differ only in padding or in Unicode form"):
            assert set(fit(TABLE, labels).classes_) == {"no", spellings[0]}
    parties = np.where(LABELS, np.where(TABLE.index < 200, "democrat", "DEMOCRAT"), "republican")
    assert list(fit(TABLE, parties).classes_) == ["democrat", "republican"]
    with pytest.warns(pgd.PgmDiscrimWarning, match="'aa', 'Aa'"):
        fit(TABLE, np.where(LABELS, np.where(TABLE.index < 200, "aa", "Aa"), "bb"))
    padded = np.where(LABELS, " >50K", " <=50K")
    assert fit(TABLE, padded).score(TABLE, padded) == 1


def test_an_empty_label_leaves_whole_numbers_whole(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.assign(y=LABELS.astype("Int64").mask(TABLE.index == 3)).to_csv("t.csv", index=False)
    run("fit", "t.csv", "--target", "y", "-o", "m.json")
    header, *lines = run("predict", "m.json", "t.csv").stdout.splitlines()
    assert (header, [line.partition(",")[0] for line in lines]) == ("prediction,0,1", list(map(str, LABELS)))


def test_a_heavy_value_gets_its_own_bin_wherever_it_lies():
    x = np.where(RNG.random(2000) < 0.9, 0, RNG.normal(0, 5, 2000))
    found = fit(pd.DataFrame({"x": x}), x != 0).predict_proba(pd.DataFrame({"x": [-3, 0, 3]}))[:, 1]
    assert_allclose(found, [1, 0, 1], atol=0.02)


@pytest.mark.parametrize("seed", range(4))
def test_floats_get_the_states_that_the_same_numbers_get_as_objects(seed):
    rng = np.random.default_rng(seed)
    columns = {"any": rng.normal(size=200), "whole": rng.integers(-20, 20, 200), "few": rng.integers(4, size=200)}
    X = pd.DataFrame(columns | {"two": rng.choice([0.5, 1.5], 200)}, dtype=float)
    X = X.mask(rng.random(X.shape) < 0.2, rng.choice([np.nan, np.inf, -99.0, -99.5], X.shape))
    y, weights = rng.integers(2, size=200), rng.integers(3, size=200)
    floats, objects = (
        Classifier(random_state=0, structure="naive", missing_values=[-99, "-99.50"]).fit(own, y, weights).model_
        for own in (X, X.astype(object))
    )
    assert repr(floats.discrimination.state_names) == repr(objects.discrimination.state_names)
    gaps = X.assign(any=np.nan, whole=np.nan)
    pd.testing.assert_frame_equal(floats.impute(gaps, as_numbers=True), objects.impute(gaps, as_numbers=True))


def test_an_unseen_count_is_its_nearest_and_an_unseen_category_a_gap(tmp_path):
    rows = pd.DataFrame({"n": np.repeat([0, 1, 5, 8], 30)})
    clf = fit(rows, rows["n"].isin([1, 8]))
    pgd.save(clf, tmp_path / "m.json")
    expected = clf.predict_proba({"n": [0, 1, 5, 8, 8, 8]})
    for model in (clf, clf.model_, pgd.load(tmp_path / "m.json")):
        with pytest.warns(pgd.PgmDiscrimWarning, match="nearest known number, such as 'n=-2"):
            assert_allclose(model.predict_proba({"n": [-2, 3, 6, 7, 9, np.inf]}), expected)
    coded = fit(rows.astype("category"), rows["n"].isin([1, 8]))
    with pytest.warns(pgd.PgmDiscrimWarning, match="count as missing"):
        assert_allclose(coded.predict_proba({"n": 9}), coded.predict_proba({"n": None}))


def test_infinities_fall_in_the_end_bins_and_arrow_s_nan_is_a_gap():
    x = TABLE["x"].mask(TABLE.index < 20).to_numpy()
    arrow = pd.DataFrame({"x": pd.arrays.ArrowExtensionArray(pa.array(x, from_pandas=False))})
    clf, plain = fit(arrow, TABLE["x"] > 0), fit(pd.DataFrame({"x": x}), TABLE["x"] > 0)
    assert_array_equal(clf.predict_proba(arrow), plain.predict_proba({"x": x}))
    for ends in ([np.inf, -np.inf], ["Infinity", "-inf"]):
        assert_array_equal(clf.predict_proba({"x": ends}), clf.predict_proba({"x": [5, -5]}))


@pytest.mark.parametrize("zone", [None, "UTC"])
def test_dates_match_however_they_are_written_and_are_saved(tmp_path, zone):
    days = pd.Series(pd.to_datetime(["2020-01-01", "2020-06-01"] * 20)).dt.tz_localize(zone)
    pgd.save(fit(days.to_frame("day"), [0, 1] * 20), tmp_path / "m.json")
    forms = ["2020-06-01", datetime.date(2020, 6, 1), np.datetime64("2020-06-01"), "2020-06-01T00:00"]
    forms = ["2020-06-01T02:00+02:00", "2020-06-01 00:00:00Z"] if zone else forms
    assert pgd.load(tmp_path / "m.json").predict({"day": [days[1], *forms]}).all()


@pytest.mark.parametrize("values", [[0.1, 0.7], [0.1, 0.6, 0.7, 0.9]], ids=["states", "bins"])
@pytest.mark.parametrize("kind", ["float32", "Float32", "float32[pyarrow]", "category"])
def test_single_precision_numbers_match_their_spelling(values, kind):
    rows = pd.DataFrame({"x": values * 40})
    short, labels = rows.astype("float32").astype(kind), (rows["x"] > 0.65).to_numpy()
    for train, test in ((rows, short), (short, rows), (short, short)):
        clf = fit(train, labels, n_bins=3 if len(values) > 2 else 2)
        assert_array_equal(clf.predict(test), clf.predict(rows))
        assert_array_equal(clf.predict(test[:2]), clf.predict(rows[:2]))


def test_impute_fills_numbers_with_numbers_on_request(clf, tmp_path):
    pgd.save(clf.model_, tmp_path / "m.json")
    rows, model = TABLE[:3].assign(x=[0.5, np.nan, np.nan]), pgd.load(tmp_path / "m.json")
    bins, filled = model.impute(rows)["x"], model.impute(rows, as_numbers=True)["x"]
    assert (filled.dtype, filled[0]) == (float, 0.5)
    for interval, number in zip(bins[1:], filled[1:], strict=True):
        inside = np.sort([x for x in TABLE["x"] if x in interval])
        assert number == inside[(len(inside) - 1) // 2]
    assert model.impute(rows[["a"]], as_numbers=True)["x"].dtype == float


def test_what_cannot_be_fitted_is_refused_with_its_cause(clf):
    lists = TABLE.assign(a=pd.arrays.ArrowExtensionArray(pa.array([[1]] * 300)))
    for attempt in (lambda: fit(lists, LABELS), lambda: clf.predict(lists), lambda: clf.predict(lists[:1])):
        with pytest.raises(pgd.InputError, match=r"'a' holds list.*not single values"):
            attempt()
    with pytest.raises(pgd.TooLargeError, match="40,000 different labels"):
        fit(pd.DataFrame({"a": np.arange(80_000) % 2}), np.arange(80_000) // 2)
    levels = pd.DataFrame(RNG.integers(2000, size=(20_000, 2))).astype("category")
    with pytest.raises(pgd.TooLargeError, match='structure="naive", or group the rare values'):
        fit(levels, np.arange(20_000) % 2)


def test_the_tree_is_found_among_columns_with_many_states():
    a, noise = RNG.integers(40, size=(2, 3000))
    rows = pd.DataFrame({"a": a, "b": noise, "c": (a + noise % 2) % 40, "d": (noise + a % 3) % 40}).astype("category")
    labels = RNG.integers(2, size=3000)
    graph = fit(rows, labels, estimator="generative", back_off=1.0).model_.graph

    def information(u, v):
        return sum(len(part) * mutual_info_score(part[u], part[v]) for _, part in rows.groupby(labels))

    bridge = max(["ab", "ad", "bc", "cd"], key=lambda pair: information(*pair))
    assert set(map(frozenset, graph.edges)) == set(map(frozenset, ["ac", "bd", bridge]))


def test_likely_slips_are_pointed_out(clf, tmp_path):
    with pytest.raises(pgd.InputError, match="labels themselves, in its column 'y'"):
        fit(TABLE.assign(y=LABELS), LABELS)
    with pytest.raises(pgd.InputError, match="another order"):
        fit(TABLE, LABELS.sort_values())
    with pytest.warns(pgd.PgmDiscrimWarning, match="cannot record that -999 means missing"):
        pgd.write_network(fit(TABLE[["a", "b"]], LABELS, missing_values=[-999]), tmp_path / "m.bif")
    pgd.save(clf, tmp_path / "m.json")
    for attempt, way_out in (
        (lambda: pgd.load(tmp_path / "m.bif"), "use read_network"),
        (lambda: pgd.read_network(tmp_path / "m.json"), "with load"),
        (lambda: pgd.from_pgmpy("m.bif", "y"), "with read_network"),
        (lambda: clf.predict("rows.csv"), "with read_table"),
        (lambda: fit(TABLE, "a"), "Pass that column"),
        (lambda: Classifier().fit(TABLE, LABELS, {0: 1, 1: 5}), "use class_weight="),
    ):
        with pytest.raises(pgd.PgmDiscrimError, match=way_out):
            attempt()
