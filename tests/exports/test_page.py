"""Exported pages, driven in Chromium."""

import re
from urllib.parse import quote

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from playwright.sync_api import expect

import pgm_discrim as pgd
from tests.exports.models import HOSTILE, KINDS, blanked, classes_of, kind
from tests.exports.number_models import (
    FAR_OUT,
    IMPOSSIBLE,
    NUMBER_KINDS,
    ill_by_hand,
    incomparable,
    laboratory,
    number_kind,
    tolerance,
)
from tests.learning.estimators.test_typed_tables import clean_table, fitted
from tests.random_cases import DATA, network
from tests.rows import test_typed_cells as typed_cells

PRICES = {"asia": 1, "smoke": 1, "dysp": 1, "xray": 30}


def visit(page, row):
    cells = {name: cell for name, cell in row.items() if not pd.isna(cell)}
    fragment = "&".join(f"{quote(str(name), '')}={quote(str(cell), '')}" for name, cell in cells.items())
    page.evaluate("text => { location.hash = text; dispatchEvent(new Event('hashchange')); }", fragment)


def data(page, selector):
    return page.eval_on_selector_all(selector, "all => all.map(own => ({ ...own.dataset }))")


def shown(page):
    return {(own["node"], own["state"]): float(own["probability"]) for own in data(page, "[data-probability]")}


def unit_remark(name, cell):
    return f"{name}: {cell} is not converted: the model does not say which unit it counts in."


def lung(page):
    return shown(page)["lung", "yes"]


@pytest.mark.parametrize("name", KINDS)
def test_the_page_gives_our_probabilities(name, show):
    model, rows = kind(name)
    rows = pd.concat([rows[:3], blanked(rows[:8])], ignore_index=True)
    page = show(model)
    for row, expected in zip(rows.to_dict("records"), np.asarray(model.predict_proba(rows)), strict=True):
        visit(page, row)
        found = {state: own for (_, state), own in shown(page).items()}
        assert page.inner_text("#notice") == ""
        assert_allclose([found[str(label)] for label in classes_of(model)], expected, atol=1e-9, rtol=0)


def test_a_diagnosis_ranks_faults_prices_tests_and_stops_as_python_does(show):
    d = pgd.Diagnosis(network("asia"), ["tub", "lung", "bronc"], tests=PRICES, errors=1000, labels={"smoke": "Smoker"})
    page, stops = show(d), set()
    for row in (
        {},
        {"dysp": "yes"},
        {"dysp": "yes", "smoke": "yes"},
        {"dysp": "yes", "smoke": "no"},
        {"xray": "yes", "bronc": "no"},
    ):
        visit(page, row)
        assert shown(page) == pytest.approx(d.predict_proba(row).iloc[0].to_dict(), abs=1e-9)
        first = d.plan(row).next_test(row)
        stops.add(first is None)
        assert page.inner_text("#advice").startswith(
            "Stop" if first is None else f"Test next: {d.labels.get(first, first)}"
        )
        savings = d.next_tests(row)["saving"]
        for own in data(page, "[data-test]"):
            assert float(own["saving"]) == pytest.approx(savings[own["test"]], abs=1e-9)
    assert stops == {True, False}
    expect(page.get_by_label("xray costs 30")).to_have_value("yes")


def test_contributions_and_next_tests(show):
    model, row = pgd.MarkovClassifier.from_pgmpy(network("asia"), "lung"), {"smoke": "yes", "xray": "yes"}
    visit(page := show(model), row)
    for name in row:
        without = model.predict_proba(row | {name: None})["yes"].item()
        (own,) = data(page, f"[data-finding={name}] [data-contribution]")
        assert float(own["contribution"]) == pytest.approx(lung(page) - without, abs=1e-9)
    worth = pgd.value_of_information(model, row).iloc[0].dropna().sort_values(ascending=False)
    tests = data(page, "[data-test]")
    assert [own["test"] for own in tests] == list(worth.index[: len(tests)])
    shares = np.array([float(own["share"]) for own in tests])
    assert_allclose(shares / shares[0], worth[: len(tests)] / worth.iloc[0], atol=1e-9)


def test_picking_reload_back_reset_and_print(show):
    page = show(network("asia"), target="lung")
    assert lung(page) == pytest.approx(0.055)
    page.get_by_label("smoke", exact=True).select_option("yes")
    page.get_by_label("xray", exact=True).select_option("no")
    assert page.url.endswith("#smoke=yes&xray=no")
    both = lung(page)
    page.reload()
    assert lung(page) == both < 0.01
    page.emulate_media(media="print")
    expect(page.locator("#picker")).to_be_hidden()
    expect(page.locator("#entered")).to_contain_text("xray: no")
    page.emulate_media(media="screen")
    page.go_back()
    expect(page.get_by_label("xray", exact=True)).to_have_value("")
    assert lung(page) == pytest.approx(0.1)
    page.get_by_role("button", name="Reset").click()
    assert lung(page) == pytest.approx(0.055)


