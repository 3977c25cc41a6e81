"""Decode JSON as the boosting libraries write it: with bare NaN and Infinity, and nested to any depth."""

import codecs
import json
import re
from collections.abc import Callable
from typing import TypeVar

import msgspec

from treedump.errors import ModelFileError, UnsupportedError, damaged_file, unknown_part
from treedump.schema.labels import decoded
from treedump.schema.limits import MAX_DEPTH

_Shape = TypeVar("_Shape")
_Node = TypeVar("_Node")

START = rb"(?:\xef\xbb\xbf)?\s*+"
"""A pattern for what may come before a text file's first word."""

_BARE_WORDS = {b"NaN": b'"nan"', b"-Infinity": b'"-inf"', b"Infinity": b'"inf"'}
_NEXT_BRACE = re.compile(rb'(?s)(?:[^"{}]++|"(?:[^"\\]++|\\.)*+")*+([{}])')
_END_BYTES = 2**16
_PIECE_DEPTH = 200  # Well within the recursion limit of Python and of msgspec.
_AROUND_TREES = 8  # Levels of nesting that are not a tree's.


def has_key(data: bytes, *keys: bytes) -> bool:
    """Whether the data is a JSON object with one of these keys near either end, as keys come in any order."""
    if not re.match(START + rb'\{\s*"', data):
        return False
    return re.search(rb'"(?:%b)"\s*:' % b"|".join(keys), data[:_END_BYTES] + data[-_END_BYTES:]) is not None


def decode(data: bytes | msgspec.Raw, shape: type[_Shape]) -> _Shape:
    """Decode JSON into the type `shape`, or refuse it with the place of the fault. Numbers may be strings."""
    if isinstance(data, bytes):
        data = data.removeprefix(codecs.BOM_UTF8)
    try:
        try:
            return msgspec.json.decode(data, type=shape, strict=False)
        except msgspec.ValidationError:
            raise
        except msgspec.DecodeError:
            data = _quote_bare_words(bytes(data))
            return msgspec.json.decode(data, type=shape, strict=False)
    except msgspec.ValidationError as error:
        raise _misfit(error) from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise _malformed(error, bytes(data)) from None


def embedded(stored: object, shape: type[_Shape], name: str) -> _Shape:
    """Convert the field `name` to the type `shape`.

    It may hold JSON text, or values that are decoded already.
    """
    stored = decoded(stored, f"its '{name}'") if isinstance(stored, bytes) else stored
    try:
        document = json.loads(stored) if isinstance(stored, str) else stored
    except ValueError as error:
        raise ModelFileError(f"its '{name}' is cut short or damaged: {error}.") from None
    try:
        return msgspec.convert(document, shape, strict=False)
    except (msgspec.ValidationError, UnicodeEncodeError) as error:
        raise ModelFileError(f"in its '{name}': {_misfit(error)}") from None


def decode_nested(
    data: bytes, shape: type[_Shape], node: type[_Node]
) -> tuple[_Shape, Callable[[int], _Node]]:
    """Decode a document whose trees may nest deeper than a decoder can recurse.

    Deep subtrees are then cut out, and a `node` with only a `piece` number stands in for each. The
    function that comes with the document decodes a piece, once.
    """
    pieces: dict[int, bytes] = {}

    def piece(number: int) -> _Node:
        if number not in pieces:
            raise damaged_file("a node has the unknown field 'piece'")
        return decode(pieces.pop(number), node)

    try:
        return decode(data, shape), piece
    except RecursionError:
        return decode(_cut(data, pieces), shape), piece


def _cut(data: bytes, pieces: dict[int, bytes]) -> bytes:
    """Move every `_PIECE_DEPTH`-th level of objects into `pieces`, and give what is left."""
    unfinished: list[list[bytes]] = [[]]
    depth = position = copied = 0
    while brace := _NEXT_BRACE.match(data, position):
        position = brace.end()
        if brace[1] == b"{":
            depth += 1
            if depth > MAX_DEPTH + _AROUND_TREES:
                raise ModelFileError(
                    f"at byte {position:,} its JSON nests deeper than the limit of {MAX_DEPTH:,} levels."
                )
            if depth % _PIECE_DEPTH == 0:
                unfinished[-1].append(data[copied : position - 1])
                unfinished.append([])
                copied = position - 1
        else:
            if depth > 0 and depth % _PIECE_DEPTH == 0:
                pieces[len(pieces)] = b"".join([*unfinished.pop(), data[copied:position]])
                unfinished[-1].append(b'{"piece":%d}' % (len(pieces) - 1))
                copied = position
            depth -= 1
    if depth > 0:
        raise _cut_short(data)
    return b"".join([*unfinished[0], data[copied:]])


def _quote_bare_words(data: bytes) -> bytes:
    """Make strings of the numbers that JSON lacks, but leave a feature named "Cabin_NaN" alone."""
    for word, quoted in _BARE_WORDS.items():
        *parts, last = data.split(word)
        joined, quotes = [], 0
        for part in parts:
            quotes += (re.sub(rb"\\.", b"", part) if b"\\" in part else part).count(b'"')
            joined += [part, word if quotes % 2 else quoted]
        data = b"".join([*joined, last])
    return data


def _misfit(error: Exception) -> ModelFileError | UnsupportedError:
    fault = str(error)[:300].replace("`$.", "`").replace(" - at ", " at ")
    return unknown_part(fault) if "unknown field" in fault or "enum value" in fault else damaged_file(fault)


def _malformed(error: Exception, data: bytes) -> ModelFileError:
    if "truncated" in str(error):
        return _cut_short(data)
    if place := re.search(r"\(byte (\d+)\)", str(error)):
        if int(place[1]) >= len(data) - 1 and "trailing" not in str(error):
            return _cut_short(data)
        near = data[max(0, int(place[1]) - 30) : int(place[1]) + 30].decode(errors="replace")
        return damaged_file(f"{error}, near {near!r}")
    return damaged_file(f"its JSON cannot be read: {error}")


def _cut_short(data: bytes) -> ModelFileError:
    return ModelFileError(f"its JSON breaks off at byte {len(data):,}. The file was cut short.")
