"""An audit for the terminal, and as flat tables."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping

from rich.text import Text

from treedump.auditing.findings import Finding, Report, Sensitivity, Unchecked
from treedump.report.sections import Section, print_sections
from treedump.report.terminal import console, figure, plain, print_table, say
from treedump.report.validation_tables import (
    confusion_table,
    evidence_lines,
    group_tables,
    of_sample,
    performance_table,
    stability_table,
)
from treedump.schema.describe import maker_text
from treedump.solver.extremes import PROOF_TOLERANCE
from treedump.text import bound_text, counted, number_text

_STYLES = {
    "error": "bold red",
    "warning": "bold yellow",
    "info": "bold",
    "fail": "bold red",
    "incomplete": "bold red",
    "review": "bold yellow",
    "pass": "bold green",
}
_MOST_MOVES = 10


def print_report(report: Report) -> None:
    """Print the verdict, the findings, the tables of figures, and what was not checked."""
    about = report.provenance
    say(f"{report.verdict.upper()}: {report.summary}", _STYLES[report.verdict])
    say(f"{about.source}: {maker_text(about)}")
    for line in evidence_lines(report.evidence):
        say(line, "dim", wrap=False)
    if report.rule is not None and report.n_rows is not None:
        say(report.rule.text)
    for finding in report.findings:
        if not _is_in_table_of_moves(finding):
            _print_finding(finding)
    print_sections(figure_sections(report))
    if moves := report.sensitivity[:_MOST_MOVES]:
        say()
        n_all = len(report.sensitivity)
        some = f" (the first {len(moves)} of {n_all:,})" if len(moves) < n_all else ""
        say(f"How far one feature alone can move the {report.unit}{some}", "bold")
        print_table(
            {
                "feature": [move.feature for move in moves],
                "largest found": [_cell(move.found, number_text) for move in moves],
                "proved bound": [_cell(move.bound, bound_text) for move in moves],
            }
        )
        if n_notes := sum(map(_is_in_table_of_moves, report.findings)):
            say(f"This table stands for {counted(n_notes, 'note')}, which --html and JSON give in full.")
        if any(_is_open(move) for move in moves):
            say("With --seconds, a longer search can bring the two closer.")
    _print_unchecked(report.unchecked)


def _is_in_table_of_moves(finding: Finding) -> bool:
    return finding.check == "sensitivity" and bool(finding.features)


def _is_open(move: Sensitivity) -> bool:
    """Whether the move has a bound that the search has not reached."""
    return move.bound is not None and move.bound - (move.found or 0) > PROOF_TOLERANCE


def _cell(value: float | None, wording: Callable[[float], str]) -> Text:
    return figure("-" if value is None else wording(value))


def _print_finding(finding: Finding) -> None:
    word = "note" if finding.severity == "info" else finding.severity  # As the summary counts it.
    say()
    console().print(plain(word, _STYLES[finding.severity]) + plain(f" {finding.check} ({finding.certainty})"))
    _say_indented(finding.message)


def figure_sections(report: Report) -> Iterator[Section]:
    """The tables of performance, groups and stability that the report has."""
    tables = []
    if report.performance is not None:
        tables.append(performance_table(report.performance))
        if "confusion" in report.performance:
            tables.append(confusion_table(report.performance["confusion"]))
    if report.groups is not None:
        tables += group_tables(report.groups, report.rule)
    yield from (of_sample(table, report.sampled_rows) for table in tables)
    if report.stability is not None:
        yield stability_table(report.stability)


def unchecked_by_reason(unchecked: tuple[Unchecked, ...]) -> dict[str, list[str]]:
    """Each reason with its remedy, and the checks that it stopped."""
    checks = defaultdict(list)
    for entry in unchecked:
        checks[f"{entry.reason} {entry.remedy}".strip()].append(entry.check)
    return dict(checks)


def _print_unchecked(unchecked: tuple[Unchecked, ...]) -> None:
    for title, is_required in (("Not checked, so the audit cannot pass", True), ("Not checked", False)):
        if entries := tuple(one for one in unchecked if one.is_required == is_required):
            say()
            say(title, "bold")
            for reason, names in unchecked_by_reason(entries).items():
                _say_indented(f"{', '.join(names)}: {reason}")


def _say_indented(text: str) -> None:
    out = console()
    for line in plain(text).wrap(out, max(out.width - 2, 1)):
        say(f"  {line.plain.rstrip()}")


def findings_table(report: Report) -> dict[str, list[object]]:
    """A row for each finding, and then for each thing that was not checked."""
    rows = [
        (one.check, one.severity, one.certainty, ", ".join(one.features), one.effect, one.message)
        for one in report.findings
    ]
    rest = [
        (one.check, "not checked", "", "", None, f"{one.reason} {one.remedy}".strip())
        for one in report.unchecked
    ]
    names = ("check", "severity", "certainty", "features", "effect", "message")
    return {name: [row[position] for row in (*rows, *rest)] for position, name in enumerate(names)}


def models_table(outcomes: Mapping[str, Report | str]) -> dict[str, list[object]]:
    """A row for each model: its report, or the error that took the place of one."""
    rows = [
        (path, "not audited", None, None, None, outcome.removeprefix(f"{path}: "))
        if isinstance(outcome, str)
        else (
            path,
            outcome.verdict,
            outcome.count("error"),
            outcome.count("warning"),
            len(outcome.unchecked),
            ", ".join(_problems(outcome)),
        )
        for path, outcome in outcomes.items()
    ]
    names = ("model", "verdict", "errors", "warnings", "unchecked", "problems")
    return {name: [row[position] for row in rows] for position, name in enumerate(names)}


def _problems(report: Report) -> list[str]:
    """The checks that gave a warning or an error, or were required and not made; each once."""
    alarms = [one.check for one in report.findings if one.severity != "info"]
    return list(dict.fromkeys([*alarms, *(one.check for one in report.unchecked if one.is_required)]))
