"""Parse the two forms of `dump_model`, text and JSON, into a list of nodes for each tree."""

import codecs
import re
from collections.abc import Iterator
from typing import Annotated

import msgspec

from treedump.errors import ModelFileError, UnsupportedError, damaged_file
from treedump.parsers import json_text
from treedump.parsers.xgboost.saved import linear_model_error
from treedump.schema.labels import decoded
from treedump.schema.limits import MAX_NODES

_MARGIN_LINE = re.compile(rb"\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s+")
_HEADING = re.compile(r"booster ?\[(\d{1,9})\]:?")
# A name may hold any text, so a split is read from the right.
_NODE_LINE = re.compile(
    r"(\d{1,9}):(?:leaf=(\[.*\]|[^,]+)"
    r"|\[(.*)\] yes=(\d{1,9}),no=(\d{1,9})(?:,missing=(\d{1,9}))?(?:,gain=([^, ]+))?)"
    r"(?:,cover=([^, ]+))?"
)
_LINE = re.compile(rb"[^\n]*\n|[^\n]+")
# Release 1.0 closes an indicator split before its children.
_STRAY_BRACE = re.compile(rb'("no": \d+)\}(?=\s*, "(?:gain|children)")')
_BARE_INFINITY = re.compile(rb'("split_condition": )(-?inf)\b')


class DumpNode(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    """A leaf has `leaf`. An indicator split has neither a condition nor `missing`."""

    nodeid: Annotated[int, msgspec.Meta(ge=0, le=MAX_NODES)] = -1
    split: str | int | None = None
    split_condition: float | list[int] | None = None
    yes: int = -1
    no: int = -1
    missing: int | None = None
    gain: float | None = None
    cover: float | None = None
    leaf: float | list[float] | None = None
    depth: int = 0
    children: tuple["DumpNode", ...] = ()
    piece: int | None = None


def read_trees(data: bytes) -> tuple[str, float | None, Iterator[list[DumpNode]]]:
    """Return the format's name, the base margin that some programs put on the first line, and the trees."""
    data = (data if b"\n" in data else data.replace(b"\r", b"\n")).removeprefix(codecs.BOM_UTF8)
    margin = None
    if first_line := _MARGIN_LINE.match(data):
        margin, data = float(first_line[1]), data[first_line.end() :]
    if re.match(rb'\s*\[\s*"', data):  # The strings of `get_dump`, saved as a JSON list.
        texts = [text.encode() for text in json_text.decode(data, list[str])]
        data = b"[%b]" % b",".join(texts) if texts[0].lstrip().startswith(b"{") else b"\n".join(texts)
    if re.match(rb'(?:\s*booster\[0\]:)?[\s\[{"]*bias"?:', data):
        raise linear_model_error()
    if re.match(rb"\s*\[", data):
        return "JSON dump", margin, _json_trees(data)
    return "text dump", margin, _text_trees(data)


def _json_trees(data: bytes) -> Iterator[list[DumpNode]]:
    data = _BARE_INFINITY.sub(rb'\1"\2"', _STRAY_BRACE.sub(rb"\1", data))
    roots, piece = json_text.decode_nested(data, list[DumpNode], DumpNode)
    roots.reverse()
    while roots:
        nodes = [roots.pop()]
        for position, node in enumerate(nodes):
            if node.piece is not None:
                node = nodes[position] = piece(node.piece)
            nodes += node.children
        yield nodes


def _text_trees(data: bytes) -> Iterator[list[DumpNode]]:
    """A tree starts at a heading, or, where the strings of `get_dump` were joined, at node 0."""
    nodes: list[DumpNode] = []
    heading = None
    for number, found in enumerate(_LINE.finditer(data), 1):
        line = decoded(found[0].strip(), f"line {number}")
        try:
            node = _text_node(line)
        except ValueError:  # A field that should be a number is not one.
            node = None
        if node is not None:
            if heading is None and nodes and node.nodeid == 0:
                yield nodes
                nodes = []
            nodes.append(node)
        elif title := _HEADING.fullmatch(line):
            if heading is not None:
                if int(title[1]) != heading + 1:
                    raise damaged_file(f"line {number:,}: booster[{title[1]}] follows booster[{heading}]")
                yield nodes
                nodes = []
            heading = int(title[1])
        elif ", ..., " in line:
            raise UnsupportedError(f"line {number:,} leaves out some of a leaf's values; dump it as JSON.")
        elif line:
            raise ModelFileError(
                f"line {number:,} is not a node: {line[:80]!r}. The file is cut short or damaged."
            )
    yield nodes


def _text_node(line: str) -> DumpNode | None:
    if (found := _NODE_LINE.fullmatch(line)) is None:
        return None
    nodeid, leaf, test, yes, no, missing, gain, cover = found.groups()
    node = DumpNode(int(nodeid), gain=float(gain) if gain else None, cover=float(cover) if cover else None)
    if leaf:
        node.leaf = list(map(float, leaf[1:-1].split(","))) if leaf[0] == "[" else float(leaf)
        return node
    node.yes, node.no = int(yes), int(no)
    if missing is None:
        node.split = test
        return node
    node.missing = int(missing)
    if test.endswith("}"):
        node.split, _, codes = test[:-1].rpartition(":{")
        node.split_condition = [int(code) for code in codes.split(",") if code]
    else:
        node.split, _, condition = test.rpartition("<")
        node.split_condition = float(condition)
    return node
