import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import pgm_discrim as pgd
from pgm_discrim.rows.intervals import interval_identifier, intervals_of
from tests.random_cases import binary


def positions(states, column):
    f = pgd.DiscriminationFunction({"a": states}, {("a",): np.arange(len(states))})
    return f(pd.DataFrame({"a": column})).tolist()


@pytest.fixture
def model():
    f = pgd.DiscriminationFunction({"smoker": [1, 2], "cough": ["n", "y"]}, {("smoker", "cough"): [[0, 1], [2, 4]]})
    return pgd.MarkovClassifier(f)


@pytest.mark.parametrize("repeats", [1, 20])
@pytest.mark.parametrize(
    ("states", "values", "expected"),
    [
        ([2, 1], [1, 1.0, "1", "1.0", " 2 "], [1, 1, 1, 1, 0]),
        (["2", "1"], [1, 2.0], [1, 0]),
        ([1, "1"], ["1", 1], [1, 0]),
        ([True, False], ["True", "TRUE", "false", False], [0, 0, 1, 1]),
        (["True", "False"], [True, False], [0, 1]),
        ([True, False], [1.0, 0.0], [0, 1]),
        (["Yes", "No"], ["yes", " NO"], [0, 1]),
        (["a", "A"], [" A", "a "], [1, 0]),
        (["NA", "None", "null", "?"], ["?", "null", "None", "NA"], [3, 2, 1, 0]),
        ([(1, 2), (3, 4)], [(3, 4), (1, 2)], [1, 0]),
        ([str(2**53), str(2**53 + 1)], [2**53 + 1], [1]),
        (["caf\u00e9", "tea"], ["cafe\u0301"], [0]),
        (list(pd.interval_range(0, 2)), [0.5, 1, "1.5", pd.Interval(1, 2), "(0, 1]"], [0, 0, 1, 1, 0]),
        (list(pd.interval_range(0, 2, closed="left")), [0.0, 1.0, "[1;2["], [0, 1, 1]),
    ],
)
def test_values_match_exactly_then_by_spelling(states, values, expected, repeats):
    assert positions(states, values * repeats) == expected * repeats


def test_single_precision_values_match_their_spelling():
    assert positions([0.1, 0.2], np.array([0.2, 0.1] * 9, dtype=np.float32)) == [1, 0] * 9


@pytest.mark.parametrize("repeats", [1, 20])
@pytest.mark.parametrize(
    ("states", "value"),
    [
        ([1, 2], 0),
        ([1, 2], -1),
        ([1, 2], True),
        ([1, 2], [1]),
        ([1, "1"], "1.0"),
        (["ab", "AB"], "Ab"),
        (list(pd.interval_range(0, 2)), 0.0),
        ([pd.Interval(0, 2), pd.Interval(1, 3)], 1.5),
    ],
)
def test_a_value_that_fits_no_one_state_is_an_error(states, value, repeats):
    with pytest.raises(pgd.UnknownStateError, match=r"'a' has the value .* at row 0.*(states: |lies in each of)"):
        positions(states, [value] * repeats)


def test_every_kind_of_gap_is_summed_out(model):
    expected = model.predict_proba(pd.DataFrame({"cough": ["y"]})).to_numpy()
    gaps = [[np.nan], [None], [pd.NA], ["NA"], [""], pd.array([None], "Int64"), pd.Categorical([None], [2, 1])]
    for gap in gaps:
        assert_allclose(model.predict_proba(pd.DataFrame({"smoker": gap, "cough": ["y"]})), expected)
    assert_allclose(model.predict_proba(pd.DataFrame({"smoker": [0], "cough": ["y"]}), on_unknown="missing"), expected)


def test_order_index_extra_columns_and_category_order_are_respected(model):
    rows = pd.DataFrame(
        {"id": [7, 8, 9], "cough": pd.Categorical(["y", "n", "y"], ["unused", "y", "n"]), "smoker": [2, 2, 1]},
        [5, 1, 5],
    )
    before = rows.copy()
    result = model.predict_proba(rows)
    assert result.index.tolist() == model.predict(rows).index.tolist() == [5, 1, 5]
    assert_allclose(np.log(result[1] / result[-1]), [4, 2, 1])
    pd.testing.assert_frame_equal(rows, before)
    assert model.predict_proba(rows[:0]).shape == (0, 2)
    assert model.predict_probability(rows).columns.tolist() == ["C_-1", "C_1"]


