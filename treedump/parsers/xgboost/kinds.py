"""Tell XGBoost's kinds of file apart by their first bytes."""

import re
from typing import Literal, TypeAlias

from treedump.parsers.json_text import START, has_key

FileKind: TypeAlias = Literal["JSON", "UBJSON", "binary", "dump"]

_UBJSON = re.compile(rb"\{(?:L\0{7}|l\0{3}|I\0|[iU])[\5-\7](?:learner|version|Config|Model)")
_TEXT_DUMP = rb'(?:\[\s*")?(?:booster ?\[\d+\]:?\s|0:(?:\[|leaf=))|(?:booster\[0\]:\s*)?bias:\s'
_JSON_DUMP = rb'\[\s*"?\s*\{(?:\s|\\n)*+\\?"(?:nodeid|children|cover|depth|leaf|split|bias)\\?"'
_DUMP = re.compile(START + rb"(?:[-+.\deE]{1,40}\s+)?(?:%b|%b)" % (_TEXT_DUMP, _JSON_DUMP))
# The old format has no signature up to 1.0: it is known by the two names after its 136-byte header.
_BINARY_NAMES = re.compile(rb"[\1-\x40]\0{7}[ -~]{1,64}?[\4-\x08]\0{7}(?:gbtree|dart|gblinear)")
_HEADER_BYTES = 136
_LONGEST_PREFIX = 2**13


def kind_of(data: bytes) -> FileKind | None:
    """Return which kind of XGBoost file this is, or None if it is not one."""
    if _UBJSON.match(data):
        return "UBJSON"
    if has_key(data, b"learner", b"gradient_booster", b"learner_model_param"):
        return "JSON"
    if _DUMP.match(data):
        return "dump"
    if data.startswith((b"binf", b"CONFIG-offset:")) or binary_start(data) is not None:
        return "binary"
    return None


def binary_start(data: bytes) -> int | None:
    """Return the byte at which the old format's header starts, or None if the data has no such header.

    It may follow a signature, a pickle's offset, or the prefix that XGBoost4J-Spark adds.
    """
    names = _BINARY_NAMES.search(data, _HEADER_BYTES, _LONGEST_PREFIX)
    if names is None:
        return None
    start = names.start() - _HEADER_BYTES
    prefix = data[:start].removesuffix(b"binf")
    is_known = re.fullmatch(rb"(?s)|\0\0..|CONFIG-offset:.{8}|\0\x05_(?:cls|reg)_.*", prefix)
    return start if is_known else None
