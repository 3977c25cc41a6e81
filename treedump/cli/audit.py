"""treedump audit: the checks, on one model or many."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Exit, Option

from treedump.api import reviewing
from treedump.cli.options import (
    Data,
    Loader,
    ModelPaths,
    Page,
    PolicyFile,
    Scheduler,
    Seconds,
    Target,
    rows_option,
)
from treedump.cli.output import Output
from treedump.cli.running import BAD_INPUT, NOT_PASSED
from treedump.data.cluster import connected, map_tasks
from treedump.data.dataset import DataFile
from treedump.errors import NoTreesError, TreedumpError, UsageError
from treedump.model import Model
from treedump.progress import track
from treedump.report.terminal import note
from treedump.text import counted

if TYPE_CHECKING:
    from treedump.auditing.findings import Report
    from treedump.auditing.policy import Policy


@dataclass(frozen=True)
class _AuditJob:
    load: Loader
    data: DataFile | None
    target: str | None
    baseline: DataFile | None
    policy: Policy
    seconds: float

    def audit(self, model: Model) -> Report:
        return reviewing.audit(
            model,
            data=self.data,
            target=self.target,
            baseline=self.baseline,
            policy=self.policy,
            seconds=self.seconds,
        )


def audit(
    models: ModelPaths,
    load: Loader,
    output: Output,
    data: Data = None,
    target: Target = None,
    baseline: Annotated[
        DataFile | None,
        rows_option("--baseline", "Earlier rows, such as the training rows, to measure PSI against."),
    ] = None,
    policy: PolicyFile = None,
    html: Page = None,
    seconds: Seconds = 0,
    fail_on: Annotated[
        Literal["info", "warning", "error"],
        Option(help="Exit with 1 on a finding of this severity or above."),
    ] = "error",
    scheduler: Scheduler = None,
) -> None:
    """Find what a reviewer should know before signing off.

    Each finding is proved, observed or a hint, and the JSON holds rows that show it. The exit code is 1 if
    the verdict is fail or incomplete. Several models get a row each; one that cannot be read does not stop
    the rest, and makes the exit code 2. With --seconds, it also tries to prove the score's range and each
    feature's largest move. In the terminal, a finding of severity info is called a note.

    A policy has lines such as positive = "bad", threshold = 0.2, favourable = "good", protected = ["sex"],
    forbidden = ["age"], monotone = {income = "decreasing"} and minimum = {auc = 0.7}.

    Example: treedump audit model.txt --data rows.csv --target default --policy policy.toml
    """
    from treedump.auditing.policy import read_policy

    job = _AuditJob(load, data, target, baseline, read_policy(policy), seconds)
    paths = _model_files(
        models, besides=[*(Path(rows) for rows in (data, baseline) if rows), policy, output.file]
    )
    is_one = len(models) == 1 and paths == models
    if html is not None and not is_one:
        raise UsageError("--html writes the page of one model; name just one file.")
    with connected(scheduler):
        if is_one:
            reports = [_audit_one(job, models[0], output, html)]
        else:
            reports = _audit_many(job, paths, models, output, is_remote=scheduler is not None)
    if any(report.reaches(fail_on) or not report.is_complete for report in reports):
        raise Exit(NOT_PASSED)


def _audit_one(job: _AuditJob, path: Path, output: Output, html: Path | None) -> Report:
    from treedump.report.audit_summary import findings_table, print_report

    model = job.load(path)
    report = job.audit(model)
    if html is not None:
        from treedump.report.page import write_page

        write_page(model, report, html, data=job.data, target=job.target)
    output.emit(findings_table(report), show=partial(print_report, report), document=report.to_dict())
    return report


def _audit_many(
    job: _AuditJob, paths: list[Path], named: list[Path], output: Output, is_remote: bool
) -> list[Report]:
    from treedump.parsers.folders import PASSED_OVER
    from treedump.report.audit_summary import models_table

    sent = paths
    if is_remote:  # Workers share the files, but not the working directory.
        data, baseline = (one and replace(one, path=Path(one).absolute()) for one in (job.data, job.baseline))
        job, sent = replace(job, data=data, baseline=baseline), [path.absolute() for path in paths]
    results = track(map_tasks(partial(_attempt, job), sent), "Auditing", len(paths))
    outcomes: dict[str, Report | str] = {}
    for path, result in zip(paths, results, strict=True):
        if isinstance(result, NoTreesError) and result.content in PASSED_OVER and path not in named:
            note(f"left out {result}")
        else:
            outcomes[str(path)] = str(result) if isinstance(result, TreedumpError) else result
    if not outcomes:
        raise UsageError("none of the files is a model.")
    documents: list[dict[str, object]] = [
        {"model": path, "verdict": "not audited", "error": outcome, "findings": []}
        if isinstance(outcome, str)
        else outcome.to_dict() | {"model": path}
        for path, outcome in outcomes.items()
    ]
    output.emit(models_table(outcomes), document=documents)
    if faults := [outcome for outcome in outcomes.values() if isinstance(outcome, str)]:
        for fault in faults:
            note(fault, "error")
        raise Exit(BAD_INPUT)
    return [outcome for outcome in outcomes.values() if not isinstance(outcome, str)]


def _attempt(job: _AuditJob, path: Path) -> Report | TreedumpError:
    """The report, or what stopped it."""
    try:
        return job.audit(job.load.quietly(path))
    except TreedumpError as error:
        if not str(error).startswith(str(path)):
            error.cite(str(path))
        return error


def _model_files(given: list[Path], besides: list[Path | None]) -> list[Path]:
    others = {path.resolve() for path in besides if path is not None}
    paths = []
    for path in given:
        found = _entries_in(path, others) if path.is_dir() else [path]
        if not found:
            raise UsageError(f"{path}: there are no model files in this folder.")
        paths += found
    return list(dict.fromkeys(paths))


def _entries_in(folder: Path, others: set[Path]) -> list[Path]:
    """The files and folders that may each be a model."""
    from treedump.parsers.folders import entries_in

    entries, skipped = entries_in(folder, others)
    if skipped:
        note(f"{folder}: left out {counted(len(skipped), 'file')} of data, text or pictures.")
    return entries
