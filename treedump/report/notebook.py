"""How a model, an audit and a diff show themselves in a notebook."""

from typing import TYPE_CHECKING

from treedump.metrics.importance import measure
from treedump.model import Model
from treedump.report.contents import facts_of, importance_grid
from treedump.report.html import render

if TYPE_CHECKING:
    from treedump.auditing.diff import Diff
    from treedump.auditing.findings import Report

_FEATURES = 10


def model_html(model: Model) -> str:
    importance = importance_grid(measure([model], [], ["total_gain", "weight", "cover"]), _FEATURES)
    return render("model.html", provenance=model.provenance, facts=facts_of(model), importance=importance)


def report_html(report: "Report") -> str:
    return render("report.html", report=report)


def diff_html(diff: "Diff") -> str:
    from treedump.report.changes import sections

    return render("diff.html", diff=diff, sections=sections(diff))
