"""Save a model in another format: write it, read it back, compare, and only then put it in place."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from treedump.comparison import Comparison, compare
from treedump.comparison.trial import tried
from treedump.errors import TreedumpError, UnsupportedError, UsageError
from treedump.files import replacing
from treedump.model import Model
from treedump.parsers.load import load
from treedump.rewrite.combine.inputs import placed
from treedump.rewrite.precision import true_precision
from treedump.schema.decisions import ClassThresholds, Threshold
from treedump.schema.thresholds import Inputs
from treedump.text import listed
from treedump.writers import TARGETS, format_by_extension
from treedump.writers.protocol import Request, writer_of

_SERVED = {
    None: "every input",
    "float32": "every float32 input",
    "decimal": "every input of up to six significant digits, in float32's range,",
}


@dataclass(frozen=True, kw_only=True)
class Conversion:
    """What `save` wrote."""

    path: Path
    format: str
    guarantee: str
    """What was proved of the file, and on what conditions."""
    notes: tuple[str, ...] = ()
    """How to use it, and where it differs from its source."""
    dropped: tuple[str, ...] = ()
    """What the source holds and the file does not."""

    def __str__(self) -> str:
        dropped = [f"Dropped: {'; '.join(self.dropped)}."] if self.dropped else []
        return "\n".join([f"Wrote {self.path} ({self.format}).", self.guarantee, *self.notes, *dropped])


def save(
    model: Any,
    path: str | os.PathLike[str],
    format: str | None = None,
    *,
    inputs: Inputs | None = None,
    **options: Any,
) -> Conversion:
    """Write a model in any format, exactly or not at all. It replaces any file but the source.

    Args:
        model: A `Model`, or anything that `load` takes.
        path: The file to write.
        format: One of the targets in docs/conversion.md. By default the extension decides.
        inputs: Which inputs a float64 model must serve in a float32 target: "float32" values, or "decimal"
            numbers of up to six significant digits.
        options: Those of the format itself: `layout` for ONNX; `dialect`, `table` and `keep` for SQL;
            `tree` for a drawing.

    Raises:
        UnsupportedError: The target cannot express the model. The message names the targets that can.
    """
    source, target = load(model), Path(path).expanduser()
    format = _format_of(target, format)
    request = Request(target.suffix.lower(), check_request(format, inputs, options))
    origin = Path(source.provenance.source).expanduser()
    if source.provenance.sha256 and origin.exists() and target.exists() and origin.samefile(target):
        raise UsageError(f"{path}: is the model's own file, so it will not be written over.")
    with replacing(target) as draft:
        try:
            data, conversion = _converted(source, target, format, inputs, request)
        except UnicodeEncodeError as error:
            raise UnsupportedError(
                f"{source.provenance.source}: a name or a label is not valid text."
            ) from error
        draft.write_bytes(data)
    return conversion


def _format_of(path: Path, format: str | None) -> str:
    if (format := format or format_by_extension(path)) is None:
        raise UsageError(
            f"{path}: its extension names no format; choose one with --to (format= in Python): "
            f"{', '.join(TARGETS)}."
        )
    return format


def check_request(format: str, inputs: Inputs | None, options: dict[str, Any]) -> dict[str, Any]:
    """Gives the options that are not None. Each must be one of the format's own."""
    if format not in tuple(TARGETS):
        raise UsageError(f"there is no format {format!r}; choose one of {', '.join(TARGETS)}.")
    if inputs not in tuple(_SERVED):
        raise UsageError(f"inputs must be 'float32' or 'decimal', not {inputs!r}.")
    for option, value in options.items():
        if not (owners := [name for name, target in TARGETS.items() if option in target.options]):
            raise UsageError(f"no format has the option {option!r}.")
        if value is not None and format not in owners:
            raise UsageError(f"the option {option!r} is only for the {listed(owners, 'or')} format.")
    return {option: value for option, value in options.items() if value is not None}


