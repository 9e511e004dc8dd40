"""What holds for every report: it fits a phone, names its origin, and keeps advice on arguments out of its summary."""

import json
import re
from functools import cache

import numpy as np
import pytest
from click.testing import CliRunner
from scipy.stats import norm

import pgm_discrim as pgd
from pgm_discrim.cli.commands import main
from tests.random_cases import network

pytestmark = pytest.mark.filterwarnings("ignore::pgm_discrim.PgmDiscrimWarning")
PHONE = {"width": 390, "height": 750}


@cache
def cases(name, target, n_rows=300):
    rows = pgd.MarkovClassifier.from_pgmpy(network(name), target).sample(n_rows, seed=0)
    is_blanked = np.random.default_rng(0).random(rows.shape) < 0.1
    return rows.mask(is_blanked).assign(**{target: rows[target]})


def one_case(name, target):
    return cases(name, target).drop(columns=target).iloc[0, ::6].dropna().to_dict()


def refit(net, target, rows):
    return pgd.FixedDiscriminationEstimator(target, show_progress=False).fit(net, rows).report_


def liver_diagnosis():
    tests = {"ama": 30, "ESR": 5, "bilirubin": 10, "palms": 1, "hepatomegaly": 2}
    return pgd.Diagnosis(network("hepar2"), ["PBC", "Hyperbilirubinemia", "ChHepatitis"], tests=tests, errors=1000)


REPORTS = {
    "analysis with data": lambda: pgd.analyze(network("hepar2"), "PBC", cases("hepar2", "PBC"), time_limit=2),
    "analysis with zeros": lambda: pgd.analyze(network("child"), "Disease"),
    "case": lambda: pgd.case_report(network("hepar2"), one_case("hepar2", "PBC"), target="PBC"),
    "case with many classes": lambda: pgd.case_report(network("child"), one_case("child", "Disease"), target="Disease"),
    "impossible case": lambda: pgd.case_report(network("asia"), {"tub": "yes", "either": "no"}, target="lung"),
    "evaluation": lambda: pgd.evaluate(network("hepar2"), cases("hepar2", "PBC"), target="PBC"),
    "evaluation of six classes": lambda: pgd.evaluate(network("child"), cases("child", "Disease"), target="Disease"),
    "comparison": lambda: pgd.compare(
        network("child"), pgd.simplify(network("child"), target="Disease"), cases("child", "Disease"), target="Disease"
    ),
    "differences": lambda: pgd.compare(network("hepar2"), pgd.remove_nodes(network("hepar2"), ["bilirubin"])),
    "refit": lambda: refit(network("child"), "Disease", cases("child", "Disease")),
    "diagnosis": lambda: liver_diagnosis().report({"sex": "female"}),
    "impossible diagnosis": lambda: pgd.Diagnosis(network("asia"), "lung").report({"tub": "yes", "either": "no"}),
}


@cache
def report(name):
    return REPORTS[name]()


SPLIT_WORDS = """() => {
  const split = [];
  const texts = document.createTreeWalker(document.querySelector(".pgd-report, main"), NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) {
    for (const word of texts.currentNode.data.matchAll(/[\\w.,%]+/g)) {
      const range = document.createRange();
      range.setStart(texts.currentNode, word.index);
      range.setEnd(texts.currentNode, word.index + word[0].length);
      if (new Set([...range.getClientRects()].map(({ top }) => top)).size > 1) split.push(word[0]);
    }
  }
  return split;
}"""


@pytest.mark.parametrize("name", REPORTS)
def test_on_a_phone_nothing_is_split_or_out_of_sight(name, browser):
    page = browser.new_page(viewport=PHONE)
    page.set_content(report(name).to_html())
    page.evaluate("document.querySelectorAll('details').forEach(details => { details.open = true; })")
    assert page.evaluate(SPLIT_WORDS) == []
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    for label in page.locator("figure:visible svg[role=img] text").all():
        box = label.bounding_box()
        assert 0 <= box["x"] <= box["x"] + box["width"] <= PHONE["width"]
        assert box["height"] >= 8
    if name == "analysis with data":
        assert page.locator("figure:visible svg text", has_text="PBC").count() == 1
    page.close()


@pytest.mark.parametrize("name", REPORTS)
def test_the_top_names_the_model_and_the_version(name):
    top = " ".join(str(report(name)).partition("\n\n")[0].split())
    assert re.search(r"Models?:.* \d+ (nodes|variables), checksum [0-9a-f]{6}", top)
    assert top.endswith(f"Made with pgm_discrim {pgd.__version__}.")
    assert json.loads(json.dumps(report(name).to_dict()))["about"]["version"] == pgd.__version__
    assert pgd.__version__ in report(name).to_html().partition("In short")[0]


def test_checksums_tell_models_and_tables_apart():
    asia = network("asia")
    rows = cases("asia", "bronc")

    def about(net, table, target):
        return pgd.evaluate(net, table, target=target).to_dict()["about"]

    first = about(asia, rows, "bronc")
    assert about(asia.copy(), rows.copy(), "dysp") == first
    assert about(pgd.add_parent(asia, "xray", "smoke", odds_ratio=1.01), rows, "bronc")["models"] != first["models"]
    assert about(asia, rows.assign(xray=rows["xray"].shift(1)), "bronc")["data"] != first["data"]


