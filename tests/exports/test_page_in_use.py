"""The exported page as a colleague uses it, on a phone and on paper."""

from importlib.resources import files

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import pgm_discrim as pgd
from tests.exports.models import kind
from tests.exports.test_page import PRICES, lung, shown
from tests.random_cases import network
from tests.test_reports_for_recipients import SPLIT_WORDS

PHONE = {"width": 390, "height": 750}
DISEASES = [
    "THepatitis",
    "RHepatitis",
    "ChHepatitis",
    "PBC",
    "Steatosis",
    "Cirrhosis",
    "carcinoma",
    "Hyperbilirubinemia",
]


def liver(errors=1000, **options):
    hepar2 = network("hepar2")
    rng = np.random.default_rng(0)
    prices = {node: round(100 ** rng.random()) for node in sorted(hepar2) if node not in DISEASES}
    return pgd.Diagnosis(hepar2, DISEASES, tests=prices, errors=errors, **options)


def chest(errors):
    return pgd.Diagnosis(network("asia"), ["tub", "lung", "bronc"], tests=PRICES, errors=errors)


@pytest.fixture(scope="module")
def heart():
    table = pd.read_csv(files("pgm_discrim") / "data" / "heart.csv")
    columns = ["age", "chol", "cp", "thalach"]
    return pgd.FixedDiscriminationClassifier(random_state=0).fit(table[columns], table.iloc[:, -1])


def test_the_pinned_box_has_the_next_test_and_says_that_the_decision_is_one_without_it(show):
    page = show(liver(), "sex=female")
    page.set_viewport_size(PHONE)
    page.locator("#controls li").last.scroll_into_view_if_needed()
    expect(page.locator("#verdict-title")).to_have_text("Decision without more tests")
    expect(page.locator("#advice")).to_be_in_viewport()
    test = page.inner_text("#advice").removeprefix("Test next: ").removesuffix(".")
    page.get_by_role("button", name="Enter the result of").click()
    expect(page.locator(f"select[name='{test}']")).to_be_focused()


def test_after_the_last_test_the_pinned_box_says_stop(show):
    page = show(chest(1000), "xray=no&dysp=no&smoke=no&asia=no")
    expect(page.locator("#verdict-title")).to_have_text("Decision")
    expect(page.locator("#verdict #advice")).to_have_text("Stop: no test is left.")


def test_a_double_click_clears_one_finding(show):
    page = show(network("asia"), "smoke=yes&xray=yes&dysp=yes", target="lung")
    page.locator("#entered .clear").first.dblclick()
    expect(page.locator("#entered li")).to_have_count(2)


def test_a_decided_fault_is_never_folded_away_and_paper_has_every_fault(show):
    errors = dict.fromkeys(DISEASES, 1000) | {"RHepatitis": {"present": 60_000, "absent": 1000}}
    page = show(liver(errors), "sex=female&ama=present")
    expect(page.locator("#decision")).to_contain_text("RHepatitis: present")
    expect(page.locator("[data-node=RHepatitis][data-state=present]")).to_be_visible()
    n_states = len(shown(page))
    assert page.locator("#faults tr:visible").count() < n_states
    page.emulate_media(media="print")
    expect(page.locator("#faults tr:visible")).to_have_count(n_states)
    page.emulate_media(media="screen")
    page.click("#more")
    expect(page.locator("#faults tr:visible")).to_have_count(n_states)


def test_a_probable_fault_that_is_not_acted_on_is_not_called_normal(show):
    diagnosis = chest({"tub": 100, "lung": 100, "bronc": {"yes": 1, "no": 100}})
    page = show(diagnosis, "smoke=yes&dysp=yes&xray=no")
    expect(page.locator("#decision")).to_have_text("No fault is worth acting on")
    expect(page.locator("#detail")).to_contain_text("bronc: yes, 92.2%. Missing it is expected to cost less")
    report = " ".join(str(diagnosis.report({"smoke": "yes", "dysp": "yes", "xray": "no"})).split())
    assert "Probable, but not worth acting on at these costs: bronc = yes." in report


def test_actions_get_a_line_each_and_the_most_urgent_comes_first(show):
    def actions(cost_of_a_miss):
        return pd.DataFrame({"wait": [cost_of_a_miss, 0], "treat": [5, 20]}, index=["yes", "no"])

    page = show(chest({"tub": actions(30), "lung": actions(2000), "bronc": actions(100)}), "smoke=yes&dysp=yes")
    page.set_viewport_size(PHONE)
    assert page.locator("#action-list li").all_inner_texts() == ["lung: treat", "bronc: treat", "tub: wait"]
    assert page.locator("#decision span").all_inner_texts() == ["lung: treat", "bronc: treat"]
    assert page.locator("#verdict").bounding_box()["height"] < PHONE["height"] / 3


def test_an_unproved_stop_claims_nothing_about_series_of_tests(show):
    diagnosis = liver(10_000)
    (case,) = pgd.MarkovClassifier.from_pgmpy(network("hepar2"), "PBC").sample(1, seed=1).to_dict("records")
    page = show(diagnosis)
    while page.inner_text("#advice").startswith("Test next"):
        test = page.inner_text("#advice").removeprefix("Test next: ").removesuffix(".")
        page.select_option(f"select[name='{test}']", case[test])
    expect(page.locator("#advice")).to_contain_text("though not every series of tests was tried")