def _converted(
    source: Model, path: Path, format: str, inputs: Inputs | None, request: Request
) -> tuple[bytes, Conversion]:
    writer = writer_of(format)
    try:
        copy = prepared = writer.prepared(source, inputs)
        data, guarantee = writer.encode(prepared, request), writer.guarantee
        if (hints := writer.read_back(prepared)) is None and writer.trial is not None:
            guarantee = tried(prepared, partial(writer.trial, prepared, request, data))
    except UnsupportedError as error:
        able = [offer for other in TARGETS if other != format and (offer := _offer(source, other, inputs))]
        raise UnsupportedError(
            f"{source.provenance.source}: cannot be written as {format}: {error}. "
            f"It can be written {'only as' if len(able) == 1 else 'as'} {', '.join(able)}."
        ) from None
    if hints is not None:
        is_narrowed = (true_precision(source), true_precision(prepared)) == ("float64", "float32")
        served = inputs if is_narrowed else None
        copy, comparison = _verified(source, data, format, served, hints)
        guarantee = guarantee or _guarantee(comparison, served)
    notes, dropped = tuple(writer.caveats(source, copy, request)), tuple(writer.dropped(source, copy))
    return data, Conversion(path=path, format=format, guarantee=guarantee, notes=notes, dropped=dropped)


def _guarantee(comparison: Comparison, served: Inputs | None) -> str:
    """What the source itself refuses is no exception."""
    exceptions = [
        one.text("the source", "the file")
        for one in comparison.left_out
        if (one.model, one.cause) != ("first", "refuses")
    ]
    proved = (
        f"Proved for {_SERVED[served]} that the source takes: "
        "the same leaves, and the same scores to float32 rounding."
    )
    return f"{proved} The exceptions are {'; and '.join(exceptions)}." if exceptions else proved


def _offer(source: Model, format: str, inputs: Inputs | None) -> str | None:
    """The format's name, if it can express the model."""
    if not (writer := writer_of(format)).scores_rows:
        return None
    for choice, condition in ((inputs, ""), ("float32", " (with --inputs)")):
        try:
            writer.prepared(source, choice)
        except UnsupportedError:
            continue
        return format + condition
    return None


def _verified(
    source: Model, data: bytes, format: str, inputs: Inputs | None, hints: Mapping[str, Any]
) -> tuple[Model, Comparison]:
    """Read the bytes as anyone would, and prove them the same model. Gives that model, and the proof."""
    failure = f"{source.provenance.source}: was not written as {format}, since the result"
    features = source.features
    try:
        copy = load(data, trees="all", **hints)
    except TreedumpError as error:
        raise UnsupportedError(f"{failure} could not be read back ({error})") from error
    if features.ignored and copy.features.count == features.count - len(features.ignored):
        # The file has no inputs for the columns that preprocessing drops.
        kept = [feature for feature in range(features.count) if feature not in features.ignored]
        copy = placed(copy, kept, features.count, features.names)
    # The proof is of the scores. Caveats tell of renamed columns, of sparse rows, and of a lost decision.
    alike = replace(
        copy.features,
        names=features.names,
        placeholder_names=features.placeholder_names,
        sparse_is_missing=features.sparse_is_missing,
    )
    outputs = copy.outputs
    if outputs.classes and isinstance(source.outputs.decision, Threshold | ClassThresholds):
        outputs = replace(outputs, decision=source.outputs.decision)
    pair = replace(source, blockers=()), replace(copy, features=alike, outputs=outputs, blockers=())
    if not source.blocker("score") and (blocker := copy.blocker("score")):
        raise UnsupportedError(f"{failure} cannot score rows: {blocker.reason}")
    comparison = compare(*pair, inputs=inputs)
    if comparison.verdict != "same":
        raise UnsupportedError(f"{failure} could not be proved the same model. {comparison.reason}")
    return copy, comparison
