"""Write api.md from the docstrings. Run it with ``make docs``."""

import inspect
import textwrap
from functools import cache, reduce
from itertools import groupby
from pathlib import Path

import griffe

import pgm_discrim as pgd

MOST_NEEDED = {
    "FixedDiscriminationClassifier": "Learn a model from a table",
    "read_network": "Open a BIF, XMLBIF, NET or XDSL file as a pgmpy network",
    "MarkovClassifier": "Score tables with missing values, and move a network to another population",
    "case_report": "Explain one case",
    "Diagnosis": "Rank faults, and find the tests that are worth their price",
    "evaluate": "Score a model on labelled cases",
    "add_finding": "Add a test from a paper",
    "update": "Take in new cases",
    "analyze": "Find the findings and edges that matter",
    "export": "Hand a model over as a page, ONNX or SQL",
}
GROUPS = {
    "Open and store": "read_network write_network Renamed read_table save load example_network load_votes",
    "Learn from a table": "FixedDiscriminationClassifier plot.curves",
    "Predict": "MarkovClassifier Likelihood",
    "One case": "case_report CaseReport explain value_of_information same_decision_probability sufficient_reason "
    "Reasons counterfactual Counterfactuals plot.explanation",
    "Faults and tests": "Diagnosis Plan DiagnosisReport",
    "Trust": "evaluate Evaluation sensitivity credible_interval check_monotone plot.calibration plot.roc "
    "plot.sensitivity",
    "Edit a network": "add_finding add_parent remove_nodes change_states",
    "Extend a network": "add_nodes update",
    "Structure": "analyze Report simplify compare Comparison interaction_tests learn_graph plot.graph plot.effects "
    "plot.simplification",
    "Hand a model over": "export",
    "When that is not enough": "BoostedDiscriminationClassifier MarginalizingClassifier from_sklearn "
    "FixedDiscriminationEstimator ConditionalLikelihoodEstimator RefitReport",
    "The paper: the log-odds": "DiscriminationFunction from_pgmpy from_callable fit_fixed_discrimination FitReport "
    "plot.terms plot.convergence",
    "The paper: what a graph can decide": "moral_graph check_markov check_independence Check Violation mobius_terms "
    "factorize dimension decision_bound count_decisions find_xor xor_order Xor represent Representation",
    "Settings": "set_limits",
}


@cache
def package():
    """The package as griffe reads it from the source."""
    return griffe.load("pgm_discrim", search_paths=[Path(pgd.__file__).parents[1]])


def members(name):
    """The dotted names of a class's public methods and properties. A function has none."""
    if not package()[name].is_class:
        return []
    return [
        f"{name}.{key}"
        for key, member in package()[name].all_members.items()
        if (key == "__call__" or not key.startswith("_")) and (member.is_function or "property" in member.labels)
    ]


def signature(name):
    """The signature of the imported object, less ``self``. The source would give a default's name, not its value."""
    whole = inspect.signature(reduce(getattr, name.split("."), pgd))
    return whole.replace(parameters=[p for p in whole.parameters.values() if p.name != "self"])


def sections(docstring):
    """The sections of a numpydoc docstring, which is given as text so that types stay as they are written."""
    return griffe.Docstring(docstring).parse("numpy", warnings=False)


def docstring_of(name):
    item = package()[name]
    return item.docstring.value if item.docstring else ""


def _call(name):
    parameters = [p.replace(annotation=p.empty) for p in signature(name).parameters.values()]
    return f"{name}{inspect.Signature(parameters)}"


def _prose(text):
    return text.strip().replace("``", "`")


def _one_line(text):
    return " ".join(_prose(text).split())


def _bullets(entries):
    """A list of names or types. Griffe splits ``positive, negative`` into two entries, which are joined again."""
    for description, group in groupby(entries, lambda entry: _one_line(entry.description)):
        label = ", ".join(getattr(entry, "name", "") or _one_line(entry.annotation).replace("`", "") for entry in group)
        yield f"- `{label}`: {description}" if description else f"- `{label}`"


def _section(section):
    match section.kind.value:
        case "text":
            return _prose(section.value)
        case "examples":
            return "\n\n".join(
                f"```pycon\n{text}\n```" if kind.value == "examples" else _prose(text) for kind, text in section.value
            )
        case "admonition":  # Griffe's word for any section of free text, such as Notes and References.
            return f"{section.title}:\n\n{_prose(section.value.contents)}"
        case kind:
            return f"{kind.capitalize()}:\n\n" + "\n".join(_bullets(section.value))


def markdown(docstring):
    """A numpydoc docstring as Markdown."""
    return "\n\n".join(map(_section, sections(docstring)))


def _entry(name):
    yield f"### {name}"
    if "dataclass" not in package()[name].labels:
        yield f"```python\n{textwrap.fill(_call(name), 100, subsequent_indent='    ')}\n```"
    yield markdown(docstring_of(name))
    for member in members(name):
        yield f"#### `{_call(member) if package()[member].is_function else member}`"
        yield markdown(docstring_of(member))


def _errors():
    yield "| Name | Derives from | Meaning |\n|---|---|---|"
    for name in pgd.__all__:
        if inspect.isclass(item := getattr(pgd, name)) and issubclass(item, Exception):
            bases = ", ".join(base.__name__ for base in item.__bases__)
            yield f"| `{name}` | {bases} | {_one_line(markdown(docstring_of(name)))} |"


def reference():
    """The text of api.md."""
    blocks = [
        "# API reference",
        "Built from the docstrings by `make docs`. Examples assume `import pgm_discrim as pgd`. Most users need only "
        "these ten names:",
        "\n".join(
            ["| Name | Use it to |\n|---|---|"]
            + [f"| [`{name}`](#{name.lower()}) | {use} |" for name, use in MOST_NEEDED.items()]
        ),
        " · ".join(f"[{title}](#{title.lower().replace(':', '').replace(' ', '-')})" for title in GROUPS),
    ]
    for title, names in GROUPS.items():
        blocks.append(f"## {title}")
        for name in names.split():
            blocks += _entry(name)
    blocks += ["## Errors and warnings", "\n".join(_errors())]
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(reference(), encoding="utf-8")
