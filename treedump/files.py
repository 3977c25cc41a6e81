"""Write a file whole or not at all."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from treedump.aliases import FilePath
from treedump.errors import UsageError


@contextmanager
def replacing(path: FilePath) -> Iterator[Path]:
    """Yield a scratch path with the same name, which takes the place of `path` if the block succeeds."""
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise UsageError(f"{path}: cannot be written, as it is not a regular file.")
    try:
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".treedump-") as folder:
            draft = Path(folder, Path(path).name)
            yield draft
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
    except OSError as error:
        raise UsageError(f"{path}: cannot be written: {error.strerror or error}.") from error
