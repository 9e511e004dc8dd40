"""Reading a network file: its text, which format it is in, and the pgmpy network."""

from __future__ import annotations

import codecs
import gc
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from pgm_discrim.errors import FileError, TooLargeError, warn
from pgm_discrim.io.files import FilePath, decoded, name_of, read_bytes
from pgm_discrim.io.networks.bif import parse_bif, parse_dsc
from pgm_discrim.io.networks.builder import NetworkBuilder
from pgm_discrim.io.networks.hugin import parse_net
from pgm_discrim.io.networks.netica import parse_netica
from pgm_discrim.io.networks.refusals import malformed
from pgm_discrim.io.networks.xdsl import by_agrum, parse_xdsl
from pgm_discrim.io.networks.xml_tree import read_xml
from pgm_discrim.io.networks.xmlbif import parse_xmlbif
from pgm_discrim.model.adapters.pgmpy.export import pgmpy_network
from pgm_discrim.model.network import Network
from pgm_discrim.support.signals import interruptible

if TYPE_CHECKING:
    from pgmpy.models import DiscreteBayesianNetwork

_CONVERT = "Convert it to BIF, XMLBIF, NET or XDSL"
_MAX_NOTES = 5  # How many of a file's notes the warning spells out. It counts the rest.
# The first block outside a comment tells the format, which is the name of the group that matches.
_FIRST_BLOCK = re.compile(
    r"""/\*[\s\S]*?(?:\*/|\Z) | //.* | %.*
    | \b(?: (?P<DSC> belief\s+network\b )
          | (?P<Netica> bnet\s+\w+\s*\{ )
          | (?P<DSL> net\s+\w+\s*\{\s*HEADER\b )
          | (?P<BIF> (?:network|variable)\b[^{};\n]{0,300}(?:\n\s{0,300})?\{ )
          | (?P<NET> net\s*\{ | (?:node|class|decision|utility)\s+[^\s{};]{1,300}\s*\{ ) )""",
    re.VERBOSE,
)
_TEXT_PARSERS = {"BIF": parse_bif, "NET": parse_net, "DSC": parse_dsc, "Netica": parse_netica}
_XML_PARSERS = {"bif": ("XMLBIF", parse_xmlbif), "smile": ("XDSL", parse_xdsl)}
_OTHER_XML = {"analysisnotebook": "Microsoft's XBN", "probmodelxml": "OpenMarkov's ProbModelXML", "pmml": "PMML"}
_BINARY = {".neta": "Netica's binary format", ".hkb": "Hugin's binary format"}
_DECLARED_ENCODING = re.compile(rb"""\s*<\?xml[^<>]{0,100}encoding\s*=\s*["']([\w.-]{1,40})["']""", re.IGNORECASE)


@interruptible
def read_network(path: FilePath, *, encoding: str | None = None) -> DiscreteBayesianNetwork:
    """Read a BIF, XMLBIF, Hugin NET or GeNIe XDSL file, compressed or not. The format is told from the contents.

    DSC and Netica text files are read too, if every node is discrete and has a table. All names come back as text.
    A file that cannot be read with certainty raises ``FileError``, with the line and the cause.

    Parameters
    ----------
    path
        The file.
    encoding
        The text's encoding, such as ``"gbk"``. Unicode needs none, nor does XML that declares its own. Other code
        pages are worked out, with a warning.

    Returns
    -------
    pgmpy.models.DiscreteBayesianNetwork
        The network, with its nodes, parents and states in the file's order.

    Examples
    --------
    >>> renamed = pgd.write_network(pgd.example_network("asia"), folder / "asia.net.gz")
    >>> pgd.read_network(folder / "asia.net.gz").get_parents("either")
    ['lung', 'tub']
    """
    name = name_of(path)
    network = parse_network(network_text(read_bytes(path), name, encoding), name)
    return as_pgmpy_reads_it(network)