def test_column_names_that_are_wrong_are_pointed_out(model):
    with pytest.raises(pgd.InputError, match="'smokr' is none of the model's variables, but its values fit 'smoker'"):
        model.predict_proba(pd.DataFrame({"smokr": [1], "cough": ["y"]}))
    with pytest.warns(pgd.PgmDiscrimWarning, match="'smokr' looks like it, but has other values"):
        model.predict_proba(pd.DataFrame({"smokr": ["pipe"], "cough": ["y"]}))
    with pytest.warns(pgd.PgmDiscrimWarning, match="' SMOKER' as 'smoker'"):
        assert model.discrimination(pd.DataFrame({" SMOKER": [2], "cough": ["y"]})).tolist() == [4]
    with pytest.raises(pgd.InputError, match="No column"):
        model.predict_proba(pd.DataFrame({"x": [1], "C": [1]}))
    with pytest.raises(pgd.InputError, match="more than one column named 'cough'"):
        model.predict_proba(pd.DataFrame([["y", "n"]], columns=["cough", "cough"]))
    with pytest.raises(pgd.InputTypeError, match="DataFrame"):
        model.predict_proba("rows.csv")


def test_rows_past_one_block_keep_their_places():
    f = pgd.DiscriminationFunction(binary("a"), {("a",): [0, 1]})
    column = np.random.default_rng(0).integers(2, size=200_000)
    assert (f(pd.DataFrame({"a": column})) == column).all()
    column[150_000] = 7
    with pytest.raises(pgd.UnknownStateError, match="7 at row 150000"):
        f(pd.DataFrame({"a": column}))


@pytest.mark.parametrize("repeats", [1, 20])
@pytest.mark.parametrize(
    ("states", "expected"),
    [
        (["(-Inf,20.5]", "(20.5,60]", "(60, Inf]"], [0, 0, 1, 2]),
        ([r"'\'(-inf-20.5]\''", r"'\'(20.5-60]\''", r"'\'(60-inf)\''"], [0, 0, 1, 2]),
        (["[-5;20.5[", "[20.5;60[", "[60;1e+03]"], [0, 1, 2, 2]),
        (["-inf_to_20.5", "20.5_to_60.0", "60.0_to_inf"], [0, 1, 2, 2]),
        (["minus_inf_to_20_5", "20_5_to_60_0", "60_0_to_inf"], [0, 1, 2, 2]),
        (["above_minus_5_to_20_5", "above_20_5_below_60", "from_60_to_72_5"], [0, 0, 2, 2]),
        (["(-5--3]", "(-3-60]", "(60-inf)"], [0, 1, 1, 2]),
    ],
)
def test_numbers_match_the_intervals_that_states_spell(states, expected, repeats):
    assert positions(states, [-3, 20.5, 60, 72.5] * repeats) == expected * repeats
    assert positions(states, [*states, "72.5"]) == [0, 1, 2, 2]


def test_a_number_on_an_end_that_two_names_share_is_not_guessed():
    assert positions(["0_to_40", "40_to_80"], [0, 39.5, 80]) == [0, 0, 1]
    with pytest.raises(pgd.UnknownStateError):
        positions(["0_to_40", "40_to_80"], [40])


@given(st.floats(allow_nan=False), st.floats(allow_nan=False), st.sampled_from(["left", "right", "both", "neither"]))
def test_an_interval_comes_back_from_its_identifier(a, b, closed):
    interval = pd.Interval(min(a, b), max(a, b), closed)
    assert interval_identifier(interval).isidentifier()
    assert intervals_of([interval_identifier(interval)]) == {0: interval}


@pytest.mark.parametrize("cough", ["y", " Y", None, np.nan, pd.NA, "", "?"])
@pytest.mark.parametrize("more", [{}, {"smoker": 2}, {"smoker": "2"}, {"smoker": None}, {"other": "x"}])
def test_a_dict_is_read_as_its_dataframe(model, cough, more):
    row = {"cough": cough} | more
    for method in (model.predict_proba, model.predict, model.log_probability, model.impute):
        assert method(row).equals(method(pd.DataFrame([row], dtype=object)))


def test_a_dict_s_result_is_the_caller_s_own(model):
    first = model.predict_proba({"cough": "y"})
    expected = first.copy(deep=True)
    first.iloc[0, 0] = 9.0
    first.columns.name = "changed"
    first.index.name = "changed"
    assert model.predict_proba({"cough": "y"}).equals(expected)
    assert model.predict_proba({"cough": "y"}).columns.name != "changed"
    with pytest.raises(pgd.InputError, match="maybe"):
        model.predict_proba({"cough": "maybe"})
