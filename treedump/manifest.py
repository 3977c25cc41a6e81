"""Convert a folder of models, and record what became of each."""

import json
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict, dataclass
from itertools import chain, count
from pathlib import Path

from treedump.aliases import FilePath
from treedump.convert import check_request, write_checked
from treedump.engine.compiled import one_off_job
from treedump.errors import NoTreesError, TreedumpError, UsageError
from treedump.evidence import Evidence, data_file, input_file
from treedump.files import replacing
from treedump.model import Model
from treedump.parsers.folders import PASSED_OVER, entries_in
from treedump.parsers.load import load
from treedump.progress import track
from treedump.schema.thresholds import Inputs
from treedump.writers import TARGETS
from treedump.writers.protocol import Option

MANIFEST_NAME = "manifest.json"


@dataclass(frozen=True, kw_only=True)
class ManifestEntry:
    """What became of one model: it has an `output` or an `error`. Paths are relative to the two folders."""

    source: str
    """The model's file."""
    source_sha256: str | None = None
    """Its SHA-256."""
    output: str | None = None
    """The written file."""
    sha256: str | None = None
    """Its SHA-256."""
    guarantee: str | None = None
    """As in `Conversion`."""
    notes: tuple[str, ...] = ()
    """The source's, then the `Conversion`'s."""
    dropped: tuple[str, ...] = ()
    """As in `Conversion`."""
    error: str | None = None
    """Why the model was not converted."""
    stale_output: str | None = None
    """The new name of a failed model's earlier file."""


@dataclass(frozen=True, kw_only=True)
class Manifest:
    """The record of a folder's conversion, as `manifest.json` holds it."""

    treedump_version: str
    """The version that wrote the files."""
    format: str
    """The target's name."""
    options: dict[str, Option]
    """The options that were given."""
    models: tuple[ManifestEntry, ...]
    """An entry for each model."""
    left_out: tuple[str, ...]
    """The source files that are not models."""
    left_over: tuple[str, ...] = ()
    """Files of this format in the output folder that this run did not write."""


@one_off_job()
def save_all(
    folder: FilePath,
    out: FilePath,
    format: str,
    *,
    inputs: Inputs | None = None,
    replace: bool = True,
    read: Callable[[Path], Model] = load,
    **options: Option | None,
) -> Manifest:
    """Convert each model in a folder as `save` does, and write `manifest.json` beside the results.

    A model that fails does not stop the others. Its earlier file, if any, is renamed to end in `.stale`.

    Args:
        folder: Holds the models, at any depth.
        out: The folder to write, which gets the same subfolders.
        format: As for `save`.
        inputs: As for `save`.
        replace: If False, refuse to start when a file would be replaced.
        read: Loads one model, for those that need options of `load`.
        options: As for `save`.

    Returns:
        The `Manifest`, with an entry for each model.

    Example:
        >>> manifest = treedump.save_all("examples/deliveries", "stored", "treedump")
        >>> [entry.output for entry in manifest.models]
        ['mlflow.parquet', 'mojo.parquet', 'ranger.parquet']
    """
    folder, out = Path(folder).expanduser(), Path(out).expanduser()
    given = check_request(format, inputs, options)
    if not folder.is_dir():
        raise UsageError(f"{folder}: is not a folder.")
    if folder.resolve().is_relative_to(out.resolve()):
        raise UsageError(f"{out}: holds the models themselves; write to another folder.")
    sources, skipped = entries_in(folder, besides={out.resolve()})
    extension = next(iter(TARGETS[format].extensions), ".json")  # A dump has none of its own.
    targets = _targets(folder, sources, out, extension)
    if not replace and (found := [path for path in (*targets, out / MANIFEST_NAME) if path.exists()]):
        raise UsageError(f"{found[0]}: exists already; --force (replace=True in Python) replaces it.")
    entries = []
    for source, target in track(zip(sources, targets, strict=True), "Converting", len(sources)):
        name, origin = source.relative_to(folder).as_posix(), None
        try:
            model = read(source)
            origin = input_file("model", source, model.provenance.sha256).sha256
            _make_folder(target.parent)
            done = write_checked(model, target, format, inputs, given)
        except TreedumpError as error:
            if isinstance(error, NoTreesError) and error.content in PASSED_OVER:
                skipped.append(name)
            else:
                entries.append(_failed(name, origin, error, target, out))
            continue
        entries.append(
            ManifestEntry(
                source=name,
                source_sha256=origin,
                output=target.relative_to(out).as_posix(),
                sha256=data_file("output", target).sha256,
                guarantee=done.guarantee,
                notes=(*model.provenance.notes, *done.notes),
                dropped=done.dropped,
            )
        )
    if not entries:
        raise UsageError(f"{folder}: there are no models in this folder.")
    present = {path.relative_to(out).as_posix() for path in out.rglob(f"*{extension}") if path.is_file()}
    manifest = Manifest(
        treedump_version=Evidence().treedump_version,
        format=format,
        options={**given, "inputs": inputs} if inputs else given,
        models=tuple(entries),
        left_out=tuple(sorted(skipped)),
        left_over=tuple(sorted(present - {entry.output for entry in entries} - {MANIFEST_NAME})),
    )
    _make_folder(out)
    with replacing(out / MANIFEST_NAME) as draft:
        draft.write_text(json.dumps(asdict(manifest), indent=2) + "\n", encoding="utf-8")
    return manifest


def _failed(name: str, sha256: str | None, error: TreedumpError, target: Path, out: Path) -> ManifestEntry:
    """The entry of a model that was not converted. Its earlier file is renamed, lest it pass for current."""
    if not target.is_file():
        return ManifestEntry(source=name, source_sha256=sha256, error=str(error))
    endings = chain([".stale"], (f".{number}.stale" for number in count(2)))
    stale = next(path for ending in endings if not (path := Path(f"{target}{ending}")).exists())
    try:
        target.rename(stale)
    except OSError as failure:
        message = f"{error} The earlier {target} is stale, and cannot be renamed: {failure.strerror}."
        return ManifestEntry(source=name, source_sha256=sha256, error=message)
    return ManifestEntry(
        source=name,
        source_sha256=sha256,
        error=f"{error} The earlier {target} was renamed to {stale.name}.",
        stale_output=stale.relative_to(out).as_posix(),
    )


def _targets(folder: Path, sources: list[Path], out: Path, extension: str) -> list[Path]:
    """Each source's output path. It keeps its old extension too, where two would otherwise share a name."""
    names = [Path(source.relative_to(folder).as_posix().removeprefix(".") or "model") for source in sources]
    short = [name.with_suffix(extension) for name in names]
    whole = [Path(f"{name}{extension}") for name in names]
    counts = Counter(str(name).lower() for name in (*short, *whole, MANIFEST_NAME))
    return [
        out / (one if counts[str(one).lower()] == 1 else other)
        for one, other in zip(short, whole, strict=True)
    ]


def _make_folder(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"{path}: the folder cannot be made: {error.strerror or error}.") from error
