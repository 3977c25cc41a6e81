"""An audit or a comparison as one page to send: self-contained, without scripts, and fit to print."""

import os
from collections.abc import Mapping
from datetime import date
from typing import Any

from treedump.aliases import ModelSource
from treedump.auditing.findings import Report
from treedump.comparison import Diff
from treedump.data.dataset import Dataset, dataset_of
from treedump.errors import UsageError
from treedump.files import replacing
from treedump.metrics.label_texts import with_label_texts
from treedump.metrics.samples import sampled_rows
from treedump.parsers.load import load
from treedump.report import changes, validation_tables
from treedump.report.audit_summary import unchecked_by_reason
from treedump.report.contents import description, facts_of
from treedump.report.drivers import workings
from treedump.report.html import inline, render
from treedump.report.validation_plots import calibration_figure, roc_figure

_ROWS_DRAWN = 1000


def write_page(
    model: ModelSource, report: Report, path: str | os.PathLike[str], *, data: Any = None, target: Any = None
) -> None:
    """Write the page for `report`, which is the audit of `model`.

    Its charts use the rows that the audit had. `data` serves only if the audit had none, and to spell out
    labels that the file holds as hashes.

    Example:
        treedump.write_page(model, treedump.audit(model, data="loans.csv", target="default"), "audit.html")
    """
    model, dataset, excerpt = load(model), dataset_of(data, target), getattr(report, "excerpt", None)
    if not isinstance(report, Report) or report.provenance.sha256 != model.provenance.sha256:
        raise UsageError(f"{model.provenance.source}: the report must be what treedump.audit gave for it.")
    if dataset is not None and report.n_rows is None and not model.blocker("leaf"):
        excerpt = Dataset(sampled_rows(model, dataset, _ROWS_DRAWN)[0])
    if excerpt is not None:
        model = with_label_texts(model, dataset)
    _write(
        path,
        "page.html",
        report=report,
        description=description(model, report.target),
        facts=facts_of(model),
        provenance=model.provenance,
        unchecked=unchecked_by_reason(report.unchecked),
        charts=_charts({"": report.performance} if report.performance else {}),
        **workings(model, excerpt),
    )


def write_diff_page(diff: Diff, path: str | os.PathLike[str]) -> None:
    """Write the page for the result of `treedump.diff`.

    Example:
        treedump.write_diff_page(treedump.diff("a.pkl", "b.cbm", data="loans.csv"), "diff.html")
    """
    pairs = {name: pair for name, pair in (diff.performance or {}).items() if isinstance(pair, list)}
    sides = {f"{side}: ": {name: pair[at] for name, pair in pairs.items()} for at, side in enumerate("AB")}
    _write(path, "diff_page.html", diff=diff, changes=changes, charts=_charts(sides if pairs else {}))


def _charts(figures: Mapping[str, Mapping[str, Any]]) -> dict[str, str]:
    """From each model's performance, by the start of its entry in a legend."""
    curves = {f"{name}AUC {own['auc']:.3f}": own["roc"] for name, own in figures.items() if "roc" in own}
    bands = {name.rstrip(": "): own["calibration"] for name, own in figures.items() if "calibration" in own}
    return {
        "roc": inline(roc_figure(curves)) if curves else "",
        "calibration": inline(calibration_figure(bands)) if bands else "",
    }


def _write(path: str | os.PathLike[str], template: str, **values: Any) -> None:
    text = render(template, today=date.today(), tables=validation_tables, **values)
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")
