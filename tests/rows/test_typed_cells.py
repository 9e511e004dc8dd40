"""Cells as a clinic types them, given to a network: units, limits, bands, yes and no, and words for a gap."""

import warnings

import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pgmpy.inference import VariableElimination

import pgm_discrim as pgd
from pgm_discrim.rows.quantities import Quantity, quantity_of
from tests.random_cases import DATA, bayesian, cpd

WARD = pgd.read_network(DATA / "clinic" / "ward.xmlbif")
MODEL = pgd.MarkovClassifier.from_pgmpy(WARD, "ill")
LOW, MIDDLE, HIGH = WARD.states["crp"]

# Each has a variable, a cell, and the states that it allows. The page's tests use them too.
READINGS = [
    *(("crp", cell, [LOW]) for cell in ("<5", "≤ 3", "< 4,5 mg/L", "3 mg/dL", "0", "-2", "under 5")),
    *(("crp", cell, [MIDDLE]) for cell in ("5", "12.5 mg/dL", "12%", "12,5 %", "12.5mg/L", "1e1", "10-20")),
    *(("crp", cell, [HIGH]) for cell in (">1000", ">=50", "≥ 50", "1,250.5", "1 250", "50+")),
    *(("crp", cell, [LOW, MIDDLE]) for cell in ("<10", "<=5", "<50")),
    ("crp", ">20", [MIDDLE, HIGH]),
    *(("age", cell, ["18-29"]) for cell in ("25", "18", "29", "18–29", "18 - 29", "18 to 29", "25 years", "25y")),
    *(("age", cell, ["65+"]) for cell in ("70", "65", ">70", "65 and over", "≥65")),
    *(("age", cell, ["<18"]) for cell in ("12", "< 18", "17.5")),
    ("age", "25-35", ["18-29", "30-44"]),
    *(("fever", cell, ["yes"]) for cell in ("Y", "y", "1", "1.0", "TRUE", "pos", "Positive", "+ve", "detected")),
    *(("fever", cell, ["no"]) for cell in ("N", "0", "FALSE", "neg", " No ")),
    *(("rash", cell, ["present"]) for cell in ("Y", "yes", "1", "TRUE", "pos")),
    *(("rash", cell, ["absent"]) for cell in ("N", "no", "0", "false", "NEG")),
    *((name, cell, []) for name in ("crp", "pain") for cell in ("-", "unknown", "n.d.", "#DIV/0!", "NA", "?")),
    ("crp", "None", []),
]
# Each has a variable, a cell that is refused, and what the message says.
REFUSALS = [
    ("age", "29.5", "between .18-29. and .30-44."),
    ("crp", "1,250", "1.25 or 1250"),
    ("crp", "-999", "a missing value"),
    ("pain", "None", ".absent.,? or a missing value"),
    ("fever", "2", "fever"),
    ("pain", "Y", "pain"),
    ("crp", "haemolysed", "crp"),
    ("crp", "5k", "crp"),
]


def exact(name, states):
    """P(ill | the variable is in one of these states, or anything if there are none), by pgmpy."""
    joint = VariableElimination(WARD).query([name, "ill"], show_progress=False)
    weights = [
        sum(joint.get_value(**{name: state, "ill": label}) for state in states or WARD.states[name])
        for label in MODEL.classes
    ]
    return [weight / sum(weights) for weight in weights]


@pytest.mark.parametrize(("name", "cell", "states"), READINGS)
def test_a_cell_gives_the_answer_of_its_states(name, cell, states):
    expected = exact(name, states)
    assert_allclose(MODEL.predict_proba({name: cell}), [expected])
    for dtype in (object, "string", "category"):
        assert_allclose(MODEL.predict_proba(pd.DataFrame({name: [cell] * 20}, dtype=dtype)), [expected] * 20)


@pytest.mark.parametrize(("name", "cell", "message"), REFUSALS)
def test_an_unclear_cell_is_refused(name, cell, message):
    with pytest.raises(pgd.UnknownStateError, match=message):
        MODEL.predict_proba({name: cell})


@pytest.mark.parametrize(("name", "cell", "message"), REFUSALS[:5])
def test_a_cell_with_two_readings_never_counts_as_missing(name, cell, message):
    with pytest.raises(pgd.UnknownStateError, match=message):
        MODEL.predict_proba({name: cell}, on_unknown="missing")


def test_numbers_and_booleans_need_not_be_text():
    typed = pd.DataFrame({"age": [25, 70, 12], "fever": [1, 0, 1], "rash": [True, False, False]})
    clean = {"age": ["18-29", "65+", "<18"], "fever": ["yes", "no", "yes"], "rash": ["present", "absent", "absent"]}
    assert_allclose(MODEL.predict_proba(typed), MODEL.predict_proba(clean))


def test_a_column_of_1_and_2_is_refused():
    with pytest.raises(pgd.UnknownStateError, match="either may be meant"):
        MODEL.predict_proba({"fever": [1, 2, 1]}, on_unknown="missing")


def one_finding(states):
    names = {"x": states, "ill": ["no", "yes"]}
    chances = [0.1 * (k + 1) for k in range(len(states))]
    tables = [
        cpd(names, "x", [], [1 / len(states)] * len(states)),
        cpd(names, "ill", ["x"], [[1 - chance for chance in chances], chances]),
    ]
    return pgd.MarkovClassifier.from_pgmpy(bayesian(tables), "ill")


