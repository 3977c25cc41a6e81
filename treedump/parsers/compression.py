"""Take the compression off a file, whatever is inside, without letting a bomb go off."""

import io
import re
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module

import numpy as np

from treedump.errors import ModelFileError
from treedump.schema.limits import expansion_limit

MAX_LAYERS = 3
_CHUNK = 2**20
_BYTES_PER_VALUE = 40  # What two bytes of text can take once they are parsed.
_GAPS = bytes(bytes([byte]).isspace() for byte in range(256))
_COSTS = {b",": 1, b"\n": 1, b"NaN": 1, b"Infinity": 1, b"[": 3, b"{": 4, b":leaf=": 10}


def _file_chunks(module: str, data: bytes) -> Iterator[bytes]:
    with import_module(module).open(io.BytesIO(data), "rb") as stream:
        yield from iter(partial(stream.read, _CHUNK), b"")


def _zlib_chunks(data: bytes) -> Iterator[bytes]:
    stream, inflater = io.BytesIO(data), zlib.decompressobj()
    while not inflater.eof:
        packed = inflater.unconsumed_tail or stream.read(_CHUNK // 16)
        chunk = inflater.decompress(packed, _CHUNK)
        if not packed and not chunk:
            raise EOFError("it ends early")
        yield chunk


_CODECS: dict[str, tuple[bytes, Callable[[bytes], Iterator[bytes]]]] = {
    "gzip": (rb"\x1f\x8b\x08", partial(_file_chunks, "gzip")),
    "bzip2": (rb"BZh[1-9]", partial(_file_chunks, "bz2")),
    "xz": (rb"\xfd7zXZ\x00", partial(_file_chunks, "lzma")),
    "lzma": (rb"\x5d\x00\x00.\x00\xff{8}|\x5d\x00\x00\x00[\x01-\x04]", partial(_file_chunks, "lzma")),
    "lz4": (rb"\x04\x22\x4d\x18", partial(_file_chunks, "lz4.frame")),
    "zlib": (rb"\x78[\x01\x5e\x9c\xda]", _zlib_chunks),
}


def decompress(stored: bytes) -> bytes:
    """The content of a compressed file. Any other file comes back as it is."""
    data = stored
    for _ in range(MAX_LAYERS + 1):
        codec = next((name for name, (magic, _) in _CODECS.items() if re.match(magic, data, re.S)), None)
        if codec is None:
            return data
        data = _unpack(codec, data, len(stored))
    raise ModelFileError(f"it is compressed more than {MAX_LAYERS} times over.")


def _unpack(codec: str, data: bytes, stored_bytes: int) -> bytes:
    unpacked, n_values, limit = io.BytesIO(), 0, expansion_limit(stored_bytes)
    try:
        for chunk in _CODECS[codec][1](data):
            unpacked.write(chunk)
            n_values += _count_values(chunk)
            if max(unpacked.tell(), n_values * _BYTES_PER_VALUE) > limit:
                raise ModelFileError(
                    f"its {codec} stream would take over {limit // 2**20:,} MB, the limit for a file of this "
                    "size. If you trust the file, unpack it first."
                )
    except (ModelFileError, MemoryError):
        raise
    except Exception as error:  # Each codec has exceptions of its own.
        raise ModelFileError(
            f"its {codec} stream breaks off after {unpacked.tell():,} bytes ({error}). "
            "The file is cut short or damaged."
        ) from None
    return unpacked.getvalue()


def _count_values(chunk: bytes) -> int:
    """About how many numbers a text holds, or how many it would take to use as much memory."""
    is_gap = np.frombuffer(chunk.translate(_GAPS), bool)
    n_words = int(np.count_nonzero(is_gap[1:] > is_gap[:-1]))
    return max(n_words, *(cost * chunk.count(mark) for mark, cost in _COSTS.items()))
