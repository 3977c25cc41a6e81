"""treedump convert"""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from treedump.cli.options import Loader, ModelPath
from treedump.cli.output import Output
from treedump.errors import UsageError
from treedump.report.terminal import say
from treedump.text import listed
from treedump.writers import TARGETS

_FORMATS = [
    f"{name} ({', '.join(one.extensions)})" if one.extensions else name for name, one in TARGETS.items()
]


def convert(
    model: ModelPath,
    out: Annotated[Path, Argument(metavar="OUT", writable=True, help="The file to write.")],
    load: Loader,
    output: Output,
    to: Annotated[
        str | None,
        Option(metavar="FORMAT", help=f"{listed(_FORMATS, 'or')}.", show_default="by the extension of OUT"),
    ] = None,
    inputs: Annotated[
        Literal["float32", "decimal"] | None,
        Option(
            help="What a float64 model must serve in a float32 target: float32 values, or up to six digits."
        ),
    ] = None,
    tree: Annotated[
        int | None, Option(metavar="N", min=0, help="The tree to draw as dot.", show_default="0")
    ] = None,
    force: Annotated[bool, Option("--force", help="Replace OUT if it exists.")] = False,
) -> None:
    """Write a model in another format, with proof that it is the same model.

    The file is read back and compared with its source first. What a format cannot express is refused.

    Example: treedump convert model.pkl model.onnx
    """
    from treedump.convert import save

    if out.exists() and not force:
        raise UsageError(f"{out}: exists already; --force replaces it.")
    conversion = save(load(model), out, to, inputs=inputs, tree=tree)
    facts = [("guarantee", conversion.guarantee), *(("note", text) for text in conversion.notes)]
    kinds, texts = zip(*facts, *(("dropped", text) for text in conversion.dropped), strict=True)

    def show() -> None:
        for line in str(conversion).splitlines():
            say(line)

    output.emit({"kind": kinds, "text": texts}, show=show, document=conversion)
