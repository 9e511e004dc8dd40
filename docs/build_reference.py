"""Write api.md from the docstrings. Run it with ``make docs``."""

import inspect
import re
import textwrap
from pathlib import Path

import pgm_discrim as pgd

GROUPS = {
    "Discrimination functions": "DiscriminationFunction from_pgmpy from_sklearn from_callable",
    "Checks and factorisation": "moral_graph check_markov check_independence Check Violation mobius_terms factorize",
    "Generative models": "MarkovClassifier fit_fixed_discrimination FitReport",
    "Analysis": "analyze Report dimension decision_bound count_decisions find_xor xor_order Xor represent "
    "Representation explain",
    "Plots": "plot.graph plot.terms plot.explanation plot.convergence",
    "The estimator": "FixedDiscriminationClassifier",
    "Files": "read_table read_network write_network Renamed save load",
    "Settings and examples": "set_limits load_votes example_network",
}


def _signature(name, item):
    parameters = [
        p.replace(annotation=p.empty) for p in inspect.signature(item).parameters.values() if p.name != "self"
    ]
    return f"{name}{inspect.Signature(parameters)}"


def _markdown(item):
    """A numpydoc docstring as Markdown."""
    intro, *parts = re.split(r"^(\w+)\n-+\n", inspect.getdoc(item), flags=re.MULTILINE)
    blocks = [intro.strip().replace("``", "`")]
    for title, body in zip(parts[::2], parts[1::2], strict=True):
        if title == "Examples":
            blocks.append(f"```pycon\n{body.strip()}\n```")
            continue
        entries = re.findall(r"^(\S.*)\n((?: .*\n?)+)", body, flags=re.MULTILINE)
        lines = [f"- `{name}`: {' '.join(text.split()).replace('``', '`')}" for name, text in entries]
        blocks.append(f"{title}:\n\n" + "\n".join(lines))
    return "\n\n".join(blocks)


def _members(name, cls):
    for key, raw in vars(cls).items():
        member = getattr(cls, key)
        if (key.startswith("_") and key != "__call__") or not isinstance(raw, property | classmethod | type(_members)):
            continue
        head = f"{name}.{key}"
        yield f"#### `{head if isinstance(raw, property) else _signature(head, member)}`\n\n{_markdown(member)}"


def reference():
    blocks = [
        "# API reference",
        "Built from the docstrings by `make docs`. Examples assume `import pgm_discrim as pgd`.",
    ]
    for title, names in GROUPS.items():
        blocks.append(f"## {title}")
        for name in names.split():
            item = getattr(pgd.plot if "." in name else pgd, name.rpartition(".")[2])
            blocks.append(f"### {name}")
            if not hasattr(item, "__dataclass_fields__"):
                blocks.append(f"```python\n{textwrap.fill(_signature(name, item), 100, subsequent_indent='    ')}\n```")
            blocks += [_markdown(item), *(_members(name, item) if inspect.isclass(item) else ())]
    problems = [
        item for name in pgd.__all__ if inspect.isclass(item := getattr(pgd, name)) and issubclass(item, Exception)
    ]
    rows = [f"| `{c.__name__}` | {', '.join(b.__name__ for b in c.__bases__)} | {_markdown(c)} |" for c in problems]
    blocks += ["## Errors and warnings", "\n".join(["| Name | Derives from | Meaning |", "|---|---|---|", *rows])]
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(reference(), encoding="utf-8")
