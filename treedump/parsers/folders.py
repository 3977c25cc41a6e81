"""Find the one model in an ordinary archive or folder, such as SageMaker's `model.tar.gz`."""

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
"""The name that `entries_of` gives a folder that is itself one model, such as an MLflow folder."""
PASSED_OVER = ("data", "preprocessing")
"""A job on every model in a folder skips files with these contents, and does not count them as failures."""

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
    """Divide a folder's files into the entries that may each be a model, and the other visible files.

    An entry is a file, or a subfolder that is one model. With `may_be_one`, it can be the folder `ITSELF`.
    """
    visible = [path for path in paths if not _HIDDEN.search(path)]
    folders = {found[1] or ITSELF for path in visible if (found := _MARKER.fullmatch(path))}
    if ITSELF in folders and may_be_one:
        return [ITSELF], []
    entries = {_outermost(path, folders) for path in visible}
    others = {entry for entry in entries - folders if _NOT_MODELS.search(entry)}
    return sorted(entries - others), sorted(others)


def entries_in(folder: Path, besides: set[Path]) -> tuple[list[Path], list[str]]:
    """Return the `entries_of` a folder on the disk, leaving out the resolved paths in `besides`."""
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
    """Whether the source is a folder or an archive."""
    return source.is_folder or bool(source.files)


def parse(source: Source, options: Options) -> Model:
    """Read the only model among the files, or the one that `options.pick` names."""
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
        takes_several = options.folds is not None and source.is_folder
        together = (
            " To average over them all, give their files in place of the folder." if takes_several else ""
        )
        raise UsageError(
            f"it holds {len(candidates):,} models; choose one with --pick (pick= in Python): "
            f"{quoted(candidates, 'or', most=_MAX_LISTED)}.{together}"
        )
    if isinstance(last, TreedumpError):
        raise last
    if scripts := [path for path in others if path.endswith(".py")]:
        last = last.noting(
            f"The code beside the model ({quoted(scripts)}) is not run. If it changes the rows or the "
            "scores, results here will differ from the served ones."
        )
    return _blocked_by(beside[0], last, candidates[0]) if beside else last


def model_in(source: Source, name: str, options: Options) -> Model:
    """Read the model in one file or subfolder of the source. Errors name that file."""
    try:
        return parse_source(source.open(name), options)
    except TreedumpError as error:
        error.cite(name[:200])
        raise


def _blocked_by(neighbour: NoTreesError, model: Model, name: str) -> Model:
    reason = (
        f"another file may be a step of the model, and nothing says how to apply it. {neighbour} "
        f"If your rows need no such step, add --pick {name!r} (pick= in Python) to score the trees alone."
    )
    return replace(model, blockers=(Blocker("leaf", reason), *model.blockers))


def _no_model(source: Source, suspects: list[NoTreesError]) -> NoTreesError:
    if source.data and (kind := other_kind(source.data)):
        return kind  # A workbook, say, is a zip archive too.
    what = "a folder" if source.is_folder else "an archive"
    found = f" {suspects[0]}" if suspects else ""
    return NoTreesError(f"it is {what} with no tree model in it.{found}", "model" if suspects else "data")
