"""The kinds of compression that a model or a data file may have, told by their first bytes."""

import io
import re
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import IO

from treedump.aliases import FilePath


@dataclass(frozen=True)
class Codec:
    """One kind of compression: how to recognise it, and how to unpack it."""

    name: str
    magic: bytes
    """A pattern for the first 16 bytes."""
    open: Callable[[IO[bytes] | FilePath], IO[bytes]]
    """Takes a binary file or, except for zlib, a path. Gives a stream of the content."""


class _ZlibStream(io.BufferedIOBase):
    """joblib's default is a bare zlib stream, for which the standard library has no file class."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._inflater = file, zlib.decompressobj()

    def read(self, size: int | None = -1) -> bytes:
        while not self._inflater.eof:
            packed = self._inflater.unconsumed_tail or self._file.read(2**16)
            if chunk := self._inflater.decompress(packed, max(size or 0, 0)):
                return chunk
            if not packed:
                raise EOFError("it ends early")
        return b""


def _opener(
    module: str, function: str = "open", **options: str
) -> Callable[[IO[bytes] | FilePath], IO[bytes]]:
    """Import the codec only when a file needs it, which keeps start-up short."""
    return lambda file: getattr(import_module(module), function)(file, **options)


_CODECS = (
    Codec("gzip", rb"\x1f\x8b\x08", _opener("gzip")),
    Codec("bzip2", rb"BZh[1-9]", _opener("bz2")),
    Codec("xz", rb"\xfd7zXZ\x00", _opener("lzma")),
    Codec("lzma", rb"\x5d\x00\x00.\x00\xff{8}|\x5d\x00\x00\x00[\x01-\x04]", _opener("lzma")),
    Codec("lz4", rb"\x04\x22\x4d\x18", _opener("lz4.frame")),
    Codec("zstd", rb"\x28\xb5\x2f\xfd", _opener("pyarrow", "input_stream", compression="zstd")),
)
_ZLIB = Codec("zlib", rb"\x78[\x01\x5e\x9c\xda]", _ZlibStream)  # type: ignore[arg-type]


def codec_of(start: bytes, *, bare_zlib: bool = False) -> Codec | None:
    """The compression of a file that begins with these bytes, or None if it has none.

    A bare zlib stream is recognised only on request, since a table's text may also begin with "x^".
    """
    codecs = (*_CODECS, _ZLIB) if bare_zlib else _CODECS
    return next((codec for codec in codecs if re.match(codec.magic, start, re.DOTALL)), None)