def network_text(data: bytes, name: str, encoding: str | None = None) -> str:
    """The text of a network file's decompressed bytes. ``name`` is what messages call the file."""
    for suffix, kind in _BINARY.items():
        if name.lower().endswith(suffix) and b"\0" in data:
            raise FileError(f"{name} is in {kind}, which is not read. {_CONVERT}.")
    return decoded(data, name, encoding or _declared_encoding(data))


def _declared_encoding(data: bytes) -> str | None:
    """The code page that an XML file declares, unless an editor has since saved the file as UTF-8.

    Tools declare UTF-8, ASCII or Latin-1 whatever they write, so those are left to ``decoded``.
    """
    declaration = _DECLARED_ENCODING.match(data)
    if not declaration:
        return None
    try:
        declared = codecs.lookup(declaration[1].decode()).name
    except LookupError:
        return None
    is_utf8 = len(data.decode("utf-8", "ignore").encode()) == len(data)
    if is_utf8 or declared.startswith(("utf", "ascii")) or declared == "iso8859-1":
        return None
    return declared


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Pause the garbage collector. Reading makes many objects that all stay, and it would walk them again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def parse_network(text: str, name: str) -> Network:
    """The network in a file's text, without pgmpy. ``name`` is what messages call the file."""
    builder = NetworkBuilder()
    try:
        with _collector_paused():
            network = builder.finish(_parse(text, builder))
    except (FileError, TooLargeError) as error:
        raise type(error)(f"{name}, {error}") from None

    notes = list(builder.notes)
    if builder.ignored:
        notes.append(f"{builder.ignored}.")
    if notes:
        n_unshown = len(notes) - _MAX_NOTES
        more = f" There are {n_unshown:,} more such notes." if n_unshown > 0 else ""
        warn(f"{name}: {' '.join(notes[:_MAX_NOTES])}{more}")
    return network


def _parse(text: str, builder: NetworkBuilder) -> str:
    """Fill ``builder`` with the parser that the text needs. Returns the format's name."""
    if re.match(r"\s*(MARKOV|BAYES)\s", text):
        raise malformed(1, "this is a UAI file, which holds no names and can be misread", _CONVERT)
    if re.match(r"\s*<", text):
        return _parse_xml(text, builder)
    return _parse_blocks(text, builder)


def _parse_xml(text: str, builder: NetworkBuilder) -> str:
    """Fill ``builder`` from XML, whose root element tells the format. Returns the format's name."""
    if re.match(r"\s*<(!doctype\s+)?html", text, re.IGNORECASE):
        raise malformed(1, "this is a web page, not a network", "Download the raw file")
    root = read_xml(text)
    if root.tag not in _XML_PARSERS:
        description = _OTHER_XML.get(root.tag, f"XML with the root <{root.tag}>")
        raise malformed(root.line, f"this is {description}, not a network in XMLBIF or XDSL", _CONVERT)

    kind, parse = _XML_PARSERS[root.tag]
    parse(root, builder)
    if kind == "XDSL" and not by_agrum(root):
        builder.annotations["xdsl"] = text
    return kind


def _parse_blocks(text: str, builder: NetworkBuilder) -> str:
    """Fill ``builder`` from blocks in braces, the first of which tells the format. Returns the format's name."""
    kind = next((match.lastgroup for match in _FIRST_BLOCK.finditer(text) if match.lastgroup), "")
    if kind == "DSL":
        raise malformed(1, "this is GeNIe's old DSL format, which is not read", _CONVERT)
    if not kind and text.lstrip().startswith("{"):
        raise malformed(1, "this is JSON, not a network", "Open a saved model with load")
    if not kind:
        raise malformed(1, "this is not a network in BIF, XMLBIF, NET or XDSL", "Check that it is the right file")
    _TEXT_PARSERS[kind](text, builder)
    return kind


def as_pgmpy_reads_it(network: Network) -> DiscreteBayesianNetwork:
    """The pgmpy network of a parsed file, with its CPDs in the order in which pgmpy's own reader would list them."""
    with _collector_paused():
        converted = pgmpy_network(network)
    if network.file_format in ("BIF", "NET"):
        converted.cpds.sort(key=lambda cpd: cpd.variable)
    return converted
