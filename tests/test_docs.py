"""The README and the manual say what the package does."""

import doctest
import re
import shlex
from importlib.metadata import requires
from pathlib import Path

import pytest

import pgm_discrim as pgd
from docs.build_reference import reference
from tests.cli.test_commands import run

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def text(name):
    return (ROOT / name).read_text(encoding="utf-8")


def blocks(name, language):
    return "\n".join(re.findall(rf"^```{language}\n(.*?)^```", text(name), re.DOTALL | re.MULTILINE))


@pytest.mark.parametrize("name", ["README.md", "docs/guide.md", "docs/estimator.md", "docs/model-format.md"])
def test_examples_give_the_output_shown(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = doctest.DocTestParser().get_doctest(blocks(name, "pycon"), {}, name, name, 0)
    result = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS).run(examples)
    assert result.attempted
    assert not result.failed


@pytest.mark.parametrize("name", ["README.md", "docs/cli.md"])
def test_commands_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pgd.load_votes().iloc[:, :6].to_csv("votes.csv", index=False)
    lines = [shlex.split(line, comments=True) for line in blocks(name, "sh").splitlines()]
    commands = [words[1:] for words in lines if words[:1] == ["pgm-discrim"] and words[1] != "demo"]
    assert commands
    for command in commands:
        run(*command)


def test_the_reference_is_current_and_whole():
    assert text("docs/api.md") == reference(), "run make docs"
    assert not [name for name in pgd.__all__ if not re.search(rf"### {name}\b|\| `{name}`", reference())]


def test_links_and_the_paper_s_table_point_at_things_that_exist():
    for page in PAGES:
        for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / link).exists(), (page.name, link)
    named = re.findall(r"`(test_\w+)`", text("docs/paper.md"))
    defined = re.findall(r"def (test_\w+)", text("tests/test_paper.py"))
    assert all(any(test.startswith(name) for name in named) for test in defined)
    assert all(any(test.startswith(name) for test in defined) for name in named)


def test_the_lowest_versions_are_the_declared_bounds():
    def pins(lines):
        found = (re.match(r"([\w-]+)(?:\[.*\])?[>=]=([\d.]+)", line) for line in lines)
        return {(match[1], re.sub(r"(\.0)+$", "", match[2])) for match in found if match}

    assert pins(text("tests/lowest.txt").splitlines()) == pins(requires("pgm_discrim"))
