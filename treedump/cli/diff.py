"""treedump diff: two models are the same, or here is how they differ."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from treedump.api import reviewing
from treedump.cli.options import Data, Inputs, Loader, Page, PolicyFile, Seconds, Target
from treedump.cli.output import Output
from treedump.cli.running import NOT_PASSED
from treedump.report.terminal import say

if TYPE_CHECKING:
    from treedump.comparison.changes import Diff

_STYLES = {"same": "bold green", "different": "bold red", "unknown": "bold yellow"}


def diff(
    a: Annotated[Path, Argument(metavar="A", help="A model file, such as the approved one.")],
    b: Annotated[Path, Argument(metavar="B", help="Another, of any format, such as the deployed one.")],
    load: Loader,
    output: Output,
    data: Data = None,
    target: Target = None,
    policy: PolicyFile = None,
    html: Page = None,
    inputs: Inputs = None,
    top: Annotated[int, Option(metavar="K", min=1, help="How many shifts in importance to print.")] = 10,
    seconds: Seconds = 1,
) -> None:
    """Prove that two models are the same, or show how they differ.

    --data shows how far scores move and which labels flip, and --target compares performance. Of a policy,
    the classes, threshold and protected columns are used. --seconds limits the search for the largest
    difference in score. The exit code is 0 only if the models are the same.

    Example: treedump diff model.txt model.json --data rows.csv --target default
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
        raise Exit(NOT_PASSED)


def _show(result: "Diff", top: int) -> None:
    from treedump.report.changes import conclusion, gap_lines, sections
    from treedump.report.sections import print_sections
    from treedump.report.validation_tables import evidence_lines

    say(result.verdict, _STYLES[result.verdict])
    for line in (*conclusion(result), result.reason, *result.notes, *gap_lines(result)):
        say(line)
    print_sections(sections(result, top))
    say()
    for line in evidence_lines(result.evidence):
        say(line, "dim", wrap=False)
