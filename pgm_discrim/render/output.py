"""A report's sections as text and as HTML."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator
from importlib.resources import files
from typing import NamedTuple

from pgm_discrim.render import drawing
from pgm_discrim.render.about import About
from pgm_discrim.render.advice import with_advice_in_notes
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
_PHONE_CHARACTERS = 38
"""About how many characters fit across a phone of 390 pixels. A table that needs more is stacked there."""
_GAP_CHARACTERS = 1.5
_BAR_CHARACTERS = 6


def text(title: str, about: About | None, sections: list[Section], shown: int = _ROWS_SHOWN) -> str:
    """The report as plain text, with long tables cut short. The first section's sentences get bullets."""
    lines = [title]
    if about is not None:
        lines += textwrap.wrap(about.sentence, _WIDTH, break_on_hyphens=False)
    for number, section in enumerate(sections):
        lines += ["", section.title]
        bullet = "- " if number == 0 else "  "
        for sentence in section.sentences:
            lines += textwrap.wrap(
                sentence, _WIDTH, initial_indent=bullet, subsequent_indent="  ", break_on_hyphens=False
            )
        lines += tree_lines(section)
        lines += _first_rows(section, shown)
    return "\n".join(lines)


def tree_lines(section: Section) -> Iterator[str]:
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


class Pictures(NamedTuple):
    """A graph for a wide screen, and for a phone one with as many of its nodes as can be read there."""

    wide: drawing.Drawing
    narrow: drawing.Drawing


def html(title: str, about: About | None, sections: list[Section], pictures: Pictures | None, *, page: bool) -> str:
    """The report as HTML: a whole document with ``page``, and otherwise a fragment for a notebook."""
    from jinja2 import Environment, StrictUndefined

    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    template = environment.from_string((files("pgm_discrim.render") / "report.html").read_text(encoding="utf-8"))
    return template.render(
        page=page,
        title=title,
        about=about,
        sections=sections,
        shown=_ROWS_SHOWN,
        fits_phone=_fits_phone,
        pictures=pictures if pictures and pictures.wide.edges else None,
        drawing=drawing,
    )


def _fits_phone(section: Section) -> bool:
    """Whether the section's table fits across a phone without splitting a word or a number."""
    n_characters = _BAR_CHARACTERS if section.bars else 0.0
    for column in zip(section.header, *section.rows, strict=True):
        longest_word = max((len(word) for cell in column for word in cell.split()), default=0)
        n_characters += longest_word + _GAP_CHARACTERS
    return n_characters <= _PHONE_CHARACTERS


class Rendered:
    """A report that prints as text and shows as HTML. A subclass gives its title and its sections."""

    about: About | None
    _rows_printed = _ROWS_SHOWN

    def _content(self) -> tuple[str, list[Section]]:
        """The report's title and its sections."""
        raise NotImplementedError

    def _pictures(self) -> Pictures | None:
        """The graph that the HTML draws after the first section, if there is one."""
        return None

    def _parts(self) -> tuple[str, About | None, list[Section]]:
        title, sections = self._content()
        return title, self.about, with_advice_in_notes(sections)

    @interruptible
    def to_html(self) -> str:
        """The report as a web page.

        Returns
        -------
        str
            A whole HTML document that needs no other file.
        """
        return html(*self._parts(), self._pictures(), page=True)

    @interruptible
    def _repr_html_(self) -> str:
        return html(*self._parts(), self._pictures(), page=False)

    def __repr__(self) -> str:
        return text(*self._parts(), self._rows_printed)
