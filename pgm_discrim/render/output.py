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
_FOLDED_ROWS, _FIRST_COLUMN = 5, 64
"""In text, the rows of a section that the HTML folds away; and the width past which a first column wraps."""


def text(title: str, sections: list[Section], shown: int = _ROWS_SHOWN) -> str:
    """The report as plain text, with long tables cut short."""
    lines = [title]
    for number, section in enumerate(sections):
        lines += ["", section.title]
        for sentence in section.sentences:
            bullet = "  " if number else "- "
            lines += textwrap.wrap(
                sentence, _WIDTH, initial_indent=bullet, subsequent_indent="  ", break_on_hyphens=False
            )
        lines += [f"{'    ' * (depth + 1)}{branch}{': ' * bool(branch)}{node}" for depth, branch, node in section.tree]
        most = section.printed or (min(shown, _FOLDED_ROWS) if section.folded else shown)
        lines += _table([section.header, *section.rows[:most]]) if section.rows else []
        if len(section.rows) > most:
            lines.append(f"    and {len(section.rows) - most:,} more, in the HTML and JSON forms")
    return "\n".join(lines)


def _table(table: list[tuple[str, ...]]) -> Iterator[str]:
    """A table's lines. A long first cell goes on below its row."""
    firsts = [
        textwrap.wrap(row[0], _FIRST_COLUMN, break_long_words=False, break_on_hyphens=False) or [""] for row in table
    ]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    widths[0] = max(len(own[0]) for own in firsts)
    for (first, *rest), row in zip(firsts, table, strict=True):
        yield ("    " + "  ".join(map(str.ljust, (first, *row[1:]), widths))).rstrip()
        yield from (f"      {line}" for line in rest)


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
        raise NotImplementedError

    def _picture(self) -> drawing.Drawing | None:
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
