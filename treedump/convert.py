"""Save a model in another format: write it, read it back, compare, and only then put it in place."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from treedump.aliases import FilePath, ModelSource
from treedump.comparison import Comparison, compare
from treedump.comparison.trial import tried
from treedump.engine.compiled import one_off_job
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
from treedump.writers.protocol import Option, Request, writer_of

_EXACT_FOR = {
    None: "every input",
    "float32": "every float32 input",
    "decimal": "every input of up to six significant digits, in float32's range,",
}


@dataclass(frozen=True, kw_only=True)
class Conversion:
    """The file that `save` wrote, and what holds for it. Printed, it reads as `treedump convert` does."""

    path: Path
    """The written file."""
    format: str
    """The target's name, such as "onnx"."""
    guarantee: str
    """What was proved or tested, and for which inputs."""
    notes: tuple[str, ...] = ()
    """How to use the file, and where it differs from its source."""
    dropped: tuple[str, ...] = ()
    """What the source holds and the file does not."""

    def __str__(self) -> str:
        dropped = [f"Not carried over: {'; '.join(self.dropped)}."] if self.dropped else []
        return "\n".join([f"Wrote {self.path} ({self.format}).", self.guarantee, *self.notes, *dropped])


@one_off_job()
def save(
    model: ModelSource,
    path: FilePath,
    format: str | None = None,
    *,
    inputs: Inputs | None = None,
    **options: Option | None,
) -> Conversion:
    """Write a model in another format, once the result is proved or tested to give the same scores.

    It replaces any file but the model's own.

    Args:
        format: "xgboost", "xgboost-dump", "lightgbm", "onnx", "sql", "sklearn", "treedump", "csv" or "dot".
            By default the extension decides.
        inputs: For a float64 model in a float32 format, the inputs that must stay exact: "float32" values,
            or "decimal" numbers of up to six significant digits.
        options: `layout` for ONNX; `dialect`, `table` and `keep` for SQL; `tree` for dot.

    Returns:
        A `Conversion`, with the guarantee and notes on using the file.

    Raises:
        UnsupportedError: The format cannot hold the model. The message names those that can.

    Example:
        >>> conversion = treedump.save("examples/credit-xgboost.json", "credit.txt")
        >>> conversion.format, conversion.guarantee[:22]
        ('lightgbm', 'Proved for every input')
    """
    source, target = load(model), Path(path).expanduser()
    format = _format_of(target, format)
    given = check_request(format, inputs, options)
    try:
        return write_checked(source, target, format, inputs, given)
    except UnsupportedError as error:
        if not target.exists():
            raise
        raise UnsupportedError(f"{error} The earlier {path} is unchanged.") from error


def write_checked(
    source: Model, path: Path, format: str, inputs: Inputs | None, options: Mapping[str, Option]
) -> Conversion:
    """Convert a loaded model, with options that `check_request` gave, and put the file in place."""
    origin = Path(source.provenance.source).expanduser()
    if source.provenance.sha256 and origin.exists() and path.exists() and origin.samefile(path):
        raise UsageError(f"{path}: is the model's own file, so it will not be written over.")
    with replacing(path) as draft:
        try:
            data, conversion = _converted(source, path, format, inputs, Request(path.suffix.lower(), options))
        except UnicodeEncodeError as error:
            raise UnsupportedError(
                f"{source.provenance.source}: a feature's name or a label cannot be written as UTF-8 text."
            ) from error
        draft.write_bytes(data)
    return conversion


def _format_of(path: Path, format: str | None) -> str:
    """The format that was asked for, or else the one that the extension names."""
    if (format := format or format_by_extension(path)) is None:
        raise UsageError(
            f"{path}: its extension names no format; choose one with --to (format= in Python): "
            f"{', '.join(TARGETS)}."
        )
    return format


