"""`Source`, what a parser reads from: a file, an archive or a folder, with any compression taken off.

Nothing is extracted to disk, no link is followed, and all that is unpacked counts against one size budget.
"""

import io
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np

from treedump.compression import Codec, codec_of
from treedump.errors import ModelFileError
from treedump.schema.limits import budget, size_budget

MAX_LAYERS = 3
MAX_FILES = 100_000
"""In a folder or a tar archive, where listing them is the slow part."""

_CHUNK = 2**20
_BYTES_PER_VALUE = 40  # What two bytes of text can take once they are parsed.
_GAPS = bytes(bytes([byte]).isspace() for byte in range(256))
# By mark of JSON or of a text dump, how many numbers would take as much memory as what it starts or ends.
_COSTS = {b",": 1, b"\n": 1, b"NaN": 1, b"Infinity": 1, b"[": 3, b"{": 4, b":leaf=": 10}


@dataclass(frozen=True)
class Source:
    """The bytes of one file, or the files of an archive or a folder, each read only when it is asked for."""

    data: bytes = field(default=b"", repr=False)
    """The content of a file or an archive. A folder has none."""
    files: Mapping[str, Callable[[], bytes]] = field(default_factory=dict)
    """The files of an archive or a folder at every depth, by paths such as "model/data/part-0"."""
    is_folder: bool = False
    depth: int = 0
    """How many archives it lies in."""

    def read(self, name: str) -> bytes:
        """Return the bytes of one of the files, as they are stored."""
        if name not in self.files:
            raise ModelFileError(f"it holds no file {name[:200]!r}.")
        return self.files[name]()

    def open(self, name: str) -> "Source":
        """Return one of the files, unpacked, or one of the subfolders, as a source of its own."""
        depth = self.depth if self.is_folder else self.depth + 1
        if depth > MAX_LAYERS:
            raise ModelFileError(f"it lies in more than {MAX_LAYERS} archives, one within another.")
        if name in self.files:
            return replace(_unpacked(self.read(name)), depth=depth)
        prefix = f"{name}/"
        inside = {path[len(prefix) :]: read for path, read in self.files.items() if path.startswith(prefix)}
        if not inside:
            raise ModelFileError(f"it holds no file or folder {name[:200]!r}.")
        return Source(files=inside, is_folder=True, depth=depth)


@contextmanager
def opened(stored: bytes | Path) -> Iterator[Source]:
    """Open a file's bytes or a folder as a source. Its size sets the budget for all the work in the block."""
    if isinstance(stored, bytes):
        with size_budget(len(stored)):
            yield _unpacked(stored)
    else:
        paths = sorted(_files_under(stored))
        with size_budget(sum(path.stat().st_size for path in paths)):
            files = {path.relative_to(stored).as_posix(): path.read_bytes for path in paths}
            yield Source(files=files, is_folder=True)


def _files_under(folder: Path) -> Iterator[Path]:
    """Regular files only: a link may lead out of the folder, and a pipe may never end."""
    waiting, n_seen = [folder], 0
    while waiting:
        with os.scandir(waiting.pop()) as entries:
            for entry in entries:
                _check_count(n_seen := n_seen + 1)
                if entry.is_dir(follow_symlinks=False):
                    waiting.append(Path(entry))
                elif entry.is_file(follow_symlinks=False):
                    yield Path(entry)


def _check_count(n_files: int) -> None:
    if n_files > MAX_FILES:
        raise ModelFileError(
            f"it holds more than {MAX_FILES:,} files. Give the path of the model's own file."
        )


def _unpacked(stored: bytes) -> Source:
    data = decompress(stored)
    if data.startswith(b"PK\x03\x04"):
        return Source(data, _zip_files(data))
    return Source(data, _tar_files(data) if data.startswith((b"ustar\0", b"ustar  \0"), 257) else {})


def _zip_files(data: bytes) -> dict[str, Callable[[], bytes]]:
    import zipfile

    def read(member: zipfile.ZipInfo) -> bytes:
        budget().spend("zip archive", member.file_size)
        with _unpacking("zip archive"), archive.open(member) as stream:
            return stream.read(member.file_size)  # Reading no more than is declared defuses a bomb.

    with _unpacking("zip archive"):
        archive = zipfile.ZipFile(io.BytesIO(data))
        return {one.filename: partial(read, one) for one in archive.infolist() if not one.is_dir()}


def _tar_files(data: bytes) -> dict[str, Callable[[], bytes]]:
    import tarfile

    def read(member: tarfile.TarInfo) -> bytes:
        return data[member.offset_data : member.offset_data + member.size]

    files: dict[str, Callable[[], bytes]] = {}
    with _unpacking("tar archive"), tarfile.open(fileobj=io.BytesIO(data), mode="r:") as archive:
        for n_seen, member in enumerate(archive, 1):
            _check_count(n_seen)
            if member.isfile() and not member.issparse():
                files[member.name.removeprefix("./")] = partial(read, member)
    return files


def has_no_signature(data: bytes) -> bool:
    """Whether the data starts as XGBoost's old binary format does: a few numbers, zeros, and a name's length.

    The first number is the base score, whose bytes can spell the signature of a codec or of a pickle.
    """
    return data.startswith(bytes(100), 36) and data.startswith(bytes(7), 137) and data[136] != 0


def decompress(data: bytes) -> bytes:
    """Return the content of a compressed file. Any other file comes back as it is."""
    for _ in range(MAX_LAYERS + 1):
        if has_no_signature(data) or (codec := codec_of(data, bare_zlib=True)) is None:
            return data
        data = _inflated(codec, data)
    raise ModelFileError(f"it is compressed more than {MAX_LAYERS} times over.")


def _inflated(codec: Codec, data: bytes) -> bytes:
    content, n_values, what = io.BytesIO(), 0, f"{codec.name} stream"
    with _unpacking(what), codec.open(io.BytesIO(data)) as stream:
        while chunk := stream.read(_CHUNK):
            n_values += _count_values(chunk)
            budget().spend(what, content.write(chunk), n_values * _BYTES_PER_VALUE)
    return content.getvalue()


def _count_values(chunk: bytes) -> int:
    """About how many numbers a text holds, or how many it would take to use as much memory."""
    is_gap = np.frombuffer(chunk.translate(_GAPS), bool)
    n_words = int(np.count_nonzero(is_gap[1:] > is_gap[:-1]))
    return max(n_words, *(cost * chunk.count(mark) for mark, cost in _COSTS.items()))


@contextmanager
def _unpacking(what: str) -> Iterator[None]:
    """Wraps a call to a codec or an archive reader, each of which has many exceptions of its own."""
    try:
        yield
    except (ModelFileError, MemoryError):
        raise
    except Exception as error:
        raise ModelFileError(
            f"its {what} cannot be unpacked ({str(error)[:200]}). The file is cut short or damaged."
        ) from None