def test_typing_a_number_by_keyboard(show):
    model, page = kind("bins")[0], show(kind("bins")[0])
    for _ in range(12):
        if page.evaluate("document.activeElement.ariaLabel") != "age, as a number":
            page.keyboard.press("Tab")
    page.keyboard.type("61,5")
    row = kind("bins")[1][:1].mask(lambda own: own.notna()).assign(age=61.5)
    assert shown(page)["bought", "True"] == pytest.approx(model.predict_proba(row)[0, 1], abs=1e-9)
    page.keyboard.type("?")
    expect(page.locator("#notice")).to_contain_text("“61,5?” is no possible value")
    page.go_back()
    expect(page.get_by_label("age, as a number")).to_have_value("")


def test_pathfinder_on_a_phone(show):
    page = show(kind("pathfinder")[0], "F2=No")
    page.set_viewport_size({"width": 340, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 340
    chances = list(shown(page).values())
    assert (len(chances), chances) == (63, sorted(chances, reverse=True))
    page.get_by_label("Search the findings").fill("f108")
    expect(page.locator("#controls li:visible")).to_have_count(1)
    named = "all => all.every(own => own.labels.length || own.ariaLabel || own.matches('button') && own.textContent)"
    assert page.eval_on_selector_all("input, select, button", named)


def test_impossible_findings_say_which_to_clear(show):
    page = show(network("asia"), "smoke=yes&tub=yes&either=no", target="lung")
    expect(page.locator("#decision")).to_contain_text("impossible")
    assert sorted(page.locator("#detail button").all_inner_texts()) == ["either: no", "tub: yes"]
    page.locator("#detail button", has_text="either").click()
    assert lung(page) == pytest.approx(0.1)


def test_names_and_the_fragment_stay_text(show):
    model, title = kind("hostile")[0], "</title><b id='x'>{{ 7 * 7 }}"
    page = show(model, "<b id='x'>=1&__proto__=<b id='x'>&constructor=1&%=%E0", title=title)
    assert page.title() == title
    assert page.inner_text("#notice").count("“") == 4
    row = {name: states[1] for name, states in list(HOSTILE.items())[:-1]}
    for name, state in row.items():
        page.get_by_label(name, exact=True).select_option(state)
    page.reload()
    assert shown(page)["y'", "'); --"] == pytest.approx(model.predict_proba(row)["'); --"].item(), abs=1e-9)
    expect(page.locator("#x, img, b")).to_have_count(0)


def test_a_link_may_have_labels_and_pluses_and_one_fault_takes_its_costs_alone(show):
    d = pgd.Diagnosis(network("asia"), "lung", errors={"yes": 100, "no": 1}, labels={"smoke": "Ever smoked"})
    page = show(d, "Ever+smoked=yes")
    assert lung(page) == pytest.approx(0.1)
    expect(page.locator("#decision")).to_have_text("lung: yes")
    page.set_viewport_size({"width": 340, "height": 600})
    page.get_by_role("button", name="Add a finding").click()
    expect(page.get_by_label("asia", exact=True)).to_be_focused()


def test_a_genie_file_s_default_states_and_mandatory_tests(show):
    page = show(pgd.Diagnosis(pgd.read_network(DATA / "faults" / "genie_flags.xdsl"), errors=100))
    worn = page.locator("[data-node='Pump'][data-state='worn']")
    expect(worn).to_have_text("1.2%")
    expect(page.locator("#entered")).to_contain_text("Alarm: off (assumed)")
    expect(page.locator("#advice")).to_have_text("Test next: Model.")
    expect(page.locator("[data-test='Alarm']")).to_have_count(0)
    page.select_option("select[name='Alarm']", "on")
    expect(worn).to_have_text("96.0%")
    page.get_by_label("Clear Alarm").click()
    expect(worn).to_have_text("1.2%")


def test_a_deterministic_descendant_is_not_suggested(show):
    page = show(pgd.MarkovClassifier.from_pgmpy(network("asia"), "lung"))
    expect(page.locator("[data-test]").first).to_have_attribute("data-test", "xray")


def test_the_page_reads_cells_as_python_does(show):
    page = show(typed_cells.MODEL)
    with_units = {"< 4,5 mg/L", "3 mg/dL", "12.5 mg/dL", "12%", "12,5 %", "12.5mg/L", "25 years", "25y"}
    for name, cell, states in typed_cells.READINGS:
        visit(page, {name: cell})
        assert page.inner_text("#notice") == (unit_remark(name, cell) if cell in with_units else ""), cell
        expected = typed_cells.exact(name, states)
        assert_allclose([shown(page)["ill", label] for label in typed_cells.MODEL.classes], expected, err_msg=cell)
    for name, cell, message in typed_cells.REFUSALS:
        visit(page, {name: cell})
        assert re.search(f"Left out: .*{message}", page.inner_text("#notice")), cell
    visit(page, {"age": "18 months"})
    assert "may count years" in page.inner_text("#notice")


@pytest.mark.parametrize("states", typed_cells.NO_PARTITIONS)
def test_a_limit_beside_states_that_are_no_partition(states, show):
    visit(page := show(typed_cells.one_finding(states)), {"x": ">70"})
    assert shown(page)["ill", "yes"] == pytest.approx(0.3)
    visit(page, {"x": ">40"})
    assert "Left out" in page.inner_text("#notice")


def test_a_typed_limit_another_unit_and_an_extreme_number(show):
    table = clean_table()
    model = fitted(table.assign(glucose=table["glucose"].astype(str) + " mg/dL"))
    page = show(model)
    box = page.get_by_label("glucose, as a number")
    box.press_sequentially("<120 mg/dL")
    expect(page.locator("[data-finding=glucose]")).to_contain_text("<120 mg/dL")
    assert shown(page)["ill", "yes"] == pytest.approx(model.predict_proba({"glucose": "<120"})[0, 1])
    box.fill("7 mmol/L")
    expect(page.locator("#notice")).to_contain_text("is in mmol/l, and the model in mg/dl")
    box.fill("900")
    expect(page.locator("#notice")).to_contain_text(re.compile(r"^glucose: 900 is far outside .* to 200"))
    assert shown(page)["ill", "yes"] == pytest.approx(model.predict_proba({"glucose": 199})[0, 1])


@pytest.mark.filterwarnings(FAR_OUT)
@pytest.mark.parametrize("name", NUMBER_KINDS)
def test_curves_and_densities(name, show):
    model, rows = number_kind(name)
    rows = pd.concat([rows, blanked(rows[:8])], ignore_index=True)
    page = show(model)
    for row, expected in zip(rows.to_dict("records"), np.asarray(model.predict_proba(rows)), strict=True):
        visit(page, row)
        found = {state: share for (_, state), share in shown(page).items()}
        assert_allclose([found[str(label)] for label in model.classes], expected, atol=tolerance(name), err_msg=row)


def test_a_number_with_a_curve_is_typed_in_any_spelling(show):
    model = number_kind("fitted score")[0]
    page = show(model, "crp=12")
    expect(page.locator("#controls select")).to_have_count(1)
    first_bin, second_bin = model.discrimination.state_names["age"][:2]
    for cell in ("61,5 years", "6.2e1", "<55", f"<{first_bin.right}", "50 - 60", str(second_bin), "NA"):
        page.get_by_label("age, as a number").fill(cell)
        assert page.inner_text("#notice") == (unit_remark("age", cell) if "years" in cell else "")
        expected = model.predict_proba({"age": cell, "crp": 12})["yes"].item()
        assert shown(page)["ill", "yes"] == pytest.approx(expected, abs=1e-11), cell


def test_a_number_of_unknown_spread_is_asked_for(show):
    page = show(number_kind("score")[0], "crp=12")
    expect(page.locator("#notice")).to_contain_text("Enter age: ")
    page.get_by_label("age, as a number").fill("60")
    expect(page.locator("#notice")).to_have_text("")


def test_contributions_and_advice_use_raw_numbers(show):
    row = {"creatinine": 1.9, "sodium": 135.2, "sex": "m"}
    page = show(pgd.Diagnosis(number_kind("laboratory")[0], tests={"kidney": 1}, errors=100))
    visit(page, row)
    ill = ill_by_hand(row)
    for name in row:
        (finding,) = data(page, f"[data-finding={name}] [data-contribution]")
        assert float(finding["contribution"]) == pytest.approx(ill - ill_by_hand(row | {name: None}), abs=1e-11)

    # The kidney's chances follow from the law of total probability.
    if_good, if_poor = (ill_by_hand(row | {"kidney": state}) for state in ("good", "poor"))
    poor = (ill - if_good) / (if_poor - if_good)
    errors_after = poor * min(if_poor, 1 - if_poor) + (1 - poor) * min(if_good, 1 - if_good)
    (test,) = data(page, "[data-test]")
    assert float(test["saving"]) == pytest.approx(100 * (min(ill, 1 - ill) - errors_after), abs=1e-9)
    expect(page.locator("#advice")).to_have_text("Test next: kidney.")


def test_densities_under_a_hidden_parent(show):
    row = {"creatinine": 1.9, "share": 0.7}
    visit(page := show(laboratory(hidden=["kidney"])), row)
    assert shown(page)["ill", "yes"] == pytest.approx(ill_by_hand(row), abs=1e-8)


def test_a_number_without_density_is_named_as_impossible(show):
    page = show(number_kind("laboratory")[0])
    culprits = [["days: -inf"], ["days: -0.5"], ["kidney: good", "share: 1.5"]]
    for row, expected in zip(IMPOSSIBLE.to_dict("records"), culprits, strict=True):
        visit(page, row)
        assert sorted(page.locator("#detail button").all_inner_texts()) == expected
    visit(page, {"days": -1, "sex": "f", "creatinine": -2})
    expect(page.locator("#detail")).to_have_text("Clear all of these: days: -1creatinine: -2")


def test_an_infinity_with_densities_counts_as_its_bin(show):
    page = show(number_kind("laboratory")[0])
    rows, expected = incomparable()
    for row, ill in zip(rows.to_dict("records"), expected["yes"], strict=True):
        visit(page, row)
        assert shown(page)["ill", "yes"] == pytest.approx(ill, abs=1e-8)