def check_request(
    format: str, inputs: Inputs | None, options: Mapping[str, Option | None]
) -> dict[str, Option]:
    """Return the options that are not None. Raises UsageError for a request that would fail for any model."""
    if format not in tuple(TARGETS):
        raise UsageError(f"there is no format {format!r}; choose one of {', '.join(TARGETS)}.")
    if inputs not in tuple(_EXACT_FOR):
        raise UsageError(f"inputs must be 'float32' or 'decimal', not {inputs!r}.")
    for option, value in options.items():
        if not (owners := [name for name, target in TARGETS.items() if option in target.options]):
            raise UsageError(f"no format has the option {option!r}.")
        if value is not None and format not in owners:
            raise UsageError(f"the option {option!r} is only for the {listed(owners, 'or')} format.")
    given = {option: value for option, value in options.items() if value is not None}
    writer_of(format).check_options(given)
    return given


def _converted(
    source: Model, path: Path, format: str, inputs: Inputs | None, request: Request
) -> tuple[bytes, Conversion]:
    """The file's bytes and what holds for them. They are read back and proved, or else run and compared."""
    writer = writer_of(format)
    try:
        copy = prepared = writer.prepared(source, inputs)
        data, guarantee = writer.encode(prepared, request), writer.guarantee
        if (load_options := writer.read_back(prepared)) is None and writer.trial is not None:
            guarantee = tried(prepared, partial(writer.trial, prepared, request, data))
    except UnsupportedError as error:
        offers = (_alternative(source, other, inputs) for other in TARGETS if other != format)
        able = [offer for offer in offers if offer]
        raise UnsupportedError(
            f"{source.provenance.source}: cannot be written as {format}: {error}. "
            f"It can be written {'only as' if len(able) == 1 else 'as'} {listed(able, 'or')}."
        ) from None
    if load_options is not None:
        is_narrowed = (true_precision(source), true_precision(prepared)) == ("float64", "float32")
        exact_for = inputs if is_narrowed else None
        copy, comparison = _verified(source, data, format, exact_for, load_options)
        guarantee = guarantee or _guarantee(comparison, exact_for)
    guarantee = " ".join([guarantee, *writer.conditions(source, request)])
    notes, dropped = tuple(writer.caveats(source, copy, request)), tuple(writer.dropped(source, copy))
    return data, Conversion(path=path, format=format, guarantee=guarantee, notes=notes, dropped=dropped)


def _guarantee(comparison: Comparison, exact_for: Inputs | None) -> str:
    """The proof in words, with its exceptions. Inputs that the source itself refuses are not listed."""
    exceptions = [
        one.text("the source", "the file")
        for one in comparison.left_out
        if (one.model, one.cause) != ("first", "refuses")
    ]
    proved = (
        f"Proved for {_EXACT_FOR[exact_for]} that the source accepts: "
        "the file reaches the same leaves, and gives the same scores to float32 rounding."
    )
    return f"{proved} The exceptions are {'; and '.join(exceptions)}." if exceptions else proved


def _alternative(source: Model, format: str, inputs: Inputs | None) -> str | None:
    """The format's name, with the option that it needs, if it can hold the model. Otherwise None."""
    if not (writer := writer_of(format)).scores_rows:
        return None
    for choice, condition in ((inputs, ""), ("float32", " (with --inputs)")):
        try:
            writer.prepared(source, choice)
        except UnsupportedError:
            continue
        return f"{format}{condition}"
    return None


def _verified(
    source: Model, data: bytes, format: str, inputs: Inputs | None, load_options: Mapping[str, Any]
) -> tuple[Model, Comparison]:
    """Load the written bytes, and prove them the same model. Returns the loaded model and the proof."""
    failure = f"{source.provenance.source}: was not written as {format}, since the result"
    features = source.features
    try:
        copy = load(data, trees="all", **load_options)
    except TreedumpError as error:
        raise UnsupportedError(f"{failure} could not be read back ({error})") from error
    if features.ignored and copy.features.count == features.count - len(features.ignored):
        # The file has no inputs for the columns that preprocessing drops.
        kept = [feature for feature in range(features.count) if feature not in features.ignored]
        copy = placed(copy, kept, features.count, features.names)
    # Only scores are proved. Renamed columns, sparse rows and a lost decision threshold go into the notes.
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
