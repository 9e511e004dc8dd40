"""The XML reader behind XMLBIF and XDSL: elements that know their lines, with no entities and a bounded size."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import NoReturn
from xml.parsers import expat

from pgm_discrim.errors import FileError
from pgm_discrim.io.networks.refusals import MAX_LEVELS, malformed, require_room, shown, too_deep, truncated

_BYTES_PER_ELEMENT = 600
"""What an element or an attribute counts against the memory limit."""
_MAX_DECLARED_ATTRIBUTES = 100
"""How many attributes a DTD may declare. expat visits them at every element, and XMLBIF's own DTD has two."""
# Two things that are not XML: JavaBayes's declaration in capitals, and aGrUM's comments with single dashes. Every
# declaration goes, since the text is already decoded. Real comments and CDATA are matched only to be passed over.
_NOT_XML = re.compile(
    r"<(?:!--.*?(?:-->|\Z)|!\[CDATA\[.*?(?:\]\]>|\Z)|(?P<drop>\?(?i:xml)\s[^<>]*>|!-[^<>]*->))", re.DOTALL
)
_TAIL_CHARACTERS = 20
"""How much of a text's end is searched for the root's closing tag. It is more than any such tag has."""
# expat's codes for a text that ends too soon.
_ENDED_EARLY = {
    expat.errors.codes[message]
    for message in (
        expat.errors.XML_ERROR_NO_ELEMENTS,
        expat.errors.XML_ERROR_UNCLOSED_TOKEN,
        expat.errors.XML_ERROR_UNCLOSED_CDATA_SECTION,
    )
}


@dataclass(slots=True)
class Element:
    """An XML element. Its tag and its attributes' names are in lower case, without a namespace."""

    tag: str
    attributes: dict[str, str]
    line: int
    children: list[Element] = field(default_factory=list)
    pieces: list[str] = field(default_factory=list)

    @property
    def text(self) -> str:
        """The text directly inside the element, with its padding."""
        return "".join(self.pieces)

    def all(self, *tags: str) -> list[Element]:
        """The children with any of these tags."""
        return [child for child in self.children if child.tag in tags]

    def texts(self, *tags: str) -> list[str]:
        """The text of each child with any of these tags, without its padding."""
        return [child.text.strip() for child in self.all(*tags)]

    def one(self, tag: str) -> Element:
        """The child with this tag, of which there must be just one."""
        matches = self.all(tag)
        if len(matches) != 1:
            raise malformed(self.line, f"<{self.tag}> needs one <{tag}> element, and has {len(matches):,}")
        return matches[0]


class _TreeBuilder:
    """Takes expat's events, and puts the elements under ``document``."""

    def __init__(self) -> None:
        self.document = Element("", {}, 1)
        self._open_elements = [self.document]
        self._n_bytes = 0
        self._n_declared_attributes = 0

        parser = expat.ParserCreate("utf-8")
        parser.buffer_text = True
        parser.specified_attributes = True
        parser.StartElementHandler = self._start
        parser.EndElementHandler = lambda _: self._open_elements.pop()
        parser.CharacterDataHandler = lambda text: self._open_elements[-1].pieces.append(text)
        parser.CommentHandler = self._comment
        parser.EntityDeclHandler = self._entity
        parser.SkippedEntityHandler = self._entity
        parser.AttlistDeclHandler = self._declared_attribute
        self.parser = parser

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        line = self.parser.CurrentLineNumber
        if len(self._open_elements) > MAX_LEVELS:
            raise too_deep(line)
        self._n_bytes += _BYTES_PER_ELEMENT * (1 + len(attributes))
        require_room(self._n_bytes, line, "the XML so far")
        element = Element(_local_name(tag), {_local_name(name): value for name, value in attributes.items()}, line)
        self._open_elements[-1].children.append(element)
        self._open_elements.append(element)

    def _comment(self, text: str) -> None:
        """Keep a comment's line breaks, so that the numbers after it in a table are blamed on the right line."""
        if "\n" in text:
            self._open_elements[-1].pieces.append("\n" * text.count("\n"))

    def _entity(self, name: str, *_: object) -> NoReturn:
        cause = f"it has the XML entity {shown(name)}. Entities can expand without limit, so none is allowed"
        raise malformed(self.parser.CurrentLineNumber, cause, "Write its text out in full")

    def _declared_attribute(self, *_: object) -> None:
        self._n_declared_attributes += 1
        if self._n_declared_attributes > _MAX_DECLARED_ATTRIBUTES:
            cause = f"the DTD declares more than the limit of {_MAX_DECLARED_ATTRIBUTES} attributes"
            raise malformed(self.parser.CurrentLineNumber, cause, "Remove the DTD")


def _local_name(name: str) -> str:
    """A tag or an attribute's name in lower case, without its namespace."""
    return name.rpartition(":")[2].lower()


def strict_xml(text: str) -> str:
    """The text without its declarations, and without what tools write that is not XML. Lines keep their numbers."""

    def replacement(match: re.Match[str]) -> str:
        return "\n" * match[0].count("\n") if match["drop"] else match[0]

    return _NOT_XML.sub(replacement, text)


def read_xml(text: str) -> Element:
    """The root element of an XML document."""
    text = strict_xml(text)
    builder = _TreeBuilder()
    try:
        builder.parser.Parse(text.encode("utf-8", "surrogatepass"), True)  # True says that no more text follows.
    except expat.ExpatError as error:
        raise _syntax_error(error, text.rstrip()) from None
    finally:
        del builder.parser  # Its handlers refer back to the builder, which would keep the whole tree alive.
    return builder.document.children[0]


def _syntax_error(error: expat.ExpatError, text: str) -> FileError:
    # A comment that is never closed also runs to the end, but then the root's closing tag is there.
    has_closing_tag = text[-_TAIL_CHARACTERS:].lower().endswith(("bif>", "smile>"))
    if error.code in _ENDED_EARLY and not has_closing_tag:
        return truncated(text.count("\n") + 1)
    return malformed(error.lineno, f"malformed XML: {expat.ErrorString(error.code)}")
