"""The rules of docs/architecture.md that neither ruff nor import-linter checks."""

import ast
from collections import Counter
from pathlib import Path

import pgm_discrim

SOURCES = sorted(Path(pgm_discrim.__file__).parent.rglob("*.py"))
NODES = [node for path in SOURCES for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))]


def repeated(names):
    return [name for name, count in Counter(names).items() if count > 1]


def test_no_two_classes_share_a_name():
    assert not repeated(node.name for node in NODES if isinstance(node, ast.ClassDef))


def test_an_underscore_name_stays_in_its_file():
    imported = [alias.name for node in NODES if isinstance(node, ast.ImportFrom) for alias in node.names]
    assert not [name for name in imported if name.startswith("_") and not name.endswith("__")]
    assert sum(path.read_text(encoding="utf-8").count("SLF001") for path in SOURCES) <= 15


def test_no_public_class_has_a_method_for_the_package_s_own_use():
    assert not [path.name for path in SOURCES if '"""Internal:' in path.read_text(encoding="utf-8")]
