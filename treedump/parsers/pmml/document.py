"""An XML document that is parsed only as far as it is read, and whose elements can be let go."""

import re
from collections.abc import Collection, Iterator
from typing import NoReturn
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

import numpy as np

from treedump.errors import ModelFileError, UnsupportedError, damaged_file, unknown_part
from treedump.schema.limits import MAX_DEPTH, check_expansion

MAX_NESTING = 50
"""Of models, of expressions and derived fields, and of compound predicates. Nodes may go to `MAX_DEPTH`."""

_CHUNK = 2**16
_ELEMENT_BYTES, _ATTRIBUTE_BYTES, _USUAL_ATTRIBUTES = 200, 60, 4


class Document:
    """A document that is parsed on demand. An element may lack children until `whole` has given it."""

    def __init__(self, data: bytes) -> None:
        self._data, self._position, self._held = data, 0, 0
        builder, self._parser = TreeBuilder(), expat.ParserCreate()
        self._top = builder.start("document", {})
        self._open = {self._top}
        # The builder's methods are compiled, so no Python runs for an element.
        self._parser.StartElementHandler, self._parser.EndElementHandler = builder.start, builder.end
        if re.search(rb"<[\w.-]+:PMML[\s>]", data[:_CHUNK]):
            self._parser.StartElementHandler = lambda tag, attributes: builder.start(local(tag), attributes)
            self._parser.EndElementHandler = lambda tag: builder.end(local(tag))
        self._parser.CharacterDataHandler, self._parser.buffer_text = builder.data, True
        self._parser.StartDoctypeDeclHandler = _refuse_doctype

    @property
    def root(self) -> Element:
        """The PMML element."""
        return next(self.children(self._top))

    def children(self, parent: Element) -> Iterator[Element]:
        """Yield each child other than an Extension, as soon as its start tag has been parsed."""
        at = 0
        while at < len(parent) or parent in self._open:
            if at == len(parent):
                self._feed()
                continue
            if (child := parent[at]).tag != "Extension":
                yield child
            at += 1

    def whole(self, element: Element) -> Element:
        """Return the element once it has been parsed to its end."""
        while element in self._open:
            self._feed()
        return element

    def release(self, element: Element) -> None:
        """Free what a whole element holds."""
        n_elements = len(list(element.iter()))
        self._held = max(self._held - n_elements * (_ELEMENT_BYTES + _USUAL_ATTRIBUTES * _ATTRIBUTE_BYTES), 0)
        element.clear()

    def _feed(self) -> None:
        # Expat scans a token again with each chunk that leaves it unfinished, so such chunks grow.
        size = max(_CHUNK, self._position - max(self._parser.CurrentByteIndex, 0))
        chunk = self._data[self._position : self._position + size]
        self._position += len(chunk)
        self._held += _parsed_bytes(chunk)
        check_expansion("its elements", self._held)
        try:
            self._parser.Parse(chunk, not chunk)
        except (expat.ExpatError, LookupError, ValueError) as error:
            raise ModelFileError(
                f"its XML breaks off ({str(error)[:200]}). The file is cut short or damaged."
            ) from None
        # What may still grow is the last child of the last child, and so on.
        spine = [self._top] if chunk else []
        while spine and len(spine[-1]):
            spine.append(spine[-1][-1])
        if len(spine) > MAX_DEPTH:
            raise ModelFileError(f"its elements are nested deeper than the limit of {MAX_DEPTH:,} levels.")
        self._open = set(spine)


def _parsed_bytes(chunk: bytes) -> int:
    """Return about how much memory a piece of XML takes once it is parsed."""
    text = np.frombuffer(chunk, np.uint8)  # NumPy counts several times faster than `bytes.count`.
    n_elements = np.count_nonzero((text[:-1] == ord("<")) & (text[1:] != ord("/")))
    return int(_ELEMENT_BYTES * n_elements + _ATTRIBUTE_BYTES * np.count_nonzero(text == ord("=")))


def _refuse_doctype(*_: object) -> NoReturn:
    raise UnsupportedError(
        "it has a DOCTYPE, which PMML does not use and which can expand without bound. Remove it."
    )


def local(tag: str) -> str:
    """Return a tag without its namespace prefix."""
    return tag.rpartition(":")[2]


def parts(element: Element) -> list[Element]:
    """Return the children of a whole element, other than Extensions."""
    return [child for child in element if child.tag != "Extension"]


def required(element: Element, attribute: str) -> str:
    """Return the text of an attribute that the element must have."""
    if (text := element.get(attribute)) is None:
        raise damaged_file(f"a {element.tag[:40]} has no {attribute}")
    return text


def number(element: Element, attribute: str, default: float | None = None) -> float:
    """Return an attribute as a number. Without a `default`, the element must have it."""
    if default is not None and attribute not in element.attrib:
        return default
    return as_number(required(element, attribute))


def as_number(text: str) -> float:
    """Return the number that a text of the file spells."""
    try:
        return float(text)
    except ValueError:
        raise damaged_file(f"it has {text!r:.40} where a number is needed") from None


def choice(element: Element, attribute: str, known: Collection[str], default: str | None = None) -> str:
    """Return an attribute that must be one of the `known` words."""
    word = required(element, attribute) if default is None else element.get(attribute, default)
    if word not in known:
        raise not_read(f"the {attribute} {word!r:.40} of a {element.tag[:40]}")
    return word


def only_known(element: Element, attributes: Collection[str]) -> None:
    """Refuse an element that has any other attribute: scorers act on some of their own, such as "x-..."."""
    for name in element.attrib.keys() - attributes:
        if ":" not in name and name != "xmlns":
            raise unknown_part(f"a {element.tag[:40]} has the attribute {name!r:.40}")


def not_read(what: str) -> UnsupportedError:
    """Return the error for sound PMML that treedump does not read. `what` is a phrase that names it."""
    return UnsupportedError(f"it has {what}, which treedump does not read.")


def deeper(depth: int, what: str) -> int:
    """Return `depth + 1`, or refuse the file if that is past `MAX_NESTING`."""
    if depth >= MAX_NESTING:
        raise ModelFileError(f"its {what} are nested deeper than the limit of {MAX_NESTING} levels.")
    return depth + 1
