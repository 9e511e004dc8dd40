"""A clean table, and the same table as people type it, give the same fit and the same predictions."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression

import pgm_discrim as pgd
from tests.cli.test_commands import run
from tests.random_cases import DATA

CLINIC = DATA / "clinic"
DETECTED_FROM = 2.0
YES_AND_NO = [("yes", "no"), ("Y", "N"), ("1", "0"), ("TRUE", "FALSE"), ("pos", "neg"), ("Yes", "No")]
ESTIMATORS = {
    "fixed": lambda: pgd.FixedDiscriminationClassifier(structure="naive", random_state=0),
    "boosted": lambda: pgd.BoostedDiscriminationClassifier(max_cells=2000, random_state=0),
    "marginalizing": lambda: pgd.MarginalizingClassifier(LogisticRegression(), random_state=0),
}


def clean_table(n=150, seed=0):
    rng = np.random.default_rng(seed)
    ill = rng.random(n) < 0.4
    return pd.DataFrame(
        {
            "crp": np.maximum(DETECTED_FROM, rng.lognormal(1.5 + 1.5 * ill, 0.8).round(1)),
            "glucose": rng.normal(95 + 50 * ill, 12).round(),
            "fever": np.where(rng.random(n) < 0.2 + 0.5 * ill, "yes", "no"),
            "ill": np.where(ill, "yes", "no"),
        }
    )


def fitted(table, kind="fixed"):
    if kind == "marginalizing":
        table = table.drop(columns="fever")
    return ESTIMATORS[kind]().fit(table.drop(columns="ill"), table["ill"])


def typed_file(table, path, rng, unit, has_limits, has_commas, spellings, gap, extra_line):
    """Write the table with these habits. A semicolon parts the cells."""

    def number(value, unit):
        text = f"{value:g}".replace(".", "," if has_commas else ".")
        return gap if np.isnan(value) else f"{text}{unit}"

    def word(value):
        return gap if pd.isna(value) else spellings[rng.integers(len(spellings))][value == "no"]

    crp = ["<" * (has_limits and value == DETECTED_FROM) + number(value, unit) for value in table["crp"]]
    glucose = [number(value, "") for value in table["glucose"]]
    lines = list(map(";".join, zip(crp, glucose, map(word, table["fever"]), map(word, table["ill"]), strict=True)))
    if extra_line == "units":
        lines.insert(0, f"{unit or 'mg/L'};mg/dL;(yes/no);(yes/no)")
    if extra_line == "totals":
        lines.append(f"Total;{table['glucose'].sum():g};;")
    groups = ["Labs;;Signs;Outcome"] * (extra_line == "groups")
    path.write_text("\n".join([*groups, ";".join(table), *lines]), encoding="utf-8")


@pytest.mark.filterwarnings(
    "ignore:.*(skipped|Skipped|as a missing cell|taken for the header).*:pgm_discrim.PgmDiscrimWarning"
)
@settings(max_examples=40, deadline=None, derandomize=True, phases=[Phase.generate])
@given(
    seed=st.integers(0, 20),
    unit=st.sampled_from(["", " mg/L", "mg/L", "%", " %"]),
    has_limits=st.booleans(),
    has_commas=st.booleans(),
    spellings=st.lists(st.sampled_from(YES_AND_NO), min_size=1, max_size=3, unique=True),
    gap=st.sampled_from(["", "-", "unknown", "n.d.", "#DIV/0!"]),
    extra_line=st.sampled_from([None, "units", "totals", "groups"]),
)
def test_every_way_of_typing_a_table_gives_the_same_fit_and_predictions(tmp_path_factory, seed, **habits):
    rng = np.random.default_rng(seed)
    clean = clean_table(seed=seed)
    findings = ["crp", "glucose", "fever"]
    clean[findings] = clean[findings].mask(rng.random((len(clean), 3)) < 0.05)
    typed_file(clean, path := tmp_path_factory.mktemp("typed") / "rows.csv", rng, **habits)
    typed = pgd.read_table(path)

    of_clean = fitted(clean)
    of_typed = fitted(typed)
    expected = np.sort(of_clean.predict_proba(clean[findings]), axis=1)
    decisions = of_clean.predict(clean[findings])
    for model in (of_clean, of_typed):
        for rows in (clean, typed):
            assert_allclose(np.sort(model.predict_proba(rows[findings]), axis=1), expected, atol=1e-6)
            assert model.score(rows[findings], rows["ill"]) == pytest.approx(np.mean(decisions == clean["ill"]))


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_limits_and_units_reach_every_estimator(kind):
    model = fitted(clean_table(), kind)
    clean = pd.DataFrame({"crp": [150.0, 2.0], "glucose": [180.0, 90.0], "fever": ["yes", "no"]})
    typed = pd.DataFrame({"crp": [">150", "<2"], "glucose": ["180 mg/dL", "90 mg/dL"], "fever": ["Y", "N"]})
    columns = list(model.feature_names_in_)
    assert_allclose(model.predict_proba(typed[columns]), model.predict_proba(clean[columns]))
    with pytest.raises(pgd.InputError, match="haemolysed"):
        model.predict_proba(typed[columns].assign(crp=["haemolysed", "3"]))


def test_a_limit_that_spans_bins_is_an_uncertain_finding():
    model = pgd.FixedDiscriminationClassifier(structure="naive", bins={"crp": [5, 10, 50]})
    table = clean_table()
    model.fit(table[["crp"]], table["ill"])
    states = model.model_.discrimination.state_names["crp"]
    either = pgd.Likelihood(dict(zip(states, [1, 1, 0, 0], strict=True)))
    assert_allclose(model.predict_proba({"crp": "<8"}), model.predict_proba({"crp": either}))


@pytest.mark.parametrize("name", ["below_limit", "units_in_cells", "percentages"])
def test_a_clinic_s_file_has_numbers(name):
    typed = pgd.read_table(CLINIC / f"{name}.csv")
    clean = typed.assign(crp=typed["crp"].astype(str).str.extract(r"([\d.]+)")[0].astype(float))
    assert_allclose(fitted(typed).predict_proba(clean), fitted(clean).predict_proba(clean))
    assert isinstance(fitted(typed).model_.discrimination.state_names["crp"][0], pd.Interval)


def test_spellings_of_yes_and_no_are_two_states_and_two_classes():
    model = fitted(pgd.read_table(CLINIC / "mixed_yes_no.csv"))
    assert list(model.classes_) == list(model.model_.discrimination.state_names["fever"]) == ["no", "yes"]


def test_letter_case_is_kept_where_it_may_matter():
    table = clean_table().assign(gene=["AA", "Aa", "aa"] * 50, sex=["male", "Male", "male", "female", "FEMALE"] * 30)
    with pytest.warns(pgd.PgmDiscrimWarning, match="gene"):
        states = fitted(table).model_.discrimination.state_names
    assert (len(states["gene"]), len(states["sex"])) == (3, 2)


def test_units_are_remembered_and_may_not_differ(tmp_path):
    table = clean_table()
    table["crp"] = table["crp"].astype(str) + " mg/L"
    pgd.save(fitted(table), tmp_path / "m.json")
    with pytest.raises(pgd.InputError, match="in mg/l in the model, but in mg/dl"):
        pgd.load(tmp_path / "m.json").predict_proba({"crp": "3 mg/dL"})
    table.loc[3, "crp"] = "0.4 mg/dL"
    with pytest.raises(pgd.InputError, match="different units"):
        fitted(table)


@pytest.mark.parametrize("kind", ESTIMATORS)
@pytest.mark.parametrize("factor", [1 / 18, 18])
def test_a_column_in_other_units_is_refused(kind, factor):
    table = clean_table()
    model = fitted(table, kind)
    with pytest.raises(pgd.InputError, match=r"'glucose'.*other units"):
        model.predict_proba(table.assign(glucose=table["glucose"] * factor)[list(model.feature_names_in_)])


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_minus_999_is_refused_unless_it_is_declared(kind):
    table = clean_table()
    with pytest.raises(pgd.InputError, match="missing_values"):
        fitted(table, kind).predict_proba({"glucose": -999})
    declared = ESTIMATORS[kind]().set_params(missing_values=[-999]).fit(table[["crp", "glucose"]], table["ill"])
    assert_allclose(declared.predict_proba({"crp": 9, "glucose": -999}), declared.predict_proba({"crp": 9}))


def test_one_extreme_number_is_answered_with_the_range():
    model = fitted(clean_table())
    with pytest.warns(pgd.PgmDiscrimWarning, match=r"glucose = 900 is far outside .* \d+ to 200"):
        extreme = model.predict_proba({"glucose": 900})
    assert_allclose(extreme, model.predict_proba({"glucose": 199}))
    with pytest.warns(pgd.PgmDiscrimWarning, match="far outside"):
        assert "far outside the range" in str(pgd.case_report(model, {"glucose": 900}))


def test_the_remembered_range_is_no_one_s_value():
    table = clean_table().assign(glucose=np.linspace(71.3, 287.9, 150))
    assert fitted(table).model_.discrimination.coded.domain.reading.ranges["glucose"][:2] == (70, 300)


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_score_passes_over_rows_without_a_label(kind):
    table = clean_table()
    model = fitted(table, kind)
    rows = table[list(model.feature_names_in_)]
    labels = table["ill"].mask(table.index < 50)
    assert model.score(rows, labels) == np.mean(model.predict(rows[50:]) == labels[50:])


def test_a_numeric_target_gets_the_advice_to_bin_it():
    table = clean_table()
    with pytest.raises(pgd.InputError, match="Bin them first"):
        ESTIMATORS["fixed"]().fit(table[["fever"]], table["crp"])


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_every_estimator_fits_on_limits_and_units(kind):
    clean = clean_table()
    typed = clean.assign(glucose=clean["glucose"].astype(str) + " mg/dL")
    typed["crp"] = clean["crp"].astype(object).mask(clean["crp"] == DETECTED_FROM, "<2")
    rows = clean[["crp", "glucose"]].mask(np.eye(150, 2, dtype=bool))
    assert_allclose(fitted(typed, kind).predict_proba(rows), fitted(clean, kind).predict_proba(rows))


@pytest.mark.filterwarnings("ignore:.*holds the columns' units")
@pytest.mark.parametrize("kind", ESTIMATORS)
def test_a_row_of_units_is_remembered_and_checked(kind, tmp_path):
    header, *lines = clean_table().to_csv(index=False).splitlines()
    (tmp_path / "old.csv").write_text("\n".join([header, "mg/L,mg/dL,(yes/no),(yes/no)", *lines]))
    (tmp_path / "new.csv").write_text("crp,glucose\nmg/L,mmol/L\n4,9.8\n")
    model = fitted(pgd.read_table(tmp_path / "old.csv"), kind)
    with pytest.raises(pgd.InputError, match="in mg/dl in the model, but in mmol/l in the table's row of units"):
        model.predict_proba(pgd.read_table(tmp_path / "new.csv"))
    if kind == "fixed":
        pgd.save(model, saved := tmp_path / "m.json")
        assert "mmol/l" in run("predict", str(saved), str(tmp_path / "new.csv"), status=1).stderr
