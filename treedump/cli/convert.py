"""treedump convert: a model, or a folder of them, in another format."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Exit, Option

from treedump.cli.options import Inputs, Keep, Loader, ModelPath, Tree, all_items
from treedump.cli.output import Output
from treedump.cli.running import BAD_INPUT
from treedump.errors import UsageError
from treedump.report.terminal import note, say
from treedump.text import listed, quoted
from treedump.writers import TARGETS

_FORMATS = [
    f"{name} ({', '.join(one.extensions)})" if one.extensions else name for name, one in TARGETS.items()
]


def convert(
    model: ModelPath,
    out: Annotated[
        Path,
        Argument(metavar="OUT", writable=True, help="The file to write; for a folder of models, a folder."),
    ],
    load: Loader,
    output: Output,
    to: Annotated[
        str | None,
        Option(metavar="FORMAT", help=f"{listed(_FORMATS, 'or')}.", show_default="by the extension of OUT"),
    ] = None,
    inputs: Inputs = None,
    layout: Annotated[
        Literal["columns", "matrix"] | None,
        Option(help="ONNX: an input for each column, or one matrix.", show_default="columns if any is text"),
    ] = None,
    dialect: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="SQL: duckdb, postgres, sqlite, snowflake, bigquery or spark.",
            show_default="duckdb",
        ),
    ] = None,
    table: Annotated[
        str | None, Option(metavar="NAME", help="SQL: the table to score.", show_default="input")
    ] = None,
    keep: Keep = None,
    tree: Tree = None,
    force: Annotated[
        bool, Option("--force", help="Replace OUT. In a folder, a failed model's old file becomes *.stale.")
    ] = False,
) -> None:
    """Write another format, with proof that the model is the same.

    The file is first read back, or run, and compared with its source. What a format cannot express is
    refused. A folder of models gives a folder of files, with a manifest. A float64 model may need --inputs
    to fit a float32 format. --keep is for SQL, and --tree for dot, which otherwise draws tree 0.

    Example: treedump convert model.txt served.onnx
    """
    from treedump.convert import save

    options: dict[str, Any] = {
        "layout": layout,
        "dialect": dialect,
        "table": table,
        "keep": all_items(keep) or None,
        "tree": tree,
    }
    if model.is_dir() and (out.is_dir() or not out.suffix):
        _convert_folder(model, out, to, output, inputs=inputs, replace=force, read=load.quietly, **options)
        return
    if out.exists() and not force:
        raise UsageError(f"{out}: exists already; --force replaces it.")
    conversion = save(load(model), out, to, inputs=inputs, **options)
    facts = [("guarantee", conversion.guarantee), *(("note", text) for text in conversion.notes)]
    kinds, texts = zip(*facts, *(("dropped", text) for text in conversion.dropped), strict=True)

    def show() -> None:
        for line in str(conversion).splitlines():
            say(line)

    output.emit({"kind": kinds, "text": texts}, show=show, document=conversion)


def _convert_folder(folder: Path, out: Path, to: str | None, output: Output, **options: Any) -> None:
    from treedump.manifest import MANIFEST_NAME, save_all

    if to is None:
        raise UsageError(f"{out}: a folder has no extension to name the format; choose one with --to.")
    manifest = save_all(folder, out, to, **options)
    table = {
        "model": [entry.source for entry in manifest.models],
        "output": [entry.output or "not converted" for entry in manifest.models],
    }
    output.emit(table, document=manifest)
    note(f"{out / MANIFEST_NAME} has each file's guarantee, notes and SHA-256.")
    if manifest.left_over:
        note(f"{out} also holds {quoted(manifest.left_over)}, which this run did not write.", "warning")
    if errors := [entry.error for entry in manifest.models if entry.error]:
        for error in errors:
            note(error, "error")
        raise Exit(BAD_INPUT)
