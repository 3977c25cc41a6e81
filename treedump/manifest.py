"""Convert a folder of models, and record what became of each."""

import json
import os
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from treedump.convert import check_request, save
from treedump.errors import NoTreesError, TreedumpError, UsageError
from treedump.evidence import Evidence, data_file, input_file
from treedump.files import replacing
from treedump.model import Model
from treedump.parsers.folders import PASSED_OVER, entries_in
from treedump.parsers.load import load
from treedump.progress import track
from treedump.schema.thresholds import Inputs
from treedump.writers import TARGETS

MANIFEST_NAME = "manifest.json"


@dataclass(frozen=True, kw_only=True)
class ManifestEntry:
    """One model. It has either an `output` or an `error`. Paths are relative to the two folders."""

    source: str
    source_sha256: str | None = None
    output: str | None = None
    sha256: str | None = None
    guarantee: str | None = None
    notes: tuple[str, ...] = ()
    dropped: tuple[str, ...] = ()
    error: str | None = None


@dataclass(frozen=True, kw_only=True)
class Manifest:
    treedump_version: str
    format: str
    options: dict[str, Any]
    models: tuple[ManifestEntry, ...]
    left_out: tuple[str, ...]
    """The files that are no models."""


def save_all(
    folder: str | os.PathLike[str],
    out: str | os.PathLike[str],
    format: str,
    *,
    inputs: Inputs | None = None,
    replace: bool = True,
    read: Callable[[Path], Model] = load,
    **options: Any,
) -> Manifest:
    """Convert each model in a folder as `save` does, and write `manifest.json` beside the results.

    A model that cannot be read or converted does not stop the others: its entry has the `error`.

    Args:
        folder: Holds the models, at any depth.
        out: The folder to write, which gets the same subfolders.
        format: One of the targets in docs/conversion.md.
        inputs: As for `save`.
        replace: False refuses to start if a file would be replaced.
        read: Loads one model, for those that need options of `load`.
        options: Those of the format itself, as for `save`.
    """
    folder, out = Path(folder).expanduser(), Path(out).expanduser()
    options = check_request(format, inputs, options)
    if not folder.is_dir():
        raise UsageError(f"{folder}: is not a folder.")
    if folder.resolve().is_relative_to(out.resolve()):
        raise UsageError(f"{out}: holds the models themselves; write to another folder.")
    sources, skipped = entries_in(folder, besides={out.resolve()})
    targets = _targets(folder, sources, out, (*TARGETS[format].extensions, ".json")[0])
    if not replace and (found := [path for path in (*targets, out / MANIFEST_NAME) if path.exists()]):
        raise UsageError(f"{found[0]}: exists already; --force replaces it.")
    entries = []
    for source, target in track(zip(sources, targets, strict=True), "Converting", len(sources)):
        name, origin = source.relative_to(folder).as_posix(), None
        try:
            model = read(source)
            origin = input_file("model", source, model.provenance.sha256).sha256
            _make_folder(target.parent)
            done = save(model, target, format, inputs=inputs, **options)
        except TreedumpError as error:
            if isinstance(error, NoTreesError) and error.content in PASSED_OVER:
                skipped.append(name)
            else:
                entries.append(ManifestEntry(source=name, source_sha256=origin, error=str(error)))
            continue
        entries.append(
            ManifestEntry(
                source=name,
                source_sha256=origin,
                output=target.relative_to(out).as_posix(),
                sha256=data_file("output", target).sha256,
                guarantee=done.guarantee,
                notes=done.notes,
                dropped=done.dropped,
            )
        )
    if not entries:
        raise UsageError(f"{folder}: there are no models in this folder.")
    manifest = Manifest(
        treedump_version=Evidence().treedump_version,
        format=format,
        options=options | ({"inputs": inputs} if inputs else {}),
        models=tuple(entries),
        left_out=tuple(sorted(skipped)),
    )
    _make_folder(out)
    with replacing(out / MANIFEST_NAME) as draft:
        draft.write_text(json.dumps(asdict(manifest), indent=2) + "\n", encoding="utf-8")
    return manifest


def _targets(folder: Path, sources: list[Path], out: Path, extension: str) -> list[Path]:
    """The new extension replaces the old, unless two results would then share a name in any letter case."""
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
        raise UsageError(f"{path}: cannot be made: {error.strerror or error}.") from error