@pytest.mark.parametrize("name", REPORTS)
def test_the_summary_has_no_advice_on_arguments_and_no_report_has_rounding_noise(name):
    summary = str(report(name)).split("\n\n")[1]
    assert summary.startswith("In short")
    assert not re.search(r" [a-z_]+=|_pgmpy|with_prevalence", summary)
    assert not re.search(r"\de-1[3-9]\b", summary)


def test_the_advice_is_in_the_notes():
    notes = str(report("analysis with zeros")).partition("Notes for whoever runs this")[2]
    assert "smoothing=" in notes


def test_a_model_compared_with_its_copy_diverges_by_nothing():
    model = pgd.MarkovClassifier.from_pgmpy(network("hepar2"), "PBC")
    copy = pgd.MarkovClassifier.from_pgmpy(model.to_markov_network(), "PBC")
    assert "by 0 nats on average." in " ".join(str(pgd.compare(model, copy)).split())


def test_a_figure_from_a_sample_says_so():
    rows = pgd.MarkovClassifier.from_pgmpy(network("child"), "Disease").sample(3000, seed=1)
    assert "changed, in a sample of 1,000 rows." in str(refit(network("child"), "Disease", rows))
    assert "changed, on these rows." in str(report("refit"))
    assert "Those figures are estimates from the model's own rows, by" in str(report("analysis with data"))


def test_a_bar_stands_beside_the_number_that_it_draws(browser):
    page = browser.new_page()
    for name in ("analysis with zeros", "case", "diagnosis"):
        page.set_content(report(name).to_html())
        for table in page.locator("table.chart").all():
            numbers = table.locator("tbody td:nth-last-child(2)").all_text_contents()[:2]
            widths = [float(bar.get_attribute("width")[:-1]) for bar in table.locator("rect:first-of-type").all()[:2]]
            sizes = [float(re.sub(r"[^\d.e]", "", number)) for number in numbers]
            assert widths[-1] / widths[0] == pytest.approx(sizes[-1] / sizes[0], rel=0.15, abs=0.01)
    page.close()


def test_the_shell_names_its_files_and_numbers_rows_in_one_way(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pgd.write_network(network("asia"), "chest.bif")
    rows = cases("asia", "bronc")[["smoke", "dysp", "bronc"]]
    lines = rows.to_csv(index=False).splitlines()
    (tmp_path / "ward.csv").write_text("\n".join([*lines[:3], "", *lines[3:]]))

    def run(*arguments):
        paths = [str(tmp_path / "chest.bif"), str(tmp_path / "ward.csv")]
        return CliRunner().invoke(main, [arguments[0], *paths, "--target", "bronc", *arguments[1:]]).stdout

    scores = json.loads(run("evaluate", "--json"))
    assert scores["about"]["models"][0].startswith("chest.bif, a network of 8 nodes")
    assert scores["about"]["data"].startswith("ward.csv, 300 rows")
    for surprise in scores["surprises"][:3]:
        case = json.loads(run("explain", "--row", str(surprise["row"]), "--json"))
        assert case["place"] == f"row {surprise['row']}"
        chances = {entry["class"]: entry["probability"] for entry in case["classes"]}
        assert chances[surprise["label"]] == pytest.approx(surprise["probability"])


def test_every_report_shows_a_network_s_labels(tmp_path):
    pgd.write_network(network("asia"), path := tmp_path / "asia.xdsl")
    labels = '<node id="bronc"><name>Bronchitis</name></node><node id="dysp"><name>Short of breath</name></node>'
    path.write_text(path.read_text().replace("</smile>", f"<extensions><genie>{labels}</genie></extensions></smile>"))
    net = pgd.read_network(path)
    rows = cases("asia", "bronc")
    reports = [
        pgd.analyze(net, "bronc"),
        pgd.evaluate(net, rows, target="bronc"),
        pgd.compare(net, pgd.add_parent(net, "dysp", "smoke", odds_ratio=20), target="bronc"),
        refit(net, "bronc", rows),
    ]
    for labelled in reports:
        assert "Bronchitis" in str(labelled).splitlines()[0]
        assert "Short of breath" in " ".join(str(labelled).split())
    assert "Short of breath" in reports[0].to_html().partition("<figure")[2].partition("</figure>")[0]
    assert pgd.Diagnosis(net, "bronc").next_tests().loc["dysp", "label"] == "Short of breath"


def test_a_plan_prints_its_tree_with_a_cut_off_for_a_lab_value():
    net = pgd.add_finding(network("asia"), "crp", "bronc", {"yes": norm(7, 1), "no": norm(5, 1)})
    plan = pgd.Diagnosis(net, "bronc", tests={"crp": 1}, errors=100).plan()
    heading, test, below, above = repr(plan).splitlines()
    assert heading.startswith("Plan(expected_cost=")
    assert test == "    test crp, at a cost of 1"
    cut_off = float(re.search(r"\d\.?\d*", below).group())
    assert cut_off == pytest.approx(6 + np.log(0.55 / 0.45) / 2, abs=0.15)
    assert (below.rpartition(": ")[2], above.rpartition(": ")[2]) == ("decide bronc = no", "decide bronc = yes")


def test_a_probability_is_drawn_as_a_share_of_the_whole_bar():
    asia = pgd.example_network("asia")
    html = pgd.Diagnosis(asia, ["tub", "lung", "bronc"], tests={"xray": 1}, errors=100).report({}).to_html()
    widths = re.findall(r'y="1" width="([\d.]+)%"', html.partition("<h3>Faults</h3>")[2])
    assert float(widths[0]) == pytest.approx(98 * 0.45, abs=0.01)
