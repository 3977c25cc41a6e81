"""An audit for the terminal, and as flat tables."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from treedump.auditing.findings import Finding, Report, Unchecked
from treedump.report.terminal import console, plain, print_table, say
from treedump.schema.describe import maker_text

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
    about = report.provenance
    say(f"{report.verdict.upper()}: {report.summary}", _STYLES[report.verdict])
    say(f"{about.source}: {maker_text(about)}")
    if about.sha256:
        say(f"SHA-256 {about.sha256}", "dim")
    for finding in report.findings:
        # The table below says what these would.
        if finding.check != "sensitivity" or not finding.features:
            _print_finding(finding)
    if moves := report.sensitivity[:_MOST_MOVES]:
        say()
        n_all = len(report.sensitivity)
        some = f" (the first {len(moves)} of {n_all:,})" if len(moves) < n_all else ""
        say(f"How far one feature alone can move the {report.unit}{some}", "bold")
        print_table(
            {
                "feature": [move.feature for move in moves],
                "largest found": [move.found for move in moves],
                "proved bound": [move.bound for move in moves],
            }
        )
    _print_unchecked(report.unchecked)


def _print_finding(finding: Finding) -> None:
    say()
    console().print(
        plain(finding.severity, _STYLES[finding.severity]) + plain(f" {finding.check} ({finding.certainty})")
    )
    _say_indented(finding.message)


def _print_unchecked(unchecked: tuple[Unchecked, ...]) -> None:
    checks = defaultdict(list)
    for entry in unchecked:
        checks[entry.reason, entry.remedy].append(entry.check)
    if checks:
        say()
        say("Not checked", "bold")
    for (reason, remedy), names in checks.items():
        _say_indented(f"{', '.join(names)}: {reason} {remedy}")


def _say_indented(text: str) -> None:
    out = console()
    for line in plain(text).wrap(out, max(out.width - 2, 1)):
        say(f"  {line.plain.rstrip()}")


def findings_table(report: Report) -> dict[str, list[Any]]:
    """A row for each finding, and then for each thing that was not checked."""
    rows = [
        (one.check, one.severity, one.certainty, ", ".join(one.features), one.effect, one.message)
        for one in report.findings
    ]
    rest = [
        (one.check, "not checked", "", "", None, f"{one.reason} {one.remedy}") for one in report.unchecked
    ]
    names = ("check", "severity", "certainty", "features", "effect", "message")
    return {name: [row[position] for row in (*rows, *rest)] for position, name in enumerate(names)}


def models_table(outcomes: Mapping[str, Report | str]) -> dict[str, list[Any]]:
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
            ", ".join(dict.fromkeys(one.check for one in outcome.findings if one.severity != "info")),
        )
        for path, outcome in outcomes.items()
    ]
    names = ("model", "verdict", "errors", "warnings", "unchecked", "problems")
    return {name: [row[position] for row in rows] for position, name in enumerate(names)}
