"""Say what a file is, when no parser recognises it."""

import re

from treedump.errors import NoTreesError, OtherContent

_TEXT_START = rb"(?:\xef\xbb\xbf)?\s*"
_NOT_A_MODEL = "not a tree model."

# The first pattern that matches the start of the file wins.
_KINDS: dict[OtherContent, dict[bytes, str]] = {
    "model": {
        _TEXT_START + rb"version https://git-lfs": (
            "it is a Git LFS pointer, not the model itself; fetch the model with `git lfs pull`."
        ),
        _TEXT_START
        + rb"outs:\s+- ": "it is a DVC pointer, not the model itself; fetch that with `dvc pull`.",
        rb"\x89HDF": f"it is an HDF5 file (data, or a neural network), {_NOT_A_MODEL}",
        rb"(?s)PK\x03\x04.*?/data\.pkl": f"it is a PyTorch file, {_NOT_A_MODEL}",
        rb"(?s)\s*\{.*ml\.combust\.mleap": "it describes an MLeap bundle, which treedump does not read.",
        rb"ZF0x": "it was compressed by a joblib older than 0.10, which treedump does not read.",
        rb"\xef\xbf\xbd[\2-\5]|\xc2\x80[\2-\5]": (
            "it is a pickle that was saved as text, which destroys it; copy the original in binary mode."
        ),
    },
    "unknown": {
        _TEXT_START + rb"\Z": "it is empty.",
        _TEXT_START + rb"(?i:<!doctype html|<html|<head)": (
            "it is a web page, not a model; download the raw file, not the page that shows it."
        ),
        rb"\xff\xfe|\xfe\xff": "it is UTF-16 text; save it as UTF-8.",
    },
    "data": {
        _TEXT_START + rb"<": f"it is XML, {_NOT_A_MODEL}",
        rb"ARROW1": f"it is an Arrow table of data, {_NOT_A_MODEL}",
        rb"\x93NUMPY|(?s:PK\x03\x04.{26}[\w.]+\.npy)": f"it holds NumPy arrays, {_NOT_A_MODEL}",
        rb"%PDF|\x89PNG|\xff\xd8\xff": f"it is a document or a picture, {_NOT_A_MODEL}",
        rb"(?s)PK\x03\x04.*?(?:\[Content_Types\]\.xml|xl/)": (
            f"it is a workbook or a document, {_NOT_A_MODEL}"
        ),
        _TEXT_START + rb"[\[{]": f"it is JSON, but {_NOT_A_MODEL}",
        rb"[^\0-\x08\n]*[,;\t][^\0-\x08\n]*[\r\n]": f"it looks like a table of data (CSV), {_NOT_A_MODEL}",
        rb"[^\0-\x08]*\Z": f"it is text, but {_NOT_A_MODEL}",
    },
}
_JSON_START = re.compile(_TEXT_START + rb'(?:\{\s*"|\[\s*["{\[])')


def unrecognised(data: bytes) -> NoTreesError:
    """The error for a file that no parser recognises. It says what the file is, where that can be told."""
    unknown = "it is not a model in any format that treedump reads, or its start is damaged."
    return other_kind(data) or NoTreesError(unknown)


def other_kind(data: bytes) -> NoTreesError | None:
    """An error that says what the file is, from its first bytes; None if it is of no known kind."""
    start = data[:2048]
    if _JSON_START.match(start) and not data[-2048:].rstrip().endswith((b"}", b"]")):
        return NoTreesError("it looks like JSON that is cut short.", "unknown")
    for content, sentences in _KINDS.items():
        for pattern, sentence in sentences.items():
            if re.match(pattern, start):
                return NoTreesError(sentence, content)
    return None
