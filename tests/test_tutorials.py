"""Runs each notebook outside the checkout. Run as a module, it stores their outputs afresh."""

import os
import tempfile
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOKS = sorted((Path(__file__).parents[1] / "tutorials").glob("*.ipynb"))


def executed(path, folder):
    notebook = nbformat.read(path, as_version=4)
    settings = {name: value for name, value in os.environ.items() if name != "MPLBACKEND"}
    client = NotebookClient(notebook, record_timing=False, resources={"metadata": {"path": folder}})
    return client.execute(env=settings)


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def pictures(notebook):
    return sum("image/png" in output.get("data", {}) for output in outputs(notebook))


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_the_notebook_runs_and_is_stored_with_its_pictures(path, tmp_path):
    stored = nbformat.read(path, as_version=4)
    assert pictures(executed(path, tmp_path)) == pictures(stored) > 0
    assert not [output for output in outputs(stored) if output.get("name") == "stderr"]


if __name__ == "__main__":
    for notebook_path in NOTEBOOKS:
        with tempfile.TemporaryDirectory() as scratch:
            nbformat.write(executed(notebook_path, scratch), notebook_path)
