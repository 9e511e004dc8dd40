"""A report's sections as text and as HTML."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator
from importlib.resources import files

from pgm_discrim.render import drawing
from pgm_discrim.render.sections import Section
from pgm_discrim.support.signals import interruptible

_WIDTH = 100
"""The column at which the text report's sentences wrap."""
_ROWS_SHOWN = 12
"""How many rows of each table are shown at first. The HTML and JSON forms hold them all."""
_FOLDED_ROWS = 5
"""The most rows that the text shows of a section that the HTML folds away."""
_FIRST_COLUMN = 64
"""The width past which the first column of a text table wraps, to leave room for the others."""
_INDENT = "    "


def text(title: str, sections: list[Section], shown: int = _ROWS_SHOWN) -> str:
    """The report as plain text, with long tables cut short. The first section's sentences get bullets."""
    lines = [title]
    for number, section in enumerate(sections):
        lines += ["", section.title]
        bullet = "- " if number == 0 else "  "
        for sentence in section.sentences:
            lines += textwrap.wrap(
                sentence, _WIDTH, initial_indent=bullet, subsequent_indent="  ", break_on_hyphens=False
            )
        lines += _tree_lines(section)
        lines += _first_rows(section, shown)
    return "\n".join(lines)


def _tree_lines(section: Section) -> Iterator[str]:
    """A line for each node of the section's tree, indented by its depth."""
    for depth, branch, node in section.tree:
        label = f"{branch}: {node}" if branch else node
        yield _INDENT * (depth + 1) + label


def _first_rows(section: Section, shown: int) -> Iterator[str]:
    """The lines of the first rows of the section's table, and one that counts the rows that are left out."""
    if section.printed:
        n_printed = section.printed
    elif section.folded:
        n_printed = min(shown, _FOLDED_ROWS)
    else:
        n_printed = shown
    if section.rows:
        yield from _table_lines([section.header, *section.rows[:n_printed]])
    if len(section.rows) > n_printed:
        yield f"{_INDENT}and {len(section.rows) - n_printed:,} more, in the HTML and JSON forms"


def _table_lines(table: list[tuple[str, ...]]) -> Iterator[str]:
    """A table's lines. A long first cell goes on below its row."""
    first_cells = [
        textwrap.wrap(row[0], _FIRST_COLUMN, break_long_words=False, break_on_hyphens=False) or [""] for row in table
    ]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    widths[0] = max(len(cell_lines[0]) for cell_lines in first_cells)
    for (first_line, *overflow), row in zip(first_cells, table, strict=True):
        padded = map(str.ljust, (first_line, *row[1:]), widths)
        yield (_INDENT + "  ".join(padded)).rstrip()
        yield from (f"{_INDENT}  {line}" for line in overflow)


def html(title: str, sections: list[Section], picture: drawing.Drawing | None = None, *, page: bool) -> str:
    """The report as HTML: a whole document with ``page``, and otherwise a fragment for a notebook."""
    from jinja2 import Environment, StrictUndefined

    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    template = environment.from_string((files("pgm_discrim.render") / "report.html").read_text(encoding="utf-8"))
    return template.render(
        page=page,
        title=title,
        sections=sections,
        shown=_ROWS_SHOWN,
        picture=picture if picture and picture.edges else None,
        drawing=drawing,
    )


class Rendered:
    """A report that prints as text and shows as HTML. A subclass gives its title and its sections."""

    _rows_printed = _ROWS_SHOWN

    def _content(self) -> tuple[str, list[Section]]:
        """The report's title and its sections."""
        raise NotImplementedError

    def _picture(self) -> drawing.Drawing | None:
        """The graph that the HTML draws after the first section, if there is one."""
        return None

    @interruptible
    def to_html(self) -> str:
        """The report as a web page.

        Returns
        -------
        str
            A whole HTML document that needs no other file.
        """
        return html(*self._content(), self._picture(), page=True)

    @interruptible
    def _repr_html_(self) -> str:
        return html(*self._content(), self._picture(), page=False)

    def __repr__(self) -> str:
        return text(*self._content(), self._rows_printed)
