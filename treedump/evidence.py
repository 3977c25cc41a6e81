"""What a result was made from, so that anyone can tell later whether it is about the files that they hold."""

import hashlib
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path


@dataclass(frozen=True)
class InputFile:
    role: str
    """Such as "model", "data" or "policy"."""
    path: str | None
    sha256: str | None
    """None for what was given in memory. A folder's is that of the lines `sha256sum` prints for `files`."""
    files: Mapping[str, str] = field(default_factory=dict)
    """The SHA-256 of each file in a folder, by its sorted path there."""


def _own_version() -> str:
    try:
        return version("treedump")
    except PackageNotFoundError:  # It runs from a copy of its source.
        return "unknown"


@dataclass(frozen=True)
class Evidence:
    inputs: tuple[InputFile, ...] = ()
    treedump_version: str = field(default_factory=_own_version)


def input_file(role: str, source: object, sha256: str | None = None) -> InputFile:
    """`source` is a path, or anything in memory. Give the `sha256` of content that has been read already."""
    if not isinstance(source, str | os.PathLike):
        return InputFile(role, None, sha256)
    path = Path(source).expanduser()
    if sha256 is None and path.is_dir():
        names = sorted(file.relative_to(path).as_posix() for file in path.rglob("*") if file.is_file())
        files = {name: _digest(path / name) for name in names}
        listing = "".join(f"{digest}  {name}\n" for name, digest in files.items())
        return InputFile(role, os.fspath(source), hashlib.sha256(os.fsencode(listing)).hexdigest(), files)
    return InputFile(role, os.fspath(source), sha256)


def data_file(role: str, rows: object) -> InputFile:
    """Rows are streamed, so their file is read once more for its digest."""
    if isinstance(rows, str | os.PathLike) and Path(rows).is_file():
        return input_file(role, rows, _digest(Path(rows)))
    return input_file(role, rows)


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
