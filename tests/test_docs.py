"""The README and the manual say what the package does."""

import ast
import doctest
import inspect
import re
import shlex
from collections import Counter
from functools import reduce
from importlib.metadata import requires
from pathlib import Path

import nbformat
import pytest

import pgm_discrim as pgd
from docs.build_reference import (
    GROUPS,
    docstring_of,
    markdown,
    members,
    package,
    reference,
    sections,
    signature,
)
from tests.cli.test_commands import run

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def text(name):
    return (ROOT / name).read_text(encoding="utf-8")


def blocks(name, language):
    return "\n".join(re.findall(rf"^```{language}\n(.*?)^```", text(name), re.DOTALL | re.MULTILINE))


@pytest.mark.parametrize(
    "name", [str(page.relative_to(ROOT)) for page in PAGES if page.name != "api.md" and blocks(page, "pycon")]
)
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


def examples():
    """The name of each page and notebook, with each of its pieces of code."""
    for page in PAGES:
        for example in doctest.DocTestParser().get_examples(blocks(page, "pycon")):
            yield page.name, example.source
    for path in (ROOT / "tutorials").glob("*.ipynb"):
        for cell in nbformat.read(path, as_version=4).cells:
            if cell.cell_type == "code":
                yield path.name, cell.source


def passes_target_by_position(call):
    names = ast.unparse(call.func).split(".")
    if names[0] != "pgd" or not all(map(str.isidentifier, names)):
        return False
    parameters = inspect.signature(reduce(getattr, names[1:], pgd)).parameters
    return "target" in list(parameters)[: len(call.args)]


def test_every_example_writes_target_as_a_keyword():
    calls = [(name, node) for name, code in examples() for node in ast.walk(ast.parse(code)) if type(node) is ast.Call]
    assert len(calls) > 100
    assert not [(name, ast.unparse(call)) for name, call in calls if passes_target_by_position(call)]


def test_the_reference_is_current_and_whole():
    assert text("docs/api.md") == reference(), "run make docs"
    assert not [name for name in pgd.__all__ if not re.search(rf"### {name}\b|\| `{name}`", reference())]


def faults(name):
    """How a public function's, method's or class's docstring disagrees with its signature."""
    item, call = package()[name], signature(name)
    found = {section.kind.value: section.value for section in sections(docstring_of(name))}
    kind, expected = "parameters", list(call.parameters)
    if "dataclass" in item.labels:
        kind = "attributes"
    entries = found.get(kind, [])
    listed = [part.strip(" *") for entry in entries for part in entry.name.split(",")]
    if missing := Counter(expected) - Counter(listed):
        yield f"{kind.title()} lacks {', '.join(missing)}"
    if extra := Counter(listed) - Counter(expected):
        yield f"{kind.title()} has too many: {', '.join(extra)}"
    if item.is_function and call.return_annotation not in (None, "None") and "returns" not in found:
        yield "no Returns"
    if not all(entry.description.strip() for entry in [*entries, *found.get("returns", [])]):
        yield "an entry has no description"
    if "text" not in found:
        yield "no summary"


def test_public_docstrings_give_their_parameters_and_what_they_return():
    names = " ".join(GROUPS.values()).split()
    names += [member for name in names for member in members(name) if package()[member].is_function]
    assert {"MarkovClassifier.from_pgmpy", "DiscriminationFunction.__call__", "plot.graph"} < set(names)
    if lines := [f"{name}: {'; '.join(found)}" for name in names if (found := list(faults(name)))]:
        pytest.fail("\n".join(["Docstrings to complete:", *lines]), pytrace=False)


def test_the_reference_renders_every_kind_of_section():
    docstring = """The ``summary``.

    Parameters
    ----------
    positive, negative
        Two classes,
        on two lines.
    tol
        A size.

    Returns
    -------
    dict of tuple to ndarray, or None
        The ``terms``.

    Raises
    ------
    InputError
        If it is empty.

    Attributes
    ----------
    at, center
        Rows.

    Notes
    -----
    A note.

    References
    ----------
    Varando et al.,
    Theorem 1.

    Examples
    --------
    A sum:

    >>> 1 + 1
    2
    """
    assert markdown(docstring).split("\n\n") == [
        "The `summary`.",
        "Parameters:",
        "- `positive, negative`: Two classes, on two lines.\n- `tol`: A size.",
        "Returns:",
        "- `dict of tuple to ndarray, or None`: The `terms`.",
        "Raises:",
        "- `InputError`: If it is empty.",
        "Attributes:",
        "- `at, center`: Rows.",
        "Notes:",
        "A note.",
        "References:",
        "Varando et al.,\nTheorem 1.",
        "A sum:",
        "```pycon\n>>> 1 + 1\n2\n```",
    ]


def test_links_and_the_paper_s_table_point_at_things_that_exist():
    for page in [*PAGES, *(ROOT / "tutorials").glob("*.ipynb")]:
        for link, anchor in re.findall(r"\]\((?!http)([\w./-]*)(?:#([\w-]+))?\)", text(page)):
            linked = page.parent / link if link else page
            assert linked.exists(), (page.name, link)
            headings = re.findall(r"(?m)^#+ (.*)", text(linked)) if anchor else []
            anchors = [re.sub(r"[^\w -]", "", own).lower().replace(" ", "-") for own in headings]
            assert not anchor or anchor in anchors, (page.name, link, anchor)
    assert not [
        page.name for page in PAGES if page.name != "README.md" and f"({page.name})" not in text("docs/README.md")
    ]
    named = re.findall(r"`(test_\w+)`", text("docs/paper.md"))
    defined = re.findall(r"def (test_\w+)", text("tests/theory/test_paper.py"))
    assert all(any(test.startswith(name) for name in named) for test in defined)
    assert all(any(test.startswith(name) for test in defined) for name in named)


def test_the_lowest_versions_are_the_declared_bounds():
    def pins(lines):
        found = (re.match(r"([\w-]+)(?:\[.*\])?[>=]=([\d.]+)", line) for line in lines)
        return {(match[1], re.sub(r"(\.0)+$", "", match[2])) for match in found if match}

    assert pins(text("tests/lowest.txt").splitlines()) == pins(requires("pgm_discrim"))
