"""An audit or a comparison as one page to send: self-contained, without scripts, and fit to print."""

from collections.abc import Mapping
from datetime import date
from typing import Any

from treedump.aliases import FilePath, ModelSource, RowsLike, TargetLike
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
from treedump.report.drivers import model_sections
from treedump.report.html import inline, render
from treedump.report.validation_plots import calibration_figure, roc_figure

_ROWS_DRAWN = 1000


def write_page(
    model: ModelSource,
    report: Report,
    path: FilePath,
    *,
    data: RowsLike | None = None,
    target: TargetLike | None = None,
) -> None:
    """Write an audit as one HTML page, which works offline.

    Args:
        report: What `audit` gave for `model`. The charts use its rows.
        data: Rows for the charts if the audit had none, and to name CatBoost's hashed labels.

    Example:
        >>> model = treedump.load("examples/credit-lightgbm.txt")
        >>> treedump.write_page(model, treedump.audit(model), "audit.html")
    """
    model, dataset, excerpt = load(model), dataset_of(data, target), getattr(report, "excerpt", None)
    if not isinstance(report, Report) or report.provenance.sha256 != model.provenance.sha256:
        raise UsageError(
            f"{model.provenance.source}: the report is not this model's. "
            f"Pass what treedump.audit gave for it."
        )
    if dataset is not None and report.n_rows is None and not model.blocker("leaf"):
        excerpt = Dataset(sampled_rows(model, dataset, _ROWS_DRAWN)[0])
    if excerpt is not None:
        model = with_label_texts(model, dataset)
    is_first_positive = report.rule is not None and report.rule.is_first_positive
    _write(
        path,
        "page.html",
        report=report,
        description=description(model, report.target, is_first_positive),
        facts=facts_of(model),
        provenance=model.provenance,
        unchecked=unchecked_by_reason(report.unchecked),
        charts=_charts({"": report.performance} if report.performance else {}),
        **model_sections(model, excerpt, 0 if is_first_positive else None),
    )


def write_diff_page(diff: Diff, path: FilePath) -> None:
    """Write the result of `diff` as one HTML page, which works offline.

    Example:
        >>> found = treedump.diff("examples/credit-forest.pkl", "examples/credit-lightgbm.txt", seconds=0)
        >>> treedump.write_diff_page(found, "diff.html")
    """
    pairs = {name: pair for name, pair in (diff.performance or {}).items() if isinstance(pair, list)}
    sides = {f"{side}: ": {name: pair[at] for name, pair in pairs.items()} for at, side in enumerate("AB")}
    _write(path, "diff_page.html", diff=diff, changes=changes, charts=_charts(sides if pairs else {}))


def _charts(figures: Mapping[str, Mapping[str, Any]]) -> dict[str, str]:
    """The ROC and calibration charts, from each model's performance under its prefix in a legend."""
    curves = {f"{name}AUC {own['auc']:.3f}": own["roc"] for name, own in figures.items() if "roc" in own}
    bands = {name.rstrip(": "): own["calibration"] for name, own in figures.items() if "calibration" in own}
    return {
        "roc": inline(roc_figure(curves)) if curves else "",
        "calibration": inline(calibration_figure(bands)) if bands else "",
    }


def _write(path: FilePath, template: str, **values: object) -> None:
    text = render(template, today=date.today(), tables=validation_tables, **values)
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")
