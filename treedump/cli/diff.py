"""treedump diff"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Exit, Option

from treedump.api import reviewing
from treedump.cli.options import Loader, Page, Target, Top, rows_option
from treedump.cli.output import Output
from treedump.data.dataset import DataFile
from treedump.report.terminal import say

if TYPE_CHECKING:
    from treedump.comparison.changes import Diff

_STYLES = {"same": "bold green", "different": "bold red", "unknown": "bold yellow"}


def diff(
    a: Annotated[Path, Argument(metavar="A", help="A model file, such as the approved one.")],
    b: Annotated[Path, Argument(metavar="B", help="Another, of any format, such as the deployed one.")],
    load: Loader,
    output: Output,
    data: Annotated[
        DataFile | None, rows_option("Rows on which to measure how far scores and labels move.")
    ] = None,
    target: Target = None,
    policy: Annotated[
        Path | None, Option(metavar="FILE", help="A TOML file with the threshold and protected columns.")
    ] = None,
    html: Page = None,
    inputs: Annotated[
        Literal["float32", "decimal"] | None,
        Option(help="Compare only on float32 values, or on decimal numbers of up to six digits."),
    ] = None,
    top: Top = 10,
    seconds: Annotated[float, Option(metavar="N", min=0, help="How long to search for the largest gap.")] = 1,
) -> None:
    """Prove that two models are the same, or show rows on which they differ and what changed.

    With --target, it compares their performance too. Exits with 0 only if they are the same.

    Example: treedump diff approved.pkl deployed.onnx --data recent.csv
    """
    result = reviewing.diff(
        load(a), load(b), data=data, target=target, policy=policy, inputs=inputs, seconds=seconds
    )
    if html is not None:
        from treedump.report.page import write_diff_page

        write_diff_page(result, html)
    table = result.importance.reset_index()
    table.insert(0, "verdict", result.verdict)
    output.emit(table, show=lambda: _show(result, top), document=result.to_dict())
    if result.verdict != "same":
        raise Exit(1)


def _show(result: "Diff", top: int | None) -> None:
    from treedump.report.changes import conclusion, sections
    from treedump.report.sections import print_sections
    from treedump.report.validation_tables import evidence_lines

    say(result.verdict, _STYLES[result.verdict])
    for line in (*conclusion(result), result.reason, *result.notes):
        say(line)
    if result.verdict != "same" and (gap := result.gap):
        bound = "proved" if gap.proved else f"found; it cannot be above {gap.bound:.4g}"
        say(f"The largest gap between their scores is {gap.found:.4g} ({bound}).")
    print_sections(sections(result, top))
    say()
    for line in evidence_lines(result.evidence):
        say(line, "dim")
