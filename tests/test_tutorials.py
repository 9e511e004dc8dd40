"""Each notebook, run outside the checkout, prints what is stored in it. As a module, this stores the outputs afresh."""

import os
import re
import tempfile
from decimal import Decimal
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOKS = sorted((Path(__file__).parents[1] / "tutorials").glob("*.ipynb"))
ANSWERS = ("True", "False", "Yes", "No")
# Other words and the spacing are left alone: they change with pandas, which prints a gap as None or as NaN.
RESULT = re.compile(rf"-?\d+(?:\.\d+)?(?:e[-+]?\d+)?|\b(?:{'|'.join(ANSWERS)})\b")
ORIGIN = re.compile(r"checksum\s+[0-9a-f]{6}|pgm_discrim\s+\d\S+")  # These are names, and no results.
NOISE = Decimal("1e-8")  # The fits' default tolerance. Smaller differences are rounding error or a solver's residual.


def executed(path, folder):
    notebook = nbformat.read(path, as_version=4)
    settings = {name: value for name, value in os.environ.items() if name != "MPLBACKEND"}
    client = NotebookClient(notebook, record_timing=False, resources={"metadata": {"path": folder}})
    return client.execute(env=settings)


def printed(cell):
    """The text on a cell's standard output and in its results. A picture counts as a word, whatever its size."""
    for output in cell.get("outputs", []):
        if output.get("name") == "stdout":
            yield output.text
        elif "data" in output:
            yield "\npicture\n" if "image/png" in output.data else f"\n{output.data['text/plain']}\n"


def agree(stored, fresh):
    """Whether two printed results are the same. From the third decimal on, the last digit may be off by one."""
    if stored in ANSWERS or fresh in ANSWERS:
        return stored == fresh
    a, b = Decimal(stored), Decimal(fresh)
    last = min(a.as_tuple().exponent, b.as_tuple().exponent)
    return abs(a - b) <= NOISE + (Decimal(10) ** last if last <= -3 else 0)


def same_results(stored, fresh):
    old, new = (RESULT.findall(ORIGIN.sub("", text)) for text in (stored, fresh))
    return len(old) == len(new) and all(map(agree, old, new)) and stored.count("picture") == fresh.count("picture")


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_the_notebook_prints_what_is_stored_in_it(path, tmp_path):
    stored = nbformat.read(path, as_version=4).cells
    old, new = (["".join(printed(cell)) for cell in cells] for cells in (stored, executed(path, tmp_path).cells))
    assert any(map(RESULT.search, old))
    assert any("picture" in text for text in old)
    assert not [output for cell in stored for output in cell.get("outputs", []) if output.get("name") == "stderr"]
    changes = [
        f"Cell {number} has stored:\n{before}\nbut now prints:\n{after}"
        for number, (before, after) in enumerate(zip(old, new, strict=True))
        if not same_results(before, after)
    ]
    assert not changes, "\n".join([*changes, "If the new results are right, store them with make notebooks."])


@pytest.mark.parametrize(
    ("stored", "fresh", "same"),
    [
        ("loss 0.112", "loss   0.113", True),
        ("0.0", "3.3306690738754696e-16", True),
        ("0.18", "0.181", True),
        ("1 NaN -0.0", "1 None 0.0", True),
        ("0.112", "0.114", False),
        ("0.1253", "0.1255", False),
        ("0.0", "2.5e-06", False),
        ("8.2", "8.3", False),
        ("45638", "45639", False),
        ("-0.5", "0.5", False),
        ("0.5 0.5", "0.5 NaN", False),
        ("Markov? Yes.", "Markov? No.", False),
        ("picture", "", False),
    ],
)
def test_the_comparison_allows_rounding_but_no_changed_result(stored, fresh, same):
    assert same_results(stored, fresh) == same


if __name__ == "__main__":
    for notebook_path in NOTEBOOKS:
        with tempfile.TemporaryDirectory() as scratch:
            nbformat.write(executed(notebook_path, scratch), notebook_path)
