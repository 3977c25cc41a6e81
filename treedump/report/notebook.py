"""How a model, an audit and a diff show themselves in a notebook."""

from treedump.auditing.findings import Report
from treedump.comparison import Diff
from treedump.metrics.importance.measure import measure
from treedump.model import Model
from treedump.report.changes import sections
from treedump.report.contents import facts_of, importance_grid
from treedump.report.html import render

_FEATURES = 10


def html_of(result: Model | Report | Diff) -> str:
    if isinstance(result, Report):
        return render("report.html", report=result)
    if isinstance(result, Diff):
        return render("diff.html", diff=result, sections=sections(result))
    importance = importance_grid(measure([result], [], ["total_gain", "weight", "cover"]), _FEATURES)
    return render("model.html", provenance=result.provenance, facts=facts_of(result), importance=importance)
