"""An explanation as a figure: a beeswarm, bars, a waterfall, or one feature's values."""

import numpy as np

from treedump.arguments import check_choice, check_count
from treedump.errors import UsageError
from treedump.metrics.shap.explanation import Explanation
from treedump.report.figures import CLASS_COLOURS, Chart
from treedump.report.shap_details import scatter, waterfall
from treedump.report.shap_summaries import bars, beeswarm
from treedump.text import quoted

_OPTIONS = {
    "beeswarm": ("top",),
    "bar": ("top",),
    "waterfall": ("row", "top"),
    "dependence": ("feature", "colour"),
}
_MOST_OUTPUTS = len(CLASS_COLOURS)


def draw(
    explanation: Explanation,
    kind: str,
    *,
    row: int | None = None,
    feature: str | int | None = None,
    colour: str | int | None = None,
    output: object = None,
    top: int | None = None,
) -> Chart:
    """The figure of this `kind`. The arguments are those of `Explanation.plot`."""
    check_choice("a kind of plot", kind, list(_OPTIONS))
    for name, given in {"row": row, "feature": feature, "colour": colour, "top": top}.items():
        if given is not None and name not in _OPTIONS[kind]:
            raise UsageError(f"a {kind} plot has no option {name!r}; it takes {quoted(_OPTIONS[kind])}.")
    if top is not None:
        check_count("top", top)
    if not explanation.values.size:
        raise UsageError("there are no rows or no features to draw.")
    found, position = explanation.of_output(output)
    if kind == "waterfall":
        check_count("row", row or 0, least=0)
        if (row or 0) >= len(found.values):
            raise UsageError(
                f"there is no row {row}; rows count from 0, and the last is {len(found.values) - 1}."
            )
        return waterfall(found, position, row or 0, top or 10)
    if kind == "dependence":
        strongest = int(abs(found.values[:, :, position]).mean(axis=0).argmax())
        shown = strongest if feature is None else found.feature_position(feature)
        return scatter(found, position, shown, None if colour is None else found.feature_position(colour))
    outputs = [position] if output is not None else _main_outputs(found)
    top = top or (8 if kind == "beeswarm" and len(outputs) > 1 else 15)
    figure = (bars if kind == "bar" else beeswarm)(found, outputs, top)
    if output is None and len(found.output_names) > _MOST_OUTPUTS:
        figure.notes = (
            f"Of {len(found.output_names):,} outputs, the plot shows the {len(outputs)} largest.",
        )
    return figure


def _main_outputs(found: Explanation) -> list[int]:
    """The outputs to draw: of two classes the second, which the first mirrors; else the largest."""
    if found.model.classes is not None and len(found.model.classes) == len(found.output_names) == 2:
        return [1] if len(found.model.outputs.classes) == 1 else [0, 1]
    sizes = abs(found.values).sum(axis=(0, 1))
    return sorted(np.argsort(-sizes, kind="stable")[:_MOST_OUTPUTS].tolist())