def test_an_end_that_two_bands_share_is_refused_with_both():
    model = one_finding(["0-10", "10-20"])
    assert_allclose(model.predict_proba({"x": [9, 11]})["yes"], [0.1, 0.2])
    with pytest.raises(pgd.UnknownStateError, match="each of '0-10', '10-20'"):
        model.predict_proba({"x": 10})


@pytest.mark.parametrize("suffix", [".bif", ".xdsl", ".net"])
def test_bands_that_a_file_renamed_still_take_cells(suffix, tmp_path):
    rows = {"age": [12, 25, 70, "18-29"]}
    path = tmp_path / f"ward{suffix}"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        pgd.write_network(WARD, path)
    renamed = pgd.MarkovClassifier.from_pgmpy(pgd.read_network(path), "ill")
    assert_allclose(renamed.predict_proba(rows), MODEL.predict_proba(rows))


def test_decimals_that_a_file_renamed_are_no_bands():
    with pytest.raises(pgd.UnknownStateError):
        one_finding(["x1_5", "x2_5"]).predict_proba({"x": 1.2})


def test_bands_in_words():
    model = one_finding(["less than 25m", "between 25 and 60m", "more than 60m"])
    assert_allclose(model.predict_proba({"x": [10, "30 m", ">70", ">40"]})["yes"], [0.1, 0.2, 0.3, 0.25])


NO_PARTITIONS = [["shallow", "middling", ">60"], ["<=50", "<=60", ">60"]]


@pytest.mark.parametrize("states", NO_PARTITIONS)
def test_a_limit_must_lie_in_one_band_where_others_are_words_or_overlap(states):
    model = one_finding(states)
    assert_allclose(model.predict_proba({"x": ">70"})["yes"], 0.3)
    with pytest.raises(pgd.UnknownStateError):
        model.predict_proba({"x": ">40"})


def test_a_state_that_is_spelled_like_a_gap_stays_that_state():
    model = one_finding(["unknown", "-", "None"])
    assert_allclose(model.predict_proba({"x": ["unknown", "-", "None", "n.d."]})["yes"], [0.1, 0.2, 0.3, 0.2])


def test_a_column_s_name_may_have_a_unit():
    with pytest.warns(pgd.PgmDiscrimWarning, match="CRP"):
        answer = MODEL.predict_proba({"CRP (mg/L)": 60})
    assert_allclose(answer, [exact("crp", [HIGH])])


@pytest.mark.filterwarnings("ignore::pgm_discrim.PgmDiscrimWarning")
@pytest.mark.parametrize("rows", [{"crp": ["3 mg/L", "4 mg/dL"]}, {"CRP (mg/L)": ["3", "4 mg/dL"]}])
def test_two_units_in_a_column_are_refused(rows):
    with pytest.raises(pgd.InputError, match=r"mg/l.*mg/dl"):
        MODEL.predict_proba(rows)


def test_spellings_of_one_unit_agree():
    assert_allclose(
        MODEL.predict_proba({"age": ["45 years", "18 yrs", "3y"]}), MODEL.predict_proba({"age": [45, 18, 3]})
    )


@pytest.mark.parametrize("rows", [{"age": ["45", "18 months"]}, {"age (months)": [20, 70]}])
def test_an_age_in_months_is_not_taken_for_years(rows):
    with pytest.raises(pgd.InputError, match="months or years"):
        MODEL.predict_proba(rows)


@pytest.mark.parametrize("column", ["CRP (day 1)", "CRP on day of admission"])
def test_a_finding_with_a_day_in_its_name_is_no_date(column):
    with pytest.raises(pgd.InputError, match="its values fit 'crp'"):
        MODEL.predict_proba({"fever": ["Y", "N"], column: [60, 3]})


def test_an_update_takes_a_wide_limit_as_the_limit_itself():
    typed = {"crp": ["<10", ">20", "60 mg/L"], "age": [25, 70, 12], "ill": ["N", "Y", "pos"]}
    clean = {"crp": [MIDDLE, MIDDLE, HIGH], "age": ["18-29", "65+", "<18"], "ill": ["no", "yes", "yes"]}
    of_typed = pgd.update(WARD, typed, sample_size=10)
    of_clean = pgd.update(WARD, clean, sample_size=10)
    for name in WARD:
        assert_allclose(of_typed.get_cpds(name).values, of_clean.get_cpds(name).values)


def test_labels_are_read_by_the_same_rules():
    rows = pd.DataFrame({"crp": [3, 60, 20, 70], "fever": ["no", "yes", "no", "no"]})
    clean = pgd.evaluate(MODEL, rows.assign(ill=["no", "yes", "no", "yes"]))
    typed = pgd.evaluate(MODEL, rows.assign(ill=["N", "Y", 0, "TRUE"]))
    assert str(typed).partition("In short")[1:] == str(clean).partition("In short")[1:]  # The tables' checksums differ.


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("$12.50", Quantity(12.5, "", "$")),
        ("12,50 €", Quantity(12.5, "", "€")),
        ("1.234,5", Quantity(1234.5)),
        ("1'234", Quantity(1234.0)),
        ("−3.2 °C", Quantity(-3.2, "", "°c")),
        ("4.5 x10⁹/L", Quantity(4.5, "", "10^9/l")),
        ("≥ 7 µg/L", Quantity(7.0, ">=", "ug/l")),
        *((cell, None) for cell in ("2b", "3rd", "120/80", "2024-03-01", "10:30", "1.2.3", "1,250", "mg", "$5 €")),
    ],
)
def test_what_is_a_quantity(cell, expected):
    assert quantity_of(cell) == expected
