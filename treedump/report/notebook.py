"""How a model, an explanation, an audit and a diff show themselves in a notebook."""

from base64 import b64encode

from treedump.auditing.findings import Report
from treedump.comparison import Diff
from treedump.metrics.importance.measure import measure
from treedump.metrics.shap.explanation import Explanation
from treedump.model import Model
from treedump.report.audit_summary import figure_sections, unchecked_by_reason
from treedump.report.changes import conclusion, sections
from treedump.report.contents import facts_of, importance_grid
from treedump.report.html import render

_FEATURES = 10


def html_of(result: Model | Report | Diff | Explanation) -> str:
    """The HTML that a notebook shows for this result."""
    if isinstance(result, Explanation):
        return _explanation_html(result)
    if isinstance(result, Report):
        return render(
            "report.html",
            report=result,
            sections=figure_sections(result),
            unchecked=unchecked_by_reason(result.unchecked),
        )
    if isinstance(result, Diff):
        return render(
            "diff.html", diff=result, sections=sections(result, with_gap=False), conclusion=conclusion(result)
        )
    importance = importance_grid(measure([result], [], ["total_gain", "weight", "cover"]), _FEATURES)
    return render("model.html", provenance=result.provenance, facts=facts_of(result), importance=importance)


def _explanation_html(found: Explanation) -> str:
    """A waterfall of one row, or a beeswarm of several."""
    from treedump.report.shap_plots import draw

    picture, size = b"", {"width": 0}
    if found.values.size:
        picture, size = draw(found, "waterfall" if len(found.values) == 1 else "beeswarm")._repr_png_()
    summary = repr(found).strip("<>")
    return render(
        "explanation.html", picture=b64encode(picture).decode(), summary=summary, notes=found.notes, **size
    )