def test_a_test_that_cannot_be_done_gives_way_to_the_next_that_python_would_order(show):
    page = show(chest(1000), "dysp=yes")
    first = page.inner_text("#advice").removeprefix("Test next: ").removesuffix(".")
    page.locator("#verdict").get_by_role("button", name=f"{first} cannot be done").click()
    page.reload()
    others = {name: price for name, price in PRICES.items() if name != first}
    without = pgd.Diagnosis(network("asia"), ["tub", "lung", "bronc"], tests=others, errors=1000)
    second = without.plan({"dysp": "yes"}).next_test({"dysp": "yes"})
    expect(page.locator("#advice")).to_have_text(f"Test next: {second}.")
    expect(page.locator("#entered")).to_contain_text(f"{first}: cannot be done")
    page.get_by_label(f"Clear {first}").click()
    expect(page.locator("#advice")).to_have_text(f"Test next: {first}.")


def test_a_sign_typed_over_a_number_clears_it(show, heart):
    page = show(heart)
    before = shown(page)
    box = page.get_by_label("chol, as a number")
    box.fill("240")
    assert shown(page) != before
    box.fill("-")
    expect(box).to_have_value("-")
    box.blur()
    expect(box).to_have_value("")
    assert shown(page) == before


def test_an_unreadable_text_says_what_to_type_and_can_be_dismissed(show, heart):
    page = show(heart, "age=60&colour=red")
    page.get_by_label("chol, as a number").fill("abc")
    page.reload()
    expect(page.locator("#notice")).to_contain_text("Type a number, usually from 100 to 600.")
    page.get_by_role("button", name="Dismiss").click()
    expect(page.locator("#notice")).to_be_empty()
    assert page.url.endswith("#age=60")


def test_a_number_in_another_unit_gets_the_range_of_the_data(show, heart):
    page = show(heart)
    expect(page.locator("#controls li", has_text="chol")).to_contain_text("data within 100 to 600")
    page.get_by_label("chol, as a number").fill("6,2")
    expect(page.locator("#notice")).to_have_text("chol: 6,2 is far outside the range of the training data, 100 to 600.")


def test_adding_a_finding_starts_an_empty_search_that_ignores_accents(show):
    page = show(liver(labels={"fatigue": "Fatigué"}))
    page.set_viewport_size(PHONE)
    search = page.get_by_label("Search the findings")
    search.fill("nause")
    page.select_option("select[name=nausea]", "present")
    page.get_by_role("button", name="Add a finding").click()
    page.keyboard.type("ÄSCITES")
    expect(search).to_have_value("ÄSCITES")
    expect(page.locator("#controls li:visible")).to_contain_text(["ascites"])


WIDTH_TO_SPARE = """controls => controls.map(control => {
  const context = document.createElement("canvas").getContext("2d");
  context.font = getComputedStyle(control).font;
  const texts = control.options ? [...control.options].map(option => option.text) : [control.placeholder];
  const arrowAndPadding = control.options ? 42 : 20;
  return control.clientWidth - arrowAndPadding - Math.max(...texts.map(text => context.measureText(text).width));
})"""


@pytest.mark.parametrize("name", ["bins", "hepar2"])
def test_every_choice_can_be_read_on_a_phone(name, show):
    page = show(kind(name)[0])
    page.set_viewport_size(PHONE)
    assert min(page.eval_on_selector_all("#controls select, #controls input", WIDTH_TO_SPARE)) >= 0
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]


def test_no_name_is_split_on_a_phone(show):
    page = show(liver(), "sex=female")
    page.set_viewport_size(PHONE)
    assert page.evaluate(SPLIT_WORDS) == []
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]


def test_a_control_stays_under_the_finger(show):
    page = show(liver())
    page.set_viewport_size(PHONE)
    for name in ("fatigue", "jaundice", "itching"):
        control = page.locator(f"select[name={name}]")
        control.evaluate("control => control.scrollIntoView({ block: 'center' })")
        before = control.bounding_box()
        control.select_option("present")
        assert control.bounding_box() == pytest.approx(before, abs=1)


def test_arrowing_through_a_list_is_one_step_in_the_history(show):
    page = show(network("asia"), target="lung")
    page.get_by_label("xray", exact=True).select_option("no")
    after_xray = lung(page)
    page.get_by_label("smoke", exact=True).focus()
    for key in ("ArrowDown", "ArrowDown", "ArrowUp"):
        page.keyboard.press(key)
    assert page.url.endswith("smoke=yes")
    page.go_back()
    assert page.url.endswith("#xray=no")
    expect(page.get_by_label("smoke", exact=True)).to_have_value("")
    assert lung(page) == after_xray


def test_the_page_names_its_model_and_version(show):
    about = show(network("asia"), target="lung").inner_text("#about")
    (in_report,) = pgd.case_report(network("asia"), {}, target="bronc").to_dict()["about"]["models"]
    assert in_report.partition(", ")[2] in about  # The checksum is the same.
    assert about.startswith("Model: 8 variables, checksum ")
    assert about.endswith(f"pgm_discrim {pgd.__version__}.")


def test_a_unit_that_the_model_cannot_check_gets_a_remark(show, heart):
    expect(show(heart, "chol=240 mg/dL").locator("#notice")).to_contain_text("chol: 240 mg/dL is not converted")
    expect(show(heart, "chol=240").locator("#notice")).to_be_empty()


def test_the_page_states_the_error_costs_behind_its_decision(show):
    page = show(chest({"tub": 1, "lung": {"yes": 3000, "no": 500}, "bronc": 1}), "xray=yes&smoke=yes")
    expect(page.locator("#stakes")).to_have_text("For “lung: yes”, a miss costs 3,000 and a false alarm 500.")


def test_other_costs_give_another_line_at_the_top(show):
    first = show(chest(1000)).inner_text("#about")
    page = show(chest(2000))
    page.reload()  # The address is the same, so the browser has not read the new file.
    assert page.inner_text("#about") != first
