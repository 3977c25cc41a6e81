"""The model in an archive or a folder that is no format's own, such as SageMaker's `model.tar.gz`."""

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path, PurePosixPath

from treedump.errors import NoTreesError, TreedumpError, UsageError
from treedump.model import Model
from treedump.parsers.formats import parse_source
from treedump.parsers.options import Options
from treedump.parsers.source import Source
from treedump.parsers.unrecognised import other_kind
from treedump.schema import Blocker
from treedump.text import quoted

ITSELF = ""
"""The entry of a folder that is one model as a whole."""
PASSED_OVER = ("data", "preprocessing")
"""What a file without trees may hold, and be no failure of a job on all the models in its folder."""

# A folder with one of these files is one model.
_MARKER = re.compile(r"(?:(.*?)/)??(?:MLmodel|model\.ini|metadata/part-00000[^/]*)")
_HIDDEN = re.compile(r"(?:^|/)(?:\.|__MACOSX/|__pycache__/)")
# Files that are not worth reading, as data can be large. Any other is told by its content.
_NOT_MODELS = re.compile(
    r"\.(?:csv|tsv|xlsx|md|html|toml|ya?ml|py|ipynb|png|jpe?g|svg|pdf)(?:\.(?:gz|bz2|xz|zst))?$",
    re.IGNORECASE,
)
_MAX_LISTED = 20


def entries_of(paths: Iterable[str], *, may_be_one: bool = True) -> tuple[list[str], list[str]]:
    """Of a folder's files: the files and folders that may each be a model, and the other visible files."""
    visible = [path for path in paths if not _HIDDEN.search(path)]
    folders = {found[1] or ITSELF for path in visible if (found := _MARKER.fullmatch(path))}
    if ITSELF in folders and may_be_one:
        return [ITSELF], []
    entries = {_outermost(path, folders) for path in visible}
    others = {entry for entry in entries - folders if _NOT_MODELS.search(entry)}
    return sorted(entries - others), sorted(others)


def entries_in(folder: Path, besides: set[Path]) -> tuple[list[Path], list[str]]:
    """As `entries_of`, for a folder on the disk. `besides` are resolved paths that are not its models."""
    entries, others = entries_of(
        path.relative_to(folder).as_posix()
        for path in folder.rglob("*")
        if path.is_file() and besides.isdisjoint([path.resolve(), *path.resolve().parents])
    )
    return [folder / entry for entry in entries], others


def _outermost(path: str, folders: set[str]) -> str:
    parents = map(str, reversed(PurePosixPath(path).parents)) if folders else ()
    return next((parent for parent in parents if parent in folders), path)


def recognises(source: Source) -> bool:
    return source.is_folder or bool(source.files)


def parse(source: Source, options: Options) -> Model:
    entries, others = entries_of(source.files, may_be_one=False)  # No format has claimed it.
    name, _, inner_pick = str(options.pick).partition(":")
    if options.pick is not None and name in entries:
        return model_in(source, name, replace(options, pick=inner_pick or None))
    candidates: list[str] = []
    treeless: list[NoTreesError] = []
    last: Model | TreedumpError | None = None
    for entry in entries:
        try:
            last = model_in(source, entry, options)
        except NoTreesError as error:
            treeless.append(error)
            continue
        except TreedumpError as error:  # It may be the model that is wanted.
            last = error
        candidates.append(entry)
    beside = [error for error in treeless if error.content in ("preprocessing", "model")]
    if last is None:
        raise _no_model(source, beside or [error for error in treeless if error.content != "data"])
    if len(candidates) > 1:
        raise UsageError(
            f"it holds {len(candidates):,} models; choose one with --pick (in Python, pick=): "
            f"{quoted(candidates, 'or', most=_MAX_LISTED)}."
        )
    if isinstance(last, TreedumpError):
        raise last
    if scripts := [path for path in others if path.endswith(".py")]:
        last = last.noting(
            f"The code beside the model ({quoted(scripts)}) is not run, so its work is not in any result."
        )
    return _blocked_by(beside[0], last, candidates[0]) if beside else last


def model_in(source: Source, name: str, options: Options) -> Model:
    """The model that one file or folder of the source holds."""
    try:
        model = parse_source(source.open(name), options)
    except TreedumpError as error:
        error.cite(name[:200])
        raise
    return model.noting(f"The model is {name!r} in the {'folder' if source.is_folder else 'archive'}.")


def _blocked_by(neighbour: NoTreesError, model: Model, name: str) -> Model:
    reason = (
        f"another file may be part of the model, and nothing says how it is applied. {neighbour} "
        f"To give rows to the trees alone, add --pick {name!r} (in Python, pick=)."
    )
    return replace(model, blockers=(Blocker("leaf", reason), *model.blockers))


def _no_model(source: Source, suspects: list[NoTreesError]) -> NoTreesError:
    if source.data and (kind := other_kind(source.data)):
        return kind  # A workbook, say, is a zip archive too.
    what = "a folder" if source.is_folder else "an archive"
    found = f" {suspects[0]}" if suspects else ""
    return NoTreesError(f"it is {what} with no tree model in it.{found}", "model" if suspects else "data")
